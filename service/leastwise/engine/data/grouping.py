"""Rows sorted into the levels of one column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask

# Enough rows to show, nearly always, that one grouping is not nested in another.
_PROBE_ROWS = 20_000


@dataclass(frozen=True)
class Grouping:
    """The level of each row in one column, such as its cluster."""

    name: str
    codes: Indices  # for each row, from 0
    size: int  # the number of levels

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=self.size)

    def weights(self, weights: Floats | None) -> Floats:
        """Sum the weights of each level, where None gives every row weight 1."""
        totals = self.counts if weights is None else np.bincount(self.codes, weights, self.size)
        return totals.astype(float)

    def summing(self, weights: Floats) -> Any:
        """Make the sparse matrix that takes a column to each level's weighted sum of it.

        Unlike `bincount`, its products let other threads run.
        """
        count = len(self.codes)
        kind = np.int32 if count < 2**31 else np.int64
        parts = weights, self.codes.astype(kind), np.arange(count + 1, dtype=kind)
        return scipy.sparse.csc_array(parts, shape=(self.size, count))

    def take(self, rows: Mask | Indices) -> Self:
        return type(self)(self.name, self.codes[rows], self.size)

    def compacted(self) -> Self:
        """Drop the levels that have no rows."""
        if (present := self.counts > 0).all():
            return self
        return type(self)(self.name, (present.cumsum() - 1)[self.codes], int(present.sum()))

    def crossed(self, other: Self) -> Self:
        """Make the grouping with a level for each combination that occurs."""
        cells, codes = np.unique(self.codes * other.size + other.codes, return_inverse=True)
        return type(self)(f"{self.name}:{other.name}", codes, len(cells))

    def is_nested_in(self, other: Self) -> bool:
        """Tell whether each of its levels lies within one of the other's."""
        outer = np.empty(self.size, np.intp)
        for rows in (slice(_PROBE_ROWS), slice(None)):
            outer[self.codes[rows]] = other.codes[rows]
            if not np.array_equal(outer[self.codes[rows]], other.codes[rows]):
                return False
        return True
