"""xlsx workbooks (ECMA-376, part 1, section 18), whose cells calamine reads.

It does not tell of formulas or number formats, so a sheet's XML is also searched for those.
"""

import re
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from leastwise.core.errors import LimitExceeded
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.quantities import WORKBOOK_DAYS, WORKBOOK_EPOCH
from leastwise.tables.formats.packed import open_zip, zip_size
from leastwise.tables.formats.workbooks.reader import read_workbook
from leastwise.tables.formats.workbooks.sheet import Formulas, Merge, Sheet
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, opened
from leastwise.tables.table import Table

_TAG = rb"<(?:\w+:)?"
_CELL = _TAG + rb"c\b([^<>]*)>\s*"
_ITS_FORMULA = _TAG + rb"f\b[^<>]*?(?:/>|>[^<]*</[\w:]+>)\s*"
_ITS_VALUE = _TAG + rb"v\b[^<>]*>"
_FORMULA = re.compile(rb"%s%s(?:%s([^<]*))?" % (_CELL, _ITS_FORMULA, _ITS_VALUE))
_NEGATIVE = re.compile(rb"%s(?:%s)?%s(-[^<]*)" % (_CELL, _ITS_FORMULA, _ITS_VALUE))
_FILLED_CELL = re.compile(_TAG + rb"c\s([^<>]*[^<>/])>")
# These are searched for among a cell's attributes.
_PLACE = re.compile(rb"""\br\s*=\s*["']\$?([A-Za-z]+)\$?(\d+)""")
_STYLE = re.compile(rb"""\bs\s*=\s*["'](\d{1,9})""")
_HOLDS_NO_NUMBER = re.compile(rb"""\bt\s*=\s*["'][sibe]""")
_HOLDS_TEXT = re.compile(rb"""\bt\s*=\s*["'](?:str|inlineStr)""")
_BYTES_FOR_FORMATS = 1 << 16
_PLAIN_CELLS = {float, str, type(None)}


def read(source: Source, options: ReadOptions) -> Table:
    return read_workbook("an xlsx workbook", partial(_Xlsx, source), zip_size(source), options)


class _Xlsx:
    """A workbook that is open in calamine, and the settings in its workbook.xml."""

    def __init__(self, source: Source) -> None:
        with opened(source) as file:
            self._book = CalamineWorkbook.from_filelike(file)
        self._source, self.names = source, self._book.sheet_names
        self._settings = _attributes(self._part("workbook.xml"))

    def sheet(self, name: str) -> Sheet:
        rows, merges = self._cells(name)
        link = next(own["id"] for own in self._settings if own.get("name") == name and "id" in own)
        links = _attributes(self._part("workbook.xml.rels"))
        xml = self._part(next(own["Target"] for own in links if own.get("Id") == link))
        if time in map(type, chain.from_iterable(rows)):
            epoch = datetime(1904, 1, 1) if self._is_set("date1904") else WORKBOOK_EPOCH
            _restore_early_dates(rows, xml, epoch)
        for row in rows:
            row[:] = [cell if type(cell) in _PLAIN_CELLS else _plain(cell) for cell in row]
        awaits_calculation = self._is_set("fullCalcOnLoad")
        uncalculated = _formulas(xml).uncalculated(awaits_calculation=awaits_calculation)
        styles = self._part("styles.xml")
        return Sheet(rows, merges, uncalculated, _number_formats(xml, styles) if styles else {})

    def _cells(self, name: str) -> tuple[list[list[Any]], list[Merge]]:
        try:
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
        except CalamineError as error:
            if "Cell limit exceeded" in str(error):
                detail = "A sheet spans too many cells. Delete stray cells far from the table."
                raise LimitExceeded(detail) from None
            raise
        merges = [
            Merge(top, bottom + 1, left, right + 1)
            for (top, left), (bottom, right) in sheet.merged_cell_ranges
        ]
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        return rows, merges

    def _part(self, path: str) -> bytes:
        """Read the part whose path ends so, or nothing. Writers differ in folders and case."""
        with open_zip(self._source) as archive:
            found = (own for own in archive.namelist() if _rooted(own).endswith(_rooted(path)))
            return next(map(archive.read, found), b"")

    def _is_set(self, flag: str) -> bool:
        return any(own.get(flag) in ("1", "true") for own in self._settings)


