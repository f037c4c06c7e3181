"""How uncertain a shrunken linear fit is at a row.

Shrinkage trades variance for bias, and an interval must allow for both. The posterior variance of
ridge regression does (Wahba 1983), so it serves for every linear method but least squares.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans
from leastwise.engine.data.summary import Summary
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem

# Past this, correlations between terms are ignored, so that a row costs no more than its terms.
_MOST_CORRELATED_TERMS = 100
# The least penalty, as a share of the rows' weight, which keeps the factor well conditioned.
LEAST_PENALTY = 1e-10


@dataclass(frozen=True)
class Leverage:
    problem: Problem
    # A root of the covariance of the scaled coefficients, in units of σ²; or one variance for all.
    root: Floats | float

    @classmethod
    def of(cls, summary: Summary, line: LinearFits, *, intercept: bool) -> Self:
        problem = Problem.of(summary, intercept=intercept)
        terms, count, weight = problem.n_terms, summary.count, summary.weight
        if not 0 < terms <= min(_MOST_CORRELATED_TERMS, count / 2):
            estimated = np.clip(np.count_nonzero(line.coefficients), 1, count / 2)
            return cls(problem, float(estimated / max(terms, 1) / weight))
        # The prior lets the terms, between them, account for all of the target's variance.
        residuals = line.residual_factor(summary)[:, 0]
        unexplained = float(np.fmin(1.0, residuals @ residuals / (problem.y @ problem.y)))
        penalty = weight * max(terms * unexplained / count, LEAST_PENALTY)
        factor, _ = scipy.linalg.lapack.dpotrf(problem.gram + penalty * np.eye(terms))
        return cls(problem, scipy.linalg.lapack.dtrtri(factor)[0])

    @property
    def is_exact(self) -> bool:
        """Is it a true leverage, which is lower at a training row than if that were left out?"""
        return isinstance(self.root, np.ndarray)

    def variance(self, x: Floats) -> Floats:
        problem = self.problem
        variance = np.full(len(x), problem.intercept / problem.summary.weight)
        for span in spans(len(x), max(256, BLOCK_CELLS // x.shape[1])):
            centred = problem.centre(x[span], np.arange(problem.n_terms))
            white, scale = (centred @ self.root, 1.0) if self.is_exact else (centred, self.root)
            variance[span] += scale * np.vecdot(white, white)
        return variance
