"""The terms of one record, from what `replay` made of the same cells before.

`replay` takes about a hundred times as long over one row, as it is ready for any table. Here a
number within its bounds is copied, and any other cell gets the columns that `replay` gave it the
first time. What a cell means is decided there alone: whatever it flags, notes or refuses, or has
not been shown, has no row here.
"""

import sys
from typing import Any

import numpy as np

from leastwise.core.errors import LeastwiseError
from leastwise.engine.arrays import Floats
from leastwise.features.blueprint import Blueprint
from leastwise.features.options import Roles, RowOptions
from leastwise.features.replay import replay
from leastwise.features.terms.gap import Gap
from leastwise.features.terms.number import Number
from leastwise.tables.formats.records import from_records

# What is remembered is bounded, since requests choose it.
_SPARE_CELLS = 512  # beyond the model's levels: for dates, and for other spellings
_MOST_LAYOUTS = 16
_LONGEST_TEXT, _LONGEST_LAYOUT = 200, 20_000
_LARGEST = sys.float_info.max
_NUMBERS, _LABELS = (float, int), (str, int, float, bool)

# A feature, and its cell with that cell's type, since Python takes 1, 1.0 and True for one key.
_Cell = tuple[str, type, Any]


class KnownCells:
    """A cache of the columns that a model makes of each level and date that it was sent."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, view = blueprint, blueprint.view
        self._numbers: list[tuple[str, int, float, float]] = []  # with a column and bounds
        # The columns of each category and date. One of a single level has none, and is checked.
        self._labels: dict[str, list[int]] = {name: [] for name in blueprint.categories}
        # Whether absorbed levels are linked depends on a row's keys together.
        is_linked = not any(key.null_vector for key in view.keys)
        is_apart = view.numeric.keys().isdisjoint(blueprint.categories)
        self._applies = is_linked and is_apart and not (blueprint.na or view.offsets)
        columns = view.factors + [[key] for key in view.keys]
        for column, (term, *others) in enumerate(columns):
            if others or len(term.inputs) > 1:
                self._applies = False
            elif term.column not in view.numeric or term.column in blueprint.dates:
                self._labels.setdefault(term.column, []).append(column)
            elif isinstance(term, Number):
                low, high = np.clip(term.seen.bounds, -_LARGEST, _LARGEST).tolist()
                self._numbers.append((term.column, column, low, high))
            elif not isinstance(term, Gap):  # which stays 0
                self._applies = False
        self._width = len(columns)
        self._most_cells = _SPARE_CELLS + sum(len(c.levels) for c in blueprint.categories.values())
        # The columns that are not 0, or None for a cell that `replay` has something to say of.
        self._cells: dict[_Cell, list[tuple[int, float]] | None] = {}
        self._layouts: set[tuple[str, ...]] = set()

    def row(self, record: dict[str, Any]) -> Floats | None:
        """Make the record a matrix of one row, if it gets no flag and no note."""
        if not self._applies:
            return None
        row, new = np.zeros(self._width), []
        for name, column, low, high in self._numbers:
            cell: Any = record.get(name)
            if type(cell) not in _NUMBERS or not low <= cell <= high:
                return None
            row[column] = cell
        for name in self._labels:
            cell = record.get(name)
            if type(cell) not in _LABELS:
                return None
            try:
                columns = self._cells[name, type(cell), cell]
            except KeyError:
                new.append((name, type(cell), cell))
                continue
            if columns is None:
                return None
            for column, value in columns:
                row[column] = value
        if new or tuple(record) not in self._layouts:
            return self._learn(record, new)
        return row[None]

    @np.errstate(all="ignore")
    def _learn(self, record: dict[str, Any], new: list[_Cell]) -> Floats | None:
        layout, options = tuple(record), RowOptions()
        if sum(map(len, layout)) > _LONGEST_LAYOUT or any(
            len(str(cell)) > _LONGEST_TEXT for _, _, cell in new
        ):
            return None
        try:
            table = from_records([record], options)
            encoded = replay(self._blueprint, table, options, Roles(), target=False, unseen="error")
            (batch,) = encoded.batches
        except LeastwiseError:
            return None
        if len(self._cells) > self._most_cells or len(self._layouts) > _MOST_LAYOUTS:
            self._cells, self._layouts = {}, set()
        if encoded.notes or batch.flags is not None or batch.predictable is not None:
            if len(new) == 1 and layout in self._layouts:
                self._cells[new[0]] = None
            return None
        values = batch.x[0].tolist()
        for cell in new:
            self._cells[cell] = [(c, values[c]) for c in self._labels[cell[0]] if values[c]]
        self._layouts.add(layout)
        return batch.x
