"""A summary as the small, centred and scaled least-squares problem that methods solve."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask
from leastwise.engine.data.summary import Summary
from leastwise.engine.linalg.lines import LinearFits

Scale = Literal["std", "variance", "none"]
SCALE_POWERS = {"none": 0, "std": 1, "variance": 2}  # of a term's standard deviation

# The relative error of a value as it reaches us. Spreadsheets save 15 digits.
INPUT_ROUNDING = 32 * EPSILON
_FLOAT32_ROUNDING = 2 * float(np.finfo(np.float32).eps)
# A column is far from zero when its mean is this many spreads away.
_FAR = 16


def is_constant(summary: Summary) -> Mask:
    """Tell which terms, and last the target, vary by no more than their rounding."""
    return summary.centred_norms <= INPUT_ROUNDING / 2 * summary.raw_norms


def input_rounding(summary: Summary) -> Floats:
    """Estimate each column's rounding, which is float32's if its fractions stop at 24 bits."""
    single = (summary.bits >= 20) & (summary.bits <= 24)
    return np.where(single, _FLOAT32_ROUNDING, INPUT_ROUNDING)


def rounding_rss(summary: Summary) -> float:
    """Compute the RSS under which a fit is exact, to the rounding of the target."""
    return float((INPUT_ROUNDING * summary.raw_norms[-1]) ** 2)


@dataclass(frozen=True)
class Problem:
    """A small problem whose ‖y − x·b‖² is the rows' RSS, for coefficients b of the scaled terms.

    `x` holds the columns `terms` of the summary: those that carry any information.
    """

    summary: Summary
    intercept: bool
    terms: Indices
    scales: Floats
    x: Floats
    y: Floats
    norms: Floats
    rounding: Floats | float = INPUT_ROUNDING  # of each column's raw values
    # Factorisations of `x`, so that rank, the solution, inference and intervals share one.
    factorised: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, summary: Summary, *, intercept: bool, scale: Scale = "std", heeds_float32: bool = False
    ) -> "Problem":
        """Centre and scale a summary. With `heeds_float32`, columns may have that rounding."""
        factor = summary.centred if intercept else summary.about(0.0)[:, 1:]
        norms = summary.centred_norms if intercept else summary.raw_norms
        informative = ~is_constant(summary) if intercept else norms > 0
        terms = informative[:-1].nonzero()[0]
        norms = norms[terms]
        scales = (norms / math.sqrt(summary.weight)) ** SCALE_POWERS[scale]
        x = (factor[:, :-1] if len(terms) == summary.n_terms else factor[:, terms]) / scales
        y = factor[:, -1] * informative[-1]
        rounding = input_rounding(summary)[terms] if heeds_float32 else INPUT_ROUNDING
        return cls(summary, intercept, terms, scales, x, y, norms / scales, rounding)

    @property
    def n_terms(self) -> int:
        return len(self.terms)

    @property
    def most_rank(self) -> int:
        return min(*self.x.shape, self.summary.count - self.intercept)

    @cached_property
    def noise(self) -> Floats:
        """How far each column of `x` may be from its true value: the input's rounding and ours."""
        ours = EPSILON * math.sqrt(self.summary.count) * self.norms
        noise: Floats = self.rounding / 2 * self.summary.raw_norms[self.terms] / self.scales + ours
        return noise

    @cached_property
    def gram(self) -> Floats:
        """The matrix xᵀx. It is not for wide problems, where it is far larger than `x`."""
        return self.x.T @ self.x

    def centre(self, x: Floats, columns: Indices) -> Floats:
        """Centre and scale the problem's `columns` of raw rows, as in the fit."""
        terms = self.terms[columns]
        is_whole = len(terms) == x.shape[1] and (terms[:-1] < terms[1:]).all()
        picked = x if is_whole else x[:, terms]
        origin = self.summary.origin[terms] if self.intercept else 0.0
        picked = np.subtract(picked, origin, out=None if is_whole else picked)
        if self.intercept:
            picked -= self.summary.offset[terms]
        picked /= self.scales[columns]
        return picked

    def fits(self, scaled: Floats) -> LinearFits:
        """Make lines in the data's units, from one row of scaled coefficients each."""
        used = np.logical_or.reduce(scaled, dtype=bool).nonzero()[0]
        terms, scales, summary = self.terms[used], self.scales[used], self.summary
        coefficients = scaled.take(used, 1) / scales + 0.0  # no negative zeros
        origin, at_origin = np.zeros(len(terms)), np.zeros(len(scaled))
        if self.intercept:
            far = summary.centred_norms * (_FAR / math.sqrt(summary.weight))
            origins = np.where(np.abs(summary.mean) > far, summary.origin, 0.0)
            origin, to_mean = origins[terms], (summary.origin - origins + summary.offset)[terms]
            at_origin = summary.mean[-1] - coefficients @ to_mean
        return LinearFits(
            terms, scales, origin, coefficients, at_origin, at_origin - coefficients @ origin
        )
