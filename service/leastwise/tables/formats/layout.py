"""Where a table starts among the first rows of a file or a sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note, counted, listed
from leastwise.tables.block import Block
from leastwise.tables.cells.spelling import is_plain_number
from leastwise.tables.formats.header import find_top, stacked_names
from leastwise.tables.formats.lines import (
    COLUMNS_SEEN,
    COMMENT_MARK,
    Row,
    describes_columns,
    extent,
    has_values,
    has_words,
    is_comment,
    is_units,
    is_value,
    is_word,
    usual_width,
)
from leastwise.tables.names import Header, check_width, column_names
from leastwise.tables.table import Table


@dataclass(frozen=True)
class TableLayout:
    """The place and the shape of a table, and the notes on how they were found."""

    start: int  # the first row of data
    width: int
    padding: int  # columns at the end with neither a name nor a value
    header: Header | None
    first_row: Row
    notes: list[Note]
    codes: frozenset[int] = frozenset()  # columns of zero-padded numbers

    @property
    def fewest_fields(self) -> int:
        """The fields that a row needs. It may lack the padding, unless that is most of it."""
        return max(self.width - self.padding, self.width // 4)

    def table(self, blocks: Batches[Block], sizes: list[int], streamed: bool) -> Table:
        if self.header:
            table = Table.headed(self.header, blocks, sizes, streamed)
        else:
            table = Table("file", blocks, sizes, self.width, None, streamed=streamed)
        table.padding, table.first_row, table.codes = self.padding, self.first_row, self.codes
        return table


def find_layout(
    rows: Sequence[Row], header: bool | None, *, row_names: bool = False, skipped: int = 0
) -> TableLayout:
    """Find the table in rows of stripped cells, which come below `skipped` lines.

    With `row_names`, a header may lack its first name, as in R.
    """
    if header is not False and not skipped and _starts_plainly(rows):
        return TableLayout(1, len(rows[0]), 0, column_names(rows[0]), rows[0], [])
    filled = [row for row in rows if any(row)]
    if not filled and skipped:
        detail = "No row lies below the lines that `skip` leaves out. Lower it."
        raise InvalidData(detail, fixes=[Fix("skip")])
    if not filled:
        raise InvalidData("The file is empty. Send a table with at least one row.")
    plain = [row for row in filled if not is_comment(row)] or filled
    check_width(max(map(len, plain)))
    body = plain[len(plain) // 2 :]
    width, widest = usual_width(body), max(map(extent, body))
    numeric = _numeric_columns(body, min(width, widest))
    top, named, notes = find_top(rows, numeric, min(width, widest), header, skipped)
    if not named:
        return _without_names(rows, top, width, header, skipped)

    names, start = list(rows[top]), top + 1
    if stacked := stacked_names(rows, top, numeric):
        top, names = stacked
        start = top + 2
        message = f"The names were put together from two rows: {listed(names, 4)}"
        notes = [Note(code="header_rows", message=message)]
        # pandas writes the name of its index on a row of its own.
        if not names[0] and extent(rows[start]) == 1 and is_word(rows[start][0]):
            names[0], start = rows[start][0], start + 1
    notes += _skipped_notes(rows[:top], width, skipped)
    used = _used_width(rows[top:])
    names[0] = COMMENT_MARK.sub("", names[0])
    start, described = _below_descriptions(rows, top, start, numeric)
    has_row_names = (
        len(names) + 1 == width == widest and len(rows[min(start, len(rows) - 1)]) == width
    )
    if row_names and has_row_names:
        names.insert(0, "")
    if len(names) > 2 and names[-1] == "Comment" and width == len(names) - 1:
        used = width  # LabVIEW names this column, and writes it only where there is one
    # Cells past the header's end are an error in their row, unless they are empty.
    if not (width > len(names) >= widest or (extent(names) <= width < len(names))):
        width = len(names)
    found = column_names((names + [""] * width)[:width])
    return TableLayout(start, width, max(0, width - used), found, names, notes + described)


def _starts_plainly(rows: Sequence[Row]) -> bool:
    """Tell whether one row of different words lies right above rows of data, as in most files."""
    if len(rows) < 3 or len(set(map(len, rows))) > 1:
        return False
    names, first, last = rows[0], rows[1][:COLUMNS_SEEN], rows[-1]
    numbers = [bool(is_plain_number(cell)) for cell in first]
    return (
        2 * sum(numbers) > len(numbers)
        and len(set(names)) == len(names)
        and not (is_comment(names) or is_comment(first))
        and all(map(is_word, names[:COLUMNS_SEEN]))
        and all(names)
        and all(
            bool(is_plain_number(other)) == is_number
            for other, is_number in zip(last, numbers, strict=False)
        )
    )


def _without_names(
    rows: Sequence[Row], top: int, width: int, header: bool | None, skipped: int
) -> TableLayout:
    """Lay out a table without a header. Every row of its width is data, however empty."""
    while top and len(rows[top - 1]) == width and not has_words(rows[top - 1]):
        top -= 1
    if any(map(any, rows[:top])):  # but empty rows below a title only set it apart
        top = next(at for at in range(top, len(rows)) if any(rows[at]))
    message = (
        "The first row was read as data, so the columns are x0, x1, … by position; "
        "set header=true if it holds their names"
    )
    notes = [Note(code="no_header", message=message)] if header is None else []
    notes += _skipped_notes(rows[:top], width, skipped)
    return TableLayout(top, width, max(0, width - _used_width(rows[top:])), None, rows[top], notes)


def _used_width(rows: Sequence[Row]) -> int:
    return max(map(extent, [rows[0], *(row for row in rows if not is_comment(row))]))


def _skipped_notes(above: Sequence[Row], width: int, skipped: int) -> list[Note]:
    count = skipped + sum(any(row) or width == 1 for row in above)
    message = f"Skipped {counted(count, 'line')} above the table"
    return [Note(code="lines_skipped", message=message)] if count else []


def _below_descriptions(
    rows: Sequence[Row], top: int, start: int, numeric: list[int]
) -> tuple[int, list[Note]]:
    """Find the first row from `start` that is not units, descriptions or the names again."""
    notes = []
    for at in range(start, len(rows) - 1):
        if not any(rows[at]):
            continue
        if is_comment(rows[top]) and is_comment(rows[at]) and not has_values(rows[at]):
            start = at + 1
            continue
        # A name that is merged over two rows stands in both.
        pairs = zip_longest(rows[top], rows[at], fillvalue="")
        own = ["" if cell == name else cell for name, cell in pairs]
        # A survey's export has up to three rows of descriptions.
        if is_units(own, numeric) or describes_columns(own, rows[at + 3 :], numeric):
            message = f"Skipped a row of units below the names: {listed(own, 4)}"
            notes.append(Note(code="units_row", message=message))
        elif not numeric or rows[at] != rows[top] or has_values(rows[at]):
            break
        start = at + 1
    return start, notes


def _numeric_columns(body: Sequence[Row], width: int) -> list[int]:
    seen = [row[:COLUMNS_SEEN] for row in body[-6:]]
    numeric = []
    for column in range(min(width, COLUMNS_SEEN)):
        cells = [row[column] for row in seen if column < len(row)]
        others = [cell for cell in cells if not is_value(cell)]
        if len(cells) - len(others) > sum(map(is_word, others)):
            numeric.append(column)
    return numeric
