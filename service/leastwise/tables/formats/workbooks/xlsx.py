"""xlsx workbooks (ECMA-376, part 1, section 18), whose cells calamine reads.

It does not tell of merged cells or formulas, so a sheet's XML is also searched for those.
"""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np

from leastwise.core.work import MIB
from leastwise.engine.arrays import Floats, Mask
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import are_padded
from leastwise.tables.formats.packed import open_zip, zip_size
from leastwise.tables.formats.workbooks.sheet import (
    Formulas,
    Merge,
    Sheet,
    check_extent,
    open_workbook,
    read_workbook,
)
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table

_TAG = rb"<(?:\w+:)?"
_CELL_NAME = rb"\$?([A-Za-z]+)\$?(\d+)"
_MERGE = re.compile(
    _TAG + rb"""mergeCell\s[^<>]*?\bref\s*=\s*["']%s:%s""" % (_CELL_NAME, _CELL_NAME)
)
_FORMULA = re.compile(
    _TAG + rb"c\b([^<>]*)>\s*" + _TAG + rb"f\b[^<>]*?(?:/>|>[^<]*</[\w:]+>)\s*"
    rb"(?:" + _TAG + rb"v\b[^<>]*>([^<]*))?"
)
_PLACE = re.compile(rb"""\br\s*=\s*["']""" + _CELL_NAME)
_FILLED_CELL = re.compile(_TAG + rb"c\s([^<>]*[^<>/])>")
_STYLE = re.compile(rb"""\bs\s*=\s*["'](\d{1,9})""")
_HOLDS_NO_NUMBER = re.compile(rb"""\bt\s*=\s*["'][sibe]""")
_BYTES_FOR_FORMATS, _ROWS_FOR_CODES = 1 << 16, 200
_HOLDS_TEXT = re.compile(rb"""\bt\s*=\s*["'](?:str|inlineStr)""")


def read(source: Source, options: ReadOptions) -> Table:
    book = open_workbook("an xlsx workbook", _Workbook, source, zip_size(source))
    return read_workbook(book, options)


class _Workbook:
    def __init__(self, source: Source) -> None:
        import fastexcel

        self._source, self._book = source, fastexcel.read_excel(source)
        self.names = self._book.sheet_names

    def _load(self, name: str, dtype: Any) -> Any:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    def sheet(self, name: str) -> Sheet:
        loaded = self._load(name, "string")
        if not loaded.height:
            return Sheet(Block(np.empty((0, 0))))
        strings, left = loaded.to_arrow(), loaded.selected_columns[0].absolute_index
        del loaded
        filled = sum(len(cells) - cells.null_count for cells in strings.columns)
        check_extent(strings.num_rows, strings.num_columns, filled)
        block = _block(strings, self._numbers(name, strings))
        sheet = Sheet(block, with_text_as_text=partial(_Workbook.with_text_as_text, name=name))
        merges, uncalculated, formats = _markup(self._source, name)
        sheet.number_formats = {column - left: own for column, own in formats.items()}
        sheet.codes = frozenset(
            column
            for column, cells in enumerate(strings.slice(0, _ROWS_FOR_CODES).columns)
            if are_padded(cells.drop_null().to_pylist())
            or are_padded([str(sheet.number_formats.get(column))])
        )
        return sheet.placed(left, merges, uncalculated)

    def with_text_as_text(self, name: str) -> Block:
        """Only true numbers can be read as booleans, which tells them from text such as 1.234."""
        strings = self._load(name, "string").to_arrow()
        numbers = self._numbers(name, strings)
        for column, cells in enumerate(self._load(name, "boolean").to_arrow().columns):
            numbers[_mask(cells.is_null()), column] = np.nan
        return _block(strings, numbers)

    def _numbers(self, name: str, strings: Any) -> Floats:
        """As text a number loses digits, and as a number a boolean is 0 or 1, so both are read."""
        import pyarrow as pa
        import pyarrow.compute as pc

        numbers = np.empty(strings.shape, order="F")
        for column, cells in enumerate(self._load(name, "float").to_arrow().columns):
            numbers[:, column] = cells.to_numpy(zero_copy_only=False)
            is_boolean = pc.is_in(strings.column(column), pa.array(["true", "false"]))
            numbers[_mask(is_boolean), column] = np.nan
        return numbers


