"""From pyarrow's arrays to blocks and tables."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice, takewhile
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, quoted
from leastwise.core.work import checkpoint, limits
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT, without_point_zero
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.zones import find_zone
from leastwise.tables.names import column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import ONLY_CELLS, Table, check_unpacked, text_mark

Kind = Literal["number", "date", "text", "unreadable"]
Orders = dict[str, list[str]]  # the levels of each ordered category, by its name

_PANDAS_INDEX = re.compile(rb'"index_columns": \[([^\]]{0,2000})')
_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_STRINGS = {pa.string().id, pa.large_string().id, pa.string_view().id}
_FLOAT64 = pa.float64().id


def is_string(dtype: pa.DataType) -> bool:
    return dtype.id in _STRINGS


def kind_of(dtype: pa.DataType) -> Kind:
    types = pa.types
    if types.is_floating(dtype) or types.is_integer(dtype):
        return "number"
    if types.is_dictionary(dtype):
        return kind_of(dtype.value_type)
    if types.is_date(dtype) or types.is_timestamp(dtype):
        return "date"
    if types.is_decimal(dtype) or types.is_duration(dtype) or types.is_null(dtype):
        return "number"
    if is_string(dtype) or types.is_boolean(dtype) or types.is_time(dtype) or dtype == pa.uuid():
        return "text"
    return "unreadable"


def is_ordered(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(dtype) and dtype.ordered and is_string(dtype.value_type))


def level_orders(batches: Iterable[pa.RecordBatch]) -> Orders:
    """The orders that the first of these batches gives."""
    return {
        field.name: batch.column(column).dictionary.drop_null().to_pylist()
        for batch in islice(batches, 1)
        for column, field in enumerate(batch.schema)
        if is_ordered(field.type)
    }


def cell_bytes(schema: pa.Schema) -> int:
    """The bytes that a row takes in a block."""
    return 8 * (len(schema) + sum(kind_of(dtype) == "text" for dtype in schema.types))


def portable(source: Source) -> pa.Buffer | str:
    """A source as pyarrow opens it, and as it reaches another process without a further copy."""
    return pa.py_buffer(source) if isinstance(source, bytes) else str(source.absolute())


def _to_numbers(array: pa.Array, numbers: Floats) -> None:
    """Dates, times and durations become days."""
    dtype = array.type
    if pa.types.is_decimal(dtype):  # parsing rounds correctly, and dividing does not
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_temporal(dtype):
        array = array.view(pa.int32() if pa.types.is_date32(dtype) else pa.int64())
    numbers[:] = array.to_numpy(zero_copy_only=False)
    if pa.types.is_temporal(dtype) and not pa.types.is_date32(dtype):
        numbers /= _TICKS_A_SECOND[getattr(dtype, "unit", "ms")]
        numbers /= SECONDS_A_DAY


def _to_text(array: pa.Array) -> Text:
    dtype = array.type
    if pa.types.is_boolean(dtype):
        return Text(["false", "true"], _codes(array))
    if pa.types.is_time(dtype):
        times = _to_text(array.cast(pa.string()))
        return Text([re.sub(r"\.0+$", "", time) for time in times.values], times.codes)
    if not pa.types.is_dictionary(dtype):
        array = spelled_out(array).dictionary_encode()
    elif not is_string(dtype.value_type):
        return _to_text(array.dictionary_decode())
    dictionary, codes = array.dictionary, _codes(array.indices)
    if len(dictionary) < len(array) // 16 and not dictionary.null_count:
        return Text(dictionary.to_pylist(), codes)
    # A dictionary may serve a whole file, and hold far more than these rows use.
    used = array.indices.unique().drop_null()
    values = dictionary.cast(pa.large_string()).take(used).to_pylist()
    places = np.full(len(dictionary) + 1, -1, np.int32)
    places[_codes(used)] = [-1 if value is None else at for at, value in enumerate(values)]
    return Text([value or "" for value in values], places[codes])


def _codes(array: pa.Array) -> Any:
    codes = array if array.type == pa.int32() else array.cast(pa.int32())
    return (codes.fill_null(-1) if codes.null_count else codes).to_numpy()


def _standalone(array: pa.Array) -> pa.Array:
    """A copy, since a slice would pickle with all of the array that it was cut from."""
    return pa.concat_arrays([array])


class BlockBuilder:
    """A block that is filled an array at a time. Threads may fill different columns at once."""

    def __init__(self, rows: int, width: int) -> None:
        self._numbers = np.empty((rows, width), order="F")
        self._filled = [0] * width
        self._texts: dict[int, list[Text]] = defaultdict(list)
        self._exact: dict[int, list[tuple[int, pa.Array]]] = defaultdict(list)

    def add(self, column: int, array: pa.Array) -> None:
        checkpoint()
        start = self._filled[column]
        self._filled[column] += len(array)
        numbers = self._numbers[start : start + len(array), column]
        if len(numbers) < len(array):
            raise ValueError("the file miscounts its rows")
        array.validate(full=True)
        if array.type.id == _FLOAT64:  # as most are
            numbers[:] = array.to_numpy(zero_copy_only=False)
            return
        if kind_of(array.type) == "text":
            numbers.fill(np.nan)
            empty = array.null_count == len(array)
            self._texts[column].append(Text.absent(len(array)) if empty else _to_text(array))
            return
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if array.null_count == len(array):
            numbers[:] = np.nan
            return
        _to_numbers(array, numbers)
        if _float_misspells(array.type, numbers):
            self._exact[column].append((start, _standalone(array)))

    def add_constant(self, column: int, value: str | None) -> None:
        """Fill a column with one text. An empty text is a missing value."""
        rows = len(self._numbers)
        self._texts[column].append(Text([value or ""], np.zeros(rows, np.int32)))

    def finish(self) -> Block:
        for column, filled in enumerate(self._filled):
            if 0 < filled < len(self._numbers):
                raise ValueError("the file miscounts its rows")
            self._numbers[filled:, column] = np.nan
        texts = {column: Text.joined(parts) for column, parts in sorted(self._texts.items())}
        for text in texts.values():
            _check_spelled_out(text)
        written = partial(_digits, dict(self._exact), len(self._numbers)) if self._exact else None
        return Block(self._numbers, texts, written=written)


def _check_spelled_out(text: Text) -> None:
    """A dictionary holds a long text once, but an answer may copy it for every row."""
    lengths = np.array([*map(len, text.values)], int)
    if lengths.max(initial=0) * len(text.codes) > limits().max_unpacked_bytes:
        check_unpacked(int(text.counts() @ lengths))


def _float_misspells(dtype: pa.DataType, numbers: Floats) -> bool:
    """Whether, as float64, a code in the column would have other digits."""
    if pa.types.is_decimal(dtype) or dtype in (pa.int64(), pa.uint64()):
        return bool(max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= LAST_EXACT)
    return bool(dtype == pa.float32())


def _digits(exact: Mapping[int, list[tuple[int, pa.Array]]], rows: int, column: int) -> Text | None:
    """The numbers of a column that float64 misspells, as they were stored."""
    if column not in exact:
        return None
    parts, done = [], 0
    for start, array in exact[column]:
        parts += [Text.absent(start - done), Text.of(array.cast(pa.string()).to_pylist())]
        done = start + len(array)
    text = Text.joined([*parts, Text.absent(rows - done)])
    return Text([without_point_zero(value) for value in text.values], text.codes)


def _index_columns(schema: pa.Schema) -> int:
    """How many last columns are the index of a pandas frame, and so not the target."""
    metadata = (schema.metadata or {}).get(b"pandas", b"")
    index = found[1] if (found := _PANDAS_INDEX.search(metadata)) else b""

    def is_index(name: str) -> bool:
        return name.startswith("__index_level_") or json.dumps(name).encode() in index

    return len(list(takewhile(is_index, reversed(schema.names[1:]))))


def typed_table(
    schema: pa.Schema,
    orders: Orders,
    blocks: Batches[Block],
    sizes: list[int],
    streamed: bool,
    options: ReadOptions,
    partition_names: tuple[str, ...] = (),
) -> Table:
    """A table whose file says what each column is."""
    if not len(schema):
        raise InvalidData("The file has no columns.")
    names = schema.names
    table = Table.headed(column_names([*names, *partition_names]), blocks, sizes, streamed)
    table.padding = _index_columns(schema) + len(partition_names)
    dtypes = dict(enumerate(schema.types))
    kinds = {column: kind_of(dtype) for column, dtype in dtypes.items()}
    texts = [column for column, kind in kinds.items() if kind == "text"]
    table.dates = frozenset(column for column, kind in kinds.items() if kind == "date")
    table.factors = frozenset(c for c in texts if pa.types.is_dictionary(dtypes[c]))
    table.durations = frozenset(c for c, dtype in dtypes.items() if pa.types.is_duration(dtype))
    table.level_orders = {names.index(name): levels for name, levels in orders.items()}
    table.unreadable = {
        c: f"Column {quoted(table.names[c])} is of type {quoted(dtypes[c])}, {ONLY_CELLS}"
        for c, kind in kinds.items()
        if kind == "unreadable"
    }
    for column in table.dates:
        if pa.types.is_timestamp(dtypes[column]):
            name = dtypes[column].tz
            table.zones[column] = find_zone(name) if name else None
            if name and table.zones[column] is None:
                table.unreadable[column] = (
                    f"Column {quoted(table.names[column])} is in the time zone {quoted(name)}, "
                    "which is not known. Name one as Europe/Oslo or +01:00."
                )
    if options.decimal:
        table.decimal = options.decimal
    elif sizes and texts:
        table.decimal = next(Batches(blocks.loaders[:1], blocks.runner).map(text_mark))
    return table


def spelled_out(array: pa.Array) -> pa.Array:
    """A checked copy in a type that polars takes as it is, for an answer that copies columns."""
    array.validate(full=True)
    if pa.types.is_dictionary(array.type):
        array = spelled_out(array.dictionary).take(array.indices)
    if array.type == pa.uuid():
        return pa.array([cell and str(cell) for cell in array.to_pylist()], pa.large_string())
    return _standalone(array.cast(pa.large_string()) if is_string(array.type) else array)


def to_frame(arrays: list[pa.Array]) -> Any:
    """Arrays that are `spelled_out`, as a polars frame."""
    import polars as pl

    # Polars fails on a zone such as +05:30, and the instants do not depend on it.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.DataFrame({str(place): pl.Series(array) for place, array in enumerate(arrays)})
