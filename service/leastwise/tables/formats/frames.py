"""From polars frames to blocks and tables."""

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats
from leastwise.errors import InvalidData, quoted
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT, without_point_zero
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.names import column_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, check_unpacked, text_mark
from leastwise.work import borrowed, checkpoint

# Polars fails on a zone such as +05:30, and the instants do not depend on it.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

Schema = Mapping[str, pl.DataType]

_TEXT = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Time)
_DATES = (pl.Date, pl.Datetime)
_FACTORS = (pl.Categorical, pl.Enum)
_PANDAS_INDEX = re.compile(rb'"index_columns": \[([^\]]{0,2000})')


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, _TEXT)


def is_readable(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, (*_TEXT, *_DATES, pl.Duration, pl.Null))


def to_text(series: pl.Series) -> Text:
    checkpoint()
    series = series.cast(pl.String)
    if len(series) < 1000:  # polars takes longer than this to get going
        return Text.of(series.to_list())
    categories = pl.Categories.random()  # of its own, and freed with the series
    coded = series.cast(pl.Categorical(categories))
    codes = coded.to_physical().to_numpy()
    if series.has_nulls():
        codes = np.where(np.isnan(codes), -1, codes)
    return Text(categories.to_series().to_list(), codes.astype(np.int32))


def _as_numbers(series: pl.Series) -> pl.Series:
    dtype = series.dtype
    if isinstance(dtype, pl.Date):
        return series.to_physical().cast(pl.Float64)
    if isinstance(dtype, pl.Datetime | pl.Duration):
        ticks = {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
        days = series.to_physical().cast(pl.Float64).to_numpy() / ticks / SECONDS_A_DAY
        return pl.Series(series.name, days)
    if isinstance(dtype, pl.Decimal):
        series = series.cast(pl.String)  # parsing rounds correctly, and dividing does not
    elif not dtype.is_numeric():
        return pl.Series(series.name, np.full(len(series), np.nan))
    return series.cast(pl.Float64)


def to_block(frame: pl.DataFrame) -> Block:
    others = [(c, dtype) for c, dtype in enumerate(frame.dtypes) if type(dtype) is not pl.Float64]
    texts = {c: to_text(frame.to_series(c)) for c, dtype in others if is_text(dtype)}
    inexact = {}
    if others:
        columns = frame.get_columns()
        inexact = {c: columns[c] for c, dtype in others if _float_misspells(columns[c], dtype)}
        for column, _ in others:
            columns[column] = _as_numbers(columns[column])
        frame = pl.DataFrame(columns)
    numbers: Floats = frame.to_numpy(writable=True)
    return Block(numbers, texts, written=partial(_digits, inexact) if inexact else None)


def _float_misspells(series: pl.Series, dtype: pl.DataType) -> bool:
    """Whether, as float64, a code in the column would have other digits."""
    if dtype.is_integer() or dtype.is_decimal():
        ends: tuple[Any, Any] = series.min(), series.max()
        return any(abs(end or 0) >= LAST_EXACT for end in ends)
    return isinstance(dtype, pl.Float32)


def _digits(columns: Mapping[int, pl.Series], column: int) -> Text | None:
    if column not in columns:
        return None
    text = to_text(columns[column])
    return Text([without_point_zero(value) for value in text.values], text.codes)


def unpack(frame: pl.DataFrame) -> Block:
    """For binary formats, in which any number of cells can point to one long text."""
    texts = [pl.nth(column) for column, dtype in enumerate(frame.dtypes) if is_text(dtype)]
    lengths = (text.cast(pl.String).str.len_bytes().cast(pl.Int64).sum() for text in texts)
    size = sum(frame.select(lengths).row(0)) if texts else 0
    check_unpacked(size)
    with borrowed(size, "The text in the file"):
        return to_block(frame)


def _index_columns(names: list[str], metadata: bytes) -> int:
    """pandas stores its index last, where it would be taken for the target."""
    index = found[1] if (found := _PANDAS_INDEX.search(metadata)) else b""

    def is_index(name: str) -> bool:
        return name.startswith("__index_level_") or json.dumps(name).encode() in index

    return len(list(takewhile(is_index, reversed(names))))


def typed_table(
    schema: Schema,
    metadata: bytes,
    blocks: Batches[Block],
    sizes: list[int],
    streamed: bool,
    options: ReadOptions,
) -> Table:
    """A table whose file says what each column is."""
    if not schema:
        raise InvalidData("The file has no columns.")
    names, blank = column_names(list(schema))
    table = Table("file", blocks, sizes, len(names), names, blank, streamed)
    table.padding = _index_columns(list(schema)[1:], metadata)
    dtypes = list(schema.values())
    table.dates = frozenset(c for c, dtype in enumerate(dtypes) if isinstance(dtype, _DATES))
    table.zones = {
        column: "zoned" if dtype.time_zone else "naive"
        for column, dtype in enumerate(dtypes)
        if isinstance(dtype, pl.Datetime)
    }
    table.factors = frozenset(c for c, dtype in enumerate(dtypes) if isinstance(dtype, _FACTORS))
    table.unreadable = {
        column: f"Column {quoted(names[column])} is of type {dtype.base_type()}"
        for column, dtype in enumerate(dtypes)
        if not is_readable(dtype)
    }
    if options.decimal:
        table.decimal = options.decimal
    elif sizes and any(map(is_text, dtypes)):
        table.decimal = next(Batches(blocks.loaders[:1], blocks.runner).map(text_mark))
    return table
