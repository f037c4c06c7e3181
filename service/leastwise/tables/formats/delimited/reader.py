"""Delimited text. Polars reads what is regular; anything else is first rewritten to be so."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from leastwise.core.errors import Note, counted
from leastwise.core.work import borrowed, checkpoint, parallel, reserve, scratch_file
from leastwise.engine.arrays import count_byte, spans
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.spelling import GROUPING, Mark, number_pattern
from leastwise.tables.formats.delimited.dialect import Dialect, find_dialect
from leastwise.tables.formats.delimited.repair import Repair, rewrite, squeeze
from leastwise.tables.formats.frames import to_text
from leastwise.tables.formats.text import (
    Decoder,
    Piece,
    not_text,
    pieces,
    refuse_zeros,
)
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, Stream
from leastwise.tables.spooling import gather, spool, unspool
from leastwise.tables.table import Table, must_stream

_DOS_END_OF_FILE = b"\x1a"
_SAMPLE_BYTES = 1 << 16
_PARALLEL_BYTES = 1 << 23


def read(source: Source | Stream, options: ReadOptions) -> Table:
    decoder = Decoder(options.encoding)
    try:
        source = decoder.to_utf8(source)
        streamed = not isinstance(source, bytes) or _is_too_large_to_hold(source)
        texts = pieces(source, streamed)
        first = [next(texts)]
        dialect = find_dialect(first[0][1], options)
        notes, parts = list(dialect.notes), list[_Written | int]()
        every = chain((first.pop() for _ in range(1)), texts)  # lets go of the first piece
        blocks, sizes = gather(_blocks(every, dialect, notes, parts, streamed), streamed)
    except UnicodeError:
        raise not_text() from None
    if (encoding := decoder.encoding or "utf-8") != "utf-8" and not options.encoding:
        message = f"The file is not UTF-8, and was read as {encoding}; set `encoding` if it is not"
        notes.insert(0, Note(code="not_utf8", message=message))
    table = dialect.layout.table(blocks, sizes, streamed, notes, dialect.decimal)
    table.delimiter, table.originals = dialect.delimiter, partial(_originals, parts)
    return table


def _is_too_large_to_hold(data: bytes) -> bool:
    if not must_stream(_reading_bytes(len(data), len(data))):  # a cell takes a byte at least
        return False
    sample = data[len(data) // 2 : len(data) // 2 + _SAMPLE_BYTES]
    cells = len(sample) - len(sample.translate(None, b"\n\t;|, "))
    return must_stream(_reading_bytes(len(data), cells * len(data) // len(sample)))


def _reading_bytes(text: int, cells: int) -> int:
    return 2 * text + 24 * cells


def _originals(parts: list["_Written | int"], columns: list[int]) -> Iterator[pl.DataFrame]:
    """A part that is a number stands for so many empty rows."""
    names = [str(column) for column in columns]
    for part in parts:
        if isinstance(part, int):
            yield pl.DataFrame(schema=dict.fromkeys(names, pl.String)).clear(part)
        else:
            yield part.strings(sorted(columns)).select(names)


def _blocks(
    texts: Iterator[tuple[Piece, bytes]],
    dialect: Dialect,
    notes: list[Note],
    parts: list["_Written | int"],
    streamed: bool,
) -> Iterator[Block]:
    """Empty rows keep their place among the others, but those after the last are not rows."""
    skip, rows, width = dialect.skip, 0, dialect.layout.width
    waiting = 0  # empty rows since the last that was not
    for piece, data in texts:
        refuse_zeros(data, dialect.skip - skip + rows + waiting)
        end = _end_of_content(data, dialect.delimiter)
        if end:
            step = max(1, len(data) // width)
            for at in range(0, waiting, step):
                parts.append(empty := min(step, waiting - at))
                yield Block(np.full((empty, width), np.nan))
            block, repair = _read(data[:end], skip, rows + waiting, dialect)
            stem = scratch_file() if streamed else None
            written = _Written(piece, end, skip, repair, dialect, stem)
            block = replace(block, written=written)
            if not streamed:
                reserve(block.numbers.nbytes, "The table")
            skip, rows, waiting = 0, rows + waiting + len(block), 0
            if len(block):
                parts.append(written)
                yield block
            del block
        if width == 1 or dialect.delimiter != " ":
            separator, fewest = dialect.delimiter.encode(), dialect.layout.fewest_fields
            waiting += sum(line.count(separator) >= fewest - 1 for line in io.BytesIO(data[end:]))
    if waiting and width > 1:
        message = f"Skipped {counted(waiting, 'empty row')} below the table"
        notes.append(Note(code="lines_skipped", message=message))


def _end_of_content(data: bytes, delimiter: str) -> int:
    """Just past the last line that holds more than separators and spaces."""
    end, filler = len(data), b" \t\r\n" + _DOS_END_OF_FILE + delimiter.encode()
    while end and not (kept := len(data[max(0, end - 4096) : end].rstrip(filler))):
        end = max(0, end - 4096)
    return end and (data.find(b"\n", max(0, end - 4096) + kept) + 1 or len(data))


@dataclass(frozen=True)
class _Written:
    """Reads one column of a piece again, as text. Few numbers are codes, so none keeps its own."""

    piece: Piece
    end: int
    skip: int
    repair: Repair | None
    dialect: Dialect
    spool_stem: Path | None  # a streamed block is loaded anew at each pass
    held: dict[int, Text] = field(default_factory=dict)

    def __call__(self, column: int) -> Text:
        if column not in self.held:
            path = self.spool_stem and self.spool_stem.with_suffix(f".{column}")
            if path and path.exists():
                self.held[column] = unspool(path)
            else:
                self.held[column] = to_text(self.strings([column]).to_series())
                if path:
                    spool(self.held[column], path)
        return self.held[column]

    def strings(self, columns: list[int]) -> pl.DataFrame:
        data, skip = self.piece.read()[: self.end], self.skip
        if self.repair:
            data, skip = self.repair(data, skip, self.dialect) or b"", 0
        return pl.read_csv(
            data,
            has_header=False,
            separator=self.dialect.delimiter,
            skip_lines=skip,
            schema=dict.fromkeys(map(str, range(self.dialect.layout.width)), pl.String()),
            columns=columns,
        )


def _read(
    data: bytes, skip: int, rows_before: int, dialect: Dialect
) -> tuple[Block, Repair | None]:
    """With the repair that the text needed."""
    lines, width = _count_lines(data) - skip, dialect.layout.width
    # A full row takes a byte a cell, so more cells than bytes come from short or blank lines.
    cells = min(lines * width, len(data) + width)
    with borrowed(_reading_bytes(len(data), cells), "Reading the file"):
        quoted = b'"' in data
        may_be_regular = cells == lines * width and _may_be_regular(data, dialect.delimiter, quoted)
        if may_be_regular and (block := _parse(data, skip, dialect, quoted)) is not None:
            return block, None
        squeezed = squeeze(data, skip, dialect)
        if squeezed and (block := _parse(squeezed, 0, dialect)) is not None:
            return block, squeeze
        data = rewrite(data, skip, dialect, rows_before)
        block = _parse(data, 0, dialect) if data else Block(np.empty((0, width)))
    if block is None:
        raise not_text()
    return block, rewrite


def _count_lines(data: bytes) -> int:
    if len(data) < _PARALLEL_BYTES:
        return 1 + count_byte(data, "\n")
    view = memoryview(data)
    parts = spans(len(data), _PARALLEL_BYTES)
    return 1 + sum(parallel(lambda part: count_byte(view[part], "\n"), parts))


def _may_be_regular(data: bytes, delimiter: str, quoted: bool) -> bool:
    if delimiter == " ":
        return not (b"\t" in data or b"  " in data or b"\n " in data or b" \n" in data)
    return not quoted or f'{delimiter} "'.encode() not in data


def _parse(data: bytes, skip: int, dialect: Dialect, quoted: bool = True) -> Block | None:
    """Try the quickest reading first. None if the rows are not regular."""
    width = dialect.layout.width
    # Polars takes a point for a decimal mark whatever it is told.
    typed = dialect.decimal in (".", "point?") or data.find(b".", _offset(data, skip)) < 0
    attempts = [dialect.na, dialect.common_na + dialect.na] if typed else []
    for na in (*attempts, None):
        checkpoint()
        number, string = pl.String() if na is None else pl.Float64(), pl.String()
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=dialect.delimiter,
                skip_lines=skip,
                schema={str(c): string if c in dialect.words else number for c in range(width)},
                quote_char='"' if quoted else None,
                null_values=na or None,
                decimal_comma=dialect.decimal == "," and na is not None,
            )
            # Polars fills short rows and blank lines with nulls, so count the separators.
            if frame.to_series(width - 1).has_nulls():
                separators = _count_separators(data[_offset(data, skip) :], dialect.delimiter)
                if separators != frame.height * (width - 1):
                    return None
            return _from_strings(frame, dialect) if na is None else _from_typed(frame, dialect)
    return None


def _offset(data: bytes, lines: int) -> int:
    return sum(map(len, islice(io.BytesIO(data), lines)))


def _count_separators(data: bytes, delimiter: str) -> int:
    if b'"' not in data:
        return count_byte(data, delimiter)
    array = np.frombuffer(data, np.uint8)
    quoted = np.logical_xor.accumulate(array == ord('"'))
    return int(np.count_nonzero((array == ord(delimiter)) & ~quoted))


def _from_typed(frame: pl.DataFrame, dialect: Dialect) -> Block:
    texts = {column: to_text(frame.to_series(column)) for column in sorted(dialect.words)}
    if texts:
        columns, absent = frame.get_columns(), pl.Series(np.full(frame.height, np.nan))
        for column in texts:
            columns[column] = absent.alias(str(column))
        frame = pl.DataFrame(columns)
    return Block(frame.to_numpy(writable=True), texts)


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
    """Null for whatever is not plainly a number."""
    cell = pl.first().str.strip_chars()
    if mark in (".", ","):
        grouping = f"[{GROUPING}{',' if mark == '.' else '.'}]"
        plain = cell.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
        cell = pl.when(cell.str.contains(f"^{number_pattern(mark)}$")).then(plain)
    elif mark == "either":
        cell = pl.when(~cell.str.contains(".", literal=True)).then(cell)
    return cells.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()
