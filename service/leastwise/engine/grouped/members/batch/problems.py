"""Groups of about the same size as one array, and their least-squares problems.

The problems are centred, filled and scaled as `Problem` does, but held as cross-products, which
square the condition number. So each says whether it is `doubtful`, and such a member is fitted
alone, where the one rank policy decides.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.design import Design
from leastwise.engine.data.imputation import fill_changes
from leastwise.engine.grouped.members.task import MemberTask
from leastwise.engine.linalg.problem import INPUT_ROUNDING, SCALE_POWERS
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.response.links import IDENTITY

# A variance under the first share of what it was subtracted from is rounding; under the second it
# has lost too many digits.
_CANCELLED, _BLURRED = 1e-13, 1e-6
# A column with less than this share of its variance to itself depends on the earlier ones.
_DEPENDENT = 1e-11
# Cross-products keep about 10 digits of a solution up to this variance inflation.
_MOST_INFLATION = 1e5


@dataclass(frozen=True)
class StackedProducts:
    """The weighted sums and cross-products of [x, y] − origin, for several sets of rows."""

    count: Floats
    weight: Floats
    origin: Floats  # one for all the sets of a group
    sums: Floats
    products: Floats

    def joined(self, unions: Floats) -> "StackedProducts":
        """Add up each group's sets into the unions that are marked as unions × sets."""
        groups, sets, width = self.sums.shape
        products = unions @ self.products.reshape(groups, sets, -1)
        count, weight, sums = self.count @ unions.T, self.weight @ unions.T, unions @ self.sums
        return StackedProducts(
            count, weight, self.origin, sums, products.reshape(*sums.shape, width)
        )


@dataclass(frozen=True)
class Stack:
    """The rows of several groups as one array. A short group repeats its last, with weight 0."""

    levels: Indices
    counts: Indices
    positions: Indices  # groups × rows
    is_real: Mask  # the cells that are not padding
    weights: Floats
    values: Floats  # groups × (terms and target) × rows, less `origin`
    mean: Floats
    origin: Floats  # the mean, or 0 without an intercept

    @classmethod
    def of(cls, task: MemberTask, levels: Indices) -> Self:
        by_level, intercept = task.rows, task.method.intercept
        rows, counts = by_level.pooled.rows, by_level.counts[levels]
        places, last = np.arange(counts.max()), counts[:, None] - 1
        positions = by_level.order[by_level.starts[levels, None] + places.clip(max=last)]
        is_real = places <= last
        weights = is_real * (1.0 if rows.weights is None else rows.weights[positions])
        columns = np.empty((rows.x.shape[1] + 1, *positions.shape))
        for source, column in zip([*rows.x.T, rows.y], columns, strict=True):
            source.take(positions, out=column, mode="clip")
        if task.link != IDENTITY:
            columns[-1] = task.link.forward(columns[-1])
        mean = np.vecdot(columns, weights) / weights.sum(axis=1)
        if intercept:
            columns -= mean[:, :, None]
        values = columns.transpose(1, 0, 2)
        return cls(levels, counts, positions, is_real, weights, values, mean.T, mean.T * intercept)

    @cached_property
    def targets(self) -> Floats:
        return self.values[:, -1] + self.origin[:, -1:]

    @cached_property
    def cross_products(self) -> StackedProducts:
        weight = self.weights.sum(axis=1)
        sums = (self.mean - self.origin) * weight[:, None]
        products = (self.values * self.weights[:, None]) @ self.values.mT
        return StackedProducts(self.counts.astype(float), weight, self.origin, sums, products)

    def cross_products_of(self, sets: Mask) -> StackedProducts:
        """Compute the cross-products of sets of rows, which are marked as groups × sets × rows."""
        weights, rows = sets * self.weights[:, None], self.values.mT
        products = (weights[:, :, None] * self.values[:, None]) @ rows[:, None]
        count = (sets & self.is_real[:, None]).sum(axis=2, dtype=float)
        sums, origin = weights @ rows, self.origin[:, None]
        return StackedProducts(count, weights.sum(axis=2), origin, sums, products)

    def residuals(self, coefficients: Floats) -> Floats:
        """Compute the residuals of each group's line through its `origin`."""
        return self.values[:, -1] - (coefficients[:, None] @ self.values[:, :-1])[:, 0]


@dataclass(frozen=True)
class InverseCholesky:
    """The inverses of Cholesky factors, which pass over dependent columns."""

    inverse: Floats  # with zeros for the columns that were left out
    kept: Mask
    inflation: Floats  # each column's variance inflation factor

    @classmethod
    def of(cls, gram: Floats) -> Self:
        """Orthogonalise by Gram–Schmidt, in the inner product `gram`."""
        inverse, squares = np.zeros_like(gram), np.linalg.diagonal(gram)
        kept = np.zeros(squares.shape, bool)
        for j in range(gram.shape[1]):
            earlier = inverse[:, :j, :j]
            along = np.einsum("bi,bij->bj", gram[:, j, :j], earlier)
            rest = squares[:, j] - np.einsum("bi,bi->b", along, along)
            kept[:, j] = rest > _DEPENDENT * squares[:, j]
            inverse[:, j, j] = length = np.where(kept[:, j], rest, np.inf) ** -0.5
            inverse[:, :j, j] = np.einsum("bij,bj->bi", earlier, along) * -length[:, None]
        return cls(inverse, kept, np.einsum("bij,bij->bi", inverse, inverse) * squares)


