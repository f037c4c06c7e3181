"""The normal equations of several factors' effects, which are never formed as dummies.

The factor with most levels is eliminated exactly. What remains is its Schur complement, a graph
Laplacian for two factors, and is solved by preconditioned conjugate gradients (Saad 2003,
algorithm 9.1). Their steps grow with the graph's diameter, where alternating means would take its
square. If that is still slow, a banded Cholesky factor takes the place of the diagonal.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from leastwise.core.work import checkpoint, limits, parallel, reserve
from leastwise.engine.arrays import Floats, spans
from leastwise.engine.data.grouping import Grouping

# Residuals are brought to this share of a column's length. Weak links hide a large error behind a
# small residual, so they get the tighter one.
_TOLERANCE, _WEAK_TOLERANCE = 1e-11, 1e-13
_QUICK_STEPS = 60
# Within this factor of the tolerance, so many steps without gain mean that rounding is reached.
_NEAR, _PATIENCE = 1e3, 25
_STEPS_A_LEVEL = 10
_MOST_COLUMNS_TOGETHER = 16
# What a step costs for each link and column, in operations at the speed of dense arithmetic.
_STEP_OPERATIONS = 120
_MOST_PRODUCTS, _MOST_BAND_CELLS, _MOST_BAND_OPERATIONS = 3e8, 3e7, 1e11
# Added to a unit diagonal, since effects are determined only up to constants.
_RIDGE = 1e-10
# A level that is linked to this many times the usual number of others is a hub.
_HUB_LINKS, _MOST_HUBS = 20, 100

Sparse = Any
Preconditioner = Callable[[Floats], Floats]


class Equations:
    """The normal equations of `factors`, the largest first, in which every level has rows."""

    def __init__(self, factors: Sequence[Grouping], weights: Floats) -> None:
        self.totals = [factor.weights(weights)[:, None] for factor in factors]
        first, *others = factors
        self._starts = np.cumsum([0, *(factor.size for factor in others)])
        self._size = size = int(self._starts[-1])
        self.is_weak = False
        if not others:
            return
        places = [f.codes + start for f, start in zip(others, self._starts, strict=False)]
        self._links = _coupling([(first.codes, own) for own in places], weights, (first.size, size))
        self._transposed = self._links.T
        pairs = list(combinations(places, 2))
        self._among = _coupling(pairs, weights, (size, size)) if pairs else None
        self._diagonal = np.concatenate(self.totals[1:])
        self._precondition: Preconditioner = lambda residuals: residuals / self._diagonal
        self._most_steps = _QUICK_STEPS

    def solve(self, sums: Sequence[Floats], lengths: Floats) -> tuple[list[Floats], Floats]:
        """Find each factor's effects on the columns, from its levels' weighted sums of them.

        With them comes a bound on each column's residual, which is infinite if links are weak.
        """
        means = sums[0] / self.totals[0]
        if not self._size:
            return [means], _TOLERANCE * lengths
        width, others = len(lengths), np.concatenate(sums[1:])

        def solved(columns: slice) -> tuple[Floats, Floats, bool]:
            right = others[:, columns] - self._transposed @ means[:, columns]
            found, converged = self._iterate(right, lengths[columns])
            return means[:, columns] - self._links @ found / self.totals[0], found, converged

        pieces = spans(width, min(-(-width // 2), _MOST_COLUMNS_TOGETHER))
        firsts, rests, converged = zip(*parallel(solved, pieces), strict=True)
        if not (all(converged) or self.is_weak):
            self._prepare_for_weak_links(width)
        effects = [np.hstack(firsts), *np.split(np.hstack(rests), self._starts[1:-1])]
        return effects, np.full(width, np.inf) if self.is_weak else _TOLERANCE * lengths

    def _times(self, effects: Floats) -> Floats:
        """Multiply `effects` by the Schur complement."""
        of_first = self._links @ effects / self.totals[0]
        product = self._diagonal * effects - self._transposed @ of_first
        if self._among is not None:
            product += self._among @ effects + self._among.T @ effects
        return product

    def _iterate(self, residuals: Floats, lengths: Floats) -> tuple[Floats, bool]:
        """Run conjugate gradients, and give the best iterate and whether it converged.

        The last may be worse: once rounding is reached, the steps of a singular system stray.
        """
        enough = ((_WEAK_TOLERANCE if self.is_weak else _TOLERANCE) * lengths) ** 2
        effects, best, direction = np.zeros((3, *residuals.shape))
        least, earlier = np.full((2, len(lengths)), np.inf)
        idle = np.zeros(len(lengths))
        for _ in range(self._most_steps + 1):
            checkpoint()
            squares = np.einsum("ij,ij->j", residuals, residuals / self._diagonal)
            np.copyto(best, effects, where=squares < least)
            idle = (idle + 1) * (~(squares < least) & (least < _NEAR**2 * enough))
            least = np.fmin(least, squares)
            if not (unfinished := (least > enough) & (idle < _PATIENCE)).any():
                return best, not (least > enough).any()
            preconditioned = self._precondition(residuals)
            energy = np.einsum("ij,ij->j", residuals, preconditioned)
            direction = preconditioned + direction * _ratio(energy, earlier * unfinished)
            image = self._times(direction)
            step = _ratio(energy, np.einsum("ij,ij->j", direction, image) * unfinished)
            effects, residuals = effects + step * direction, residuals - step * image
            earlier = energy
        return best, False

    def _prepare_for_weak_links(self, width: int) -> None:
        self.is_weak, self._links = True, self._links.tocsr()
        self._transposed, links = self._links.T, self._links.nnz + self._links.shape[0]
        if self._among is not None:
            self._among = self._among.tocsr()
            links += self._among.nnz
        if banded := self._banded():
            self._precondition, self._most_steps = banded, _QUICK_STEPS + 4 * _MOST_HUBS
        else:
            affordable = limits().max_operations / 2 / (_STEP_OPERATIONS * links * width)
            self._most_steps = int(min(_STEPS_A_LEVEL * self._size + _QUICK_STEPS, affordable))

    def _banded(self) -> Preconditioner | None:
        """Factorise by Cholesky in the order of Cuthill and McKee (1969), if the band is thin."""
        sparse, size = scipy.sparse, self._size
        products = float((np.diff(self._links.indptr).astype(float) ** 2).sum())
        if products > _MOST_PRODUCTS or (cells := min(products, size**2)) > _MOST_BAND_CELLS:
            return None
        reserve(64 * cells, "Solving for weakly connected effects")
        scaled = sparse.diags_array(1 / self.totals[0][:, 0]) @ self._links
        matrix = sparse.diags_array(self._diagonal[:, 0]) - self._transposed @ scaled
        if self._among is not None:
            matrix = matrix + self._among + self._among.T
        matrix = _without_hubs(matrix.tocsr())
        order = sparse.csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
        lower = sparse.tril(matrix[order][:, order]).tocoo()
        depth = 1 + int((lower.row - lower.col).max(initial=0))
        most = min(_MOST_BAND_OPERATIONS, limits().max_operations)
        if size * depth > _MOST_BAND_CELLS or size * depth**2 > most:
            return None
        reserve(16 * size * depth, "Solving for weakly connected effects")
        band = np.zeros((depth, size), order="F")
        band[lower.row - lower.col, lower.col] = lower.data
        band[0] += _RIDGE * self._diagonal[order, 0]
        factor, failed = scipy.linalg.lapack.dpbtrf(band, lower=1, overwrite_ab=1)
        back = np.argsort(order)

        def solve(residuals: Floats) -> Floats:
            return scipy.linalg.lapack.dpbtrs(factor, residuals[order], lower=1)[0][back]

        return None if failed else solve


def _without_hubs(matrix: Sparse) -> Sparse:
    """Keep only the diagonal for the few levels that meet all the others, as years do.

    They would fill any band, and leaving out each one costs only a step or two.
    """
    links = np.diff(matrix.indptr)
    hubs = np.argsort(-links, kind="stable")[:_MOST_HUBS]
    kept = np.ones(len(links))
    kept[hubs[links[hubs] > _HUB_LINKS * np.median(links)]] = 0
    only = scipy.sparse.diags_array(kept)
    matrix = only @ matrix @ only + scipy.sparse.diags_array((1 - kept) * matrix.diagonal())
    matrix.eliminate_zeros()
    return matrix.tocsr()


def _coupling(pairs: Sequence[tuple[Any, Any]], weights: Floats, shape: tuple[int, int]) -> Sparse:
    """Tabulate the weight that each pair of levels shares, without sorting out repeats."""
    places = tuple(np.concatenate(side, dtype=np.int32) for side in zip(*pairs, strict=True))
    entries = np.tile(weights, len(pairs)) if len(pairs) > 1 else weights
    return scipy.sparse.coo_array((entries, places), shape=shape)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
