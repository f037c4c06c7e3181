"""The shortcuts through slots and levels agree with the textbook formulas on a full matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

from leastwise.engine.additive.axes import Axis, Locator, Lookup, SlotValues
from leastwise.engine.additive.bases import Resolution, feature_bases
from leastwise.engine.additive.blocks import (
    level_block,
    level_curves_block,
    main_block,
    pair_block,
)
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.products import cross_products
from leastwise.engine.data.design import Design

DESIGN = Design(
    list("abcd"),
    penalties=["smooth", "smooth", "levels", "levels"],
    levels={2: "x" * 55, 3: "x" * 9},
)


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [*rng.normal(size=(2, 400)), rng.integers(55, size=400), rng.integers(9, size=400)]
    )
    x[::7, 0] = np.nan

    def basis(feature, knots, *, for_pairs=False):
        return feature_bases(x, feature, DESIGN, Resolution(knots, 0, 99, for_pairs))[0]

    levels, coarse = basis(3, 0), [basis(j, 4, for_pairs=True) for j in (0, 1)]
    blocks = [main_block(b) for b in (basis(0, 60), basis(1, 6), basis(2, 0))]
    blocks += [
        pair_block(*coarse, 9),
        level_block(levels),
        level_curves_block(levels, coarse[1], 2),
    ]
    return ModelMatrix(blocks), LocatedRows(x), rng.normal(size=(1, 400)), rng.uniform(0.5, 2, 400)


def test_the_solution_and_leverages_are_those_of_ridge_regression(problem):
    matrix, rows, y, w = problem
    assert (len(matrix.formed), len(matrix.summed), len(matrix.by_level)) == (2, 2, 2)
    components = {component: 0.7 for block in matrix.blocks for component in block.components}
    mixed = MixedModel(matrix, cross_products(matrix, rows, y, w), components)

    (shared, by_level, level), posterior = matrix.at(rows), mixed.posterior
    own = np.eye(matrix.levels)[level][:, :, None] * by_level.T[:, None]
    z = np.hstack([shared.T[:, posterior.active], own.reshape(400, -1)])
    variances = np.append(posterior.variances, np.tile(posterior.levels.variances, matrix.levels))
    hat = z @ np.linalg.solve(z.T * w @ z + np.diag(1 / variances), z.T * w)
    assert_allclose(mixed.fitted(rows, [0])[0], hat @ y[0], atol=1e-8)
    assert_allclose(
        mixed.fitted(LocatedRows(np.tile(rows.x, (9, 1))), [0])[0, :400], hat @ y[0], atol=1e-8
    )
    left_out = y - (y - hat @ y[0]) / (1 - hat.diagonal())
    assert_allclose(mixed.left_out(rows, y, w), left_out, atol=1e-8)
    assert mixed.noise == pytest.approx(w * y[0] @ (y[0] - hat @ y[0]) / (w.sum() - 1))


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_strips_and_single_precision_give_the_same_fit(problem, precision, tolerance, monkeypatch):
    matrix, rows, y, w = problem
    components = dict.fromkeys(matrix.components, 0.7)
    wanted = MixedModel(matrix, cross_products(matrix, rows, y, w), components).left_out(rows, y, w)
    monkeypatch.setattr("leastwise.engine.additive.posterior.BLOCK_CELLS", 500)
    mixed = MixedModel(matrix, cross_products(matrix, rows, y, w, precision), components)
    assert mixed.products.precision is precision
    assert_allclose(mixed.left_out(rows, y, w), wanted, atol=tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_cross_products_add_up_over_batches(problem, precision, tolerance):
    matrix, rows, y, w = problem
    first, second = (
        cross_products(matrix, LocatedRows(rows.x[s]), y[:, s], w[s], precision)
        for s in (slice(99), slice(99, None))
    )
    whole = cross_products(matrix, rows, y, w)
    for name in ("shared", "across", "within"):
        assert_allclose(getattr(first + second, name), getattr(whole, name), atol=tolerance)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 5, 40]))
def test_knots_are_counted_as_a_binary_search_counts_them(seed, tail):
    rng = np.random.default_rng(seed)
    knots = np.unique(rng.normal(size=30) ** tail)
    near = np.concatenate([np.nextafter(knots, -np.inf), knots, rng.normal(size=2_000) ** tail])
    within = near.clip(knots[0], knots[-1])
    found = Axis(0, knots, is_curve=True).knots_up_to(within)
    assert np.array_equal(found, knots.searchsorted(within, "right"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 20))
def test_tables_are_read_as_scipy_interpolates_them(seed, rows):
    rng = np.random.default_rng(seed)
    knots = [np.sort(rng.normal(size=rng.integers(2, 7))) for _ in range(2)]
    values = rng.normal(size=[len(own) + 1 for own in knots])
    x = np.where(
        rng.random((rows, 2)) < 0.3, [own[-1] for own in knots], 2 * rng.normal(size=(rows, 2))
    )
    locate = Locator([Axis(j, own, is_curve=True) for j, own in enumerate(knots)])
    line, plane = Lookup([SlotValues((0,), values[:, 0]), SlotValues((0, 1), values)])(locate(x))
    within = np.column_stack([x[:, j].clip(own[0], own[-1]) for j, own in enumerate(knots)])
    assert_allclose(line, np.interp(x[:, 0], knots[0], values[:-1, 0]), atol=1e-12)
    assert_allclose(plane, RegularGridInterpolator(knots, values[:-1, :-1])(within), atol=1e-12)
    assert Lookup([SlotValues((0, 1), values)])(locate(np.full((1, 2), np.nan))) == values[-1, -1]
