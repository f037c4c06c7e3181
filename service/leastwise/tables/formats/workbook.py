"""xlsx workbooks, measured before they are unpacked."""

import copy
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import fastexcel
import numpy as np
import polars as pl

from leastwise.batches import Batches
from leastwise.errors import InvalidData, InvalidRequest, LimitExceeded, Note, listed, quoted
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.spelling import number_label
from leastwise.tables.detect import Source, opened
from leastwise.tables.formats.frames import to_text
from leastwise.tables.formats.layout import find_layout
from leastwise.tables.names import Finder
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, text_mark
from leastwise.work import MIB, checkpoint, limits, reserve

_ROWS_SEEN = 40
_BYTES_A_CELL = 80  # in the reader's grid, and in the frames and the block made of it

_TAG = rb"<(?:\w+:)?"
_PLACED = re.compile(_TAG + rb"""c\s[^<>]*?\br\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_UNPLACED = re.compile(_TAG + rb"c(?=[\s/>])(?![^<>]*\br\s*=)")
_ROW = re.compile(_TAG + rb"""row\b(?:[^<>]*?\br\s*=\s*["'](\d+))?""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
_SHARED = re.compile(rb"""\bt\s*=\s*["']s["']""")
_STRING = re.compile(_TAG + rb"si>")


def read_workbook(source: Source, options: ReadOptions) -> Table:
    reserve(_measure(source), "Unpacking the workbook")
    book = fastexcel.read_excel(source)
    name, strings, notes = _choose_sheet(book, options.sheet)
    # As text a number loses digits, and as a number a boolean is 0 or 1, so both are needed.
    numbers = _load(book, name, "float").to_numpy(writable=True)
    for column, cells in enumerate(strings.get_columns()):
        numbers[cells.is_in(["true", "false"]).fill_null(False).to_numpy(), column] = np.nan
    head = [
        [
            (cell or "").strip() if np.isnan(number) else number_label(number)
            for cell, number in zip(row, values, strict=True)
        ]
        for row, values in zip(
            strings.head(_ROWS_SEEN).rows(), numbers[:_ROWS_SEEN].tolist(), strict=True
        )
    ]
    layout = find_layout(head, options.header)
    block = _block(strings, numbers, layout.start)
    decimal = options.decimal or text_mark(block)
    if decimal == ",":  # text such as 1.234 was taken for a number; only true numbers are booleans
        numbers[np.isnan(_load(book, name, "boolean").cast(pl.Float64).to_numpy())] = np.nan
        block = _block(strings, numbers, layout.start)
    block = replace(block, written=partial(_written, book, name, strings, layout.start))
    return Table(
        "file",
        Batches.held([block]),
        [len(block)],
        layout.width,
        layout.header,
        layout.blank,
        notes=notes + layout.notes,
        decimal=decimal,
        padding=layout.padding,
        first_row=layout.first_row,
    )


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    checkpoint()
    return book.load_sheet(name, header_row=None, dtypes=dtype).to_polars()


def _written(
    book: fastexcel.ExcelReader, name: str, strings: pl.DataFrame, start: int, column: int
) -> Text:
    """The cells of a column that are text in the sheet, even if they spell a number."""
    is_number = _load(book, name, "boolean").to_series(column).is_not_null()
    return to_text(strings.to_series(column).set(is_number, None)[start:])


def _block(strings: pl.DataFrame, numbers: np.ndarray, start: int) -> Block:
    is_text = np.isnan(numbers[start:]) & strings[start:].select(pl.all().is_not_null()).to_numpy()
    texts = {
        column: to_text(strings.to_series(column)[start:].set(pl.Series(~is_text[:, column]), None))
        for column in np.flatnonzero(is_text.any(axis=0)).tolist()
    }
    return Block(np.asfortranarray(numbers[start:]), texts)


def _choose_sheet(
    book: fastexcel.ExcelReader, sheet: str | int | None
) -> tuple[str, pl.DataFrame, list[Note]]:
    names = book.sheet_names
    if sheet is not None:
        place = Finder(names).find(sheet) if isinstance(sheet, str) else None
        if place is None:
            place = {str(at + 1): at for at in range(len(names))}.get(str(sheet))
        if place is None:
            raise InvalidRequest(f"There is no sheet {quoted(sheet)}, only {listed(names)}.")
        return names[place], _load(book, names[place], "string"), []
    filled = {name: cells for name in names if (cells := _load(book, name, "string")).height}
    # A sheet of remarks, with one column or one row, is not a rival to a table.
    found = [name for name, cells in filled.items() if min(cells.shape) > 1] or list(filled)
    if not found:
        raise InvalidData("The workbook is empty. Send a table with at least one row.")
    if len(found) > 1:
        raise InvalidData(f"Several sheets hold data: {listed(found)}. Choose one with `sheet`.")
    message = f"Read the sheet {quoted(found[0])}, the only one with a table"
    notes = [Note(code="sheet_chosen", message=message)] if len(filled) > 1 else []
    return found[0], filled[found[0]], notes


def _measure(source: Source) -> int:
    """The memory that reading will take. A sheet is held as a full grid, however empty it is."""
    size = cells = shared = longest = 0
    with opened(source) as file, zipfile.ZipFile(file) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise InvalidData(
                "The file is a zip archive but not xlsx. Unpack it or save it as xlsx; or, if it "
                "is from numpy.savez, send it with Content-Type: application/x-npz."
            )
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            height = width = unplaced = filled = 0
            for xml in _unpack(archive, member):
                _check_size(size := size + len(xml))
                if placed := _PLACED.findall(xml):
                    filled += len(placed)
                    letters, rows = map(set, zip(*placed, strict=True))
                    width = max(width, *map(_column_number, letters))
                    height = max(height, *map(int, rows))
                if _UNPLACED.search(xml):  # such a cell follows the one before it
                    rows_xml = _ROW.split(xml)
                    numbered = (int(row) for row in rows_xml[1::2] if row)
                    height = max(height, *numbered, 0) + rows_xml[1::2].count(None)
                    unplaced = max(unplaced, *(len(_UNPLACED.findall(r)) for r in rows_xml[::2]))
                shared += len(_SHARED.findall(xml))
                if member.filename.lower().endswith("sharedstrings.xml"):
                    cells += sum(map(int, _STRING_COUNT.findall(xml)))
                    longest = max(longest, *map(len, _STRING.split(xml)[1:]), 0)
            if not unplaced and height * width > max(1_000_000, 100 * filled):
                raise LimitExceeded(
                    f"A sheet spans {height:,} rows and {width:,} columns, and nearly all of that "
                    "is empty. Delete stray cells far from the table."
                )
            cells += height * (width + unplaced)
    _check_size(8 * cells)
    return size + _BYTES_A_CELL * cells + 2 * shared * longest


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member in pieces that end between rows or strings, whatever size it claims to have."""
    member = copy.copy(member)
    member.file_size = 2 * limits().max_workbook_bytes
    rest = b""
    with archive.open(member) as file:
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


def _check_size(size: int) -> None:
    if size > limits().max_workbook_bytes:
        raise LimitExceeded(
            f"The workbook unpacks to more than {limits().max_workbook_bytes / MIB:,.0f} MiB "
            "(LEASTWISE_MAX_WORKBOOK_BYTES). Delete stray cells far from the table, or send CSV "
            "or Parquet."
        )
