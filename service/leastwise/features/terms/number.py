"""A column of numbers, as it stands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise.engine.arrays import Floats
from leastwise.features.spread import Spread
from leastwise.features.terms.base import Scalar
from leastwise.features.values import Values

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression
    from leastwise.features.sql.cells import Sql


@dataclass(frozen=True)
class Number(Scalar):
    kind = "number"
    plain = True

    def observe(self, rows: Values) -> Spread:
        return rows.spreads[rows.places[self.column]]

    def raw(self, rows: Values) -> Floats:
        return rows.number(self.column)

    def sql(self, sql: "Sql") -> "Expression":
        return sql.number(self.column)
