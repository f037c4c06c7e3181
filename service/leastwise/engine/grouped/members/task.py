"""What all the members share: their rows, the method and the pooled fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices, Mask, codes_of
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Coefficients
from leastwise.engine.method import Fit, Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import IDENTITY, LINKS, Link
from leastwise.engine.results import HeldOut

HELD_OUT_ROWS = 4_000  # of all the members together, for intervals
_PROBE_ROWS = 1_000
# A direction whose variance is under this share of the largest is one that no row varies along.
_NO_VARIATION = 1e-11
_ROUNDING = 1e-20  # a dummy with a smaller variance is constant


@dataclass(frozen=True)
class RowsByLevel:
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
        """Take one level's rows. If they share one time or one group, their folds do without it."""
        rows = self.pooled.rows.take(self.positions(level))
        time, groups = (
            own if own is not None and np.ptp(own) else None for own in (rows.time, rows.groups)
        )
        own = replace(rows, time=time, groups=groups)
        data = self.pooled.like(own, is_fold=self.pooled.is_fold)
        return replace(data, grouped=groups is not None)

    @cached_property
    def is_sampled(self) -> Mask:
        """The rows whose held-out errors calibrate the intervals."""
        sampled = np.zeros(len(self.codes), bool)
        sampled[sample_positions(len(sampled), HELD_OUT_ROWS)] = True
        return sampled

    def is_constant_within(self, column: Floats) -> bool:
        """Tell whether a column has one value in each level. A few rows usually show that not."""
        firsts = self.order[self.starts.clip(max=len(column) - 1)]
        return all(
            np.array_equal(column[rows], column[firsts[self.codes[rows]]])
            for rows in (slice(0, None, 1 + len(column) // _PROBE_ROWS), slice(None))
        )


@dataclass(frozen=True)
class MemberTask:
    """The method, the plan of folds, the rows and the pooled fit that all members share."""

    method: Method
    plan: FoldPlan | None
    rows: RowsByLevel
    pooled: Fit

    @property
    def design(self) -> Design:
        return self.rows.pooled.design

    @property
    def holds_out(self) -> bool:
        return not self.rows.pooled.is_fold

    @cached_property
    def link(self) -> Link:
        """The scale that all the members share."""
        return LINKS.get(self.method.option("transform"), IDENTITY)

    @cached_property
    def constant(self) -> Mask:
        """The terms of a line that vary within no member."""
        columns, is_line = self.rows.pooled.rows.x.T, self.method.expands_terms
        return np.array([is_line and self.rows.is_constant_within(own) for own in columns], bool)

    @cached_property
    def _pooled_slopes(self) -> Floats | None:
        found = self.pooled.facet(Coefficients)
        return None if found is None else found.line.dense(len(self.design.names))[0]

    @cached_property
    def dispensable(self) -> Mask:
        """The terms that least squares may drop from a member without its being singular.

        They are the levels that it may lack, and the terms that tell nothing within any member.
        """
        dispensable = self.constant | (self._pooled_slopes == 0)
        dispensable[list(self.design.indicators)] = True
        return dispensable

    @cached_property
    def level_terms(self) -> Indices:
        """The dummies of levels. Marks of gaps are left out, as a member imputes its own mean."""
        filled = [fill.indicator for fill in self.design.fills]
        filled += [shift.source for shift in self.design.shifts]
        return np.setdiff1d(np.array(self.design.indicators, np.intp), filled)

    def with_pooled_levels(self, coefficients: Floats, products: Floats, weight: Floats) -> Floats:
        """Give members' coefficients, with the pooled model's for the levels that their rows lack.

        `products` holds each one's cross-products of the terms, and `weight` that of its rows. Only
        directions along which they never vary are moved, so none of its fitted values changes.
        """
        terms, pooled = self.level_terms, self._pooled_slopes
        if pooled is None or not len(terms):
            return coefficients
        block = products[:, terms[:, None], terms]
        varies = np.linalg.diagonal(block) > _ROUNDING * weight[:, None]
        block = block * varies[:, :, None] * varies[:, None]
        norms = np.sqrt(np.where(varies, np.linalg.diagonal(block), 1.0))
        values, vectors = np.linalg.eigh(block / norms[:, :, None] / norms[:, None])
        free = vectors * (values < _NO_VARIATION)[:, None]
        gaps = (pooled[terms] - coefficients[:, terms]) * norms
        moved = coefficients.copy()
        moved[:, terms] += np.matvec(free, np.vecmat(gaps, free)) / norms
        return moved


@dataclass(frozen=True)
class MemberErrors:
    """The errors of some members on rows that were held out from them."""

    levels: Indices
    squares: Floats  # each one's sum of squared errors, as they would be at weight 1 and exact fit
    df: Floats  # how many independent errors that sum holds
    mse: Floats  # in the target's own units
    sample: HeldOut  # whose rows have their key
