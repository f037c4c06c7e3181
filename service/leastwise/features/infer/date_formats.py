"""The format of a column's dates, and the century of their two-digit years."""

from datetime import date, timedelta
from functools import partial

from leastwise.core.batches import Batches
from leastwise.core.errors import Note, quoted
from leastwise.features.infer.profile import Words
from leastwise.tables.block import Block
from leastwise.tables.cells.dates import (
    FORMATS,
    USUAL_FIRST_YEAR,
    readings,
    split_century,
    with_century,
)
from leastwise.tables.cells.periods import in_century
from leastwise.tables.cells.spelling import PLACEHOLDERS, fold

# No table has dates in this century, so those that are read into it had two digits.
_PROBE_YEAR = 8_000
_EPOCH = date(1970, 1, 1)
_PROBE_DAY = (date(_PROBE_YEAR, 1, 1) - _EPOCH).days
# Dates may lie ahead, as where bonds mature, but on average by no more years than this.
_MOST_YEARS_AHEAD = 10
# A break of this many years shows where a column's years start and end.
_LEAST_BREAK = 10
# New rows may lie this many years beyond either end of the training rows.
_MARGIN = 20


def are_plain_dates(blocks: Batches[Block], column: int) -> bool:
    """Tell whether each cell can be only one day, though no one format may fit them all."""
    return all(blocks.map(partial(_are_plain, column=column)))


def _are_plain(block: Block, *, column: int) -> bool:
    texts = block.texts[column].values if column in block.texts else ()
    return all(len(readings(text)) == 1 or fold(text) in PLACEHOLDERS for text in texts)


def find_format(
    blocks: Batches[Block], column: int, name: str, words: Words, sent: str | None
) -> tuple[str | None, list[Note]]:
    """Give the format that was sent, or else the one that fits every cell, if there is just one."""
    fitting = words.date_formats
    found = sent or (next(iter(fitting)) if len(fitting) == 1 else None)
    may_be_short = "%y" in found if found else words.periods or len(fitting) < len(FORMATS)
    if not may_be_short or split_century(found)[1]:
        return found, []
    look = partial(_short_years, column=column, probe=with_century(found, _PROBE_YEAR))
    if not (short := set[int]().union(*blocks.map(look))):
        return found, []
    first, last = span_of(short, date.today().year)
    if first - _MARGIN >= USUAL_FIRST_YEAR and last + _MARGIN < USUAL_FIRST_YEAR + 100:
        return found, []
    message = (
        f"The two-digit years in {quoted(name)} were read as {first} to {last}; for another "
        f"century, set `date_format` as in '{with_century(found, first + 100)}'"
    )
    first_year = first - (99 - (last - first)) // 2
    return with_century(found, first_year), [Note(code="century", message=message)]


def _short_years(block: Block, *, column: int, probe: str | None) -> set[int]:
    texts = block.texts[column].values if column in block.texts else ()
    days = {int(day) for text in texts for day in readings(text, probe) if day >= _PROBE_DAY}
    years = {(_EPOCH + timedelta(min(day, _PROBE_DAY + 40_000))).year for day in days}
    return {year - _PROBE_YEAR for year in years if year < _PROBE_YEAR + 100}


def span_of(short: set[int], this_year: int) -> tuple[int, int]:
    """Give two-digit years a first and a last, as close together and as recent as can be."""
    years = sorted(short)
    earlier = [years[-1] - 100, *years]
    gap, start = max((year - before, year) for before, year in zip(earlier, years, strict=False))
    if gap < _LEAST_BREAK:  # they fill the century, as birthdays may
        full = [in_century(year, this_year - 99) for year in years]
        return min(full), max(full)
    length = 100 - gap
    first = in_century(start, this_year + _MOST_YEARS_AHEAD - length // 2 - 99)
    return first, first + length
