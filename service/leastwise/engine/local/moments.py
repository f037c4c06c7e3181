"""Kernel-weighted cross-products of the rows, for many queries at once, as matrix products."""

import numpy as np

from leastwise import work
from leastwise.engine.arrays import Floats, Indices

FLOOR = -600.0  # lower log-weights are raised to this: `exp` is slow where it underflows
BLOCK = 1 << 16  # numbers in an array that should stay in the cache
MANY_TERMS = 32  # past this, the products of all pairs of terms no longer fit in the cache


def weighted_moments(
    queries: Floats, points: Floats, table: Floats, weights: Floats | None, sharpness: Floats
) -> Floats:
    """Σ w·z·zᵀ over the columns z of `table`: sharpness × queries × variables × variables.

    w = weights·exp(−sharpness·‖point − query‖²/2). Both `queries` (one a row) and `points` (one
    a column) must be centred nearby, as the squared distance is expanded into a product.
    """
    width, count = table.shape
    left = np.ones((len(queries), len(points) + 2))
    left[:, :-2] = queries
    left[:, -2] = -0.5 * np.vecdot(queries, queries)
    right = np.ones((len(points) + 2, count))
    right[:-2] = points
    right[-1] = -0.5 * np.einsum("ij,ij->j", points, points)
    lowest = -((np.sqrt(-left[:, -2].min()) + np.sqrt(-right[-1].min())) ** 2)

    paired = width <= MANY_TERMS and 2 * len(queries) * len(sharpness) >= width
    columns = min(count, max(512, BLOCK // max(len(queries), width * width // 2)))
    lines = max(1, BLOCK // (columns if paired else columns * width))
    shape = (width * (width + 1) // 2,) if paired else (width, width)
    sums = np.zeros((len(sharpness), len(queries), *shape))
    for start in range(0, count, columns):
        work.checkpoint()
        block = slice(start, start + columns)
        plain = table[:, block]
        weighted = plain if weights is None else plain * weights[block]
        products = _pair_products(weighted, plain).T if paired else plain.T
        for first in range(0, len(queries), lines):
            some = slice(first, first + lines)
            logs = left[some] @ right[:, block]
            kernel = logs if len(sharpness) == 1 else np.empty_like(logs)
            for total, factor in zip(sums, sharpness, strict=True):
                source = logs if factor == 1 else np.multiply(logs, factor, out=kernel)
                if not lowest * factor > FLOOR:
                    source = np.clip(source, FLOOR, 1.0, out=kernel)
                np.exp(source, out=kernel)
                total[some] += (kernel if paired else kernel[:, None] * weighted) @ products
    return sums[..., _pair_positions(width)] if paired else sums


def _pair_products(left: Floats, right: Floats) -> Floats:
    """left[i]·right[j] for each j ≤ i."""
    products = np.empty((len(left) * (len(left) + 1) // 2, left.shape[1]))
    for i, line in enumerate(left):
        np.multiply(line, right[: i + 1], out=products[i * (i + 1) // 2 :][: i + 1])
    return products


def _pair_positions(width: int) -> Indices:
    index = np.arange(width)
    larger = np.maximum.outer(index, index)
    positions: Indices = larger * (larger + 1) // 2
    return positions + np.minimum.outer(index, index)
