"""Tell a few gross errors in the targets from a long tail.

In any long tail, the logarithms of the largest errors are spaced as those of the next largest
are. Their mean excesses then have an F ratio (Hill 1975), which gross errors far exceed.
"""

import numpy as np
import scipy

from leastwise.engine.arrays import Floats, Indices

# Gross errors are at most these rows and this share more, and never over a fifth of the rows.
_FEW, _FEW_SHARE = 3, 0.06
_LEAST_COMPARED, _MOST_COMPARED = 4, 60  # the next largest errors
_LEAST_INDEX = 0.1  # about a normal tail's. Tied errors would show none
# The chance of such an excess in a long tail, and the typical gross error over the largest other.
_SURE, _SUSPECT = (0.03, 4.0), (0.15, 3.0)
_UPPER, _RARE = 0.85, 3.0  # the quantile that measures a tail; log odds against passing its end
_PILED = 0.1  # the share of targets at 0 that makes them a class of their own


def suspects(y: Floats, predictions: Floats, w: Floats) -> Indices:
    """Find the rows that may be gross errors, by predictions that they may have pulled."""
    return _far(y, predictions, w, *_SUSPECT)


def far_errors(y: Floats, predictions: Floats, w: Floats) -> Indices:
    """Find the rows whose errors are clearly beyond the tail of the others'."""
    return _far(y, predictions, w, *_SURE)


def gross_errors(y: Floats, predictions: Floats, w: Floats) -> Indices:
    """Find the gross errors, by robust predictions.

    An amount must also be too far off by ratio, for a tail that is exponential in logarithms.
    """
    far, usual = far_errors(y, predictions, w), _usual(y)
    if not len(far) or y.min() < 0:
        return far
    shift = np.median(y[usual]) / 10
    ratios = np.log((y + shift) / (predictions.clip(0) + shift))
    middle, upper = np.quantile(ratios[np.setdiff1d(usual, far)], [0.5, _UPPER])
    end = (upper - middle) * (np.log(len(usual)) + _RARE) / np.log(0.5 / (1 - _UPPER))
    return far if np.median(np.abs(ratios[far] - middle)) > end else far[:0]


def _usual(y: Floats) -> Indices:
    """Leave out a pile of zeros, beside which every claim would look like an error."""
    return np.flatnonzero(y) if np.mean(y == 0) > _PILED else np.arange(len(y))


def _far(y: Floats, predictions: Floats, w: Floats, chance: float, ratio: float) -> Indices:
    """Find the few largest errors that are beyond the others' tail and outweigh them all."""
    rows = _usual(y)
    most = min(_FEW + int(_FEW_SHARE * len(rows)), len(rows) // 5)
    compared = int(np.clip(len(rows) // 4, _LEAST_COMPARED, _MOST_COMPARED))
    if not most or most + compared >= len(rows):
        return rows[:0]
    errors = (y - predictions)[rows]
    sizes = np.abs(errors - np.median(errors)) * np.sqrt(w[rows] / w[rows].max())
    sizes = np.maximum(sizes / np.abs(y).max(), 1e-12)  # less is rounding
    order, counts = np.argsort(-sizes, kind="stable"), np.arange(1, most + 1)
    logs, squares = np.log(sizes[order]), np.cumsum(sizes[order] ** 2)
    sums = np.append(0, logs.cumsum())
    excess = sums[counts] / counts - logs[counts]
    index = (sums[counts + compared] - sums[counts]) / compared - logs[counts + compared]
    chances = scipy.special.fdtrc(2 * counts, 2 * compared, excess / index.clip(_LEAST_INDEX))
    is_far = (logs[counts // 2] - logs[counts] > np.log(ratio)) & (chances < chance)
    is_far &= 2 * squares[counts - 1] > squares[-1]
    return rows[order[: counts[np.where(is_far, chances, 1).argmin()] * is_far.any()]]
