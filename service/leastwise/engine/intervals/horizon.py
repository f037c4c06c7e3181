"""How errors grow with the time from the last training row.

The share of the error that a whole stretch of time has in common is taken for a drifting level,
whose variance grows in proportion to that time (Harvey 1989, section 2.3).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.record import Recorded, RecordReader

# The least variance that is added over a time as long as the training rows span, in units of the
# noise's. Folds cannot see so far ahead, so they cannot show that nothing drifts.
_LEAST_GROWTH = 1.0
# An error counts as at most this many times the mean size.
_LARGEST_RATIO = 4.0


@dataclass(frozen=True)
class Horizon(Recorded):
    """A variance that grows in proportion to the time since the last training row."""

    column: int  # of x, holding the time
    last: float  # the time of the last training row
    rate: float

    @classmethod
    def learn(
        cls, rows: Rows, ahead: Floats, errors: Floats, noise: float, design: Design
    ) -> Self | None:
        """Learn the rate from the errors of rows, each `ahead` of its fold's training rows.

        `noise` is their mean variance, in the units that `drift` is to have.
        None if the time is not a feature, as new rows then do not say how far ahead they are.
        """
        assert rows.time is not None
        span = np.ptp(rows.time) + ahead.min()
        # A curve's date is by the local clock, which is within a day of the instant.
        slack = np.array([kind == "date" for kind in design.penalties] or False, float)
        is_time = (np.abs(rows.x - rows.time[:, None]) <= slack).all(axis=0)
        if not (is_time.any() and span > 0):
            return None
        drift = _drifting_share(errors, rows.time - ahead)
        # A fit lags behind a moving level, so even its first error has some drift. The lag grows
        # with the training rows' span, which for the folds was about half of the model's.
        rate = drift / ahead.mean() if ahead.any() else 0.0
        rate = max(rate, _LEAST_GROWTH / span)
        return cls(int(is_time.argmax()), float(rows.time.max()), float(rate * noise))

    def drift(self, x: Floats) -> Floats:
        """Compute the variance that is added at these rows, however quiet their own noise."""
        return self.rate * np.fmax(x[:, self.column] - self.last, 0)

    def after(self, x: Floats) -> Self:
        """Move the last training time on to that of these rows."""
        return replace(self, last=float(np.fmax.reduce(x[:, self.column], initial=self.last)))

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        return cls(stored.count("column", n_terms), stored.number("last"), stored.number("rate", 0))


def _drifting_share(errors: Floats, starts: Floats) -> float:
    """Estimate the correlation about zero of two errors in one fold, which `starts` tells apart."""
    most = _LARGEST_RATIO * np.abs(errors).mean()
    errors = errors.clip(-most, most) / most
    grain = 1e-6 * (np.ptp(starts) or 1.0)  # `starts` are differences, and so are rounded
    fold = np.unique(np.round((starts - starts.min()) / grain), return_inverse=True)[1]
    counts, sums, squares = (np.bincount(fold, values) for values in (None, errors, errors**2))
    covariance = (sums**2 - squares).sum() / (counts * (counts - 1)).sum()
    return float(np.nan_to_num(covariance / np.mean(errors**2)).clip(0, 1))
