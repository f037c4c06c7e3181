"""A file's predictions beside its own columns: the first to show, and all for a spreadsheet."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import xlsxwriter

from leastwise.api.scored.as_json import cells_json
from leastwise.api.scored.as_table import CsvWriter, TableWriter, as_texts
from leastwise.api.scored.writer import Span
from leastwise.core.errors import LimitExceeded
from leastwise.core.work import checkpoint, scratch_file
from leastwise.engine.facets import Columns
from leastwise.features.flags import FLAGS, Flags
from leastwise.tables.table import Table

_ROWS_SHOWN = 10
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_DIGITS = 1_048_575, 16_380, 15
_SHEET_CHARACTERS, _FLOAT_DIGITS = 32_767, 17
_MOST_CELLS = 5_000_000  # about half a minute of writing
_COLUMN_WIDTHS = (12, 40)
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOMENT = re.compile(_DAY + r"(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?")
# A sheet has no earlier dates. Its times of day are read as on the day before.
_FIRST_DAY, _DAY_OF_TIMES = date(1900, 1, 1), date(1899, 12, 31)


class FirstRows(TableWriter):
    """A writer that keeps the first rows to show, and counts the flags of all."""

    def __init__(self, keep: Sequence[str], terms: Sequence[str]) -> None:
        super().__init__(keep, terms)
        self.shown: list[dict[str, Any]] = []
        self.flagged, self.unanswered, self.count = Counter[str](), 0, 0

    def add(self, columns: Columns, flags: Flags | None) -> None:
        self.count += len(columns["predictions"])
        self.unanswered += int(np.isnan(columns["predictions"]).sum())
        if flags is not None:
            self.flagged += {
                name: int(np.count_nonzero(flags & bit)) for name, bit in FLAGS.items()
            }
        first = slice(_ROWS_SHOWN - self.rows)
        part = {name: values[first] for name, values in columns.items()}
        super().add(part, None if flags is None else flags[first])

    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        self.shown += self.frame(kept, columns, flags).to_dicts()

    def close(self, answer: dict[str, Any]) -> list[Span]:
        return []


class SameDialectCsv(CsvWriter):
    """A CSV file in the upload's dialect, with the byte order mark by which Excel knows UTF-8."""

    # Whole numbers show no decimal mark. Semicolons then mean a comma, unless the fit's did not.
    trained_with_points = False

    def begin(self, table: Table) -> None:
        super().begin(table)
        self.delimiter = table.delimiter if table.delimiter in (";", "\t") else ","
        is_implied = (
            table.decimal == "either" and self.delimiter == ";" and not self.trained_with_points
        )
        self.decimal_comma = table.decimal == "," or is_implied
        self._formats = {str(column): own for column, own in table.number_formats.items()}
        self._is_workbook = table.form == "file" and bool(table.first_row) and not table.delimiter
        self.spool.add(codecs.BOM_UTF8)

    def writable(self, series: pl.Series) -> pl.Series:
        """Write a workbook's padded codes and its dates as it shows them."""
        if series.dtype.is_integer() and re.fullmatch(
            "0+", code := str(self._formats.get(series.name))
        ):
            return series.cast(pl.String).str.zfill(len(code))
        series = super().writable(series)
        is_text = self._is_workbook and series.dtype == pl.String
        return series.str.replace(rf"^({_DAY}) 00:00:00$", "$1") if is_text else series


