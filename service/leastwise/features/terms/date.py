"""A date or a time, in days since 1970-01-01."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import PenaltyKind
from leastwise.engine.predictor.expression import Expression, trace
from leastwise.features.terms.base import NumberCell, Scalar
from leastwise.features.values import Values


@dataclass(frozen=True)
class Date(Scalar):
    """A line follows the instant. Curves follow the local clock, as people's days do."""

    kind = "date"
    reads = "date"
    plain = True

    @property
    def penalty(self) -> PenaltyKind:
        return "date" if self.curved else "line"

    def raw(self, rows: Values) -> Floats:
        return rows.clock(self.column) if self.curved else rows.number(self.column)

    def expression(self) -> Expression:
        return NumberCell(self.column, is_local=self.curved)

    def is_missing(self) -> Expression:
        return trace(np.isnan, self.expression())
