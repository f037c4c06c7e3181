"""The time zones that typed columns name, and their offsets from UTC."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.tables.cells.dates import SECONDS_A_DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_000  # within the years 1 to 9999, which datetime holds


def find_zone(name: str) -> tzinfo | None:
    """Find a zone that is named, as in Arrow, Europe/Oslo or +05:30; or return None."""
    try:
        is_offset = name == "Z" or name.startswith(("+", "-"))
        return datetime.strptime(name, "%z").tzinfo if is_offset else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        return None


def offsets_in(zone: tzinfo, days: Floats) -> Floats:
    """Return the days by which the zone's clock is ahead of UTC at each instant, or NaN."""
    present = np.isfinite(days)
    if (fixed := zone.utcoffset(None)) is not None:
        return np.where(present, fixed.total_seconds() / SECONDS_A_DAY, np.nan)
    instants = days[present].clip(_FIRST_DAY, _LAST_DAY)
    # Each look-up is slow, so an instant is looked up only on a day when the clocks change.
    dates, which = np.unique(np.floor(instants), return_inverse=True)
    at_start, at_end = _look_up(zone, dates), _look_up(zone, dates + 1)
    found, changing = at_start[which], (at_start != at_end)[which]
    found[changing] = _look_up(zone, instants[changing])
    offsets = np.full(len(days), np.nan)
    offsets[present] = found
    return offsets


def _look_up(zone: tzinfo, days: Floats) -> Floats:
    # Days in float64 miss an instant by up to a microsecond, which could cross a change of clocks.
    seconds = np.round(days * SECONDS_A_DAY, 3).tolist()
    moments = ((_EPOCH + timedelta(seconds=second)).astimezone(zone) for second in seconds)
    return np.array([(own.utcoffset() or timedelta()) / timedelta(days=1) for own in moments])
