"""Tables from the plain Python values of a JSON body."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, counted, quoted
from leastwise.core.work import borrowed, checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text, Written
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.names import check_width, column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import ONLY_CELLS, Table, text_mark

NUMERIC = {int, float, type(None)}


def from_records(records: Sequence[Any], options: ReadOptions) -> Table:
    for row, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InvalidData(
                f"Row {row:,} of `data` is not an object. Send records such as "
                '{"area": 50}, or send rows of numbers as `x`.'
            )
    keys = keys_of(records)
    with borrowed(8 * len(records) * len(keys), "The records"):
        columns = {key: [record.get(key) for record in records] for key in keys}
    return from_columns(columns, options)


def keys_of(records: Sequence[dict[str, Any]]) -> list[str]:
    """List the keys in order of appearance, unless the table would be far larger than its text."""
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    check_width(len(keys))
    cells = len(records) * len(keys)
    if cells > 1_000_000 and cells > 100 * sum(map(len, records)):
        raise InvalidData(
            f"The records have {len(keys):,} different keys, and most lack nearly all of them. "
            "Give every record the same keys."
        )
    return keys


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
    """Make a block, and say what is wrong with some columns: an error only if they are used."""
    numbers = np.empty((len(next(iter(columns.values()))), len(columns)), order="F")
    texts, unreadable = {}, {}
    for column, (name, cells) in enumerate(columns.items()):
        checkpoint()
        try:
            numbers[:, column], text = _split_cells(cells)
        except UnreadableCell as cell:
            numbers[:, column], text = np.nan, None
            place = f"Row {start + cell.row:,} of {quoted(name)}"
            unreadable[column] = f"{place} holds {cell.what}, {ONLY_CELLS}"
        if text:
            texts[column] = text
    return Block(numbers, texts, written=_digits_in(columns.values())), unreadable


def to_block(cells: Any) -> Block:
    """Make a block of one column, from a list or an array of cells."""
    numbers, text = _split_cells(cells)
    return Block(numbers[:, None], {0: text} if text else {}, written=_digits_in([cells]))


def _digits_in(columns: Iterable[Any]) -> Written:
    """Keep the columns that may hold whole numbers which a float would round."""
    return partial(_digits, {at: own for at, own in enumerate(columns) if not _are_floats(own)})


def _digits(columns: Mapping[int, Any], column: int) -> Text | None:
    if column not in columns:
        return None
    return Text.of([str(cell) if is_long(cell) else None for cell in _as_list(columns[column])])


def _are_floats(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind == "f"


def _as_list(cells: Any) -> Any:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _originals(cells: Sequence[Any], columns: list[int]) -> Iterator[Any]:
    yield frame_of([cells[column] for column in columns])


def frame_of(columns: Sequence[Any]) -> Any:
    """Make a polars frame of lists or arrays of cells. Cells of mixed types stay Python objects."""
    import polars as pl

    def series(cells: Any) -> pl.Series:
        numbers = cells if _are_floats(cells) else as_exact_numbers(cells := _as_list(cells))
        if numbers is not None:
            whole = not may_be_rounded(numbers) and not (np.mod(numbers, 1) > 0).any()
            found = pl.Series(numbers, nan_to_null=True)
            return found.cast(pl.Int64) if whole else found
        cells = [_as_sent(cell) if type(cell) is float else cell for cell in cells]
        types = set(map(type, cells)) - {type(None)}
        if types == {int} and all(-(2**63) <= (cell or 0) < 2**63 for cell in cells):
            return pl.Series(cells, dtype=pl.Int64)
        return pl.Series(cells, dtype=None if types in ({str}, {bool}, {float}) else pl.Object)

    return pl.DataFrame({str(place): series(cells) for place, cells in enumerate(columns)})


def _as_sent(number: float) -> float | None:
    """Return the cell as JSON had it, before null became NaN and a whole number a float."""
    if number != number:
        return None
    return int(number) if number.is_integer() and abs(number) < LAST_EXACT else number


def is_long(cell: Any) -> bool:
    return type(cell) is int and abs(cell) >= LAST_EXACT


def may_be_rounded(numbers: Floats) -> bool:
    """Tell whether any is so large that, if it was a whole number, the float has lost digits."""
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
    """A cell that is no number, text or boolean. Its row counts from 1."""

    def __init__(self, row: int, what: str) -> None:
        self.row, self.what = row, what


def as_exact_numbers(cells: Sequence[Any]) -> Floats | None:
    """Return the cells as floats, with NaN for null, if that loses nothing."""
    numbers = _as_numbers(cells)
    return None if numbers is None or may_be_rounded(numbers) else numbers


def _as_numbers(cells: Sequence[Any]) -> Floats | None:
    if NUMERIC.issuperset(map(type, cells)):
        numbers = np.empty(len(cells))
        with suppress(struct.error):  # three times as quick as numpy, but it takes no null
            struct.pack_into(f"{len(cells)}d", numbers.data, 0, *cells)
            return numbers
        with suppress(OverflowError):
            return np.fromiter(cells, float, len(cells))
    return None


def _split_cells(cells: Any) -> tuple[Floats, Text | None]:
    """Split a list or an array of cells into its numbers, and its text if it has any."""
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "fiu":
            return cells.astype(float, copy=False), None
        cells = cells.tolist()
    if (plain := _as_numbers(cells)) is not None:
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
