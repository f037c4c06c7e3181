"""A date or a time, in days since 1970-01-01."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import PenaltyKind
from leastwise.features.terms.base import Scalar
from leastwise.features.values import Values

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression
    from leastwise.features.sql.cells import Sql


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

    def sql(self, sql: "Sql") -> "Expression":
        return sql.clock(self.column) if self.curved else sql.number(self.column)
