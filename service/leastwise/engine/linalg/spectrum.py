"""The singular value decomposition of a problem, without the directions that are only rounding."""

from dataclasses import dataclass

import numpy as np
import scipy

from leastwise.engine.arrays import Floats
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import is_real

# The eigenvalues of the Gram matrix keep 11 digits while they span no more than this.
_LARGEST_GRAM_SPAN = 1e5
_LEAST_GRAM_CELLS = 2_000
# Past this ratio of column sizes, only Jacobi's method gets the small directions right.
_GRADED = 1e4


@dataclass(frozen=True)
class Spectrum:
    """The decomposition x = U·diag(values)·directionsᵀ, largest first, with rotated_y = Uᵀy."""

    values: Floats
    rotated_y: Floats
    # The directions are the rows of these, or of their product with `through`. For a wide problem
    # that product would take longer than all the rest.
    recipes: Floats
    through: Floats | None = None

    def along(self, amounts: Floats) -> Floats:
        """Sum the directions in these amounts, of which each row has one for each direction."""
        found = amounts @ self.recipes
        return found if self.through is None else found @ self.through

    def scores(self, x: Floats) -> Floats:
        """Project centred and scaled rows on the directions."""
        return (x if self.through is None else x @ self.through.T) @ self.recipes.T

    def ridge(self, penalties: Floats) -> Floats:
        """Compute ridge coefficients for each penalty (Hastie et al. 2009, equation 3.47)."""
        return self.along(self.rotated_y / (self.values + penalties[:, None] / self.values))


def spectrum(problem: Problem) -> Spectrum:
    if "svd" not in problem.factorised:
        problem.factorised["svd"] = _real_directions(problem)
    return problem.factorised["svd"]


def _real_directions(problem: Problem) -> Spectrum:
    x = problem.x
    if not x.size:
        return Spectrum(np.zeros(0), np.zeros(0), np.zeros((0, x.shape[1])))
    wide = x.shape[0] < x.shape[1]
    tall, norms = x.T if wide else x, problem.norms.tolist()
    graded = max(norms) > _GRADED * min(norms)
    if not graded and (found := _by_gram(tall)):
        values, right = found
        if wide and _are_all_real(problem, values):
            return Spectrum(values, problem.y @ right, (right / values).T, x)
        left = tall @ (right / values)
    else:
        left, values, right = (_by_jacobi if graded else _by_bidiagonal)(tall)
    if wide:
        left, right = right, left
    if not _are_all_real(problem, values):
        real = np.flatnonzero(is_real(problem.noise, right / values))[: problem.most_rank]
        left, values, right = left[:, real], values[real], right[:, real]
    return Spectrum(values, problem.y @ left, right.T)


def _are_all_real(problem: Problem, values: Floats) -> bool:
    """Tell whether even the least singular value is well above the worst column's rounding."""
    return len(values) <= problem.most_rank and bool(
        2 * np.maximum.reduce(problem.noise) < values[-1]
    )


def _by_gram(tall: Floats) -> tuple[Floats, Floats] | None:
    """Compute singular values and right vectors from xᵀx, where that is faster and as accurate."""
    if tall.size <= _LEAST_GRAM_CELLS:
        return None
    squares, right = np.linalg.eigh(tall.T @ tall)
    if not squares[0] * _LARGEST_GRAM_SPAN > squares[-1]:
        return None
    return np.sqrt(squares[::-1]), np.ascontiguousarray(right[:, ::-1])


def _by_bidiagonal(tall: Floats) -> tuple[Floats, Floats, Floats]:
    failed = True
    if tall.size <= _LEAST_GRAM_CELLS:  # where numpy's wrapper would take as long as the work
        left, values, right, failed = scipy.linalg.lapack.dgesdd(tall, full_matrices=False)
    if failed:
        left, values, right = np.linalg.svd(tall, full_matrices=False)
    return left, values, right.T


def _by_jacobi(tall: Floats) -> tuple[Floats, Floats, Floats]:
    """Compute an SVD that is accurate whatever the columns' scales (Drmač and Veselić 2008)."""
    values, left, right, work, _, _ = scipy.linalg.lapack.dgejsv(tall, joba=2, jobp=1)
    return left, values * (work[0] / work[1]), right


def spectrum_operations(rows: int, terms: int) -> float:
    rank = min(rows, terms)
    return 20.0 * rank**3 + (4.0 * rank + 500) * rank * terms
