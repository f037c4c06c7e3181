"""The way in which a kernel's values and the additive model's prediction make one prediction.

The kernel fits two columns on the scale of a link: the target, and the additive model's residual.
A weighted mean of the two estimates that they give is brought to the target's units. The prediction
moves from the additive model's towards that, by a weight that fades away from the training rows.
Both weights are stacked from held-out rows (Breiman 1996).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import Response

COLUMNS = 2  # the target, and the additive model's residual


@dataclass(frozen=True)
class HeldOutEstimates:
    """The two models' estimates for some held-out rows, with the rows' targets and weights."""

    additive: Floats
    kernel: Floats  # rows × columns
    nearness: Floats
    y: Floats
    w: Floats

    def take(self, index: Indices) -> "HeldOutEstimates":
        return HeldOutEstimates(*(own[index] for own in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["HeldOutEstimates"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True)))

    def loss(self, predictions: Floats) -> float:
        """Compute the squared error, as a share of the additive model's."""
        unit, w = np.abs(self.y).max() or 1.0, self.w / self.w.max()
        own, additive = (w @ ((self.y - p) / unit) ** 2 for p in (predictions, self.additive))
        return float(own / additive) if additive else 1.0


def nearness(distance: Floats, radius: float) -> Floats:
    """Give 1 within the radius of a centre, falling to 0 at twice that."""
    return np.minimum(np.maximum(2 - distance / radius, 0.0), 1.0)


@dataclass(frozen=True)
class Mixing:
    """The two weights, the way back to the target's units, and the range of the targets."""

    response: Response
    least: float
    most: float
    direct: float = 1.0  # the weight of the kernel's fit to the target, against that to residuals
    weight: float = 1.0  # of the kernel, against the additive model

    @property
    def link(self) -> Link:
        return self.response.link

    @property
    def shares(self) -> Floats:
        """The weight of each of the kernel's columns."""
        return np.array([self.direct, 1 - self.direct])

    def scaled(self, y: Floats) -> Floats:
        """Bring targets or predictions to the link's scale, and into its domain."""
        return y if self.link == IDENTITY else self.link.forward(np.maximum(y, self.least))

    def columns(self, y: Floats, additive: Floats) -> Floats:
        """Compute what the kernel is fitted to."""
        return np.column_stack([self.scaled(y), self.scaled(y) - self.scaled(additive)])

    def _sums(self, additive: Floats, kernel: Floats) -> Floats:
        return kernel + (1 - self.direct) * self.scaled(additive)

    def change(self, additive: Floats, kernel: Floats, near: Floats) -> Floats:
        """Compute what is added to the additive model's prediction. An export traces this.

        It never takes that prediction out of the targets' range, nor further out.
        """
        mean = self.response.mean(self._sums(additive, kernel))
        mean = np.maximum(mean, np.minimum(additive, self.least))
        mean = np.minimum(mean, np.maximum(additive, self.most))
        return self.weight * near * (mean - additive)

    def predict(self, rows: HeldOutEstimates) -> Floats:
        return rows.additive + self.change(rows.additive, rows.kernel @ self.shares, rows.nearness)

    def stacked(self, rows: HeldOutEstimates, direct: float, *, is_weighed: bool) -> Self:
        """Fit the way back to the target's units to these rows, and `weight` if `is_weighed`."""
        own = replace(self, direct=direct, weight=1.0)
        sums = own._sums(rows.additive, rows.kernel @ own.shares)
        sums = sums.clip(*self.scaled(np.array([self.least, self.most])))
        response = Response.learn(self.link, sums, rows.y, rows.w / rows.w.mean())
        own = replace(own, response=replace(response, smearing=None))
        if not is_weighed:
            return own
        change = own.predict(rows) - rows.additive
        along = rows.w / rows.w.max() * change / (np.abs(change).max() or 1.0)
        best = along @ (rows.y - rows.additive) / (along @ change or 1.0)
        return replace(own, weight=float(np.clip(best, 0, 1)))

    def record(self) -> Record:
        return vars(self) | {"response": self.response.record()}

    @classmethod
    def restore(cls, stored: RecordReader) -> Self:
        response, least = Response.restore(stored.part("response")), stored.number("least")
        stored.require(response.link.admits(np.array(least)), "least")
        direct, weight = stored.number("direct", 0), stored.number("weight", 0)
        stored.require(max(direct, weight) <= 1, "weight")
        return cls(response, least, stored.number("most", least), direct, weight)
