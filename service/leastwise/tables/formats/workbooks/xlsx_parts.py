"""What calamine does not tell of an xlsx workbook: its size, merged cells and formulas.

The parts are those of ECMA-376, part 1, section 18. They are searched, not parsed, for speed.
"""

import copy
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree import ElementTree

from leastwise.core.work import MIB, checkpoint, limits
from leastwise.tables.formats.packed import open_member
from leastwise.tables.formats.workbooks.sheet import BYTES_A_CELL, Merge, check_extent, check_size
from leastwise.tables.source import Source, opened

_TAG = rb"<(?:\w+:)?"
_PLACED = re.compile(_TAG + rb"""c\s[^<>]*?\br\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_UNPLACED = re.compile(_TAG + rb"c(?=[\s/>])(?![^<>]*\br\s*=)")
_ROW = re.compile(_TAG + rb"""row\b(?:[^<>]*?\br\s*=\s*["'](\d+))?""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
_SHARED = re.compile(rb"""\bt\s*=\s*["']s["']""")
_STRING = re.compile(_TAG + rb"si>")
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
_LARGEST_INDEX = 16 * MIB  # of the parts that list the sheets


@dataclass
class Markup:
    """Of one sheet. Formulas are listed by column, as their rows."""

    merges: list[Merge] = field(default_factory=list)
    valueless: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    zeros: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    calculated: set[int] = field(default_factory=set)  # columns with a result other than 0
    # Libraries that write formulas store 0 as each result, and ask for a calculation on opening.
    awaits_calculation: bool = False

    def search(self, xml: bytes) -> None:
        for left, top, right, bottom in _MERGE.findall(xml) if b"mergeCell" in xml else ():
            columns = _column_number(left) - 1, _column_number(right)
            self.merges.append(Merge(int(top) - 1, int(bottom), *columns))
        for attributes, result in _FORMULA.findall(xml) if b"<f" in xml or b":f" in xml else ():
            place = _PLACE.search(attributes)
            # A cell that does not say where it is counts as one beside the table.
            column, row = (_column_number(place[1]) - 1, int(place[2]) - 1) if place else (-1, 1)
            if result == b"0":
                self.zeros[column].append(row)
            elif result or _HOLDS_TEXT.search(attributes):
                self.calculated.add(column)
            else:
                self.valueless[column].append(row)

    def uncalculated(self) -> dict[int, list[int]]:
        stand_ins = self.zeros.keys() - self.calculated if self.awaits_calculation else set()
        return {
            column: sorted(self.valueless[column] + self.zeros[column] * (column in stand_ins))
            for column in self.valueless.keys() | stand_ins
        }


def survey(source: Source) -> tuple[int, dict[str, Markup]]:
    """The memory that reading will take, and each sheet's markup by its name."""
    with opened(source) as file, zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        parts, awaits_calculation = _sheet_parts(archive)
        markups = {part: Markup(awaits_calculation=awaits_calculation) for part in parts.values()}
        return _measure(archive, markups), {name: markups[part] for name, part in parts.items()}


def _sheet_parts(archive: zipfile.ZipFile) -> tuple[dict[str, str], bool]:
    """The file name of each sheet's part, and whether the workbook asks to be calculated."""

    def elements(ending: str) -> list[tuple[str, dict[str, str]]]:
        member = next(m for m in archive.infolist() if m.filename.lower().endswith(ending))
        with open_member(archive, member) as file:
            xml = file.read(_LARGEST_INDEX)
        if b"<!DOCTYPE" in xml:
            raise ValueError("entities could unpack without bound")
        return [
            (_local(element.tag), {_local(key): value for key, value in element.items()})
            for element in ElementTree.fromstring(xml).iter()
        ]

    targets = {own.get("Id"): own.get("Target", "") for _, own in elements("workbook.xml.rels")}
    workbook = elements("workbook.xml")
    parts = {own["name"]: _part(targets[own["id"]]) for tag, own in workbook if tag == "sheet"}
    return parts, any(own.get("fullCalcOnLoad") in ("1", "true") for _, own in workbook)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _part(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name.lower()


def _measure(archive: zipfile.ZipFile, markups: dict[str, Markup]) -> int:
    """A sheet is held as a full grid, however empty it is."""
    size = cells = shared = longest = 0
    for member in archive.infolist():
        markup = markups.get(_part(member.filename))
        height = width = unplaced = filled = 0
        for xml in _unpack(archive, member):
            check_size(size := size + len(xml))
            if markup:
                markup.search(xml)
            if placed := _PLACED.findall(xml):
                filled += len(placed)
                letters, rows = map(set, zip(*placed, strict=True))
                width = max(width, *map(_column_number, letters))
                height = max(height, *map(int, rows))
            if _may_lack_places(xml) and _UNPLACED.search(
                xml
            ):  # such a cell follows the one before it
                rows_xml = _ROW.split(xml)
                numbered = (int(row) for row in rows_xml[1::2] if row)
                height = max(height, *numbered, 0) + rows_xml[1::2].count(None)
                unplaced = max(unplaced, *(len(_UNPLACED.findall(r)) for r in rows_xml[::2]))
            shared += len(_SHARED.findall(xml))
            if member.filename.lower().endswith("sharedstrings.xml"):
                cells += sum(map(int, _STRING_COUNT.findall(xml)))
                longest = max(longest, *map(len, _STRING.split(xml)[1:]), 0)
        if not unplaced:
            check_extent(height, width, filled)
        cells += height * (width + unplaced)
    check_size(8 * cells)
    return size + BYTES_A_CELL * cells + 2 * shared * longest


def _may_lack_places(xml: bytes) -> bool:
    """Quicker than the search: in most pieces, every tag that starts with c is a placed cell."""
    return b":c" in xml or xml.count(b"<c") != xml.count(b'<c r="')


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member in pieces that end between rows or strings, whatever size it claims to have."""
    member = copy.copy(member)
    member.file_size = 2 * limits().max_workbook_bytes
    rest = b""
    with open_member(archive, member) as file:
        while chunk := file.read(4 * MIB):
            checkpoint()
            rest += chunk
            end = max(rest.rfind(b"</row>"), rest.rfind(b"</si>"))
            end = end if end > 0 else rest.rfind(b"<") if len(rest) > 32 * MIB else 0
            yield rest[:end]
            rest = rest[end:]
    yield rest


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number
