"""The distances from a row's point to a kernel's centres, which a query holds as data."""

from collections.abc import Sequence

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.export.sql.dialects import bracketed
from leastwise.export.sql.grids import total
from leastwise.export.sql.steps import Steps, transformed

DISTANCE = "lw_distance"  # what a profile calls its argument


class CentreTable:
    """The centres and their weights as a table, which a subquery reads for each row."""

    def __init__(self, steps: Steps, centres: Floats, weights: Sequence[Floats]) -> None:
        self._count = len(centres)
        self._axes = [f"lw_axis{at}" for at in range(centres.shape[1])]
        self._weights = [f"lw_weight{at}" for at in range(len(weights))]
        first, *others = np.column_stack([centres, *weights]).tolist()
        typed = [f"CAST({number!r} AS {steps.dialect.double})" for number in first]
        rows = [typed, *([*map(repr, row)] for row in others)]
        self._name = steps.table([*self._axes, *self._weights], rows)

    def _squares(self, point: Sequence[str]) -> str:
        pairs = zip(point, self._axes, strict=True)
        return total([f"({x} - {axis}) * ({x} - {axis})" for x, axis in pairs])

    def nearest(self, point: Sequence[str]) -> str:
        return bracketed(f"SELECT SQRT(MIN({self._squares(point)})) FROM {self._name}")

    def total(self, point: Sequence[str], column: int, profile: str) -> str:
        # The limit keeps a planner from working the distance out again at each use.
        weight, fence = self._weights[column], f"LIMIT {self._count} OFFSET 0"
        distance = f"SQRT({self._squares(point)}) AS {DISTANCE}"
        rows = bracketed(f"SELECT {weight}, {distance}\nFROM {self._name} {fence}")
        return bracketed(f"SELECT SUM({weight} * {profile})\nFROM {rows} AS lw_centres")


class CentreLists:
    """The same as DuckDB's lists, since a subquery would lose the order of its rows."""

    def __init__(self, steps: Steps, centres: Floats, weights: Sequence[Floats]) -> None:
        self._steps, self._centres, self._weights = steps, _listed(centres), weights

    def _distances(self, point: Sequence[str]) -> str:
        listed = self._steps.let("point", self._steps.dialect.array(point))
        each = transformed(self._centres, "lw_centre", f"LIST_DISTANCE(lw_centre, {listed})")
        return self._steps.let("distances", each)

    def nearest(self, point: Sequence[str]) -> str:
        return f"LIST_MIN({self._distances(point)})"

    def total(self, point: Sequence[str], column: int, profile: str) -> str:
        values = transformed(self._distances(point), DISTANCE, profile)
        return f"LIST_DOT_PRODUCT({values},\n{_listed(self._weights[column])})"


def _listed(numbers: Floats) -> str:
    """Write numbers as one text, which is planned far sooner than a literal for each."""
    return f"CAST('{numbers.tolist()}' AS DOUBLE{'[]' * numbers.ndim})"
