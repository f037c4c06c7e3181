"""The logarithm and the square root of a number."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.features.terms.base import Scalar
from leastwise.features.values import Values

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression
    from leastwise.features.sql.cells import Sql


@dataclass(frozen=True)
class Log(Scalar):
    kind = function = "log"

    def raw(self, rows: Values) -> Floats:
        numbers = rows.number(self.column)
        rows.refuse(self.column, numbers <= 0, "log needs a value above 0")
        return np.log(numbers)

    def sql(self, sql: "Sql") -> "Expression":
        return sql.call("LN", sql.number(self.column))


@dataclass(frozen=True)
class Sqrt(Scalar):
    kind = function = "sqrt"

    def raw(self, rows: Values) -> Floats:
        numbers = rows.number(self.column)
        rows.refuse(self.column, numbers < 0, "sqrt needs a value of 0 or more")
        return np.sqrt(numbers)

    def sql(self, sql: "Sql") -> "Expression":
        return sql.call("SQRT", sql.number(self.column))
