"""Delimited text as a table: its pieces are read in turn, and can be read again as written."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from leastwise.core.errors import Note, counted
from leastwise.core.work import reserve, scratch_file
from leastwise.tables.block import Block, Text
from leastwise.tables.formats.delimited.dialect import Dialect, find_dialect
from leastwise.tables.formats.delimited.parsing import parse_piece, reading_bytes, to_text
from leastwise.tables.formats.delimited.repair import Repair
from leastwise.tables.formats.text import Decoder, TextPiece, not_text, pieces, refuse_zeros
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, Stream
from leastwise.tables.spooling import gather, spool, unspool
from leastwise.tables.table import Table, must_stream

_DOS_END_OF_FILE = b"\x1a"
_SAMPLE_BYTES = 1 << 16


def read(source: Source | Stream, options: ReadOptions) -> Table:
    decoder = Decoder(options.encoding)
    try:
        source = decoder.to_utf8(source)
        streamed = not isinstance(source, bytes) or _is_too_large_to_hold(source)
        texts = pieces(source, streamed)
        first = [next(texts)]
        dialect = find_dialect(first[0][1], options)
        notes, parts = list(dialect.notes), list[_WrittenPiece | int]()
        every = chain((first.pop() for _ in range(1)), texts)  # lets go of the first piece
        blocks, sizes = gather(_blocks(every, dialect, notes, parts, streamed), streamed)
    except UnicodeError:
        raise not_text() from None
    if (encoding := decoder.encoding or "utf-8") != "utf-8" and not options.encoding:
        message = f"The file is not UTF-8, and was read as {encoding}; set `encoding` if it is not"
        notes.insert(0, Note(code="not_utf8", message=message))
    table = dialect.layout.table(blocks, sizes, streamed)
    table.notes, table.decimal = notes, dialect.decimal
    table.delimiter, table.originals = dialect.delimiter, partial(_originals, parts)
    return table


def _is_too_large_to_hold(data: bytes) -> bool:
    if not must_stream(reading_bytes(len(data), len(data))):  # a cell takes a byte at least
        return False
    sample = data[len(data) // 2 : len(data) // 2 + _SAMPLE_BYTES]
    cells = len(sample) - len(sample.translate(None, b"\n\t;|, "))
    return must_stream(reading_bytes(len(data), cells * len(data) // len(sample)))


def _originals(parts: list["_WrittenPiece | int"], columns: list[int]) -> Iterator[pl.DataFrame]:
    """Yield these columns as they were written. A part that is a number is so many empty rows."""
    names = [str(column) for column in columns]
    for part in parts:
        if isinstance(part, int):
            yield pl.DataFrame(schema=dict.fromkeys(names, pl.String)).clear(part)
        else:
            frame = part.strings(sorted(columns))
            yield pl.DataFrame([frame[name] for name in names])


def _blocks(
    texts: Iterator[tuple[TextPiece, bytes]],
    dialect: Dialect,
    notes: list[Note],
    parts: list["_WrittenPiece | int"],
    streamed: bool,
) -> Iterator[Block]:
    """Yield each piece as a block. Empty rows keep their place, but those at the end go."""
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
            block, repair = parse_piece(data[:end], skip, rows + waiting, dialect)
            stem = scratch_file() if streamed else None
            written = _WrittenPiece(piece, end, skip, repair, dialect, stem)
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
    """Return the place just past the last line that holds more than separators and spaces."""
    end, filler = len(data), b" \t\r\n" + _DOS_END_OF_FILE + delimiter.encode()
    while end and not (kept := len(data[max(0, end - 4096) : end].rstrip(filler))):
        end = max(0, end - 4096)
    return end and (data.find(b"\n", max(0, end - 4096) + kept) + 1 or len(data))


@dataclass(frozen=True)
class _WrittenPiece:
    """A piece's columns as they were written, read again for the few whose numbers are codes."""

    piece: TextPiece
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
