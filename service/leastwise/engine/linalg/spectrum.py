"""The singular value decomposition of a problem, without the directions that are only rounding."""

from dataclasses import dataclass

import numpy as np
import scipy

from leastwise.engine.arrays import Floats
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import is_real

# The eigenvalues of the Gram matrix keep 11 digits while they span no more than this.
_LARGEST_GRAM_SPAN = 1e5
# Past this ratio of column sizes, only Jacobi's method gets the small directions right.
_GRADED = 1e4


@dataclass(frozen=True)
class Spectrum:
    """x = U·diag(values)·directionsᵀ, largest first, and rotated_y = Uᵀy."""

    values: Floats
    directions: Floats
    rotated_y: Floats

    def ridge(self, penalties: Floats) -> Floats:
        """Ridge coefficients for each penalty (Hastie, Tibshirani and Friedman 2009, 3.47)."""
        shrunk = self.rotated_y / (self.values + penalties[:, None] / self.values)
        return shrunk @ self.directions.T


def spectrum(problem: Problem) -> Spectrum:
    if "svd" not in problem.factorised:
        problem.factorised["svd"] = _real_directions(problem)
    return problem.factorised["svd"]


def _real_directions(problem: Problem) -> Spectrum:
    x = problem.x
    if not x.size:
        return Spectrum(np.zeros(0), np.zeros((x.shape[1], 0)), np.zeros(0))
    wide = x.shape[0] < x.shape[1]
    graded = problem.norms.max() > _GRADED * problem.norms.min()
    left, values, right = (_by_jacobi if graded else _decompose)(x.T if wide else x)
    if wide:
        left, right = right, left
    real = np.flatnonzero(is_real(problem.noise, right / values))[: problem.most_rank]
    if len(real) < len(values):
        left, values, right = left[:, real], values[real], right[:, real]
    return Spectrum(values, right, problem.y @ left)


def _decompose(tall: Floats) -> tuple[Floats, Floats, Floats]:
    if tall.size > 2_000:
        squares, right = np.linalg.eigh(tall.T @ tall)
        if squares[0] * _LARGEST_GRAM_SPAN > squares[-1]:
            values, right = np.sqrt(squares[::-1]), right[:, ::-1]
            return tall @ (right / values), values, right
    left, values, right = np.linalg.svd(tall, full_matrices=False)
    return left, values, right.T


def _by_jacobi(tall: Floats) -> tuple[Floats, Floats, Floats]:
    """Accurate whatever the scaling of rows and columns (Drmač and Veselić 2008)."""
    values, left, right, work, _, _ = scipy.linalg.lapack.dgejsv(tall, joba=2, jobp=1)
    return left, values * (work[0] / work[1]), right


def spectrum_operations(rows: int, terms: int) -> float:
    rank = min(rows, terms)
    return 20.0 * rank**3 + (4.0 * rank + 500) * rank * terms
