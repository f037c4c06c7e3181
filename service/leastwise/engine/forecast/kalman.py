"""The Kalman filter, run for every setting and for many series side by side.

The gains follow from the weights of the steps alone (Harvey 1989, section 3.2), so series with the
same gaps share them, and a series without gaps shares those of any longer one.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.forecast.priors import DEVIATION, LEVEL, SEASON, StateSpace

_STEPS_AT_ONCE = 128
_OUTLIER = 2.5  # standard deviations


class _Gains(NamedTuple):
    gains: Floats  # steps × states × settings
    variances: Floats  # steps × settings: of the innovation, at a weight of 1
    covariances: Floats  # steps × states × states × settings, before the step, less the season


@dataclass(frozen=True)
class Filtered:
    """The filter's state at some origins. Arrays are series × origins × scales × … × settings."""

    states: Floats  # as predicted for the next step, whose phase is the season's first
    covariances: Floats  # of those before the season, in units of the noise
    variances: Floats  # of the next innovation, in units of the noise
    noise: Floats  # its variance
    counts: Floats  # of the innovations, of which older ones count for less
    log_likelihoods: Floats

    @classmethod
    def empty(cls, shape: tuple[int, ...], settings: StateSpace) -> "Filtered":
        states, count = settings.start.shape[1:]
        inner = (states,), (SEASON, SEASON), (), (), (), ()
        return cls(*(np.empty((*shape, *own, count)) for own in inner))


def _gains(settings: StateSpace, weights: Floats) -> _Gains:
    """Run the recursion of the covariances, which needs none of the values."""
    covariance, (states, count) = settings.start.copy(), settings.start.shape[1:]
    shapes = (states,), (), (SEASON, SEASON)
    found = _Gains(*(np.zeros((len(weights), *shape, count)) for shape in shapes))
    for step, weight in enumerate(weights.tolist()):
        season = SEASON + step % settings.period
        shared = covariance[LEVEL] + covariance[DEVIATION] + covariance[season]
        signal = shared[LEVEL] + shared[DEVIATION] + shared[season]
        found.variances[step], found.covariances[step] = signal + 1, covariance[:SEASON, :SEASON]
        if weight:
            found.gains[step] = gain = shared / (signal + 1 / weight)
            covariance -= gain[:, None] * shared
        settings.advance(covariance)
        settings.advance(covariance.swapaxes(0, 1))
        covariance += settings.shocks
    return found


class _EvenGains:
    """The gains of the longest series without gaps so far, which serve any shorter one."""

    def __init__(self, settings: StateSpace) -> None:
        self._settings, self._longest = settings, _gains(settings, np.ones(0))

    def up_to(self, steps: int) -> _Gains:
        if len((gains := self._longest).gains) < steps:
            gains = self._longest = _gains(self._settings, np.ones(steps - steps % -_STEPS_AT_ONCE))
        return gains


_even_gains = lru_cache(maxsize=3)(_EvenGains)


def filtered(
    settings: StateSpace, z: Floats, weights: Floats, origins: Indices, is_robust: Mask
) -> Filtered:
    """Filter series × scales × steps, each of which starts at step 0 with the value 0.

    `origins` has, for each series, the counts of steps after which it is to be forecast. The first
    is its length. Robust series are moved only so far by one outlier.
    """
    found, patterns = Filtered.empty((*origins.shape, z.shape[1]), settings), defaultdict(list)
    for series, own in enumerate(weights):
        own = own[: origins[series, 0]]
        patterns[b"" if (own == 1).all() else own.tobytes()].append(series)
    for pattern, members in patterns.items():
        checkpoint()
        steps = origins[members].max() + 1
        if pattern:
            w = np.append(np.frombuffer(pattern), 1)
            gains = _gains(settings, w)
        else:
            w, gains = np.ones(steps), _even_gains(settings).up_to(steps)
        own_found = _run(settings, gains, z[members], w, origins[members], is_robust[members])
        for whole, part in zip(vars(found).values(), own_found, strict=True):
            whole[members] = part
    return found


def _run(
    settings: StateSpace, gains: _Gains, z: Floats, w: Floats, origins: Indices, is_robust: Mask
) -> list[Floats]:
    """Filter series that share their gains, and return the fields of `Filtered`."""
    (count, scales, _), (width, many), period = z.shape, gains.gains.shape[1:], settings.period
    steps = np.arange(len(w))
    variances = gains.variances[steps] + (1 / np.where(w > 0, w, 1) - 1)[:, None]
    # Each innovation's share in the likelihood, and in the noise, which is judged by fewer. The
    # first value only sets the level.
    shares = (w > 0) * (steps > 0) * settings.discounts[:, None] ** (len(w) - steps)
    counts = np.cumulative_sum(shares, axis=1, include_initial=True).clip(1e-300)
    logs = np.cumulative_sum(shares[0, :, None] * np.log(variances), axis=0, include_initial=True)
    precisions, limits = shares[..., None] / variances, variances / counts[0, :-1, None]
    limit = np.repeat(np.where(is_robust, _OUTLIER**2, 1e100), scales)[:, None]

    values = np.pad(z.reshape(count * scales, -1), ((0, 0), (0, 1))).T[..., None]
    # After the states come two sums of squares: of the innovations, and of the moves.
    running, beyond = np.zeros((width + 2, count * scales, many)), np.zeros(1)
    states, squares, moves = running[:width], running[-2], running[-1]
    kept = np.empty((*origins.shape, width + 2, scales, many))
    wanted, is_settled = set(origins.ravel().tolist()), np.cumsum(w > 0) > period + 4
    for step in steps.tolist():
        if step in wanted:
            at = np.nonzero(origins == step)
            kept[at] = running.reshape(-1, count, scales, many).swapaxes(0, 1)[at[0]]
        if w[step]:
            season = states[SEASON + step % period]
            move = error = values[step] - states[LEVEL] - states[DEVIATION] - season
            if is_settled[step]:
                # Huber's ψ (Gelper, Fried and Croux 2010). A second outlier on the same side is
                # no longer taken for one: the series has moved.
                most = np.sqrt(squares * limits[step] * limit)
                clipped = np.minimum(np.maximum(error, -most), most)
                move = np.where(beyond * (excess := error - clipped) > 0, error, clipped)
                beyond = excess
            squares += error * error * precisions[0, step]
            moves += move * move * precisions[1, step]
            states += gains.gains[step][:, None] * move
        settings.advance(states)

    kept, (seen, recent) = kept.swapaxes(2, 3), counts[:, origins, None, None]
    phases = SEASON + (origins[..., None, None, None] + np.arange(period)[:, None]) % period
    kept[..., SEASON:width, :] = np.take_along_axis(kept, phases, 3)
    weight = settings.discounts[0] ** (origins[..., None, None] - len(w) - 1.0)
    deviances = seen * np.log(kept[..., -2, :] / seen + 1e-24) + logs[origins][:, :, None]
    ahead = gains.covariances[origins][:, :, None], gains.variances[origins][:, :, None]
    noise = kept[..., -1, :] / recent
    return [kept[..., :width, :], *ahead, noise, seen * weight, -deviances * weight / 2]
