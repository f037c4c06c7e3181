"""Parquet files, read a slice of rows at a time."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from leastwise.core.caching import cached_property
from leastwise.core.work import MIB, borrowed, cores, parallel, reserve
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.formats.columnar.arrays import (
    BlockBuilder,
    cell_bytes,
    free_unused,
    is_string,
    kind_of,
    to_frame,
    typed_table,
)
from leastwise.tables.names import check_width, repeated
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, reading, size_of, start_of
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, must_stream

_BATCH_ROWS = 1 << 16
# In a delta encoding, a text of any length can take a few bytes, so few are unpacked at a time.
_DELTA_BATCH_ROWS = 1 << 10
_READ_BYTES = 1 << 14  # the least that is read at once; a larger page is read whole
_PARALLEL_ROWS = 1_000  # with fewer, each core's own reading of the metadata outweighs its share
_PARALLEL_BYTES = MIB
# The start of a page header that claims 128 MiB or more of a small file. Reading piecemeal, pyarrow
# would clear that much memory before it found the page cut short.
_OVERLONG_PAGE = re.compile(rb"\x15[\0\2\4\6]\x15[\x80-\xff]{0,4}[\0-\x7f]\x15[\x80-\xff]{4}")
_SMALL_FILE_BYTES = MIB


class _Watched:
    """A file that stops being read once its pages have unpacked to more than memory allows.

    A footer states the unpacked size, but pyarrow believes each page's own claim.
    """

    closed = False

    def __init__(self, source: Source) -> None:
        self._file = pa.OSFile(str(source)) if isinstance(source, Path) else pa.BufferReader(source)
        self.seek, self.tell = self._file.seek, self._file.tell

    def read_buffer(self, size: int) -> pa.Buffer:
        check_unpacked(pa.total_allocated_bytes(), held=True)
        return self._file.read_buffer(size)

    read = read_buffer

    def close(self) -> None:
        self._file.close()


def _open(source: Source, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.PythonFile(_Watched(source), mode="r"),
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


@dataclass(frozen=True)
class Contents:
    """What a file's footer says."""

    source: Source
    schema: pa.Schema
    group_rows: list[int]
    unpacked: int  # bytes, as pages or as a block, whichever is more
    doubtful: bool  # it seems to have an overlong page, so it is read warily, a row at a time

    @staticmethod
    def of(source: Source) -> "Contents":
        file = _open(source)
        metadata, schema = file.metadata, file.schema_arrow
        check_width(len(schema))
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        rows = [group.num_rows for group in groups]
        if sum(rows) != metadata.num_rows or min(rows, default=0) < 0:
            raise ValueError("the footer miscounts the rows")
        # Never ask a group for its columns: where those are damaged, pyarrow ends the process.
        pages = sum(max(0, group.total_byte_size) for group in groups)
        unpacked = max(pages, sum(rows) * cell_bytes(schema))
        size = size_of(source)
        doubtful = size < _SMALL_FILE_BYTES and bool(_OVERLONG_PAGE.search(start_of(source, size)))
        return Contents(source, schema, rows, unpacked, doubtful)

    @cached_property
    def rows(self) -> int:
        return sum(self.group_rows)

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


