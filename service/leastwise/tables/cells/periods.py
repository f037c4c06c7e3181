"""Quarters, halves, months, weeks and fiscal years, each of which stands for its first day."""

import re
from datetime import datetime

_YEAR = r"(?:FY ?)?(?P<year>(?:1[6-9]|2[01])\d\d)"
_SHORT_YEAR = r"(?:FY ?|['’])?(?P<year>\d\d)"
_GAP = r"(?:[-/.:_ ]|, | - )?"
# T and K are the quarter, and S the half, in many European languages.
_PART = r"(?P<unit>[QTKHSMW]|qtr|quarter|wk|week|kw|cw)\.? ?(?P<number>\d\d?)"
_SHORT_PART = r"(?P<unit>[QH])(?P<number>[1-4])"
_ORDINAL = r"(?P<number>[1-4])(?:st|nd|rd|th)? ?(?P<unit>[QTH]|qtr|quarter|half)"
_PATTERNS = [
    re.compile(_YEAR + _GAP + _PART, re.IGNORECASE),
    re.compile(_PART + _GAP + _YEAR, re.IGNORECASE),
    re.compile(_ORDINAL + _GAP + _YEAR, re.IGNORECASE),
    re.compile(_YEAR + "[-/ ]" + _ORDINAL, re.IGNORECASE),
    # With two digits for the year, only capitals count: 1q21 is a place on a chromosome.
    re.compile(_SHORT_PART + r"(?:[-/ ]|(?=\D))" + _SHORT_YEAR),
    re.compile(r"(?P<number>[1-4])(?P<unit>[QH]) ?" + _SHORT_YEAR),
    re.compile(_SHORT_YEAR + "[- ]?" + _SHORT_PART),
    re.compile(r"FY[- ]?'?(?P<year>(?:19|20)?\d\d)(?:[-/](?:\d\d){1,2})?"),
]
_MAY_BE_ONE = re.compile(r"(?=.*(?:[0-9]{4}|[QHF]))(?=.*[A-Za-z]).{4,20}").fullmatch
_MONTHS = {"q": 3, "t": 3, "k": 3, "qtr": 3, "quarter": 3, "h": 6, "s": 6, "half": 6, "m": 1}


def in_century(year: int, first_year: int) -> int:
    """Return the year with the same last two digits among the hundred from `first_year`."""
    return first_year + (year - first_year) % 100


def period_start(text: str, first_year: int) -> datetime | None:
    """Return a period's first day, or None if the text is no period.

    A fiscal year is taken for the calendar year that it names, which keeps order and spacing.
    """
    if not _MAY_BE_ONE(text):
        return None
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
    if not found:
        return None
    parts = {"unit": "m", "number": "1"} | found.groupdict()
    year, number = int(parts["year"]), int(parts["number"])
    year = year if year > 99 else in_century(year, first_year)
    try:
        if months := _MONTHS.get(parts["unit"].lower()):
            return datetime(year, months * (number - 1) + 1, 1)
        return datetime.fromisocalendar(year, number, 1)
    except ValueError:  # such as a fifth quarter
        return None
