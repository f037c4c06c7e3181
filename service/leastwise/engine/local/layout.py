"""The training rows, laid out for local fits, and the queries that are put to them."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import EPSILON, Floats, Indices

_SAMPLE_ROWS = 256
_WORTH_A_TILE = 300_000  # pairs of a query and a row that take as long as setting a tile up
LEAST_MAGNITUDE = 0.01  # that an error is measured against, in units of y's typical spread


@dataclass(frozen=True)
class Queries:
    """The points at which to fit, and the linear functions of each fit's coefficients to report.

    A solver's outputs are those functions' estimates. `with_variance` adds two more: the variance
    of the first, and the leverage of a row of weight 1 at the point (NaN if the query is stiff).
    """

    points: Floats  # queries × coordinates
    targets: Floats  # queries × functions × terms; the first function is the fitted value
    with_variance: bool

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Indices | slice) -> "Queries":
        return Queries(self.points[chosen], self.targets[chosen], self.with_variance)

    @property
    def outputs(self) -> int:
        return int(self.targets.shape[1] + 2 * self.with_variance)

    def targets_about(self, centre: Floats) -> tuple[Floats, Floats]:
        """Move the targets to the origin `centre` (terms, then y), and give what to add back."""
        constant = self.targets[..., 0]
        moved = self.targets - constant[..., None] * centre[..., None, :-1]
        return moved, constant * centre[..., -1:]


class SortedRows:
    """The training rows, one to a column, sorted along the coordinate that spreads the widest.

    `points` are the coordinates of the distance, as given. `table` is the constant if there is
    one, the other terms, and y, each divided by its entry of `units`: a power of two near its
    typical spread, so that nothing is rounded.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats | None,
        metric: Floats,
        terms: Indices,
        constant: bool,
    ) -> None:
        self.count = len(y)
        self.constant = constant
        self.terms = constant + len(terms)
        # With no distance at all, one coordinate of metric 0 spares every caller a special case.
        self.coordinates = np.flatnonzero(metric) if metric.any() else np.zeros(1, np.intp)
        self.metric = np.abs(metric[self.coordinates])
        stride = -(-self.count // _SAMPLE_ROWS)
        sample = np.sort(x[::stride, self.coordinates], axis=0)
        tenth = len(sample) // 10
        self.axis = int(np.argmax((sample[-1 - tenth] - sample[tenth]) * self.metric))
        order = np.argsort(x[:, self.coordinates[self.axis]])

        self.points = x.T[self.coordinates].take(order, axis=1)
        self.table = np.ones((self.terms + 1, self.count))
        x.T[terms].take(order, axis=1, out=self.table[int(constant) : -1], mode="clip")
        self.table[-1] = y[order]
        self.log_weights = None
        if weights is not None:
            self.log_weights = np.log(weights[order]) - np.log(weights.max())

        sample = np.sort(self.table[:, ::stride], axis=1)
        middle = self.origin(sample[:, sample.shape[1] // 2])
        low, high = self.table.min(axis=1), self.table.max(axis=1)
        self.units = _typical_sizes(np.abs(sample - middle[:, None]), np.maximum(high, -low))
        self.table /= self.units[:, None]
        self.low, self.high = low / self.units, high / self.units
        self.middle_y = middle[-1] / self.units[-1]

    def origin(self, row: Floats) -> Floats:
        """Give the centre for a row of the table. Only a constant can absorb a shift."""
        centre = row * self.constant
        centre[..., 0] = 0
        return centre

    def extent(self, centre: Floats) -> Floats:
        """Bound the distance of the rows from `centre`, in each variable of the table."""
        return np.maximum(self.high - centre, centre - self.low)

    def magnitude(self, estimates: Floats, queries: Queries) -> Floats:
        """Give the size that errors are relative to, free of y's offset and never near zero."""
        offset = queries.targets[..., 0] * self.middle_y
        size: Floats = np.minimum(np.abs(estimates), np.abs(estimates - offset))
        return size + LEAST_MAGNITUDE

    def window(self, points: Floats, radius: Floats | float) -> slice:
        """Find the rows within `radius` of one of the points, along the sorted coordinate."""
        along, reach = points[:, self.axis], radius / self.metric[self.axis]
        line = self.points[self.axis]
        start = line.searchsorted((along - reach).min())
        return slice(int(start), int(line.searchsorted((along + reach).max(), "right")))

    def share(self, radius: float) -> float:
        """Estimate the fraction of the rows that lie in a typical row's window."""
        line, reach = self.points[self.axis], radius / self.metric[self.axis]
        along = line[:: -(-self.count // 32)]
        counts = line.searchsorted(along + reach, "right") - line.searchsorted(along - reach)
        return float(counts.mean()) / self.count

    @cached_property
    def rounding(self) -> Floats:
        """The relative error with which each term was stored. Whole numbers have none."""
        terms = (line * unit for line, unit in zip(self.table[:-1], self.units, strict=False))
        is_whole = [not np.modf(own)[0].any() and np.abs(own).max() <= 2**53 for own in terms]
        return np.where(is_whole, 0.0, EPSILON)

    @cached_property
    def narrowest(self) -> float:
        """A k so far below any gap between rows that a smaller one gives the same weights."""
        sizes = np.abs(self.points).min(axis=1, where=self.points != 0, initial=np.inf)
        smallest = float((sizes * self.metric).min())
        return 1e-30 * smallest if smallest < np.inf else 0.0


def tiles(rows: SortedRows, points: Floats, width: float, size: int) -> list[Indices]:
    """Halve the points as a k-d tree does (Bentley 1975), into tiles of at most `size`.

    A tile's queries share a centre and a window of rows. A smaller tile is halved too while it is
    wider than `width` and spans many rows.
    """
    finished = []
    pending = [np.arange(len(points))]
    while pending:
        tile = pending.pop()
        axis = _axis_to_halve(rows, points[tile], width, size) if len(tile) > 1 else None
        if axis is None:
            finished.append(tile)
        else:
            half = len(tile) // 2
            tile = tile[np.argpartition(points[tile, axis], half)]
            pending += [tile[half:], tile[:half]]
    return finished


def _axis_to_halve(rows: SortedRows, points: Floats, width: float, size: int) -> int | None:
    sides = np.ptp(points, axis=0) * rows.metric
    if len(points) > size:
        return int(sides.argmax())
    spanned = rows.window(points, 0.0)
    pairs = (spanned.stop - spanned.start) * (len(points) + 8)  # the rows are set up once, too
    return rows.axis if sides[rows.axis] > width and pairs > _WORTH_A_TILE else None


def _typical_sizes(deviations: Floats, fallback: Floats) -> Floats:
    """Give each line a power of two near the median of its non-zero entries."""
    zeros, last = (deviations == 0).sum(axis=1), deviations.shape[1] - 1
    middle = np.maximum((zeros + last) // 2, zeros).clip(max=last)
    median = np.sort(deviations, axis=1)[np.arange(len(middle)), middle]
    return np.ldexp(0.5, np.frexp(np.where(median > 0, median, fallback))[1])
