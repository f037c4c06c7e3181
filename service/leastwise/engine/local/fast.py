"""Local fits by the normal equations, kept only where an error bound vouches for them."""

import numpy as np

from leastwise import work
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask
from leastwise.engine.local.moments import BLOCK, FLOOR, weighted_moments
from leastwise.engine.local.rows import Queries, Rows
from leastwise.engine.local.tiles import tiles

REACH = 10.0  # in units of k: rows further away are left out at first
FULL_REACH = float(np.sqrt(-2 * FLOOR))
WORST_CONDITION = 1e12  # past this the inverse, and so the bound made from it, means little


def fast_fits(rows: Rows, queries: Queries, ks: Floats, tolerance: float) -> Floats:
    """The targets, as ks × queries × functions. NaN marks the stiff: those left unanswered."""
    estimates, short = _fit_tiles(rows, queries, ks, REACH, tolerance)
    if len(again := np.flatnonzero(short.any(axis=0))):
        wider, _ = _fit_tiles(rows, queries[again], ks, FULL_REACH, tolerance)
        estimates[:, again] = np.where(short[:, again, None], wider, estimates[:, again])
    return estimates


def _fit_tiles(
    rows: Rows, queries: Queries, ks: Floats, reach: float, tolerance: float
) -> tuple[Floats, Mask]:
    estimates = np.full((len(ks), *queries.targets.shape[:2]), np.nan)
    short = np.zeros(estimates.shape[:2], bool)
    cells = len(ks) * (rows.terms + 1) ** 2
    size = max(1, min(320, max(64, 640 // len(ks)), 16 * BLOCK // cells))

    def fit(tile: Indices) -> None:
        near = rows.window(queries.points[tile], reach * ks.max())
        numbers = (near.stop - near.start) * (4 * len(rows.points) + 2 * rows.terms + 8)
        with work.borrowed(8 * (numbers + 10 * len(tile) * cells), "Local regression"):
            estimates[:, tile], short[:, tile] = _fit_tile(
                rows, queries[tile], near, ks, reach, tolerance
            )

    work.parallel(fit, tiles(rows, queries.points, reach * ks.max(), size))
    return estimates, short


def _fit_tile(
    rows: Rows, queries: Queries, near: slice, ks: Floats, reach: float, tolerance: float
) -> tuple[Floats | float, Mask | bool]:
    """The estimates that pass, and which of the others might with the rows beyond `reach`."""
    middle = queries.points.min(axis=0) / 2 + queries.points.max(axis=0) / 2
    factors = rows.metric / ks.max()
    offsets = (queries.points - middle) * factors
    points = (rows.points[:, near] - middle[:, None]) * factors[:, None]
    table = rows.table[:, near]
    weights = None if rows.log_weights is None else np.exp(rows.log_weights[near])
    if len(points) > 1:
        gaps = np.abs(points) - np.abs(offsets).max(axis=0)[:, None]
        gaps *= gaps > 0
        far = np.einsum("ij,ij->j", gaps, gaps) > reach**2
        if 8 * far.sum() > len(far):
            points, table = points.compress(~far, axis=1), table.compress(~far, axis=1)
            weights = None if weights is None else weights[~far]
    if not table.size:
        return np.nan, True

    # Centring on an actual row turns the values that are tied with it into exact zeros.
    centre = rows.origin(table[:, np.einsum("ij,ij->j", points, points).argmin()])
    sharpness = (ks.max() / ks) ** 2
    moments = weighted_moments(offsets, points, table - centre[:, None], weights, sharpness)
    targets, shift = queries.targets_about(centre)
    kernel_error = EPSILON * (2 * sharpness[:, None] * np.vecdot(offsets, offsets) + 50)
    estimates, rounding, pull = _solve(moments, targets, kernel_error, rows.extent(centre))
    estimates += shift

    allowed = tolerance * rows.magnitude(estimates, queries)
    left_out = (rows.count - table.shape[1]) * np.exp(-(reach**2) / 2 * sharpness)
    lost = pull * (left_out[:, None, None] + rows.count * np.exp(FLOOR))
    accurate = (rounding <= allowed).all(axis=-1) & np.isfinite(estimates).all(axis=-1)
    complete = (lost <= allowed).all(axis=-1)
    return (
        np.where((accurate & complete)[..., None], estimates, np.nan),
        accurate & ~complete & (table.shape[1] < rows.count),
    )


def _solve(
    moments: Floats, targets: Floats, kernel_error: Floats, extent: Floats
) -> tuple[Floats, Floats, Floats]:
    """The estimates, their rounding error, and how far a left-out row of weight 1 could move them.

    With G the cross-products of the terms, scaled to a unit diagonal, a target t has the
    estimate t·b, and h = G⁻¹t. An error of ε in each moment moves it by at most ε‖h‖₁(‖b‖₁ + ‖y‖)
    (Higham 2002, Accuracy and Stability of Numerical Algorithms, §7.2 and §20.4); a relative
    error of ε in each weight by ε·√(t·h)·‖y‖; and further rows x, y of total weight w by at most
    w·max|h·x|·max|y − b·x|. The last two are the Cauchy–Schwarz inequality.
    """
    identity = np.eye(targets.shape[-1])
    norms = np.sqrt(np.diagonal(moments, axis1=-2, axis2=-1)) + 1e-145
    scaled = moments / norms[..., None] / norms[..., None, :]
    finite = np.isfinite(scaled.sum(axis=(-2, -1)))
    gram = np.where(finite[..., None, None] & (identity == 0), scaled[..., :-1, :-1], identity)
    norms, size = norms[..., :-1], norms[..., -1:]
    right = scaled[..., :-1, -1] * size
    try:
        # The nudge keeps exact dependence from failing the batch; the next step takes it out.
        inverse = np.linalg.inv(gram + 16 * EPSILON * identity)
    except np.linalg.LinAlgError:
        inverse = np.full_like(gram, np.nan)
    solution = np.matvec(inverse, right)
    step = np.matvec(inverse, right - np.matvec(gram, solution))
    solution += step

    targets = targets / norms[..., None, :]
    influence = np.abs(targets @ inverse)
    condition = np.abs(inverse).max(axis=(-2, -1))
    moment_error = 2 * EPSILON * (np.abs(solution).sum(axis=-1, keepdims=True) + size)
    rounding = influence.sum(axis=-1) * moment_error
    rounding += np.sqrt(np.vecdot(influence, np.abs(targets))) * kernel_error[..., None] * size
    rounding += np.matvec(np.abs(targets), np.abs(step)) * (32 * EPSILON * condition[..., None])
    rounding[~(finite & (condition < WORST_CONDITION) & (kernel_error < 1e-6))] = np.inf

    reach = extent[:-1] / norms
    residual = 1 + extent[-1] + np.vecdot(np.abs(solution), reach)
    pull = np.matvec(influence, reach) * residual[..., None]
    return np.matvec(targets, solution), rounding, pull
