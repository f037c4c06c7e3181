"""Rows in memory, the same whatever they were read from: a cell is a number, text or missing."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.cells.iso import USUAL_ISO
from leastwise.tables.cells.spelling import (
    PERCENT,
    Mark,
    fold,
    missing_spellings,
    number_label,
    parse_number,
    read_amount,
    tidy,
)
from leastwise.tables.cells.units import BARE

_SORTED_QUICKLY = 10_000


@dataclass(frozen=True)
class Text:
    """The text cells of a column. Each code is a place in `values`, or -1 for any other cell."""

    values: list[str]
    codes: NDArray[np.int32]

    @staticmethod
    def of(cells: Iterable[str | None]) -> "Text":
        cells = cells if isinstance(cells, list) else list(cells)
        values = [value for value in dict.fromkeys(cells) if value is not None]
        places: dict[str | None, int] = dict(zip([None, *values], count(-1)))
        return Text(values, np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)))

    @staticmethod
    def absent(rows: int) -> "Text":
        return Text([], np.full(rows, -1, np.int32))

    @staticmethod
    def joined(parts: Sequence["Text"]) -> "Text":
        """Join the parts, one below the other."""
        places: dict[str, int] = {}
        codes = []
        for part in parts:
            own = [places.setdefault(value, len(places)) for value in part.values]
            same = own == list(range(len(own)))
            codes.append(part.codes if same else np.array([*own, -1], np.int32).take(part.codes))
        return Text(list(places), np.concatenate(codes))

    def spread(self, results: Sequence[float], otherwise: float) -> Floats:
        """Give each row the result that goes with its value."""
        return np.array([*results, otherwise], float)[self.codes]

    def counts(self, skip: Mask | None = None) -> Indices:
        codes = self.codes if skip is None else self.codes[~skip]
        return np.bincount(codes + 1, minlength=len(self.values) + 1)[1:]

    def at(self, row: int) -> str | None:
        return self.values[self.codes[row]] if self.codes[row] >= 0 else None

    def cut(self, start: int, stop: int) -> "Text":
        return replace(self, codes=self.codes[start:stop])


@dataclass(frozen=True)
class Labels(Text):
    """Every cell of a column as a code. The sets hold places in `values`."""

    typed: frozenset[int] = frozenset()  # came as numbers, so that only their value is known
    rounded: frozenset[int] = frozenset()  # floats too large to have kept all their digits


# For a column, the text that its numbers had before a reader converted them, if they had any.
Written = Callable[[int], Text | None]


@dataclass(frozen=True)
class Block:
    """A batch of a table. `numbers` spans every column, with NaN for text or a missing cell."""

    numbers: Floats
    texts: dict[int, Text] = field(default_factory=dict)
    finite: bool = False  # known to hold nothing but finite numbers
    currencies: dict[int, set[str]] = field(default_factory=dict)  # taken off a column's numbers
    written: Written | None = None
    unsettled: dict[int, Text] = field(default_factory=dict)  # text that `settle` found numbers in

    def __len__(self) -> int:
        return len(self.numbers)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides which batches to move or to spill."""
        return self.numbers.nbytes + sum(text.codes.nbytes for text in self.texts.values())

    @cached_property
    def gaps(self) -> frozenset[int]:
        """The columns in which some cell is not a finite number."""
        if self.finite:
            return frozenset()
        return frozenset(np.flatnonzero(~np.isfinite(self.numbers).all(axis=0)).tolist())

    def cut(self, start: int, stop: int) -> "Block":
        return replace(
            self,
            numbers=self.numbers[start:stop],
            texts={column: text.cut(start, stop) for column, text in self.texts.items()},
            written=self.written and partial(_cut_written, self.written, start, stop),
            unsettled={column: text.cut(start, stop) for column, text in self.unsettled.items()},
        )

    def emptied(self, rows: Sequence[int]) -> "Block":
        """Make a copy in which those of these rows that it has hold nothing."""
        gone = np.isin(np.arange(len(self)), rows)
        numbers = self.numbers.copy(order="F")
        numbers[gone] = np.nan
        texts = {c: Text(t.values, np.where(gone, -1, t.codes)) for c, t in self.texts.items()}
        return replace(self, numbers=numbers, texts=texts, finite=False)

    def labels(self, column: int) -> Labels:
        """Read a settled column as codes, each in its own text: 0117 is not 117, nor 3.10 3.1."""
        numbers, words = self.numbers[:, column], self.texts.get(column)
        codes = words.codes if words else np.full(len(numbers), -1, np.int32)
        unnamed = ~np.isnan(numbers)
        if not unnamed.any():
            return Labels(words.values if words else [], codes)
        places = {word: place for place, word in enumerate(words.values if words else ())}
        codes = codes.copy()

        def name(rows: Mask, labels: Iterable[str], which: Indices) -> list[int]:
            found = [places.setdefault(label, len(places)) for label in labels]
            codes[rows] = np.array(found, np.int32)[which]
            unnamed[rows] = False
            return found

        for source in (self.unsettled.get, self.written):
            if source and unnamed.any() and (text := source(column)):
                rows = unnamed & (text.codes >= 0)
                present = text.counts(~rows) > 0
                labels = (tidy(text.values[place]) for place in np.flatnonzero(present).tolist())
                name(rows, labels, (np.cumsum(present) - 1)[text.codes[rows]])
        distinct, which = _distinct(numbers[unnamed])
        typed = name(unnamed.copy(), map(number_label, distinct.tolist()), which)
        large = np.flatnonzero(np.isfinite(distinct) & (np.abs(distinct) >= LAST_EXACT)).tolist()
        return Labels(list(places), codes, frozenset(typed), frozenset(typed[at] for at in large))


