"""Many small least-squares problems, as `Problem` would centre, fill and scale each.

They are held as cross-products, which square the condition number. So each says whether it is
`doubtful`, and such a member is fitted alone, where the one rank policy decides.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.design import Design
from leastwise.engine.data.imputation import fill_changes
from leastwise.engine.grouped.members.batch.stack import CrossProducts
from leastwise.engine.linalg.problem import INPUT_ROUNDING, SCALE_POWERS
from leastwise.engine.linear.method import LinearMethod

# A variance under the first share of what it was subtracted from is rounding; under the second it
# has lost too many digits.
_CANCELLED, _BLURRED = 1e-13, 1e-6
# A column with less than this share of its variance to itself depends on the earlier ones.
_DEPENDENT = 1e-11


@dataclass(frozen=True)
class InverseCholesky:
    """The inverses of Cholesky factors, which pass over dependent columns."""

    inverse: Floats  # with zeros for the columns that were left out
    kept: Mask
    inflation: Floats  # each column's variance inflation factor

    @classmethod
    def of(cls, gram: Floats) -> Self:
        """Gram–Schmidt in the inner product `gram`, leaving out columns that depend on others."""
        inverse, squares = np.zeros_like(gram), np.einsum("bii->bi", gram)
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
        cls, moments: CrossProducts, method: LinearMethod, design: Design, rounding: Floats
    ) -> Self:
        width = moments.products.shape[-1]
        weight, products = moments.weight.ravel(), moments.products.reshape(-1, width, width)
        offset = moments.sums.reshape(-1, width) / weight[:, None]
        origin, before = moments.origin.reshape(-1, width), np.einsum("bii->bi", products)
        mean = origin + offset
        if method.intercept:
            products = products - weight[:, None, None] * offset[:, :, None] * offset[:, None]
        refill = _refill(design, origin, offset) if design.fills else None
        if refill is not None:
            products, mean = refill.mT @ products @ refill, np.vecmat(mean, refill)
        squares = np.einsum("bii->bi", products)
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
            moments.count.ravel(),
            weight,
            active[:, :-1],
            scales[:, :-1],
            None if refill is None else refill[:, :-1, :-1],
            np.where(active, rounding * np.sqrt(raw / squares), 0)[:, :-1],
            doubtful,
        )

    @cached_property
    def norms(self) -> Floats:
        return np.sqrt(np.einsum("bii->bi", self.gram))

    @cached_property
    def cholesky(self) -> InverseCholesky:
        return InverseCholesky.of(self.gram)

    @cached_property
    def least_squares(self) -> Floats:
        inverse = self.cholesky.inverse
        return np.einsum("bij,bj->bi", inverse, np.einsum("bi,bij->bj", self.xty, inverse))

    def is_unsound(self, most_inflation: float) -> Mask:
        """Are the kept columns too near to depending on each other, or on their rounding?"""
        inflation = self.cholesky.inflation
        is_near = (inflation > most_inflation) | (inflation * self.noise**2 > _BLURRED)
        return self.doubtful | is_near.any(axis=1)

    def unscaled(self, scaled: Floats) -> Floats:
        """Turn problems × models × terms into coefficients of the terms as the rows hold them."""
        coefficients = scaled / self.scales[:, None]
        return coefficients if self.refill is None else coefficients @ self.refill.mT

    def solved(self, columns: Mask, right: Floats) -> Floats:
        """gram⁻¹·right on these columns alone, and 0 for the rest. They are independent."""
        both = columns[:, :, None] & columns[:, None]
        matrix = np.where(both, self.gram, np.eye(columns.shape[1]))
        return np.asarray(np.linalg.solve(matrix, right * columns[:, :, None]), float)


def _refill(design: Design, origin: Floats, offset: Floats) -> Floats:
    """For each problem, the linear change of the columns that fills gaps with its own means."""
    changes = fill_changes(design, origin, offset)
    refill = np.tile(np.eye(origin.shape[1]), (len(origin), 1, 1))
    for column, source, fills in design.shifts:
        refill[:, source, column] += np.prod([changes[fill] for fill in fills], axis=0)
    return refill