class _Cursor:
    """Some columns of a file, from a row on."""

    def __init__(self, contents: Contents, names: Sequence[str], start: int) -> None:
        self.names, self._contents = names, contents
        self._begin(start, as_dictionaries=True)

    def _begin(self, start: int, *, as_dictionaries: bool) -> None:
        """At the row group that holds `start`. A dictionary spells each text only once."""
        contents = self._contents
        ends = list(accumulate(contents.group_rows))
        first = next((group for group, end in enumerate(ends) if end > start), len(ends))
        strings = [field.name for field in contents.schema if is_string(field.type)]
        self._dictionaries = strings if as_dictionaries else []
        most = 1 if contents.doubtful else _BATCH_ROWS if as_dictionaries else _DELTA_BATCH_ROWS
        # Text piles up from page to page, so it is watched at each. Numbers take a fixed size.
        piecemeal = isinstance(contents.source, Path) or not {*strings}.isdisjoint(self.names)
        buffer = _READ_BYTES if piecemeal and not contents.doubtful else 0
        file = _open(contents.source, read_dictionary=self._dictionaries, buffer_size=buffer)
        self._batches = file.iter_batches(
            min(most, contents.piece_rows), range(first, len(ends)), self.names, use_threads=False
        )
        self.row = ends[first - 1] if first else 0
        self._rest: pa.RecordBatch | None = None

    def skip_to(self, row: int) -> None:
        for _ in self.until(row):
            pass

    def until(self, stop: int) -> Iterator[pa.RecordBatch]:
        while self.row < stop:
            try:
                batch = self._rest or next(self._batches)
            except OSError as error:
                if not (self._dictionaries and "Not yet implemented" in str(error)):
                    raise
                row = self.row  # pyarrow cannot make a dictionary from a delta encoding
                self._begin(row, as_dictionaries=False)
                self.skip_to(row)
                continue
            check_unpacked(pa.total_allocated_bytes(), held=True)
            wanted = min(len(batch), stop - self.row)
            self._rest, self.row = batch[wanted:] or None, self.row + wanted
            yield batch[:wanted]


class Slices:
    """Reads rows of one file after another. A slice that follows the last is read on from there."""

    def __init__(self, names: Sequence[str], readable: Sequence[str]) -> None:
        self._names, self._readable = names, readable
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Slices, (self._names, self._readable)

    @staticmethod
    def of(schema: pa.Schema) -> "Slices":
        twice = set(repeated(schema.names))
        readable = [
            f.name for f in schema if kind_of(f.type) != "unreadable" and f.name not in twice
        ]
        return Slices(schema.names, readable)

    def read(
        self, contents: Contents, start: int, count: int, constants: Sequence[str | None] = ()
    ) -> Block:
        builder = BlockBuilder(count, len(self._names) + len(constants))
        columns = {name: column for column, name in enumerate(self._names)}

        def fill(cursor: _Cursor) -> None:
            cursor.skip_to(start)
            for batch in cursor.until(start + count):
                for name in cursor.names:
                    builder.add(columns[name], batch.column(name))
            if count < contents.rows:
                free_unused()

        with reading("Parquet"):
            last, cursors = vars(self._local).pop("open", (None, []))
            if last is not contents or not cursors or cursors[0].row != start:
                large = 8 * count * len(columns) > _PARALLEL_BYTES and count > _PARALLEL_ROWS
                shares = _shares(contents.schema, self._readable) if large else [self._readable]
                cursors = [_Cursor(contents, own, start) for own in shares if own and count]
            parallel(fill, cursors)
            if start + count < contents.rows:
                self._local.open = contents, cursors
            for column, value in enumerate(constants, len(self._names)):
                builder.add_constant(column, value)
            return builder.finish()


def _shares(schema: pa.Schema, names: Sequence[str]) -> list[Sequence[str]]:
    """The columns in groups for the cores: those of text, and the others."""
    strings = {field.name for field in schema if is_string(field.type)}
    kinds = [n for n in names if n in strings], [n for n in names if n not in strings]
    return [own[share :: cores()] for own in kinds for share in range(cores())]


def originals(contents: Contents, columns: list[int]) -> Iterator[Any]:
    names = [contents.schema.names[column] for column in columns]
    with reading("Parquet"):
        for batch in _Cursor(contents, names, 0).until(contents.rows):
            yield to_frame([batch.column(name) for name in names])


def read(source: Source, options: ReadOptions) -> Table:
    contents = Contents.of(source)
    check_unpacked(contents.unpacked)
    streamed = isinstance(source, Path) or must_stream(2 * contents.unpacked, contents.unpacked)
    if not streamed:
        reserve(contents.unpacked, "The table")
    slices = Slices.of(contents.schema)
    cuts = contents.cuts() if streamed else [(0, contents.rows)]
    with borrowed(min(contents.unpacked, 4 * tables.piece_bytes()), "Unpacking the file"):
        blocks, sizes = gather((slices.read(contents, *cut) for cut in cuts), streamed)
    table = typed_table(contents.schema, blocks, sizes, streamed, options)
    table.originals = partial(originals, contents)
    return table
