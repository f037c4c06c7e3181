"""Prediction intervals from quantiles of standardised held-out errors.

A row's error is divided by spread·√(1/weight + variance of the fit), on the scale that the target
was fitted on. Quantiles of the results give an interval for any row (cross-conformal prediction,
Vovk 2015, with the normalised scores of Lei et al. 2018). The level then holds on average even
where the model of the spread is wrong.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self, cast, get_args

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.intervals.spread import Spread, learn_spread
from leastwise.engine.method import Columns, Fit
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import HeldOut
from leastwise.engine.transform import Transform, forward, inverse

# The log Bayes factor at which equal variance is clearly rejected.
_CLEAR_EVIDENCE = 5.0
# The z-score of a difference between the tails at which each gets a quantile of its own.
_CLEAR_SKEW = 2.0
_MOST_POOLED_SCORES = 4_000


@dataclass(frozen=True)
class Calibration:
    scores: Floats  # sorted; their absolute values unless `is_skewed`
    is_skewed: bool = False
    spread: Spread = field(default_factory=Spread)
    transform: Transform = "none"
    heeds_variance: bool = True  # False in models that 0.1.0 calibrated
    mse: float | None = None  # of the held-out rows, in the target's own units

    @classmethod
    def of(cls, held_out: HeldOut, fit: Fit, design: Design) -> Self:
        """`fit` gives the variances where `held_out` has none."""
        rows, centres, errors, mse = _errors(held_out, fit)
        spread = learn_spread(rows.x, centres, np.abs(errors), design)
        # The spread was fitted to these very errors, so they look a little too small beside it.
        optimism = 1 + spread.df / max(len(errors), 1)
        scores = np.sort(errors / spread.at(rows.x, centres) * optimism)
        is_skewed = _is_skewed(scores)
        scores = scores if is_skewed else np.sort(np.abs(scores))
        return cls(scores, is_skewed, spread, fit.transform, mse=mse)

    def updated(self, held_out: HeldOut, fit: Fit, share: float) -> Self:
        """With new rows, predicted by the earlier `fit`, that are `share` of all the rows."""
        if not self.heeds_variance:
            held_out = replace(held_out, variance=np.zeros(len(held_out.rows)))
        rows, centres, errors, mse = _errors(held_out, fit)
        if mse is None:
            return self
        new = errors / self.spread.at(rows.x, centres)
        new = np.sort(new if self.is_skewed else np.abs(new))
        size = min(len(self.scores) / (1 - share), len(new) / share, _MOST_POOLED_SCORES)
        pooled = [_thinned(self.scores, size * (1 - share)), _thinned(new, size * share)]
        mse = None if self.mse is None else (1 - share) * self.mse + share * mse
        return replace(self, scores=np.sort(np.concatenate(pooled)), mse=mse)

    @property
    def rejects_equal_variance(self) -> bool:
        return self.spread.evidence > _CLEAR_EVIDENCE

    def supports(self, level: float) -> bool:
        return self._rank(level) <= len(self.scores)

    def _rank(self, level: float) -> int:
        return max(1, math.ceil((len(self.scores) + 1) * level - 1e-9))

    def _quantiles(self, level: float) -> tuple[float, float]:
        scores = self.scores
        tail = (len(scores) + 1) * (1 - level) / 2
        if self.is_skewed and tail >= 1:  # Weibull's positions, which are right on average
            lower, fraction = int(tail) - 1, tail % 1
            low, high = scores[lower : lower + 2], scores[::-1][lower : lower + 2]
            return low[0] + fraction * (low[1] - low[0]), high[0] + fraction * (high[1] - high[0])
        half = (np.sort(np.abs(scores)) if self.is_skewed else scores)[self._rank(level) - 1]
        return -half, half

    def bounds(
        self, fit: Fit, x: Floats, weights: Floats | float, predictions: Floats, level: float
    ) -> Columns:
        centres = forward(self.transform, predictions)
        variance = fit.variance(x) if self.heeds_variance else 0.0
        scale = self.spread.at(x, centres) * np.sqrt(1 / weights + variance)
        lower, upper = (centres + quantile * scale for quantile in self._quantiles(level))
        return {"lower": inverse(self.transform, lower), "upper": inverse(self.transform, upper)}

    def record(self) -> Record:
        return {
            "scores": self.scores,
            "is_skewed": self.is_skewed,
            "spread": self.spread.record(),
            "transform": self.transform,
            "heeds_variance": self.heeds_variance,
            "mse": self.mse,
        }

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        scores, is_skewed = stored.floats("scores", None), stored.flag("is_skewed")
        stored.require((np.diff(scores) >= 0).all(), "scores")
        stored.require(len(scores) > 2 if is_skewed else (scores >= 0).all(), "scores")
        stored.require(stored.text("transform") in get_args(Transform), "transform")
        return cls(
            scores,
            is_skewed,
            Spread.restore(stored.part("spread"), n_terms),
            cast(Transform, stored.text("transform")),
            stored.flag("heeds_variance"),
            stored.number("mse", 0) if stored.has("mse") else None,
        )


def _errors(held_out: HeldOut, fit: Fit) -> tuple[Rows, Floats, Floats, float | None]:
    """The rows that have an error; their predictions and errors on the fitted scale, the errors
    as they would be at weight 1 from an exact fit; and the mean squared error."""
    rows, predictions, variance = held_out.rows, held_out.predictions, held_out.variance
    variance = fit.left_out_variance(rows) if variance is None else variance
    centres, weights = forward(fit.transform, predictions), rows.w
    errors = (forward(fit.transform, rows.y) - centres) / np.sqrt(1 / weights + variance)
    if not (known := np.isfinite(errors)).all():
        kept = np.flatnonzero(known)
        rows, predictions, weights = rows.take(kept), predictions[kept], weights[kept]
        centres, errors = centres[kept], errors[kept]
    mse = float(weights @ (rows.y - predictions) ** 2 / weights.sum())
    return rows, centres, errors, mse if math.isfinite(mse) else None


def _is_skewed(scores: Floats) -> bool:
    """A sign test on the largest fifth of the errors, which are what an interval is made of."""
    count = len(scores) // 5
    if count < 4:
        return False
    largest = np.partition(np.abs(scores), -count)[-count]
    above, below = np.count_nonzero(scores >= largest), np.count_nonzero(scores <= -largest)
    return bool(abs(above - below) > _CLEAR_SKEW * math.sqrt(above + below))


def _thinned(scores: Floats, size: float) -> Floats:
    """About `size` evenly spaced order statistics."""
    count = min(round(size), len(scores))
    return scores[((np.arange(count) + 0.5) * len(scores) / max(count, 1)).astype(np.intp)]
