"""The exposure, whose logarithm is added to a model's sum."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.response.links import LARGEST_LOG
from leastwise.features.terms.base import Scalar


@dataclass(frozen=True)
class Exposure(Scalar):
    """The logarithm of an exposure. For one of 0 it is so low that the mean is 0."""

    kind = function = "exposure"
    domain = "a value of 0 or more"

    @property
    def name(self) -> str:
        return self.column

    def is_outside(self, x: Floats) -> Mask:
        return x < 0

    def apply(self, x: Floats) -> Floats:
        return np.where(x == 0, -2 * LARGEST_LOG, np.log(np.where(x == 0, 1.0, x)))
