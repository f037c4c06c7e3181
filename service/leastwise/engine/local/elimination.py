"""Least squares with weights any number of orders apart, for a batch of problems (the first axis).

The method is that of Peters and Wilkinson (1970), "The least squares problem and
pseudo-inverses". Elimination, pivoting on the weighted entries, gives A = C·U. Weighted and
scaled, C is a unit trapezoid with no entry above 1, so its normal equations are harmless.

Heavy rows that depend on each other leave rounding noise where elimination should leave zeros,
and that noise would outweigh the light rows. As in Hough and Vavasis (1997), "Complete orthogonal
decomposition for weighted least squares", it is set to zero. Here noise means "within the
entry's own error bound", which no choice of units can change.
"""

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask
from leastwise.engine.linalg import doubledouble as dd
from leastwise.engine.local.layout import Queries
from leastwise.engine.local.normal_equations import inverses

_ROUNDOFF = 16 * EPSILON
_COARSEST_INPUT = 1e-9  # a difference between stored numbers is trusted to at least this
_GROWTH = 32.0  # how far a pivot may fall short of the largest entry in its row
_SEARCHES, _REFINEMENTS = 4, 3
_HEAVY = 32.0  # noise is harmless in a row whose root weight is under this many pivots'


class _RookFactors:
    """The factors A = C·U, in Crout's order with threshold rook pivoting (Higham 2002, chapter 9).

    The targets and an identity matrix ride along as rows of no weight. The first come out in the
    coordinates of C; the second as the columns v of U⁻¹, so that a column of C is A·v.

    The pivot rows B·U are reproduced to within E = ε|B||U| plus their own rounding (Higham,
    theorem 9.3). A row c·U that depends on them therefore leaves at most |c||B⁻¹|E|v| in the next
    column, where exact arithmetic would leave 0.
    """

    def __init__(self, columns: Floats, roots: Floats, targets: Floats, rounding: Floats) -> None:
        problems, terms, self.count = columns.shape
        identity = np.broadcast_to(np.eye(terms), (problems, terms, terms))
        self.columns = np.concatenate([columns, targets.mT, identity], axis=2)
        self.roots, self.rounding = roots, rounding
        self.each = np.arange(problems)
        self.open = np.ones((problems, terms), bool)
        self.lower = np.empty_like(self.columns)  # Cᵀ
        self.sizes = np.empty_like(self.columns)  # |Cᵀ|
        self.upper, self.upper_sizes, self.inverse, self.errors, self.noise = np.zeros(
            (5, problems, terms, terms)
        )  # U, |U|, B⁻¹, E, |B⁻¹|E
        self.pivots = np.empty((problems, terms))  # weighted; infinite where a column has none
        self.determined: Mask = np.ones(targets.shape[:2], bool)
        for step in range(terms):
            work.checkpoint()
            self._eliminate(step)

    def _eliminate(self, step: int) -> None:
        each, count = self.each, self.count
        column = self.open.argmax(axis=1)
        for search in range(_SEARCHES):
            entries, real = self._column(step, column)
            weighted = np.abs(entries[:, :count])
            weighted *= self.roots
            weighted *= real[:, :count]
            row = weighted.argmax(axis=1)
            found = weighted[each, row] != 0
            pivot = np.where(found, entries[each, row], np.inf)
            known = self.lower[each, :step, row]
            across = self.columns[each, :, row] - np.vecmat(known, self.upper[:, :step])
            across *= self.open / pivot[:, None]
            poor = np.abs(across).max(axis=1) > _GROWTH
            if search == _SEARCHES - 1 or not poor.any():
                break
            column = np.where(poor, np.abs(across).argmax(axis=1), column)

        root = self.roots[each, row]
        entries[:, :count] *= real[:, :count] | (self.roots <= _HEAVY * root[:, None])
        if not found.all():
            self.determined &= found[:, None] | ~real[:, count : count + self.determined.shape[1]]
            entries[~found] = 0
        self.open[each, column] = False
        self.pivots[:, step] = np.abs(pivot) * np.where(found, root, 1)
        self.lower[:, step], self.upper[:, step] = entries, across
        np.abs(entries, out=self.sizes[:, step])
        np.abs(across, out=self.upper_sizes[:, step])
        self._bound_noise(step, row, pivot)

    def _column(self, step: int, column: Indices) -> tuple[Floats, Mask]:
        """Give what `step` eliminations leave of a column, and mark what is not noise in it."""
        entries = self.columns[self.each, column]
        entries -= (self.upper[self.each, None, :step, column] @ self.lower[:, :step])[:, 0]
        errors = np.matvec(self.noise[:, :step], np.abs(entries[:, -self.open.shape[1] :]))
        noise = (errors[:, None] @ self.sizes[:, :step])[:, 0]
        return entries, ~(np.abs(entries) <= noise)

    def _bound_noise(self, step: int, row: Indices, pivot: Floats) -> None:
        done = step + 1
        known = self.lower[self.each, :done, row]
        stored = np.minimum(
            self.rounding, _COARSEST_INPUT * np.abs(self.columns[self.each, :, row])
        )
        self.errors[:, step] = _ROUNDOFF * np.vecmat(np.abs(known), self.upper_sizes[:, :done])
        self.errors[:, step] += stored
        line = -np.vecmat(known[:, :step], self.inverse[:, :step, :done])
        line[:, step] = 1
        line /= pivot[:, None]
        self.inverse[:, step, :done] = line
        self.noise[:, step] = np.vecmat(np.abs(line), self.errors[:, :done])


class WeightedFits:
    """The b that minimises ‖roots·(y − A·b)‖ for each query, and the targets' estimates.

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
        factors = _RookFactors(table[:, :-1], roots, targets, rounding * np.abs(centre[:, :-1]))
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
        influence = self._wanted.mT @ self._inverse
        # The fitted value is the sum of each row's y times its share.
        self.shares = np.vecmat(influence[:, 0], weighted)
        # A row of the table times this line is its residual.
        self._line = np.hstack([-np.vecmat(solution, self._basis), np.ones((len(table), 1))])

        # Rounding acts as an error in each y, of the size of the numbers that its residual adds up.
        self._influence = np.abs(influence)
        sizes = np.vecmat(np.abs(self._line), np.abs(table, out=table))
        errors = np.matvec(self._influence, np.matvec(np.abs(weighted, out=weighted), sizes))
        errors += np.matvec(np.abs(targets), np.abs(self._line[:, :-1]))
        self.errors: Floats = EPSILON * errors + np.vecmat(np.abs(step), np.abs(self._wanted))

    def sensitivity(self, extent: Floats, root: Floats) -> Floats:
        """Bound how far more rows, within `extent` and of total weight `root`², move the estimates.

        It is the bound of `normal_equations.solve`, in the coordinates of C.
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
