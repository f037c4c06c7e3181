"""Tables from the plain Python values of a JSON body."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats
from leastwise.errors import InvalidData, counted, quoted
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.names import check_width, column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, text_mark
from leastwise.work import checkpoint, reserve

_NUMERIC = {int, float, type(None)}


def from_records(records: Sequence[Any], options: ReadOptions) -> Table:
    for row, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InvalidData(
                f"Row {row:,} of `data` is not an object. Send records such as "
                '{"area": 50}, or send rows of numbers as `x`.'
            )
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(keys))
    cells = len(records) * len(keys)
    if cells > 1_000_000 and cells > 100 * sum(map(len, records)):
        raise InvalidData(
            f"The records have {len(keys):,} different keys, and most lack nearly all of them. "
            "Give every record the same keys."
        )
    reserve(8 * cells, "The records")
    return from_columns({key: [record.get(key) for record in records] for key in keys}, options)


def from_columns(columns: Mapping[str, Any], options: ReadOptions) -> Table:
    names, blank = column_names(list(columns))
    rows = _common_length(columns)
    reserve(12 * rows * len(names), "The table")
    numbers = np.empty((rows, len(names)), order="F")
    texts, unreadable = {}, {}
    for column, cells in enumerate(columns.values()):
        checkpoint()
        try:
            numbers[:, column], text = split_cells(cells)
        except UnreadableCell as cell:
            # It is an error only if the column is used.
            numbers[:, column], text = np.nan, None
            unreadable[column] = f"Row {cell.row:,} of {quoted(names[column])} holds {cell.what}"
        if text:
            texts[column] = text
    block = Block(numbers, texts, written=partial(_long_integers, list(columns.values())))
    return Table(
        "json",
        Batches.held([block]),
        [rows],
        len(names),
        names,
        blank,
        decimal=options.decimal or text_mark(block),
        unreadable=unreadable,
    )


def to_block(cells: Any) -> Block:
    """A list or an array of cells as one column."""
    numbers, text = split_cells(cells)
    return Block(
        numbers[:, None], {0: text} if text else {}, written=partial(_long_integers, [cells])
    )


def _long_integers(columns: Sequence[Any], column: int) -> Text | None:
    """The digits of whole numbers that a float would round."""
    cells = columns[column]
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind == "f":
            return None
        cells = cells.tolist()
    return Text.of(str(cell) if is_long(cell) else None for cell in cells)


def is_long(cell: Any) -> bool:
    return type(cell) is int and abs(cell) >= LAST_EXACT


def may_be_rounded(numbers: Floats) -> bool:
    """Whether any is so large that, if it was a whole number, the float has lost digits."""
    return bool((np.abs(numbers) >= LAST_EXACT).any())


def _common_length(columns: Mapping[str, Any]) -> int:
    if not columns:
        raise InvalidData("`data` has no columns. Send a list of records or an object of columns.")
    first = next(iter(columns))
    for name, cells in columns.items():
        if not isinstance(cells, list | np.ndarray) or getattr(cells, "ndim", 1) != 1:
            raise InvalidData(
                f"Column {quoted(name)} of `data` is not a list of values. To send one record, "
                "put it in a list.",
                columns=[name],
            )
        if len(cells) != len(columns[first]):
            raise InvalidData(
                f"Column {quoted(name)} has {counted(len(cells), 'value')} and {quoted(first)} "
                f"has {len(columns[first]):,}. Send null where a value is missing.",
                columns=[name],
            )
    return len(columns[first])


class UnreadableCell(Exception):
    def __init__(self, row: int, what: str) -> None:
        self.row, self.what = row, what


def as_numbers(cells: Sequence[Any]) -> Floats | None:
    """With NaN for null; or None, if any cell is something else."""
    if _NUMERIC.issuperset(map(type, cells)):
        with suppress(OverflowError):
            return np.fromiter(cells, float, len(cells))
    return None


def split_cells(cells: Any) -> tuple[Floats, Text | None]:
    """A list or an array of cells as numbers, and as text if any of them is."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "fiu":
            return cells.astype(float, copy=False), None
        cells = cells.tolist()
    if (plain := as_numbers(cells)) is not None:
        return plain, None
    if {str, type(None)}.issuperset(map(type, cells)):
        return np.full(len(cells), np.nan), Text.of(cells)
    numbers = np.full(len(cells), np.nan)
    words: list[str | None] = [None] * len(cells)
    for row, cell in enumerate(cells):
        if isinstance(cell, str | bool):
            words[row] = str(cell)
        elif cell is not None:
            if not isinstance(cell, int | float):
                raise UnreadableCell(row + 1, "a list or an object")
            try:
                numbers[row] = cell
            except OverflowError:
                raise UnreadableCell(row + 1, "a number too large for float64") from None
    return numbers, Text.of(words)
