"""Forecasts of each series, and their errors from earlier origins (Tashman 2000).

The settings of the structural model, and the plain and logarithmic scales, are averaged by their
likelihoods. These are tempered, as no setting is the truth (Grünwald and van Ommen 2017).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from leastwise.core.work import borrowed, parallel
from leastwise.engine.arrays import Floats, Indices, Mask, spans
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.kalman import Filtered, filtered
from leastwise.engine.forecast.layout import MONTH
from leastwise.engine.forecast.priors import EVERY_STEP, HORIZONS, SEASON, StateSpace, settings_for
from leastwise.engine.forecast.seasons import borrowed_seasons, extra_workdays, workday_effects

# How many settings of the variances are filtered and averaged.
_SETTINGS, _FEW_SETTINGS = 128, 48
# Fewer settings are tried where the steps of series with gaps of their own are more than this.
_MOST_UNEVEN_STEPS = 30_000
_SERIES_AT_ONCE, _BYTES_A_SERIES = 24, 2e6
_ORIGINS = 8
_PILED_SHARE = 0.2  # of zeros, from which a series is intermittent
# The likelihood of n errors counts as that of √(n × this). A scale's evidence counts by a share.
_FULL_ERRORS, _SCALE_SHARE = 40, 0.5
_SHRINKAGE = 4.0  # a far rise counts by half where its square is this many times its variance


class Outlook(NamedTuple):
    """Forecasts as series × origins × horizons. The first origin is each series' end."""

    backs: Indices  # series × origins: the steps from each to that end
    means: Floats
    # A quantile z of the standardised errors is at mean·exp(asinh(z·relative)) + z·absolute.
    absolute: Floats
    relative: Floats
    # Series × horizons × phases: the means from the end, had each horizon each phase.
    by_phase: Floats


def outlook(history: History, *, is_tested: bool) -> Outlook:
    """Forecast every series from its end and, if they are to be tested, from earlier origins."""
    layout, seen = history.layout, history.is_seen
    lengths = seen.shape[1] - seen.argmax(axis=1)
    backs = _origins(lengths, layout.period) if is_tested else np.zeros((len(lengths), 1), np.intp)
    uneven = lengths[history.weights.max(axis=1) * lengths > history.weights.sum(axis=1) * 1.001]
    count = _SETTINGS if uneven.sum() < _MOST_UNEVEN_STEPS else _FEW_SETTINGS
    settings, scaled = settings_for(layout.step, layout.period, count), _Scaled.of(history)
    # Series of like length run together.
    order = np.argsort(lengths, kind="stable")
    groups = [order[own] for own in spans(len(order), _SERIES_AT_ONCE)]
    found = parallel(partial(_forecast, history, settings, scaled, lengths, backs), groups)
    return Outlook(
        backs, *(np.concatenate(own)[order.argsort()] for own in zip(*found, strict=True))
    )


