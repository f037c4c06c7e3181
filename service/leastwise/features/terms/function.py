"""The logarithm and the square root of a number."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.features.terms.base import Scalar
from leastwise.features.values import Values


@dataclass(frozen=True)
class Log(Scalar):
    kind = function = "log"

    def raw(self, rows: Values) -> Floats:
        numbers = rows.number(self.column)
        rows.refuse(self.column, numbers <= 0, "log needs a value above 0")
        return np.log(numbers)


@dataclass(frozen=True)
class Sqrt(Scalar):
    kind = function = "sqrt"

    def raw(self, rows: Values) -> Floats:
        numbers = rows.number(self.column)
        rows.refuse(self.column, numbers < 0, "sqrt needs a value of 0 or more")
        return np.sqrt(numbers)
