"""How uncertain a shrunken linear fit is at a row.

Shrinkage trades variance for bias, and an interval must allow for both. The posterior variance of
ridge regression does (Wahba 1983), so it serves for every linear method but least squares.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans
from leastwise.engine.data.summary import Summary
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem

# Past this, correlations between terms are ignored, so that a row costs no more than its terms.
_MOST_CORRELATED_TERMS = 100
# The least penalty, as a share of the rows' weight, which keeps the factor well conditioned.
_LEAST_PENALTY = 1e-10


def prior_penalty(terms: Any, count: Any, rss: Any, total: Any) -> Any:
    """Find the ridge penalty, over the rows' weight, whose prior lets the terms explain `total`."""
    return np.maximum(terms * np.fmin(1.0, rss / total) / count, _LEAST_PENALTY)


def mean_variance(terms: Any, count: Any, coefficients: Floats) -> Any:
    """Estimate one variance for all the scaled coefficients, times the rows' weight."""
    return np.count_nonzero(coefficients, axis=-1).clip(1, count / 2) / np.maximum(terms, 1)


@dataclass(frozen=True)
class Leverage:
    """The variance of a shrunken fit at any row, in units of the noise's."""

    problem: Problem
    # A root of the covariance of the scaled coefficients, in units of σ²; or one variance for all.
    root: Floats | float

    @classmethod
    def of(cls, summary: Summary, line: LinearFits, *, intercept: bool) -> Self:
        problem = Problem.of(summary, intercept=intercept)
        terms, count, weight = problem.n_terms, summary.count, summary.weight
        if not 0 < terms <= min(_MOST_CORRELATED_TERMS, count / 2):
            return cls(problem, float(mean_variance(terms, count, line.coefficients[0]) / weight))
        residuals = line.residual_factor(summary)[:, 0]
        penalty = weight * prior_penalty(terms, count, residuals @ residuals, problem.y @ problem.y)
        factor, _ = scipy.linalg.lapack.dpotrf(problem.gram + penalty * np.eye(terms))
        return cls(problem, scipy.linalg.lapack.dtrtri(factor)[0])

    @property
    def is_exact(self) -> bool:
        """Whether it is a true leverage, and so lower at a training row than without that row."""
        return isinstance(self.root, np.ndarray)

    def variance(self, x: Floats) -> Floats:
        problem = self.problem
        variance = np.full(len(x), problem.intercept / problem.summary.weight)
        for span in spans(len(x), max(256, BLOCK_CELLS // x.shape[1])):
            centred = problem.centre(x[span], np.arange(problem.n_terms))
            white, scale = (centred @ self.root, 1.0) if self.is_exact else (centred, self.root)
            variance[span] += scale * np.vecdot(white, white)
        return variance