def _mask(booleans: Any) -> Mask:
    mask: Mask = booleans.to_numpy(zero_copy_only=False)
    return mask


def _block(strings: Any, numbers: Floats) -> Block:
    """A block in which each cell that is filled, and is no number, is text."""
    texts = {}
    for column, cells in enumerate(strings.columns):
        is_text = np.isnan(numbers[:, column]) & _mask(cells.is_valid())
        if is_text.any():
            coded = cells.filter(is_text).dictionary_encode()
            texts[column] = Text(coded.dictionary.to_pylist(), np.full(len(cells), -1, np.int32))
            texts[column].codes[is_text] = coded.indices.to_numpy()
    return Block(numbers, texts)


def _markup(
    source: Source, name: str
) -> tuple[list[Merge], dict[int, list[int]], dict[int, str | int]]:
    """Find a sheet's merged cells, and by column its uncalculated rows and its number format."""
    merges, formulas, start = [], Formulas(), b""
    with open_zip(source) as archive:
        members = {_file_name(path): path for path in archive.namelist()}
        workbook = _elements(archive, "workbook.xml")
        link = next(own["id"] for own in workbook if own.get("name") == name and "id" in own)
        links = _elements(archive, "workbook.xml.rels")
        target = next(own["Target"] for own in links if own.get("Id") == link)
        with archive.open(members[_file_name(target)]) as file:
            for xml in _whole_rows(file):
                merges += _merges(xml)
                _add_formulas(xml, formulas)
                start = start or xml[:_BYTES_FOR_FORMATS]
        formats = _number_formats(archive, start) if "styles.xml" in members else {}
    awaits_calculation = any(own.get("fullCalcOnLoad") in ("1", "true") for own in workbook)
    return merges, formulas.uncalculated(awaits_calculation=awaits_calculation), formats


def _number_formats(archive: zipfile.ZipFile, xml: bytes) -> dict[int, str | int]:
    """Find the format of most of each column's numbers in these rows, unless it is General."""
    styles = defaultdict[int, Counter[int]](Counter)
    for attributes in _FILLED_CELL.findall(xml):
        if (place := _PLACE.search(attributes)) and not _HOLDS_NO_NUMBER.search(attributes):
            style = _STYLE.search(attributes)
            styles[_column_number(place[1]) - 1][int(style[1]) if style else 0] += 1
    path = next(path for path in archive.namelist() if _file_name(path) == "styles.xml")
    root = ElementTree.fromstring(archive.read(path))
    codes = {own.get("numFmtId"): own.get("formatCode") for own in root.iterfind("*/{*}numFmt")}
    ids = dict(enumerate(own.get("numFmtId", "0") for own in root.iterfind("{*}cellXfs/{*}xf")))
    used = {column: ids.get(own.most_common(1)[0][0], "0") for column, own in styles.items()}
    return {column: codes.get(id) or int(id) for column, id in used.items() if id != "0"}


def _merges(xml: bytes) -> list[Merge]:
    return [
        Merge(int(top) - 1, int(bottom), _column_number(left) - 1, _column_number(right))
        for left, top, right, bottom in (_MERGE.findall(xml) if b"mergeCell" in xml else ())
    ]


def _add_formulas(xml: bytes, formulas: Formulas) -> None:
    for attributes, result in _FORMULA.findall(xml) if b"<f" in xml or b":f" in xml else ():
        place = _PLACE.search(attributes)
        # A cell that does not say where it is counts as one beside the table.
        column, row = (_column_number(place[1]) - 1, int(place[2]) - 1) if place else (-1, 1)
        if result == b"0":
            formulas.stand_ins[column].append(row)
        elif result or _HOLDS_TEXT.search(attributes):
            formulas.calculated.add(column)
        else:
            formulas.valueless[column].append(row)


def _elements(archive: zipfile.ZipFile, ending: str) -> list[dict[str, str]]:
    """The attributes, without their namespaces, of each element of the part whose name ends so."""
    path = next(path for path in archive.namelist() if path.lower().endswith(ending))
    return [
        {key.rpartition("}")[2]: value for key, value in element.items()}
        for element in ElementTree.fromstring(archive.read(path)).iter()
    ]


def _file_name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name.lower()


def _whole_rows(file: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := file.read(4 * MIB):
        rows, end, rest = (rest + chunk).rpartition(b"row>")
        yield rows + end
    yield rest


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number
