"""A forecast as a model keeps it: tables over each series' horizons, and how well it has done."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.outlook import Outlook, outlook
from leastwise.engine.forecast.priors import EVERY_STEP, HORIZONS
from leastwise.engine.record import Recorded, RecordReader
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import Response

_MOST_SCORES = 500
# Errors from one origin move together, so quantiles are drawn to those of Student's t, which count
# as this many origins.
_PRIOR_ORIGINS, _PRIOR_DF, _PRIOR_SCALE = 16, 5, 0.86


@dataclass(frozen=True)
class Backtest(Recorded):
    """Forecasts from earlier dates, up to a cycle ahead, beside the naive ones of the same rows."""

    squares: float  # the weighted sum of squared errors
    naive_squares: float
    weight: float

    def __add__(self, other: "Backtest") -> "Backtest":
        return Backtest(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class ForecastTables(Recorded):
    """On the scale of the link, a series is at its trend for the horizon plus its season."""

    horizons: Floats  # in steps
    trends: Floats  # series × horizons
    seasons: Floats  # series × phases
    absolute: Floats  # series × horizons, as in `Outlook`
    relative: Floats
    scores: Floats  # the sizes of the backtest's standardised errors, in order
    origins: int  # from which they come
    backtest: Backtest

    @classmethod
    def of(cls, history: History, response: Response, *, is_tested: bool) -> Self:
        found, period = outlook(history, is_tested=is_tested), history.layout.period
        sums = _sums_with_means(found.by_phase, response, history)
        seasons = sums[:, min(period, EVERY_STEP) // 2]
        seasons = seasons - seasons.mean(axis=1, keepdims=True)
        trends = sums.mean(axis=2)
        # The season grows with the level, which the trend makes up for where it has every step.
        phases = ((history.ends[:, None] + HORIZONS[:EVERY_STEP]) % period).astype(np.intp)
        left = sums[:, :EVERY_STEP] - seasons[:, None]
        trends[:, :EVERY_STEP] = np.take_along_axis(left, phases[..., None], 2)[..., 0]
        absolute, relative = found.absolute[:, 0], found.relative[:, 0]
        scores, origins, backtest = _tested(history, found, response.link)
        return cls(HORIZONS, trends, seasons, absolute, relative, scores, origins, backtest)

    def interval(self, means: Floats, series: Indices, ahead: Floats, level: float) -> Floats:
        """Compute the lower and upper bounds about forecasts that are these many steps ahead."""
        place = np.interp(ahead, self.horizons, np.arange(len(self.horizons)))
        below = np.minimum(place.astype(np.intp), len(self.horizons) - 2)
        absolute, relative = (
            own[series, below] + (place - below) * (own[series, below + 1] - own[series, below])
            for own in (self.absolute, self.relative)
        )
        z = self._quantile(level) * np.array([[-1], [1]])
        return means * np.exp(np.arcsinh(z * relative)) + z * absolute

    def _quantile(self, level: float) -> float:
        """Estimate the size that this share of the standardised errors stay within."""
        prior = _PRIOR_SCALE * float(scipy.special.stdtrit(_PRIOR_DF, (1 + level) / 2))
        if not len(self.scores):
            return prior
        # The errors say little past their own largest, so there the prior's shape goes on.
        seen = min(level, 1 - 1 / min(2 * self.origins + 3, len(self.scores) + 2))
        tail = scipy.special.stdtrit(_PRIOR_DF, (1 + np.array([level, seen])) / 2)
        own = np.quantile(self.scores, seen) * (tail[0] / tail[1] if level > seen else 1)
        share = self.origins / (self.origins + _PRIOR_ORIGINS)
        return float(share * own + (1 - share) * prior)

    @classmethod
    def restore(cls, stored: RecordReader, history: History) -> Self:
        horizons, count = stored.positive("horizons", None), len(history.weights)
        stored.require(len(horizons) > 1 and (np.diff(horizons) > 0).all(), "horizons")
        trends, absolute, relative = (
            stored.floats(key, count, len(horizons)) for key in ("trends", "absolute", "relative")
        )
        seasons = stored.floats("seasons", count, history.layout.period)
        scores, part = stored.floats("scores", None), stored.part("backtest")
        stored.require(min(absolute.min(), relative.min(), scores.min(initial=0)) >= 0, "scores")
        backtest = Backtest(*(part.number(k, 0) for k in ("squares", "naive_squares", "weight")))
        origins = stored.count("origins")
        return cls(horizons, trends, seasons, absolute, relative, scores, origins, backtest)


def moved(link: Link, values: Floats, shifts: Floats | float) -> Floats:
    """Shift values on the scale of a link."""
    return link.inverse(link.forward(values) + shifts)


def _sums_with_means(means: Floats, response: Response, history: History) -> Floats:
    """Find the sums at which the response has these means, by a fixed point."""
    link = response.link
    if link == IDENTITY:
        return means
    least = 1e-3 * np.maximum(np.abs(history.adjusted).mean(axis=1), 1e-100)[:, None, None]

    def forward(values: Floats) -> Floats:
        return link.forward(values.clip(least, link.inverse(np.array(np.inf)) - 1e-3))

    wanted = sums = forward(means)
    for _ in range(3):
        sums = sums + wanted - forward(response.mean(sums))
    return sums


def _tested(history: History, found: Outlook, link: Link) -> tuple[Floats, int, Backtest]:
    """Compare the forecasts from earlier origins with what followed."""
    steps, period = history.weights.shape[1], history.layout.period
    series, origin, horizon = np.nonzero(found.backs[..., None] >= HORIZONS)
    ahead = HORIZONS.astype(np.intp)[horizon]
    step = steps - 1 - found.backs[series, origin] + ahead
    at, repeated = (series, origin, horizon), step + ahead // -period * period
    w, means = history.weights[series, step], found.means[at]
    spreads = found.absolute[at] + found.relative[at] * np.abs(means)
    is_known = (w > 0) & (spreads > 0)
    scores = np.sort(np.abs(history.adjusted[series, step] - means)[is_known] / spreads[is_known])
    scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), _MOST_SCORES)).astype(np.intp)]
    origins = np.count_nonzero(np.diff(found.backs) > 0)

    actual = history.actual
    forecasts = moved(link, means, history.others[series, step]), actual[series, repeated.clip(0)]
    w = w * (repeated >= 0) * history.is_seen[series, repeated.clip(0)]
    w *= ahead <= history.layout.horizon
    squares, naive = (float(w @ (actual[series, step] - own) ** 2) for own in forecasts)
    return scores, int(origins), Backtest(squares, naive, float(w.sum()))
