"""A sheet of any workbook: which one to read, and the table on it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import (
    Fix,
    InvalidData,
    InvalidRequest,
    LimitExceeded,
    Note,
    listed,
    quoted,
)
from leastwise.core.work import MIB, checkpoint, limits, reserve
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.spelling import number_label
from leastwise.tables.formats.layout import find_layout
from leastwise.tables.formats.preamble import MOST_SETTINGS, count_settings
from leastwise.tables.formats.records import frame_of, to_columns_block
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import Finder
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table, text_mark

W = TypeVar("W", bound="Workbook")

_ROWS_SEEN = 40
_BYTES_A_CELL = 24  # in the sheet's block, and in the table's


class Merge(NamedTuple):
    """Cells that show as one. Rows and columns count from 0, and each stop is just past the end."""

    top: int
    row_stop: int
    left: int
    column_stop: int


@dataclass
class Sheet:
    """A sheet's cells, from its first row and from its first column that is not empty."""

    cells: Block
    merges: Sequence[Merge] = ()
    uncalculated: dict[int, list[int]] = field(default_factory=dict)  # column: rows of formulas
    # Reads the cells again from the workbook, if its reader takes text such as 1.234 for a number.
    with_text_as_text: Callable[[Any], Block] | None = None
    # How each column's numbers are shown: a format's code, or the number of a built-in one.
    number_formats: dict[int, str | int] = field(default_factory=dict)
    codes: frozenset[int] = frozenset()  # columns of zero-padded numbers

    @staticmethod
    def of_columns(
        columns: list[list[Any]], merges: list[Merge], uncalculated: dict[int, list[int]]
    ) -> "Sheet":
        """A sheet from equally long lists of numbers, texts, booleans and None."""
        filled = [
            c
            for c, cells in enumerate(columns)
            if c in uncalculated or cells.count(None) < len(cells)
        ]
        if not filled:
            return Sheet(Block(np.empty((0, 0))))
        left = filled[0]
        block, _ = to_columns_block({str(c): columns[c] for c in range(left, filled[-1] + 1)})
        return Sheet(replace(block, written=None)).placed(left, merges, uncalculated)

    def placed(self, left: int, merges: list[Merge], uncalculated: dict[int, list[int]]) -> "Sheet":
        """The sheet with these merges and formulas, which number its first column `left`."""
        return replace(
            self,
            merges=[Merge(m.top, m.row_stop, m.left - left, m.column_stop - left) for m in merges],
            uncalculated={column - left: rows for column, rows in uncalculated.items()},
        )

    def filled_rows(self) -> Any:
        filled = ~np.isnan(self.cells.numbers).all(axis=1)
        for text in self.cells.texts.values():
            filled |= text.codes >= 0
        return np.flatnonzero(filled)


class Workbook(Protocol):
    """A workbook of any format. It is opened only in a child process."""

    names: list[str]

    def sheet(self, name: str) -> Sheet: ...


@dataclass
class Formulas:
    """The formulas of a sheet, listed by column as their rows.

    Libraries that write formulas store no result, or one that stands in for it, such as 0.
    """

    valueless: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    stand_ins: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    calculated: set[int] = field(default_factory=set)  # columns with any other result

    def uncalculated(self, *, awaits_calculation: bool) -> dict[int, list[int]]:
        doubted = self.stand_ins.keys() - self.calculated if awaits_calculation else set()
        return {
            column: sorted(self.valueless[column] + self.stand_ins[column] * (column in doubted))
            for column in self.valueless.keys() | doubted
        }


def check_size(size: int) -> None:
    if size > limits().max_workbook_bytes:
        raise LimitExceeded(
            f"The workbook unpacks to more than {limits().max_workbook_bytes / MIB:,.0f} MiB "
            "(LEASTWISE_MAX_WORKBOOK_BYTES). Delete stray cells far from the table, or send CSV "
            "or Parquet."
        )


def check_extent(height: int, width: int, filled: int) -> None:
    if height * width > max(1_000_000, 100 * filled):
        raise LimitExceeded(
            f"A sheet spans {height:,} rows and {width:,} columns, and nearly all of that "
            "is empty. Delete stray cells far from the table."
        )
    check_size(8 * height * width)


def open_workbook(
    kind: str, workbook: Callable[[Source], W], source: Source, size: int
) -> Isolated[W]:
    """A workbook that unpacks to `size` bytes, in a child process."""
    check_size(size)
    source = source if isinstance(source, bytes) else source.absolute()
    advice = "Otherwise delete stray cells far from the table, or send CSV or Parquet."
    return Isolated(kind, partial(workbook, source), size, advice)


