"""Tables: a part of the model as its value at each slot of one axis, or each cell of two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.additive.axes import Places, rises_of
from leastwise.engine.arrays import Floats, Indices


@dataclass(frozen=True)
class SlotValues:
    """One table, with the positions of its axes."""

    axes: tuple[int, ...]
    values: Floats


class Lookup:
    """A function that interpolates many tables at once."""

    def __init__(self, tables: Sequence[SlotValues]) -> None:
        singles = [table for table in tables if len(table.axes) == 1]
        pairs = [table for table in tables if len(table.axes) == 2]
        self._axis = np.array([table.axes[0] for table in singles], np.intp)
        self._first, self._second = np.array([p.axes for p in pairs], np.intp).reshape(-1, 2).T
        self._stride = np.array([table.values.shape[1] for table in pairs], np.intp)[:, None]
        self._starts, self._lines = _packed([[s.values, rises_of(s.values)] for s in singles], 2)
        self._pair_starts, self._planes = _packed([_corners(pair.values) for pair in pairs], 4)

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


def _corners(values: Floats) -> list[Floats]:
    """Return the terms of bilinear interpolation in each cell."""
    down = rises_of(values.T).T
    return [values, down, rises_of(values), rises_of(down)]


def _packed(tables: Sequence[Sequence[Floats]], layers: int) -> tuple[Indices, Floats]:
    flat = [np.reshape(table, (layers, -1)) for table in tables]
    sizes = np.array([table.shape[1] for table in flat], np.intp)
    return (np.cumsum(sizes) - sizes)[:, None], np.hstack([np.zeros((layers, 0)), *flat])
