"""Transforms of the target, and the way back to means in its own units.

The inverse of a mean on the log or root scale is below the mean on the target's scale. The gap
is estimated from held-out rows, as in Duan's smearing (1983), and may vary with the prediction,
since the spread of errors often does.
"""

from dataclasses import dataclass
from typing import Literal, Self, cast, get_args

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.record import Record, RecordReader

Transform = Literal["none", "log", "sqrt"]

LARGEST_LOG = 700.0  # its exponential is still finite
ROWS_A_KNOT, _MOST_KNOTS = 100, 8


def possible_transforms(least_target: float) -> list[Transform]:
    """From the mildest to the strongest."""
    transforms: list[Transform] = ["none", "sqrt", "log"]
    return transforms[: 1 + int(least_target >= 0) + int(least_target > 0)]


def forward(transform: Transform, y: Floats) -> Floats:
    return y if transform == "none" else np.log(y) if transform == "log" else np.sqrt(y)


def inverse(transform: Transform, z: Floats) -> Floats:
    if transform == "none":
        return z
    return np.exp(np.minimum(z, LARGEST_LOG)) if transform == "log" else np.maximum(z, 0) ** 2


@dataclass(frozen=True)
class BackTransform:
    """The target's mean, given a prediction z on the transformed scale.

    That is exp(z)·c(z) for log and max(z, 0)² + c(z) for sqrt, where the correction c joins its
    values at the knots by straight lines and is level beyond them.
    """

    transform: Transform
    knots: Floats
    corrections: Floats

    @classmethod
    def learn(cls, transform: Transform, z: Floats, y: Floats, w: Floats) -> "BackTransform":
        """From predictions z of rows that the fit had not seen, and their targets y."""
        if transform == "none" or not len(z):
            return cls(transform, np.zeros(1), np.array([float(transform == "log")]))
        gaps = y / inverse("log", z) if transform == "log" else (np.sqrt(y) - z) ** 2
        bands = int(np.clip(len(z) // ROWS_A_KNOT, 1, _MOST_KNOTS))
        edges = np.unique(np.quantile(z, np.arange(1, bands) / bands))
        band = np.unique(np.searchsorted(edges, z), return_inverse=True)[1]
        knots = np.bincount(band, w * z) / np.bincount(band, w)
        return cls(transform, knots, _shrunken_means(band, gaps, w))

    def mean(self, z: Floats) -> Floats:
        if self.transform == "none":
            return z
        plain, correction = inverse(self.transform, z), np.interp(z, self.knots, self.corrections)
        return plain * correction if self.transform == "log" else plain + correction

    def slope(self, z: Floats) -> Floats:
        """Roughly how much the mean moves for each unit of z."""
        if self.transform == "none":
            return np.ones_like(z)
        return self.mean(z) if self.transform == "log" else 2 * np.sqrt(self.mean(z))

    def blended(self, other: Self, share: float) -> Self:
        """With the correction of other rows, which are `share` of all the rows."""
        knots = other.knots if share > 0.5 else self.knots
        own, others = (np.interp(knots, back.knots, back.corrections) for back in (self, other))
        return type(self)(self.transform, knots, own + share * (others - own))

    def record(self) -> Record:
        return {"transform": self.transform, "knots": self.knots, "corrections": self.corrections}

    @classmethod
    def restore(cls, stored: RecordReader) -> Self:
        knots = stored.floats("knots", None)
        stored.require(len(knots) and (np.diff(knots) >= 0).all(), "knots")
        return cls(restore_transform(stored), knots, stored.floats("corrections", len(knots)))


def restore_transform(stored: RecordReader) -> Transform:
    stored.require(stored.text("transform") in get_args(Transform), "transform")
    return cast(Transform, stored.text("transform"))


def _shrunken_means(band: Indices, values: Floats, w: Floats) -> Floats:
    """Each band's mean, drawn to the overall one as far as chance explains their differences.

    The variance between bands is estimated by moments (Efron and Morris 1975), less a margin.
    """
    overall, weights = np.average(values, weights=w), np.bincount(band, w)
    means = np.bincount(band, w * values) / weights
    chance = np.bincount(band, (w * (values - means[band])) ** 2) / weights**2
    between = max(float(np.mean((means - overall) ** 2 - 2 * chance)), 0.0)
    trust = np.divide(between, between + chance, out=np.zeros_like(chance), where=between > 0)
    return overall + trust * (means - overall)
