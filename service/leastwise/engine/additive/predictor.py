"""An additive model's sum of parts, as a node of a `Predictor`."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.arrays import Floats
from leastwise.engine.predictor.calendar import CYCLES
from leastwise.engine.predictor.explanation import Explanation
from leastwise.engine.predictor.expression import Grid, Inputs, Operand, Scale, Total, trace
from leastwise.engine.predictor.nodes import Predictor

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
        scales = []
        for axis in self.model.axes:
            column = inputs.column(axis.feature)
            value = trace(CYCLES[axis.cycle], column) if axis.cycle else column
            scales.append(Scale(value, axis.knots, axis.is_curve))
        grids = [Grid([scales[at] for at in part.axes], part.values) for part in self.model.parts]
        return Total([self.model.constant, *grids])

    @property
    def part_names(self) -> Sequence[str]:
        return self.names

    @property
    def is_quick(self) -> bool:
        return len(self.names) <= _FEW_PARTS
