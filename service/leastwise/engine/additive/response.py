"""From the sum of a model's parts to a prediction, and the choice of the target's transform.

A sum can run past what the target allows: below zero, above a scale's top, or far above any
price when a row is extreme in several features at once. Rows left out one at a time show where a
floor or a ceiling would have helped.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.response.transform import BackTransform, Transform, forward

NO_LIMIT = 1e300
# A limit must save this many rows' average squared error, and this share of the total.
_ROWS_SAVED, _SHARE_SAVED = 10.0, 0.003
_PILED_SHARE = 0.02
# Undoing a transform magnifies a large sum, so predictions then stop this many times the target's
# range above its largest value. A trend may take them further.
_HEADROOM, _HEADROOM_WITH_TREND = 0.3, 3.0
# A stronger transform must earn its place, since the plain model is the easiest to read.
_HANDICAP = 1.004
_EXACT = 1e-20  # a squared error, over the largest target's square, that is only rounding


@dataclass(frozen=True)
class Response:
    back: BackTransform
    floor: float
    ceiling: float

    @classmethod
    def learn(
        cls, transform: Transform, sums: Floats, y: Floats, w: Floats, *, trend: bool
    ) -> "Response":
        """`sums` are from fits that left each row out."""
        ceiling = NO_LIMIT
        if transform != "none":
            ceiling = y.max() + np.ptp(y) * (_HEADROOM_WITH_TREND if trend else _HEADROOM)
            sums = sums.clip(*forward(transform, np.array([y.min(), y.max()])))
        back = BackTransform.learn(transform, sums, y, w)
        means, unit = back.mean(sums), np.abs(y).max() or 1.0
        floor = -NO_LIMIT
        # A trend may well pass the old extremes, unless rows pile up there as at a scale's end.
        if not trend or _is_piled(y, y.min()):
            floor = max(floor, -_ceiling(-means / unit, -y / unit, w) * unit)
        if not trend or _is_piled(y, y.max()):
            ceiling = min(ceiling, _ceiling(means / unit, y / unit, w) * unit)
        return cls(back, float(floor), float(ceiling))

    def __call__(self, sums: Floats) -> Floats:
        return np.minimum(np.maximum(self.back.mean(sums), self.floor), self.ceiling)


def _is_piled(y: Floats, end: float) -> bool:
    return bool(np.count_nonzero(y == end) > 2 + _PILED_SHARE * len(y))


def _ceiling(predictions: Floats, y: Floats, w: Floats) -> float:
    """The one that saves the most squared error, if that is clearly more than chance."""
    order = np.argsort(-predictions, kind="stable")[: max(1, len(y) // 2)]
    total = w @ (y - predictions) ** 2
    top, y, w = (
        predictions[order] - predictions[order[0]],
        y[order] - predictions[order[0]],
        w[order],
    )
    capped = np.cumsum(w * y**2) - 2 * top * np.cumsum(w * y) + top**2 * np.cumsum(w)
    saved = np.cumsum(w * (y - top) ** 2) - capped
    needed = total * max(_ROWS_SAVED / len(predictions), _SHARE_SAVED) + 1e-9 * capped[-1]
    return float(predictions[order[saved.argmax()]]) if saved.max() > needed else np.inf


def best_response(
    transforms: Sequence[Transform], sums: Floats, y: Floats, w: Floats, *, trend: bool
) -> tuple[int, Response]:
    """Of the transforms, each with a row of `sums`, the one with the least error in y's units."""
    responses = [
        Response.learn(t, z, y, w, trend=trend) for t, z in zip(transforms, sums, strict=True)
    ]
    unit = np.abs(y).max() or 1.0
    errors = np.array([w @ ((y - r(z)) / unit) ** 2 for r, z in zip(responses, sums, strict=True)])
    best = int(np.argmin((errors + _EXACT * w.sum()) * _HANDICAP ** np.arange(len(errors))))
    return best, responses[best]
