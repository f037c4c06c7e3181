"""Parquet files, read a slice of rows at a time."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from leastwise.core.work import MIB, cores, reserve
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.formats.columnar.arrays import (
    Cursor,
    portable,
    spelled_out,
    to_block,
    to_frame,
)
from leastwise.tables.formats.columnar.schema import (
    Orders,
    is_ordered,
    is_string,
    kind_of,
    level_orders,
    row_bytes,
    typed_table,
)
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import check_width, repeated
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, size_of
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, most_held

_BATCH_ROWS = 1 << 16
_READ_BYTES = 1 << 14  # the least that is read from disk at once; a larger page is read whole
_PARALLEL_ROWS = 1_000  # with fewer, starting each core's reader outweighs its share
_SHARES_A_CORE = 4
_SMALL_BYTES = MIB


def read(source: Source, options: ReadOptions) -> Table:
    file = ParquetFile(source)
    with file.reader:
        footer, names = file.footer, file.footer.schema.names
        check_unpacked(footer.unpacked)
        if streamed := isinstance(source, Path) or footer.unpacked > most_held(copies=2):
            blocks, sizes = gather((file.block(names, *cut) for cut in footer.cuts()), streamed)
        else:
            reserve(footer.unpacked, "The table")
            blocks, sizes = gather([file.small_block or file.block(names, 0, footer.rows)], False)
    table = typed_table(footer.schema, footer.orders, blocks, sizes, streamed, options)
    table.originals = file.originals
    return table


@dataclass(frozen=True)
class Footer:
    """What a file says of itself."""

    schema: pa.Schema
    orders: Orders
    edges: list[int]  # the first row of each row group, and then the count of rows
    unpacked: int  # bytes, as pages or as a block, whichever is more

    @property
    def rows(self) -> int:
        return self.edges[-1]

    def cuts(self) -> list[tuple[int, int]]:
        """List each piece's first row and count of rows. Where it can, it ends with a row group."""
        step, edges = max(1, 2 * tables.piece_bytes() * self.rows // max(1, self.unpacked)), [0]
        for start, stop in pairwise(self.edges):
            if stop - edges[-1] > step and start > edges[-1]:
                edges.append(start)
            if stop - edges[-1] > step:
                edges += [*range(edges[-1] + step, stop, step), stop]
        edges += [self.rows] * (edges[-1] < self.rows)
        return [(start, stop - start) for start, stop in pairwise(edges)]


class ParquetFile:
    """A file and its footer. It stays open in a child process until its last row is read."""

    def __init__(self, source: Source, kind: str = "Parquet", footer: Footer | None = None) -> None:
        self.source, self._kind, self._lock = source, kind, threading.Lock()
        self.reader, self.small_block = self._open(size_of(source)), None
        if footer is None:
            footer, self.small_block = self.reader.call(_ParquetReader.survey)
        self.footer = footer
        self.reader.size = size_of(source) + self.footer.unpacked

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetFile, (self.source, self._kind, self.footer)

    def _open(self, size: int | None) -> "Isolated[_ParquetReader]":
        advice = "Otherwise write it with smaller pages and row groups."
        return Isolated(self._kind, partial(_ParquetReader, portable(self.source)), size, advice)

    def block(self, names: Sequence[str], start: int, count: int) -> Block:
        """Read `count` rows from `start`. A name that the file lacks gets an empty column."""
        call = self.reader.last_call if start + count == self.footer.rows else self.reader.call
        with self._lock:
            return call(_ParquetReader.block, names, start, count)

    def originals(self, columns: list[int]) -> Iterator[Any]:
        names = [self.footer.schema.field(column).name for column in columns]
        with self._open(self.reader.size) as reader:
            for cut in self.footer.cuts():
                yield from map(to_frame, reader.call(_ParquetReader.arrays, names, *cut))


class _ParquetReader:
    """A file in the child process. A slice that follows the last is read on from there."""

    def __init__(self, source: pa.Buffer | str) -> None:
        self._source = source
        self._file = self._open(None, [])
        self._schema = schema = self._file.schema_arrow
        check_width(len(schema))
        self._names, self._types = schema.names, schema.types
        self._kinds = list(map(kind_of, self._types))
        self._strings = set(compress(self._names, map(is_string, self._types)))
        self._readable = set(compress(self._names, (own != "unreadable" for own in self._kinds)))
        self._readable.difference_update(repeated(self._names))
        metadata = self._file.metadata
        self._groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._edges = list(accumulate((group.num_rows for group in self._groups), initial=0))
        if self._edges[-1] != metadata.num_rows or self._edges != sorted(self._edges):
            raise ValueError("the footer miscounts the rows")
        self._cursors: dict[tuple[Any, ...], Cursor] = {}  # by their next row and their columns

    def _open(self, metadata: Any, dictionaries: list[str]) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            self._source,
            metadata=metadata,
            read_dictionary=dictionaries,
            buffer_size=_READ_BYTES if isinstance(self._source, str) else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )

    def survey(self) -> tuple[Footer, Block | None]:
        """Return the footer and, to save a second call, all the rows of a small file in memory."""
        rows, pages = self._edges[-1], sum(max(0, own.total_byte_size) for own in self._groups)
        unpacked = max(pages, rows * row_bytes(self._kinds))
        ordered = list(compress(self._names, map(is_ordered, self._types)))
        first = self._file.iter_batches(1, columns=ordered, use_threads=False) if ordered else ()
        footer = Footer(self._schema, level_orders(first), self._edges, unpacked)
        is_small = unpacked <= _SMALL_BYTES and not isinstance(self._source, str)
        return footer, self.block(self._names, 0, rows) if is_small else None

    def block(self, names: Sequence[str], start: int, count: int) -> Block:
        places = {name: place for place, name in enumerate(names) if name in self._readable}
        # Text is the slower, so it is spread evenly over the shares.
        spread = sorted(places, key=self._strings.__contains__) if count else []
        is_large = 8 * count * len(names) > _SMALL_BYTES and count > _PARALLEL_ROWS
        step = _SHARES_A_CORE * cores() if is_large else 1
        shares = [
            ([places[name] for name in share], self._slice(share, start, count))
            for first in range(step)
            if (share := spread[first::step])
        ]
        if any(row != start for row, *_ in self._cursors):
            self._cursors.clear()
        return to_block(shares, count, len(names))

    def arrays(self, names: list[str], start: int, count: int) -> list[list[pa.Array]]:
        """Return a slice of these columns as they were written, in batches."""
        batches = self._slice(names, start, count)
        return [[spelled_out(batch.column(name)) for name in names] for batch in batches]

    def _slice(self, names: list[str], start: int, count: int) -> Iterator[pa.RecordBatch]:
        # As a dictionary, a column spells each text only once.
        strings = [name for name in names if name in self._strings]
        new = Cursor(self._batches(names, start, min(count, _BATCH_ROWS), strings))
        cursor = self._cursors.pop((start, *names), new)
        yield from cursor.take(count)
        if start + count < self._edges[-1]:
            self._cursors[start + count, *names] = cursor

    def _batches(
        self, names: list[str], start: int, rows: int, dictionaries: list[str]
    ) -> Iterator[pa.RecordBatch]:
        """Yield these columns from row `start` to the end, at most `rows` at a time."""
        first = bisect_right(self._edges, start) - 1
        groups, row = range(first, len(self._groups)), self._edges[first]
        # Each core needs a reader of its own.
        is_plain = not dictionaries and len(names) == len(self._names)
        file = self._file if is_plain else self._open(self._file.metadata, dictionaries)
        try:
            for batch in file.iter_batches(rows, groups, names, use_threads=False):
                yield batch[max(0, start - row) :]
                row += len(batch)
        except OSError as error:
            # pyarrow cannot make a dictionary from a delta encoding.
            if not (dictionaries and "Not yet implemented" in str(error)):
                raise
            yield from self._batches(names, max(start, row), rows, [])
