"""The screened path against scikit-learn's, on tables that make its guesses miss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import summarise
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linear.lasso import Lasso
from leastwise.engine.linear.solvers.homotopy import knots, screened_knots


def wide_problem(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 2_000))
    if kind == "factors":
        x += 3 * rng.normal(size=(60, 8)) @ rng.normal(size=(8, 2_000))
    if kind == "spectra":
        x = x.cumsum(axis=1)
    if kind == "copies":
        x[:, 1_000:] = x[:, :1_000]
    y = x[:, ::200] @ rng.normal(size=10) + rng.normal(size=60)
    return Problem.of(summarise(Rows(x, y)), intercept=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["plain", "factors", "spectra"])
def test_screening_keeps_the_knots(kind, seed):
    problem = wide_problem(kind, seed)
    alphas, _, wanted = lars_path(problem.x, problem.y, method="lasso", max_iter=50)
    for knot, alpha, b in zip(screened_knots(problem), alphas, wanted.T, strict=False):
        assert_allclose(knot.penalty, alpha * len(problem.y), rtol=1e-7)
        assert_allclose(knot.coefficients, b[knot.columns], atol=1e-7 * np.abs(b).max())


@pytest.mark.parametrize("kind", ["plain", "copies"])
def test_a_screened_path_ends_where_the_full_one_does(kind):
    problem = wide_problem(kind, 0)
    found, wanted = list(screened_knots(problem)), list(knots(problem, drops=True))
    assert [list(knot.columns) for knot in found] == [list(knot.columns) for knot in wanted]
    assert found[-1].penalty == 0
    assert_allclose(problem.x[:, found[-1].columns] @ found[-1].coefficients, problem.y, atol=1e-9)


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.parametrize("scale", ["std", "none"])
def test_a_smaller_penalty_never_fits_much_worse_on_terms_dependent_to_rounding(scale, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 2, (60, 1)) ** np.linspace(1, 12, 40)
    rows = Rows(x, 9 * x[:, 0] + rng.normal(size=60))
    problem = Problem.of(summarise(rows), intercept=True, scale=scale)
    with np.errstate(all="ignore"):
        path = Lasso().solve(problem, Lasso().grid(problem))
    rss = ((problem.y - path @ problem.x.T) ** 2).sum(axis=1)
    assert (rss < 1.02 * np.minimum.accumulate(rss)).all()
