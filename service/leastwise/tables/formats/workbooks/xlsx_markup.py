"""What calamine does not tell of an xlsx sheet: its merged cells and its formulas.

The parts are those of ECMA-376, part 1, section 18. A sheet is searched, not parsed, for speed.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree

from leastwise.core.work import MIB
from leastwise.tables.formats.packed import open_zip
from leastwise.tables.formats.workbooks.sheet import Formulas, Merge
from leastwise.tables.source import Source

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
_HOLDS_TEXT = re.compile(rb"""\bt\s*=\s*["'](?:str|inlineStr)""")


def read_markup(source: Source, name: str) -> tuple[list[Merge], dict[int, list[int]]]:
    """A sheet's merged cells, and by column the rows of formulas that were never calculated."""
    merges, formulas = [], Formulas()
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
    awaits_calculation = any(own.get("fullCalcOnLoad") in ("1", "true") for own in workbook)
    return merges, formulas.uncalculated(awaits_calculation=awaits_calculation)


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
