"""The variance of a local fit over the noise's, to the few digits that an interval needs."""

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, spans
from leastwise.engine.local.elimination import inverses
from leastwise.engine.local.fast import gather, tile_bytes
from leastwise.engine.local.layout import Queries, SortedRows, tiles
from leastwise.engine.local.stable import Kernel

_REACH = 6.0  # in units of k
_NUDGE = 1e-10
# Under this total weight, relative to the heaviest row's, rows out of reach may matter.
_LEAST_WEIGHT = 1e-4
# Lighter rows are raised to this log-weight, so that a plain QR can still see them.
_LIGHTEST = -50.0


def local_variances(rows: SortedRows, queries: Queries, k: float) -> Floats:
    """The variance at each query, were the weights scaled so that the largest is 1."""
    variances = np.full(len(queries), np.nan)
    cells = (rows.terms + 1) ** 2

    def from_moments(tile: Indices) -> None:
        window = rows.window(queries.points[tile], _REACH * k)
        with work.borrowed(tile_bytes(rows, window, len(tile) * cells), "Local regression"):
            variances[tile] = _from_moments(rows, queries[tile], window, k)

    size = min(2560 if len(rows.points) == 1 else 320, max(1, 16 * BLOCK_CELLS // cells))
    work.parallel(from_moments, tiles(rows, queries.points, 2 * _REACH * k, size))
    stiff = np.flatnonzero(~(variances >= 0))
    stiff = stiff[np.argsort(queries.points[stiff, rows.axis])]
    for span in spans(len(stiff), min(256, 16 * BLOCK_CELLS // max(rows.count, 8 * cells))):
        work.checkpoint()
        variances[stiff[span]] = _from_heaviest_rows(Kernel(rows, k), queries[stiff[span]])
    return variances


def _from_moments(rows: SortedRows, queries: Queries, window: slice, k: float) -> Floats | float:
    """The variances by the normal equations, or NaN where those are too ill-conditioned."""
    offsets, centre, near = gather(rows, queries.points, window, k, _REACH)
    if near is None:
        return np.nan
    moments = near.interpolated_moments(offsets, np.ones(1)) or near.moments(offsets, np.ones(1))
    sums = moments.sums[0, :, :-1, :-1]
    norms = np.sqrt(np.abs(np.diagonal(sums, axis1=-2, axis2=-1))) + 1e-145
    gram = sums / norms[..., None] / norms[..., None, :]
    target = queries.targets_about(centre)[0][:, 0] / norms
    influence = np.matvec(inverses(gram + _NUDGE * np.eye(rows.terms)), target)
    variances = near.variances(offsets, influence / norms)
    nudged = _NUDGE * np.abs(influence).max(axis=1) > 1e-5 * np.abs(target).max(axis=1)
    return np.where(nudged | (norms[:, 0] ** 2 < _LEAST_WEIGHT), np.nan, variances)


def _from_heaviest_rows(kernel: Kernel, queries: Queries) -> Floats:
    """The variances of fits that a few rows decide, by QR on those rows, heaviest first."""
    rows = kernel.rows
    near = kernel.window(queries.points)
    logs = np.nan_to_num(kernel.rough(queries.points, near)[0], nan=-np.inf)
    count = min(logs.shape[1], 3 * rows.terms + 16)
    chosen = np.argpartition(-logs, count - 1, axis=1)[:, :count]
    chosen = np.take_along_axis(chosen, np.take_along_axis(-logs, chosen, 1).argsort(axis=1), 1)
    roots = np.exp(np.take_along_axis(logs, chosen, 1).clip(_LIGHTEST) / 2)
    table = rows.table[:, near].T[chosen]
    centre = rows.origin(table[:, 0])
    weighted = (table - centre[:, None])[..., :-1] * roots[..., None]
    ridge = 1e-3 * np.exp(_LIGHTEST / 2) * np.eye(rows.terms)
    ridges = np.broadcast_to(ridge, (len(queries), *ridge.shape))
    basis, triangle = np.linalg.qr(np.concatenate([weighted, ridges], axis=1))
    target = queries.targets_about(centre)[0][:, 0]
    rotated = np.linalg.solve(triangle.mT, target[..., None])[..., 0]
    shares = np.matvec(basis[:, :count], rotated) * roots
    weights = 1.0 if rows.log_weights is None else np.exp(rows.log_weights[near][chosen])
    return (shares**2 / weights).sum(axis=1)