def read_workbook(book: Isolated[W], options: ReadOptions) -> Table:
    with book:
        sheet, notes = book.call(_choose, options.sheet)

    @cache
    def with_text_as_text() -> Block:
        assert sheet.with_text_as_text
        with book:
            return book.call(sheet.with_text_as_text)

    if sheet.with_text_as_text:
        sheet.cells = replace(sheet.cells, written=lambda c: with_text_as_text().texts.get(c))
    height, width = sheet.cells.numbers.shape
    reserve(_BYTES_A_CELL * height * width, "The workbook")
    merges = [m for m in sheet.merges if 0 <= m.top < height and 0 <= m.left < width]
    if sum(min(m.row_stop, height) - m.top for m in merges) > height * width:
        raise ValueError("merged cells overlap")
    cells = _fill_down(sheet.cells, merges)
    filled = sheet.filled_rows()
    skip = options.skip
    if skip is None:
        skip = int(filled[0]) if len(filled) else 0
        probe = range(skip, min(height, skip + MOST_SETTINGS))
        skip += count_settings(_Rows(cells, probe))
    layout = find_layout(
        list(_Rows(cells, range(skip, min(height, skip + _ROWS_SEEN)))),
        options.header,
        skipped=int((filled < skip).sum()),
    )
    start = skip + layout.start
    decimal = options.decimal or text_mark(cells.cut(start, height))
    if decimal == "," and sheet.with_text_as_text:
        cells = _fill_down(with_text_as_text(), merges)
    for merge in merges:  # a word across the table is a heading, and a number holds for each column
        if merge.top >= start and not np.isnan(number := cells.numbers[merge.top, merge.left]):
            cells.numbers[merge.top : merge.row_stop, merge.left : merge.column_stop] = number
    block = cells.cut(start, height)
    texts = {column: text for column, text in block.texts.items() if (text.codes >= 0).any()}
    block = replace(block, numbers=np.asfortranarray(block.numbers), texts=texts)
    table = layout.table(Batches.held([block]), [len(block)], False, notes + layout.notes, decimal)
    table.originals, table.number_formats = partial(_originals, block), sheet.number_formats
    table.codes = sheet.codes
    _mark_uncalculated(table, sheet.uncalculated, start - (table.header is not None))
    return table


def _mark_uncalculated(table: Table, uncalculated: dict[int, list[int]], top: int) -> None:
    for column, rows in uncalculated.items():
        if (row := next((row for row in rows if row >= top), None)) is None:
            continue
        fault = (
            f"Row {row + 1:,} of the sheet holds a formula that was never calculated, so the file "
            "lacks its value. Open the workbook in a spreadsheet program, calculate and save it."
        )
        if not 0 <= column < table.width:
            raise InvalidData(fault)
        table.unreadable[column] = fault


class _Rows(Sequence[list[str]]):
    """Rows as stripped text, made only as they are looked at."""

    def __init__(self, cells: Block, rows: range) -> None:
        self._cells, self._rows = cells, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return _Rows(self._cells, self._rows[place])
        row = self._rows[place]
        numbers = self._cells.numbers[row].tolist()
        cells = ["" if number != number else number_label(number) for number in numbers]
        for column, text in self._cells.texts.items():
            cells[column] = (text.at(row) or cells[column]).strip()
        return cells


def _fill_down(cells: Block, merges: Sequence[Merge]) -> Block:
    """The cells, with each merged one repeated in all of its rows."""
    origins: dict[int, Any] = {}  # column: for each row, the row whose cell it shows
    for merge in merges:
        checkpoint()
        if merge.left not in origins:
            origins[merge.left] = np.arange(len(cells))
        origins[merge.left][merge.top : merge.row_stop] = merge.top
    for column, rows in origins.items():
        cells.numbers[:, column] = cells.numbers[rows, column]
    written = cells.written

    def filled(text: Text, column: int) -> Text:
        return Text(text.values, text.codes[origins[column]]) if column in origins else text

    def filled_written(column: int) -> Text | None:
        text = written and written(column)
        return filled(text, column) if text else None

    texts = {column: filled(text, column) for column, text in cells.texts.items()}
    return replace(cells, texts=texts, written=filled_written)


def _originals(block: Block, columns: list[int]) -> Iterator[Any]:
    def cells(column: int) -> list[Any]:
        found: list[Any] = block.numbers[:, column].tolist()
        for text in (block.written and block.written(column), block.texts.get(column)):
            for row in np.flatnonzero(text.codes >= 0).tolist() if text else ():
                found[row] = text and text.at(row)
        return found

    yield frame_of([cells(column) for column in columns])


def _choose(book: Workbook, wanted: str | int | None) -> tuple[Sheet, list[Note]]:
    names, load = book.names, book.sheet
    if wanted is not None:
        place = Finder(names).find(wanted) if isinstance(wanted, str) else None
        if place is None:
            place = {str(at + 1): at for at in range(len(names))}.get(str(wanted))
        if place is None:
            raise InvalidRequest(f"There is no sheet {quoted(wanted)}, only {listed(names)}.")
        return load(names[place]), []
    filled = {name: sheet for name in names if len((sheet := load(name)).filled_rows())}
    # A sheet of remarks, with one column or one row, is not a rival to a table.
    found = [
        name
        for name, sheet in filled.items()
        if min(len(sheet.filled_rows()), sheet.cells.numbers.shape[1]) > 1
    ] or list(filled)
    if not found:
        raise InvalidData("The workbook is empty. Send a table with at least one row.")
    if len(found) > 1:
        raise InvalidData(
            f"Several sheets hold data: {listed(found)}. Choose one with `sheet`.",
            fixes=[Fix("sheet", name) for name in found[:8]],
        )
    message = f"Read the sheet {quoted(found[0])}, the only one with a table"
    return filled[found[0]], [Note(code="sheet_chosen", message=message)] * (len(filled) > 1)
