"""Kernel-weighted cross-products of the rows, for many queries at once, as matrix products."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, Mask, spans

FLOOR = -600.0  # lower log-weights are raised to this: `exp` is slow where it underflows
LOG_2 = math.log(2)
MANY_TERMS = 32  # past this, the products of all pairs of terms no longer fit in the cache
# OpenBLAS multiplies small row-major matrices without repacking them, which saves a quarter of the
# time. So queries go in stacks of small groups: one call, with the GIL released, does a stack.
GROUP = 32
SMALL_PRODUCT = 1_000_000


@dataclass(frozen=True)
class Moments:
    """Each array starts with the axes kernels × queries."""

    sums: Floats  # … × variables × variables
    sum_error: Floats  # relative to the root of the two diagonal entries
    weight_error: Floats  # relative, in each row's kernel weight
    stray_weight: float  # absolute, in each row's kernel weight


@dataclass(frozen=True)
class Neighbours:
    """Rows, one a column. Points are centred near the queries, and in units of the widest k."""

    points: Floats
    table: Floats
    weights: Floats | None

    def moments(self, queries: Floats, sharpness: Floats) -> Moments:
        """Σ w·z·zᵀ over the rows z, with w = weights·exp(−sharpness·‖point − query‖²/2)."""
        # The squared distance is expanded into a product, and so is rounded as its parts are.
        weight_error = EPSILON * (2 * sharpness[:, None] * np.vecdot(queries, queries) + 50)
        sum_error = np.full_like(weight_error, 2 * EPSILON)
        return Moments(self._sums(queries, sharpness), sum_error, weight_error, np.exp(FLOOR))

    def _sums(self, queries: Floats, sharpness: Floats) -> Floats:
        width, count = self.table.shape
        left, right, safe = _exponent_factors(queries, self.points, sharpness)
        fits = len(left)
        # Multiplying out the pairs of variables pays when enough queries share the products.
        paired = width <= MANY_TERMS and 2 * fits >= width
        pairs = width * (width + 1) // 2
        groups = -(-fits // GROUP) if paired else fits
        group = -(-fits // groups)
        padded = np.arange(groups * group).reshape(groups, group)
        left, safe = left.take(padded, 0, mode="wrap"), safe.take(padded, mode="wrap")
        columns = min(count, max(512, min(SMALL_PRODUCT // group, BLOCK_CELLS) // pairs))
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
                    kernel.clip(FLOOR / LOG_2, 1.0, out=kernel)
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
    left = np.multiply.outer(sharpness / LOG_2, left).reshape(-1, len(right))
    return left, right, np.outer(sharpness, lowest).ravel() > FLOOR


def _pair_products(left: Floats, right: Floats) -> Floats:
    """left[i]·right[j] for each j ≤ i."""
    products = np.empty((len(left) * (len(left) + 1) // 2, left.shape[1]))
    for i, line in enumerate(left):
        np.multiply(line, right[: i + 1], out=products[i * (i + 1) // 2 :][: i + 1])
    return products


@cache
def _pair_positions(width: int) -> Indices:
    index = np.arange(width)
    larger = np.maximum.outer(index, index)
    positions: Indices = larger * (larger + 1) // 2 + np.minimum.outer(index, index)
    return positions
