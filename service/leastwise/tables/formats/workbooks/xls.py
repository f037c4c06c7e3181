"""Excel's older xls workbooks, whose cells xlrd reads. Their records are those of [MS-XLS]."""

import io
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

import xlrd

from leastwise.tables.formats.workbooks.reader import read_workbook
from leastwise.tables.formats.workbooks.sheet import Formulas, Merge, RowsByColumn, Sheet
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, size_of, start_of
from leastwise.tables.table import Table

_FORMULA, _END, _RECALC_ID = 0x0006, 0x000A, 0x01C1  # kinds of record
_EMPTY_RESULT, _ZERO_RESULT = b"\3\0\0\0\0\0\xff\xff", bytes(8)
_ASKS_FOR_CALCULATION = 0b11  # in a formula's flags: always, or on opening


def read(source: Source, options: ReadOptions) -> Table:
    kind = "an xls workbook without a password"
    return read_workbook(kind, partial(_Xls, source), size_of(source), options)


class _Xls:
    """A workbook that is open in xlrd."""

    def __init__(self, source: Source) -> None:
        self._book = xlrd.open_workbook(
            file_contents=start_of(source, size_of(source)),
            logfile=io.StringIO(),
            formatting_info=True,  # merged cells come with it
            on_demand=True,
            ragged_rows=True,
        )
        self.names = self._book.sheet_names()

    def sheet(self, name: str) -> Sheet:
        sheet = self._book.sheet_by_name(name)
        rows = [_row(self._book, sheet, row) for row in range(sheet.nrows)]
        self._book.unload_sheet(name)
        while rows and not rows[-1]:
            rows.pop()
        uncalculated = self._uncalculated(sheet.number)
        if rows and uncalculated:  # a column of such formulas is part of the table
            rows[0] += [None] * (max(uncalculated) + 1 - len(rows[0]))
        return Sheet(rows, [Merge(*span) for span in sheet.merged_cells], uncalculated)

    def _uncalculated(self, sheet: int) -> RowsByColumn:
        """Find the formulas in the records, since xlrd gives their results as it would any cell."""
        if any(kind == _RECALC_ID for kind, _ in self._records(self._book.base)):
            return {}  # it names the program that calculated the workbook
        formulas = Formulas()
        for kind, at in self._records(self._book._sh_abs_posn[sheet]):
            if kind == _FORMULA:
                row, column, result, flags = struct.unpack_from("<HH2x8sH", self._book.mem, at)
                is_zero = result == _ZERO_RESULT and flags & _ASKS_FOR_CALCULATION
                if is_zero or result == _EMPTY_RESULT:
                    formulas.stand_ins[column].append(row)
                else:
                    formulas.calculated.add(column)
        return formulas.uncalculated(awaits_calculation=True)

    def _records(self, at: int) -> Iterator[tuple[int, int]]:
        """Yield the kind of each record of a substream, and where its data starts."""
        kind = None
        while kind != _END:
            kind, length = struct.unpack_from("<HH", self._book.mem, at)
            yield kind, at + 4
            at += 4 + length


def _row(book: xlrd.Book, sheet: xlrd.sheet.Sheet, row: int) -> list[Any]:
    """Return a row's values without the empty cells at its end, which may only be formatted."""
    cells = [
        value if kind == xlrd.XL_CELL_NUMBER else _cell(book, kind, value)
        for kind, value in zip(sheet.row_types(row), sheet.row_values(row), strict=True)
    ]
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def _cell(book: xlrd.Book, kind: int, value: Any) -> Any:
    if kind == xlrd.XL_CELL_DATE:
        moment = xlrd.xldate_as_datetime(value, book.datemode)
        return str(moment.time() if value < 1 else moment).removesuffix(" 00:00:00")
    if kind == xlrd.XL_CELL_BOOLEAN:
        return bool(value)
    return value or None if kind == xlrd.XL_CELL_TEXT else None
