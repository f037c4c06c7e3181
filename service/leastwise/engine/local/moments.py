"""Kernel-weighted cross-products of the rows, for many queries at once.

They are matrix products of the kernel with the rows. Along one coordinate they are smooth in the
query, so there a few Chebyshev nodes stand in for many queries.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask, spans
from leastwise.engine.local.layout import SortedRows

FLOOR = -600.0  # lower log-weights are raised to this: `exp` is slow where it underflows
STRAY_WEIGHT = 1e-22  # the error of interpolation: as light as the rows that are out of reach
_LOG_2 = math.log(2)
_MANY_TERMS = 32  # past this, the products of all pairs of terms no longer fit in the cache
# OpenBLAS multiplies small row-major matrices without repacking them, which saves a quarter of the
# time. So queries go in stacks of small groups: one call, with the GIL released, does a stack.
_GROUP = 48
_SMALL_PRODUCT, _LEAST_ROWS = 1_000_000, 368
_MOST_NODES = 128


@dataclass(frozen=True)
class KernelMoments:
    """Weighted cross-products and their errors. Each array starts with kernels × queries."""

    sums: Floats  # … × variables × variables
    sum_error: Floats  # relative to the root of the two diagonal entries
    weight_error: Floats  # relative, in each row's kernel weight
    stray_weight: float  # absolute, in each row's kernel weight


@dataclass(frozen=True)
class Neighbours:
    """A tile's queries and the rows near them, about their middle and in units of the widest k.

    A row's kernel weight is K = exp(−sharpness·‖point − query‖²/2).
    """

    queries: Floats  # queries × coordinates
    points: Floats  # coordinates × rows
    table: Floats  # variables × rows, less the `centre`
    centre: Floats
    weights: Floats | None

    @classmethod
    def gathered(
        cls, rows: SortedRows, queries: Floats, window: slice, k: float, reach: float
    ) -> Self | None:
        """Take the window's rows that lie within reach, if there are any."""
        middle, factors = queries.min(axis=0) / 2 + queries.max(axis=0) / 2, rows.metric / k
        queries = (queries - middle) * factors
        points = rows.points[:, window] - middle[:, None]
        points *= factors[:, None]
        table = rows.table[:, window]
        weights = None if rows.log_weights is None else np.exp(rows.log_weights[window])
        distances = np.einsum("ij,ij->j", points, points)
        if len(points) > 1 and 8 * np.count_nonzero(distances > reach**2) > len(distances):
            gaps = np.abs(points) - np.abs(queries).max(axis=0)[:, None]
            gaps.clip(0, np.inf, out=gaps)
            kept = np.flatnonzero(np.einsum("ij,ij->j", gaps, gaps) <= reach**2)
            points, table, distances = points.take(kept, 1), table.take(kept, 1), distances[kept]
            weights = None if weights is None else weights[kept]
        if not len(distances):
            return None
        # Centring on an actual row turns the values that are tied with it into exact zeros.
        centre = rows.origin(table[:, distances.argmin()])
        return cls(queries, points, table - centre[:, None], centre, weights)

    def moments(self, sharpness: Floats) -> KernelMoments:
        """Compute Σ weight·K·z·zᵀ over the rows z of the table."""
        # The squared distance is expanded into a product, and so is rounded as its parts are.
        lengths = np.vecdot(self.queries, self.queries)
        weight_error = EPSILON * (2 * sharpness[:, None] * lengths + 50)
        sum_error = np.full_like(weight_error, 2 * EPSILON)
        return KernelMoments(self._sums(sharpness), sum_error, weight_error, math.exp(FLOOR))

    def variances(self, influence: Floats) -> Floats:
        """Compute the variance of each query's fit, at sharpness 1.

        The fit is Σ lᵢyᵢ with lᵢ = weightᵢ·Kᵢ·influence·termsᵢ (Loader 1999, section 2.3).
        """
        # K² is a kernel of twice the sharpness.
        if squared := self.interpolated_moments(np.full(1, 2.0)):
            return np.vecdot(influence, np.matvec(squared.sums[0, :, :-1, :-1], influence))
        left, right, safe = self._exponent_factors(np.ones(1))
        terms = self.table[:-1] if self.weights is None else self.table[:-1] * self.weights**0.5
        variances, size = np.zeros(len(left)), BLOCK_CELLS // min(len(left), _GROUP) // 2
        for block in spans(right.shape[1], size):
            work.checkpoint()
            for some in spans(len(left), _GROUP):
                shares = _kernel(left[some] @ right[:, block], safe[some])
                shares *= influence[some] @ terms[:, block]
                variances[some] += np.vecdot(shares, shares)
        return variances

    def interpolated_moments(self, sharpness: Floats) -> KernelMoments | None:
        """Compute the `moments` by way of Chebyshev nodes, where that would save time.

        The formula is (4.2) of Berrut and Trefethen (2004), "Barycentric Lagrange interpolation".
        """
        queries = self.queries
        if queries.shape[1] > 1 or len(queries) < 16:
            return None
        half_width = float(np.abs(queries).max())
        count = _node_count(half_width * math.sqrt(sharpness.max())) if half_width > 0 else None
        if count is None or 2 * count > min(len(queries), self.table.shape[1]):
            return None
        nodes = np.cos(np.linspace(0, np.pi, count))
        signs = (-1.0) ** np.arange(count)
        signs[[0, -1]] /= 2
        gaps = queries / half_width - nodes
        basis = signs / np.where(gaps == 0, 1e-200, gaps)
        basis /= basis.sum(axis=1, keepdims=True)

        known = replace(self, queries=half_width * nodes[:, None]).moments(sharpness)
        sums = basis @ known.sums.reshape(len(sharpness), count, -1)
        sums = sums.reshape(len(sharpness), len(queries), *known.sums.shape[2:])
        # A query inherits the errors at the nodes, where the sums may be far larger than its own.
        inherited = np.abs(basis) @ np.diagonal(known.sums, axis1=2, axis2=3)
        own = np.abs(np.diagonal(sums, axis1=2, axis2=3))
        growth = np.where(inherited == 0, 1, inherited / own).max(axis=2)
        return KernelMoments(
            sums,
            2 * growth * known.sum_error.max(),
            growth * known.weight_error.max(axis=1, keepdims=True),
            STRAY_WEIGHT,
        )

    def _sums(self, sharpness: Floats) -> Floats:
        width, count = self.table.shape
        left, right, safe = self._exponent_factors(sharpness)
        fits = len(left)
        # Multiplying out the pairs of variables pays when enough queries share the products.
        paired = width <= _MANY_TERMS and 2 * fits >= width
        pairs = _padded(width * (width + 1) // 2)
        groups = -(-fits // _GROUP) if paired else fits
        group = _padded(-(-fits // groups)) if paired else 1
        padded = np.arange(groups * group).reshape(groups, group)
        left, safe = left.take(padded, 0, mode="wrap"), safe.take(padded, mode="wrap")
        columns = min(count, max(_LEAST_ROWS, min(_SMALL_PRODUCT // group, BLOCK_CELLS) // pairs))
        stack = max(1, BLOCK_CELLS // (columns * (group if paired else width)))

        sums = np.zeros((groups, group, pairs) if paired else (groups, width, width))
        space = np.empty(min(stack, groups) * group * columns)
        for block in spans(count, columns):
            work.checkpoint()
            plain = self.table[:, block]
            weighted = plain if self.weights is None else plain * self.weights[block]
            products = _pair_products(weighted, plain).T if paired else plain.T
            if paired and groups > 2:
                products = np.ascontiguousarray(products)
            for some in spans(groups, stack):
                shape = (some.stop - some.start, group, len(products))
                exponents = space[: math.prod(shape)].reshape(shape)
                kernel = _kernel(np.matmul(left[some], right[:, block], out=exponents), safe[some])
                sums[some] += (kernel if paired else kernel * weighted) @ products
        if paired:
            sums = sums.reshape(-1, pairs)[:fits, _pair_positions(width)]
        return sums.reshape(len(sharpness), len(self.queries), width, width)

    def _exponent_factors(self, sharpness: Floats) -> tuple[Floats, Floats, Mask]:
        """Give two matrices whose product is log₂ K, and mark its lines that stay above FLOOR."""
        queries, points = self.queries, self.points
        left = np.ones((len(queries), len(points) + 2))
        left[:, :-2], left[:, -2] = queries, -0.5 * np.vecdot(queries, queries)
        right = np.ones((len(points) + 2, points.shape[1]))
        right[:-2], right[-1] = points, -0.5 * np.einsum("ij,ij->j", points, points)
        lowest = -((np.sqrt(-left[:, -2]) + np.sqrt(-right[-1].min())) ** 2)
        left = np.multiply.outer(sharpness / _LOG_2, left).reshape(-1, len(right))
        return left, right, np.outer(sharpness, lowest).ravel() > FLOOR


def _kernel(exponents: Floats, safe: Mask) -> Floats:
    """Turn log₂ K into K, in place."""
    if not safe.all():
        exponents.clip(FLOOR / _LOG_2, 1.0, out=exponents)
    return np.exp2(exponents, out=exponents)


def _padded(count: int) -> int:
    """Round up to a multiple of 4. BLAS takes longer over a ragged edge than over padding."""
    return -(-count // 4) * 4


def _pair_products(left: Floats, right: Floats) -> Floats:
    """Compute left[i]·right[j] for each j ≤ i, followed by lines of padding."""
    pairs = len(left) * (len(left) + 1) // 2
    products = np.empty((_padded(pairs), left.shape[1]))
    products[pairs:] = 0
    for i, line in enumerate(left):
        np.multiply(line, right[: i + 1], out=products[i * (i + 1) // 2 :][: i + 1])
    return products


@cache
def _pair_positions(width: int) -> Indices:
    index = np.arange(width)
    larger = np.maximum.outer(index, index)
    positions: Indices = larger * (larger + 1) // 2 + np.minimum.outer(index, index)
    return positions


def _node_count(half_width: float) -> int | None:
    """Count the Chebyshev nodes that give exp(−t²/2) on such an interval to within STRAY_WEIGHT.

    By Cramér's inequality the n-th derivative is at most 1.09·√n!, so the remainder on the
    extrema of a Chebyshev polynomial is at most 4.4·(half_width/2)ⁿ/√n!.
    """
    remainder = 4.4
    for count in range(1, _MOST_NODES + 1):
        remainder *= half_width / 2 / math.sqrt(count)
        if remainder < STRAY_WEIGHT:
            return max(count, 2)
    return None
