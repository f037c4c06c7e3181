"""The season that a series borrows from the others of its table."""

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.forecast.history import History

# The prior variance of a series' multiple of the common season, about 1.
_LOADING_VARIANCE = 0.25


def borrowed_seasons(values: Floats, seen: Mask, history: History) -> Floats:
    """Estimate each series' season from the others, as series × phases.

    It is learned from the changes between steps, which have no level and hardly a trend. It fades
    as far as chance explains it, and a series takes as much of it as its own changes bear out.
    """
    count, period = len(values), history.layout.period
    known = seen[:, 1:] & seen[:, :-1]
    if period == 1 or np.count_nonzero(known.any(axis=1)) < 2:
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
