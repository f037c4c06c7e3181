"""Where a table starts among the first rows of a file or a sheet, and what its header is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note, counted, listed
from leastwise.tables.block import Block
from leastwise.tables.cells.dates import looks_like_date
from leastwise.tables.cells.spelling import (
    MISSING,
    PLACEHOLDERS,
    Mark,
    is_amount,
    is_number,
    is_plain_number,
)
from leastwise.tables.cells.unit_names import is_unit
from leastwise.tables.names import Header, check_width, column_names
from leastwise.tables.table import Table

Row = Sequence[str]

# This many columns are enough to tell a header from data.
COLUMNS_SEEN = 100
# numpy writes its header as a comment.
_COMMENT_MARK = re.compile(r"^# ?(?!of )(?=\w)")
_PROSE = re.compile(
    r"\b(?:the|of|by|is|are|was|were|be|been|has|have|this|these|that|with|and|for|not|please|see"
    r"|using|do|all|our|we|it|here|below|copyright|generated|created|exported|measured|logged"
    r"|written|follows?|columns|version|only|versus|per|will|should|must|which|where|when"
    r"|today|yesterday|todo|readings|measurements|file|von|vom|und|mit|für|avec|pour|para)\b"
    r"|\w{3} (?:de|du|des|der|del|di) \w{3}"
    r"|\w(?<!from) (?:a|an|at|in|on|to|from|as) \w{3}|[:=] |[.:!?]$|https?:",
    re.IGNORECASE,
)
_COMMENTED_WORDS = re.compile(r"# ?[A-Za-z]{3,}(?: [A-Za-z]{3,})+")  # may yet be a sentence
_CAPITALISED_PHRASE = re.compile(r"[A-Z][a-z]+(?: [a-z]{2,})+")


@dataclass(frozen=True)
class Layout:
    start: int  # the first row of data
    width: int
    padding: int  # columns at the end with neither a name nor a value
    header: Header | None
    first_row: Row
    notes: list[Note]

    @property
    def fewest_fields(self) -> int:
        """A row may lack the padding, unless filling it in would multiply the file's size."""
        return max(self.width - self.padding, self.width // 4)

    def table(
        self,
        blocks: Batches[Block],
        sizes: list[int],
        streamed: bool,
        notes: list[Note],
        mark: Mark,
    ) -> Table:
        if self.header:
            table = Table.headed(self.header, blocks, sizes, streamed)
        else:
            table = Table("file", blocks, sizes, self.width, None, streamed=streamed)
        table.notes, table.decimal = notes, mark
        table.padding, table.first_row = self.padding, self.first_row
        return table


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "```")) and row[0].lower() not in MISSING


def usual_width(rows: Sequence[Row]) -> int:
    """The width that accounts for most cells, so that short titles cannot outvote the table."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (width * counts[width] ** 2, width), default=0)


def extent(row: Row) -> int:
    if row and row[-1]:
        return len(row)
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def is_value(cell: str) -> bool:
    if is_plain_number(cell):
        return True
    may_be = not cell.isalpha() or cell[0] in "iI"  # as in inf
    return may_be and (is_amount(cell) or looks_like_date(cell))


def is_word(cell: str) -> bool:
    return not (is_value(cell) or cell.lower() in MISSING or cell.lower() in PLACEHOLDERS)


def is_units(row: Row, numeric: Sequence[int]) -> bool:
    """Whether a row below the names gives their units. It has no number, so it cannot be data."""
    row = [_COMMENT_MARK.sub("", cell) for cell in row[:COLUMNS_SEEN]]
    cells = [row[column] for column in numeric if column < len(row) and row[column] != "1"]
    if any(is_value(c) and not is_unit(c) for c in cells) or not any(map(is_word, cells)):
        return False
    filled = [cell for cell in row if cell]
    if all(cell.isalpha() and cell.isupper() for cell in row):
        return False  # in columns of codes such as A, 4 and F
    known = sum(map(is_unit, filled))
    return 2 * known > len(filled) or (3 * known >= len(filled) and len(cells) > 2)


def _describes_columns(row: Row, rest: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether a row holds units that are not known as such: words of its own above all numbers.

    Codes among numbers are single letters or recur, and a failed reading is one word throughout.
    """
    cells = {column: row[column] for column in numeric if column < len(row)}
    words = {cell for cell in cells.values() if len(cell) > 1 and is_word(cell)}
    if len(cells) < 3 or len(words) < 2:  # too little to go by
        return False
    if any(is_number(c) or looks_like_date(c) for c in cells.values()):
        return False
    under = (r[column] for r in rest if not is_comment(r) for column in cells if column < len(r))
    return not any(map(is_word, under))


