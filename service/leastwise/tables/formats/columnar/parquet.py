"""Parquet files, read a slice of rows at a time."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from leastwise.core.work import MIB, cores, parallel, reserve
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.formats.columnar.arrays import (
    BlockBuilder,
    Orders,
    cell_bytes,
    is_ordered,
    is_string,
    kind_of,
    level_orders,
    portable,
    spelled_out,
    to_frame,
    typed_table,
)
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import check_width, repeated
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, size_of
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, must_stream

_BATCH_ROWS = 1 << 16
_READ_BYTES = 1 << 14  # the least that is read from disk at once; a larger page is read whole
_PARALLEL_ROWS = 1_000  # with fewer, starting each core's reader outweighs its share
_PARALLEL_BYTES = MIB
_SHARES_A_CORE = 4
_SMALL_BYTES = MIB
_ADVICE = "Otherwise write it with smaller pages and row groups."


@dataclass(frozen=True)
class Footer:
    """What a file says of itself."""

    schema: pa.Schema
    orders: Orders
    group_rows: list[int]
    rows: int
    unpacked: int  # bytes, as pages or as a block, whichever is more

    @property
    def piece_rows(self) -> int:
        return max(1, 2 * tables.piece_bytes() * self.rows // max(1, self.unpacked))

    def cuts(self) -> list[tuple[int, int]]:
        """Each piece's first row and count of rows. Where it can, one ends with a row group."""
        step, edges, previous = self.piece_rows, [0], 0
        for end in accumulate(self.group_rows):
            if end - edges[-1] > step and previous > edges[-1]:
                edges.append(previous)
            if end - edges[-1] > step:
                edges += [*range(edges[-1] + step, end, step), end]
            previous = end
        edges += [self.rows] * (edges[-1] < self.rows)
        return [(start, stop - start) for start, stop in pairwise(edges)]


class _Reader:
    """A file in the child process. A slice that follows the last is read on from there."""

    def __init__(self, source: pa.Buffer | str) -> None:
        self._source = source
        self._file = file = self._open(None, [])
        schema = file.schema_arrow
        check_width(len(schema))
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        rows = [group.num_rows for group in groups]
        if sum(rows) != file.metadata.num_rows or min(rows, default=0) < 0:
            raise ValueError("the footer miscounts the rows")
        pages = sum(max(0, group.total_byte_size) for group in groups)
        unpacked = max(pages, sum(rows) * cell_bytes(schema))
        ordered = [field.name for field in schema if is_ordered(field.type)]
        first = file.iter_batches(1, columns=ordered, use_threads=False) if ordered else ()
        self.footer = Footer(schema, level_orders(first), rows, sum(rows), unpacked)
        self.strings = {field.name for field in schema if is_string(field.type)}
        self._cursors: list[_Cursor] = []

    def batches(
        self, names: Sequence[str], groups: range, rows: int, dictionaries: list[str]
    ) -> Any:
        # Each core needs a reader of its own.
        is_plain = not dictionaries and len(names) == len(self.footer.schema)
        file = self._file if is_plain else self._open(self._file.metadata, dictionaries)
        return file.iter_batches(min(rows, _BATCH_ROWS), groups, names, use_threads=False)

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

    def survey(self, small_bytes: int) -> tuple[Footer, Block | None]:
        """The footer and, to save a second call, all the rows of a file that is small."""
        footer = self.footer
        is_small = footer.unpacked <= small_bytes
        return footer, self.block(footer.schema.names, 0, footer.rows, ()) if is_small else None

    def block(
        self, names: Sequence[str], start: int, count: int, constants: Sequence[str | None]
    ) -> Block:
        """The columns `names`, and then a column for each of the `constants`."""
        builder = BlockBuilder(count, len(names) + len(constants))
        columns = {name: column for column, name in enumerate(names)}

        def fill(cursor: _Cursor) -> None:
            for batch in cursor.until(start + count):
                for name, array in zip(batch.schema.names, batch.columns, strict=True):
                    builder.add(columns[name], array)
            if cursor.row == self.footer.rows:
                cursor.close()  # the next columns then reuse its memory

        if not self._cursors or self._cursors[0].row != start:
            large = 8 * count * len(names) > _PARALLEL_BYTES and count > _PARALLEL_ROWS
            shares = self._shares(_SHARES_A_CORE * cores() if large else 1) if count else []
            self._cursors = [_Cursor(self, share, start, count) for share in shares]
        parallel(fill, self._cursors)
        for column, value in enumerate(constants, len(names)):
            builder.add_constant(column, value)
        return builder.finish()

    def _shares(self, count: int) -> list[list[str]]:
        """The readable columns in `count` groups, over which the slower text is spread evenly."""
        schema = self.footer.schema
        twice = set(repeated(schema.names))
        names = [f.name for f in schema if kind_of(f.type) != "unreadable" and f.name not in twice]
        names.sort(key=self.strings.__contains__)
        return [names[share::count] for share in range(min(count, len(names)))]

    def arrays(self, names: list[str], count: int) -> list[list[pa.Array]]:
        """The next `count` rows of these columns as they were written, in batches."""
        self._cursors = self._cursors or [_Cursor(self, names, 0, count)]
        batches = self._cursors[0].until(self._cursors[0].row + count)
        return [[spelled_out(batch.column(name)) for name in names] for batch in batches]


