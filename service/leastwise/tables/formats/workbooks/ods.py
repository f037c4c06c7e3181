"""OpenDocument spreadsheets (OASIS OpenDocument 1.3, part 3, section 9).

One element can stand for any number of equal rows or cells, so a small file can hold a vast grid.
The XML is therefore read a row at a time, and each repeat is judged before it is made.
"""

import re
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from leastwise.core.errors import InvalidData
from leastwise.tables.formats.packed import open_zip, zip_size
from leastwise.tables.formats.workbooks.reader import read_workbook
from leastwise.tables.formats.workbooks.sheet import Merge, Sheet, check_extent, count_filled
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table

_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
_SHEET, _ROW, _PARAGRAPH = f"{_TABLE}table", f"{_TABLE}table-row", f"{_TEXT}p"
_SPACES = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
_TYPE = f"{_OFFICE}value-type"
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_TIME = re.compile(r"PT(\d+)H(\d\d)M([\d.]+)S")


def read(source: Source, options: ReadOptions) -> Table:
    return read_workbook("an ods workbook", partial(_Ods, source), zip_size(source), options)


class _Ods:
    """A workbook whose sheets are all read when it is opened."""

    def __init__(self, source: Source) -> None:
        self._sheets: dict[str, Sheet] = {}
        depth = 0  # of tables, since a cell may hold one
        with open_zip(source) as archive, archive.open("content.xml") as xml:
            for event, element in iterparse(xml, ("start", "end")):
                if element.tag == _SHEET:
                    depth += 1 if event == "start" else -1
                    if event == "start" and depth == 1:
                        builder = _SheetBuilder()
                        self._sheets[element.get(f"{_TABLE}name", "")] = builder.sheet
                elif element.tag == _ROW and event == "end" and depth == 1:
                    builder.add_row(element)
                    element.clear()
        if element.find(f"*/{_OFFICE}spreadsheet") is None:  # the last to end is the document
            raise InvalidData(
                "The file is an OpenDocument file, but not a spreadsheet. Send an ods."
            )
        self.names = list(self._sheets)

    def sheet(self, name: str) -> Sheet:
        return self._sheets[name]


class _SheetBuilder:
    """A sheet as it is read. Empty rows and cells are only counted until something follows."""

    def __init__(self) -> None:
        self.sheet = Sheet([])
        self._height = self._width = self._filled = 0

    def add_row(self, row: Element) -> None:
        top, repeats = self._height, _count(row, "rows-repeated")
        self._height += repeats
        if values := self._values(row, top):
            self._width = max(self._width, len(values))
            self._filled += repeats * count_filled(values)
            check_extent(self._height, self._width, self._filled)
            self.sheet.rows += [[]] * (top - len(self.sheet.rows)) + [values] * repeats

    def _values(self, row: Element, top: int) -> list[Any]:
        values: list[Any] = []
        stop = 0
        for cell in row:
            left, stop = stop, stop + _count(cell, "columns-repeated")
            if (value := _value(cell)) is not None:
                check_extent(1, stop, 0)
                values += [None] * (left - len(values)) + [value] * (stop - left)
                down, across = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
                if down > 1 or across > 1:
                    self.sheet.merges.append(Merge(top, top + down, left, left + across))
            elif _is_uncalculated(cell):
                self.sheet.uncalculated.setdefault(left, []).append(top)
        return values


def _count(element: Element, name: str) -> int:
    return max(1, int(element.get(f"{_TABLE}number-{name}", 1)))


def _is_uncalculated(cell: Element) -> bool:
    has_result = cell.get(_TYPE) or cell.get(_CALC_TYPE) or cell.findall(_PARAGRAPH)
    return f"{_TABLE}formula" in cell.attrib and not has_result


def _value(cell: Element) -> Any:
    kind, attributes = cell.get(_TYPE), cell.attrib
    if cell.get(_CALC_TYPE) == "error":
        return None
    if kind in ("float", "percentage", "currency"):
        return float(attributes[f"{_OFFICE}value"])
    if kind == "boolean":
        return attributes[f"{_OFFICE}boolean-value"].lower() in ("true", "1")
    if kind == "date":
        return attributes[f"{_OFFICE}date-value"].removesuffix("T00:00:00")
    if kind == "time" and (time := _TIME.fullmatch(attributes[f"{_OFFICE}time-value"])):
        return ":".join(time.groups())
    shown = " ".join(map(_text, cell.findall(_PARAGRAPH))).strip()
    return cell.get(f"{_OFFICE}string-value") or shown or None


def _text(element: Element) -> str:
    own = " " if element.tag in _SPACES else element.text or ""
    return own + "".join(_text(child) + (child.tail or "") for child in element)
