"""The axes along which parts of the model vary, where rows lie on them, and tables over them.

An axis has a slot for each knot or level, and a last one for a missing number or an unseen
level. A function on it is one value for each slot, joined by straight lines between knots.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, Mask, spans
from leastwise.engine.predictor.calendar import CYCLES, Cycle
from leastwise.engine.predictor.expression import Inputs, Scale, trace
from leastwise.engine.record import Recorded

# Below this many rows, one comparison with every knot beats a search along each axis.
_FEW_ROWS = 8
_MANY_ROWS, _CELLS = 1_000, 2_048

AxisName = tuple[int, str]  # a feature, and which of its cycles


@dataclass(frozen=True)
class Axis(Recorded):
    """The knots or levels of one feature, or of one cycle of a date."""

    feature: int
    knots: Floats  # ascending values, or the codes of levels
    is_curve: bool
    cycle: Cycle | None = None

    @property
    def slots(self) -> int:
        return len(self.knots) + 1

    @property
    def name(self) -> AxisName:
        return self.feature, self.cycle or ""

    def knots_up_to(self, within: Floats) -> Indices:
        """Count the knots up to each value, for values from the first knot to the last.

        A binary search stalls on its branches. Even cells give the count, but where knots crowd.
        """
        knots = self.knots
        if len(within) < _MANY_ROWS or len(knots) < 2:
            return knots.searchsorted(within, "right")
        before, is_crowded = self._cells
        cells = self._cell_of(within)
        counts = before.take(cells)
        counts += within >= knots.take(counts)
        if is_crowded.any():
            unsure = np.flatnonzero(is_crowded.take(cells))
            counts[unsure] = knots.searchsorted(within[unsure], "right")
        return counts

    def _cell_of(self, values: Floats) -> Indices:
        first, last = self.knots[0], self.knots[-1]
        return ((values - first) / (last - first) * _CELLS).astype(np.intp)

    @cached_property
    def _cells(self) -> tuple[Indices, Mask]:
        """For each cell: the knots before it, and whether it holds more than one."""
        held = np.bincount(self._cell_of(self.knots))
        return np.cumsum(held) - held, held > 1

    def values(self, x: Floats) -> Floats:
        """Return the rows' values along this axis."""
        column = x[:, self.feature]
        return CYCLES[self.cycle](column) if self.cycle else column

    def scale(self, inputs: Inputs) -> Scale:
        """State the axis in symbols, for an export."""
        column = inputs.column(self.feature)
        value = trace(CYCLES[self.cycle], column) if self.cycle else column
        return Scale(value, self.knots, self.is_curve)

    def read(self, table: Floats, points: Floats) -> Floats:
        """Evaluate functions that are given at the slots, along the table's last dimension."""
        places = Locator([Axis(0, self.knots, self.is_curve)])(points[:, None])
        return interpolate(table, places.slots[0], places.fractions[0])

    def regridded(self, table: Floats, other: "Axis") -> Floats:
        """Return the same functions at the slots of another axis."""
        return self.read(table, np.append(other.knots, np.nan))


@dataclass(slots=True)
class Places:
    """The places of rows, as axes × rows: a slot, and the fraction of the way to the next."""

    slots: Indices
    fractions: Floats


