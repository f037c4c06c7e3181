"""From the cells of a block to the values that a model uses, or to the first cell that is wrong."""

import hashlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats, Mask
from leastwise.errors import InvalidData, counted, quoted
from leastwise.features.options import Missing
from leastwise.features.values import NumberLabel, Values
from leastwise.tables import table as tables
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.cells.dates import FORMATS, readings
from leastwise.tables.cells.spelling import (
    PLACEHOLDERS,
    fold,
    is_amount,
    is_number,
    number_label,
    reads_two_ways,
)
from leastwise.tables.formats.records import UnreadableCell, split_cells
from leastwise.tables.table import Table, check_unpacked

# From here on, float64 cannot tell one whole number from the next.
_LAST_EXACT = 2.0**53
_TRUTHS = {"true": 1.0, "false": 0.0}
_OTHER_USES = ", or name the column in `categorical` or `exclude`"


@dataclass(frozen=True)
class Plan:
    """Which of a table's columns serve as what. Features go by the model's names for them."""

    names: Sequence[str]
    numeric: Mapping[str, int] = field(default_factory=dict)  # numbers and dates
    categories: Mapping[str, int] = field(default_factory=dict)
    roles: Mapping[str, int] = field(default_factory=dict)  # those of `Roles`, and "target"
    dates: Mapping[int, str | None] = field(default_factory=dict)  # each one's format, if known
    days: frozenset[int] = frozenset()  # columns in which a number may stand for a date
    flags: frozenset[int] = frozenset()  # numeric columns in which a boolean is 1 or 0
    missing: Missing = "drop"

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.numeric)}

    @cached_property
    def used(self) -> frozenset[int]:
        return frozenset([*self.numeric.values(), *self.categories.values(), *self.roles.values()])


def role_values(table: Table, given: Mapping[str, Any]) -> dict[str, Floats]:
    """The roles that came as a value for each row rather than as the name of a column."""
    arrays = {} if table.y is None or "target" not in given else {"target": table.y}
    for role, cells in given.items():
        if role == "target" or isinstance(cells, str):
            continue
        if getattr(cells, "ndim", 1) != 1 or len(cells) != sum(table.sizes):
            raise InvalidData(
                f"`{role}` has {counted(len(cells), 'value')} for "
                f"{counted(sum(table.sizes), 'row')}. Send a flat list with one for each row."
            )
        try:
            numbers, text = split_cells(cells)
        except UnreadableCell as cell:
            raise InvalidData(f"Row {cell.row:,} of `{role}` holds {cell.what}.") from None
        block = settle(
            Block(numbers[:, None], {0: text} if text else {}), frozenset([0]), Reading()
        )
        cells = _Cells(block, Plan([role]))
        arrays[role] = cells.role(role, 0)
        cells.raise_first(0)
    return arrays


@dataclass(frozen=True, slots=True)
class Source:
    """A table's settled blocks, and how to read them."""

    table: Table
    blocks: Batches[Block]
    plan: Plan
    given: Mapping[str, Floats]  # the roles that came as a value for each row

    def must_cut(self, terms: int) -> bool:
        return self.table.streamed and max(self.table.sizes) > _most_rows(terms)

    def read(self, terms: int = 1) -> tuple[Batches[Values], list[int]]:
        """The batches and their sizes. Streamed ones are cut to stay small as `terms` terms."""
        table, blocks = self.table, self.blocks
        starts, sizes = table.starts, table.sizes
        if self.must_cut(terms):
            check_unpacked(8 * sum(sizes) * (terms - table.width), "As terms, the table")
            step = _most_rows(terms)
            cuts = [(b, at) for b, size in enumerate(sizes) for at in range(0, size, step)]
            blocks = Batches([blocks.loaders[b] for b, _ in cuts], blocks.runner).then(
                Block.cut, [at for _, at in cuts], [at + step for _, at in cuts]
            )
            starts = [starts[b] + at for b, at in cuts]
            sizes = [min(step, sizes[b] - at) for b, at in cuts]
        shares = [
            {role: values[start : start + size] for role, values in self.given.items()}
            for start, size in zip(starts, sizes, strict=True)
        ]
        return table.derive(blocks, partial(_read_block, plan=self.plan), starts, shares), sizes


