"""What the Arrow types of a file's columns mean for its table."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile
from typing import Literal

import pyarrow as pa

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, quoted
from leastwise.tables.block import Block
from leastwise.tables.cells.zones import find_zone
from leastwise.tables.names import column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import ONLY_CELLS, Table, text_mark

Kind = Literal["number", "date", "text", "unreadable"]
Orders = dict[str, list[str]]  # the levels of each ordered category, by its name

_PANDAS_INDEX = re.compile(rb'"index_columns": \[([^\]]{0,2000})')
_STRINGS = {pa.string().id, pa.large_string().id, pa.string_view().id}


def is_string(dtype: pa.DataType) -> bool:
    return dtype.id in _STRINGS


def is_ordered(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(dtype) and dtype.ordered and is_string(dtype.value_type))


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


def row_bytes(kinds: Sequence[Kind]) -> int:
    """Return the bytes that a row takes in a block."""
    return 8 * (len(kinds) + kinds.count("text"))


def level_orders(batches: Iterable[pa.RecordBatch]) -> Orders:
    """Return the orders that the first of these batches gives."""
    return {
        batch.field(column).name: batch.column(column).dictionary.drop_null().to_pylist()
        for batch in islice(batches, 1)
        for column, dtype in enumerate(batch.schema.types)
        if is_ordered(dtype)
    }


def typed_table(
    schema: pa.Schema,
    orders: Orders,
    blocks: Batches[Block],
    sizes: list[int],
    streamed: bool,
    options: ReadOptions,
    partition_names: Sequence[str] = (),
) -> Table:
    """Make the table of a file that says what each column is."""
    if not (names := schema.names):
        raise InvalidData("The file has no columns.")
    table = Table.headed(column_names([*names, *partition_names]), blocks, sizes, streamed)
    table.padding = _count_index_columns(names, schema.metadata or {}) + len(partition_names)
    table.level_orders = {names.index(name): levels for name, levels in orders.items()}
    has_text = False
    for column, dtype in enumerate(schema.types):
        kind = kind_of(dtype)
        has_text |= kind == "text"
        if kind == "text" and pa.types.is_dictionary(dtype):
            table.factors |= {column}
        elif kind == "date":
            table.dates |= {column}
            if pa.types.is_timestamp(dtype):
                _add_zone(table, column, dtype.tz)
        elif kind == "unreadable":
            name = quoted(table.names[column])
            table.unreadable[column] = f"Column {name} is of type {quoted(dtype)}, {ONLY_CELLS}"
        elif pa.types.is_duration(dtype):
            table.durations |= {column}
    if options.decimal:
        table.decimal = options.decimal
    elif sizes and has_text:
        table.decimal = next(Batches(blocks.loaders[:1], blocks.runner).map(text_mark))
    return table


def _add_zone(table: Table, column: int, name: str | None) -> None:
    table.zones[column] = find_zone(name) if name else None
    if name and table.zones[column] is None:
        table.unreadable[column] = (
            f"Column {quoted(table.names[column])} is in the time zone {quoted(name)}, "
            "which is not known. Name one as Europe/Oslo or +01:00."
        )


def _count_index_columns(names: list[str], metadata: dict[bytes, bytes]) -> int:
    """Count the last columns that are the index of a pandas frame, and so not the target."""
    index = found[1] if (found := _PANDAS_INDEX.search(metadata.get(b"pandas", b""))) else b""

    def is_index(name: str) -> bool:
        return name.startswith("__index_level_") or json.dumps(name).encode() in index

    return len(list(takewhile(is_index, reversed(names[1:]))))
