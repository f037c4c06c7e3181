"""A column of numbers as it stands, its logarithm and its square root."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.features.frame.spread import Spread
from leastwise.features.frame.values import Values
from leastwise.features.terms.base import Scalar


@dataclass(frozen=True)
class Number(Scalar):
    kind = "number"
    plain = True

    def observe(self, rows: Values) -> Spread:
        return rows.spreads[rows.places[self.column]]


@dataclass(frozen=True)
class Log(Scalar):
    kind = function = "log"
    domain = "a value above 0"

    def is_outside(self, x: Floats) -> Mask:
        return x <= 0

    def apply(self, x: Floats) -> Floats:
        return np.log(x)


@dataclass(frozen=True)
class Sqrt(Scalar):
    kind = function = "sqrt"
    domain = "a value of 0 or more"

    def is_outside(self, x: Floats) -> Mask:
        return x < 0

    def apply(self, x: Floats) -> Floats:
        return np.sqrt(x)