def _most_rows(terms: int) -> int:
    return max(1, 2 * tables.PIECE_BYTES // (8 * terms))


def _read_block(block: Block, start: int, given: Mapping[str, Floats], *, plan: Plan) -> Values:
    """`given` holds the block's share of the roles that are not columns."""
    cells = _Cells(block, plan)
    numbers = _take(block.numbers, list(plan.numeric.values()))
    if (plan.dates or (plan.flags and block.texts)) and numbers.base is not None:
        numbers = numbers.copy(order="F")
    gaps: dict[str, Mask] = {}
    offsets: dict[str, Floats] = {}
    for place, (name, column) in enumerate(
        plan.numeric.items() if block.gaps or plan.dates else ()
    ):
        if column in plan.dates:
            numbers[:, place] = cells.days(column)
        elif column in plan.flags and column in block.texts:
            numbers[:, place] = cells.truths(column)
        elif column in block.gaps:
            cells.numbers(column, _OTHER_USES)
        else:
            continue
        gaps[name] = np.isnan(numbers[:, place])
    labels = {name: cells.labels(column) for name, column in plan.categories.items()}
    gaps |= {name: text.codes < 0 for name, text in labels.items()}
    gaps = {name: mask for name, mask in gaps.items() if np.count_nonzero(mask)}
    roles = {role: cells.role(role, column) for role, column in plan.roles.items()} | dict(given)
    lacking = {} if plan.missing == "impute" else dict(gaps)
    for role, array in roles.items():
        if (absent := np.isnan(array)).any():
            lacking[plan.names[plan.roles[role]] if role in plan.roles else role] = absent
    if plan.missing == "error":
        for name, mask in lacking.items():
            cells.flag(mask, name, "has no value. Fill it in, or set missing=drop.")
    cells.raise_first(start)
    priced = plan.used & block.currencies.keys() if block.currencies else ()
    currencies = {(plan.names[c], sign) for c in priced for sign in block.currencies[c]}
    impute = plan.missing == "impute"
    return Values(
        start, numbers, plan.places, labels, offsets, roles, gaps, lacking, impute, currencies
    )


def _take(numbers: Floats, columns: list[int]) -> Floats:
    """Without a copy where the columns lie side by side."""
    if columns and columns == list(range(columns[0], columns[0] + len(columns))):
        view = numbers[:, columns[0] : columns[0] + len(columns)]
        if view.flags.forc:
            return view
    return numbers[:, columns]


class _Cells:
    """Reads columns, and keeps what is wrong so that the earliest row is the one reported."""

    def __init__(self, block: Block, plan: Plan) -> None:
        self.block, self.plan = block, plan
        self.faults: list[tuple[int, str, str]] = []

    def flag(self, rows: Mask, name: str, fault: str) -> None:
        if rows.any():
            self.faults.append((int(rows.argmax()), name, fault))

    def raise_first(self, start: int) -> None:
        if self.faults:
            row, name, fault = min(self.faults, key=lambda found: found[0])
            raise InvalidData(f"Row {start + row + 1:,} of {quoted(name)} {fault}", columns=[name])

    def _first_word(self, column: int, wrong: Sequence[bool]) -> tuple[Mask, str]:
        text = self.block.texts[column]
        rows = text.spread(wrong, False) > 0
        return rows, text.at(int(rows.argmax())) or ""

    def numbers(self, column: int, way_out: str = "", allowed: Container[str] = ()) -> Floats:
        name, numbers = self.plan.names[column], self.block.numbers[:, column]
        self.flag(np.isinf(numbers), name, "is infinite. Correct the cell, or leave it empty.")
        if text := self.block.texts.get(column):
            rows, word = self._first_word(
                column, [fold(v) not in PLACEHOLDERS and v not in allowed for v in text.values]
            )
            if reads_two_ways(word):
                fault = "which can be read in two ways. Set `decimal` to '.' or ','"
            elif is_number(word):
                fault = f"which has another decimal mark than the rest. Set `decimal`{way_out}"
            elif is_amount(word):
                fault = f"which is more than a number. Take the units out of the cells{way_out}"
            else:
                fault = f"which is not a number. Correct the cell, list it in `na`{way_out}"
            self.flag(rows, name, f"is {quoted(word)}, {fault}.")
        return numbers

    def truths(self, column: int) -> Floats:
        text = self.block.texts[column]
        self.numbers(column, _OTHER_USES, _TRUTHS)
        truths = text.spread([_TRUTHS.get(value, np.nan) for value in text.values], np.nan)
        return np.fmax(self.block.numbers[:, column], truths)

    def days(self, column: int) -> Floats:
        name, numbers = self.plan.names[column], self.block.numbers[:, column]
        wrong = np.isinf(numbers) if column in self.plan.days else ~np.isnan(numbers)
        self.flag(wrong, name, "is a number where a date is needed. Write it as 2024-01-31.")
        if not (text := self.block.texts.get(column)):
            return numbers
        known = self.plan.dates[column]
        found = [readings(value, [known] if known else FORMATS) for value in text.values]
        pairs = zip(found, text.values, strict=True)
        rows, word = self._first_word(
            column, [len(days) != 1 and fold(value) not in PLACEHOLDERS for days, value in pairs]
        )
        fault = "is not a date like the others" if known else "is not a date in a known form"
        if not known and readings(word, FORMATS):
            fault = "could have its year, its day or its month first"
        self.flag(
            rows, name, f"is {quoted(word)}, which {fault}. Set `date_format`, as in %d/%m/%Y."
        )
        return np.fmax(numbers, text.spread([min(days, default=np.nan) for days in found], np.nan))

    def labels(self, column: int) -> Text:
        """Every cell as text, numbers included."""
        numbers = self.block.numbers[:, column]
        text = self.block.texts.get(column) or Text([], np.full(len(numbers), -1, np.int32))
        numeric = ~np.isnan(numbers)
        if not numeric.any():
            return text
        self.flag(
            np.isfinite(numbers) & (np.abs(numbers) >= _LAST_EXACT),
            self.plan.names[column],
            "has too many digits to be told from other levels. Put a letter before each code.",
        )
        distinct, places = np.unique(numbers[numeric], return_inverse=True)
        codes = text.codes.copy()
        codes[numeric] = places + len(text.values)
        labels = [NumberLabel(number_label(number)) for number in distinct.tolist()]
        return Text([*text.values, *labels], codes)

    def role(self, role: str, column: int) -> Floats:
        if role == "groups":
            numbers, text = self.block.numbers[:, column], self.block.texts.get(column)
            hashes = text.spread([_hash(v) for v in text.values], np.nan) if text else np.nan
            return np.fmax(numbers + 0.0, hashes)
        if role == "time" and column in self.plan.dates:
            return np.ascontiguousarray(self.days(column))
        numbers = np.ascontiguousarray(self.numbers(column, f", or choose another `{role}`"))
        if role == "weights":
            self.flag(numbers < 0, self.plan.names[column], "is negative. Weights are 0 or more.")
        return numbers


def _hash(label: str) -> float:
    """The same in every batch and process, unlike the built-in hash."""
    digest = hashlib.blake2b(fold(label).encode(errors="replace"), digest_size=8).digest()
    return float(int.from_bytes(digest))
