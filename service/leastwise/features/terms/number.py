"""A column of numbers, as it stands."""

from dataclasses import dataclass

from leastwise.features.spread import Spread
from leastwise.features.terms.base import Scalar
from leastwise.features.values import Values


@dataclass(frozen=True)
class Number(Scalar):
    kind = "number"
    plain = True

    def observe(self, rows: Values) -> Spread:
        return rows.spreads[rows.places[self.column]]
