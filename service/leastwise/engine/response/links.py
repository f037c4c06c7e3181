"""The scales on which a target can be fitted. A new one is a class here, listed in `LINKS`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from leastwise.core.errors import Fix, InvalidData
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.record import RecordReader

# Past this an exponential overflows, or underflows, which some databases refuse.
LARGEST_LOG = 700.0


@dataclass(frozen=True)  # so that copies, as a cluster's workers have, are equal
class Link(ABC):
    """A rising function g of the target, on whose scale z = g(y) a model is a sum.

    The inverse of a mean on that scale is not the target's mean. A correction closes the gap, and
    is the average `excess` of the residuals (Duan's smearing estimate, 1983).

    An export traces `inverse` and `mean`, so they use only operators and numpy's ufuncs.
    """

    name: ClassVar[str]  # as `transform` and the stored format spell it
    title: ClassVar[str]  # as a sentence names it
    domain: ClassVar[str]  # ends "needs targets ..."
    no_correction: ClassVar[float] = 0.0

    @abstractmethod
    def admits(self, y: Floats) -> Mask:
        """Tell which targets are in the domain."""

    @abstractmethod
    def forward(self, y: Floats) -> Floats:
        """Compute g(y)."""

    @abstractmethod
    def inverse(self, z: Floats) -> Floats:
        """Compute g⁻¹(z), which is finite for every z."""

    @abstractmethod
    def slope(self, mean: Floats) -> Floats:
        """Compute dy/dz where the target has this mean."""

    def mean(self, z: Floats, correction: Floats) -> Floats:
        """Compute the target's mean, given a prediction z and the correction there."""
        return self.inverse(z) + correction

    def plain_mean(self, z: Floats) -> Floats:
        """Compute the mean where it needs no correction, as in a family's fit."""
        return self.inverse(z)

    def excess(self, z: Floats, residuals: Floats) -> Floats:
        """Compute the correction that would make each row's prediction exact."""
        return self.inverse(z + residuals) - self.inverse(z)

    def moved_excess(
        self, excess: Floats, residual: Floats, shift: Floats, variance: float
    ) -> Floats:
        """Compute the mean excess once the residuals gain a normal term of that mean and variance.

        `excess` and `residual` are the means before.
        """
        return excess

    def require(self, y: Floats) -> None:
        """Refuse targets outside the domain."""
        if not (admitted := self.admits(y)).all():
            raise InvalidData(
                f"transform={self.name} needs targets {self.domain}, and one is "
                f"{y[~admitted].min():g}. Correct the rows, or use transform=auto.",
                fixes=[Fix("transform", "auto")],
            )


class Identity(Link):
    """The target is fitted as it is."""

    name, title, domain = "none", "value", "that are numbers"

    def admits(self, y: Floats) -> Mask:
        return np.ones(np.shape(y), bool)

    def forward(self, y: Floats) -> Floats:
        return y

    def inverse(self, z: Floats) -> Floats:
        return z

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def mean(self, z: Floats, correction: Floats) -> Floats:
        return z


class SquareRoot(Link):
    """The square root, whose mean is z² plus the mean squared residual."""

    name, title, domain = "sqrt", "square root", "of 0 or more"

    def admits(self, y: Floats) -> Mask:
        return ~np.less(y, 0)

    def forward(self, y: Floats) -> Floats:
        return np.sqrt(y)

    def inverse(self, z: Floats) -> Floats:
        root = np.maximum(z, 0.0)
        return root * root

    def slope(self, mean: Floats) -> Floats:
        return 2 * np.sqrt(mean)

    def excess(self, z: Floats, residuals: Floats) -> Floats:
        return residuals**2

    def moved_excess(
        self, excess: Floats, residual: Floats, shift: Floats, variance: float
    ) -> Floats:
        return np.maximum(excess - residual**2 + variance, 0) + (residual + shift) ** 2


class Log(Link):
    """The logarithm, whose mean is exp(z) times the mean of exp(residual)."""

    name, title, domain = "log", "logarithm", "above 0"
    no_correction = 1.0

    def admits(self, y: Floats) -> Mask:
        return ~np.less_equal(y, 0)

    def forward(self, y: Floats) -> Floats:
        return np.log(y)

    def inverse(self, z: Floats) -> Floats:
        return np.exp(np.maximum(np.minimum(z, LARGEST_LOG), -LARGEST_LOG))

    def slope(self, mean: Floats) -> Floats:
        return mean

    def mean(self, z: Floats, correction: Floats) -> Floats:
        return self.inverse(z) * correction

    def plain_mean(self, z: Floats) -> Floats:
        """It is exactly 0 where the exponential would underflow, as with no exposure."""
        return np.where(z < -LARGEST_LOG, 0.0, self.inverse(z))

    def excess(self, z: Floats, residuals: Floats) -> Floats:
        return self.inverse(residuals)

    def moved_excess(
        self, excess: Floats, residual: Floats, shift: Floats, variance: float
    ) -> Floats:
        return excess * self.inverse(shift + variance / 2)


class Logit(Link):
    """The log odds, which the binomial family fits. It is no transform, since 0 and 1 have none."""

    name, title, domain = "logit", "log odds", "between 0 and 1"

    def admits(self, y: Floats) -> Mask:
        return ~(np.less_equal(y, 0) | np.greater_equal(y, 1))

    def forward(self, y: Floats) -> Floats:
        return np.log(y) - np.log1p(-y)

    def inverse(self, z: Floats) -> Floats:
        return 1 / (1 + LOG.inverse(-z))

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)


IDENTITY, LOG, LOGIT = Identity(), Log(), Logit()
# From the mildest to the strongest, which is the order in which `transform=auto` prefers them.
LINKS: dict[str, Link] = {link.name: link for link in (IDENTITY, SquareRoot(), LOG)}
Transform = Literal[*LINKS]  # type: ignore[valid-type]


def possible_links(extremes: Floats) -> list[Link]:
    """List the links that admit targets between these extremes."""
    return [link for link in LINKS.values() if link.admits(extremes).all()]


def restore_link(stored: RecordReader) -> Link:
    links = LINKS | {LOGIT.name: LOGIT}
    stored.require(stored.text("transform") in links, "transform")
    return links[stored.text("transform")]