def _distinct(numbers: Floats) -> tuple[Floats, Indices]:
    """Return the values in order, and each number's place. Dense whole numbers need no sort."""
    if len(numbers) > _SORTED_QUICKLY and np.ptp(numbers) < len(numbers):
        least = numbers.min()
        steps = (numbers - least).astype(np.intp)
        if (
            abs(least) < LAST_EXACT / 2
            and least % 1 == 0
            and np.array_equal(steps + least, numbers)
        ):
            present = np.bincount(steps) > 0
            return np.flatnonzero(present) + least, (present.cumsum() - 1)[steps]
    return np.unique(numbers, return_inverse=True)


def _cut_written(written: Written, start: int, stop: int, column: int) -> Text | None:
    text = written(column)
    return text and text.cut(start, stop)


@dataclass(frozen=True)
class Reading:
    """The decimal mark and the spellings of a missing value, which give text its meaning."""

    decimal: Mark = "point?"
    na: Sequence[str] = ()
    not_na: Sequence[str] = ()


def settle(block: Block, columns: frozenset[int], reading: Reading) -> Block:
    """Leave only words as text in `columns`: the rest becomes numbers or missing.

    Readers convert the numbers that they can convert quickly, and rely on this for the others.
    """
    if not block.texts and not reading.na:
        return block
    extra = [fold(tidy(spelling)) for spelling in reading.na]
    missing = missing_spellings(reading.not_na).union(extra)
    numbers, texts, currencies, unsettled = block.numbers, {}, {}, {}
    for column in columns.intersection(block.texts):
        checkpoint()
        found, words, currencies[column] = _sort_out(block.texts[column], missing, reading.decimal)
        if words.values:
            texts[column] = words
        if found is not None:
            unsettled[column] = block.texts[column]
            if PERCENT in currencies[column] and (np.abs(numbers[:, column]) > 1).any():
                currencies[column].add(BARE)
            numbers = numbers.copy(order="F") if numbers is block.numbers else numbers
            np.copyto(numbers[:, column], found, where=~np.isnan(found))
    sentinels = [parse_number(text, reading.decimal) or parse_number(text, ".") for text in extra]
    if math.inf in sentinels:  # a ratio to 0 has either sign
        sentinels.append(-math.inf)
    if any(sentinel is not None for sentinel in sentinels):
        numbers = np.where(np.isin(numbers, np.array(sentinels, float)), np.nan, numbers)
    return Block(numbers, texts, currencies=currencies, written=block.written, unsettled=unsettled)


def _sort_out(
    text: Text, missing: frozenset[str], mark: Mark
) -> tuple[Floats | None, Text, set[str]]:
    """Split text cells into numbers (None if there are none), words, and the currencies seen."""
    numbers: dict[int, float] = {}
    words: dict[str, int] = {}
    currencies: set[str] = set()
    codes = [-1] * (len(text.values) + 1)
    for place in np.flatnonzero(text.counts()).tolist():  # rows that were cut off leave values
        written = text.values[place]
        if written[4:5] == "-" and USUAL_ISO.fullmatch(written) and fold(written) not in missing:
            codes[place] = words.setdefault(written, len(words))  # for speed: times seldom repeat
            continue
        folded = fold(value := tidy(written))
        if folded in missing:
            continue
        number, currency = read_amount(value, mark)
        if number is None:
            word = folded if folded in ("true", "false") else value
            codes[place] = words.setdefault(word, len(words))
        else:
            numbers[place] = number
            currencies.add(currency or (BARE if abs(number) > 1 else ""))
    left = Text(list(words), np.array(codes, np.int32)[text.codes])
    if not numbers:
        return None, left, currencies
    found = text.spread([numbers.get(p, np.nan) for p in range(len(text.values))], np.nan)
    return found, left, currencies - ({""} if PERCENT in currencies else {"", BARE})