def _is_prose(row: Row) -> bool:
    """Whether it is a comment in sentences, which may have as many words as the table columns."""
    if not is_comment(row):
        return False
    cells = [_COMMENT_MARK.sub("", row[0]), *row[1:COLUMNS_SEEN]]
    if cells[0].startswith("# of "):
        return False
    text = " ".join(cells)
    if ": " in cells[0] or 0 < sum(map(is_value, cells)) <= len(cells) / 2:  # a date or a setting
        return True
    if all(" " not in cell for cell in cells):
        return bool(_PROSE.search(text) or _CAPITALISED_PHRASE.fullmatch(text))
    return 2 * sum(" " in cell and bool(_PROSE.search(cell)) for cell in cells) >= len(cells)


def find_layout(
    rows: Sequence[Row], header: bool | None, *, row_names: bool = False, skipped: int = 0
) -> Layout:
    """`rows` hold stripped cells, and come below `skipped` lines.

    With `row_names`, a header may lack its first name, as in R.
    """
    plain = [row for row in rows if any(row) and not is_comment(row)]
    plain = plain or [row for row in rows if any(row)]
    if not plain and skipped:
        raise InvalidData(
            "No row lies below the lines that `skip` leaves out. Lower it.", fixes=[Fix("skip")]
        )
    if not plain:
        raise InvalidData("The file is empty. Send a table with at least one row.")
    check_width(max(map(len, plain)))
    body = plain[len(plain) // 2 :]
    width, widest = usual_width(body), max(map(extent, body))
    numeric = _numeric_columns(body, min(width, widest))
    top, named, notes = _top(rows, numeric, min(width, widest))
    if header is not None:
        named, notes = header, []
    first = list(rows[top])
    if not named:
        # Without a header, every row that is as wide as the table is data, however empty.
        while top and len(rows[top - 1]) == width and _is_sparse_data(rows[top - 1]):
            top -= 1
        if any(map(any, rows[:top])):  # but empty rows below a title only set it apart
            top = next(at for at in range(top, len(rows)) if any(rows[at]))
        first = list(rows[top])
        if header is None:
            message = (
                "The first row was read as data, so the columns are x0, x1, … by position; "
                "set header=true if it holds their names"
            )
            notes.append(Note(code="no_header", message=message))
    if titles := skipped + sum(any(row) or width == 1 for row in rows[:top]):
        message = f"Skipped {counted(titles, 'line')} above the table"
        notes.append(Note(code="lines_skipped", message=message))
    filled = max(map(extent, [first, *(r for r in rows[top:] if not is_comment(r))]))
    if not named:
        return Layout(top, width, max(0, width - filled), None, first, notes)
    if header is None and _COMMENTED_WORDS.fullmatch(" ".join(first[:COLUMNS_SEEN])):
        message = (
            f"The names come from a comment ({listed(first, 3)}); set header=false if it has none"
        )
        notes.append(Note(code="comment_header", message=message))
    first[0] = _COMMENT_MARK.sub("", first[0])
    if row_names and len(first) == width - 1 == widest - 1:
        first.insert(0, "")
    # Cells past the header's end are an error in their row, unless they are empty.
    padded = width > len(first) >= widest
    width = width if padded or extent(first) <= width < len(first) else len(first)
    start = top + 1
    while start < len(rows) - 1:
        # A name that is merged over two rows stands in both.
        below = [
            "" if cell == name else cell
            for name, cell in zip_longest(rows[top], rows[start], fillvalue="")
        ]
        # A survey's export has up to three rows of descriptions.
        if is_units(below, numeric) or _describes_columns(below, rows[start + 3 :], numeric):
            message = f"Skipped a row of units below the names: {listed(below, 4)}"
            notes.append(Note(code="units_row", message=message))
        elif (
            not numeric
            or rows[start] != rows[top]
            or any(map(is_value, rows[start][:COLUMNS_SEEN]))
        ):
            break
        start += 1
    if len(first) > 2 and first[-1] == "Comment" and usual_width(body) == width - 1:
        filled = width - 1  # LabVIEW names this column, and writes it only where there is one
    names = column_names((first + [""] * width)[:width])
    return Layout(start, width, max(0, width - filled), names, first, notes)


def _is_sparse_data(row: Row) -> bool:
    return not any(map(is_word, row[:COLUMNS_SEEN]))


def _numeric_columns(body: Sequence[Row], width: int) -> list[int]:
    seen = [row[:COLUMNS_SEEN] for row in body[-6:]]
    numeric = []
    for column in range(min(width, COLUMNS_SEEN)):
        cells = [row[column] for row in seen if column < len(row)]
        others = [cell for cell in cells if not is_value(cell)]
        if len(cells) - len(others) > sum(map(is_word, others)):
            numeric.append(column)
    return numeric


def _top(rows: Sequence[Row], numeric: list[int], width: int) -> tuple[int, bool, list[Note]]:
    """The table's first row, whether it is a header, and a note if that is open to doubt."""

    def is_wide(row: Row) -> bool:
        filled = sum(map(bool, row)) + (len(row) >= width > 1 and not row[0])
        return any(row) and 2 * filled > width and (not is_comment(row) or len(row) == width)

    def is_data(row: Row) -> bool:
        cells = [row[column] for column in numeric if column < len(row)]
        return not any(map(is_word, cells)) and any(map(is_value, cells))

    wide = [at for at, row in enumerate(rows) if is_wide(row)]
    wide = wide or [at for at, row in enumerate(rows) if any(row)]
    data = next((at for at in wide if is_data(rows[at]) and not is_comment(rows[at])), None)
    if data is None:
        return next((at for at in wide if not is_comment(rows[at])), wide[0]), True, []

    def merit(at: int) -> tuple[bool, int, int, int]:
        words = {cell for cell in rows[at][:COLUMNS_SEEN] if is_word(cell)}
        gaps_above = sum(not any(row) for row in rows[:at])
        commented = is_comment(rows[at])
        return not commented, len(words), gaps_above, at if commented else -at

    def may_be_names(at: int) -> bool:
        row = rows[at]
        if not any(map(is_word, row[:COLUMNS_SEEN])):
            return False
        before = rows[at - 1] if at - 1 in wide and not _is_prose(rows[at - 1]) else None
        if before and not any(map(is_value, before[:COLUMNS_SEEN])) and is_units(row, numeric):
            return False
        # Other remarks between a comment and the data make it one of them.
        between = rows[at + 1 : data] if " " not in "".join(row) else ()
        return not _is_prose(row) and not (is_comment(row) and any(map(_is_prose, between)))

    above = [at for at in wide if at < data and may_be_names(at)]
    top = max(above, key=merit, default=data)
    if top == data and not _counts_up(rows[top], rows[top + 1 :], numeric):
        return top, False, []
    cells = [rows[top][column] for column in numeric if column < len(rows[top])]
    if 2 * sum(map(is_value, cells)) < len(cells) or not any(map(is_value, cells)):
        return top, True, []
    message = (
        f"The first row ({listed(rows[top], 3)}) was read as column names; "
        "set header=false if it is data"
    )
    return top, True, [Note(code="numeric_header", message=message)]


def _counts_up(row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """Whether a row is years, or pandas' 0, 1, 2, …, above values that are nothing of the kind."""
    columns = [column for column in numeric if column < len(row) and row[column]]
    cells = [row[column] for column in columns]
    under = [r[c] for r in below for c in columns if c < len(r) and r[c]]

    def is_year(cell: str) -> bool:
        return len(cell) == 4 and "1900" <= cell < "2100"

    if len(cells) < 2 or not under or not all(map(str.isdigit, cells)):
        return False
    if all(map(is_year, cells)) and all(a < b for a, b in pairwise(cells)):
        return not any(cell.isdigit() and is_year(cell) for cell in under)
    positions = [str(position) for position in range(len(cells))]
    return len(cells) > 2 and cells == positions and not any(map(str.isdigit, under))