@dataclass(frozen=True)
class Problems:
    """Normal equations, one problem to an entry. A term that is not `active` has only zeros."""

    gram: Floats
    xty: Floats
    total: Floats  # yᵀy
    count: Floats
    weight: Floats
    active: Mask
    scales: Floats
    refill: Floats | None  # rows of terms, times this, have each problem's own means in their gaps
    noise: Floats  # the rounding of each term, as a share of its norm
    doubtful: Mask

    @classmethod
    def of(
        cls, sets: StackedProducts, method: LinearMethod, design: Design, rounding: Floats
    ) -> Self:
        """Make a problem of each set of rows, whose columns have this relative `rounding`."""
        width = sets.products.shape[-1]
        weight, products = sets.weight.ravel(), sets.products.reshape(-1, width, width)
        origin = np.broadcast_to(sets.origin, sets.sums.shape).reshape(-1, width)
        offset, before = (
            sets.sums.reshape(-1, width) / weight[:, None],
            np.linalg.diagonal(products),
        )
        mean = origin + offset
        if method.intercept:
            products = products - weight[:, None, None] * offset[:, :, None] * offset[:, None]
        refill = _refill(design, origin, offset) if design.fills else None
        if refill is not None:
            products, mean = refill.mT @ products @ refill, np.vecmat(mean, refill)
        squares = np.linalg.diagonal(products)
        raw = squares + method.intercept * weight[:, None] * mean**2
        active = squares > np.maximum(_CANCELLED * before, (INPUT_ROUNDING / 2) ** 2 * raw)
        doubtful = (active & (squares < _BLURRED * before)).any(axis=1)
        doubtful |= ~np.isfinite(raw).all(axis=1)
        scales = np.where(active, np.sqrt(squares / weight[:, None]), 1.0)
        scales = scales ** SCALE_POWERS[method.scale]
        scales[:, -1] = 1
        factors = active / scales
        products = products * factors[:, :, None] * factors[:, None]
        products[doubtful] = 0
        return cls(
            products[:, :-1, :-1],
            products[:, -1, :-1],
            products[:, -1, -1],
            sets.count.ravel(),
            weight,
            active[:, :-1],
            scales[:, :-1],
            None if refill is None else refill[:, :-1, :-1],
            np.where(active, rounding * np.sqrt(raw / squares), 0)[:, :-1],
            doubtful,
        )

    @cached_property
    def norms(self) -> Floats:
        return np.sqrt(np.linalg.diagonal(self.gram))

    @cached_property
    def cholesky(self) -> InverseCholesky:
        return InverseCholesky.of(self.gram)

    @cached_property
    def least_squares(self) -> Floats:
        inverse = self.cholesky.inverse
        return np.einsum("bij,bj->bi", inverse, np.einsum("bi,bij->bj", self.xty, inverse))

    def is_unsound(self, most_inflation: float) -> Mask:
        """Mark the problems whose kept terms nearly depend on each other, or on their rounding."""
        inflation = self.cholesky.inflation
        is_near = (inflation > most_inflation) | (inflation * self.noise**2 > _BLURRED)
        return self.doubtful | is_near.any(axis=1)

    @cached_property
    def is_nearly_dependent(self) -> Mask:
        return (self.active & ~self.cholesky.kept).any(axis=1) | self.is_unsound(_MOST_INFLATION)

    @cached_property
    def usable(self) -> Mask:
        """The terms that each problem's search may use: none, if they are nearly dependent."""
        return self.active & ~self.is_nearly_dependent[:, None]

    def rss(self, scaled: Floats) -> Floats:
        """Compute the RSS of problems × models × terms of scaled coefficients."""
        gain = np.vecdot(scaled, 2 * self.xty[:, None] - scaled @ self.gram)
        return np.maximum(self.total[:, None] - gain, 0)

    def unscaled(self, scaled: Floats) -> Floats:
        """Turn problems × models × terms into coefficients of the terms as the rows hold them."""
        coefficients = scaled / self.scales[:, None]
        return coefficients if self.refill is None else coefficients @ self.refill.mT

    def solved(self, columns: Mask, right: Floats) -> Floats:
        """Compute gram⁻¹·right on these independent columns alone, with 0 for the rest."""
        both = columns[:, :, None] & columns[:, None]
        matrix = np.where(both, self.gram, np.eye(columns.shape[1]))
        return np.asarray(np.linalg.solve(matrix, right * columns[:, :, None]), float)


def _refill(design: Design, origin: Floats, offset: Floats) -> Floats:
    """Find each problem's linear change of the columns that fills gaps with its own means."""
    changes = fill_changes(design, origin, offset)
    refill = np.tile(np.eye(origin.shape[1]), (len(origin), 1, 1))
    for column, source, fills in design.shifts:
        refill[:, source, column] += np.prod([changes[fill] for fill in fills], axis=0)
    return refill
