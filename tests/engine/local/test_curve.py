"""Many queries on one variable, against the definition in extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.local import regression
from tests.engine.local.exact import plain_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def by_definition(x, y, weights, queries, k):
    x, y, values = x.astype(np.longdouble), y.astype(np.longdouble), []
    for query in queries:
        gaps = (x - query) / k
        w = np.exp(-(gaps**2) / 2) * (1 if weights is None else weights)
        middle, level = w @ gaps / w.sum(), w @ y / w.sum()
        spread = w * (gaps - middle)
        values.append(level - middle * (spread @ (y - level)) / (spread @ (gaps - middle)))
    return np.array(values, float)


def table(kind, count=6_000):
    rng = np.random.default_rng(len(kind))
    x, weights, k = rng.uniform(-1, 1, count), None, rng.uniform(0.01, 0.02)
    x = {"skewed": x**5, "ties": x.round(2), "gap": x + 0.1 * np.sign(x)}.get(kind, x)
    y = np.sin(20 * x) + rng.normal(0, 0.2, count)
    if kind == "weights":
        weights = np.exp(rng.normal(0, 2, count))
    if kind == "timestamps":
        x, y, k = 1.7e9 + 1e3 * x, y + 1e3, 1e3 * k
    if kind == "outlier":
        y[0] = 1e9
    if kind == "step":
        y = 1.0 * (x > 0.3)
    return x, y, weights, k


KINDS = ["even", "skewed", "ties", "gap", "weights", "timestamps", "outlier", "step"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_keeps_its_digits(kind):
    x, y, weights, k = table(kind)
    values = plain_model(x[:, None], y, weights).values(x[:, None], k)
    wanted = by_definition(x, y, weights, x[::40], k)
    assert_allclose(values[::40], wanted, rtol=1e-9 if kind == "outlier" else 1e-15, atol=1e-13)


def test_dense_rows_need_no_other_path(monkeypatch):
    monkeypatch.delattr(regression, "normal_fits")
    x, y, _, k = table("even", 40_000)
    queries = np.linspace(-0.9, 0.9, 20_000)
    values = plain_model(x[:, None], y).values(queries[:, None], k)
    assert_allclose(values[::999], by_definition(x, y, None, queries[::999], k), rtol=0, atol=1e-14)


def test_far_queries_get_what_they_would_alone():
    x, y, _, k = table("gap")
    odd = np.array([[-1e300], [-1.2], [0], [1.15], [1e6]])
    model = plain_model(x[:, None], y)
    together = model.values(np.vstack([odd, x[:, None]]), k)[: len(odd)]
    assert_allclose(together, model.values(odd, k), rtol=1e-9)
