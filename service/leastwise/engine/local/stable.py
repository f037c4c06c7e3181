"""Local fits for stiff queries: each gets its own heaviest rows, and more until they suffice."""

from collections.abc import Iterator

import numpy as np

from leastwise import work
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask
from leastwise.engine.local import elimination
from leastwise.engine.local.rows import Queries, Rows
from leastwise.engine.local.tiles import tiles

LIGHTEST = 2 * float(np.log(5e-324))  # the least log-weight whose square root float64 holds
LIVE_REACH = float(np.sqrt(-2 * LIGHTEST))  # the same as a distance, in units of k
LIFT = 300.0  # added to log root weights, so that none is subnormal
BATCH = 1 << 18  # numbers in one array of a batch


def stable_fits(rows: Rows, queries: Queries, k: float, tolerance: float) -> Floats:
    """The targets, as queries × functions, with NaN for those that are not determined."""
    # Discrete features make queries stiff, and also make them repeat.
    keys = np.ascontiguousarray(np.hstack([queries.points, queries.targets[:, 0]]))
    _, first, copies = np.unique(
        keys.view(f"V{keys.shape[1] * 8}").ravel(), return_index=True, return_inverse=True
    )
    queries = queries[first]
    kernel = _Kernel(rows, k)
    estimates = np.empty(queries.targets.shape[:2])

    def fit(tile: Indices) -> None:
        near = kernel.window(queries.points[tile])
        size = max(1, 4 * BATCH // (near.stop - near.start))
        with work.borrowed(
            32 * min(size, len(tile)) * (near.stop - near.start), "Local regression"
        ):
            for start in range(0, len(tile), size):
                some = tile[start : start + size]
                estimates[some] = _fit_tile(kernel, queries[some], near, tolerance)

    work.parallel(fit, tiles(rows, queries.points, 2 * LIVE_REACH * k, 256))
    return estimates[copies]


class _Kernel:
    """Log-weights that keep their digits, however small k is and however far the query."""

    def __init__(self, rows: Rows, k: float) -> None:
        self.rows = rows
        self.k = max(k, rows.narrowest)
        # Only a power of two scales the differences, so equal distances stay equal.
        fraction, exponent = np.frexp(self.k)
        self.factors = np.ldexp(rows.metric, -exponent)
        self.scale = -0.5 / fraction**2

    def window(self, points: Floats) -> slice:
        """The rows that may have a weight: any row at hand limits how light the heaviest is."""
        rows = self.rows
        beside = rows.points[rows.axis].searchsorted(points[:, rows.axis]).clip(max=rows.count - 1)
        gaps = (rows.points[:, beside].T - points) * self.factors
        logs = self.scale * np.vecdot(gaps, gaps)
        if rows.log_weights is not None:
            logs += rows.log_weights[beside]
        radius = 1.001 * self.k * np.sqrt(-2 * (logs + LIGHTEST))
        return rows.window(points, np.where(radius > 0, radius, np.inf))

    def rough(self, points: Floats, near: slice) -> tuple[Floats, Floats]:
        """Log-weights relative to each query's heaviest row, and a bound on their error."""
        lines = self.rows.points[:, near]
        logs = np.zeros((len(points), lines.shape[1]))
        size = max(1, BATCH // 8 // lines.shape[1])
        for start in range(0, len(points), size):
            some = slice(start, start + size)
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
        return logs, 2 * (len(lines) + 4) * EPSILON * np.abs(top + LIGHTEST)

    def exact(self, points: Floats, chosen: Indices, heaviest: Indices) -> tuple[Floats, Indices]:
        """The log-weights of the chosen rows relative to the heaviest, and which row that is.

        With a the heaviest row, ‖x − q‖² − ‖a − q‖² = (x − a)·((x − q) + (a − q)), in which a
        large distance to the query does not cancel.
        """
        rows = self.rows
        for _ in range(len(rows.points) + 2):
            logs = np.zeros(chosen.shape)
            for line, along, factor in zip(rows.points, points.T, self.factors, strict=True):
                values, anchor = line[chosen], line[heaviest, None]
                sums = (values - along[:, None]) + (anchor - along[:, None])
                logs += ((values - anchor) * factor) * (sums * factor)
            logs *= self.scale
            if rows.log_weights is not None:
                logs += rows.log_weights[chosen] - rows.log_weights[heaviest, None]
            top = logs.max(axis=1, keepdims=True)
            heaviest = chosen[np.arange(len(chosen)), logs.argmax(axis=1)]
            if not (top > 1).any():
                break
        return logs - top, heaviest


def _fit_tile(kernel: _Kernel, queries: Queries, near: slice, tolerance: float) -> Floats:
    logs, slack = kernel.rough(queries.points, near)
    estimates = np.full(queries.targets.shape[:2], np.nan)
    terms, count = kernel.rows.terms, logs.shape[1]
    # `level` is a log-weight that is thought to matter; rows `depth` below it are left out.
    place = max(0, count - terms)
    level = np.partition(logs, place, axis=1)[:, place].copy()
    depth = 15 - np.log(tolerance)
    pending = np.flatnonzero(np.isfinite(slack))  # elsewhere every distance overflows
    while len(pending):
        cutoff = np.maximum(level[pending] - depth, LIGHTEST) - slack[pending]
        counts = np.count_nonzero(logs[pending] >= cutoff[:, None], axis=1)
        finished = np.zeros(len(pending), bool)
        for batch, kept in _batches(counts, terms):
            some = pending[batch]
            if kept < count:
                order = np.argpartition(logs[some], count - kept - 1, axis=1)
                chosen, level[some] = order[:, -kept:], logs[some, order[:, -kept - 1]]
            else:
                chosen, level[some] = np.tile(np.arange(count), (len(some), 1)), -np.inf
            heaviest = logs[some].argmax(axis=1)
            next_log = level[some] + slack[some]
            rest = np.where(next_log < LIGHTEST, 0, np.exp(next_log / 2 + LIFT) * np.sqrt(count))
            size = 8 * len(some) * (terms + 2) * (7 * kept + 20 * terms)
            with work.borrowed(size, "Local regression"):
                estimates[some], finished[batch] = _fit_batch(
                    kernel,
                    queries[some],
                    near.start + chosen,
                    near.start + heaviest,
                    rest,
                    tolerance,
                )
        pending = pending[~finished]
        depth *= 2
    return estimates


def _batches(counts: Indices, terms: int) -> Iterator[tuple[Indices, int]]:
    """Queries that need about as many rows as each other, and the most that one of them needs."""
    order = np.argsort(-counts, kind="stable")
    while len(order):
        most = int(counts[order[0]])
        room = max(1, BATCH // (terms * (most + 2 * terms)))
        # Padding to the same length is cheaper than a batch too small to vectorise.
        alike = max(room // 4, int(np.count_nonzero(2 * counts[order] >= most)))
        batch, order = np.split(order, [min(room, alike)])
        yield batch, most


def _fit_batch(
    kernel: _Kernel,
    queries: Queries,
    chosen: Indices,
    heaviest: Indices,
    rest: Floats,
    tolerance: float,
) -> tuple[Floats, Mask]:
    """The estimates from the chosen rows, and whether the rest (of weight `rest`²) can go."""
    rows = kernel.rows
    logs, heaviest = kernel.exact(queries.points, chosen, heaviest)
    live = logs >= LIGHTEST
    roots = np.exp(np.maximum(logs, LIGHTEST) / 2 + LIFT) * live
    anchor = rows.table[:, heaviest].T
    centre = rows.origin(anchor)
    # A row of no weight is replaced by the heaviest, so that its values cannot overflow.
    table = rows.table.take(np.where(live, chosen, heaviest[:, None]), axis=1).transpose(1, 0, 2)
    table -= centre[..., None]
    targets, shift = queries.targets_about(centre)
    rounding = rows.rounding * np.abs(centre[:, :-1])
    solution = elimination.solve(table, roots, targets, rounding, rows.extent(centre), rest)

    estimates = solution.estimates + shift
    magnitude = rows.magnitude(estimates, queries)
    complete = (rest == 0) | (solution.lost <= tolerance * magnitude).all(axis=1)
    return np.where(solution.unsettled <= 1e-7 * magnitude, estimates, np.nan), complete
