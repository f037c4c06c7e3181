"""The one rank policy.

Terms are dependent when some combination v of them is no larger than the same combination of
their rounding: ‖x·v‖ ≤ ‖noise∘v‖. So a column beside itself plus 1000 is dependent, while
timestamps and high powers, whose small differences are real, are not.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from leastwise.engine.arrays import Floats, Indices, Mask, column_norms
from leastwise.engine.data.factor import triangle_of
from leastwise.engine.linalg.problem import Problem
from leastwise.work import checkpoint


def is_real(noise: Floats, unit_combinations: Floats) -> Mask:
    """For columns v with ‖x·v‖ = 1: does that length exceed their rounding?"""
    return column_norms(noise[:, None] * unit_combinations) < 1


class Basis:
    """An orthonormal basis of a changing set of independent columns.

    Direction i is `directions[i]` = x[:, columns] @ `recipes[i]`. Columns enter by Gram–Schmidt
    with reorthogonalisation (Daniel, Gragg, Kaufman and Stewart 1976).
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.size = 0
        most = problem.most_rank
        self._columns = np.zeros(most, dtype=np.intp)
        self._noise = np.zeros(most)
        self._directions = np.zeros((most, len(problem.y)))
        self._recipes = np.zeros((most, most))

    @property
    def columns(self) -> Indices:
        return self._columns[: self.size]

    @property
    def full(self) -> bool:
        return self.size == len(self._columns)

    def add(self, column: int) -> tuple[Floats, Floats] | None:
        """The new direction and its recipe; or None, with no change, for a dependent column."""
        if self.full:
            return None
        size = self.size
        known = self._directions[:size]
        rest = self.problem.x[:, column].copy()
        along = known @ rest
        rest -= along @ known
        length = (rest @ rest) ** 0.5
        if length < 0.1 * self.problem.norms[column]:
            again = known @ rest
            rest -= again @ known
            along += again
            length = (rest @ rest) ** 0.5
        recipe = self._recipes[size, : size + 1]
        recipe[:size] = along @ self._recipes[:size, :size]
        recipe[size] = -1.0
        self._noise[size] = self.problem.noise[column]
        rounding = recipe * self._noise[: size + 1]
        if not length * length > rounding @ rounding:
            return None
        recipe /= -length
        self._recipes[:size, size] = 0
        self._columns[size] = column
        self.size += 1
        return np.divide(rest, length, out=self._directions[size]), recipe

    def remove(self, position: int) -> tuple[Floats, Floats]:
        """Drop the column at `position`, whose place the last one takes.

        Returns the direction that is lost and its recipe, in the earlier order of columns.
        """
        size, last = self.size, self.size - 1
        directions, recipes = self._directions[:size], self._recipes[:size, :size]
        # A Householder reflection turns the lost direction into the last one.
        mirror = recipes[:, position] / np.linalg.norm(recipes[:, position])
        mirror[last] += np.copysign(1.0, mirror[last])
        scaled = (mirror / abs(mirror[last]))[:, None]
        directions -= scaled * (mirror @ directions)
        recipes -= scaled * (mirror @ recipes)
        lost = directions[last].copy(), recipes[last].copy()
        recipes[:, position] = recipes[:, last]
        self._columns[position], self._noise[position] = self._columns[last], self._noise[last]
        self.size = last
        return lost


@dataclass(frozen=True)
class LeastSquares:
    """The least-squares fit on `columns`, where x[:, columns] = Q·triangle and rotated_y = Qᵀy."""

    problem: Problem
    columns: Indices
    triangle: Floats
    inverse: Floats
    rotated_y: Floats

    @property
    def full_rank(self) -> bool:
        return len(self.columns) == self.problem.n_terms

    @property
    def coefficients(self) -> Floats:
        scaled = np.zeros(self.problem.n_terms)
        scaled[self.columns] = self.solve(self.rotated_y)
        return scaled

    def solve(self, right: Floats, *, transposed: bool = False) -> Floats:
        if not len(self.columns):
            return right
        return scipy.linalg.lapack.dtrtrs(self.triangle, right, trans=int(transposed))[0]

    def dependencies(self) -> tuple[Indices, Floats]:
        """The columns left out, and each as a combination (a column) of the ones kept."""
        problem = self.problem
        others = np.setdiff1d(np.arange(problem.n_terms), self.columns)
        kept = problem.x[:, self.columns]
        to_recipes = self.inverse @ (kept @ self.inverse).T
        recipes = to_recipes @ problem.x[:, others]
        return others, recipes + to_recipes @ (problem.x[:, others] - kept @ recipes)


def least_squares(problem: Problem, columns: Indices | None = None) -> LeastSquares:
    """Fit on `columns` (by default all), leaving out each that depends on earlier ones."""
    if columns is None:
        if "qr" not in problem.factorised:
            fit = least_squares(problem, np.arange(problem.n_terms))
            problem.factorised["qr"] = fit.columns, fit.triangle, fit.inverse, fit.rotated_y
        return LeastSquares(problem, *problem.factorised["qr"])
    if len(columns) <= problem.most_rank:
        fit = _factorise(problem, columns)
        if is_real(problem.noise[columns], fit.inverse).all():
            return fit
    basis = Basis(problem)
    for column in columns:
        checkpoint()
        basis.add(int(column))
    return _factorise(problem, basis.columns)


def _factorise(problem: Problem, columns: Indices) -> LeastSquares:
    size = len(columns)
    both = np.column_stack([problem.x[:, columns], problem.y])
    if np.tril(both, -1).any():
        both = triangle_of(both)
    triangle = inverse = both[:size, :size]
    if size:
        inverse, failed = scipy.linalg.lapack.dtrtri(triangle)
        inverse = np.full_like(triangle, np.inf) if failed else inverse
    return LeastSquares(problem, columns, triangle, inverse, both[:size, -1])
