"""The structural model of a series, at many settings of its variances (Harvey 1989, chapter 2).

A series is the sum of a level that walks at random, a passing deviation (an autoregression), a
season that drifts, and noise. The level moves by a damped slope (Gardner and McKenzie 1985) and by
a lasting one. Variances are in units of the noise's. The settings are an even sample of their
prior, which is uniform in the logarithm of each range.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats
from leastwise.engine.forecast.layout import YEAR

# The states. The season's follow these, one for each phase.
LEVEL, SLOPE, DRIFT, DEVIATION, SEASON = range(5)

# Every step up to here is forecast, and then ever fewer.
EVERY_STEP = 24
HORIZONS: Floats = np.concatenate(
    [np.arange(1.0, EVERY_STEP), np.round(EVERY_STEP * 1.4 ** np.arange(19))]
)

# The ranges of the prior were tuned on series of the M1, M3 and Tourism competitions. Those of the
# level and the slopes are for quarterly steps, and scale with the step.
_LEVEL, _SLOPE, _DRIFT = (2e-3, 6.0), (1e-4, 1.0), (0.02, 1.0)
_SLOPE_LIFE, _DRIFT_LIFE = (0.6, 20.0), 120.0  # in quarters
_SEASON, _SEASON_CHANGE, _MOST_SMOOTHNESS = (3e-4, 100.0), (5e-3, 0.3), 1.5
# The deviation's variance, and its life in steps. Within a day, weather and the like make it large.
_DEVIATION, _HOURLY_DEVIATION = ((3e-3, 2.0), (0.7, 5.0)), ((3e-3, 200.0), (0.7, 50.0))
# The weight that a quarter leaves an error in the likelihood, and in the size of the noise.
_DISCOUNT, _NOISE_DISCOUNT = 0.985, 0.8
_QUARTERS = 0.003, 4.0  # shorter and longer steps have the priors of these
_UNKNOWN = 1e6  # the variance of a state of which nothing is known
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The model's matrices, with the settings along their last axis."""

    start: Floats  # the states' covariance before the first step
    shocks: Floats  # that of their change at each step
    decay: Floats  # the share that a step leaves of the slope, the drift and the deviation
    discounts: Floats  # the same for an error's weight in the likelihood, and in the noise

    @property
    def period(self) -> int:
        return len(self.start) - SEASON

    def advance(self, states: Floats) -> None:
        """Move states, which lie along the first axis, one step on."""
        states[SLOPE:SEASON] *= self.decay[:, None]
        states[LEVEL] += states[SLOPE]
        states[LEVEL] += states[DRIFT]

    def _loadings(self, steps: Floats) -> Floats:
        left = self.decay ** steps[:, None, None]
        slopes = (self.decay * (1 - left) / (1 - self.decay))[:, :2]
        return np.concatenate([np.ones_like(left[:, :1]), slopes, left[:, 2:]], axis=1)

    @cached_property
    def loadings(self) -> Floats:
        """What the next step's states add to each horizon, as horizons × states × settings."""
        return self._loadings(HORIZONS - 1)

    @cached_property
    def products(self) -> Floats:
        """The products of two loadings, as horizons × (states × states × settings)."""
        return (self.loadings[:, :, None] * self.loadings[:, None]).reshape(len(HORIZONS), -1)

    @cached_property
    def later_shocks(self) -> Floats:
        """The variance that the steps after the next add at each horizon, by the midpoint rule."""
        variances = np.einsum("iig->ig", self.shocks)
        squares = self._loadings((HORIZONS[1:] + HORIZONS[:-1] - 3) / 2) ** 2
        added = (squares * variances[:SEASON]).sum(axis=1) + variances[SEASON]
        return np.cumulative_sum(added * np.diff(HORIZONS)[:, None], axis=0, include_initial=True)


def _even_sample(count: int) -> Floats:
    """Spread points evenly over the unit cube, by a Kronecker sequence."""
    points: Floats = np.outer(np.sqrt(_PRIMES), np.arange(1.0, count + 1)) % 1.0
    return points


@lru_cache(maxsize=8)
def settings_for(step: float, period: int, count: int) -> StateSpace:
    """Draw this many settings for series whose steps are `step` days long."""
    shares, quarters = iter(_even_sample(count)), float(np.clip(4 * step / YEAR, *_QUARTERS))

    def drawn(least: float, most: float) -> Floats:
        return least * (most / least) ** next(shares)

    level = drawn(_LEVEL[0] * quarters, _LEVEL[1] * max(quarters, 1 / 3))
    unit, (sizes, lives) = 1 + level, _DEVIATION if step >= 1 else _HOURLY_DEVIATION
    slope, drift = drawn(*_SLOPE) * unit * quarters**1.5, drawn(*_DRIFT) * unit * quarters
    rates = (
        quarters / drawn(*_SLOPE_LIFE),
        np.full(count, quarters / _DRIFT_LIFE),
        1 / drawn(*lives),
    )
    decay, deviation, season = np.exp(-np.array(rates)), drawn(*sizes), drawn(*_SEASON)
    season_change = drawn(*_SEASON_CHANGE) * np.sqrt(season) / period
    shape = _season_shape(period, _MOST_SMOOTHNESS * next(shares)) * unit

    # The last setting is an exact line with a fixed season, which no range reaches.
    level[-1] = slope[-1] = deviation[-1] = season_change[-1] = 0
    drift[-1], season[-1], decay[1, -1] = _UNKNOWN, _UNKNOWN, 1 - 1e-9

    start, shocks = np.zeros((2, SEASON + period, SEASON + period, count))
    trend = np.arange(SEASON)
    start[trend, trend] = _UNKNOWN * unit, slope, drift, deviation
    shocks[trend, trend] = level, slope, 0 * drift, deviation
    shocks[trend[1:], trend[1:]] *= 1 - decay**2
    start[SEASON:, SEASON:], shocks[SEASON:, SEASON:] = shape * season, shape * season_change
    discounts = _DISCOUNT**quarters, _NOISE_DISCOUNT ** min(quarters, 1)
    return StateSpace(start, shocks, decay, np.array(discounts))


def _season_shape(period: int, smoothness: Floats) -> Floats:
    """Make correlations of a season that sums to 0, whose spectrum falls by these powers."""
    phases = np.arange(period)
    harmonics = np.minimum(phases, period - phases)[:, None]
    spectrum = (harmonics > 0) * np.maximum(harmonics, 1.0) ** -smoothness
    by_lag = np.fft.ifft(spectrum / np.maximum(spectrum.mean(axis=0), 1e-300), axis=0).real
    return by_lag[(phases[:, None] - phases) % period]
