"""A prediction as a baseline and the contributions of named parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats

# Where contributions cancel to less than this share of the baseline, a slope is taken over it.
_TINY_STEP = 1e-7


@dataclass(frozen=True)
class Explanation:
    """For each row, `baseline` and the contributions add up to the prediction."""

    baseline: float
    contributions: dict[str, Floats]  # by feature or pair

    def __add__(self, other: "Explanation") -> "Explanation":
        own = self.contributions
        added = {name: values + own.get(name, 0.0) for name, values in other.contributions.items()}
        return Explanation(self.baseline + other.baseline, own | added)

    def through(self, function: Callable[[Floats], Floats]) -> "Explanation":
        """Explain a smooth function of the prediction, by sharing its change out in proportion.

        This is the rescale rule of Shrikumar, Greenside and Kundaje (2017).
        """
        start = np.array([self.baseline])
        total = sum(self.contributions.values(), np.zeros(1))
        step = _TINY_STEP * (abs(self.baseline) or np.abs(total).max(initial=0) or 1.0)
        total = np.where(np.abs(total) < step, step, total)
        slopes = (function(start + total) - function(start)) / total
        scaled = {name: values * slopes for name, values in self.contributions.items()}
        return Explanation(float(function(start)[0]), scaled)


def by_name(by_term: Floats, names: Sequence[str]) -> dict[str, Floats]:
    """Add up the columns of a rows × terms matrix that have the same name."""
    sums: dict[str, Floats] = {}
    for name, column in zip(names, by_term.T, strict=True):
        sums[name] = sums.get(name, 0.0) + column
    return sums
