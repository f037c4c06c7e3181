"""Kernel-weighted cross-products of the rows, for many queries at once.

They are matrix products of the kernel with the rows. Along one coordinate they are smooth in the
query, so there a few Chebyshev nodes stand in for many queries.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask, spans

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
    """The rows near some queries, one to a column, with points in units of the widest k.

    A row's kernel weight is K = exp(−sharpness·‖point − query‖²/2).
    """

    points: Floats
    table: Floats
    weights: Floats | None

    def moments(self, queries: Floats, sharpness: Floats) -> KernelMoments:
        """Σ weight·K·z·zᵀ over the rows z of the table."""
        # The squared distance is expanded into a product, and so is rounded as its parts are.
        weight_error = EPSILON * (2 * sharpness[:, None] * np.vecdot(queries, queries) + 50)
        sum_error = np.full_like(weight_error, 2 * EPSILON)
        return KernelMoments(self._sums(queries, sharpness), sum_error, weight_error, np.exp(FLOOR))

    def variances(self, queries: Floats, influence: Floats) -> Floats:
        """Σ weight·(K·influence·terms)² at sharpness 1: the variance of each query's fit.

        The fit is Σ lᵢyᵢ with lᵢ = weightᵢ·Kᵢ·influence·termsᵢ (Loader 1999, section 2.3).
        """
        if squared := self.interpolated_moments(queries, np.full(1, 2.0)):  # K² is twice as sharp
            return np.vecdot(influence, np.matvec(squared.sums[0, :, :-1, :-1], influence))
        left, right, safe = _exponent_factors(queries, self.points, np.full(1, 2.0))
        terms = self.table[:-1] if self.weights is None else self.table[:-1] * self.weights**0.5
        variances, size = np.zeros(len(queries)), BLOCK_CELLS // min(len(queries), _GROUP) // 2
        for block in spans(right.shape[1], size):
            work.checkpoint()
            for some in spans(len(queries), _GROUP):
                shares = left[some] / 2 @ right[:, block]
                if not safe[some].all():
                    shares.clip(FLOOR / _LOG_2 / 2, 1.0, out=shares)
                np.exp2(shares, out=shares)
                shares *= influence[some] @ terms[:, block]
                variances[some] += np.vecdot(shares, shares)
        return variances

    def interpolated_moments(self, queries: Floats, sharpness: Floats) -> KernelMoments | None:
        """The `moments` by way of Chebyshev nodes, or None where that would not save time.

        The formula is (4.2) of Berrut and Trefethen (2004), "Barycentric Lagrange interpolation".
        """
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

        known = self.moments(half_width * nodes[:, None], sharpness)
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

    def _sums(self, queries: Floats, sharpness: Floats) -> Floats:
        width, count = self.table.shape
        left, right, safe = _exponent_factors(queries, self.points, sharpness)
        fits = len(left)
        # Multiplying out the pairs of variables pays when enough queries share the products.
        paired = width <= _MANY_TERMS and 2 * fits >= width
        pairs = _padded(width * (width + 1) // 2)
        groups = -(-fits // _GROUP) if paired else fits
        group = _padded(-(-fits // groups)) if paired else 1
        padded = np.arange(groups * group).reshape(groups, group)
        left, safe = left.take(padded, 0, mode="wrap"), safe.take(padded, mode="wrap")
        columns = min(
            count,
            max(_LEAST_ROWS, min(_SMALL_PRODUCT // group, BLOCK_CELLS) // pairs),
        )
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
                kernel = space[: math.prod(shape)].reshape(shape)
                np.matmul(left[some], right[:, block], out=kernel)
                if not safe[some].all():
                    kernel.clip(FLOOR / _LOG_2, 1.0, out=kernel)
                np.exp2(kernel, out=kernel)
                sums[some] += (kernel if paired else kernel * weighted) @ products
        if paired:
            sums = sums.reshape(-1, pairs)[:fits, _pair_positions(width)]
        return sums.reshape(len(sharpness), len(queries), width, width)


def _exponent_factors(
    queries: Floats, points: Floats, sharpness: Floats
) -> tuple[Floats, Floats, Mask]:
    """Two matrices whose product is log₂ of the kernel, and which of its lines stay above FLOOR."""
    left = np.ones((len(queries), len(points) + 2))
    left[:, :-2] = queries
    left[:, -2] = -0.5 * np.vecdot(queries, queries)
    right = np.ones((len(points) + 2, points.shape[1]))
    right[:-2] = points
    right[-1] = -0.5 * np.einsum("ij,ij->j", points, points)
    lowest = -((np.sqrt(-left[:, -2]) + np.sqrt(-right[-1].min())) ** 2)
    left = np.multiply.outer(sharpness / _LOG_2, left).reshape(-1, len(right))
    return left, right, np.outer(sharpness, lowest).ravel() > FLOOR


def _padded(count: int) -> int:
    """The next multiple of 4. BLAS takes longer over a ragged edge than over the padding."""
    return -(-count // 4) * 4


def _pair_products(left: Floats, right: Floats) -> Floats:
    """left[i]·right[j] for each j ≤ i, and then padding."""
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
    """How many Chebyshev nodes give exp(−t²/2) on any interval this wide to within STRAY_WEIGHT.

    By Cramér's inequality the n-th derivative is at most 1.09·√n!, so the remainder on the
    extrema of a Chebyshev polynomial is at most 4.4·(half_width/2)ⁿ/√n!.
    """
    remainder = 4.4
    for count in range(1, _MOST_NODES + 1):
        remainder *= half_width / 2 / math.sqrt(count)
        if remainder < STRAY_WEIGHT:
            return max(count, 2)
    return None
