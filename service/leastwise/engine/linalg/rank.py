"""The one rank policy.

Terms are dependent when some combination v of them is no larger than the same combination of
their rounding: ‖x·v‖ ≤ ‖noise∘v‖. So a column beside itself plus 1000 is dependent, while
timestamps and high powers, whose small differences are real, are not.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices, Mask, column_norms
from leastwise.engine.data.factor import is_triangular, triangle_of
from leastwise.engine.linalg.problem import Problem

# A column that projection shortens to less than this share is projected again.
_MOST_CANCELLED = 0.1


def is_real(noise: Floats, unit_combinations: Floats) -> Mask:
    """Tell which combinations v, scaled to ‖x·v‖ = 1, are longer than their rounding."""
    return column_norms(noise[:, None] * unit_combinations) < 1


class OrthonormalBasis:
    """An orthonormal basis of a changing set of independent columns.

    `directions[i]` = x[:, columns] @ `recipes[i, :size]`. Columns enter by Gram–Schmidt
    with reorthogonalisation (Daniel, Gragg, Kaufman and Stewart 1976).
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.size = 0
        most, self._height = problem.most_rank, len(problem.y)
        self._columns = np.zeros(most, dtype=np.intp)
        self._noise = np.zeros(most)
        # A row is a direction and then its recipe, so that one product updates both.
        self._rows = np.zeros((most, self._height + most))

    @property
    def columns(self) -> Indices:
        return self._columns[: self.size]

    @property
    def directions(self) -> Floats:
        return self._rows[: self.size, : self._height]

    @property
    def recipes(self) -> Floats:
        """Each direction as a combination of the columns, padded with zeros to the largest rank."""
        return self._rows[: self.size, self._height :]

    @property
    def full(self) -> bool:
        return self.size == len(self._columns)

    def copy(self) -> "OrthonormalBasis":
        other = OrthonormalBasis(self.problem)
        other.size = self.size
        other._columns[:], other._noise[:] = self._columns, self._noise
        other._rows[: self.size] = self._rows[: self.size]
        return other

    def add(self, column: int) -> tuple[Floats, Floats] | None:
        """Add a column, and give its direction and recipe. A dependent one gives None."""
        size, height, problem = self.size, self._height, self.problem
        if size == len(self._columns):
            return None
        known, row = self._rows[:size, : height + size], self._rows[size]
        directions, values = known[:, :height], problem.x[:, column]
        head, rest, recipe = row[: height + size], row[:height], row[height:]
        np.matmul(directions @ values, known, head)
        rest -= values
        recipe[size] = -1.0
        square = rest.dot(rest)
        if square < (_MOST_CANCELLED * problem.norms.item(column)) ** 2:
            head -= (directions @ rest) @ known
            square = rest.dot(rest)
        self._noise[size] = problem.noise[column]
        rounding = recipe * self._noise
        if not square > rounding.dot(rounding):
            return None
        row /= -math.sqrt(square)
        self._columns[size] = column
        self.size += 1
        return rest, recipe

    def remove(self, position: int) -> tuple[Floats, Floats]:
        """Drop the column at `position`, whose place the last one takes.

        Returns the direction that is lost and its recipe, in the earlier order of columns.
        """
        last, height, rows = self.size - 1, self._height, self._rows[: self.size]
        # A Householder reflection turns the lost direction into the last one.
        shares = rows[:, height + position]
        mirror = shares / math.sqrt(shares.dot(shares))
        mirror[last] += math.copysign(1.0, mirror[last])
        scale = -1 / abs(mirror.item(last))
        scipy.linalg.blas.dger(scale, mirror.dot(rows), mirror, a=rows.T, overwrite_a=True)
        lost = rows[last].copy()
        shares[:] = rows[:, height + last]
        rows[:, height + last] = 0
        self._columns[position], self._noise[position] = self._columns[last], self._noise[last]
        self.size = last
        return lost[:height], lost[height:]


@dataclass(frozen=True)
class LeastSquares:
    """The least-squares fit on `columns`, where x[:, columns] = Q·triangle and rotated_y = Qᵀy."""

    problem: Problem
    columns: Indices
    triangle: Floats
    inverse: Floats
    rotated_y: Floats
    dependent: Indices  # the columns that were asked for, and left out as they depend on others

    @property
    def full_rank(self) -> bool:
        return len(self.columns) == self.problem.n_terms

    @property
    def coefficients(self) -> Floats:
        """The scaled coefficients of all the problem's terms, with 0 for those left out."""
        scaled = np.zeros(self.problem.n_terms)
        scaled[self.columns] = self.solve(self.rotated_y)
        return scaled

    def solve(self, right: Floats, *, transposed: bool = False) -> Floats:
        if not len(self.columns):
            return right
        return scipy.linalg.lapack.dtrtrs(self.triangle, right, trans=int(transposed))[0]

    def dependencies(self) -> tuple[Indices, Floats]:
        """Give the dependent columns, and each as a combination (a column) of the ones kept."""
        problem, others = self.problem, self.dependent
        kept = problem.x[:, self.columns]
        to_recipes = self.inverse @ (kept @ self.inverse).T
        recipes = to_recipes @ problem.x[:, others]
        return others, recipes + to_recipes @ (problem.x[:, others] - kept @ recipes)


def least_squares(problem: Problem, columns: Indices | None = None) -> LeastSquares:
    """Fit on `columns` (by default all), leaving out each that depends on earlier ones."""
    if columns is None:
        if "qr" not in problem.factorised:
            fit = least_squares(problem, np.arange(problem.n_terms))
            # Without its problem, since a cycle would hold that until a collection.
            parts = fit.columns, fit.triangle, fit.inverse, fit.rotated_y, fit.dependent
            problem.factorised["qr"] = parts
        return LeastSquares(problem, *problem.factorised["qr"])
    if len(columns) <= problem.most_rank:
        fit = _factorise(problem, columns, columns[:0])
        if is_real(problem.noise[columns], fit.inverse).all():
            return fit
    basis = OrthonormalBasis(problem)
    for column in columns:
        checkpoint()
        basis.add(int(column))
    return _factorise(problem, basis.columns, np.setdiff1d(columns, basis.columns))


def _factorise(problem: Problem, columns: Indices, dependent: Indices) -> LeastSquares:
    size = len(columns)
    both = np.concatenate([problem.x[:, columns], problem.y[:, None]], axis=1)
    if not is_triangular(both):
        both = triangle_of(both)
    triangle = inverse = both[:size, :size]
    if size:
        inverse, failed = scipy.linalg.lapack.dtrtri(triangle)
        inverse = np.full_like(triangle, np.inf) if failed else inverse
    return LeastSquares(problem, columns, triangle, inverse, both[:size, -1], dependent)
