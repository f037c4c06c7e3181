"""Rows in memory, the same whatever they were read from: a cell is a number, text or missing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.tables.cells.spelling import (
    Mark,
    fold,
    missing_spellings,
    parse_number,
    split_currency,
    tidy,
)
from leastwise.work import checkpoint


@dataclass(frozen=True)
class Text:
    """The text cells of a column. Each code is a place in `values`, or -1 for any other cell."""

    values: list[str]
    codes: NDArray[np.int32]

    @staticmethod
    def of(cells: Iterable[str | None]) -> "Text":
        places: dict[str, int] = {}
        codes = [-1 if cell is None else places.setdefault(cell, len(places)) for cell in cells]
        return Text(list(places), np.array(codes, np.int32))

    def spread(self, results: Sequence[float], otherwise: float) -> Floats:
        """For each row, the result that goes with its value."""
        return np.array([*results, otherwise], float)[self.codes]

    def counts(self, skip: Mask | None = None) -> Indices:
        codes = self.codes if skip is None else self.codes[~skip]
        return np.bincount(codes + 1, minlength=len(self.values) + 1)[1:]

    def at(self, row: int) -> str | None:
        return self.values[self.codes[row]] if self.codes[row] >= 0 else None


@dataclass(frozen=True)
class Block:
    """`numbers` spans every column, and is NaN where a cell is text or missing."""

    numbers: Floats
    texts: dict[int, Text] = field(default_factory=dict)
    finite: bool = False  # known to hold nothing but finite numbers
    currencies: dict[int, set[str]] = field(default_factory=dict)  # taken off a column's numbers

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def gaps(self) -> frozenset[int]:
        """The columns in which some cell is not a finite number."""
        if self.finite:
            return frozenset()
        return frozenset(np.flatnonzero(~np.isfinite(self.numbers).all(axis=0)).tolist())

    def cut(self, start: int, stop: int) -> "Block":
        texts = {c: replace(text, codes=text.codes[start:stop]) for c, text in self.texts.items()}
        return replace(self, numbers=self.numbers[start:stop], texts=texts)


@dataclass(frozen=True)
class Reading:
    """What gives text its meaning."""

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
    numbers, texts, currencies = block.numbers, {}, {}
    for column in columns.intersection(block.texts):
        checkpoint()
        found, words, currencies[column] = _sort_out(block.texts[column], missing, reading.decimal)
        if words.values:
            texts[column] = words
        if found is not None:
            numbers = numbers.copy(order="F") if numbers is block.numbers else numbers
            np.copyto(numbers[:, column], found, where=~np.isnan(found))
    sentinels = [parse_number(text, reading.decimal) or parse_number(text, ".") for text in extra]
    if any(sentinel is not None for sentinel in sentinels):
        numbers = np.where(np.isin(numbers, np.array(sentinels, float)), np.nan, numbers)
    return Block(numbers, texts, currencies=currencies)


def _sort_out(
    text: Text, missing: frozenset[str], mark: Mark
) -> tuple[Floats | None, Text, set[str]]:
    """The numbers among text cells, if there are any; the words; and the numbers' currencies."""
    numbers: dict[int, float] = {}
    words: dict[str, int] = {}
    currencies: set[str] = set()
    codes = [-1] * (len(text.values) + 1)
    for place, value in enumerate(map(tidy, text.values)):
        folded = fold(value)
        if folded in missing:
            continue
        digits, currency = split_currency(value)
        if (number := parse_number(digits, mark)) is None:
            word = folded if folded in ("true", "false") else value
            codes[place] = words.setdefault(word, len(words))
        else:
            numbers[place] = number
            currencies.add(currency)
    left = Text(list(words), np.array(codes, np.int32)[text.codes])
    if not numbers:
        return None, left, currencies
    found = text.spread([numbers.get(p, np.nan) for p in range(len(text.values))], np.nan)
    return found, left, currencies - {""}
