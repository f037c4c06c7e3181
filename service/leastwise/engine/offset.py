"""An offset: a column that is added to a model's sum as it stands, such as log(exposure).

It rides in `x` after the terms, so that whatever predicts rows has it. A method fits the rows
`without_offset`, and its predictor is then `with_offset`.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.predictor.explanation import Explanation
from leastwise.engine.predictor.expression import Inputs, Operand
from leastwise.engine.predictor.nodes import Predictor, Sum, Wrapper


def split_offset(rows: Rows) -> Rows:
    """Move the last column of `x` to the role `offset`."""
    return replace(rows, x=rows.x[:, :-1], offset=rows.x[:, -1])


def without_offset(data: Dataset) -> Dataset:
    """Give the same rows with only the terms in `x`, and any offset as `Rows.offset`."""
    if data.design.offset is None:
        return data
    if "without offset" not in data.derived:
        batches, design = data.batches.then(split_offset), data.design.without_offset
        data.derived["without offset"] = replace(data, batches=batches, design=design)
    return data.derived["without offset"]


def with_offset(terms: Predictor, design: Design, centre: float = 0.0) -> Predictor:
    """Add the design's offset, if it has one, to a sum of its terms."""
    if (column := design.offset) is None:
        return terms
    return Sum([_Terms(terms, column), _Offset(column, centre, design.names[column])])


@dataclass(frozen=True)
class _Terms(Wrapper):
    """A function of the columns that come before the offset."""

    width: int

    def predict(self, x: Floats) -> Floats:
        return self.inner.predict(x[:, : self.width])

    def explain(self, x: Floats) -> Explanation:
        return self.inner.explain(x[:, : self.width])

    def expression(self, inputs: Inputs) -> Operand:
        return self.inner.expression(inputs)


@dataclass(frozen=True)
class _Offset(Predictor):
    """The offset's column, whose contribution is measured from its `centre`."""

    column: int
    centre: float
    name: str

    def predict(self, x: Floats) -> Floats:
        return np.array(x[:, self.column])

    def explain(self, x: Floats) -> Explanation:
        return Explanation(self.centre, {self.name: self.predict(x) - self.centre})

    def expression(self, inputs: Inputs) -> Operand:
        return inputs.column(self.column)
