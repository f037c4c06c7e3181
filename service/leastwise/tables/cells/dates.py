"""Dates written as text, counted in days since 1970-01-01."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from leastwise.core.work import checkpoint
from leastwise.tables.cells.periods import in_century, period_start

SECONDS_A_DAY = 86_400
# Two-digit years lie in the century from here, as in POSIX, unless a format ends in "from 1930".
USUAL_FIRST_YEAR = 1969
_CENTURY = re.compile(r"(?:^| )from ([1-9][0-9]{3})$")

# Whether a time of day says where on earth it is.
Zone = Literal["zoned", "naive"]

# Whatever separates the parts of a date is read as one space.
FORMATS = (
    "%Y %m %d",
    "%Y %m",
    "%m %Y",
    "%y %m %d",
    *(
        f"{order} {year}"
        for month in ("%m", "%b", "%B")
        for order in (f"%d {month}", f"{month} %d")
        for year in ("%Y", "%y")
    ),
    "%b %Y",
    "%B %Y",
    "%Y %b",
    "%Y %B",
    "%Y %b %d",
)

_SHORT_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_LONG_MONTH = r"(?:(?:jan|febr)uary|march|april|june|july|august|(?:septem|octo|novem|decem)ber)"
_MONTH = _SHORT_MONTH + r"[a-z]{0,6}\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},?\s"
_TIME = r"(?:,? |T)([01]?\d|2[0-4]):([0-5]\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
_SHAPE = re.compile(
    rf"""(?:{_WEEKDAY})?
         (?: \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}
           | (?:19|20)\d\d[-/](?:0\d|1[0-2]) | (?:0\d|1[0-2])/(?:19|20)\d\d
           | [12]\d{{3}}[-\ ]{_SHORT_MONTH}(?:[-\ ]\d\d?)? | [12]\d{{3}}\ {_LONG_MONTH}
           | {_SHORT_MONTH}-\d\d | \d\d?-{_SHORT_MONTH}
           | \d\d?\.?[-/\ ]{_MONTH}[-/,\ ]+\d{{2,4}} | {_MONTH}\ (?:\d\d?,?\ )?\d{{4}}
         ) (?:,?[T\ ]\d\d?:\d\d.{{0,24}})?""",
    re.VERBOSE | re.IGNORECASE,
)
# ISO 8601 without its separators, with the hour alone, or by weeks.
_TERSE_ISO = re.compile(
    r"[12]\d{3}(?:(?:-?[01]\d-?[0-3]\dT|[01]\d[0-3]\d[ _](?=\d\d:?\d\d))[0-2]\d[-+\d:.,Z]{0,24}"
    r"|-W[0-5]\d(?:-[1-7])?)"
)
_HAS_TIME = re.compile(r"\d:\d\d|\dT\d\d|^\d{8}[ _]\d")
_TIME_AT_END = re.compile(_TIME + "$", re.IGNORECASE)
_REDUNDANT = re.compile(rf"^{_WEEKDAY}| (?:UTC|GMT)$", re.IGNORECASE)
# As SAS and Stata write a date, 31JAN2024:09:30:00; and as Chinese, Japanese and Korean do.
_RUN_TOGETHER = re.compile(rf"^(\d\d?)({_SHORT_MONTH})(\d{{4}})(?:[: ](?=\d)|$)", re.IGNORECASE)
_EAST_ASIAN = re.compile(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(?:(\d\d?)[日일] ?)?")
_SEPARATORS = re.compile(r"[-/.,\s]+")


@lru_cache(maxsize=256)
def split_century(date_format: str | None) -> tuple[str | None, int | None]:
    """Split a format into its strftime codes and any first year that two digits can mean."""
    if date_format and (century := _CENTURY.search(date_format)):
        return date_format[: century.start()] or None, int(century[1])
    return date_format, None


def with_century(date_format: str | None, first_year: int | None) -> str | None:
    """Add this first year to the format, unless it has its own."""
    if first_year is None or split_century(date_format)[1]:
        return date_format
    return f"{date_format or ''} from {first_year}".lstrip()


def replayed_format(sent: str | None, trained: str | None) -> str | None:
    """Choose the format for new rows. One that is sent with them keeps the model's century."""
    return with_century(sent, split_century(trained)[1]) if sent else trained


def check_format(date_format: str) -> str:
    codes, first_year = split_century(date_format)
    try:
        if first_year and not codes:
            return date_format
        example = datetime(2001, 2, 3, tzinfo=UTC).strftime(codes or "")
        if datetime.strptime(example, codes or "").year == 2001 and not example.isdigit():
            return date_format
    except (ValueError, re.error):
        pass
    raise ValueError("use strftime codes with a year and separators, such as %d/%m/%Y")


