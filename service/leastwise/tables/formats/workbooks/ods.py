"""OpenDocument spreadsheets (OASIS OpenDocument 1.3, part 3, section 9).

One element can stand for any number of equal rows or cells, so a small file can hold a vast grid.
The XML is therefore read as a stream, and each repeat is judged before it is made.
"""

import re
from collections import defaultdict
from itertools import zip_longest
from typing import Any
from xml.parsers import expat

from leastwise.core.errors import InvalidData
from leastwise.core.work import MIB
from leastwise.tables.formats.packed import open_zip, zip_size
from leastwise.tables.formats.workbooks.sheet import (
    Merge,
    Sheet,
    check_extent,
    open_workbook,
    read_workbook,
)
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table

_OFFICE, _TABLE, _TEXT = (
    f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0 " for name in ("office", "table", "text")
)
_CALC_TYPE = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0 value-type"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_SPACES = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break", f"{_TEXT}p")
_TIME = re.compile(r"PT(\d+)H(\d\d)M([\d.]+)S")

Attributes = dict[str, str]


def read(source: Source, options: ReadOptions) -> Table:
    book = open_workbook("an ods workbook", _Workbook, source, zip_size(source))
    return read_workbook(book, options)


class _Workbook:
    def __init__(self, source: Source) -> None:
        content = _Content()
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler, parser.EndElementHandler = content.start, content.end
        parser.CharacterDataHandler, parser.buffer_text = content.text, True
        with open_zip(source) as archive, archive.open("content.xml") as xml:
            while chunk := xml.read(MIB):
                parser.Parse(chunk)
        parser.Parse(b"", True)
        if not content.is_spreadsheet:
            raise InvalidData(
                "The file is an OpenDocument file, but not a spreadsheet. Send an ods."
            )
        self.names, self._grids = list(content.grids), content.grids

    def sheet(self, name: str) -> Sheet:
        return self._grids[name].sheet()


def _count(attributes: Attributes, name: str) -> int:
    return max(1, int(attributes.get(f"{_TABLE}number-{name}", 1)))


class _Grid:
    """A sheet as it is read. Empty rows and cells are only counted until something follows."""

    def __init__(self) -> None:
        self._rows: list[list[Any]] = []
        self._cells: list[Any] = []
        self._row = self._column = self._width = self._filled = 0
        self._merges: list[Merge] = []
        self._uncalculated: dict[int, list[int]] = defaultdict(list)

    def add_cell(self, value: Any, attributes: Attributes) -> None:
        row, column = self._row, self._column
        self._column += _count(attributes, "columns-repeated")
        if value is not None:
            check_extent(1, self._column, 0)
            self._cells += [None] * (column - len(self._cells)) + [value] * (self._column - column)
            down, across = _count(attributes, "rows-spanned"), _count(attributes, "columns-spanned")
            if down > 1 or across > 1:
                self._merges.append(Merge(row, row + down, column, column + across))
        elif f"{_TABLE}formula" in attributes and not _has_result(attributes):
            check_extent(1, self._column, 0)
            self._uncalculated[column].append(row)

    def end_row(self, repeats: int) -> None:
        start, self._row = self._row, self._row + repeats
        if cells := self._cells:
            self._width = max(self._width, len(cells))
            self._filled += repeats * (len(cells) - cells.count(None))
            check_extent(self._row, self._width, self._filled)
            self._rows += [[]] * (start - len(self._rows)) + [cells] * repeats
        self._cells, self._column = [], 0

    def sheet(self) -> Sheet:
        columns = [list(cells) for cells in zip_longest(*self._rows)]
        return Sheet.of_columns(columns, self._merges, dict(self._uncalculated))


def _has_result(attributes: Attributes) -> bool:
    return f"{_OFFICE}value-type" in attributes or _CALC_TYPE in attributes or "shown" in attributes


class _Content:
    """The handlers for content.xml. A comment or a table inside a cell is not its value."""

    def __init__(self) -> None:
        self.grids: dict[str, _Grid] = {}
        self.is_spreadsheet = False
        self._grid = _Grid()
        self._repeats = 1
        self._cell: Attributes | None = None
        self._texts: list[str] = []
        self._depth = 0  # of elements inside the cell
        self._in_paragraph = False

    def start(self, name: str, attributes: Attributes) -> None:
        if self._cell is not None:
            self._depth += 1
            if self._depth == 1 and name == f"{_TEXT}p":
                self._in_paragraph, self._cell["shown"] = True, ""
            if self._in_paragraph and name in _SPACES:
                self._texts.append(" ")
        elif name in _CELLS:
            self._cell, self._texts = attributes, []
        elif name == f"{_TABLE}table-row":
            self._repeats = _count(attributes, "rows-repeated")
        elif name == f"{_TABLE}table":
            self._grid = self.grids[attributes.get(f"{_TABLE}name", "")] = _Grid()
        elif name == f"{_OFFICE}spreadsheet":
            self.is_spreadsheet = True

    def text(self, text: str) -> None:
        if self._in_paragraph:
            self._texts.append(text)

    def end(self, name: str) -> None:
        if self._depth:
            self._depth -= 1
            self._in_paragraph &= self._depth > 0
        elif self._cell is not None:
            self._grid.add_cell(_value(self._cell, "".join(self._texts).strip()), self._cell)
            self._cell = None
        elif name == f"{_TABLE}table-row":
            self._grid.end_row(self._repeats)


def _value(cell: Attributes, shown: str) -> Any:
    kind = cell.get(f"{_OFFICE}value-type")
    if cell.get(_CALC_TYPE) == "error":
        return None
    if kind in ("float", "percentage", "currency"):
        digits = cell[f"{_OFFICE}value"]
        return int(digits) if digits.isdigit() else float(digits)
    if kind == "boolean":
        return cell[f"{_OFFICE}boolean-value"].lower() in ("true", "1")
    if kind == "date":
        return cell[f"{_OFFICE}date-value"].removesuffix("T00:00:00")
    if kind == "time" and (time := _TIME.fullmatch(cell[f"{_OFFICE}time-value"])):
        return ":".join(time.groups())
    return cell.get(f"{_OFFICE}string-value") or shown or None
