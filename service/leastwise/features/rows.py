"""From the cells of a block to the values that a model uses, or to the first cell that is wrong."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.errors import InvalidData, counted, quoted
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
from leastwise.tables.table import Table

# From here on, float64 cannot tell one whole number from the next.
_LAST_EXACT = 2.0**53


@dataclass(frozen=True)
class Plan:
    """Which of a table's columns serve as what."""

    names: Sequence[str]
    features: list[int]
    categories: frozenset[int]
    dates: Mapping[int, str | None]  # column: its format, if that is known
    days: frozenset[int]  # columns in which a number may stand for a date
    roles: Mapping[str, int]  # "target", "weights", "groups" and "truth", where they are columns
    refuse_missing: bool


@dataclass(frozen=True)
class Rows:
    start: int  # how many rows of the table come before these
    values: Floats  # the features that are not categories
    labels: dict[int, Text]  # the categories, by their place among the features
    roles: dict[str, Floats]
    missing: dict[str, Mask]  # by column, only where something is
    featureless: Mask | None  # rows that lack a feature
    currencies: set[tuple[str, str]]  # (column, currency)

    def incomplete(self) -> Mask | None:
        return any_of(list(self.missing.values()))

    def unused(self) -> Mask | None:
        """The rows that count nowhere in a fit."""
        weightless = self.roles["weights"] == 0 if "weights" in self.roles else None
        return any_of([self.incomplete(), weightless])


def any_of(masks: Sequence[Mask | None]) -> Mask | None:
    """The rows that any mask marks, or None if there are none."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union if union is not None and union.any() else None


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
        cells = _Cells(block, Plan([role], [], frozenset(), {}, frozenset(), {}, False))
        arrays[role] = cells.role(role, 0)
        cells.raise_first(0)
    return arrays


def read_rows(block: Block, start: int, given: Mapping[str, Floats], *, plan: Plan) -> Rows:
    """`block` is settled, and `given` holds its share of the roles that are not columns."""
    cells = _Cells(block, plan)
    numeric = [column for column in plan.features if column not in plan.categories]
    values = _take(block.numbers, numeric)
    if plan.dates and values.base is not None:
        values = values.copy(order="F")
    missing: dict[str, Mask] = {}
    for place, column in enumerate(numeric if block.gaps or plan.dates else ()):
        if column in plan.dates:
            values[:, place] = cells.days(column)
        elif column in block.gaps:
            cells.numbers(column, ", or name the column in `categorical` or `exclude`")
        else:
            continue
        missing[plan.names[column]] = np.isnan(values[:, place])
    labels = {}
    for place, column in enumerate(plan.features if plan.categories else ()):
        if column in plan.categories:
            labels[place] = cells.labels(column)
            missing[plan.names[column]] = labels[place].codes < 0
    featureless = any_of(list(missing.values()))
    roles = {role: cells.role(role, column) for role, column in plan.roles.items()} | dict(given)
    for role, array in roles.items():
        name = plan.names[plan.roles[role]] if role in plan.roles else role
        missing[name] = np.isnan(array) | missing.get(name, False)
    missing = {name: mask for name, mask in missing.items() if mask.any()}
    if plan.refuse_missing:
        for name, mask in missing.items():
            cells.flag(mask, name, "has no value. Fill it in, or set missing=drop.")
    cells.raise_first(start)
    used = {*plan.features, *plan.roles.values()} & block.currencies.keys()
    currencies = {(plan.names[c], sign) for c in used for sign in block.currencies[c]}
    return Rows(start, values, labels, roles, missing, featureless, currencies)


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

    def numbers(self, column: int, way_out: str = "") -> Floats:
        name, numbers = self.plan.names[column], self.block.numbers[:, column]
        self.flag(np.isinf(numbers), name, "is infinite. Correct the cell, or leave it empty.")
        if text := self.block.texts.get(column):
            rows, word = self._first_word(
                column, [fold(v) not in PLACEHOLDERS for v in text.values]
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
        return Text(text.values + [number_label(number) for number in distinct.tolist()], codes)

    def role(self, role: str, column: int) -> Floats:
        if role == "groups":
            numbers, text = self.block.numbers[:, column], self.block.texts.get(column)
            hashes = text.spread([_hash(v) for v in text.values], np.nan) if text else np.nan
            return np.fmax(numbers + 0.0, hashes)
        numbers = np.ascontiguousarray(self.numbers(column, f", or choose another `{role}`"))
        if role == "weights":
            self.flag(numbers < 0, self.plan.names[column], "is negative. Weights are 0 or more.")
        return numbers


def _hash(label: str) -> float:
    """The same in every batch and process, unlike the built-in hash."""
    digest = hashlib.blake2b(fold(label).encode(errors="replace"), digest_size=8).digest()
    return float(int.from_bytes(digest))
