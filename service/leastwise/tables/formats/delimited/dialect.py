"""How a delimited file is written, judged by its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from leastwise.core.errors import InvalidData, Note
from leastwise.tables.cells.codes import padded_columns
from leastwise.tables.cells.dates import is_period, looks_like_date
from leastwise.tables.cells.quantities import form_of
from leastwise.tables.cells.spelling import (
    MISSING,
    Mark,
    decimal_mark,
    is_number,
    is_plain_number,
    missing_spellings,
    reads_two_ways,
    split_currency,
)
from leastwise.tables.formats.layout import TableLayout, find_layout
from leastwise.tables.formats.lines import Row, is_comment, usual_width
from leastwise.tables.formats.preamble import MOST_SETTINGS, count_settings
from leastwise.tables.formats.text import lines_of, not_text, refuse_zeros
from leastwise.tables.options import ReadOptions

# In order of preference: 1,5;2,5 splits evenly at commas too.
_DELIMITERS = "\t;|, "
_LINES_SEEN, _BYTES_SEEN = 40, 32_768
_SETTINGS_BYTES = 1 << 17
_COMMON_NA = ["NA", "N/A", "n/a", "?", "null", "NULL", "#N/A"]
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")
# Comments with another mark than #. One line that starts with % may be names, as in "% fat".
_REMARKS = re.compile(rb"(?:(?://|! |-- ).*\n)+|(?:%(?: .*)?\r?\n){2,}")
_PADDED = re.compile(r"(?<![0-9.:])0[0-9]{4}")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')


@dataclass(frozen=True)
class Dialect:
    """All that the reader needs to know of a file before it parses the rows."""

    delimiter: str
    decimal: Mark
    layout: TableLayout
    skip: int  # lines above the first row of data
    words: frozenset[int]  # columns that start with something other than numbers
    na: list[str]  # the spellings of missing that were seen
    common_na: list[str]  # those that may well come later
    notes: list[Note]
    skip_rows: Sequence[int] = ()  # which may have any width


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def find_dialect(data: bytes, options: ReadOptions) -> Dialect:
    above, delimiter = options.skip, options.delimiter
    if above is None:
        above, delimiter = _count_settings(data, delimiter)
        if remarks := _REMARKS.match(data, 0, _SETTINGS_BYTES):
            above = max(above, remarks[0].count(b"\n"))
    lines = _first_lines(data, above)
    if 20 * len(_CONTROL.findall(start := "".join(lines)[:2000])) > len(start):
        if not _CONTROL.search(start.replace("\0" * 4, "").replace("\0", "", 3)):
            refuse_zeros(data, 0)
        raise not_text()
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])) and hint[1] in _DELIMITERS:
        delimiter, lines[0] = delimiter or hint[1], "#\n"
    try:
        delimiter = delimiter or _find_delimiter(lines)
        rows, ends = _head(lines, delimiter)
    except csv.Error:
        raise InvalidData(
            "A field in the first rows is too long. Look for a quote that is never closed, or set "
            "`delimiter`."
        ) from None
    # With commas, one field too many is more likely a decimal comma than R's row names.
    row_names = delimiter != "," or all(line.startswith('"') for line in lines)
    layout = find_layout(rows, options.header, row_names=row_names, skipped=above)
    skip = above + ends[layout.start]
    body = [row for row in rows[layout.start :] if not is_comment(row)]
    if any(_PADDED.search(line) for line in lines):
        layout = replace(layout, codes=padded_columns(body))
    decimal, notes = options.decimal, list(layout.notes)
    mark = decimal or _find_mark(data, skip, body, delimiter, notes)
    missing = missing_spellings(options.not_na or ())
    words, na = set(), set()
    for row in body[: 1 + 200 // layout.width]:
        for column, cell in enumerate(row[: layout.width]):
            if not cell or is_plain_number(cell):
                continue
            if cell.lower() in missing:
                na.add(cell)
            elif column not in words and (not is_number(cell) or split_currency(cell)[1]):
                words.add(column)
    common = [spelling for spelling in _COMMON_NA if spelling.lower() in missing]
    return Dialect(
        delimiter,
        mark,
        layout,
        skip,
        frozenset(words),
        sorted(na),
        common,
        notes,
        options.skip_rows or (),
    )


def _cells(line: bytes, delimiter: str) -> Row:
    return [cell.strip() for cell in next(split_rows([line.decode()], delimiter), [])]


def _count_settings(data: bytes, delimiter: str | None) -> tuple[int, str | None]:
    """Count the lines of settings, and name the delimiter if they could otherwise outvote it."""
    lines = data[:_SETTINGS_BYTES].rstrip().split(b"\n", MOST_SETTINGS)
    if len(data) > _SETTINGS_BYTES or len(lines) > MOST_SETTINGS:
        lines.pop()
    if len(lines) < 4:
        return 0, delimiter
    try:
        found = delimiter or _find_delimiter([line.decode() + "\n" for line in lines[-2:]])
        count = count_settings(lines, lambda line: _cells(line, found))
    except csv.Error:
        return 0, delimiter
    # A line break in quotes belongs to the header or to a row.
    if not count or lines[count].count(b'"') % 2:
        return 0, delimiter
    return count, found if found in "\t;|" else delimiter


def _first_lines(data: bytes, skip: int) -> list[str]:
    """Return enough lines to judge by, not counting comments; fewer where they are long."""
    lines, seen, size = [], 0, 0
    for line in islice(lines_of(data, skip), 5000):
        lines.append(line)
        if line.strip() and not line.startswith("#"):
            seen, size = seen + 1, size + len(line)
        if seen >= _LINES_SEEN or (size > _BYTES_SEEN and seen >= 8):
            break
    return lines


def _head(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """Split the lines into rows, and count the lines above each row and above the end."""
    rows: list[Row] = []
    ends, taken = [0], [0]

    def counting() -> Iterator[str]:
        for taken[0], line in enumerate(lines, 1):
            # A quote in a comment opens nothing.
            yield line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line

    for row in split_rows(counting(), delimiter):
        if delimiter == " " and row[:1] == ["#"] and len(row) > 1:
            row = ["#" + row[1], *row[2:]]
        rows.append(list(map(str.strip, row)))
        ends.append(taken[0])
    return rows, ends


def _find_delimiter(lines: list[str]) -> str:
    """Find the delimiter that splits most lines alike. One column gets one that it lacks."""
    lines = [line for line in lines if line.strip() and not line.startswith(("#", "```"))]
    text = "".join(lines)
    best, best_score = next((d for d in ";\t|" if d not in text), "\x1f"), 0.0
    for delimiter in (d for d in _DELIMITERS if d in text):
        counts = {line.count(delimiter) for line in lines}
        if len(counts) == 1 and delimiter != " " and '"' not in text:
            return delimiter
        try:
            rows = list(split_rows(lines, delimiter))
        except csv.Error:
            continue
        width = usual_width(rows)
        alike = [row for row in rows if len(row) == width]
        if width < 2 or _splits_values(rows, alike, delimiter):
            continue
        # Rows that are ragged still speak for a delimiter, though less.
        score = (len(alike) + sum(len(row) > 1 for row in rows)) / len(rows)
        if score > best_score:
            best, best_score = delimiter, score
        if score == 2:
            break
    return best


def _splits_values(rows: list[list[str]], alike: list[list[str]], delimiter: str) -> bool:
    """Tell whether it only cuts up values, as 1,5 or 1 May 2024 below one name, or New York."""
    whole = (delimiter.join(row) for row in rows[1:])
    one_name = delimiter in ", " and len(rows[0]) == 1
    if one_name and all(map(_is_one_value, whole)):
        return True
    if delimiter != " ":
        return False
    cells = [cell for row in alike[-3:] for cell in row[:100]]
    return not any(map(is_number, cells)) or any(cell[-1:] in ",;|" for cell in cells if cell)


def _is_one_value(text: str) -> bool:
    known = is_number(text) or looks_like_date(text) or is_period(text) or form_of(text)
    return bool(known) or text.lower() in MISSING


def _find_mark(data: bytes, skip: int, body: list[Row], delimiter: str, notes: list[Note]) -> Mark:
    unsettled: Mark = "either" if delimiter == ";" and len(body and body[0]) > 1 else "point?"
    cells = [cell for row in body for cell in row[:200]]
    mark = decimal_mark(cells, unsettled)
    others = [other for other in ".," if other != mark and other in "".join(cells)]
    doubtful = (
        [cell for cell in cells if mark not in cell and reads_two_ways(cell)] if others else []
    )
    if mark == unsettled and doubtful:
        lines = data[: 8 * _BYTES_SEEN].decode(errors="ignore").split("\n")[skip:-1]
        mark = decimal_mark(map(str.strip, chain(*split_rows(lines, delimiter))), unsettled)
    grouped = next((cell for cell in doubtful if mark not in cell), None)
    if grouped and mark != unsettled:
        message = (
            f"Numbers such as {grouped} were read as thousands, because other cells have '{mark}' "
            "as their decimal mark; set `decimal` if that is wrong"
        )
        notes.append(Note(code="thousands_separator", message=message))
    return mark
