"""Many dates at once, where all are in the usual form of ISO 8601."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.tables.cells.dates import SECONDS_A_DAY

_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ZONE = r"Z|[-+](?:[01][0-9]|2[0-3]):[0-5][0-9]"
USUAL_ISO = re.compile(rf"{_DAY}(?:{_TIME}(?:{_ZONE})?)?")
_DAY_LENGTH = len("2024-01-31")
# For fewer cells than this, reading each one is as quick.
_LEAST_CELLS = 20


@dataclass(frozen=True)
class IsoTimes:
    """The instants and the zones of a column's different texts."""

    days: Floats  # from 1970-01-01 to the instant
    offsets: Floats | None  # from UTC in days, or NaN. None if no cell names a zone
    has_naive: bool  # is there a time of day without a zone?


def iso_times(texts: Sequence[str]) -> IsoTimes | None:
    """Read the tidy texts at once, if every one is a valid date of the usual form."""
    if len(texts) < _LEAST_CELLS or not all(map(USUAL_ISO.fullmatch, texts)):
        return None
    cells = np.array(texts, "S")
    lengths = np.strings.str_len(cells)
    signs = np.strings.slice(cells, -len("+00:00"), -len("00:00"))
    with_offset = ((signs == b"+") | (signs == b"-")) & (lengths > _DAY_LENGTH)
    ends = lengths - len("+00:00") * with_offset - np.strings.endswith(cells, b"Z")
    try:
        clocks = np.strings.slice(cells, 0, ends).astype("datetime64[us]").astype(np.int64)
    except ValueError:  # such as a thirteenth month
        return None
    zoned, seconds = ends < lengths, np.zeros(len(cells), np.int64)
    if with_offset.any():
        zones = cells[with_offset]
        hours = np.strings.slice(zones, -5, -3).astype(np.int64)
        minutes = np.strings.slice(zones, -2, None).astype(np.int64)
        seconds[with_offset] = np.where(signs[with_offset] == b"-", -60, 60) * (
            60 * hours + minutes
        )
    return IsoTimes(
        (clocks - 1_000_000 * seconds) / 1e6 / SECONDS_A_DAY,
        np.where(zoned, seconds / SECONDS_A_DAY, np.nan) if zoned.any() else None,
        bool((~zoned & (lengths > _DAY_LENGTH)).any()),
    )


def packed_days(numbers: Floats) -> Floats:
    """Read numbers such as 20230131 as days since 1970. Any other number gives NaN."""
    days = np.full(len(numbers), np.nan)
    rows = np.flatnonzero((numbers >= 1e7) & (numbers < 3e7) & (numbers == np.floor(numbers)))
    packed = numbers[rows].astype(np.int64)
    year, month, day = packed // 10_000, packed // 100 % 100, packed % 100
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    is_real = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    days[rows[is_real]] = dates[is_real].astype(float)
    return days