def _with_separators(text: str) -> str:
    if not text[:1].isdigit():
        return text
    if parts := _EAST_ASIAN.match(text):
        date = "-".join(part.zfill(2) for part in parts.groups() if part)
    elif parts := _RUN_TOGETHER.match(text):
        date = "-".join(parts.groups())
    else:
        return text
    return f"{date} {text[parts.end() :]}".rstrip()


def looks_like_date(text: str, date_format: str | None = None) -> bool:
    return bool(
        _SHAPE.fullmatch(_with_separators(text))
        or (_TERSE_ISO.fullmatch(text) and _iso(text) is not None)
        or (date_format and not is_period(text) and readings(text, date_format))
    )


def is_period(text: str) -> bool:
    return period_start(text, USUAL_FIRST_YEAR) is not None


def _stated_offset(text: str, date_format: str | None) -> timedelta | None:
    with suppress(ValueError):
        if date_format and "%z" in date_format:
            return datetime.strptime(text, split_century(date_format)[0] or "").utcoffset()
    with suppress(ValueError):
        return datetime.fromisoformat(text).utcoffset()
    return timedelta() if text.upper().endswith((" UTC", " GMT")) else None


def zone_of(text: str, date_format: str | None = None) -> Zone | None:
    """Tell whether a time names a zone. A bare date goes with either kind, and gives None."""
    if _stated_offset(text, date_format) is not None:
        return "zoned"
    timed = _HAS_TIME.search(text) or (date_format and re.search("%[HIXc]", date_format))
    return "naive" if timed else None


def utc_offset(text: str, date_format: str | None = None) -> float:
    """Return the days by which the clock that the cell shows is ahead of UTC."""
    return (_stated_offset(text, date_format) or timedelta()).total_seconds() / SECONDS_A_DAY


def _days(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY


@lru_cache(maxsize=1 << 14)  # strptime is slow, and timestamps share their days
def _parse(text: str, codes: str, first_year: int | None) -> float | None:
    try:
        moment = datetime.strptime(text, codes)
        if first_year and "%y" in codes:
            moment = moment.replace(year=in_century(moment.year, first_year))
        return _days(moment)
    except ValueError:
        return None


def _read(text: str, codes: str, first_year: int | None = None) -> float | None:
    if len(text) > 100:
        return None
    if codes not in FORMATS and (day := _parse(text, codes, first_year)) is not None:
        return day
    text, seconds = _REDUNDANT.sub("", _with_separators(text)), 0.0
    if time := _TIME_AT_END.search(text):
        hour = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        seconds = 3600 * hour + 60 * int(time[2]) + float(time[3] or 0)
        text = text[: time.start()]
    day = _parse(_SEPARATORS.sub(" ", text), _SEPARATORS.sub(" ", codes), first_year)
    return None if day is None else (day * SECONDS_A_DAY + seconds) / SECONDS_A_DAY


def _iso(text: str) -> float | None:
    try:
        return _days(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None


def readings(text: str, date_format: str | None = None) -> set[float]:
    """Return every day that `text` can mean, in this format or else in any of FORMATS.

    ISO 8601 and periods such as 2023Q1 are understood unless the format says otherwise.
    """
    codes, first_year = split_century(date_format)
    if (day := _iso(text)) is not None and not (codes and codes.startswith("%Y-%d")):
        return {day}
    checkpoint()
    start = period_start(text, first_year or USUAL_FIRST_YEAR)
    formats = [codes] if codes else () if start else FORMATS
    days = {day for form in formats if (day := _read(text, form, first_year)) is not None}
    return days or ({_days(start)} if start else days)


def rival_formats(text: str) -> list[str]:
    """List a format for each day that the text can mean, the day first and then the month first."""
    separator = next((mark for mark in "/.-" if mark in text), " ")
    by_day: dict[float | None, str] = {}
    for codes in sorted(FORMATS, key=lambda codes: "dmbByY".index(codes[1])):
        by_day.setdefault(_read(text, codes), codes.replace(" ", separator))
    return [codes for day, codes in by_day.items() if day is not None]


def fitting_formats(texts: Iterable[str]) -> set[str]:
    """Find the formats that read all of these. A cell that is no date at all has no say."""
    formats = set(FORMATS)
    for text in texts:
        if _iso(text) is None:
            checkpoint()
            fitting = {form for form in formats if _read(text, form) is not None}
            if fitting or readings(text):
                formats = fitting
    return formats
