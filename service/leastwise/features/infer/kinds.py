"""The rules that tell numbers, categories, dates and identifiers apart, by their profiles."""

import re
from functools import partial
from typing import Literal

import numpy as np

from leastwise.core.batches import Batches
from leastwise.engine.arrays import Floats
from leastwise.features.infer.profile import MAX_LEVELS, Words
from leastwise.features.terms.base import Reads
from leastwise.tables.block import Block
from leastwise.tables.cells.quantities import Notation, notation_of
from leastwise.tables.cells.spelling import PLACEHOLDERS

# A short list of codes, such as 4, A and F or 5K and 10K, is no longer than this.
_FEW = 12
# Words recur among numbers if they fill this many cells, and this many for each number.
_LEAST_CODE_CELLS, _LEAST_CODE_SHARE = 3, 0.02
# Numbers are levels, beside a word that stands alone, if each fills this many cells on average.
_LEAST_REPEATS = 2
_LEAST_QUANTITY_SHARE = 0.9
# Codes such as 136A, N12 and K. I and O are left out, as they are slips for digits.
_CODE = re.compile(r"[0-9]+-?[A-HJ-NP-Z][A-Z]?|[A-HJ-NP-Z][A-Z]{0,2}-?[0-9]+|[A-HJ-NP-Z]")
_OTHER_LEVEL = re.compile(r"(?i:others?|misc\.?|various|mixed|multiple|unknown|unspecified)")
_PLAIN_WORDS = re.compile(r"\D{2,}")
_SLOT = re.compile(r"(?:1899-12-31 )?([01]?\d|2[0-4]):(\d[05])(?::00)?( ?[ap]\.?m\.?)?")
_LEAST_HOURS_OF_SLOTS = 6
# Under such a name, 300K is in kelvin and 0.5M is molar.
_NAMES_A_UNIT = re.compile(r"(?i)(?<![a-z])(temp(erature?)?|kelvin|cct|molar\w*|conc)(?![a-z])")

_ID_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|index|idx|key|#|no\.|nr\.?|obs|unnamed: [\d.]+"
    r"|objectid|level_0"
    r"|row[\W_]?(?:id|idx|index|names?|no|num|number)?|s(?:erial|l|r)?[\W_]*no\.?|__index_level_\d+__)"
    r"|.*[a-z](?:Id|ID)"
)
# These also head measurements, such as NO for nitric oxide, so the values must count the rows.
_COUNTER_LIKE = (
    r"(?i:(?:.*[\W_])?(?:no|nr|num|number|n°|nº|№|#)\.?|case|counter|entry|item|line|observation"
    r"|record|sample|seq(?:uence)?|serial|subject|\.\.\.\d+|rec|pk|_n_?|_c0|[a-z]*id|.*[\W_]idx"
    r"|num[eé]ro|número|nummer|lp\.?|№ ?п/п|номер|[序编編番]号|[序編]號|번호|순번)"
    r"|.*[a-z](?:No|Nr|Num|Number)"
)
_GROUP_LIKE = re.compile(r"(?i:(?:.*[\W_])?id|id[\W_].*)|.*[a-z](?:Id|ID)")
_POSTCODE_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:zip(?:[\W_]?code|5)?|post(?:al)?[\W_]?(?:code|nummer|nr)|plz|postleitzahl"
    r"|fips|code[\W_]postal|c[oó]digo[\W_]postal|pin[\W_]?code|邮编|邮政编码|郵便番号|우편번호))"
    r"|.*[a-z](?:Zip(?:[Cc]ode)?|Post(?:al)?[Cc]ode)"
)
_SUSPECT = re.compile(f"{_ID_LIKE.pattern}|{_COUNTER_LIKE}|{_POSTCODE_LIKE.pattern}")
_LONGEST_NAME = 100
# An identifier may have a few repeats, as where a row was entered twice.
_LEAST_DISTINCT_SHARE = 2 / 3
# A counter may have gaps, where rows were taken out.
_LEAST_COUNTED_SHARE = 0.8
# Fewer different values than this show nothing, unless they all differ.
_LEAST_ROWS = 4


def usual_kind(numbers: int, words: Words, *, periods_are_dates: bool = True) -> Reads:
    """Tell what most cells are. A few bad cells are then errors, and do not make a category."""
    levels = len(words.distinct)
    few = not numbers and are_few(words)
    if _are_quantities(numbers, words):
        return "category" if few or (not numbers and _are_slots(words)) else "number"
    repeated = 2 * levels <= words.count
    dates = words.dates + words.periods * (periods_are_dates or not repeated)
    others = words.filled - words.amounts - dates
    if dates > numbers + words.amounts and dates >= others:
        return "date"
    if few and words.measures == words.amounts:
        return "category"
    # Many numbers beside a few words, such as "below limit", are still a column of numbers.
    many = numbers > max(20, levels, words.count / 10)
    return "number" if many or numbers + words.amounts >= others else "category"


