"""Local fits for stiff queries: each gets its own heaviest rows, and more until they suffice."""

from collections.abc import Iterator

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask, spans
from leastwise.engine.linalg import doubledouble as dd
from leastwise.engine.local.elimination import WeightedFits
from leastwise.engine.local.layout import Queries, SortedRows, tiles

_LIGHTEST = 2 * float(np.log(5e-324))  # the least log-weight whose square root float64 holds
LIVE_REACH = float(np.sqrt(-2 * _LIGHTEST))  # the same as a distance, in units of k
_LIFT = 300.0  # added to log root weights, so that none is subnormal
_WORST_ERROR = 1e-6  # an estimate that rounding may have moved by more is withheld
_BATCH_CELLS = 1 << 17


class _LogKernel:
    """Kernel weights as logarithms, which keep their digits however small k or far the query."""

    def __init__(self, rows: SortedRows, k: float) -> None:
        self.rows = rows
        self.k = max(k, rows.narrowest)
        # Only a power of two scales the differences, so equal distances stay equal.
        fraction, exponent = np.frexp(self.k)
        self.factors = np.ldexp(rows.metric, -exponent)
        self.scale = -0.5 / fraction**2

    def window(self, points: Floats) -> slice:
        """Find the rows that may have a weight, as the heaviest outweighs any row at hand."""
        rows = self.rows
        beside = rows.points[rows.axis].searchsorted(points[:, rows.axis]).clip(max=rows.count - 1)
        gaps = (rows.points[:, beside].T - points) * self.factors
        logs = self.scale * np.vecdot(gaps, gaps)
        if rows.log_weights is not None:
            logs += rows.log_weights[beside]
        radius = 1.001 * self.k * np.sqrt(-2 * (logs + _LIGHTEST))
        return rows.window(points, np.where(radius > 0, radius, np.inf))

    def rough(self, points: Floats, near: slice) -> tuple[Floats, Floats]:
        """Compute log-weights relative to each query's heaviest row, and bound their error."""
        lines = self.rows.points[:, near]
        logs = np.zeros((len(points), lines.shape[1]))
        for some in spans(len(points), BLOCK_CELLS // 2 // lines.shape[1]):
            for line, along, factor in zip(lines, points[some].T, self.factors, strict=True):
                gaps = line - along[:, None]
                gaps *= factor
                gaps *= gaps
                logs[some] += gaps
        logs *= self.scale
        if self.rows.log_weights is not None:
            logs += self.rows.log_weights[near]
        top = logs.max(axis=1)
        logs -= top[:, None]
        return logs, 2 * (len(lines) + 4) * EPSILON * np.abs(top + _LIGHTEST)

    def exact(self, points: Floats, chosen: Indices, heaviest: Indices) -> tuple[Floats, Indices]:
        """Compute the chosen rows' log-weights relative to the heaviest, and find that row.

        With a the heaviest row, ‖x − q‖² − ‖a − q‖² = (x − a)·(x + (a − 2q)), in which a
        large distance to the query does not cancel.
        """
        rows = self.rows
        for _ in range(len(rows.points) + 2):
            logs = np.zeros(chosen.shape)
            for line, along, factor in zip(rows.points, points.T, self.factors, strict=True):
                values, anchor = line[chosen], line[heaviest, None]
                high, low = dd.two_sum(anchor, -2 * along[:, None])
                logs += ((values - anchor) * factor) * ((values + high + low) * factor)
            logs *= self.scale
            if rows.log_weights is not None:
                logs += rows.log_weights[chosen] - rows.log_weights[heaviest, None]
            top = logs.max(axis=1, keepdims=True)
            heaviest = chosen[np.arange(len(chosen)), logs.argmax(axis=1)]
            if not (top > 1).any():
                break
        return logs - top, heaviest


def stiff_fits(rows: SortedRows, queries: Queries, k: float, tolerance: float) -> Floats:
    """Compute queries × outputs, with NaN for those that are not determined."""
    # Discrete features make queries stiff, and also make them repeat.
    keys = np.ascontiguousarray(np.hstack([queries.points, queries.targets[:, 0]]))
    _, first, copies = np.unique(
        keys.view(f"V{keys.shape[1] * 8}").ravel(), return_index=True, return_inverse=True
    )
    queries = queries[first]
    kernel = _LogKernel(rows, k)
    outputs = np.empty((len(queries), queries.outputs))

    def fit(tile: Indices) -> None:
        near = kernel.window(queries.points[tile])
        count = near.stop - near.start
        for span in spans(len(tile), 8 * _BATCH_CELLS // count):
            with work.borrowed(32 * len(tile[span]) * count, "Local regression"):
                outputs[tile[span]] = _fit_tile(kernel, queries[tile[span]], near, tolerance)

    most = max(8, min(256, 4096 // rows.terms))
    work.parallel(fit, tiles(rows, queries.points, LIVE_REACH * k, most))
    return outputs[copies]


def _fit_tile(kernel: _LogKernel, queries: Queries, near: slice, tolerance: float) -> Floats:
    """Fit each query to its heaviest rows, and to more of them until the rest cannot matter."""
    logs, slack = kernel.rough(queries.points, near)
    outputs = np.full((len(queries), queries.outputs), np.nan)
    terms, count, heaviest = kernel.rows.terms, logs.shape[1], near.start + logs.argmax(axis=1)
    # `level` is a log-weight that is thought to matter; rows `depth` below it are left out.
    level, depth = _level_of_heaviest(logs, terms), 15 - np.log(tolerance)
    pending = np.flatnonzero(np.isfinite(slack))  # elsewhere every distance overflows
    while len(pending):
        lighter = logs[pending]
        kept = lighter >= (np.maximum(level - depth, _LIGHTEST) - slack)[pending, None]
        lighter[kept] = -np.inf
        level[pending] = lighter.max(axis=1)
        top = (level + slack)[pending]
        rest = np.where(top < _LIGHTEST, 0, np.exp(top / 2 + _LIFT) * np.sqrt(count))
        counts, finished = np.count_nonzero(kept, axis=1), np.zeros(len(pending), bool)
        for batch in _batches(counts, terms):
            some, most = pending[batch], int(counts[batch[0]])
            with work.borrowed(160 * len(some) * (terms + 2) * (most + terms), "Local regression"):
                present = np.arange(most) < counts[batch, None]
                chosen = np.repeat(heaviest[some, None], most, axis=1)
                chosen[present] = near.start + np.flatnonzero(kept[batch]) % count
                exact, first = kernel.exact(queries.points[some], chosen, heaviest[some])
                roots = np.exp(exact.clip(_LIGHTEST, 0) / 2 + _LIFT)
                roots *= present & (exact >= _LIGHTEST)
                outputs[some], finished[batch] = _fit_batch(
                    kernel.rows, queries[some], chosen, first, roots, rest[batch], tolerance
                )
        pending = pending[~finished]
        depth *= 2
    return outputs


def _level_of_heaviest(logs: Floats, count: int) -> Floats:
    """Find a log-weight that about `count` rows reach. Partitioning would be slow on ties."""
    groups = min(logs.shape[1], 64 + 4 * count)
    dealt = logs[:, : logs.shape[1] // groups * groups].reshape(len(logs), -1, groups)
    return np.sort(dealt.max(axis=1), axis=1)[:, -min(count, groups)].copy()


def _batches(counts: Indices, terms: int) -> Iterator[Indices]:
    """Group the queries that need about as many rows as each other, the neediest first."""
    order = np.argsort(-counts, kind="stable")
    while len(order):
        most = int(counts[order[0]])
        # Each term is a step in Python, which more queries must share when the terms are many.
        room = max(1, _BATCH_CELLS // (min(terms, 16) * (most + 2 * terms)))
        # Padding to the same length is cheaper than a batch too small to vectorise.
        alike = max(room // 4, int(np.count_nonzero(2 * counts[order] >= most)))
        batch, order = np.split(order, [min(room, alike)])
        yield batch


def _fit_batch(
    rows: SortedRows,
    queries: Queries,
    chosen: Indices,
    heaviest: Indices,
    roots: Floats,
    rest: Floats,
    tolerance: float,
) -> tuple[Floats, Mask]:
    """Fit the chosen rows, and tell whether the others, of weight `rest`², can be left out."""
    centre = rows.origin(rows.table[:, heaviest].T)
    # A row of no weight is replaced by the heaviest, so that its values cannot overflow.
    chosen = np.where(roots > 0, chosen, heaviest[:, None])
    table = rows.table.take(chosen, axis=1).transpose(1, 0, 2)
    fits = WeightedFits(queries, table, roots, centre, rows.rounding)
    allowed = tolerance * rows.magnitude(fits.estimates, queries)
    complete = (rest == 0) | (fits.sensitivity(rows.extent(centre), rest) <= allowed).all(axis=1)
    if len(poor := np.flatnonzero(complete & (fits.errors > allowed).any(axis=1))):
        fits.refine(poor)
    trusted = fits.errors <= _WORST_ERROR * rows.magnitude(fits.estimates, queries)
    outputs = np.full((len(queries), queries.outputs), np.nan)
    outputs[:, : trusted.shape[1]] = np.where(trusted, fits.estimates, np.nan)
    if queries.with_variance:
        noise = 1.0 if rows.log_weights is None else np.exp(-rows.log_weights[chosen] / 2)
        outputs[:, 1] = np.sum((fits.shares * noise) ** 2, axis=1)
    return outputs, complete
