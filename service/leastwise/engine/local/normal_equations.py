"""Local fits by the normal equations, kept only where an error bound vouches for them."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask
from leastwise.engine.local.layout import Queries, SortedRows, tiles
from leastwise.engine.local.moments import FLOOR, KernelMoments, Neighbours

# In units of k. Rows further away are left out at first, and a variance needs fewer digits.
REACH, _VARIANCE_REACH, _FULL_REACH = 10.0, 6.0, math.sqrt(-2 * FLOOR)
_SMALL_TILE = 64
_RIDGE = 1e-10  # lets a variance pass over the directions that its query does not need
# Under this total weight, relative to the heaviest row's, rows out of reach may matter.
_LEAST_WEIGHT = 1e-4


def normal_fits(rows: SortedRows, queries: Queries, ks: Floats, tolerance: float) -> Floats:
    """Compute ks × queries × outputs, with NaN for a stiff query. Variances need a single k."""
    outputs, hopeful = _fit_tiles(rows, queries, ks, tolerance, shortcuts=True)
    if len(again := np.flatnonzero(hopeful.any(axis=0))):
        second, _ = _fit_tiles(rows, queries[again], ks, tolerance, shortcuts=False)
        outputs[:, again] = np.where(hopeful[:, again, None], second, outputs[:, again])
    return outputs


def _fit_tiles(
    rows: SortedRows, queries: Queries, ks: Floats, tolerance: float, *, shortcuts: bool
) -> tuple[Floats, Mask]:
    """Give the outputs that pass, and mark the others that might pass without the shortcuts.

    The shortcuts are to leave out the rows beyond REACH, to interpolate the moments, and to let a
    large tile share one centre, about which a dummy may be all but equal to the constant.
    """
    outputs = np.full((len(ks), len(queries), queries.outputs), np.nan)
    hopeful = np.ones(outputs.shape[:2], bool)
    reach, sharpness = REACH if shortcuts else _FULL_REACH, (ks.max() / ks) ** 2

    def fit(tile: Indices, asked: Queries, near: Neighbours) -> None:
        interpolated = near.interpolated_moments(sharpness) if shortcuts else None
        moments = interpolated or near.moments(sharpness)
        targets, shift = asked.targets_about(near.centre)
        solution = solve(moments, targets, rows.extent(near.centre))
        found = solution.estimates + shift

        left_out = rows.count - near.table.shape[1]
        unseen = left_out * np.exp(-(reach**2) / 2 * sharpness) + rows.count * moments.stray_weight
        allowed = tolerance * rows.magnitude(found, asked)
        accurate = ((solution.rounding <= allowed) & np.isfinite(found)).all(axis=-1)
        passed = accurate & (solution.sensitivity * unseen[:, None, None] <= allowed).all(axis=-1)
        if asked.with_variance:
            influence = solution.influence[0, :, 0]
            variances = near.variances(influence)
            found = np.column_stack([found[0], variances, np.vecdot(influence, targets[:, 0])])
        # Elimination takes long over many rows, so a better centre is then worth trying.
        has_rows = moments.sums[..., 0, 0] > 3 * rows.terms
        may_pass = bool(interpolated) | (accurate & (left_out > 0)) | has_rows
        outputs[:, tile] = np.where(passed[..., None], found, np.nan)
        hopeful[:, tile] = ~passed & may_pass

    _for_each_tile(fit, rows, queries, ks, reach, math.inf if shortcuts else _SMALL_TILE)
    return outputs, hopeful


def normal_variances(rows: SortedRows, queries: Queries, k: float) -> Floats:
    """Compute the fitted values' variances to a few digits, with NaN for a stiff query."""
    variances, sharpness = np.full(len(queries), np.nan), np.ones(1)

    def measure(tile: Indices, asked: Queries, near: Neighbours) -> None:
        moments = near.interpolated_moments(sharpness) or near.moments(sharpness)
        scaled, norms = _unit_diagonal(moments.sums[0, :, :-1, :-1])
        target = asked.targets_about(near.centre)[0][:, 0] / norms
        influence = np.matvec(inverses(scaled + _RIDGE * np.eye(rows.terms)), target)
        found = near.variances(influence / norms)
        is_sound = _RIDGE * np.abs(influence).max(axis=1) <= 1e-5 * np.abs(target).max(axis=1)
        is_sound &= (norms[:, 0] ** 2 >= _LEAST_WEIGHT) & (found >= 0)
        variances[tile] = np.where(is_sound, found, np.nan)

    _for_each_tile(measure, rows, queries, np.array([k]), _VARIANCE_REACH)
    return variances


