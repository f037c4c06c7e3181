"""The way from a model's sum to its prediction, and the one rule for choosing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.links import IDENTITY, Link, restore_link
from leastwise.engine.response.smearing import WIDTH, Smearing

NO_LIMIT = 1e300
# The plain scale is the easiest to read, so a stronger link must lower the squared error by this
# many standard errors of the difference, or by this share.
_MARGIN, _CLEAR_GAIN = 0.5, 0.004
_EXACT = 1e-20  # a squared error, over the largest target's square, that is only rounding


@dataclass(frozen=True)
class Response:
    """The target's mean as a function of a sum z on the scale of a link, held within limits.

    The link's correction joins its values at the knots by straight lines, and is level beyond them.
    """

    link: Link = IDENTITY
    knots: Floats = field(default_factory=lambda: np.zeros(1))
    corrections: Floats = field(default_factory=lambda: np.zeros(1))
    floor: float = -NO_LIMIT
    ceiling: float = NO_LIMIT
    smearing: Smearing | None = None  # what the correction was learned from, for updates

    @classmethod
    def plain(cls, link: Link) -> Self:
        """Give the inverse of the link with no correction, which is the mean in a family's fit."""
        return cls(link, corrections=np.array([link.no_correction]))

    @classmethod
    def learn(cls, link: Link, z: Floats, y: Floats, w: Floats) -> Self:
        """Learn the correction from predictions z of rows that the fit had not seen."""
        if link == IDENTITY or not len(z):
            return cls.plain(link)
        residuals = link.forward(y) - z
        return cls(link).smeared(Smearing.of(z, residuals, link.excess(z, residuals), w))

    def smeared(self, smearing: Smearing) -> Self:
        """Replace the correction by the one that these sums give."""
        knots, corrections = smearing.curve()
        return replace(self, knots=knots, corrections=corrections, smearing=smearing.compacted())

    def sums_of(self, count: float, weight: float) -> Smearing:
        """Give the sums behind the correction, as of this many rows of this total weight.

        Formats 1 and 2 have none, so there each knot stands for an equal share of the rows.
        """
        if self.smearing:
            return self.smearing.standing_for(weight)
        shares = np.full(len(self.knots), 1 / len(self.knots))
        return Smearing.of(
            self.knots, 0 * shares, self.corrections, weight * shares, count * shares[0]
        )

    def mean(self, z: Floats) -> Floats:
        """Compute the mean with no regard to the limits."""
        if self.link == IDENTITY:
            return z
        if len(self.knots) == 1 and self.corrections[0] == self.link.no_correction:
            return self.link.plain_mean(z)
        return self.link.mean(z, np.interp(z, self.knots, self.corrections))

    def __call__(self, z: Floats) -> Floats:
        return np.minimum(np.maximum(self.mean(z), self.floor), self.ceiling)

    def record(self) -> Record:
        """Write all but the limits, which the additive model's record holds."""
        return {
            "transform": self.link.name,
            "knots": self.knots,
            "corrections": self.corrections,
            "smearing": self.smearing and self.smearing.sums,
        }

    @classmethod
    def restore(cls, stored: RecordReader) -> Self:
        knots, smearing = stored.floats("knots", None), None
        stored.require(len(knots) and (np.diff(knots) >= 0).all(), "knots")
        if stored.has("smearing"):
            smearing = Smearing(stored.floats("smearing", None, WIDTH))
            stored.require(len(smearing.sums) and (smearing.sums[:, :2] > 0).all(), "smearing")
        corrections = stored.floats("corrections", len(knots))
        return cls(restore_link(stored), knots, corrections, smearing=smearing)


def choose_response(predictions: Sequence[Floats], y: Floats, w: Floats) -> int:
    """Choose the mildest response that no stronger one clearly beats, in the target's own units.

    `predictions` has each one's for the same held-out rows, from the mildest to the strongest.
    """
    unit, best = np.abs(y).max() or 1.0, 0
    losses = [w / w.mean() * ((y - own) / unit) ** 2 for own in predictions]
    for index in range(1, len(losses)):
        gains = losses[best] - losses[index]
        if (known := ~np.isnan(gains)).any():
            chance = _MARGIN * gains[known].std() / np.sqrt(known.sum())
            if gains[known].mean() > min(chance, _CLEAR_GAIN * losses[best][known].mean()) + _EXACT:
                best = index
    return best


def transform_notes(link: Link, on_its_scale: str) -> list[Note]:
    """Say that a transform was fitted, and which parts of the answer are on its scale."""
    message = (
        f"The {link.title} of the target was fitted. {on_its_scale} are on that scale. Predictions "
        "are means in the target's own units, as are intervals, metrics and cv_mse."
    )
    return [] if link == IDENTITY else [Note(code="target_transformed", message=message)]
