"""A column of numbers as it stands, and the named functions of one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.response.links import LARGEST_LOG
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.spread import Spread
from leastwise.features.options import MAX_DEGREE
from leastwise.features.terms.base import Scalar, Term


@dataclass(frozen=True)
class Number(Scalar):
    """A column of numbers as it stands."""

    kind = "number"
    plain = True

    @property
    def is_as_read(self) -> bool:
        return True

    def observe(self, rows: Frame) -> Spread:
        return rows.spreads[rows.places[self.column]]


@dataclass(frozen=True)
class PlainNumbers(Sequence[Term]):
    """The terms of a frame that is all numbers, in its order, each made only when asked for.

    A fit never asks, which spares a wide table an object for each column.
    """

    columns: list[str]
    seen: Sequence[Spread]

    @cached_property
    def _terms(self) -> tuple[Term, ...]:
        pairs = zip(self.columns, self.seen, strict=True)
        return tuple(Number(column, seen=seen) for column, seen in pairs)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, index: Any) -> Any:
        return self._terms[index]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)


@dataclass(frozen=True)
class Logarithm(Scalar):
    """The natural logarithm of a number."""

    kind = function = "log"
    domain = "a value above 0"

    def is_outside(self, x: Floats) -> Mask:
        return x <= 0

    def apply(self, x: Floats) -> Floats:
        return np.log(x)


@dataclass(frozen=True)
class Sqrt(Scalar):
    """The square root of a number."""

    kind = function = "sqrt"
    domain = "a value of 0 or more"

    def is_outside(self, x: Floats) -> Mask:
        return x < 0

    def apply(self, x: Floats) -> Floats:
        return np.sqrt(x)


@dataclass(frozen=True)
class Exposure(Scalar):
    """The logarithm of an exposure, as an offset. For one of 0 it is so low that the mean is 0."""

    kind = function = "exposure"
    domain = "a value of 0 or more"

    @property
    def name(self) -> str:
        return self.column

    def is_outside(self, x: Floats) -> Mask:
        return x < 0

    def apply(self, x: Floats) -> Floats:
        return np.where(x == 0, -2 * LARGEST_LOG, np.log(np.where(x == 0, 1.0, x)))


@dataclass(frozen=True)
class Power(Scalar):
    """A whole power of a number or of a date."""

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
    def raw(self, rows: Frame) -> Floats:
        power = super().raw(rows)
        rows.refuse_overflow(power, self.name, self.column)
        return power
