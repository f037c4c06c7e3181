"""Arrow IPC files and streams.

Both are a run of messages: a schema, dictionaries and record batches. Walking them tells the
unpacked size before any of it is taken, and lets polars be handed a few batches at a time.
See arrow.apache.org/docs/format/Columnar.html, "Serialization and Interprocess Communication".
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import polars as pl

from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.detect import Source, opened
from leastwise.tables.formats.frames import typed_table, unpack
from leastwise.tables.names import check_width
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, check_unpacked, gather
from leastwise.work import borrowed, checkpoint, limits, reserve

_SCHEMA, _DICTIONARY, _RECORDS = 1, 2, 3
_CONTINUATION = b"\xff\xff\xff\xff"
_END = _CONTINUATION + bytes(4)


@dataclass(frozen=True)
class _Message:
    kind: int
    start: int
    stop: int
    unpacked: int  # bytes, with every cell as a float64


class _Flat:
    """A table in a FlatBuffer, whose fields are found by number."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self.data = data
        self.at = pointer + self._read("<I", pointer)

    def _read(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self.data, at)[0])

    def find(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        index = self.at - self._read("<i", self.at)
        slot = 4 + 2 * field
        offset = self._read("<H", index + slot) if slot < self._read("<H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, form: str = "<Q") -> int:
        return self._read(form, at) if (at := self.find(field)) else 0

    def table(self, field: int) -> "_Flat":
        return _Flat(self.data, self.find(field))

    def structs(self, field: int, form: str) -> list[tuple[int, ...]]:
        if not self.find(field):
            return []
        at = self.table(field).at
        size = self._read("<I", at) * struct.calcsize(form)
        return list(struct.iter_unpack(form, self.data[at + 4 : at + 4 + size]))


def read_arrow(source: Source, options: ReadOptions) -> Table:
    with opened(source) as file:
        head, messages = _contents(file)
        size = sum(message.unpacked for message in messages)
        check_unpacked(size)
        schema = pl.read_ipc_stream(head + _END).schema
        check_width(len(schema))
        streamed = isinstance(source, Path) or size > limits().stream_above_bytes
        if not streamed:
            reserve(size, "The table")
        blocks, sizes = gather(_blocks(file, head, messages, streamed), streamed)
    return typed_table(schema, head, blocks, sizes, streamed, options)


def _contents(file: BinaryIO) -> tuple[bytes, list[_Message]]:
    """The schema's message, and the others in the order in which they apply."""
    end = file.seek(0, io.SEEK_END)
    if _bytes(file, 0, 6) != b"ARROW1":
        messages = [_message(file, 0, end)]
        while _bytes(file, messages[-1].stop, 8) != _END:
            messages.append(_message(file, messages[-1].stop, end))
        return _bytes(file, 0, messages[0].stop), messages[1:]
    length, magic = struct.unpack("<I6s", _bytes(file, end - 10, 10))
    if magic != b"ARROW1" or length > end - 10:
        raise ValueError("no footer")
    footer = _Flat(_bytes(file, end - 10 - length, length))
    starts = [start for field in (2, 3) for start, _, _ in footer.structs(field, "<QQQ")]
    head = _bytes(file, 8, min(starts, default=end - 10 - length) - 8)
    if not head.startswith(_CONTINUATION):  # polars leaves this message without its prefix
        head = _CONTINUATION + struct.pack("<I", len(head)) + head
    head = head[: 8 + struct.unpack_from("<I", head, 4)[0]]
    return head, [_message(file, start, end) for start in starts]


def _bytes(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)


def _message(file: BinaryIO, start: int, end: int) -> _Message:
    checkpoint()
    marker, length = struct.unpack("<4sI", _bytes(file, min(start, end), 8))
    body = start + 8 + length
    if marker != _CONTINUATION or body > end:
        raise ValueError("not a message")
    message = _Flat(file.read(length))
    kind, stop = message.number(1, "<B"), body + message.number(3)
    if stop > end:
        raise ValueError("cut short")
    if kind == _SCHEMA:
        return _Message(kind, start, stop, 0)
    batch = message.table(2).table(1) if kind == _DICTIONARY else message.table(2)
    buffers = [(body + offset, size) for offset, size in batch.structs(2, "<QQ") if size]
    if any(at + size > stop for at, size in buffers):
        raise ValueError("a buffer outside its message")
    unpacked = sum(size for _, size in buffers)
    if batch.find(3):  # compressed, so each buffer starts with its unpacked length
        unpacked += sum(abs(struct.unpack("<q", _bytes(file, at, 8))[0]) for at, _ in buffers)
    cells = sum(max(length, batch.number(0)) for length, _ in batch.structs(1, "<QQ"))
    return _Message(kind, start, stop, max(unpacked, 8 * cells))


def _blocks(
    file: BinaryIO, head: bytes, messages: list[_Message], streamed: bool
) -> Iterator[Block]:
    dictionaries: list[_Message] = []
    for group in _groups(messages) if streamed else [messages]:
        wanted = dictionaries + group
        size = sum(message.unpacked for message in wanted)
        with borrowed(2 * size, "Unpacking the file's record batches"):
            parts = (_bytes(file, m.start, m.stop - m.start) for m in wanted)
            frame = pl.read_ipc_stream(b"".join([head, *parts, _END]))
            step = max(1, 2 * tables.PIECE_BYTES * frame.height // max(1, size))
            yield from map(unpack, frame.iter_slices(step) if streamed else [frame])
            del frame
        dictionaries += [message for message in group if message.kind == _DICTIONARY]


def _groups(messages: list[_Message]) -> Iterator[list[_Message]]:
    group: list[_Message] = []
    size = 0
    for message in messages:
        group.append(message)
        size += message.unpacked
        if size >= tables.PIECE_BYTES and message.kind == _RECORDS:
            yield group
            group, size = [], 0
    yield group
