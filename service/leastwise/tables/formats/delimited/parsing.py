"""One piece of delimited text as a block, by the quickest parser that reads it rightly."""

import io
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from leastwise.core.work import MIB, checkpoint, passing_memory, reserve
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.spelling import GROUPING, Mark, number_pattern
from leastwise.tables.formats.delimited.dialect import Dialect
from leastwise.tables.formats.delimited.repair import Repair, rewrite, squeeze
from leastwise.tables.formats.json.pieces import parse_numbers
from leastwise.tables.formats.text import not_text
from leastwise.tables.source import count_byte

_FEW_LINES = 2_000  # polars takes longer to start on a column than simdjson takes to read so many
_LARGE_BYTES = 16 * MIB
_MOST_BATCHED_COLUMNS = 100  # with more, copying each column of each batch costs what batches save


def reading_bytes(text: int, cells: int) -> int:
    """Return the memory that it takes to read so many bytes of text, and so many cells."""
    return 2 * text + 24 * cells


def parse_piece(
    data: bytes, skip: int, rows_before: int, dialect: Dialect
) -> tuple[Block, Repair | None]:
    """Return the rows below the first `skip` lines, and the repair that their text needed."""
    lines, width = max(0, _count_lines(data) - skip), dialect.layout.width
    # A full row takes a byte a cell, so more cells than bytes come from short or blank lines.
    cells = min(lines * width, len(data) + width)
    with passing_memory():
        reserve(reading_bytes(len(data), cells), "Reading the file")
        quoted = b'"' in data
        may_be_regular = cells == lines * width and _may_be_regular(data, dialect.delimiter, quoted)
        if may_be_regular and not quoted and (block := _parse_plain(data, skip, dialect, lines)):
            return block, None
        if may_be_regular and (block := _parse(data, skip, dialect, lines, quoted)) is not None:
            return block, None
        squeezed = squeeze(data, skip, dialect)
        if squeezed and (block := _parse(squeezed, 0, dialect, _count_lines(squeezed))) is not None:
            return block, squeeze
        data = rewrite(data, skip, dialect, rows_before)
        block = (
            _parse(data, 0, dialect, _count_lines(data)) if data else Block(np.empty((0, width)))
        )
    if block is None:
        raise not_text()
    return block, partial(rewrite, rows_before=rows_before)


def _count_lines(data: bytes) -> int:
    return count_byte(data, "\n") + (not data.endswith(b"\n"))


def _may_be_regular(data: bytes, delimiter: str, quoted: bool) -> bool:
    if delimiter == " ":
        return not (b"\t" in data or b"  " in data or b"\n " in data or b" \n" in data)
    return not quoted or f'{delimiter} "'.encode() not in data


def _parse_plain(data: bytes, skip: int, dialect: Dialect, lines: int) -> Block | None:
    """Read a few lines of plain numbers, which brackets turn into JSON; or return None."""
    if lines > _FEW_LINES or dialect.words or dialect.decimal not in (".", "point?"):
        return None
    rows = data[_offset(data, skip) :].removesuffix(b"\n")
    if dialect.delimiter != ",":
        if b"," in rows:
            return None
        rows = rows.replace(dialect.delimiter.encode(), b",")
    numbers = parse_numbers(b"[[%s]]" % rows.replace(b"\n", b"],["))
    if numbers is None or numbers.shape != (lines, dialect.layout.width):
        return None
    return Block(np.array(numbers, order="F"))


