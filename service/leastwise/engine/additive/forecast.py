"""Continue a fitted trend past its last date.

The trend's last value is noisy, and its last slope more so. Each way of continuing it (an average
over a recent window, with or without a share of the recent slope) is tried from earlier dates, on
what the trend then did: rolling-origin evaluation (Tashman 2000) of a damped trend (Gardner and
McKenzie 1985). A slope is carried only if it clearly beats every level forecast. The windows
are averaged, by their errors, since choosing one rests on too few origins (Bates and Granger 1969).
"""

from collections.abc import Mapping

import numpy as np

from leastwise.engine.additive.bases import Basis
from leastwise.engine.arrays import Floats

_STEPS = 400  # even steps into which the span is cut
# Of the level, in steps. Shorter ones would flatter: a fitted trend has seen a little ahead.
_WINDOWS = np.array([10, 20, 40, 80])
_SLOPE_WINDOWS = np.array([40, 100, 400])
_SLOPE_SHARES = np.array([0.0, 0.5, 1.0])
_ORIGINS = np.arange(160, 381, 10)
_HORIZON = 100
_CLEARLY_BETTER = 0.7
_CLOCK_CORRELATION = 0.98  # of ranks
_LEAST_ROWS, _ROWS_COMPARED = 5, 1_000


def with_forecasts(
    curves: Mapping[Basis, Floats], weights: Mapping[Basis, Floats], x: Floats
) -> dict[Basis, Floats]:
    """Return each main effect's values, with those at the outer knots of trends forecast.

    A number that only ever rises with a date, such as a population, is a second clock. Its curve
    and the trend can be huge and cancel, so it is their sum that is forecast. The trend carries
    that, and the clock stays level.
    """
    curves = dict(curves)
    for trend in [basis for basis in curves if basis.kind == "trend" and basis.outer_knots]:
        of_clocks = np.zeros(trend.axis.slots)
        for basis in curves:
            if direction := _direction_in_time(basis, trend, x):
                inner = slice(basis.outer_knots, -1 - basis.outer_knots)
                values = curves[basis][inner]
                curves[basis] = np.append(
                    np.pad(values, basis.outer_knots, "edge"), curves[basis][-1]
                )
                # The same share of the rows lies before a date as before the clock's value then.
                shares = _shares_before(weights[basis][inner][::direction])
                times = _shares_before(weights[trend][:-1])
                of_clocks[:-1] += np.interp(times, shares, values[::direction])
        curves[trend] = _continued(trend, curves[trend] + of_clocks) - of_clocks
    return curves


def _direction_in_time(basis: Basis, trend: Basis, x: Floats) -> int:
    """Return 1 for a number that rises with the date, −1 for one that falls, and else 0."""
    if basis.kind != "curve" or basis.axis.cycle or not basis.outer_knots:
        return 0
    rows = slice(None, None, 1 + len(x) // _ROWS_COMPARED)
    pairs = np.array([basis.axis.values(x[rows]), trend.axis.values(x[rows])])
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < _LEAST_ROWS or not np.ptp(pairs, axis=1).all():
        return 0
    correlation = np.corrcoef([np.sort(values).searchsorted(values) for values in pairs])[0, 1]
    return int(np.sign(correlation)) if abs(correlation) > _CLOCK_CORRELATION else 0


def _shares_before(weights: Floats) -> Floats:
    return (np.cumsum(weights) - weights / 2) / (weights.sum() or 1.0)


def _continued(basis: Basis, values: Floats) -> Floats:
    outer, knots = basis.outer_knots, basis.axis.knots
    first, last = knots[outer], knots[-1 - outer]
    even = np.interp(np.linspace(first, last, _STEPS + 1), knots, values[:-1])
    even /= (unit := np.abs(even).max() or 1.0)
    step, values = (last - first) / _STEPS, values.copy()
    values[-1 - outer : -1] = _forecast(even, (knots[-outer:] - last) / step) * unit
    values[:outer] = _forecast(even[::-1], (first - knots[:outer]) / step) * unit
    return values


def _forecast(series: Floats, ahead: Floats) -> Floats:
    errors = np.zeros((len(_WINDOWS), len(_SLOPE_WINDOWS), len(_SLOPE_SHARES)))
    for origin in _ORIGINS:
        actual = series[origin + 1 : origin + 1 + _HORIZON]
        forecasts = _every_way(series[: origin + 1], np.arange(1.0, len(actual) + 1))
        errors += ((forecasts - actual) ** 2).sum(axis=-1)
    errors[..., 0] *= _CLEARLY_BETTER
    _, slope_window, share = np.unravel_index(errors.argmin(), errors.shape)
    own = errors[:, slope_window, share] + 1e-300
    weights = own.min() / own
    return np.average(_every_way(series, ahead)[:, slope_window, share], axis=0, weights=weights)


def _every_way(series: Floats, ahead: Floats) -> Floats:
    """Return forecasts as windows × slope windows × shares of the slope × steps ahead."""
    recent = series[::-1]
    levels = np.cumsum(recent)[_WINDOWS - 1] / _WINDOWS
    # Least-squares slopes over each window, from running sums.
    counts = np.minimum(_SLOPE_WINDOWS, len(series))
    moments = np.cumsum(recent * np.arange(len(recent)))[counts - 1]
    totals = np.cumsum(recent)[counts - 1]
    slopes = (totals * (counts - 1) / 2 - moments) / (counts * (counts**2 - 1) / 12)
    distances = ahead + (_WINDOWS[:, None] - 1) / 2  # from each window's middle
    drifts = np.outer(slopes, _SLOPE_SHARES)[None, :, :, None] * distances[:, None, None, :]
    return levels[:, None, None, None] + drifts
