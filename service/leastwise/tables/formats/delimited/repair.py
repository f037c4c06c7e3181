"""Making delimited text regular: every row as wide as the table, and quoted by the book."""

import csv
import io
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice

from leastwise.core.errors import Fix, InvalidData, counted
from leastwise.core.work import checkpoint
from leastwise.tables.formats.delimited.dialect import Dialect, split_rows
from leastwise.tables.formats.lines import is_comment
from leastwise.tables.formats.text import lines_of

Repair = Callable[[bytes, int, Dialect], bytes | None]

_END = "\0end\0"  # a last line, which an open quote swallows
_LONGEST_FOOTER = 30


def squeeze(data: bytes, skip: int, dialect: Dialect) -> bytes | None:
    """Drop blank lines and alignment, if that is all it takes. It is far quicker than `rewrite`."""
    width, separator = dialect.layout.width, dialect.delimiter.encode()
    if width == 1 or b'"' in data:
        return None
    squeezed = io.BytesIO()
    for line in islice(io.BytesIO(data), skip, None):
        if separator == b" ":
            line = b" ".join(line.split(maxsplit=width)) + b"\n"
        if line.count(separator) == width - 1:
            squeezed.write(line)
        elif line.strip():
            return None
    return squeezed.getvalue()


def rewrite(data: bytes, skip: int, dialect: Dialect, rows_before: int = 0) -> bytes:
    """Write the rows again with regular quotes and width, or refuse the first that cannot be."""
    width, delimiter = dialect.layout.width, dialect.delimiter
    fewest, lines = dialect.layout.fewest_fields, lines_of(data, skip)
    output = io.StringIO()
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    number, ragged = rows_before + 1, dict[int, int]()  # rows in a run, and their widths
    with suppress(csv.Error):  # a field too long, which is what an open quote leads to
        for row in split_rows(chain(lines, [_END]), delimiter):
            if ragged and (row == [_END] or len(row) == width or len(ragged) == _LONGEST_FOOTER):
                break
            if row == [_END]:
                return output.getvalue().encode()
            if row and _END in row[-1]:
                break
            if len(row) != width:
                if width > 1 and (
                    is_comment(row) or (len(row) < fewest and not "".join(row).strip())
                ):
                    continue
                is_ragged = 0 < len(row) < fewest or "".join(row[width:]).strip()
                if is_ragged and number not in dialect.skip_rows:
                    ragged[number] = len(row)
                row = (row + [""] * width)[:width]
            writer.writerow(row)
            number += 1
            if number % 10_000 == 0:
                checkpoint()
    if ragged:
        raise _ragged(ragged, dialect)
    raise InvalidData(f'Row {number:,} opens a quote that is never closed. Close it, or write "".')


def _ragged(rows: dict[int, int], dialect: Dialect) -> InvalidData:
    number, fields = next(iter(rows.items()))
    width = dialect.layout.width - dialect.layout.padding
    advice = (
        "Complete the row, or remove it if it is a footer or the file was cut short"
        if fields < width
        else "Remove any remark after the last column, and put quotes around values that hold the "
        "delimiter, decimal commas included"
    )
    if number == 1:
        advice += "; set `skip` if the table starts further down"
    return InvalidData(
        f"Row {number:,} has {counted(fields, 'field')}, and the table has "
        f"{counted(width, 'column')}. {advice}; or set `delimiter` if it is not "
        f"{dialect.delimiter!r}.",
        fixes=[Fix("skip_rows", sorted([*dialect.skip_rows, *rows]))] * (fields < width),
    )
