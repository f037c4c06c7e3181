"""The latest steps of each series, which are all that a forecast is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.forecast.layout import MOST_STEPS, Layout, series_codes
from leastwise.engine.predictor.expression import Expression, Grid, Scale
from leastwise.engine.record import Recorded, RecordReader

# Many series keep fewer steps each, down to the least.
_MOST_CELLS, _LEAST_STEPS = 500_000, 40
# A phase is closed after this many zeros, if chance would give them all less often than this.
_LEAST_ZEROS, _CHANCE_OF_ZEROS = 3, 1e-3
# For each row: its target without the effects of the other features, and the sum of those.
Adjust = Callable[[Rows], Floats]


def looked_up(value: Any, knots: Floats, table: Floats) -> Any:
    """Read the entry of the knot that equals each value, or else the last. It can be traced."""
    if isinstance(value, Expression):
        return Grid([Scale(value, knots, is_curve=False)], table)
    slots = knots.searchsorted(value).clip(max=len(knots) - 1)
    return np.where(knots[slots] == value, table[slots], table[-1])


@dataclass(frozen=True)
class Roster(Recorded):
    """The series that have rows, in the order of their markers' values."""

    keys: Floats  # series × markers
    firsts: Floats  # each one's first date
    lasts: Floats

    @classmethod
    def of(cls, keys: Floats, firsts: Floats, lasts: Floats) -> Self:
        """Merge entries that have the same key, and leave out those with a gap."""
        known = ~np.isnan(keys.sum(axis=1) + lasts)
        if not known.any():
            return cls(keys[:0], firsts[:0], lasts[:0])
        codes = series_codes(keys[known])
        order = np.flatnonzero(known)[codes.argsort()]
        starts = np.flatnonzero(np.diff(np.sort(codes), prepend=-1))
        first, last = np.minimum.reduceat(firsts[order], starts), lasts[order]
        return cls(keys[order[starts]], first, np.maximum.reduceat(last, starts))

    def __add__(self, other: Self) -> Self:
        names = ("keys", "firsts", "lasts")
        return self.of(*(np.concatenate([vars(self)[n], vars(other)[n]]) for n in names))

    @cached_property
    def _tables(self) -> list[tuple[Floats, Floats]]:
        """For each marker: its values, and the codes that they make with the markers before it."""
        tables, series = [], np.zeros(len(self.keys), np.intp)
        for column in self.keys.T:
            values, own = np.unique(column, return_inverse=True)
            codes, series = np.unique(series * len(values) + own, return_inverse=True)
            tables.append((values, codes.astype(float)))
        return tables

    def find(self, markers: list[Any], dates: Any) -> Any:
        """Compute each row's series, or −1 for a new one. An export traces this."""
        series = None
        for marker, (values, codes) in zip(markers, self._tables, strict=True):
            if series is not None:
                own = looked_up(marker, values, np.append(np.arange(len(values)), -2.0 * codes[-1]))
                marker, values = series * len(values) + own, codes
            series = looked_up(marker, values, np.append(np.arange(len(values)), -1.0))
        return np.where(np.isnan(dates), -1.0, 0.0 if series is None else series)


