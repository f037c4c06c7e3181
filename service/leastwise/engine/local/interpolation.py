"""Along one coordinate the moments are smooth, so a few queries can stand in for many."""

import math

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.local.moments import Moments, Neighbours

STRAY_WEIGHT = 1e-22  # as light as the rows that the fast path leaves out
MOST_NODES = 128


def node_count(half_width: float) -> int | None:
    """How many Chebyshev nodes give exp(−t²/2) on any interval this wide to within STRAY_WEIGHT.

    By Cramér's inequality the n-th derivative is at most 1.09·√n!, so the remainder on the
    extrema of a Chebyshev polynomial is at most 4.4·(half_width/2)ⁿ/√n!.
    """
    remainder = 4.4
    for count in range(1, MOST_NODES + 1):
        remainder *= half_width / 2 / math.sqrt(count)
        if remainder < STRAY_WEIGHT:
            return max(count, 2)
    return None


def interpolated_moments(near: Neighbours, queries: Floats, sharpness: Floats) -> Moments | None:
    """`near.moments` by way of Chebyshev nodes, or None where that would not save time.

    The formula is (4.2) of Berrut and Trefethen (2004), "Barycentric Lagrange interpolation".
    """
    if queries.shape[1] > 1 or len(queries) < 16:
        return None
    half_width = float(np.abs(queries).max())
    count = node_count(half_width * math.sqrt(sharpness.max())) if half_width > 0 else None
    if count is None or 2 * count > min(len(queries), near.table.shape[1]):
        return None
    nodes = np.cos(np.linspace(0, np.pi, count))
    signs = (-1.0) ** np.arange(count)
    signs[[0, -1]] /= 2
    gaps = queries / half_width - nodes
    basis = signs / np.where(gaps == 0, 1e-200, gaps)
    basis /= basis.sum(axis=1, keepdims=True)

    known = near.moments(half_width * nodes[:, None], sharpness)
    sums = basis @ known.sums.reshape(len(sharpness), count, -1)
    sums = sums.reshape(len(sharpness), len(queries), *known.sums.shape[2:])
    # A query inherits the errors at the nodes, where the sums may be far larger than its own.
    inherited = np.abs(basis) @ np.diagonal(known.sums, axis1=2, axis2=3)
    own = np.abs(np.diagonal(sums, axis1=2, axis2=3))
    growth = np.where(inherited == 0, 1, inherited / own).max(axis=2)
    return Moments(
        sums,
        2 * growth * known.sum_error.max(),
        growth * known.weight_error.max(axis=1, keepdims=True),
        STRAY_WEIGHT,
    )
