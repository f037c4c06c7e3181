"""A linear change of columns, which applies alike to rows and to their summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.engine.arrays import Floats, Indices, column_norms
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary

# In place of an old column: the constant 1, and for `copies` the constant 0.
CONSTANT = -1
# A sum this much smaller than its parts is only their rounding.
_CANCELLED = 1e-9


class Addition(NamedTuple):
    """A multiple of an old column that is added to a new one."""

    column: int
    source: int
    multiplier: float


@dataclass(frozen=True)
class Recoding:
    """A change of columns, each new one a copy of an old one, or zero, plus multiples of others."""

    copies: Indices
    additions: Sequence[Addition] = ()

    def _combined(self, x: Floats, one: Floats | float) -> Floats:
        new = x[:, self.copies]
        new[:, self.copies == CONSTANT] = 0
        for column, source, multiplier in self.additions:
            new[:, column] += multiplier * (one if source == CONSTANT else x[:, source])
        return new

    def columns(self, x: Floats) -> Floats:
        return self._combined(x, 1.0)

    def rows(self, rows: Rows) -> Rows:
        return replace(rows, x=self.columns(rows.x))

    def summary(self, summary: Summary) -> Summary:
        """Recode a summary. Its factor holds distances, so a constant moves the origin alone."""
        factor, terms = summary.factor, self._combined(summary.factor[:, 1:-1], 0.0)
        origin = self.columns(summary.origin[None, :-1])[0]
        sizes = np.zeros(len(self.copies))
        norms = column_norms(factor[:, 1:-1])
        for column, source, multiplier in self.additions:
            sizes[column] += abs(multiplier) * (0 if source == CONSTANT else norms[source])
        # Left in, the rounding of a column that has become constant would be scaled up and fitted.
        constant = column_norms(terms[1:]) < _CANCELLED * sizes
        mean = origin + terms[0] / factor[0, 0]
        mean[np.abs(mean) < _CANCELLED * sizes / np.sqrt(summary.weight)] = 0
        terms[:, constant], origin[constant] = 0, mean[constant]
        bits = np.where(self.copies == CONSTANT, 0, summary.bits[self.copies])
        return replace(
            summary,
            origin=np.append(origin, summary.origin[-1]),
            factor=np.column_stack([factor[:, 0], terms, factor[:, -1]]),
            bits=np.append(bits, summary.bits[-1]),
        )
