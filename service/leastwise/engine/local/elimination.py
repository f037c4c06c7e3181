"""Gaussian elimination on weighted rows, for a batch of problems (the first axis of each array).

Heavy rows that depend on each other leave rounding noise where elimination should leave zeros,
and that noise would outweigh the light rows. As in Hough and Vavasis (1997), "Complete orthogonal
decomposition for weighted least squares", it is set to zero. Here noise means "within the
entry's own error bound", which no choice of units can change.
"""

from contextlib import suppress

import numpy as np

from leastwise.core import work
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask

_ROUNDOFF = 16 * EPSILON
_COARSEST_INPUT = 1e-9  # a difference between stored numbers is trusted to at least this
_GROWTH = 32.0  # how far a pivot may fall short of the largest entry in its row
_SEARCHES = 4
_HEAVY = 32.0  # noise is harmless in a row whose root weight is under this many pivots'


class RookFactors:
    """A = C·U in Crout's order, with threshold rook pivoting (Higham 2002, chapter 9).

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
        """What is left of a column after `step` eliminations, and which entries are not noise."""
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


def inverses(matrices: Floats) -> Floats:
    """Invert positive definite matrices, with rows of any scale. A singular one gives NaN or ∞."""
    size = matrices.shape[-1]
    if size > 16 or matrices.size < 48 * size**2:
        with suppress(np.linalg.LinAlgError):  # one singular matrix must not fail the others
            return np.linalg.inv(matrices).astype(np.float64, copy=False)
    # Gauss–Jordan elimination in place, with the batch as the inner axis, beats a LAPACK call for
    # each small matrix. It needs no pivoting here (Goodnight 1979, "A tutorial on the SWEEP
    # operator").
    swept = matrices.reshape(-1, size, size).transpose(1, 2, 0).copy()
    for j in range(size):
        column = swept[:, j].copy()
        swept[:, j] = 0
        swept[j, j] = 1
        row = swept[j] / column[j]
        swept -= column[:, None] * row
        swept[j] = row
    return np.ascontiguousarray(swept.transpose(2, 0, 1)).reshape(matrices.shape)
