"""A whole power of a number or of a date."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats
from leastwise.features.frame.values import Values
from leastwise.features.options import MAX_DEGREE
from leastwise.features.terms.base import Scalar


@dataclass(frozen=True)
class Power(Scalar):
    exponent: Annotated[int, Field(ge=2, le=MAX_DEGREE)]

    kind = "power"

    @property
    def name(self) -> str:
        return self.spelling or f"{self.column}^{self.exponent}"

    @property
    def factors(self) -> tuple[str, str]:
        lower = f"^{self.exponent - 1}".join(self.name.rsplit(f"^{self.exponent}", 1))
        return lower if self.exponent > 2 else self.column, self.column

    def apply(self, x: Floats) -> Floats:
        return math.prod([x] * (self.exponent - 1), start=x)

    @np.errstate(over="ignore")
    def raw(self, rows: Values) -> Floats:
        power = super().raw(rows)
        rows.refuse_overflow(power, self.name, self.column)
        return power
