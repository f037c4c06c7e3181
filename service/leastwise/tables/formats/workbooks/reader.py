"""A workbook as a table: which sheet to read, and where the table lies on it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.core.work import reserve
from leastwise.tables.block import Block
from leastwise.tables.cells.codes import are_padded
from leastwise.tables.cells.spelling import number_label
from leastwise.tables.formats.layout import TableLayout, find_layout
from leastwise.tables.formats.preamble import MOST_SETTINGS, count_settings
from leastwise.tables.formats.records import frame_of, to_columns_block
from leastwise.tables.formats.workbooks.sheet import (
    Merge,
    Sheet,
    WorkbookReader,
    check_extent,
    check_size,
    count_filled,
)
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import Finder
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, text_mark

_ROWS_SEEN = 40
_ADVICE = "Otherwise delete stray cells far from the table, or send CSV or Parquet."


def read_workbook(
    kind: str, open: Callable[[], WorkbookReader], size: int, options: ReadOptions
) -> Table:
    """Read, in a child process, a workbook that unpacks to `size` bytes."""
    check_size(size)
    # The caller's options may be of a subclass, which the child would have to import.
    plain = ReadOptions(**{name: getattr(options, name) for name in ReadOptions.model_fields})
    table = Isolated(kind, open, size, _ADVICE).last_call(_read, plain)
    reserve(12 * table.width * sum(table.sizes), "The workbook")
    return table


def _read(book: WorkbookReader, options: ReadOptions) -> Table:
    if options.sheet is not None:
        return _SheetColumns(book.sheet(_find_sheet(book.names, options.sheet))).table(options, [])
    sheets = {
        name: own for name in book.names if (own := _SheetColumns(book.sheet(name))).filled_rows
    }
    found = [name for name, own in sheets.items() if not own.is_remarks()] or list(sheets)
    if not found:
        raise InvalidData("The workbook is empty. Send a table with at least one row.")
    if len(found) > 1:
        raise InvalidData(
            f"Several sheets hold data: {listed(found)}. Choose one with `sheet`.",
            fixes=[Fix("sheet", name) for name in found[:8]],
        )
    message = f"Read the sheet {quoted(found[0])}, the only one with a table"
    notes = [Note(code="sheet_chosen", message=message)] if len(sheets) > 1 else []
    return sheets[found[0]].table(options, notes)


def _find_sheet(names: list[str], wanted: str | int) -> str:
    if isinstance(wanted, str) and (place := Finder(names).find(wanted)) is not None:
        return names[place]
    for position, name in enumerate(names, 1):
        if str(position) == str(wanted):
            return name
    raise InvalidRequest(f"There is no sheet {quoted(wanted)}, only {listed(names)}.")


class _SheetColumns:
    """A sheet's columns, from the first that is not empty."""

    def __init__(self, sheet: Sheet) -> None:
        counts = list(map(count_filled, sheet.rows))
        self.filled_rows = [row for row, count in enumerate(counts) if count]
        self._sheet, self._height = sheet, len(counts)
        check_extent(self._height, max(map(len, sheet.rows), default=0), sum(counts))
        columns = list(map(list, zip_longest(*sheet.rows)))
        self._left = next((at for at, cells in enumerate(columns) if count_filled(cells)), 0)
        self._columns = dict(enumerate(columns[self._left :], self._left))

    def is_remarks(self) -> bool:
        """Tell whether the sheet has only one column or one row, and so is no rival to a table."""
        return min(len(self.filled_rows), len(self._columns)) <= 1

    def table(self, options: ReadOptions, notes: list[Note]) -> Table:
        merges = self._merges()
        for merge in merges:
            self._fill(merge, merge.left + 1)
        start, layout = self._find_layout(options)
        # A word across the table is a heading, and a number holds for each column.
        for merge in merges:
            if merge.top >= start and type(self._columns[merge.left][merge.top]) is float:
                self._fill(merge, merge.column_stop)
        block, _ = to_columns_block({str(c): cells[start:] for c, cells in self._columns.items()})
        block = replace(block, written=None)  # a sheet's numbers have no text of their own
        formats = {column - self._left: own for column, own in self._sheet.number_formats.items()}
        table = layout.table(Batches.held([block]), [len(block)], streamed=False)
        table.notes, table.decimal = notes + layout.notes, options.decimal or text_mark(block)
        table.originals, table.number_formats = partial(_originals, block), formats
        table.codes = frozenset(c for c, own in formats.items() if are_padded([str(own)]))
        self._mark_uncalculated(table, start - (table.header is not None))
        return table

    def _merges(self) -> list[Merge]:
        merges = [
            merge._replace(row_stop=min(merge.row_stop, self._height))
            for merge in self._sheet.merges
            if merge.top < self._height and merge.left in self._columns
        ]
        if sum(merge.row_stop - merge.top for merge in merges) > self._height * len(self._columns):
            raise ValueError("merged cells overlap")
        return merges

    def _fill(self, merge: Merge, column_stop: int) -> None:
        """Repeat a merged cell in all its rows, in the columns before `column_stop`."""
        cells = [self._columns[merge.left][merge.top]] * (merge.row_stop - merge.top)
        for column in range(merge.left, min(column_stop, self._left + len(self._columns))):
            self._columns[column][merge.top : merge.row_stop] = cells

    def _find_layout(self, options: ReadOptions) -> tuple[int, TableLayout]:
        """Return the first row of data, and the table's layout."""
        rows, skip = range(self._height), options.skip
        if skip is None:
            skip = min(self.filled_rows, default=0)
            skip += count_settings(rows[skip : skip + MOST_SETTINGS], self._texts)
        first_rows = [self._texts(row) for row in rows[skip : skip + _ROWS_SEEN]]
        skipped = sum(row < skip for row in self.filled_rows)
        layout = find_layout(first_rows, options.header, skipped=skipped)
        return skip + layout.start, layout

    def _texts(self, row: int) -> list[str]:
        cells = ("" if column[row] is None else column[row] for column in self._columns.values())
        return [number_label(cell) if type(cell) is float else str(cell).strip() for cell in cells]

    def _mark_uncalculated(self, table: Table, top: int) -> None:
        for column, rows in self._sheet.uncalculated.items():
            if (row := next((row for row in rows if row >= top), None)) is None:
                continue
            fault = (
                f"Row {row + 1:,} of the sheet holds a formula that was never calculated, so the "
                "file lacks its value. Open the workbook in a spreadsheet program, calculate and "
                "save it."
            )
            if column not in self._columns:
                raise InvalidData(fault)
            table.unreadable[column - self._left] = fault


def _originals(block: Block, columns: list[int]) -> Iterator[Any]:
    def cells(column: int) -> list[Any]:
        found: list[Any] = block.numbers[:, column].tolist()
        if text := block.texts.get(column):
            for row in np.flatnonzero(text.codes >= 0).tolist():
                found[row] = text.at(row)
        return found

    yield frame_of([cells(column) for column in columns])
