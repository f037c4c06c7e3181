"""What a fit minimises, and the families whose loss is the deviance of a distribution.

The distributions follow McCullagh and Nelder (1989), *Generalized Linear Models*, chapter 2.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy

from leastwise.core.errors import Fix, InvalidData
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.response.links import IDENTITY, LOG, LOGIT, Link

# A fit's sum is held within these, so that no working weight overflows or vanishes.
_LARGEST_SUM = 300.0


class Working(NamedTuple):
    """One step of reweighted least squares: fit `sums + residuals` with these weights.

    The weights are still to be multiplied by the rows' own.
    """

    weights: Floats
    residuals: Floats


@dataclass(frozen=True)
class Family(ABC):
    """A loss, with the link on whose scale the model is a sum. A sum includes any offset."""

    name: ClassVar[str]
    link: ClassVar[Link] = IDENTITY
    domain: ClassVar[str] = "a number"  # ends "needs a target that is ..."
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of targets and predictions
    loss_name: ClassVar[str] = "deviance"

    def admits(self, y: Floats) -> Mask:
        """Tell which targets are in the domain. A missing one is."""
        return ~((y < self.bounds[0]) | (y > self.bounds[1]))

    def require(self, y: Floats) -> None:
        """Refuse targets outside the domain, where their rows cannot be named."""
        if not (admitted := self.admits(y)).all():
            raise InvalidData(
                f"family={self.name} needs a target that is {self.domain}, and one is "
                f"{y[~admitted][0]:g}. Correct the rows, or use another family.",
                fixes=[Fix("family", "gaussian")],
            )

    def no_finite_fit(self, bound: float) -> InvalidData:
        """Make the refusal of targets that are all at one of the `bounds`."""
        return InvalidData(
            f"Every target is {bound:.0f}, so family={self.name} has no finite fit. Add other "
            "rows, or use family=gaussian.",
            fixes=[Fix("family", "gaussian")],
        )

    @abstractmethod
    def loss(self, y: Floats, mean: Floats) -> Floats:
        """Compute each row's unit deviance, or its loss."""

    @abstractmethod
    def working(self, y: Floats, sums: Floats) -> Working:
        """Linearise the loss at these sums, as Fisher's scoring does."""

    def newton(self, y: Floats, sums: Floats) -> Working:
        """Linearise it with weights in the loss's own units, as a penalty beside it needs.

        For a distribution they are half the deviance's curvature, and so converge fastest.
        """
        return self.working(y, sums)

    @property
    def unit(self) -> float:
        """A change of the sum that makes a large difference to the loss."""
        return 1.0

    def variance(self, mean: Floats) -> Floats:
        """Compute the target's variance at this mean, over the dispersion."""
        return np.ones_like(mean)

    def start(self, y: Floats, w: Floats, offset: Floats | float = 0.0) -> float:
        """Estimate the best constant, to which the offset is added."""
        return float(w @ (y - offset) / w.sum())

    def scaled_to(self, residuals: Floats, w: Floats) -> Self:
        """Give the family for errors of this size. Only a robust loss depends on that."""
        return self


@dataclass(frozen=True)
class Gaussian(Family):
    """The squared error."""

    name, loss_name = "gaussian", "squared error"

    def loss(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def working(self, y: Floats, sums: Floats) -> Working:
        return Working(np.ones_like(sums), y - sums)


@dataclass(frozen=True)
class Tweedie(Family):
    """Amounts with exact zeros, whose variance is a power of the mean (Jørgensen 1987)."""

    power: float = 1.5

    name, link, domain, bounds = "tweedie", LOG, "0 or more", (0.0, np.inf)

    def loss(self, y: Floats, mean: Floats) -> Floats:
        p, mean = self.power, np.maximum(mean, 1e-300)
        rest = mean ** (1 - p) * (mean / (2 - p) - y / (1 - p))
        return np.maximum(2 * (y ** (2 - p) / ((1 - p) * (2 - p)) + rest), 0)

    def working(self, y: Floats, sums: Floats) -> Working:
        mean = np.exp(sums.clip(-_LARGEST_SUM, _LARGEST_SUM))
        return Working(mean ** (2 - self.power), y / mean - 1)

    def newton(self, y: Floats, sums: Floats) -> Working:
        weights, residuals = expected = self.working(y, sums)
        if self.power == 1:
            return expected
        ratios = np.maximum(1 + (self.power - 1) * residuals, 1e-8)
        return Working(weights * ratios, residuals / ratios)

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def start(self, y: Floats, w: Floats, offset: Floats | float = 0.0) -> float:
        exposure = np.exp(offset)
        w = w * exposure ** (1 - self.power)
        return float(np.log(np.maximum(w @ y / np.sum(w * exposure), 1e-60)))


@dataclass(frozen=True)
class Poisson(Tweedie):
    """Counts, whose variance is in proportion to the mean."""

    power: float = 1.0

    name = "poisson"

    def loss(self, y: Floats, mean: Floats) -> Floats:
        deviances: Floats = 2 * scipy.special.kl_div(y, np.maximum(mean, 1e-300))
        return deviances


@dataclass(frozen=True)
class Gamma(Tweedie):
    """Positive amounts, whose errors are in proportion to the mean."""

    power: float = 2.0

    name, domain = "gamma", "above 0"

    def admits(self, y: Floats) -> Mask:
        return LOG.admits(y)

    def loss(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / np.maximum(mean, 1e-300)
        return 2 * (ratio - 1 - np.log(ratio))


@dataclass(frozen=True)
class Binomial(Family):
    """Outcomes of 0 or 1, or shares whose weights are their numbers of trials."""

    name, link, domain, bounds = "binomial", LOGIT, "from 0 to 1", (0.0, 1.0)

    def loss(self, y: Floats, mean: Floats) -> Floats:
        mean, divergence = np.clip(mean, 1e-300, 1 - 1e-16), scipy.special.rel_entr
        return np.maximum(2 * (divergence(y, mean) + divergence(1 - y, 1 - mean)), 0)

    def working(self, y: Floats, sums: Floats) -> Working:
        odds = np.exp(sums.clip(-_LARGEST_SUM, _LARGEST_SUM))
        failure = 1 / (1 + odds)
        success = odds * failure
        return Working(success * failure, y / success - (1 - y) / failure)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def start(self, y: Floats, w: Floats, offset: Floats | float = 0.0) -> float:
        share = np.clip(w @ y / w.sum(), 1e-12, 1 - 1e-12)
        return float(LOGIT.forward(share) - np.sum(w * offset) / w.sum())


GAUSSIAN = Gaussian()


def are_whole(values: Floats) -> bool:
    """Tell whether all are whole numbers, to the digits that a saved share times its trials has."""
    return bool((np.abs(values - np.rint(values)) <= 1e-6 * np.minimum(2 * values, 1e3)).all())