@dataclass(frozen=True)
class History(Recorded):
    """Means over the rows at each step, as series × steps. Each series ends in the last column."""

    layout: Layout
    roster: Roster
    weights: Floats  # of the rows: 0 at a gap, and before a series starts
    actual: Floats  # the target
    adjusted: Floats  # the target without the effects of the other features
    others: Floats  # the sum of those effects, on the scale of the link

    @classmethod
    def of(
        cls, layout: Layout, data: Dataset, adjust: Adjust, earlier: "History | None" = None
    ) -> Self:
        """Gather the rows in two passes, and add them to any `earlier` ones."""
        roster = reduce(add, data.map(partial(_roster, layout)))
        roster = roster + earlier.roster if earlier else roster
        longest = (layout.position(roster.lasts) - layout.position(roster.firsts)).max(initial=0)
        most = np.clip(_MOST_CELLS // max(len(roster.keys), 1), _LEAST_STEPS, MOST_STEPS)
        steps = int(min(longest + 1, most))
        reserve(96.0 * len(roster.keys) * steps, "The forecast")
        sums = reduce(add, data.map(partial(_row_sums, layout, roster, steps, adjust)))
        if earlier:
            series, at = np.nonzero(earlier.weights)
            found = roster.find(list(earlier.roster.keys.T), earlier.roster.lasts)[series]
            means = np.array([earlier.actual, earlier.adjusted, earlier.others])[:, series, at]
            back = (
                layout.position(roster.lasts)[found.astype(np.intp)] - earlier.positions[series, at]
            )
            sums += _cell_sums(sums.shape[1:], found, back, earlier.weights[series, at], means)
        return cls(layout, roster, sums[0], *(sums[1:] / np.where(sums[0] > 0, sums[0], 1)))

    @cached_property
    def ends(self) -> Floats:
        """Each series' last position on the grid."""
        return self.layout.position(self.roster.lasts)

    @property
    def positions(self) -> Floats:
        return self.ends[:, None] + np.arange(1 - self.weights.shape[1], 1)

    @property
    def phases(self) -> Indices:
        return (self.positions % self.layout.period).astype(np.intp)

    @cached_property
    def is_seen(self) -> Mask:
        return self.weights > 0

    @property
    def closed(self) -> Mask:
        """The series × phases that have always been 0, as the Sundays of a shop that shuts then."""
        count, period = len(self.weights), self.layout.period
        cells = (np.arange(count)[:, None] * period + self.phases).ravel()
        seen, zeros = (
            np.bincount(cells, own.ravel(), count * period).reshape(count, period)
            for own in (self.is_seen, self.is_seen & (self.actual == 0))
        )
        is_open = zeros < seen
        # How often the open phases are 0, by Laplace's rule of succession.
        chance = (np.vecdot(zeros, is_open) + 1) / (np.vecdot(seen, is_open) + 2)
        is_clear = (zeros >= _LEAST_ZEROS) & (chance[:, None] ** zeros < _CHANCE_OF_ZEROS)
        closed: Mask = is_clear & ~is_open & is_open.any(axis=1, keepdims=True)
        return closed

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        layout, part = Layout.restore(stored.part("layout"), n_terms), stored.part("roster")
        keys = part.floats("keys", None, len(layout.markers))
        part.require(len(keys) and (series_codes(keys) == np.arange(len(keys))).all(), "keys")
        roster = Roster(keys, part.floats("firsts", len(keys)), part.floats("lasts", len(keys)))
        weights = stored.floats("weights", len(keys), None)
        stored.require(0 < weights.shape[1] <= MOST_STEPS and weights.min() >= 0, "weights")
        stored.require(weights[:, -1].all() and (roster.firsts <= roster.lasts).all(), "weights")
        means = (stored.floats(key, *weights.shape) for key in ("actual", "adjusted", "others"))
        return cls(layout, roster, weights, *means)


def _roster(layout: Layout, rows: Rows) -> Roster:
    dates = rows.x[:, layout.column]
    return Roster.of(rows.x[:, layout.markers], dates, dates)


def _row_sums(layout: Layout, roster: Roster, steps: int, adjust: Adjust, rows: Rows) -> Floats:
    dates = rows.x[:, layout.column]
    series = roster.find(list(rows.x.T[layout.markers]), dates)
    back = layout.position(roster.lasts)[series.astype(np.intp)] - layout.position(dates)
    recent = np.flatnonzero((series >= 0) & (back < steps))
    if not len(recent):
        return np.zeros((4, len(roster.keys), steps))
    rows = rows.take(recent)
    values = np.vstack([rows.y, adjust(rows)])
    return _cell_sums((len(roster.keys), steps), series[recent], back[recent], rows.w, values)


def _cell_sums(
    shape: tuple[int, ...], series: Floats, back: Floats, w: Floats, values: Floats
) -> Floats:
    """Sum the weights and the weighted values of entries that lie `back` steps before an end."""
    count, steps = shape
    kept = back < steps
    cells = ((series + 1) * steps - 1 - back)[kept].astype(np.intp)
    sums = [np.bincount(cells, own[kept], count * steps) for own in (w, *(w * values))]
    return np.reshape(sums, (-1, count, steps))
