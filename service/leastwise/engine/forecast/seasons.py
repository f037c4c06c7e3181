"""The effects of the calendar that are known before a series is filtered."""

import numpy as np

from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.layout import Layout

# The prior variance of a series' multiple of the common season, about 1.
_LOADING_VARIANCE = 0.25
# The squared t-statistic from which working days have an effect, and the rows that it needs.
_CLEAR_EFFECT, _LEAST_MONTHS = 4.0, 30


def borrowed_seasons(values: Floats, seen: Mask, history: History) -> Floats:
    """Estimate each series' season from the others, as series × phases.

    It is learned from the changes between steps, which have no level and hardly a trend. It fades
    as far as chance explains it, and a series takes as much of it as its own changes bear out.
    """
    count, period = len(values), history.layout.period
    known = seen[:, 1:] & seen[:, :-1]
    if period == 1 or not history.layout.borrows or np.count_nonzero(known.any(axis=1)) < 2:
        return np.zeros((count, period))
    changes, lengths = np.diff(values) * known, known.sum(axis=1)
    variances = (changes**2).sum(axis=1) / np.maximum(lengths, 1)
    variances += np.median(variances[lengths > 0]) / 2 + 1e-300
    cells = (np.arange(count)[:, None] * period + history.phases[:, 1:]).ravel()
    weights, sums = (
        np.bincount(cells, own.ravel(), count * period).reshape(count, period) / variances[:, None]
        for own in (known, changes)
    )
    precisions = np.maximum(weights.sum(axis=0) - weights, 0) + 1e-9 * weights.max()
    common = (sums.sum(axis=0) - sums) / precisions
    common -= common.mean(axis=1, keepdims=True)
    chance = period / (precisions * common**2 + 1e-300).sum(axis=1, keepdims=True)
    common *= np.maximum(1 - chance, 0)
    prior = 1 / _LOADING_VARIANCE
    loadings = (np.vecdot(sums, common) + prior) / (np.vecdot(weights, common**2) + prior)
    seasons = common.cumsum(axis=1) * loadings[:, None]
    return seasons - seasons.mean(axis=1, keepdims=True)


def extra_workdays(layout: Layout, positions: Floats | Indices) -> Floats:
    """Count the days from Monday to Friday in each month, beyond five sevenths of its days."""
    months = np.datetime64(int(layout.origin // 1), "D").astype("M8[M]") + positions.astype(np.intp)
    first, following = months.astype("M8[D]"), (months + 1).astype("M8[D]")
    extra: Floats = np.busday_count(first, following) - (following - first).astype(float) * 5 / 7
    return extra


def workday_effects(values: Floats, seen: Mask, workdays: Floats, *, borrows: bool) -> Floats:
    """Estimate what one more working day adds to each monthly series (Bell and Hillmer 1983).

    Changes in the changes over a year have neither trend nor season. The series' common effect,
    and each one's departure from it, count as far as they are clear.
    """
    if values.shape[1] < _LEAST_MONTHS:
        return np.zeros(len(values))
    z, days = (
        np.diff(own[:, 12:] - own[:, :-12]) for own in (np.where(seen, values, np.nan), workdays)
    )
    known = ~np.isnan(z)
    z, days, counts = np.where(known, z, 0), days * known, known.sum(axis=1)
    sizes = np.vecdot(days, days) + 1e-9
    effects = np.vecdot(days, z) / sizes
    noise = ((z - effects[:, None] * days) ** 2).sum(axis=1) / np.maximum(counts - 1, 1)
    # Differences overlap, so they hold about half the information of as many separate rows.
    precisions = (counts + 13 >= _LEAST_MONTHS) * sizes / (2 * noise + 1e-30)

    def clear(effect: Floats, precision: Floats) -> Floats:
        return effect * np.maximum(1 - _CLEAR_EFFECT / (effect**2 * precision + 1e-300), 0)

    # No one series speaks for the rest.
    shares = np.minimum(precisions, np.median(precisions))
    common = clear(shares @ effects / (shares.sum() + 1e-300), shares.sum()) * borrows
    return common + clear(effects - common, precisions)
