"""Rows sorted into the levels of one column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask

# Enough rows to show, nearly always, that one grouping is not nested in another.
_PROBE_ROWS = 20_000


@dataclass(frozen=True)
class Grouping:
    name: str
    codes: Indices  # for each row, from 0
    size: int  # the number of levels

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=self.size)

    def weights(self, weights: Floats | None) -> Floats:
        if weights is None:
            return self.counts.astype(float)
        return np.bincount(self.codes, weights, self.size).astype(float)

    def take(self, rows: Mask | Indices) -> Self:
        return type(self)(self.name, self.codes[rows], self.size)

    def compacted(self) -> Self:
        """Without the levels that have no rows."""
        if (present := self.counts > 0).all():
            return self
        return type(self)(self.name, (present.cumsum() - 1)[self.codes], int(present.sum()))

    def crossed(self, other: Self) -> Self:
        """A level for each combination that occurs."""
        cells, codes = np.unique(self.codes * other.size + other.codes, return_inverse=True)
        return type(self)(f"{self.name}:{other.name}", codes, len(cells))

    def is_nested_in(self, other: Self) -> bool:
        """Does each of its levels lie within one of the other's?"""
        outer = np.empty(self.size, np.intp)
        for rows in (slice(_PROBE_ROWS), slice(None)):
            outer[self.codes[rows]] = other.codes[rows]
            if not np.array_equal(outer[self.codes[rows]], other.codes[rows]):
                return False
        return True


def level_sums(codes: Indices, size: int, weights: Floats, values: Floats) -> Floats:
    """Levels × columns: the weighted sum of each level's rows."""
    starts = np.arange(len(codes) + 1)
    return scipy.sparse.csc_array((weights, codes, starts), shape=(size, len(codes))) @ values
