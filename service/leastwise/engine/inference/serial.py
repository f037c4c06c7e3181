"""Errors that are correlated in time: their test, and the covariance of Newey and West (1987).

Rows that share a time are summed first (Driscoll and Kraay 1998), so their order never matters.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np

from leastwise.core.errors import Fix, InvalidRequest, Note, counted
from leastwise.core.work import checkpoint, passing_memory, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats
from leastwise.engine.data.dataset import Dataset, split_positions
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.clusters import group_scores
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.regression import Regression
from leastwise.engine.linalg.problem import rounding_rss

# An autocorrelation is clear at this size, and this many standard errors from 0 (p < 0.005).
_CLEAR_SIZE, _CLEAR_ERRORS = 0.1, 2.81
# The bandwidth grows without bound as the autocorrelation nears 1.
_MOST_AUTOCORRELATION = 0.97
# Effects of time leave the periods no more than this share of the residuals' squares.
_ABSORBED_SHARE = 1e-12
# The scores of at most this many periods × terms are held at once.
_WINDOW_CELLS = 32 * BLOCK_CELLS


@dataclass(frozen=True)
class ResidualSeries:
    """The residuals in the order of time, or of the rows where they have none."""

    periods: Grouping
    autocorrelation: float  # at lag 1; NaN where the residuals are only rounding
    durbin_watson: float

    @classmethod
    def of(cls, regression: Regression, data: Dataset) -> Self:
        reserve(80.0 * data.count, "Putting the residuals in the order of time")
        batches = zip(*data.map(partial(_columns, regression)), strict=True)
        residuals, weights = map(np.concatenate, batches)
        periods = Grouping("time", np.arange(data.count), data.count)
        if data.is_timed:
            times = np.concatenate(list(data.map(attrgetter("time"))))
            distinct, codes = np.unique(times, return_inverse=True)
            periods = Grouping("time", codes, len(distinct))
        series = periods.weights(residuals) / np.sqrt(periods.weights(weights))
        squares, summary = series @ series, regression.whitening.fit.problem.summary
        if squares <= max(_ABSORBED_SHARE * regression.rss, rounding_rss(summary)):
            return cls(periods, np.nan, np.nan)
        steps = np.diff(series)
        return cls(
            periods, float(series[1:] @ series[:-1] / squares), float(steps @ steps / squares)
        )

    @property
    def is_autocorrelated(self) -> bool:
        return abs(self.autocorrelation) > max(_CLEAR_SIZE, _CLEAR_ERRORS / self.periods.size**0.5)

    def usual_lags(self) -> int:
        """Choose Andrews' (1991) bandwidth for an AR(1), and at least 4·(T/100)^(2/9)."""
        count = self.periods.size
        rho = min(np.fmax(abs(self.autocorrelation), 0), _MOST_AUTOCORRELATION)
        bandwidth = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)
        return math.floor(min(max(bandwidth, 4 * (count / 100) ** (2 / 9)), count / 2))

    def note(self, lags: int) -> Note:
        message = (
            f"The residuals are correlated in time (Durbin-Watson {self.durbin_watson:.2f}), so "
            f"the errors and tests are Newey-West's, with {counted(lags, 'lag')}. Series that "
            "trend or wander can still seem related by chance, so try their changes too. Send "
            "covariance=classic for the usual errors."
        )
        return Note(code="autocorrelated", message=message)


def _columns(regression: Regression, rows: Rows) -> tuple[Floats, Floats]:
    return regression.weighted_residuals(rows), rows.w


def newey_west(
    regression: Regression, data: Dataset, periods: Grouping, lags: int
) -> tuple[Covariance, list[Note]]:
    """Compute the covariance with Bartlett's weights, times n / (n − k).

    Those weights are how often two periods share a run of `lags` + 1, so the meat is the sum of
    the outer products of the runs' scores, and costs the same for any number of lags.
    """
    if lags >= periods.size:
        reason = f"must be less than the number of times, {periods.size:,}"
        raise InvalidRequest(f"`lags` {reason}.", errors=[(["lags"], reason)], fixes=[Fix("lags")])
    classic, whitening = regression.classic_covariance(), regression.whitening
    meat = np.zeros((whitening.rank, whitening.rank))
    step = max(_WINDOW_CELLS // len(classic.root), lags)
    for start in range(0, periods.size + lags, step):
        checkpoint()
        with passing_memory():
            stop = min(start + step, periods.size + lags)
            totals = _scores_between(regression, data, periods, start - lags - 1, stop).cumsum(0)
            runs = totals[lags + 1 :] - totals[: -lags - 1]
            meat += runs.T @ runs
    meat *= data.count / (whitening.df_residual or np.nan) / (lags + 1)
    notes, df = [], classic.df
    if periods.size < data.count:
        message = (
            f"Rows share times, so `hac` sums the rows of each of the {periods.size:,} times first "
            "(Driscoll-Kraay). That needs many times; with few, use `cluster`."
        )
        notes, df = [Note(code="shared_times", message=message)], min(df, periods.size - 1)
    elif not data.is_timed:
        message = "`hac` took the rows in the order sent. `time` can name a column to order them."
        notes = [Note(code="row_order", message=message)]
    return replace(classic, kind="hac", meat=meat, df=df), notes


def _scores_between(
    regression: Regression, data: Dataset, periods: Grouping, start: int, stop: int
) -> Floats:
    """Sum the scores of each period in a range, reading only the batches that have such rows."""
    rows = np.flatnonzero((periods.codes >= start) & (periods.codes < stop))
    if len(rows) < data.count:
        shares = split_positions(rows, data.counts)
        counts = list(map(len, shares))
        data = replace(data, batches=data.batches.then(Rows.take, shares), counts=counts)
    window = Grouping(periods.name, periods.codes[rows] - start, stop - start)
    return group_scores(regression, data, [window])[0]
