"""The nodes of an additive model's `Predictor`: its sum of parts, and those of its forecast."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.predictor.calendar import CYCLES
from leastwise.engine.predictor.explanation import Explanation
from leastwise.engine.predictor.expression import (
    Expression,
    Grid,
    Inputs,
    Operand,
    Total,
    where,
)
from leastwise.engine.predictor.nodes import Predictor, Wrapper

_FEW_PARTS = 200  # read for one row in about the time that a thread takes to start

# An axis as its feature, its cycle, its knots and whether it is a curve.
_PlainAxis = tuple[int, Callable[[Any], Any] | None, Sequence[float], bool]
# A part as its first and last axes, the length of a row of its grid, and the grid's values.
_PlainPart = tuple[int, int, int, Sequence[float]]


@dataclass(frozen=True)
class SumOfGrids(Predictor):
    """A constant and a grid for each part. Rows are located once on the axes that parts share."""

    model: AdditiveModel
    names: Sequence[str]

    def predict(self, x: Floats) -> Floats:
        return np.array([self._sum_at(x[0].tolist())]) if len(x) == 1 else self.model.sums(x)

    @cached_property
    def _plain(self) -> tuple[list[_PlainAxis], list[_PlainPart]]:
        axes: list[_PlainAxis] = [
            (own.feature, own.cycle and CYCLES[own.cycle], array("d", own.knots), own.is_curve)
            for own in self.model.axes
        ]
        parts: list[_PlainPart] = [
            (own.axes[0], own.axes[-1], own.values[0].size, array("d", own.values.ravel()))
            for own in self.model.parts
        ]
        return axes, parts

    def _sum_at(self, row: list[float]) -> float:
        """Read the grids for one row, in less time than numpy's calls alone would take."""
        axes, parts = self._plain
        places = []
        for feature, cycle, knots, is_curve in axes:
            value = float(cycle(row[feature])) if cycle else row[feature]
            slot, fraction = bisect_right(knots, value, 1) - 1, 0.0
            if value != value or not (is_curve or value == knots[slot]):
                slot = len(knots)
            elif knots[0] < value < knots[-1]:
                fraction = (value - knots[slot]) / (knots[slot + 1] - knots[slot])
            places.append((slot, fraction))
        total = 0.0
        for first, second, stride, values in parts:
            (at, down), right = places[first], 0.0
            if stride > 1:
                column, right = places[second]
                at = at * stride + column
            value = values[at]
            if right:
                value += (values[at + 1] - value) * right
            if down:
                below = values[at + stride]
                below += (values[at + stride + 1] - below) * right if right else 0.0
                value += (below - value) * down
            total += value
        return self.model.constant + total

    def explain(self, x: Floats) -> Explanation:
        parts = zip(self.names, self.model.contributions(x), strict=True)
        return Explanation(self.model.constant, dict(parts))

    def expression(self, inputs: Inputs) -> Operand:
        scales = [axis.scale(inputs) for axis in self.model.axes]
        grids = [Grid([scales[at] for at in part.axes], part.values) for part in self.model.parts]
        return Total([self.model.constant, *grids])

    @property
    def is_quick(self) -> bool:
        return len(self.names) <= _FEW_PARTS


@dataclass(frozen=True)
class Continued(Predictor):
    """The fitted parts up to each series' end, and then the lasting ones and the forecast."""

    past: SumOfGrids
    lasting: SumOfGrids
    future: SumOfGrids  # of the forecast's coordinates
    later: Callable[[Floats], tuple[Indices, Floats]]  # the rows that are forecast, and theirs
    coordinates: Callable[[Any], list[Any]]  # of every row, from a reader of columns

    def predict(self, x: Floats) -> Floats:
        rows, at = self.later(x)
        sums = self.past.predict(x) if len(rows) < len(x) else np.empty(len(x))
        if len(rows):
            others = self.lasting.predict(x[rows]) if self.lasting.names else 0.0
            sums[rows] = self.future.predict(at) + others
        return sums

    def explain(self, x: Floats) -> Explanation:
        (rows, at), past = self.later(x), self.past.explain(x)
        parts = past.contributions  # which are changed in place
        parts |= {name: np.zeros(len(x)) for name in self.future.names if name not in parts}
        if len(rows):
            for name in parts.keys() - set(self.lasting.names):
                parts[name][rows] = 0
            for name, values in self.future.explain(at).contributions.items():
                parts[name][rows] += values
        return past

    def expression(self, inputs: Inputs) -> Operand:
        at = self.coordinates(inputs.column)
        future = self.future.expression(_Coordinates(at))
        later = Total([future, self.lasting.expression(inputs)])
        return where(at[0] >= 0, later, self.past.expression(inputs))

    @property
    def is_quick(self) -> bool:
        return self.past.is_quick


@dataclass(frozen=True)
class _Coordinates:
    """A forecast's coordinates, as the inputs of its parts."""

    columns: Sequence[Expression]

    def column(self, index: int) -> Expression:
        return self.columns[index]

    def dot(self, *_: Any, **__: Any) -> Operand:
        raise NotImplementedError


@dataclass(frozen=True)
class Closed(Wrapper):
    """A prediction that is 0 at some rows, which an explanation puts down to one part."""

    is_closed: Callable[[Any], Any]  # of a reader of columns
    part: str

    def predict(self, x: Floats) -> Floats:
        return np.where(self.is_closed(x.T.__getitem__), 0.0, self.inner.predict(x))

    def explain(self, x: Floats) -> Explanation:
        change = self.predict(x) - self.inner.predict(x)
        return self.inner.explain(x) + Explanation(0.0, {self.part: change})

    def expression(self, inputs: Inputs) -> Operand:
        return where(self.is_closed(inputs.column), 0.0, self.inner.expression(inputs))
