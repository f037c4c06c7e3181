"""The losses that a gross error pulls only so far: Huber's, and a quantile's."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.response.family import Family, Working

# Huber's threshold, in standard deviations, keeps 95% of least squares' efficiency.
HUBER_THRESHOLD = 1.345
_NORMAL_MAD = 0.6744897501960817
# A median residual under this share of the mean one is only the solver's tolerance.
_TIED = 1e-8


@dataclass(frozen=True)
class Robust(Family):
    """A loss that grows only in proportion to a large error. `scale` is the errors' spread."""

    scale: float = 1.0

    loss_name = "loss"

    @property
    def unit(self) -> float:
        return self.scale

    @abstractmethod
    def slopes(self, residuals: Floats) -> Floats:
        """Compute the loss's derivative, ψ."""

    @abstractmethod
    def curvatures(self, residuals: Floats, count: int) -> Floats:
        """Compute ψ′, or estimate it as well as this many rows allow."""

    def start(self, y: Floats, w: Floats, offset: Floats | float = 0.0) -> float:
        return weighted_quantile(y - offset, w, 0.5)

    def scaled_to(self, residuals: Floats, w: Floats) -> Self:
        """Take the median absolute residual, as a normal standard deviation."""
        sizes = np.abs(residuals)
        scale = weighted_quantile(sizes, w, 0.5) / _NORMAL_MAD
        # Most rows may be fitted exactly.
        return replace(self, scale=scale or 1e-9 * float(w @ sizes / w.sum()) or 1e-150)


@dataclass(frozen=True)
class Huber(Robust):
    """Half the squared error up to a threshold, and a straight line beyond it (Huber 1964)."""

    name = "huber"

    @property
    def threshold(self) -> float:
        return HUBER_THRESHOLD * self.scale

    def loss(self, y: Floats, mean: Floats) -> Floats:
        sizes = np.abs(y - mean)
        capped = np.minimum(sizes, self.threshold)
        return capped * (sizes - capped / 2)

    def working(self, y: Floats, sums: Floats) -> Working:
        residuals = y - sums
        return Working(self.threshold / np.maximum(np.abs(residuals), self.threshold), residuals)

    def slopes(self, residuals: Floats) -> Floats:
        return residuals.clip(-self.threshold, self.threshold)

    def curvatures(self, residuals: Floats, count: int) -> Floats:
        return (np.abs(residuals) <= self.threshold).astype(float)


@dataclass(frozen=True)
class Quantile(Robust):
    """The pinball loss, whose minimum is a quantile of the target (Koenker and Bassett 1978)."""

    level: float = 0.5

    name = "quantile"

    def loss(self, y: Floats, mean: Floats) -> Floats:
        residuals = y - mean
        return residuals * (self.level - (residuals < 0))

    def working(self, y: Floats, sums: Floats) -> Working:
        """Bound the loss by a parabola, with its corner rounded off (Hunter and Lange 2000)."""
        residuals = y - sums
        sizes = np.maximum(np.abs(residuals) / self.scale, 0.01)
        return Working(1 / sizes, residuals + (2 * self.level - 1) * self.scale * sizes)

    def newton(self, y: Floats, sums: Floats) -> Working:
        """The corner is rounded widely, for a rough fit in few steps."""
        sizes = np.maximum(np.abs(y - sums), self.scale / 4)
        return Working(0.5 / sizes, y - sums + (2 * self.level - 1) * sizes)

    def scaled_to(self, residuals: Floats, w: Floats) -> Self:
        """Take the mean absolute residual where most rows lie on the line, as tied targets do."""
        found, mean = super().scaled_to(residuals, w), float(w @ np.abs(residuals) / w.sum())
        return replace(self, scale=mean) if found.scale < _TIED * mean else found

    def slopes(self, residuals: Floats) -> Floats:
        return np.where(residuals < 0, self.level - 1, self.level)

    def curvatures(self, residuals: Floats, count: int) -> Floats:
        """Estimate the density at 0 by a normal kernel, with Hall and Sheather's (1988) width."""
        normal, level = NormalDist(), self.level
        z = normal.inv_cdf(level)
        reach = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / count) ** (1 / 3)
        reach = min(reach, 0.9 * level, 0.9 * (1 - level))
        # The scale is of residuals about the quantile, which are larger than about the median.
        spread = self.scale / max(1.0, abs(z) / _NORMAL_MAD)
        width = spread * (normal.inv_cdf(level + reach) - normal.inv_cdf(level - reach)) / 2
        return np.exp(-((residuals / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))

    def start(self, y: Floats, w: Floats, offset: Floats | float = 0.0) -> float:
        return weighted_quantile(y - offset, w, self.level)


def weighted_quantile(values: Floats, w: Floats, level: float) -> float:
    """Average the sorted values over the lightest row's weight, at this level of the total.

    So whole weights equal repeated rows, and nothing jumps as two values pass each other, which
    would keep a robust scale from settling.
    """
    if w.min() == w.max():  # which spares the sort
        place = min(max(level * len(values) - 0.5, 0), len(values) - 1)
        ends = [math.floor(place), math.ceil(place)]
        low, high = np.partition(values, ends)[ends]
        return float(low + (high - low) * (place % 1))
    order = values.argsort()
    totals = np.append(0, w[order].cumsum())
    middle, reach = level * totals[-1], max(w.min(), 1e-9 * totals[-1]) / 2
    shares = np.diff(totals.clip(middle - reach, middle + reach))
    return float(np.average(values[order[shares > 0]], weights=shares[shares > 0]))
