"""Excel's older xls workbooks. xlrd reads them in Python, so that a damaged one can only raise."""

import io
from functools import partial
from itertools import zip_longest
from typing import Any

import xlrd

from leastwise.core.work import checkpoint, reserve
from leastwise.tables.formats.workbooks.sheet import (
    BYTES_A_CELL,
    Merge,
    Sheet,
    check_extent,
    check_size,
    read_sheet,
)
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, size_of, start_of
from leastwise.tables.table import Table

_OBJECT_BYTES_A_BYTE = 12  # xlrd's objects for a cell, which takes 6 bytes or more of the file


def read(source: Source, options: ReadOptions) -> Table:
    check_size(size := size_of(source))
    reserve(_OBJECT_BYTES_A_BYTE * size, "Unpacking the workbook")
    book = xlrd.open_workbook(
        file_contents=start_of(source, size),
        logfile=io.StringIO(),
        formatting_info=True,  # merged cells come with it
        on_demand=True,
        ragged_rows=True,
    )
    return read_sheet(book.sheet_names(), partial(_sheet, book), options)


def _sheet(book: xlrd.Book, name: str) -> Sheet:
    checkpoint()
    sheet = book.sheet_by_name(name)
    rows = [_row(book, sheet, row) for row in range(sheet.nrows)]
    book.unload_sheet(name)
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    check_extent(len(rows), width, sum(map(len, rows)))
    reserve(BYTES_A_CELL * len(rows) * width, "Unpacking the workbook")
    columns = [list(cells) for cells in zip_longest(*rows)]
    return Sheet.of_columns(columns, [Merge(*span) for span in sheet.merged_cells], {})


def _row(book: xlrd.Book, sheet: xlrd.sheet.Sheet, row: int) -> list[Any]:
    """Without the empty cells at its end, which may only be formatted."""
    checkpoint()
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
