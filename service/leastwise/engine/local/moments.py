"""Kernel-weighted cross-products of the rows, for many queries at once.

They are matrix products of the kernel with the rows. Along one coordinate they are smooth in the
query, so there a few Chebyshev nodes stand in for many queries.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import EPSILON, Floats, spans
from leastwise.engine.local.layout import SortedRows

FLOOR = -600.0  # lower log-weights are raised to this: `exp` is slow where it underflows
STRAY_WEIGHT = 1e-22  # the error of interpolation: as light as the rows that are out of reach
_LOG_2 = math.log(2)
_MANY_TERMS = 32  # past this, the products of all pairs of terms no longer fit in the cache
_BLOCK_ROWS, _CELLS = 384, 384 * 120  # of a block of the kernel, which then stays in the cache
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
        terms = self.table[:-1] if self.weights is None else self.table[:-1] * self.weights**0.5
        variances = np.zeros(len(self.queries))
        for rows, kernels in self._kernel_blocks(np.ones(1)):
            for some, shares in kernels:
                shares *= influence[some] @ terms[:, rows]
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
        plain, width, fits = self.table, len(self.table), len(sharpness) * len(self.queries)
        weighted = plain if self.weights is None else plain * self.weights
        sums = np.zeros((fits, width, width))
        if width > _MANY_TERMS or 2 * fits < width:
            for rows, kernels in self._kernel_blocks(sharpness, width):
                for some, kernel in kernels:
                    sums[some] += (kernel[:, None] * weighted[:, rows]) @ plain[:, rows].T
        else:  # Multiplying out the pairs of variables pays when enough queries share the products.
            lower = np.flatnonzero(np.tri(width))
            # Some pairs come twice, since BLAS is quickest on a multiple of 4.
            first, second = np.divmod(np.resize(lower, -(-len(lower) // 4) * 4), width)
            pairs = np.zeros((fits, len(first)))
            for rows, kernels in self._kernel_blocks(sharpness):
                products = weighted[first, rows] * plain[second, rows]
                for some, kernel in kernels:
                    pairs[some] += kernel @ products.T
            sums[:, first, second] = sums[:, second, first] = pairs
        return sums.reshape(len(sharpness), len(self.queries), width, width)

    def _kernel_blocks(
        self, sharpness: Floats, copies: int = 1
    ) -> Iterator[tuple[slice, Iterator[tuple[slice, Floats]]]]:
        """Give each block of rows, with K in blocks of fits. `copies` of one stay in the cache.

        The fits are the queries at each sharpness in turn. One product gives log₂ K.
        """
        queries, points = self.queries, self.points
        left = np.ones((len(queries), len(points) + 2))
        left[:, :-2], left[:, -2] = queries, -0.5 * np.vecdot(queries, queries)
        right = np.ones((len(points) + 2, points.shape[1]))
        right[:-2], right[-1] = points, -0.5 * np.einsum("ij,ij->j", points, points)
        lowest = -((np.sqrt(-left[:, -2]) + np.sqrt(-right[-1].min())) ** 2)
        is_safe = np.outer(sharpness, lowest).ravel() > FLOOR
        left = np.multiply.outer(sharpness / _LOG_2, left).reshape(-1, len(right))

        def kernels(rows: slice) -> Iterator[tuple[slice, Floats]]:
            for some in spans(len(left), _CELLS // (copies * (rows.stop - rows.start))):
                exponents = left[some] @ right[:, rows]
                if not is_safe[some].all():
                    exponents.clip(FLOOR / _LOG_2, 1.0, out=exponents)
                yield some, np.exp2(exponents, out=exponents)

        # With few variables, longer blocks of rows spread the cost of each call.
        for rows in spans(right.shape[1], max(_BLOCK_ROWS, _CELLS // 3 // len(self.table) ** 2)):
            work.checkpoint()
            yield rows, kernels(rows)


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
