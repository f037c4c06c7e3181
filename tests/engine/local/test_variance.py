"""The variance of a local fit, against the squared weights that it gives to each row's target."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.local.regression import LocalRegression


def regression(x, y, weights, intercept):
    width = x.shape[1]
    options = {"metric": np.ones(width), "terms": np.arange(width), "intercept": intercept}
    return LocalRegression(x, y, weights, **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("width", "k"), [(1, 0.05), (1, 0.3), (1, 30), (3, 0.4), (3, 2)])
def test_against_the_fits_to_unit_targets(width, k, intercept):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(80, width)), rng.uniform(0.5, 4, 80)
    if width > 1:
        x[:, 0] = x[:, 0] > 0
    queries = x[np.abs(x).max(axis=1) < 1.5] + 0.1 * (np.arange(width) == width - 1)
    shares = np.array([regression(x, y, weights, intercept).values(queries, k) for y in np.eye(80)])
    found = regression(x, x[:, 0], weights, intercept).variances(queries, k)
    assert_allclose(found, (1 / weights) @ shares**2, rtol=0.02)


def test_far_from_the_rows():
    x = np.linspace(0, 1, 11)[:, None]
    # The line through the last two rows: 31 times one target, less 30 times the other.
    found = regression(x, x[:, 0], None, True).variances(np.array([[4.0]]), 0.15)
    assert found == pytest.approx([31**2 + 30**2], rel=0.01)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("width", "k"), [(1, 0.5), (3, 1.0), (5, 3.0)])
def test_leaving_a_row_out_equals_a_fit_without_it(width, k, intercept):
    rng = np.random.default_rng(width)
    x, y, weights = rng.normal(size=(400, width)), rng.normal(size=400), rng.uniform(0.5, 4, 400)
    model = regression(x, y, weights, intercept)
    fitted, predictions, variances = model.leave_one_out(np.arange(400), k)
    assert_allclose(fitted, model.values(x, k), atol=1e-10)
    for row in range(0, 400, 80):
        others = regression(*(np.delete(own, row, axis=0) for own in (x, y, weights)), intercept)
        assert_allclose(predictions[row], others.values(x[[row]], k)[0], atol=1e-9)
        assert_allclose(variances[row], others.variances(x[[row]], k)[0], rtol=1e-5)
