"""The logarithm and the square root of a number."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.features.terms.base import Scalar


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
