"""Arrow IPC files and streams, read a record batch at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.core.batches import Batches
from leastwise.core.work import MIB, borrowed, checkpoint, reserve
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.formats.columnar.arrays import (
    BlockBuilder,
    cell_bytes,
    free_unused,
    kind_of,
    to_frame,
    typed_table,
)
from leastwise.tables.names import check_width
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, opened, reading, size_of, start_of
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, check_unpacked, must_stream

_END_OF_STREAM = b"\xff\xff\xff\xff" + bytes(4)
# What opens a frame of zstd and of LZ4; and, but for its last four bits, a frame to be skipped.
_ZSTD, _LZ4, _SKIPPABLE = 0xFD2FB528, 0x184D2204, 0x184D2A50
_BEST_RATIO = 1 << 15  # of zstd: 128 KiB from a block of 4 bytes (RFC 8878, section 3.1.1.2)


def read(source: Source, options: ReadOptions) -> Table:
    check_unpacked(unpacked := _unpacked_size(source))
    schema = _open(source).schema
    check_width(len(schema))
    size = max(unpacked, size_of(source))
    streamed = isinstance(source, Path) or must_stream(3 * size, size)
    held: list[pa.RecordBatch] = []
    if not streamed:
        reserve(unpacked, "Unpacking the file")
        held = list(_batches(source))
        size = sum(map(len, held)) * cell_bytes(schema)  # nulls and booleans take next to no bytes
        streamed = must_stream(2 * size, size)
    if streamed:
        groups = _pieces(iter(held) if held else _batches(source), cell_bytes(schema))
    else:
        reserve(size, "The table")
        groups = iter([held])
    blocks, sizes = gather((_to_block(group, schema) for group in groups), streamed)
    if streamed:
        free_unused()
    table = typed_table(schema, blocks, sizes, streamed, options)
    table.originals = partial(_originals, source)
    return table


def from_arrow(rows: pa.Table, options: ReadOptions) -> Table:
    """Of columns that are in memory already."""
    block = _to_block(rows.to_batches(), rows.schema)
    return typed_table(rows.schema, Batches.held([block]), [len(block)], False, options)


def _unpacked_size(source: Source) -> int:
    """The bytes that the compressed buffers claim, which pyarrow allocates without asking.

    Such a buffer lies on a multiple of 8 bytes, and is its unpacked length and then a frame. See
    arrow.apache.org/docs/format/Columnar.html, "Compression". Where other bytes look like the
    start of a frame, those before them are as good as never a length that the file could reach.
    """
    size, reachable, before = 0, _BEST_RATIO * size_of(source), 0
    with opened(source) as file:
        while len(chunk := file.read(MIB // 4)) >= 8:
            checkpoint()
            words = np.frombuffer(chunk, "<i8", len(chunk) // 8)
            starts = words.astype(np.uint32)
            frames = (starts == _ZSTD) | (starts == _LZ4) | (starts >> 4 == _SKIPPABLE >> 4)
            claims = [int(words[at - 1]) if at else before for at in np.flatnonzero(frames)]
            claims = [claim for claim in claims if 0 < claim <= reachable]
            check_unpacked(max(claims, default=0), held=True)
            size, before = size + sum(claims), int(words[-1])
    return size


def _open(source: Source) -> Any:
    file = pa.OSFile(str(source)) if isinstance(source, Path) else pa.BufferReader(source)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if start_of(source, 6) == b"ARROW1":
        return pa.ipc.open_file(file, options=options)
    # pyarrow takes a stream that stops between two batches for a whole one.
    if file.read_at(8, file.size() - 8) != _END_OF_STREAM:
        raise ValueError("the stream has no end")
    file.seek(0)
    return pa.ipc.open_stream(file, options=options)


def _batches(source: Source) -> Iterator[pa.RecordBatch]:
    reader = _open(source)
    is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
    size, row_bytes = 0, cell_bytes(reader.schema)
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        checkpoint()
        batch.validate()
        check_unpacked(pa.total_allocated_bytes(), held=True)
        check_unpacked(size := size + max(batch.num_rows * row_bytes, 0))
        yield batch
        del batch  # or it would stay in memory while the next is read


def _pieces(batches: Iterator[pa.RecordBatch], row_bytes: int) -> Iterator[list[pa.RecordBatch]]:
    step = max(1, 2 * tables.piece_bytes() // max(1, row_bytes))
    piece: list[pa.RecordBatch] = []
    room, size = step, 0
    for batch in batches:
        size += batch.get_total_buffer_size()
        with borrowed(size, "Unpacking the file's record batches"):
            while len(batch) >= room:
                yield [*piece, batch[:room]]
                piece, batch, room = [], batch[room:], step
            if len(batch):
                piece.append(batch)
                room -= len(batch)
            if (
                size > 2 * tables.piece_bytes() and piece
            ):  # long texts, or a large batch's last rows
                yield piece
                piece, room = [], step
        size *= bool(piece)
        del batch
        free_unused()
    if piece:
        yield piece


def _to_block(batches: list[pa.RecordBatch], schema: pa.Schema) -> Block:
    builder = BlockBuilder(sum(map(len, batches)), len(schema))
    for column, dtype in enumerate(schema.types):
        for batch in batches if kind_of(dtype) != "unreadable" else ():
            builder.add(column, batch.column(column))
    return builder.finish()


def _originals(source: Source, columns: list[int]) -> Iterator[Any]:
    with reading("Arrow IPC"):
        for piece in _pieces(_batches(source), 16 * len(columns)):
            for batch in piece:
                yield to_frame([batch.column(column) for column in columns])
