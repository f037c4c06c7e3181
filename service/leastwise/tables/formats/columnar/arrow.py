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
    BlockBuilder,
    Orders,
    cell_bytes,
    kind_of,
    level_orders,
    portable,
    spelled_out,
    to_frame,
    typed_table,
)
from leastwise.tables.isolation.parent import Isolated
from leastwise.tables.names import check_width
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, must_stream

_END_OF_STREAM = b"\xff\xff\xff\xff" + bytes(4)


class _Reader:
    """A file in the child process, with the record batches that have been read and not taken."""

    def __init__(self, source: pa.Buffer | str) -> None:
        file = pa.OSFile(source) if isinstance(source, str) else pa.BufferReader(source)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        is_file = file.read_at(6, 0) == b"ARROW1"
        # pyarrow takes a stream that stops between two batches for a whole one.
        if not is_file and file.read_at(8, file.size() - 8) != _END_OF_STREAM:
            raise ValueError("the stream has no end")
        file.seek(0)
        reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(file, options=options)
        check_width(len(reader.schema))
        self._schema, self._row_bytes = reader.schema, max(1, cell_bytes(reader.schema))
        self._batches = (
            map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        )
        self._waiting: deque[pa.RecordBatch] = deque()
        self._rows = self._unpacked = 0

    def _size(self, batch: pa.RecordBatch) -> int:
        """Its bytes as it is or as a block, where nulls and booleans take far more."""
        return int(max(len(batch) * self._row_bytes, batch.nbytes))

    def _read_one(self) -> bool:
        if (batch := next(self._batches, None)) is None:
            return False
        batch.validate()
        self._rows += len(batch)
        check_unpacked(self._rows * self._row_bytes)
        self._unpacked += self._size(batch)
        self._waiting.append(batch)
        return True

    def read_ahead(self, size: int) -> tuple[pa.Schema, Orders, int]:
        """Read until more than `size` bytes have been unpacked in all, and say how many were."""
        while self._unpacked <= size and self._read_one():
            pass
        return self._schema, level_orders(self._waiting), self._unpacked

    def _take(self, size: int) -> list[pa.RecordBatch]:
        """The next rows, of about `size` bytes in all."""
        taken = []
        while size > 0 and (self._waiting or self._read_one()):
            batch = self._waiting.popleft()
            if (own := self._size(batch)) > size and len(batch) > 1:
                rows = max(1, len(batch) * size // own)
                self._waiting.appendleft(batch[rows:])
                batch = batch[:rows]
            taken.append(batch)
            size -= own
        return taken

    def block(self, size: int) -> Block | None:
        return _to_block(batches, self._schema) if (batches := self._take(size)) else None

    def arrays(self, columns: list[int], size: int) -> list[list[pa.Array]]:
        """The next rows of these columns as they were written, in batches."""
        return [[spelled_out(batch.column(c)) for c in columns] for batch in self._take(size)]


def _open(source: Source) -> Isolated[_Reader]:
    """The file does not say how much it holds, so only the request's limits bound its reader."""
    advice = "Otherwise write it with fewer rows in a record batch."
    return Isolated("Arrow IPC", partial(_Reader, portable(source)), None, advice)


def read(source: Source, options: ReadOptions) -> Table:
    with _open(source) as file:
        size, streamed, ended = 0, False, False
        while not (streamed or ended):
            wanted = size + tables.piece_bytes()
            schema, orders, size = file.call(_Reader.read_ahead, wanted)
            streamed, ended = (
                isinstance(source, Path) or must_stream(3 * size, size),
                size <= wanted,
            )
        if not streamed:
            reserve(size, "The table")
        next_block = partial(
            file.call, _Reader.block, 2 * tables.piece_bytes() if streamed else size
        )
        blocks, sizes = gather(filter(len, iter(next_block, None)), streamed)
    table = typed_table(schema, orders, blocks, sizes, streamed, options)
    table.originals = partial(_originals, source)
    return table


def from_arrow(rows: pa.Table, options: ReadOptions) -> Table:
    """A table from columns that are in memory already."""
    batches = rows.to_batches()
    blocks = Batches.held([_to_block(batches, rows.schema)])
    return typed_table(rows.schema, level_orders(batches), blocks, [len(rows)], False, options)


def _to_block(batches: list[pa.RecordBatch], schema: pa.Schema) -> Block:
    builder = BlockBuilder(sum(map(len, batches)), len(schema))
    for column, dtype in enumerate(schema.types):
        for batch in batches if kind_of(dtype) != "unreadable" else ():
            builder.add(column, batch.column(column))
    return builder.finish()


def _originals(source: Source, columns: list[int]) -> Iterator[Any]:
    with _open(source) as file:
        while batches := file.call(_Reader.arrays, columns, 2 * tables.piece_bytes()):
            yield from map(to_frame, batches)
