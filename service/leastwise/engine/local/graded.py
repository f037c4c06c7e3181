"""Least squares with weights any number of orders apart, for a batch of problems.

The method is that of Peters and Wilkinson (1970), "The least squares problem and
pseudo-inverses". Elimination, pivoting on the weighted entries, gives A = C·U. Weighted and
scaled, C is a unit trapezoid with no entry above 1, so its normal equations are harmless.
"""

import numpy as np

from leastwise.engine.arrays import EPSILON, Floats, Indices
from leastwise.engine.linalg import doubledouble as dd
from leastwise.engine.local.elimination import RookFactors, inverses
from leastwise.engine.local.layout import Queries

_REFINEMENTS = 3


class GradedFits:
    """For each query, the b that minimises ‖roots·(y − A·b)‖, and the targets' estimates.

    `table` is queries × (the columns of A, then y) × rows. It is solved about `centre`, and
    `rounding` is the relative error with which each column was stored. `estimates` is NaN where
    the rows do not determine one, and `errors` is roughly what rounding may have done to it.
    """

    def __init__(
        self, queries: Queries, table: Floats, roots: Floats, centre: Floats, rounding: Floats
    ) -> None:
        self._queries, self._table, self._roots, self._centre = queries, table, roots, centre
        table = table - centre[..., None]
        targets, shift = queries.targets_about(centre)
        factors = RookFactors(table[:, :-1], roots, targets, rounding * np.abs(centre[:, :-1]))
        ends = np.cumsum([roots.shape[1], targets.shape[1]])
        self._lower, self._wanted, self._basis = np.split(factors.lower, ends, axis=2)
        self._pivots = factors.pivots

        # Each normal equation is divided by its pivot's weight, in an order that cannot overflow.
        pivots = factors.pivots[..., None]
        weighted = self._lower * roots[:, None]
        weighted /= pivots
        weighted *= roots[:, None]
        weighted /= pivots
        unused = np.isinf(pivots) * np.eye(pivots.shape[1])
        self._inverse = inverses(weighted @ self._lower.mT + unused)
        solution = np.matvec(self._inverse, np.matvec(weighted, table[:, -1]))
        residuals = table[:, -1] - np.vecmat(solution, self._lower)
        step = np.matvec(self._inverse, np.matvec(weighted, residuals))
        solution += step
        estimates = np.vecmat(solution, self._wanted) + shift
        self.estimates: Floats = np.where(factors.determined, estimates, np.nan)
        # A row of the table times this line is its residual.
        self._line = np.hstack([-np.vecmat(solution, self._basis), np.ones((len(table), 1))])

        # Rounding acts as an error in each y, of the size of the numbers that its residual adds up.
        self._influence = np.abs(self._wanted.mT @ self._inverse)
        sizes = np.vecmat(np.abs(self._line), np.abs(table, out=table))
        errors = np.matvec(self._influence, np.matvec(np.abs(weighted, out=weighted), sizes))
        errors += np.matvec(np.abs(targets), np.abs(self._line[:, :-1]))
        self.errors: Floats = EPSILON * errors + np.vecmat(np.abs(step), np.abs(self._wanted))

    def sensitivity(self, extent: Floats, root: Floats) -> Floats:
        """How far more rows, within `extent` and of total weight `root`², could move the estimates.

        It is the bound of the fast path, in the coordinates of C.
        """
        reach = np.matvec(np.abs(self._basis), extent[:, :-1]) * (root[:, None] / self._pivots) ** 2
        residual = np.vecdot(np.abs(self._line), extent)
        bound: Floats = np.matvec(self._influence, reach) * residual[:, None]
        return bound

    def refine(self, some: Indices) -> None:
        """Win back the digits that cancel, as they do beside an outlier that has no influence.

        This is iterative refinement with sums in double-double (Björck 1996, section 2.9).
        """
        centre = self._centre[some, :, None]
        table = dd.two_sum(self._table[some], -centre)
        lower, basis, inverse = self._lower[some], self._basis[some], self._inverse[some]
        # Exponents are kept apart, as no float64 holds the square of every root.
        roots, root_exponents = np.frexp(self._roots[some])
        pivots, pivot_exponents = np.frexp(self._pivots[some])
        exponents = 2 * (root_exponents[:, None] - pivot_exponents[..., None])
        line = self._line[some, :, None], 0.0
        for _ in range(_REFINEMENTS):
            residuals = dd.total(dd.multiply(table, line), axis=1)[0]
            high, low = dd.multiply((lower, 0.0), ((roots**2 * residuals)[:, None], 0.0))
            gradient = dd.total((np.ldexp(high, exponents), np.ldexp(low, exponents)), axis=2)[0]
            step = np.matvec(inverse, gradient / pivots**2)
            line = dd.add(line, (_with_zero_y(-np.vecmat(step, basis)[..., None]), 0.0))

        # A target is a row whose y is 0, so its estimate is minus its residual.
        targets = _with_zero_y(self._queries.targets[some].mT)
        moved = dd.two_sum(targets, -centre * targets[:, :1])
        estimates = -dd.total(dd.multiply(moved, line), axis=1)[0]
        self.estimates[some] = np.where(np.isnan(self.estimates[some]), np.nan, estimates)
        self.errors[some] = np.abs(np.vecmat(step, self._wanted[some]))


def _with_zero_y(terms: Floats) -> Floats:
    return np.pad(terms, [(0, 0), (0, 1), (0, 0)])