def _origins(lengths: Indices, period: int) -> Indices:
    """Choose how far before its end each series is forecast from: 0, and then ever further.

    They keep to the last few cycles, as earlier ones have too few rows to speak for the end.
    """
    most = np.minimum(np.maximum(3 * period, lengths // 5), lengths // 2)
    most = np.maximum(np.minimum(most, lengths - min(period, 12) - 2), lengths // 5)
    backs = np.geomspace(np.clip(most / _ORIGINS, 1, 3), np.maximum(most, 1), _ORIGINS).round()
    return np.column_stack([0 * most, np.minimum(backs, most).T]).astype(np.intp)


@dataclass(frozen=True)
class _Scaled:
    """The series on both scales, as series × scales × …, less the calendar's known effects."""

    values: Floats
    seasons: Floats  # that they borrow, at each phase
    workdays: Floats  # the effect of one more in a month
    units: Floats  # of each series, on the plain scale
    is_positive: Mask

    @classmethod
    def of(cls, history: History) -> Self:
        seen, plain = history.is_seen, history.adjusted
        units = np.abs(plain).sum(axis=1) / seen.sum(axis=1)
        units[units == 0] = 1
        plain = plain / units[:, None]
        is_positive = ((plain > 1e-9) | ~seen).all(axis=1)
        values = np.stack([plain, np.log(np.where(seen & is_positive[:, None], plain, 1))], axis=1)
        layout = history.layout
        seasons, workdays = np.zeros((len(plain), 2, layout.period)), np.zeros((len(plain), 2))
        for scale, known in enumerate([seen, seen & is_positive[:, None]]):
            own = values[:, scale]
            if layout.step == MONTH and layout.period > 1:
                days = extra_workdays(layout, history.positions)
                workdays[:, scale] = workday_effects(own, known, days, borrows=layout.borrows)
                own -= workdays[:, [scale]] * days
            seasons[:, scale] = borrowed_seasons(own, known, history)
        values -= np.take_along_axis(seasons, history.phases[:, None], 2)
        return cls(values, seasons, workdays, units, is_positive)


def _forecast(
    history: History,
    settings: StateSpace,
    scaled: _Scaled,
    lengths: Indices,
    backs: Indices,
    series: Indices,
) -> list[Floats]:
    """Compute the fields of `Outlook`, but for the first, for some of the series."""
    lengths, backs, period = lengths[series], backs[series], settings.period
    # Each series is moved to start at step 0.
    steps = np.arange(history.weights.shape[1]) - lengths[:, None]
    steps %= steps.shape[1]
    w, plain = (own[series[:, None], steps] for own in (history.weights, history.adjusted))
    w = (w / (w.sum(axis=1) / (w > 0).sum(axis=1))[:, None]).round(9)
    z = np.take_along_axis(scaled.values[series], steps[:, None], 2)
    origins, starts, units = lengths[:, None] - backs, z[..., :1], scaled.units[series, None]
    # Rare sales among zeros are no outliers.
    is_robust = ((np.abs(plain) < 1e-9 * units) & (w > 0)).sum(axis=1) < _PILED_SHARE * lengths
    with borrowed(_BYTES_A_SERIES * len(series), "The forecast"):
        found = filtered(settings, z - starts, w, origins, is_robust)
        logs = np.log(np.where(scaled.is_positive[series, None] & (w > 0), plain / units, 1))
        weights, shares = _weights(
            found, _log_jacobians(logs, origins, settings), scaled.is_positive[series]
        )
        trends, seasons, variances = _moments(found, weights, settings)

    next_positions = (history.ends[series, None] + 1 - backs).astype(np.intp)
    phases = (next_positions[..., None] + np.arange(period)) % period
    seasons += np.take_along_axis(scaled.seasons[series, None], phases[:, :, None], 3)
    trends += starts[:, None]
    trends = _restrained(trends, variances, origins)
    if scaled.workdays.any():
        months = (next_positions[..., None] + np.arange(EVERY_STEP))[:, :, None]
        days = extra_workdays(history.layout, months)
        trends[..., :EVERY_STEP] += scaled.workdays[series, None, :, None] * days
    least = np.where(plain.min(axis=1) < 0, -np.inf, 0)[:, None, None]

    def averaged(sums: Floats, shares: Floats) -> Floats:
        plain, logs = np.maximum(sums[:, :, 0], least), np.minimum(sums[:, :, 1], 50)
        return units[..., None] * (shares[..., :1] * plain + shares[..., 1:] * np.exp(logs))

    means = averaged(trends + seasons[..., (HORIZONS.astype(np.intp) - 1) % period], shares)
    by_phase = np.take_along_axis(seasons[:, 0], phases[:, :1].argsort(), 2)
    grid = trends[:, 0].mT[..., None] + by_phase[:, None]
    absolute, relative = np.moveaxis(shares[..., None] * np.sqrt(variances), 2, 0)
    return [means, absolute * units[..., None], relative, averaged(grid, shares[:, :1])]


def _restrained(trends: Floats, variances: Floats, origins: Indices) -> Floats:
    """Shrink each far rise by its uncertainty, and end it after twice the length of the series."""
    far, near = np.s_[..., EVERY_STEP:], np.s_[..., EVERY_STEP - 1 : EVERY_STEP]
    rises = trends[far] - trends[near]
    damping = _SHRINKAGE * np.maximum(variances[far] - variances[near], 0) + 1e-300
    trends[far] -= rises * damping / (rises**2 + damping)
    reach = HORIZONS.searchsorted(np.maximum(2 * origins, EVERY_STEP))[..., None, None]
    return np.take_along_axis(trends, np.minimum(np.arange(len(HORIZONS)), reach), 3)


def _log_jacobians(logs: Floats, origins: Indices, settings: StateSpace) -> Floats:
    """Compute the term that makes the logarithms' likelihood one of the values, at each origin."""
    ages = origins[..., None] - 1 - np.arange(1, logs.shape[1])
    return -np.matvec((ages >= 0) * settings.discounts[0] ** np.abs(ages), logs[:, 1:])


def _weights(found: Filtered, log_jacobians: Floats, is_positive: Mask) -> tuple[Floats, Floats]:
    """Weigh the settings on each scale, and the scales."""
    logs = found.log_likelihoods.copy()
    logs[:, :, 1] += log_jacobians[..., None]
    logs *= np.sqrt(_FULL_ERRORS / np.maximum(found.counts, _FULL_ERRORS / 4))
    best = logs.max(axis=-1)
    totals = (weights := np.exp(logs - best[..., None])).sum(axis=-1)
    evidence = _SCALE_SHARE * (best + np.log(totals))
    evidence[~is_positive, :, 1] = -np.inf
    return weights / totals[..., None], scipy.special.softmax(evidence, axis=-1)


def _moments(found: Filtered, weights: Floats, settings: StateSpace) -> list[Floats]:
    """Average the settings: give the trend, the season and the variance of a forecast."""
    states, shape = found.states[..., :SEASON, :], (*weights.shape[:-1], -1)
    weighted, noise = states * weights[..., None, :], weights * found.noise
    trends = weighted.reshape(shape) @ settings.loadings.reshape(len(HORIZONS), -1).T
    seasons = np.matvec(found.states[..., SEASON:, :], weights)
    within = (found.covariances * noise[..., None, None, :]).reshape(shape) @ settings.products.T
    squares = (weighted[..., None, :] * states[..., None, :, :]).reshape(
        shape
    ) @ settings.products.T
    next_step = np.vecdot(noise, found.variances)
    later = within - within[..., :1] + noise @ settings.later_shocks.T + squares - trends**2
    return [trends, seasons, next_step[..., None] + np.maximum(later, 0)]
