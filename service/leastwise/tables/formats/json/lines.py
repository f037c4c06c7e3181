"""JSON Lines: one record a line, as jsonlines.org describes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import orjson

from leastwise.core.errors import InvalidData
from leastwise.core.work import checkpoint, reserve
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.formats.json.columns import RecordRun, merged
from leastwise.tables.formats.json.pieces import PIECE_BYTES, parse_exactly
from leastwise.tables.formats.records import frame_of, from_columns, to_columns_block
from leastwise.tables.formats.text import MAX_ROW_BYTES, Decoder, row_too_long
from leastwise.tables.names import column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, Stream, opened, start_of
from leastwise.tables.spooling import gather
from leastwise.tables.table import Table, must_stream, text_mark

_BYTES_A_BYTE = 6  # Python's objects for a record, beside the text
_WHOLE_DOCUMENT = re.compile(rb'"(?:data|x)"\s*:\s*[\[{]')


def read(source: Source | Stream, options: ReadOptions) -> Table:
    encoding = options.encoding or json.detect_encoding(start_of(source, 4)).removesuffix("-sig")
    source = Decoder(encoding).to_utf8(source)
    if not isinstance(source, bytes) or must_stream(needed := _BYTES_A_BYTE * len(source)):
        return _streamed(source, options)
    reserve(needed, "The records")
    table = from_columns(merged(list(_pieces(source))), options)
    table.form = "file"
    return table


def _streamed(source: Source | Stream, options: ReadOptions) -> Table:
    keys: list[str] = []
    unreadable: dict[int, str] = {}

    def blocks() -> Iterator[Block]:
        """Yield blocks, each as wide as the keys that have been seen so far."""
        rows = 0
        for parts in _batches(source):
            keys[:] = columns = merged(parts, keys)
            block, faults = to_columns_block(columns, rows)
            unreadable.update(faults | unreadable)
            rows += len(block)
            yield block

    narrow, sizes = gather(blocks(), streamed=True)
    header = column_names(keys)
    table = Table.headed(header, narrow.then(partial(_widen, width=len(keys))), sizes, True)
    table.unreadable = unreadable
    table.decimal = options.decimal or text_mark(narrow.loaders[0]())
    table.originals = partial(_originals, source, keys)
    return table


def _originals(source: Source | Stream, keys: list[str], columns: list[int]) -> Iterator[Any]:
    """Yield frames of these columns. A first pass finds the one type that each has in all."""
    import polars as pl

    def frames() -> Iterator[pl.DataFrame]:
        for parts in _batches(source):
            every = merged(parts, keys)
            yield frame_of([every[keys[column]] for column in columns])

    found: list[set[Any]] = [set() for _ in columns]
    for frame in frames():
        for types, series in zip(found, frame, strict=True):
            types.update([series.dtype] * (series.null_count() < len(series)))
    numeric = {pl.Int64(), pl.Float64()}
    dtypes = [t.pop() if len(t) == 1 else pl.Float64 if t <= numeric else pl.Object for t in found]
    for frame in frames():
        pairs = zip(frame, dtypes, strict=True)
        yield pl.DataFrame([pl.Series(own.name, own.to_list(), dtype) for own, dtype in pairs])


def _widen(block: Block, *, width: int) -> Block:
    if not (lacking := width - block.numbers.shape[1]):
        return block
    numbers = np.pad(block.numbers, ((0, 0), (0, lacking)), constant_values=np.nan)
    return replace(block, numbers=numbers)


def _batches(source: Source | Stream) -> Iterator[list[RecordRun]]:
    most = max(1, tables.piece_bytes() // (4 * PIECE_BYTES))
    pieces = _pieces(source)
    for first in pieces:
        yield [first, *islice(pieces, most - 1)]


def _pieces(source: Source | Stream) -> Iterator[RecordRun]:
    before = 0  # lines
    with opened(source) as file:
        while text := file.read(min(PIECE_BYTES, tables.piece_bytes())):
            checkpoint()
            rest = file.readline(MAX_ROW_BYTES)
            lines = (text + rest).removeprefix(b"\xef\xbb\xbf").split(b"\n")
            if not before:
                _refuse_a_document(lines)
            if len(rest) == MAX_ROW_BYTES:
                raise row_too_long()
            if any(map(bytes.strip, lines)):
                yield _run_of(lines, before)
            before += len(lines) - 1


def _refuse_a_document(lines: list[bytes]) -> None:
    """Refuse a request's JSON body that was sent under the wrong type."""
    first, *later = (line.strip() for line in lines if line.strip())
    is_body = not later and _WHOLE_DOCUMENT.search(first)
    if is_body or not first.endswith(b"}"):
        raise InvalidData(
            "The file is JSON, but not one record a line. Send it as Content-Type: "
            "application/json, the rows as `data`."
        )


def _run_of(lines: list[bytes], before: int) -> RecordRun:
    with suppress(ValueError):
        return RecordRun.from_orjson([orjson.loads(line) for line in lines if line.strip()])
    records = [_record(line, at) for at, line in enumerate(lines, before + 1) if line.strip()]
    if not any(records):
        raise InvalidData("A stretch of the records is empty. Give every record the same keys.")
    return RecordRun.of(records)


def _record(line: bytes, number: int) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := parse_exactly(line), dict):
            return record
    raise InvalidData(
        f'Line {number:,} is not a whole JSON object in UTF-8, such as {{"area": 50}}. Correct it, '
        "or remove it if the file was cut short."
    )