def _for_each_tile(
    action: Callable[[Indices, Queries, Neighbours], None],
    rows: SortedRows,
    queries: Queries,
    ks: Floats,
    reach: float,
    most: float = math.inf,
) -> None:
    """Call `action` in parallel on tiles of at most `most` queries, if they have rows in reach."""
    k, cells = ks.max(), len(ks) * (rows.terms + 1) ** 2

    def in_budget(tile: Indices) -> None:
        asked = queries[tile]
        window = rows.window(asked.points, reach * k)
        numbers = (window.stop - window.start) * (4 * len(rows.points) + 2 * rows.terms + 8)
        with work.borrowed(8 * (numbers + 10 * len(tile) * cells), "Local regression"):
            if near := Neighbours.gathered(rows, asked.points, window, k, reach):
                action(tile, asked, near)

    # Large tiles spread the cost of setting up; small ones spread the work over the cores.
    size = 2560 if len(rows.points) == 1 else min(max(len(queries) // 4, 512), 1280)
    size = max(1, int(min(max(32, size // len(ks)), most, 16 * BLOCK_CELLS // cells)))
    work.parallel(in_budget, tiles(rows, queries.points, 1.4 * reach * k, size), 0.6)


def _unit_diagonal(sums: Floats) -> tuple[Floats, Floats]:
    """Scale matrices of cross-products to a diagonal of 1, and give the columns' norms."""
    norms = np.sqrt(np.diagonal(sums, axis1=-2, axis2=-1)) + 1e-145
    return sums / norms[..., None] / norms[..., None, :], norms


@dataclass(frozen=True)
class Solution:
    """Solved normal equations. Each array starts with the axes kernels × queries × functions."""

    estimates: Floats
    influence: Floats  # … × terms: the inverse of the cross-products, times the target
    rounding: Floats  # a bound on each estimate's rounding error
    sensitivity: Floats  # how far a left-out row of weight 1 could move it


def solve(moments: KernelMoments, targets: Floats, extent: Floats) -> Solution:
    """Solve the normal equations, and bound the errors. No row lies beyond `extent`.

    With G the cross-products of the terms, scaled to a unit diagonal, a target t has the
    estimate t·b, and h = G⁻¹t. An error of ε in each moment moves it by at most ε‖h‖₁(‖b‖₁ + ‖y‖)
    (Higham 2002, Accuracy and Stability of Numerical Algorithms, chapters 7 and 20); a relative
    error of ε in each weight by ε·√(t·h)·‖y‖; and further rows x, y of total weight w by at most
    w·max|h·x|·max|y − b·x|. The last two are the Cauchy–Schwarz inequality.
    """
    identity = np.eye(targets.shape[-1])
    scaled, norms = _unit_diagonal(moments.sums)
    finite = np.isfinite(scaled.sum(axis=(-2, -1)))
    gram = np.where(finite[..., None, None] & (identity == 0), scaled[..., :-1, :-1], identity)
    norms, size = norms[..., :-1], norms[..., -1:]
    right = scaled[..., :-1, -1] * size
    # The nudge keeps the batch clear of exact singularity; the refinement takes it out again.
    inverse = inverses(gram + 16 * EPSILON * identity)
    solution = np.matvec(inverse, right)
    step = np.matvec(inverse, right - np.matvec(gram, solution))
    solution += step

    targets = targets / norms[..., None, :]
    signed = targets @ inverse
    influence = np.abs(signed)
    condition = np.abs(inverse).max(axis=(-2, -1))
    sum_error, weight_error = moments.sum_error[..., None], moments.weight_error[..., None]
    rounding = influence.sum(axis=-1) * sum_error * (np.abs(solution).sum(-1, keepdims=True) + size)
    rounding += np.sqrt(np.vecdot(influence, np.abs(targets))) * weight_error * size
    rounding += np.matvec(np.abs(targets), np.abs(step)) * (32 * EPSILON * condition[..., None])
    # Nearer to singular than this, the inverse and the bounds made from it mean little.
    sound = finite & (condition * moments.sum_error < 1e-3) & (moments.weight_error < 1e-6)
    rounding[~sound] = np.inf

    extent = extent + 1  # not 0, or a constant column would seem to determine its own slope
    reach = extent[:-1] / norms
    residual = extent[-1] + np.vecdot(np.abs(solution), reach)
    sensitivity = np.matvec(influence, reach) * residual[..., None]
    estimates = np.matvec(targets, solution)
    return Solution(estimates, signed / norms[..., None, :], rounding, sensitivity)


def inverses(matrices: Floats) -> Floats:
    """Invert positive definite matrices, with rows of any scale. A singular one gives NaN or ∞."""
    size = matrices.shape[-1]
    if size > 16 or matrices.size < 48 * size**2:
        with suppress(np.linalg.LinAlgError):  # one singular matrix must not fail the others
            return np.linalg.inv(matrices).astype(np.float64, copy=False)
    # Gauss–Jordan elimination in place, with the batch as the inner axis, beats a LAPACK call for
    # each small matrix. It needs no pivoting here (Goodnight 1979, "A tutorial on the SWEEP
    # operator").
    swept = matrices.reshape(-1, size, size).transpose(1, 2, 0).copy()
    for j in range(size):
        column = swept[:, j].copy()
        swept[:, j] = 0
        swept[j, j] = 1
        row = swept[j] / column[j]
        swept -= column[:, None] * row
        swept[j] = row
    return np.ascontiguousarray(swept.transpose(2, 0, 1)).reshape(matrices.shape)
