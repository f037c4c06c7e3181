"""Summaries of many rows hold their cross-products, whatever the layout in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.data import summary
from leastwise.engine.data.rows import Rows


@pytest.mark.parametrize("kind", ["plain", "weights", "dependent", "in order"])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_each_fold_gets_its_own_cross_products(kind, layout, monkeypatch):
    monkeypatch.setattr(summary, "_STRETCH_CELLS", 30_000)
    rng = np.random.default_rng(0)
    x, folds = rng.normal(size=(30_000, 8)), rng.integers(4, size=30_000)
    x[:, 0], x[:, 1], folds[:3] = 7.1, x[:, 1] + 1e9, 4
    if kind == "dependent":
        x[:, 2] = x[:, 3]
    if kind == "in order":
        folds.sort()
    weights = rng.lognormal(size=len(x)) if kind == "weights" else None
    rows = Rows(np.asarray(x, order=layout), x[:, 3] + rng.normal(size=len(x)), weights)
    indices = [np.flatnonzero(folds == fold) for fold in range(5)]
    for index, found in zip(indices, summary.summarise_each(rows, indices), strict=True):
        table = np.column_stack([x, rows.y])[index] - found.origin
        table = np.column_stack([np.ones(len(index)), table])
        wanted = table.T * rows.w[index] @ table
        assert_allclose(found.factor.T @ found.factor, wanted, atol=1e-13 * wanted.max(), rtol=0)
        assert (found.count, found.weight) == (len(index), pytest.approx(wanted[0, 0]))
        assert not found.centred[:, 0].any()
