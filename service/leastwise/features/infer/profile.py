"""Summaries of what columns hold, which stay small and merge alike however the rows are cut."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.dates import FORMATS, fitting_formats, is_period, looks_like_date
from leastwise.tables.cells.iso import USUAL_ISO
from leastwise.tables.cells.quantities import Form, form_of
from leastwise.tables.cells.spelling import PLACEHOLDERS, fold, is_amount

# A category with more levels than this is a feature only if the caller asks for it.
MAX_LEVELS = 1_000
# The same, for a method that shrinks levels, or where the rare ones are pooled.
MAX_SHRUNK_LEVELS = 20_000
# Whether numbers repeat is judged by this many of the smallest.
_SMALLEST = 100_000
# After this many different words with no period or quantity among them, none is looked for.
_WORDS_TRIED = 100
_WORKBOOK_TIMES = ("1899-12-31", "1900-0")


@dataclass(frozen=True)
class Words:
    """The text cells of one column."""

    count: int = 0
    placeholders: int = 0
    amounts: int = 0  # numbers that could not be read as such
    measures: int = 0  # those of them that end in a word, as 12 kg or 2 door
    dates: int = 0
    periods: int = 0  # such as 2023Q1, which may serve as dates or as levels
    quantities: int = 0  # such as 52K and 4:30, which may be among the amounts or dates too
    forms: frozenset[Form] = frozenset()  # of the quantities
    date_formats: frozenset[str] = frozenset(FORMATS)
    distinct: frozenset[str] = frozenset()  # cut short past MAX_SHRUNK_LEVELS
    spellings: frozenset[str] = frozenset()  # two of them, as they were written

    @property
    def filled(self) -> int:
        """The count of cells that do not stand for a missing number or date."""
        return self.count - self.placeholders

    def merge(self, other: "Words") -> "Words":
        full = len(self.distinct) > MAX_SHRUNK_LEVELS
        return Words(
            self.count + other.count,
            self.placeholders + other.placeholders,
            self.amounts + other.amounts,
            self.measures + other.measures,
            self.dates + other.dates,
            self.periods + other.periods,
            self.quantities + other.quantities,
            self.forms | other.forms,
            self.date_formats & other.date_formats,
            self.distinct if full else self.distinct | other.distinct,
            frozenset(sorted(self.spellings | other.spellings)[:2]),
        )


@dataclass(frozen=True)
class Profile:
    """The cells of all columns."""

    numbers: Indices  # how many cells of each column are numbers
    words: dict[int, Words] = field(default_factory=dict)
    smallest: dict[int, Floats] = field(default_factory=dict)  # of columns named like identifiers

    def merge(self, other: "Profile") -> "Profile":
        words = {
            column: self.words.get(column, Words()).merge(other.words.get(column, Words()))
            for column in self.words.keys() | other.words.keys()
        }
        smallest = {
            column: np.sort(np.concatenate([values, other.smallest[column]]))[:_SMALLEST]
            for column, values in self.smallest.items()
        }
        return Profile(self.numbers + other.numbers, words, smallest)


def profile_block(
    block: Block, *, suspects: Collection[int], dated: Collection[int], date_format: str | None
) -> Profile:
    """Profile a block. `suspects` may be identifiers, and `dated` columns need a date format."""
    numbers = np.full(block.numbers.shape[1], len(block))
    for column in block.gaps:
        numbers[column] -= np.count_nonzero(np.isnan(block.numbers[:, column]))
    words = {
        column: _words(text, date_format, find_format=column in dated and not date_format)
        for column, text in block.texts.items()
    }
    smallest = {column: np.sort(block.numbers[:, column])[:_SMALLEST] for column in suspects}
    return Profile(numbers, words, smallest)


def _words(text: Text, date_format: str | None, find_format: bool) -> Words:
    checkpoint()
    values = text.values
    if (
        values
        and not values[0].startswith(_WORKBOOK_TIMES)
        and all(map(USUAL_ISO.fullmatch, values))
    ):
        count, first = int(text.counts().sum()), text.values[: MAX_SHRUNK_LEVELS + 1]
        return Words(count, dates=count, distinct=frozenset(first))
    counts = text.counts().tolist()
    placeholders = amounts = measures = dated = periods = quantities = 0
    dates, distinct, forms = [], set[str](), set[Form]()
    for place, (value, count) in enumerate(zip(text.values, counts, strict=True)):
        folded = fold(value)
        if len(distinct) <= MAX_SHRUNK_LEVELS:
            distinct.add(folded)
        if folded in PLACEHOLDERS:
            placeholders += count
            continue
        if value.isalpha():
            continue
        worth_trying = place < _WORDS_TRIED or periods or quantities
        if looks_like_date(value, date_format):
            dated += count
            dates.append(value)
        elif worth_trying and is_period(value):
            periods += count
        elif is_amount(value):
            amounts += count
            measures += count * value[-1].isalpha()
        if worth_trying and (form := form_of(value)):
            quantities += count
            forms.add(form)
    formats = frozenset(fitting_formats(dates) if find_format else FORMATS)
    tallies = sum(counts), placeholders, amounts, measures, dated, periods, quantities
    spellings = frozenset(text.values[:2])
    return Words(*tallies, frozenset(forms), formats, frozenset(distinct), spellings)
