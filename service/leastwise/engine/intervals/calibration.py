"""Prediction intervals from quantiles of standardised held-out errors.

A row's error is divided by spread·√(1/weight + variance of the fit), on the scale that the target
was fitted on. Quantiles of the results give an interval for any row (cross-conformal prediction,
Vovk 2015, with the normalised scores of Lei et al. 2018). The level then holds on average even
where the model of the spread is wrong.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, Keyed, LocalLines
from leastwise.engine.intervals.horizon import Horizon
from leastwise.engine.intervals.noise import PREDICTION, NoiseModel, learn_noise
from leastwise.engine.intervals.predictive import Predictive, has_distribution
from leastwise.engine.method import Fit, held_out_variance
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import Family
from leastwise.engine.response.links import IDENTITY, Link, restore_link
from leastwise.engine.results import HeldOut

# The log Bayes factor at which equal variance is clearly rejected.
_CLEAR_EVIDENCE = 5.0
# The z-score of a difference between the tails at which each gets a quantile of its own.
_CLEAR_SKEW = 2.0
_MOST_POOLED_SCORES = 4_000
# The fit's variance at a held-out row, over that row's noise: about its leverage.
_LOW_LEVERAGE = 0.1


@dataclass(frozen=True)
class Calibration:
    """The standardised held-out errors of a model, and the model of their spread."""

    scores: Floats  # sorted; their absolute values unless `is_skewed`
    is_skewed: bool = False
    noise: NoiseModel = field(default_factory=NoiseModel)
    link: Link = IDENTITY
    heeds_variance: bool = True  # False in models that 0.1.0 calibrated
    mse: float | None = None  # of the held-out rows, in the target's own units
    looks_forward: bool = False  # did its folds follow the rows' times?
    horizon: Horizon | None = None
    predictive: Predictive | None = None  # with which the errors are normal scores
    # For rows past the last date, where this one's held-out rows were random.
    later: "Calibration | None" = None

    @classmethod
    def of(cls, held_out: HeldOut, fit: Fit, design: Design) -> Self:
        """Calibrate on held-out rows. `fit` gives the variances where they have none."""
        found, horizon = _Errors.of(held_out, fit), None
        rows, errors = found.rows, found.errors
        time = None if found.ahead is None else rows.time
        noise = learn_noise(rows.x, found.centres, np.abs(errors), design, time)
        spreads = noise.at(rows.x, found.centres)
        # The noise was fitted to these very errors, so they look a little too small beside it.
        scores = errors / spreads * (1 + noise.df / max(len(errors), 1))
        if found.ahead is not None and len(errors):
            typical = float(np.mean(np.square(spreads)))
            horizon = Horizon.learn(rows, found.ahead, errors, typical, design)
        magnitudes = np.sort(np.abs(scores))
        # The way in which a few stretches of time were off says nothing of the next one.
        is_skewed = time is None and _is_skewed(scores, magnitudes)
        return cls(
            np.sort(scores) if is_skewed else magnitudes,
            is_skewed,
            noise,
            fit.form.link,
            mse=found.mse,
            looks_forward=found.ahead is not None,
            horizon=horizon,
            predictive=found.predictive,
        )

    def moved(self, old: Design, new: Design) -> Self:
        """Renumber the columns for a design to which an update has added some."""
        places = {name: column for column, name in enumerate(new.names)}
        columns = {c: places[name] for c, name in enumerate(old.names) if name in places}
        columns[PREDICTION] = PREDICTION
        kept = [curve for curve in self.noise.curves if curve.column in columns]
        curves = tuple(replace(curve, column=columns[curve.column]) for curve in kept)
        horizon = None
        if self.horizon and self.horizon.column in columns:
            horizon = replace(self.horizon, column=columns[self.horizon.column])
        later = self.later and self.later.moved(old, new)
        return replace(self, noise=replace(self.noise, curves=curves), horizon=horizon, later=later)

    def after(self, x: Floats) -> Self:
        """Move the last training time on to that of these rows."""
        horizon, later = self.horizon and self.horizon.after(x), self.later and self.later.after(x)
        return replace(self, horizon=horizon, later=later)

    def _scale(self, x: Floats, centres: Floats) -> Floats | float:
        spread = self.noise.at(x, centres)
        return np.sqrt(spread**2 + self.horizon.drift(x)) if self.horizon else spread

    def updated(self, held_out: HeldOut, fit: Fit, share: float) -> Self:
        """Pool in the errors of new rows, held out from `fit`, that are `share` of all the rows."""
        if not self.heeds_variance:
            held_out = replace(held_out, variance=np.zeros(len(held_out.rows)))
        found = _Errors.of(held_out, fit, self.predictive)
        if found.mse is None:
            return self
        new = found.errors / self._scale(found.rows.x, found.centres)
        new = np.sort(new if self.is_skewed else np.abs(new))
        size = min(len(self.scores) / (1 - share), len(new) / share, _MOST_POOLED_SCORES)
        pooled = [_thinned(self.scores, size * (1 - share)), _thinned(new, size * share)]
        mse = None if self.mse is None else (1 - share) * self.mse + share * found.mse
        return replace(self, scores=np.sort(np.concatenate(pooled)), mse=mse)

    @property
    def rejects_equal_variance(self) -> bool:
        return self.noise.evidence > _CLEAR_EVIDENCE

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
        rank = min(self._rank(level), len(scores))
        half = (np.sort(np.abs(scores)) if self.is_skewed else scores)[rank - 1]
        return -half, half

    def bounds(
        self, fit: Fit, x: Floats, weights: Floats | float, predictions: Floats, level: float
    ) -> Columns:
        centres = self.link.forward(predictions)
        if self.predictive:
            spread, of_sums = self._scale(x, centres), fit.variance(x)
            lower, upper = (
                self.predictive.quantiles(quantile * spread, predictions, weights, of_sums)
                for quantile in self._quantiles(level)
            )
            return {"lower": lower, "upper": upper}
        variance = fit.variance(x) if self.heeds_variance else 0.0
        scale = self._scale(x, centres) * np.sqrt(1 / weights + variance)
        if keyed := fit.facet(Keyed):
            scale = scale * keyed.noise_scale(x)
        lower, upper = (centres + quantile * scale for quantile in self._quantiles(level))
        return {"lower": self.link.inverse(lower), "upper": self.link.inverse(upper)}

    def record(self) -> Record:
        return {
            "scores": self.scores,
            "is_skewed": self.is_skewed,
            "spread": self.noise.record(),
            "transform": self.link.name,
            "heeds_variance": self.heeds_variance,
            "mse": self.mse,
            "looks_forward": self.looks_forward,
            "horizon": self.horizon and self.horizon.record(),
            "predictive": self.predictive and self.predictive.record(),
            "later": self.later and self.later.record(),
        }

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int, family: Family) -> Self:
        scores, is_skewed = stored.floats("scores", None), stored.flag("is_skewed")
        stored.require((np.diff(scores) >= 0).all(), "scores")
        stored.require(len(scores) > 2 if is_skewed else (scores >= 0).all(), "scores")
        predictive = None
        if stored.has("predictive"):
            predictive = Predictive.restore(stored.part("predictive"), family)
        later = None
        if stored.has("later"):
            stored.require(not stored.part("later").has("later"), "later")
            later = cls.restore(stored.part("later"), n_terms, family)
            stored.require(len(later.scores), "later")
        return cls(
            scores,
            is_skewed,
            NoiseModel.restore(stored.part("spread"), n_terms),
            restore_link(stored),
            stored.flag("heeds_variance"),
            stored.number("mse", 0) if stored.has("mse") else None,
            stored.has("looks_forward") and stored.flag("looks_forward"),
            Horizon.restore(stored.part("horizon"), n_terms) if stored.has("horizon") else None,
            predictive,
            later,
        )


@dataclass(frozen=True)
class _Errors:
    """The held-out rows that have an error."""

    rows: Rows
    centres: Floats  # their predictions, on the scale of the fit
    errors: Floats  # their standardised residuals on that scale
    ahead: Floats | None
    mse: float | None
    predictive: Predictive | None

    @classmethod
    def of(cls, held_out: HeldOut, fit: Fit, predictive: Predictive | None = None) -> Self:
        rows, predictions, ahead = held_out.rows, held_out.predictions, held_out.ahead
        variance, form = held_out_variance(fit, held_out), fit.form
        centres = form.link.forward(_as_for_new_rows(held_out, fit, variance))
        if has_distribution(form.family):
            predictive = predictive or Predictive.learn(form.family, rows, predictions, variance)
            errors = predictive.scores(rows, predictions, variance)
        else:
            errors = replace(held_out, variance=variance).errors(form.link)
        if not (known := np.isfinite(errors)).all():
            rows, predictions = rows.take(np.flatnonzero(known)), predictions[known]
            centres, errors = centres[known], errors[known]
            ahead = None if ahead is None else ahead[known]
        mse = float(rows.w @ (rows.y - predictions) ** 2 / rows.w.sum())
        return cls(rows, centres, errors, ahead, mse if math.isfinite(mse) else None, predictive)


def _as_for_new_rows(held_out: HeldOut, fit: Fit, variance: Floats) -> Floats:
    """Choose the predictions against which the noise is learned.

    Among rows with like features, the one left out with the largest error has the least prediction.
    A curve would learn that, and it says nothing of new rows, which all get the final fit's. So
    that is used, wherever a row has too little leverage to give its own error away.
    """
    rows = held_out.rows
    if held_out.ahead is not None or fit.facet(LocalLines):
        return held_out.predictions
    return np.where(rows.w * variance < _LOW_LEVERAGE, fit.predict(rows.x), held_out.predictions)


def _is_skewed(scores: Floats, sorted_magnitudes: Floats) -> bool:
    """Apply a sign test to the largest fifth of the errors, of which an interval is made."""
    count = len(scores) // 5
    if count < 4:
        return False
    largest = sorted_magnitudes[-count]
    above, below = np.count_nonzero(scores >= largest), np.count_nonzero(scores <= -largest)
    return bool(abs(above - below) > _CLEAR_SKEW * math.sqrt(above + below))


def _thinned(scores: Floats, size: float) -> Floats:
    """Pick about `size` evenly spaced order statistics."""
    count = min(round(size), len(scores))
    return scores[((np.arange(count) + 0.5) * len(scores) / max(count, 1)).astype(np.intp)]
