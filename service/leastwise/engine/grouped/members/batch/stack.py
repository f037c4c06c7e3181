"""Groups of about the same size as one array, and their cross-products."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.grouped.members.groups import MemberRows
from leastwise.engine.response.links import IDENTITY, Link

# The shortest group of a stack is padded by no more than this factor.
_MOST_PADDING = 1.3


@dataclass(frozen=True)
class CrossProducts:
    """The weighted sums and cross-products of [x, y] − origin, for several sets of rows."""

    count: Floats
    weight: Floats
    origin: Floats
    sums: Floats
    products: Floats


@dataclass(frozen=True)
class Stack:
    """The rows of several groups as one array. A short group repeats its last, with weight 0."""

    levels: Indices
    counts: Indices
    positions: Indices  # groups × rows
    weights: Floats | None  # None where all are 1
    values: Floats  # groups × (terms and target) × rows, less `origin`
    mean: Floats
    origin: Floats  # the mean, or 0 without an intercept

    @classmethod
    def of(cls, groups: MemberRows, levels: Indices, link: Link, *, intercept: bool) -> Self:
        rows, counts = groups.pooled.rows, groups.counts[levels]
        places = np.arange(counts.max())
        positions = groups.order[groups.starts[levels, None] + places.clip(max=counts[:, None] - 1)]
        weights = None
        if rows.weights is not None:
            weights = rows.weights[positions] * (places < counts[:, None])
        elif counts.min() < len(places):
            weights = (places < counts[:, None]).astype(float)
        columns = np.empty((rows.x.shape[1] + 1, *positions.shape))
        for source, column in zip([*rows.x.T, rows.y], columns, strict=True):
            source.take(positions, out=column, mode="clip")
        if link != IDENTITY:
            columns[-1] = link.forward(columns[-1])
        if weights is None:
            mean = columns.sum(axis=2) / counts
        else:
            mean = np.vecdot(columns, weights) / weights.sum(axis=1)
        if intercept:
            columns -= mean[:, :, None]
        values = columns.transpose(1, 0, 2)
        return cls(levels, counts, positions, weights, values, mean.T, mean.T * intercept)

    @cached_property
    def is_real(self) -> Mask:
        return np.arange(self.positions.shape[1]) < self.counts[:, None]

    @cached_property
    def w(self) -> Floats:
        return np.ones(self.positions.shape) if self.weights is None else self.weights

    @cached_property
    def moments(self) -> CrossProducts:
        values, count = self.values, self.counts.astype(float)
        weighted = values if self.weights is None else values * self.weights[:, None]
        weight = count if self.weights is None else self.weights.sum(axis=1)
        sums = (self.mean - self.origin) * weight[:, None]
        return CrossProducts(count, weight, self.origin, sums, weighted @ values.mT)

    def moments_of(self, members: Mask) -> CrossProducts:
        """The cross-products of the sets of rows that `members` marks, as groups × sets × rows."""
        weights, rows = members * self.w[:, None], self.values.mT
        products = (weights[:, :, None] * self.values[:, None]) @ rows[:, None]
        origin = np.broadcast_to(self.origin[:, None], products.shape[:3])
        count = (members & self.is_real[:, None]).sum(axis=2, dtype=float)
        return CrossProducts(count, weights.sum(axis=2), origin, weights @ rows, products)

    def residuals(self, coefficients: Floats) -> Floats:
        """The residuals of each group's line through its `origin`."""
        return self.values[:, -1] - (coefficients[:, None] @ self.values[:, :-1])[:, 0]


def in_stacks(counts: Indices, levels: Indices, most_rows: int, most: int) -> Iterator[Indices]:
    """The `levels` in sets of at most `most`, which have about `most_rows` rows once padded."""
    levels = levels[np.argsort(counts[levels], kind="stable")]
    sizes, start = counts[levels], 0
    while start < len(levels):
        alike = int(sizes.searchsorted(_MOST_PADDING * sizes[start], "right"))
        stop = min(alike, start + int(np.clip(most_rows // sizes[start], 1, most)))
        yield levels[start:stop]
        start = stop
