"""The cycles of a date, from its count of days since 1970-01-01."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from leastwise.engine.arrays import Floats, Indices

Cycle = Literal["season", "weekday", "hour", "day of month", "weekday of month"]

_THURSDAY = 3  # the weekday of day 0, counting from Monday
# Where each month starts in a leap year, so that a date has the same place in every year.
MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_MINUTES_A_DAY = 1_440
_LAST_DAY = 3e6  # past the year 9999


def _month_and_day(days: Floats) -> tuple[Indices, Floats]:
    """Both counted from 0."""
    dates = np.floor(np.nan_to_num(days).clip(-_LAST_DAY, _LAST_DAY)).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    day = np.where(np.isnan(days), np.nan, (dates - months).astype(float))
    return months.astype(np.int64) % 12, day


def season(days: Floats) -> Floats:
    month, day = _month_and_day(days)
    return MONTH_STARTS[month] + day


def weekday(days: Floats) -> Floats:
    return (np.floor(days) + _THURSDAY) % 7


def hour(days: Floats) -> Floats:
    """To the minute, since a day's fraction holds a clock time only to within rounding."""
    return np.floor(days % 1 * _MINUTES_A_DAY + 1e-3) / 60


def day_of_month(days: Floats) -> Floats:
    return _month_and_day(days)[1]


def weekday_of_month(days: Floats) -> Floats:
    """A code for days such as the fourth Thursday of November, by which holidays are fixed."""
    month, day = _month_and_day(days)
    return (month * 5 + day // 7) * 7 + weekday(days)


CYCLES: dict[Cycle, Callable[[Floats], Floats]] = {
    "season": season,
    "weekday": weekday,
    "hour": hour,
    "day of month": day_of_month,
    "weekday of month": weekday_of_month,
}