class Workbook(TableWriter):
    """An xlsx file. Its cells have types, so no locale misreads a number and no text is run."""

    media_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

    def begin(self, table: Table) -> None:
        super().begin(table)
        rows = sum(table.sizes)
        if rows > _SHEET_ROWS or table.width > _SHEET_COLUMNS or rows * table.width > _MOST_CELLS:
            raise LimitExceeded("This file is too large for a workbook. Download it as CSV.")
        mark = "," if table.decimal == "," else r"\."
        self._plain_number = re.compile(rf"-?(?:0|[1-9][0-9]*)(?:{mark}([0-9]+))?")
        # Only in delimited text can a number be told from a text by its looks alone.
        self._is_text_file, self._formats = bool(table.delimiter), table.number_formats
        settings = {"constant_memory": True, "tmpdir": scratch_file().parent}
        self._book = xlsxwriter.Workbook(self.spool.file, settings | {"remove_timezone": True})
        self._sheet = self._book.add_worksheet("Predictions")
        self._sheet.freeze_panes(1, 0)
        self._style = cache(lambda **style: self._book.add_format(style))

    def writable(self, series: pl.Series) -> pl.Series:
        is_known = series.dtype.is_numeric() or series.dtype in (pl.Date, pl.Datetime, pl.String)
        return series if is_known or series.dtype == pl.Object else as_texts(series)

    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        frame = self.frame(kept, columns, flags)
        for column, name in enumerate([] if self.rows else frame.columns):
            self._sheet.write_string(0, column, name, self._style(bold=True))
            is_time = len(str(frame[name][0])) >= len("2024-01-31 09:30")
            self._sheet.set_column(
                column, column, np.clip(len(name) + 2 + 12 * is_time, *_COLUMN_WIDTHS)
            )
        for row, cells in enumerate(frame.iter_rows(), self.rows + 1):
            checkpoint()
            for column, cell in enumerate(cells):
                if cell is not None and cell == cell:  # NaN is an empty cell too
                    self._write_cell(row, column, cell)

    def _write_cell(self, row: int, column: int, cell: Any) -> None:
        """Write a cell in its own type. A code such as 007 stays text, and 1.50 keeps its zero."""
        own_format = self._formats.get(column)
        if isinstance(cell, bool | list | dict):  # from a column of mixed cells
            cell = cells_json(cell).decode()
        if isinstance(cell, str) and (self._is_text_file or own_format):
            cell = _as_moment(cell)
        if isinstance(cell, date):
            self._write_moment(row, column, cell)
        elif cell in ("true", "false") and not self._is_text_file:
            self._sheet.write_boolean(row, column, cell == "true")
        elif (isinstance(cell, float) and abs(cell) != np.inf) or (
            isinstance(cell, int) and own_format
        ):
            self._sheet.write_number(row, column, cell, self._style(num_format=own_format or 0))
        elif isinstance(cell, str) and not self._is_text_file and len(cell) <= _SHEET_CHARACTERS:
            self._sheet.write_string(row, column, cell)
        elif (number := self._plain_number.fullmatch(text := str(cell))) and _is_held(number):
            decimals = "." + "0" * len(number[1]) if number[1] else ""
            value = float(text.replace(",", "."))
            self._sheet.write_number(row, column, value, self._style(num_format="0" + decimals))
        elif len(text) > _SHEET_CHARACTERS:
            raise LimitExceeded(f"Row {row:,} has a cell too long for a workbook. Download a CSV.")
        else:
            self._sheet.write_string(row, column, text)

    def _write_moment(self, row: int, column: int, cell: date) -> None:
        day = cell.date() if isinstance(cell, datetime) else cell
        own_format = self._formats.get(column)
        if own_format and day == _DAY_OF_TIMES and isinstance(cell, datetime):
            self._sheet.write_datetime(row, column, cell.time(), self._style(num_format=own_format))
        elif day < _FIRST_DAY:
            self._sheet.write_string(row, column, str(cell).removesuffix(" 00:00:00"))
        else:
            shown = own_format or ("yyyy-mm-dd" if cell is day else "yyyy-mm-dd hh:mm:ss")
            self._sheet.write_datetime(row, column, cell, self._style(num_format=shown))

    def close(self, answer: dict[str, Any]) -> list[Span]:
        self._book.close()
        return self.spool.everything()


def _as_moment(text: str) -> date | str:
    """Read a date or a time in ISO 8601, and leave any other text as it is."""
    if _MOMENT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text) if ":" in text else date.fromisoformat(text)
    return text


def _is_held(number: re.Match[str]) -> bool:
    """Tell whether a sheet keeps a number's digits. A fraction may lose what a float would."""
    digits = re.sub(r"\D", "", number[0]).lstrip("0")
    return len(digits) <= (_FLOAT_DIGITS if number[1] else _SHEET_DIGITS)


WRITERS: dict[str, type[TableWriter]] = {"html": FirstRows, "csv": SameDialectCsv, "xlsx": Workbook}
