"""Estimates of the size of each member's errors.

A small member knows its own variance poorly, so the logarithms are drawn towards their mean as far
as chance explains their differences (Smyth 2004, section 6.2, with a normal prior).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.engine.arrays import Floats

# A variance this far below the typical one is an exact fit, and says nothing of the others.
_EXACT = 1e-16
_TINY = 1e-300
_LEAST_DF = 1e-6


def _logarithms(squares: Floats, df: Floats) -> tuple[Floats, Floats]:
    """Estimate each log σ² without bias, and give those estimates' variances."""
    half = np.maximum(df, _LEAST_DF) / 2
    logs = np.log(np.maximum(squares, _TINY) / 2) - scipy.special.digamma(half)
    return logs, 1 / half**2 + 1 / (half + 0.5)  # the trigamma function, to 3%


@dataclass(frozen=True)
class NoisePrior:
    """The normal distribution of log σ² over the members."""

    mean: float
    variance: float

    @classmethod
    def of(cls, squares: Floats, df: Floats) -> Self:
        variances = squares[df > 0] / df[df > 0]
        typical = np.median(variances[variances > 0]) if variances.any() else np.inf
        if not (used := (df > 0) & (squares > _EXACT * typical * df)).any():
            return cls(float(np.log(_TINY)), 0.0)
        logs, sampling = _logarithms(squares[used], df[used])
        mean = float(np.average(logs, weights=1 / (1 + sampling)))
        excess = np.average((logs - mean) ** 2 - sampling, weights=1 / (1 + sampling) ** 2)
        return cls(mean, max(float(excess), 0.0))

    def scales(self, squares: Floats, df: Floats) -> Floats:
        """Estimate σ, shrunken, for members with these sums of this many squared errors."""
        logs, sampling = _logarithms(squares, df)
        logs = np.maximum(logs, self.mean + np.log(_EXACT))
        share = self.variance / (self.variance + sampling)
        return np.exp((self.mean + share * (logs - self.mean)) / 2)
