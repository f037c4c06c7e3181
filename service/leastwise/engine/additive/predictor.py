"""An additive model's sum of parts, as a node of a `Predictor`."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.arrays import Floats
from leastwise.engine.predictor.calendar import CYCLES
from leastwise.engine.predictor.explanation import Explanation
from leastwise.engine.predictor.expression import Grid, Inputs, Operand, Scale, Total, trace
from leastwise.engine.predictor.nodes import Predictor

_FEW_PARTS = 200  # read for one row in about the time that a thread takes to start


@dataclass(frozen=True)
class SumOfGrids(Predictor):
    """A constant and a grid for each part. Rows are located once on the axes that parts share."""

    model: AdditiveModel
    names: Sequence[str]

    def predict(self, x: Floats) -> Floats:
        return self.model.sums(x)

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