def _restore_early_dates(rows: list[list[Any]], xml: bytes, epoch: datetime) -> None:
    """Correct the dates before day 0, of which calamine keeps only the time of day."""
    for attributes, days in _NEGATIVE.findall(xml):
        column, row = _place(attributes)
        if column >= 0 and type(rows[row][column]) is time:
            rows[row][column] = epoch + timedelta(seconds=round(float(days) * SECONDS_A_DAY, 3))


def _plain(cell: CellError | int | date | time | timedelta) -> float | str | None:
    """Spell a boolean or a date as text. A time or a duration is a date near the sheet's day 0."""
    if isinstance(cell, CellError):
        return None
    if isinstance(cell, int):
        return str(cell).lower() if isinstance(cell, bool) else float(cell)
    if isinstance(cell, timedelta):
        if not 0 <= cell.days < WORKBOOK_DAYS:  # which would be taken for a date
            return f"{cell.total_seconds():.3f} s"
        cell = WORKBOOK_EPOCH + cell
    elif isinstance(cell, time):
        cell = datetime.combine(WORKBOOK_EPOCH, cell)
    elif not isinstance(cell, datetime):
        cell = datetime.combine(cell, time())
    return cell.isoformat(" ", "milliseconds").removesuffix(".000")


def _number_formats(xml: bytes, styles: bytes) -> dict[int, str | int]:
    """Find the format of most of each column's first numbers, unless it is General."""
    counts = defaultdict[int, Counter[int]](Counter)
    for attributes in _FILLED_CELL.findall(xml, 0, _BYTES_FOR_FORMATS):
        column, _ = _place(attributes)
        if column >= 0 and not _HOLDS_NO_NUMBER.search(attributes):
            style = _STYLE.search(attributes)
            counts[column][int(style[1]) if style else 0] += 1
    root = ElementTree.fromstring(styles)
    codes = {own.get("numFmtId"): own.get("formatCode") for own in root.iterfind("*/{*}numFmt")}
    ids = dict(enumerate(own.get("numFmtId", "0") for own in root.iterfind("{*}cellXfs/{*}xf")))
    used = {column: ids.get(own.most_common(1)[0][0], "0") for column, own in counts.items()}
    return {column: codes.get(id) or int(id) for column, id in used.items() if id != "0"}


def _formulas(xml: bytes) -> Formulas:
    formulas = Formulas()
    for attributes, result in _FORMULA.findall(xml) if b"<f" in xml or b":f" in xml else ():
        column, row = _place(attributes)
        if result == b"0":
            formulas.stand_ins[column].append(row)
        elif result or _HOLDS_TEXT.search(attributes):
            formulas.calculated.add(column)
        else:
            formulas.valueless[column].append(row)
    return formulas


def _place(attributes: bytes) -> tuple[int, int]:
    """Return a cell's column and row. One that names no place counts as beside the table."""
    if not (place := _PLACE.search(attributes)):
        return -1, 1
    column = 0
    for letter in place[1].upper()[:8]:
        column = 26 * column + letter - ord("A") + 1
    return column - 1, int(place[2]) - 1


def _attributes(xml: bytes) -> list[dict[str, str]]:
    """List the attributes of each element, without their namespaces."""
    return [
        {key.rpartition("}")[2]: value for key, value in element.items()}
        for element in ElementTree.fromstring(xml).iter()
    ]


def _rooted(path: str) -> str:
    return "/" + path.replace("\\", "/").lstrip("./").lower()
