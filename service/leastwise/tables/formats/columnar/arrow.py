"""Arrow IPC files and streams, read a record batch at a time."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from leastwise.core.batches import Batches
from leastwise.core.work import reserve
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
    kind_of,
    level_orders,
    row_bytes,
    typed_table,
)
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import check_width
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, most_held

_END_OF_STREAM = b"\xff\xff\xff\xff" + bytes(4)


def read(source: Source, options: ReadOptions) -> Table:
    most = -1 if isinstance(source, Path) else most_held(copies=3)
    with _open(source) as file:
        schema, orders, size = file.call(_ArrowReader.read_ahead, most)
        if streamed := size > most:
            pieces = iter(partial(file.call, _ArrowReader.block, 2 * tables.piece_bytes()), None)
        else:
            reserve(size, "The table")
            pieces = filter(None, [file.last_call(_ArrowReader.block, size)])
        blocks, sizes = gather(pieces, streamed)
    table = typed_table(schema, orders, blocks, sizes, streamed, options)
    table.originals = partial(_originals, source)
    return table


def from_arrow(rows: pa.Table, options: ReadOptions) -> Table:
    """Make a table of columns that are in memory already."""
    batches = rows.to_batches()
    blocks = Batches.held([_to_block(batches, rows.schema)])
    return typed_table(rows.schema, level_orders(batches), blocks, [len(rows)], False, options)


class _ArrowReader:
    """A file in the child process."""

    def __init__(self, source: pa.Buffer | str) -> None:
        file = pa.OSFile(source) if isinstance(source, str) else pa.BufferReader(source)
        is_file = file.read_at(6, 0) == b"ARROW1"
        # pyarrow takes a stream that stops between two batches for a whole one.
        if not is_file and file.read_at(8, file.size() - 8) != _END_OF_STREAM:
            raise ValueError("the stream has no end")
        file.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)
        self._schema = reader.schema
        check_width(len(self._schema))
        self._row_bytes = max(1, row_bytes([*map(kind_of, self._schema.types)]))
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        self._unread, self._rows = map(self._counted, batches), 0
        self._ahead: deque[pa.RecordBatch] = deque()
        self._cursor = Cursor(self._in_order(), self._size)

    def _counted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate()
        self._rows += len(batch)
        check_unpacked(self._rows * self._row_bytes)
        return batch

    def _in_order(self) -> Iterator[pa.RecordBatch]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._unread

    def _size(self, batch: pa.RecordBatch) -> int:
        """Return its bytes as it is or as a block, where nulls and booleans take far more."""
        return int(max(len(batch) * self._row_bytes, batch.nbytes))

    def read_ahead(self, most: int) -> tuple[pa.Schema, Orders, int]:
        """Read to the end, or past `most` bytes, and count the bytes that were read."""
        size = 0
        for batch in self._unread:
            self._ahead.append(batch)
            if (size := size + self._size(batch)) > most:
                break
        return self._schema, level_orders(self._ahead), size

    def block(self, size: int) -> Block | None:
        """Return the next rows, of about `size` bytes, if there are any."""
        batches = list(self._cursor.take(size))
        return _to_block(batches, self._schema) if batches else None

    def arrays(self, columns: list[int], size: int) -> list[list[pa.Array]]:
        """Return the next rows of these columns as they were written, in batches."""
        return [[spelled_out(own.column(c)) for c in columns] for own in self._cursor.take(size)]


def _open(source: Source) -> Isolated[_ArrowReader]:
    """Open the file. It does not say how much it holds, so only the request's limits bound it."""
    advice = "Otherwise write it with fewer rows in a record batch."
    return Isolated("Arrow IPC", partial(_ArrowReader, portable(source)), None, advice)


def _to_block(batches: list[pa.RecordBatch], schema: pa.Schema) -> Block:
    readable = [at for at, dtype in enumerate(schema.types) if kind_of(dtype) != "unreadable"]
    selected = (batch.select(readable) for batch in batches)
    return to_block([(readable, selected)], sum(map(len, batches)), len(schema))


def _originals(source: Source, columns: list[int]) -> Iterator[Any]:
    with _open(source) as file:
        while batches := file.call(_ArrowReader.arrays, columns, 2 * tables.piece_bytes()):
            yield from map(to_frame, batches)
