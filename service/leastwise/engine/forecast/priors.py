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
HORIZONS = np.concatenate([np.arange(1.0, EVERY_STEP), np.round(EVERY_STEP * 1.4 ** np.arange(19))])

T = {
    "l0": 0.002,
    "l1": 4,
    "s0": 1e-3,
    "s1": 1,
    "d0": 1e-3,
    "d1": 0.3,
    "t0": 1.5,
    "t1": 20,
    "td": 80,
    "r0": 0.7,
    "r1": 15,
    "a0": 0.03,
    "a1": 2,
    "f0": 0.003,
    "f1": 300,
    "w0": 0.005,
    "w1": 0.3,
    "sm": 3,
    "sq": 1.5,
    "qmin": 0.003,
    "forget": 0.985,
    "temp": 0.5,
    "tn": 0.5,
    "vt": 0.35,
    "hub": 2.5,
    "aq": 0,
    "rq": 0,
    "lq": 1,
    "wq": 0,
    "pool": 0.7,
    "l1q": 0,
    "mean": 1,
    "tdq": 1,
    "dq": 1.5,
    "same": 0,
}
T |= {
    "l1": 6,
    "s0": 0.0001,
    "d0": 0.02,
    "d1": 1,
    "t0": 0.6,
    "td": 120,
    "r1": 5,
    "a0": 0.003,
    "f0": 0.0003,
    "f1": 100,
    "sm": 1.5,
    "temp": 1,
    "l1q": 1,
    "dq": 1,
    "vt": 0.5,
    "rec": 14,
    "recmin": 0.8,
    "ps": 0.82,
    "po": 24,
}
T |= {"doubt": 4}
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)


@dataclass(frozen=True, eq=False)
class Settings:
    """The model's matrices, with the settings along their last axis."""

    start: Floats  # the states' covariance before the first step
    shocks: Floats  # that of their change at each step
    decay: Floats  # the share that a step leaves of the slope, the drift and the deviation
    memory: float  # the share that it leaves of the weight of earlier errors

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
    return (np.sqrt(_PRIMES)[:, None] * np.arange(1, count + 1) + T.get("seed", 0)) % 1


@lru_cache(maxsize=8)
def settings_for(step: float, period: int, count: int) -> Settings:
    """Draw this many settings for series whose steps are `step` days long."""
    shares, quarters = iter(_even_sample(count)), float(np.clip(4 * step / YEAR, T["qmin"], 4))

    def drawn(least: float, most: float) -> Floats:
        return least * (most / least) ** next(shares)

    level = drawn(T["l0"] * quarters ** T["lq"], T["l1"] * max(quarters, 1 / 3) ** T["l1q"])
    unit, pace = 1 + level, quarters ** T["sq"]
    slope, drift = (
        drawn(T["s0"], T["s1"]) * unit * pace,
        drawn(T["d0"], T["d1"]) * unit * quarters ** T["dq"],
    )
    lives = (
        drawn(T["t0"], T["t1"]) / quarters,
        np.full(count, T["td"] / quarters ** T["tdq"]),
        drawn(T["r0"], T["r1"] * min(3 * quarters, 1) ** -T["rq"]),
    )
    decay, deviation = (
        np.exp(-1 / np.array(lives)),
        drawn(T["a0"], T["a1"] * min(3 * quarters, 1) ** -T["aq"]),
    )
    season = drawn(T["f0"], T["f1"])
    season_change = drawn(T["w0"] * quarters ** T["wq"], T["w1"]) * np.sqrt(season) / period
    shape = _season_shape(period, T["sm"] * next(shares)) * unit

    start, shocks = np.zeros((2, SEASON + period, SEASON + period, count))
    trend = np.arange(SEASON)
    start[trend, trend] = 1e6 * unit, slope, drift, deviation
    shocks[trend, trend] = level, slope, 0 * drift, deviation
    shocks[trend[1:], trend[1:]] *= 1 - decay**2
    start[SEASON:, SEASON:], shocks[SEASON:, SEASON:] = shape * season, shape * season_change
    return Settings(start, shocks, decay, T["forget"] ** quarters)


def _season_shape(period: int, smoothness: Floats) -> Floats:
    """Make correlations of a season that sums to 0, whose spectrum falls by these powers."""
    phases = np.arange(period)
    harmonics = np.minimum(phases, period - phases)[:, None]
    spectrum = (harmonics > 0) * np.maximum(harmonics, 1.0) ** -smoothness
    by_lag = np.fft.ifft(spectrum / np.maximum(spectrum.mean(axis=0), 1e-300), axis=0).real
    return by_lag[(phases[:, None] - phases) % period]