def _are_quantities(numbers: int, words: Words) -> bool:
    if not words.quantities or (words.dates and "workbook" not in words.forms):
        return False
    return numbers + words.quantities >= _LEAST_QUANTITY_SHARE * (numbers + words.filled)


def _are_slots(words: Words) -> bool:
    """Tell whether these are times on a timetable, each of which can have its own effect."""
    found = [_SLOT.fullmatch(word) for word in words.distinct - PLACEHOLDERS]
    if not all(found) or 2 * len(found) > words.count:
        return False
    slots = list(filter(None, found))
    on_quarters = all(int(slot[2]) % 15 == 0 for slot in slots)
    return on_quarters or len({slot[1] for slot in slots}) >= _LEAST_HOURS_OF_SLOTS


def notation_for(name: str, numbers: int, words: Words) -> Notation | None:
    """Tell how the text in a column of numbers is read, if it holds quantities."""
    if not _are_quantities(numbers, words):
        return None
    notation = notation_of(words.forms, mostly_numbers=numbers > words.quantities)
    return None if notation == "scaled" and _NAMES_A_UNIT.search(name) else notation


def are_codes(blocks: Batches[Block], column: int, words: Words, *, many: bool) -> bool:
    """Tell whether whole numbers among words are codes too, and not measurements with slips.

    With `many`, the method shrinks levels, so that a rare one costs little.
    """
    if not words.filled or words.measures or words.dates:
        return False
    numbers, spellings, count = set[float](), set[str](), 0
    for values, present, texts in blocks.map(partial(_cells, column=column)):
        numbers, spellings, count = numbers | values, spellings | texts, count + present
    if not count or not all(number.is_integer() for number in numbers):
        return False
    few, codes = len(numbers) <= _FEW, words.distinct - PLACEHOLDERS

    def is_level(word: str) -> bool:
        if word.lower() in PLACEHOLDERS or _CODE.fullmatch(word):
            return True
        return few and bool((_PLAIN_WORDS if many else _OTHER_LEVEL).fullmatch(word))

    if len(numbers) <= min(MAX_LEVELS, count / _LEAST_REPEATS) and all(map(is_level, spellings)):
        return True
    recurring = words.filled >= max(_LEAST_CODE_CELLS, _LEAST_CODE_SHARE * count)
    if not few:
        return many and recurring and len(codes) > _FEW
    if words.amounts or words.filled < 2:
        return False
    return len(codes) >= len(numbers) or (recurring and 2 * len(codes) <= words.filled)


def are_few(words: Words) -> bool:
    """Tell whether the words are a short list of levels that recur."""
    return 0 < len(words.distinct) <= min(_FEW, words.count / 2)


def _cells(block: Block, *, column: int) -> tuple[set[float], int, set[str]]:
    """Give enough of the different numbers to judge by, their count, and some of the words."""
    numbers = block.numbers[:, column]
    numbers = numbers[~np.isnan(numbers)]
    fractions = numbers[numbers != np.rint(numbers)][:1]
    different = {*np.unique(numbers)[: MAX_LEVELS + 1].tolist(), *fractions.tolist()}
    words = block.texts[column].values[:MAX_LEVELS] if column in block.texts else ()
    return different, len(numbers), set(words)


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID_LIKE.fullmatch(name[:_LONGEST_NAME]))


def is_named_like_a_postcode(name: str) -> bool:
    return bool(_POSTCODE_LIKE.fullmatch(name[:_LONGEST_NAME]))


def is_suspect(name: str) -> bool:
    """Tell whether a column is named like an identifier, a counter or a postcode."""
    return bool(_SUSPECT.fullmatch(name[:_LONGEST_NAME]))


def what_is_named(name: str, values: Floats, most_groups: int) -> Literal["rows", "groups"] | None:
    """Tell what a column identifies, by its smallest values, sorted. `name` may be empty."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None
    distinct = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    whole = bool((values == np.rint(values)).all())
    nearly_all = whole and distinct >= max(_LEAST_ROWS, _LEAST_DISTINCT_SHARE * len(values))
    if not name or is_named_like_an_id(name):
        if distinct == len(values) or nearly_all:
            return "rows"
        repeated = whole and 1 < distinct <= min(most_groups, len(values) / 2)
        return "groups" if repeated and _GROUP_LIKE.fullmatch(name[:_LONGEST_NAME]) else None
    counted = distinct >= _LEAST_COUNTED_SHARE * max(len(values), values[-1] - values[0] + 1)
    return "rows" if whole and counted and distinct >= _LEAST_ROWS else None