class _Cursor:
    """Some columns of a file, from a row on."""

    def __init__(self, reader: _Reader, names: Sequence[str], start: int, step: int) -> None:
        self._reader, self._names, self._step = reader, names, step
        self._begin(start, [*reader.strings])  # a dictionary spells each text only once

    def _begin(self, start: int, dictionaries: list[str]) -> None:
        ends = list(accumulate(self._reader.footer.group_rows))
        first = next((group for group, end in enumerate(ends) if end > start), len(ends))
        self._dictionaries = dictionaries
        self._batches = self._reader.batches(
            self._names, range(first, len(ends)), self._step, dictionaries
        )
        self.row = ends[first - 1] if first else 0
        self._rest: pa.RecordBatch | None = None
        for _ in self.until(start):
            pass

    def close(self) -> None:
        self._batches.close()

    def until(self, stop: int) -> Iterator[pa.RecordBatch]:
        while self.row < stop:
            try:
                batch = self._rest or next(self._batches)
            except OSError as error:
                if not (self._dictionaries and "Not yet implemented" in str(error)):
                    raise
                self._begin(self.row, [])  # pyarrow cannot make a dictionary from a delta encoding
                continue
            wanted = min(len(batch), stop - self.row)
            self._rest, self.row = batch[wanted:] or None, self.row + wanted
            yield batch[:wanted]


class ParquetFile:
    """A file and its footer. It stays open in a child process until its last row is read."""

    def __init__(self, source: Source, kind: str = "Parquet", footer: Footer | None = None) -> None:
        self.source, self._kind, self._lock = source, kind, threading.Lock()
        self._reader, self.small_block = self._open(size_of(source)), None
        if footer is None:
            small_bytes = _SMALL_BYTES if isinstance(source, bytes) else -1
            footer, self.small_block = self._reader.call(_Reader.survey, small_bytes)
        self.footer = footer
        self._reader.size = size_of(source) + footer.unpacked

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetFile, (self.source, self._kind, self.footer)

    def _open(self, size: int | None) -> Isolated[_Reader]:
        return Isolated(self._kind, partial(_Reader, portable(self.source)), size, _ADVICE)

    def block(
        self, names: Sequence[str], start: int, count: int, constants: Sequence[str | None] = ()
    ) -> Block:
        with self._lock:
            block = self._reader.call(_Reader.block, names, start, count, constants)
            if start + count == self.footer.rows:
                self.close()
        return block

    def originals(self, columns: list[int]) -> Iterator[Any]:
        names = [self.footer.schema.names[column] for column in columns]
        with self._open(self._reader.size) as reader:
            for _, count in self.footer.cuts():
                yield from map(to_frame, reader.call(_Reader.arrays, names, count))

    def close(self) -> None:
        self._reader.close()


def read(source: Source, options: ReadOptions) -> Table:
    file = ParquetFile(source)
    footer = file.footer
    try:
        check_unpacked(size := footer.unpacked)
        streamed = isinstance(source, Path) or must_stream(2 * size, size)
        if not streamed:
            reserve(size, "The table")
        cuts = footer.cuts() if streamed else [(0, footer.rows)]
        parts = (file.block(footer.schema.names, *cut) for cut in cuts)
        at_hand = None if streamed else file.small_block
        blocks, sizes = gather(parts if at_hand is None else [at_hand], streamed)
    finally:
        file.close()
    table = typed_table(footer.schema, footer.orders, blocks, sizes, streamed, options)
    table.originals = file.originals
    return table