def _parse(
    data: bytes, skip: int, dialect: Dialect, lines: int, quoted: bool = True
) -> Block | None:
    """Read at most `lines` rows with polars, or return None if they are not regular."""
    width = dialect.layout.width
    # Polars takes a point for a decimal mark whatever it is told.
    typed = dialect.decimal in (".", "point?") or data.find(b".", _offset(data, skip)) < 0
    attempts = [dialect.na, dialect.common_na + dialect.na] if typed else []
    for na in (*attempts, None):
        checkpoint()
        number, string = pl.String() if na is None else pl.Float64(), pl.String()
        with suppress(pl.exceptions.PolarsError):
            scan = pl.scan_csv(
                data,
                has_header=False,
                separator=dialect.delimiter,
                skip_lines=skip,
                schema={str(c): string if c in dialect.words else number for c in range(width)},
                quote_char='"' if quoted else None,
                null_values=na or None,
                decimal_comma=dialect.decimal == "," and na is not None,
            )
            if na is None:
                block = _from_strings(frame := _collect(scan), dialect)
                may_be_short = frame.to_series(width - 1).has_nulls()
            else:
                # Each batch reuses the memory of the last, which saves a fifth of the time.
                batched = len(data) > _LARGE_BYTES and width <= _MOST_BATCHED_COLUMNS
                frames = scan.collect_batches() if batched else [_collect(scan)]
                block, may_be_short = _from_typed(frames, lines, dialect)
            # Polars fills short rows and blank lines with nulls, so count the separators.
            if may_be_short:
                separators = _count_separators(data[_offset(data, skip) :], dialect.delimiter)
                if separators != len(block) * (width - 1):
                    return None
            return block
    return None


def _collect(scan: pl.LazyFrame) -> pl.DataFrame:
    return scan.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def _offset(data: bytes, lines: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), lines)))


def _count_separators(data: bytes, delimiter: str) -> int:
    if b'"' not in data:
        return count_byte(data, delimiter)
    array = np.frombuffer(data, np.uint8)
    quoted = np.logical_xor.accumulate(array == ord('"'))
    return int(np.count_nonzero((array == ord(delimiter)) & ~quoted))


def _from_typed(frames: Iterable[pl.DataFrame], lines: int, dialect: Dialect) -> tuple[Block, bool]:
    """Join the frames as one block, and tell whether its last column has gaps."""
    numbers = np.empty((lines, dialect.layout.width), order="F")
    words: dict[int, list[pl.Series]] = {column: [] for column in sorted(dialect.words)}
    rows, has_gaps = 0, False
    for frame in frames:
        checkpoint()
        start, rows = rows, rows + frame.height
        for column, cells in enumerate(frame.get_columns()):
            numbers[start:rows, column] = np.nan if column in words else cells.to_numpy()
            if column in words:
                words[column].append(cells)
        has_gaps |= cells.has_nulls()
    texts = {column: to_text(pl.concat(parts)) for column, parts in words.items()}
    return Block(np.asfortranarray(numbers[:rows]), texts), has_gaps


def _from_strings(frame: pl.DataFrame, dialect: Dialect) -> Block:
    """Convert the numeric columns as one long series: a wide file has too many to take singly."""
    columns = frame.get_columns()
    numbers = np.full(frame.shape, np.nan, order="F")
    texts = {column: to_text(columns[column]) for column in dialect.words}
    if numeric := [column for column in range(frame.width) if column not in dialect.words]:
        cells = pl.concat([columns[column] for column in numeric], rechunk=True)
        values = _to_numbers(cells, dialect.decimal)
        numbers.T[numeric] = values.to_numpy().reshape(len(numeric), -1)
        left = (values.is_null() & ~cells.is_in(dialect.common_na)).fill_null(False)
        left_over = left.to_numpy().reshape(len(numeric), -1)
        for place in np.flatnonzero(left_over.any(axis=1)).tolist():
            column = numeric[place]
            texts[column] = to_text(columns[column].set(pl.Series(~left_over[place]), None))
    return Block(numbers, texts)


def _to_numbers(cells: pl.Series, mark: Mark) -> pl.Series:
    """Convert text to floats, with null for whatever is not plainly a number."""
    cell = pl.first().str.strip_chars()
    if mark in (".", ","):
        grouping = f"[{GROUPING}{',' if mark == '.' else '.'}]"
        plain = cell.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
        cell = pl.when(cell.str.contains(f"^{number_pattern(mark)}$")).then(plain)
    elif mark == "either":
        cell = pl.when(~cell.str.contains(".", literal=True)).then(cell)
    return cells.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()


def to_text(series: pl.Series) -> Text:
    checkpoint()
    if len(series) < 1000:  # polars takes longer than this to get going
        return Text.of(series.to_list())
    categories = pl.Categories.random()  # of its own, and freed with the series
    coded = series.cast(pl.Categorical(categories))
    codes = coded.to_physical().to_numpy()
    if series.has_nulls():
        codes = np.where(np.isnan(codes), -1, codes)
    return Text(categories.to_series().to_list(), codes.astype(np.int32))
