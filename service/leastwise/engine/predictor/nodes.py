"""The nodes that a fitted function is built from.

A fit derives its tree when it is first used. Each node predicts rows of the fit's design, shares a
prediction out among named parts, and states itself as an expression for the export formats.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Indices, codes_of
from leastwise.engine.data.recoding import Recoding
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.predictor.explanation import Explanation, by_name
from leastwise.engine.predictor.expression import (
    Expression,
    Inputs,
    Operand,
    Total,
    lookup,
    trace,
)


class Predictor(ABC):
    """A function of rows `x`, which have the columns of the design that it was fitted on."""

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """Compute its value at each row, or NaN where it has none."""

    @abstractmethod
    def explain(self, x: Floats) -> Explanation:
        """Split its value at each row into a baseline and parts, whose names no row changes."""

    @abstractmethod
    def expression(self, inputs: Inputs) -> Operand:
        """State its value in symbols, for an export."""

    @property
    def is_quick(self) -> bool:
        """Whether a row costs about one multiplication a term, so that it needs no thread."""
        return True

    def at_level(self, level: int) -> "Predictor":
        """Give the function as it is for the rows of one level of the key."""
        return self


@dataclass(frozen=True)
class Dot(Predictor):
    """A line in the first columns, whose parts are measured from their `centre`."""

    line: LinearFits  # of one model
    centre: Floats
    names: Sequence[str]  # for each column, the part that it belongs to

    def predict(self, x: Floats) -> Floats:
        width = len(self.centre)
        return self.line.predict(x if x.shape[1] == width else x[:, :width]).ravel()

    def explain(self, x: Floats) -> Explanation:
        width = len(self.centre)
        by_term = (x[:, :width] - self.centre) * self.line.dense(width)
        return Explanation(float(self.predict(self.centre[None])[0]), by_name(by_term, self.names))

    def expression(self, inputs: Inputs) -> Operand:
        line = self.line
        return inputs.dot(line.terms, line.coefficients[0], line.origin, float(line.at_origin[0]))


@dataclass(frozen=True)
class LevelEffect(Predictor):
    """A value for each code in a column, and a last one for a level that was never seen."""

    column: int
    values: Floats
    name: str

    def predict(self, x: Floats) -> Floats:
        return self.values[codes_of(x[:, self.column])]

    def explain(self, x: Floats) -> Explanation:
        return Explanation(0.0, {self.name: self.predict(x)})

    def expression(self, inputs: Inputs) -> Operand:
        return lookup(inputs.column(self.column), self.values)


@dataclass(frozen=True)
class Sum(Predictor):
    """The sum of some functions. Parts of the same name are one part."""

    addends: Sequence[Predictor]

    def predict(self, x: Floats) -> Floats:
        first, *others = (addend.predict(x) for addend in self.addends)
        return sum(others, first)

    def explain(self, x: Floats) -> Explanation:
        first, *others = (addend.explain(x) for addend in self.addends)
        return sum(others, first)

    def expression(self, inputs: Inputs) -> Operand:
        return Total([addend.expression(inputs) for addend in self.addends])

    @property
    def is_quick(self) -> bool:
        return all(addend.is_quick for addend in self.addends)


@dataclass(frozen=True)
class Wrapper(Predictor):
    """A predictor that is made of one other."""

    inner: Predictor

    @property
    def is_quick(self) -> bool:
        return self.inner.is_quick


@dataclass(frozen=True)
class Linked(Wrapper):
    """A rising function of another predictor's value, such as a `Response`.

    The function may use whatever an `Expression` can trace: operators, ufuncs, interp and where.
    """

    function: Callable[[Floats], Floats]

    def predict(self, x: Floats) -> Floats:
        return self.function(self.inner.predict(x))

    def explain(self, x: Floats) -> Explanation:
        return self.inner.explain(x).through(self.function)

    def expression(self, inputs: Inputs) -> Operand:
        return trace(self.function, self.inner.expression(inputs))


@dataclass(frozen=True)
class Refilled(Wrapper):
    """A predictor whose gaps are filled with other values than the design's."""

    refill: Recoding  # which adds multiples of the gaps' columns to the others

    def predict(self, x: Floats) -> Floats:
        return self.inner.predict(self.refill.columns(x))

    def explain(self, x: Floats) -> Explanation:
        return self.inner.explain(self.refill.columns(x))

    def expression(self, inputs: Inputs) -> Operand:
        return self.inner.expression(_RefilledInputs(inputs, self.refill))


@dataclass(frozen=True)
class _RefilledInputs:
    inputs: Inputs
    refill: Recoding

    def column(self, index: int) -> Expression:
        if all(addition.column != index for addition in self.refill.additions):
            return self.inputs.column(index)
        return Total([self.dot(np.array([index]), np.ones(1), np.zeros(1), 0.0)])

    def dot(self, columns: Indices, coefficients: Floats, origin: Floats, start: float) -> Operand:
        own, origins = np.zeros((2, len(self.refill.copies)))
        own[columns], origins[columns] = coefficients, origin
        moved = own.copy()
        for column, source, multiplier in self.refill.additions:
            moved[source] += multiplier * own[column]
        start += float((moved - own) @ origins)
        used = moved.nonzero()[0]
        return self.inputs.dot(used, moved[used], origins[used], start)
