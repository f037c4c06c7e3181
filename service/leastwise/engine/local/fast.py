"""Local fits by the normal equations, kept only where an error bound vouches for them."""

from dataclasses import dataclass

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask
from leastwise.engine.local.elimination import inverses
from leastwise.engine.local.layout import Queries, SortedRows, tiles
from leastwise.engine.local.moments import FLOOR, KernelMoments, Neighbours

REACH = 10.0  # in units of k: rows further away are left out at first
_FULL_REACH = float(np.sqrt(-2 * FLOOR))


def fast_fits(
    rows: SortedRows, queries: Queries, ks: Floats, tolerance: float, *, leverages: bool = False
) -> Floats:
    """The targets' estimates, as ks × queries × functions. NaN marks a stiff query.

    With `leverages`, there is one k, and two more entries follow the functions: the leverage that a
    row of weight 1 has at the query, and the variance of the fitted value.
    """
    estimates, hopeful = _fit_tiles(rows, queries, ks, tolerance, leverages, shortcuts=True)
    if len(again := np.flatnonzero(hopeful.any(axis=0))):
        second, _ = _fit_tiles(rows, queries[again], ks, tolerance, leverages, shortcuts=False)
        estimates[:, again] = np.where(hopeful[:, again, None], second, estimates[:, again])
    return estimates


def _fit_tiles(
    rows: SortedRows,
    queries: Queries,
    ks: Floats,
    tolerance: float,
    leverages: bool,
    *,
    shortcuts: bool,
) -> tuple[Floats, Mask]:
    """The estimates that pass, and which of the others might pass without the shortcuts."""
    estimates = np.full((len(ks), len(queries), queries.targets.shape[1] + 2 * leverages), np.nan)
    hopeful = np.zeros(estimates.shape[:2], bool)
    reach = REACH if shortcuts else _FULL_REACH
    sharpness = (ks.max() / ks) ** 2
    cells = len(ks) * (rows.terms + 1) ** 2

    def fit(tile: Indices, window: slice) -> None:
        asked = queries[tile]
        offsets, centre, near = gather(rows, asked.points, window, ks.max(), reach)
        if near is None:
            hopeful[:, tile] = True
            return
        interpolated = near.interpolated_moments(offsets, sharpness) if shortcuts else None
        moments = interpolated or near.moments(offsets, sharpness)
        targets, shift = asked.targets_about(centre)
        solution = solve(moments, targets, rows.extent(centre))
        found = solution.estimates + shift

        count = near.table.shape[1]
        left_out = (rows.count - count) * np.exp(-(reach**2) / 2 * sharpness)
        lost = solution.sensitivity * (left_out[:, None, None] + rows.count * moments.stray_weight)
        allowed = tolerance * rows.magnitude(found, asked)
        accurate = ((solution.rounding <= allowed) & np.isfinite(found)).all(axis=-1)
        passed = accurate & (lost <= allowed).all(axis=-1)
        if leverages:
            influence = solution.influence[0, :, 0]
            more = np.vecdot(influence, targets[:, 0]), near.variances(offsets, influence)
            found = np.column_stack([found[0], *more])[None]
        estimates[:, tile] = np.where(passed[..., None], found, np.nan)
        hopeful[:, tile] = ~passed & (bool(interpolated) | (accurate & (count < rows.count)))

    def fit_in_budget(tile: Indices) -> None:
        window = rows.window(queries.points[tile], reach * ks.max())
        with work.borrowed(tile_bytes(rows, window, len(tile) * cells), "Local regression"):
            fit(tile, window)

    # Large tiles spread the cost of setting up; small ones spread the work over the cores.
    size = 2560 if shortcuts and len(rows.points) == 1 else min(max(len(queries) // 4, 512), 1280)
    size = max(1, min(max(32, size // len(ks)), 16 * BLOCK_CELLS // cells))
    work.parallel(fit_in_budget, tiles(rows, queries.points, 1.4 * reach * ks.max(), size), 0.6)
    return estimates, hopeful


def tile_bytes(rows: SortedRows, window: slice, moments: int) -> int:
    """The memory that a tile takes for the rows in its window, and for this many moments."""
    numbers = (window.stop - window.start) * (4 * len(rows.points) + 2 * rows.terms + 8)
    return int(8 * (numbers + 10 * moments))


def gather(
    rows: SortedRows, queries: Floats, window: slice, k: float, reach: float
) -> tuple[Floats, Floats, Neighbours | None]:
    """The queries about their middle, a centre for the table, and the rows within reach."""
    middle = queries.min(axis=0) / 2 + queries.max(axis=0) / 2
    factors = rows.metric / k
    offsets = (queries - middle) * factors
    points = rows.points[:, window] - middle[:, None]
    points *= factors[:, None]
    table = rows.table[:, window]
    weights = None if rows.log_weights is None else np.exp(rows.log_weights[window])
    distances = np.einsum("ij,ij->j", points, points)
    if len(points) > 1 and 8 * np.count_nonzero(distances > reach**2) > len(distances):
        gaps = np.abs(points) - np.abs(offsets).max(axis=0)[:, None]
        gaps.clip(0, np.inf, out=gaps)
        kept = np.flatnonzero(np.einsum("ij,ij->j", gaps, gaps) <= reach**2)
        points, table, distances = points.take(kept, 1), table.take(kept, 1), distances[kept]
        weights = None if weights is None else weights[kept]
    if not len(distances):
        return offsets, middle, None
    # Centring on an actual row turns the values that are tied with it into exact zeros.
    centre = rows.origin(table[:, distances.argmin()])
    return offsets, centre, Neighbours(points, table - centre[:, None], weights)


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
    norms = np.sqrt(np.diagonal(moments.sums, axis1=-2, axis2=-1)) + 1e-145
    scaled = moments.sums / norms[..., None] / norms[..., None, :]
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
    rounding = (
        influence.sum(axis=-1) * sum_error * (np.abs(solution).sum(axis=-1)[..., None] + size)
    )
    rounding += np.sqrt(np.vecdot(influence, np.abs(targets))) * weight_error * size
    rounding += np.matvec(np.abs(targets), np.abs(step)) * (32 * EPSILON * condition[..., None])
    # Nearer to singular than this, the inverse and the bounds made from it mean little.
    sound = finite & (condition * moments.sum_error < 1e-3) & (moments.weight_error < 1e-6)
    rounding[~sound] = np.inf

    extent = extent + 1  # not 0, or a constant column would seem to determine its own slope
    reach = extent[:-1] / norms
    residual = extent[-1] + np.vecdot(np.abs(solution), reach)
    sensitivity = np.matvec(influence, reach) * residual[..., None]
    return Solution(
        np.matvec(targets, solution), signed / norms[..., None, :], rounding, sensitivity
    )
