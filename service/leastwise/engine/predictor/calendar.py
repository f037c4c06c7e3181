"""The cycles of a date, from its count of days since 1970-01-01 on the local clock.

Each is plain arithmetic, so that an export can trace it, and NaN gives NaN. Months follow the
Euclidean affine functions of Neri and Schneider (2023), in years that start on 1 March.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from leastwise.engine.arrays import Floats

Cycle = Literal[
    "season",
    "weekday",
    "hour",
    "day of month",
    "weekday of month",
    "days to month end",
    "workday of month",
]

# Where each month starts in a leap year, so that a date has the same place in every year.
MONTH_STARTS = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_THURSDAY = 3  # the weekday of day 0, counting from Monday
_MINUTES_A_DAY = 1_440
# Half a millisecond, since a count of days in float64 can fall just short of the full minute.
_SLACK = 0.5 / 86_400_000
_DAYS_BEFORE_1970 = 719_468  # from 1 March of the year 0
_DAYS_IN_4_YEARS, _DAYS_IN_400_YEARS = 1_461, 146_097


def _remainder(whole: Floats, divisor: int) -> Floats:
    """Compute `whole % divisor`, in a fraction of the time that numpy's own takes on floats."""
    return whole - divisor * np.floor(whole / divisor)


def _days_since_march(days: Floats) -> Floats:
    count = np.floor(days + _SLACK) + _DAYS_BEFORE_1970
    centuries = np.floor((4 * count + 3) / _DAYS_IN_400_YEARS)
    # With the leap days that centuries skip put back, every fourth year has one.
    julian = count + centuries - np.floor(centuries / 4)
    return np.floor(_remainder(4 * julian + 3, _DAYS_IN_4_YEARS) / 4)


def _month_and_day(days: Floats) -> tuple[Floats, Floats]:
    since_march = _days_since_march(days)
    months = np.floor((5 * since_march + 2) / 153)
    return _remainder(months + 2, 12), since_march - np.floor((153 * months + 2) / 5)


def month(days: Floats) -> Floats:
    """Compute the month, from 0 for January."""
    return _month_and_day(days)[0]


def day_of_month(days: Floats) -> Floats:
    """Compute the day of the month, from 0."""
    return _month_and_day(days)[1]


def season(days: Floats) -> Floats:
    """Compute the day's place in a leap year, from 0 to 365."""
    return _remainder(_days_since_march(days) + int(MONTH_STARTS[2]), 366)


def weekday(days: Floats) -> Floats:
    """Compute the day of the week, from 0 for Monday."""
    return _remainder(np.floor(days + _SLACK) + _THURSDAY, 7)


def hour(days: Floats) -> Floats:
    """Compute the time of day in hours, to the minute."""
    return _remainder(np.floor((days + _SLACK) * _MINUTES_A_DAY), _MINUTES_A_DAY) / 60


def whole_hours(days: Floats) -> Floats:
    """Compute the whole hours since 1970."""
    return np.floor((days + _SLACK) * 24)


def weekday_of_month(days: Floats) -> Floats:
    """Compute a code for days such as the fourth Thursday of November, which fix holidays."""
    months, day = _month_and_day(days)
    return (months * 5 + np.floor(day / 7)) * 7 + weekday(days)


def days_to_month_end(days: Floats) -> Floats:
    """Compute the days left in the month, from 0 on its last day to 7 for a week or more."""
    # Only in a month's last week is the day a week later among the first seven of a month.
    return _remainder(np.maximum(6 - day_of_month(days + 7), -1), 8)


def workday_of_month(days: Floats) -> Floats:
    """Compute 1 on a month's first day from Monday to Friday, 2 on its last, and else 0."""
    day, left, of_week = day_of_month(days), days_to_month_end(days), weekday(days)
    is_first = day <= np.where(of_week == 0, 2, 0)
    is_last = left <= np.where(of_week == 4, 2, 0)
    return np.where(of_week < 5, np.where(is_first, 1, np.where(is_last, 2, 0)), 0) + 0 * day


CYCLES: dict[Cycle, Callable[[Floats], Floats]] = {
    "season": season,
    "weekday": weekday,
    "hour": hour,
    "day of month": day_of_month,
    "weekday of month": weekday_of_month,
    "days to month end": days_to_month_end,
    "workday of month": workday_of_month,
}
