"""The rows of each member."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices, Mask, codes_of
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.rows import Rows

# Of all the members together, for intervals.
HELD_OUT_ROWS = 4_000
_PROBE_ROWS = 1_000


@dataclass(frozen=True)
class MemberRows:
    """A table's rows in memory, and which of them each level of its key has."""

    keyed: Rows  # with each row's level as the last column
    pooled: Dataset  # the same rows without it
    codes: Indices
    counts: Indices  # of each level

    @classmethod
    def of(cls, data: Dataset) -> Self:
        rows = data.rows
        reserve(32 * len(rows) + rows.x.nbytes * (not rows.x.flags.f_contiguous), "The members")
        rows = replace(rows, x=np.asfortranarray(rows.x))
        unkeyed = replace(data, design=data.design.unkeyed)
        pooled = unkeyed.like(replace(rows, x=rows.x[:, :-1]), is_fold=data.is_fold)
        codes = codes_of(rows.x[:, -1])
        return cls(rows, pooled, codes, np.bincount(codes, minlength=len(data.design.keys[0])))

    @cached_property
    def order(self) -> Indices:
        """The rows, level by level. Short whole numbers are sorted in linear time."""
        return np.argsort(self.codes.astype(np.min_scalar_type(len(self.counts))), kind="stable")

    @cached_property
    def starts(self) -> Indices:
        return self.counts.cumsum() - self.counts

    def positions(self, level: int) -> Indices:
        return self.order[self.starts[level] : self.starts[level] + self.counts[level]]

    def member(self, level: int) -> Dataset:
        """One level's rows. If they share one time or one group, their folds do without it."""
        rows = self.pooled.rows.take(self.positions(level))
        time, groups = (
            own if own is not None and np.ptp(own) else None for own in (rows.time, rows.groups)
        )
        data = self.pooled.like(
            replace(rows, time=time, groups=groups), is_fold=self.pooled.is_fold
        )
        return replace(data, grouped=groups is not None)

    @cached_property
    def is_sampled(self) -> Mask:
        """The rows whose held-out errors calibrate the intervals."""
        sampled = np.zeros(len(self.codes), bool)
        sampled[sample_positions(len(sampled), HELD_OUT_ROWS)] = True
        return sampled

    def never_varying(self) -> Mask:
        """The terms that are constant within each level."""
        x, firsts = self.pooled.rows.x, self.order[self.starts.clip(max=len(self.codes) - 1)]

        def is_constant(column: Floats) -> bool:
            return all(
                np.array_equal(column[rows], column[firsts[self.codes[rows]]])
                for rows in (slice(0, None, 1 + len(x) // _PROBE_ROWS), slice(None))
            )

        return np.array([is_constant(column) for column in x.T])
