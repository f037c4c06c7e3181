"""Whether a column holds numbers, categories or dates, going by its profile."""

from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.features.infer.profile import Words
from leastwise.features.terms.base import Reads
from leastwise.tables.block import Block
from leastwise.tables.cells.dates import FORMATS, readings
from leastwise.tables.cells.spelling import PLACEHOLDERS, fold

# A short list of codes, such as 4, A and F or 0, 1 and 2+, has no more numbers than this.
_MOST_NUMBER_CODES = 12
# Its words fill at least this many cells, and this many for each cell with a number.
_LEAST_CODE_CELLS, _LEAST_CODE_SHARE = 3, 0.02


def usual_kind(numbers: int, words: Words) -> Reads:
    """What most cells are. A few bad cells are then errors, and do not make a category."""
    others = words.count - words.placeholders - words.amounts - words.dates
    if words.dates > numbers + words.amounts and words.dates >= others:
        return "date"
    levels = len(words.distinct)
    if not numbers and words.measures == words.amounts and 0 < levels <= min(12, words.count / 2):
        return "category"
    # Many numbers beside a few words, such as "below limit", are still a column of numbers.
    many = numbers > max(20, levels, words.count / 10)
    return "number" if many or numbers + words.amounts >= others else "category"


def are_codes(blocks: Batches[Block], column: int, words: Words, *, many: bool) -> bool:
    """Whether whole numbers among words are codes like them, and not measurements with slips.

    With `many`, there may be any number of codes.
    """
    codes, cells = words.distinct - PLACEHOLDERS, words.count - words.placeholders
    if cells < 2 or words.measures or words.dates:
        return False
    numbers, count, whole = set[float](), 0, True
    for first, present, all_whole in blocks.map(partial(_numbers_among_words, column=column)):
        numbers, count, whole = numbers | first, count + present, whole and all_whole
    if not (whole and count):
        return False
    recurring = cells >= max(_LEAST_CODE_CELLS, _LEAST_CODE_SHARE * count)
    if len(numbers) > _MOST_NUMBER_CODES:
        return many and recurring and len(codes) > _MOST_NUMBER_CODES
    return not words.amounts and (
        len(codes) >= len(numbers) or (recurring and 2 * len(codes) <= cells)
    )


def _numbers_among_words(block: Block, *, column: int) -> tuple[set[float], int, bool]:
    """The least few that differ, the count of all, and whether all are whole."""
    numbers = block.numbers[:, column]
    numbers = numbers[~np.isnan(numbers)]
    first = set(np.unique(numbers)[: _MOST_NUMBER_CODES + 1].tolist())
    return first, len(numbers), bool((numbers == np.rint(numbers)).all())


def are_plain_dates(block: Block, *, column: int) -> bool:
    texts = block.texts[column].values if column in block.texts else ()
    return all(len(readings(text, FORMATS)) == 1 or fold(text) in PLACEHOLDERS for text in texts)


def only_format(words: Words) -> str | None:
    """The one format that fits every cell. With none or several, each cell must be plain alone."""
    fitting = [form for form in FORMATS if form in words.date_formats]
    return fitting[0] if len(fitting) == 1 else None
