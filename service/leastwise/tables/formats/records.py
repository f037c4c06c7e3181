"""Tables from the plain Python values of a JSON body."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, counted, quoted
from leastwise.core.work import borrowed, checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.names import check_width, column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import ONLY_CELLS, Table, text_mark

_NUMERIC = {int, float, type(None)}


def from_records(records: Sequence[Any], options: ReadOptions) -> Table:
    return from_columns(_columns_of(records, _cells_by_row(records)), options)


def compact_columns(records: Sequence[Any]) -> dict[str, Any]:
    """Records as columns, each of which is an array if that loses nothing."""
    cells = _cells_by_row(records)
    if cells and str not in map(type, records[0].values()):
        numbers = _compact(cells)
        if isinstance(numbers, np.ndarray):
            return dict(zip(records[0], numbers.reshape(len(records), -1).T, strict=True))
    return {key: _compact(column) for key, column in _columns_of(records, cells).items()}


def _cells_by_row(records: Sequence[Any]) -> list[Any] | None:
    """All the cells in one list, if the records have the same keys, as most have."""
    for row, record in enumerate(records if set(map(type, records)) != {dict} else (), 1):
        if not isinstance(record, dict):
            raise InvalidData(
                f"Row {row:,} of `data` is not an object. Send records such as "
                '{"area": 50}, or send rows of numbers as `x`.'
            )
    if records and len(records[0]) > 1 and len(set(map(len, records))) == 1:
        with suppress(KeyError):
            return list(chain.from_iterable(map(itemgetter(*records[0]), records)))
    return None


def _columns_of(records: Sequence[Any], by_row: list[Any] | None) -> dict[str, list[Any]]:
    if by_row:
        return {key: by_row[place :: len(records[0])] for place, key in enumerate(records[0])}
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(keys))
    cells = len(records) * len(keys)
    if cells > 1_000_000 and cells > 100 * sum(map(len, records)):
        raise InvalidData(
            f"The records have {len(keys):,} different keys, and most lack nearly all of them. "
            "Give every record the same keys."
        )
    with borrowed(8 * cells, "The records"):
        return {key: [record.get(key) for record in records] for key in keys}


def from_columns(columns: Mapping[str, Any], options: ReadOptions) -> Table:
    header = column_names(list(columns))
    reserve(12 * _common_length(columns) * len(columns), "The table")
    block, unreadable = to_columns_block(columns)
    table = Table.headed(header, Batches.held([block]), [len(block)], False)
    table.form, table.unreadable = "json", unreadable
    table.decimal = options.decimal or text_mark(block)
    table.originals = partial(_originals, list(columns.values()))
    return table


def to_columns_block(columns: Mapping[str, Any], start: int = 0) -> tuple[Block, dict[int, str]]:
    """A block, and what is wrong with some of its columns: an error only if they are used."""
    numbers = np.empty((len(next(iter(columns.values()))), len(columns)), order="F")
    texts, unreadable, mixed = {}, {}, {}
    for column, (name, cells) in enumerate(columns.items()):
        checkpoint()
        try:
            numbers[:, column], text = split_cells(cells)
        except UnreadableCell as cell:
            numbers[:, column], text = np.nan, None
            place = f"Row {start + cell.row:,} of {quoted(name)}"
            unreadable[column] = f"{place} holds {cell.what}, {ONLY_CELLS}"
        if text:
            texts[column] = text
        if not isinstance(cells, np.ndarray) or cells.dtype.kind != "f":
            mixed[column] = cells
    return Block(numbers, texts, written=partial(_long_integers, mixed)), unreadable


def _originals(cells: Sequence[Any], columns: list[int]) -> Iterator[Any]:
    yield frame_of([cells[column] for column in columns])


def frame_of(columns: Sequence[Any]) -> Any:
    """Lists or arrays of cells as a polars frame. Cells of mixed types stay Python objects."""
    import polars as pl

    def series(cells: Any) -> pl.Series:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
            numbers = pl.Series(cells, nan_to_null=True)
            whole = not may_be_rounded(cells) and not (np.mod(cells, 1) > 0).any()
            return numbers.cast(pl.Int64) if whole else numbers
        cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
        cells = [_as_sent(cell) if type(cell) is float else cell for cell in cells]
        if isinstance(numbers := _compact(cells), np.ndarray):
            return series(numbers)
        types = set(map(type, cells)) - {type(None)}
        if types == {int} and all(-(2**63) <= (cell or 0) < 2**63 for cell in cells):
            return pl.Series(cells, dtype=pl.Int64)
        return pl.Series(cells, dtype=None if types in ({str}, {bool}, {float}) else pl.Object)

    return pl.DataFrame({str(place): series(cells) for place, cells in enumerate(columns)})


def _as_sent(number: float) -> float | None:
    """The cell as JSON had it, before null became NaN and a whole number a float."""
    if number != number:
        return None
    return int(number) if number.is_integer() and abs(number) < LAST_EXACT else number


def _compact(cells: list[Any]) -> Any:
    """An array, with NaN for null, if that loses nothing; else the same list."""
    numbers = as_numbers(cells)
    return cells if numbers is None or may_be_rounded(numbers) else numbers


def to_block(cells: Any) -> Block:
    """A list or an array of cells as one column."""
    numbers, text = split_cells(cells)
    return Block(
        numbers[:, None], {0: text} if text else {}, written=partial(_long_integers, {0: cells})
    )


def _long_integers(columns: Mapping[int, Any], column: int) -> Text | None:
    """The digits of whole numbers that a float would round."""
    cells = columns.get(column)
    if cells is None or (isinstance(cells, np.ndarray) and cells.dtype.kind == "f"):
        return None
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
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
    """The cells as floats, with NaN for null; or None, if any is something else."""
    if _NUMERIC.issuperset(map(type, cells)):
        numbers = np.empty(len(cells))
        with suppress(struct.error):  # three times as quick as numpy, but it takes no null
            struct.pack_into(f"{len(cells)}d", numbers.data, 0, *cells)
            return numbers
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