class Locator:
    """A function that finds the places of rows on several axes at once."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self._axes = axes
        self._cyclic = [(index, axis) for index, axis in enumerate(axes) if axis.cycle]
        self._features = np.array([axis.feature for axis in axes], np.intp)
        self._is_curve = np.array([axis.is_curve for axis in axes], bool)[:, None]
        self._counts = np.array([len(axis.knots) for axis in axes], np.intp)[:, None]
        # All the axes' knots are held end to end.
        self._knots = knots = np.concatenate([[], *(axis.knots for axis in axes)])
        lasts = self._counts.cumsum(axis=0) - 1
        self._starts = lasts + 1 - self._counts
        self._least, self._most = knots[self._starts], knots[lasts]
        self._gaps = _rises(knots)
        self._gaps[lasts] = np.inf

    @cached_property
    def _keys(self) -> tuple[Any, Any]:
        """The axes' numbers, and a key for each knot but the very first.

        Complex numbers sort by their real part first, so one search serves every axis.
        """
        numbers = np.arange(len(self._axes), dtype=complex)
        return numbers[:, None], (numbers.repeat(self._counts[:, 0]) + 1j * self._knots)[1:]

    def __call__(self, x: Floats) -> Places:
        values = x.T[self._features]
        for index, axis in self._cyclic:
            values[index] = axis.values(x)
        within = np.fmin(np.fmax(values, self._least), self._most)
        if len(x) < _FEW_ROWS:
            numbers, keys = self._keys
            wanted = numbers.repeat(len(x), axis=1)
            wanted.imag = within
            below = keys.searchsorted(wanted, "right")
        else:
            below = np.empty(within.shape, np.intp)
            for index, axis in enumerate(self._axes):
                below[index] = axis.knots_up_to(within[index])
            below += self._starts - 1
        knots = self._knots.take(below)
        known = (values == knots) | (self._is_curve & (values == values))
        slots, fractions = below - self._starts, (within - knots) / self._gaps.take(below)
        if np.count_nonzero(known) == known.size:
            return Places(slots, fractions)
        return Places(np.where(known, slots, self._counts), fractions * known)


def _rises(table: Floats) -> Floats:
    """Return the rise from each slot to the next, along the last axis."""
    rises = np.zeros(table.shape, table.dtype)
    np.subtract(table[..., 1:], table[..., :-1], out=rises[..., :-1])
    return rises


def interpolate(table: NDArray[Any], slots: Indices, fractions: NDArray[Any]) -> Floats:
    """Return functions × rows, from their values at each slot."""
    values = table.take(slots, axis=-1)
    if np.count_nonzero(fractions):
        rises = _rises(table).take(slots, axis=-1)
        rises *= fractions
        values += rises
    return values


@dataclass(frozen=True)
class SlotValues:
    """A function's value at each slot of one axis, or at each cell of two."""

    axes: tuple[int, ...]
    values: Floats


class Lookup:
    """A function that interpolates many tables at once."""

    def __init__(self, tables: Sequence[SlotValues]) -> None:
        singles = [table for table in tables if len(table.axes) == 1]
        pairs = [table for table in tables if len(table.axes) == 2]
        self.count = len(tables)
        self._axis = np.array([table.axes[0] for table in singles], np.intp)
        self._starts, values = _starts(singles), np.concatenate([[], *(s.values for s in singles)])
        self._lines = np.array([values, _rises(values)])
        self._lines[1, self._starts - 1] = 0  # one table does not run on into the next
        self._first, self._second = np.array([p.axes for p in pairs], np.intp).reshape(-1, 2).T
        self._stride = np.array([table.values.shape[1] for table in pairs], np.intp)[:, None]
        self._pair_starts = _starts(pairs)
        self._planes = np.concatenate([np.zeros((4, 0)), *(_corners(p.values) for p in pairs)], 1)

    def __call__(self, places: Places) -> Floats:
        """Return tables × rows, with the tables of one axis first."""
        # For one row, `take` is several times as fast as an index.
        slots, fractions = places.slots.take, places.fractions.take
        line = self._lines.take(slots(self._axis, 0) + self._starts, 1)
        singles = line[0] + line[1] * fractions(self._axis, 0)
        if not len(self._first):
            return singles
        cell = slots(self._first, 0) * self._stride + slots(self._second, 0) + self._pair_starts
        value, down, right, twist = self._planes.take(cell, 1)
        first, second = fractions(self._first, 0), fractions(self._second, 0)
        return np.concatenate([singles, value + down * first + (right + twist * first) * second])


def _corners(values: Floats) -> Floats:
    """Return the four terms of bilinear interpolation × cells."""
    down = _rises(values.T).T
    return np.array([values, down, _rises(values), _rises(down)]).reshape(4, -1)


def _starts(tables: Sequence[SlotValues]) -> Indices:
    """Return a column of where each table starts, when they are held end to end."""
    sizes = np.array([table.values.size for table in tables], np.intp)
    return (sizes.cumsum() - sizes)[:, None]


def totals(locate: Locator, lookups: Sequence[Lookup], x: Floats) -> Floats:
    """Return the sum of each lookup's tables, as lookups × rows."""

    def of_stretch(rows: slice) -> Floats:
        places = locate(x[rows])
        return np.array([np.add.reduce(lookup(places)) for lookup in lookups])

    stretch = BLOCK_CELLS // (1 + lookups[0].count)
    if len(x) <= stretch:
        return of_stretch(slice(None))
    return np.concatenate(parallel(of_stretch, spans(len(x), stretch)), axis=1)
