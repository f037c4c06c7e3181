"""A floor and a ceiling for predictions.

A sum can run past what the target allows: below zero, above a scale's top, or far above any
price when a row is extreme in several features at once. Natural limits follow from the kind of
target. Learned ones lie where they would have helped rows that were left out one at a time.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.response.links import IDENTITY, LOGIT, Link
from leastwise.engine.response.response import NO_LIMIT, Response

Limits = Literal["learned", "natural", "none"]

# A limit must save this many rows' average squared error, and this share of the total.
_ROWS_SAVED, _SHARE_SAVED = 10.0, 0.003
_PILED_SHARE = 0.02
# Undoing a transform magnifies a large sum, so predictions then stop this many times the target's
# range above its largest value. A trend may take them further.
_HEADROOM, _HEADROOM_WITH_TREND = 0.3, 3.0


@dataclass(frozen=True)
class Domain:
    """The values that a target can take."""

    least: float = -NO_LIMIT
    most: float = NO_LIMIT

    @classmethod
    def natural(cls, y: Floats) -> Self:
        """Take targets from 0 to 1 for shares, and others of 0 or more for counts or amounts."""
        if y.min() < 0:
            return cls()
        return cls(0.0, 1.0 if y.max() <= 1 else NO_LIMIT)

    def __or__(self, other: Self) -> Self:
        return type(self)(min(self.least, other.least), max(self.most, other.most))

    def __call__(self, values: Floats) -> Floats:
        """Move the values that lie outside to the nearest end. An export traces this."""
        if self.least > -NO_LIMIT:
            values = np.maximum(values, self.least)
        return np.minimum(values, self.most) if self.most < NO_LIMIT else values


UNLIMITED = Domain()


def limited_response(link: Link, sums: Floats, y: Floats, w: Floats, *, trend: bool) -> Response:
    """Learn a response and its limits, from the sums of fits that left each row out."""
    if link != IDENTITY:
        sums = sums.clip(*link.forward(np.array([y.min(), y.max()])))
    return with_limits(Response.learn(link, sums, y, w), sums, y, w, trend=trend)


def with_limits(response: Response, sums: Floats, y: Floats, w: Floats, *, trend: bool) -> Response:
    """Learn only the limits. The log odds keep within their own."""
    floor, ceiling = -NO_LIMIT, NO_LIMIT
    if response.link == LOGIT:
        return response
    if response.link != IDENTITY:
        ceiling = y.max() + np.ptp(y) * (_HEADROOM_WITH_TREND if trend else _HEADROOM)
    means, unit = response.mean(sums), np.abs(y).max() or 1.0
    # A trend may well pass the old extremes, unless rows pile up there as at a scale's end.
    if not trend or _is_piled(y, y.min()):
        floor = max(floor, -_ceiling(-means / unit, -y / unit, w) * unit)
    if not trend or _is_piled(y, y.max()):
        ceiling = min(ceiling, _ceiling(means / unit, y / unit, w) * unit)
    return replace(response, floor=float(floor), ceiling=float(ceiling))


def _is_piled(y: Floats, end: float) -> bool:
    return bool(np.count_nonzero(y == end) > 2 + _PILED_SHARE * len(y))


def _ceiling(predictions: Floats, y: Floats, w: Floats) -> float:
    """Find the ceiling that saves the most squared error, if that is clearly more than chance."""
    order = np.argsort(-predictions, kind="stable")[: max(1, len(y) // 2)]
    total, highest = w @ (y - predictions) ** 2, predictions[order[0]]
    top, y, w = predictions[order] - highest, y[order] - highest, w[order]
    capped = np.cumsum(w * y**2) - 2 * top * np.cumsum(w * y) + top**2 * np.cumsum(w)
    saved = np.cumsum(w * (y - top) ** 2) - capped
    needed = total * max(_ROWS_SAVED / len(predictions), _SHARE_SAVED) + 1e-9 * capped[-1]
    return float(predictions[order[saved.argmax()]]) if saved.max() > needed else np.inf
