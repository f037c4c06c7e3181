"""Arrow's record batches as blocks, and as frames for an answer that copies columns."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.core.work import checkpoint, limits, parallel
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT, without_point_zero
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.formats.columnar.schema import is_string, kind_of
from leastwise.tables.source import Source
from leastwise.tables.table import check_unpacked

Share = tuple[Sequence[int], Iterable[pa.RecordBatch]]  # some columns' places, and their rows

_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FLOAT64 = pa.float64().id


class Cursor:
    """A place in a run of record batches, whose sizes are given by `measure`."""

    def __init__(
        self, batches: Iterator[pa.RecordBatch], measure: Callable[[pa.RecordBatch], int] = len
    ) -> None:
        self._batches, self._measure = filter(len, batches), measure
        self._rest: pa.RecordBatch | None = None

    def take(self, size: int) -> Iterator[pa.RecordBatch]:
        """Yield the next rows, of `size` in all unless they end first."""
        while size > 0 and (batch := self._rest or next(self._batches, None)):
            own = self._measure(batch)
            rows = max(1, len(batch) * min(size, own) // own)
            self._rest, size = batch[rows:], size - own
            yield batch[:rows]


def portable(source: Source) -> pa.Buffer | str:
    """Return a source as pyarrow opens it, and as it reaches another process without a copy."""
    return pa.py_buffer(source) if isinstance(source, bytes) else str(source.absolute())


def to_block(shares: Iterable[Share], rows: int, width: int) -> Block:
    """Make a block from shares of its columns, on all cores. Any other column is empty."""
    numbers, unfilled = np.empty((rows, width), order="F"), set(range(width))
    texts, exact = defaultdict[int, list[Text]](list), defaultdict[int, list[Any]](list)

    def add(column: int, start: int, array: pa.Array) -> None:
        cells = numbers[start : start + len(array), column]
        if array.type.id == _FLOAT64:  # as most are
            cells[:] = array.to_numpy(zero_copy_only=False)
        elif kind_of(array.type) == "text":
            cells[:] = np.nan
            texts[column].append(_to_text(array))
        else:
            array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
            cells[:] = _to_numbers(array)
            if _float_misspells(array.type, cells):
                exact[column].append((start, _standalone(array)))

    def fill(share: Share) -> None:
        (columns, batches), start = share, 0
        for batch in batches:
            checkpoint()
            batch.validate(full=True)
            for column, array in zip(columns, batch.columns, strict=True):
                add(column, start, array)
            start += len(batch)
        if start != rows:
            raise ValueError("the file miscounts its rows")
        unfilled.difference_update(columns)

    parallel(fill, shares)
    numbers[:, list(unfilled)] = np.nan
    joined = {column: _checked(Text.joined(parts)) for column, parts in sorted(texts.items())}
    return Block(numbers, joined, written=partial(_digits, dict(exact), rows) if exact else None)


def _to_numbers(array: pa.Array) -> Any:
    """Read numbers, dates and durations. The last two are counted in days."""
    dtype = array.type
    if pa.types.is_decimal(dtype):  # parsing rounds correctly, and dividing does not
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_date32(dtype):
        array = array.view(pa.int32())
    elif pa.types.is_temporal(dtype):
        ticks = array.view(pa.int64()).to_numpy(zero_copy_only=False)
        return ticks / _TICKS_A_SECOND[getattr(dtype, "unit", "ms")] / SECONDS_A_DAY
    return array.to_numpy(zero_copy_only=False)


def _to_text(array: pa.Array) -> Text:
    dtype = array.type
    if array.null_count == len(array):
        return Text.absent(len(array))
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
    """Copy an array, since a slice would pickle with all of the array that it was cut from."""
    return pa.concat_arrays([array])


def _checked(text: Text) -> Text:
    """Count a long text towards the limit in each of its rows, since an answer may copy it so."""
    lengths = np.array([*map(len, text.values)], int)
    if lengths.max(initial=0) * len(text.codes) > limits().max_unpacked_bytes:
        check_unpacked(int(text.counts() @ lengths))
    return text


def _float_misspells(dtype: pa.DataType, numbers: Floats) -> bool:
    """Tell whether, as float64, a code in the column would have other digits."""
    if pa.types.is_decimal(dtype) or dtype in (pa.int64(), pa.uint64()):
        return bool((np.abs(numbers) >= LAST_EXACT).any())
    return bool(dtype == pa.float32())


def _digits(exact: Mapping[int, list[tuple[int, pa.Array]]], rows: int, column: int) -> Text | None:
    """Spell the numbers of a column that float64 misspells, as they were stored."""
    if column not in exact:
        return None
    cells: list[str | None] = [None] * rows
    for start, array in exact[column]:
        cells[start : start + len(array)] = array.cast(pa.string()).to_pylist()
    text = Text.of(cells)
    return Text([without_point_zero(value) for value in text.values], text.codes)


def spelled_out(array: pa.Array) -> pa.Array:
    """Make a checked copy, in a type that polars takes as it is."""
    array.validate(full=True)
    if pa.types.is_dictionary(array.type):
        array = spelled_out(array.dictionary).take(array.indices)
    if array.type == pa.uuid():
        return pa.array([cell and str(cell) for cell in array.to_pylist()], pa.large_string())
    return _standalone(array.cast(pa.large_string()) if is_string(array.type) else array)


def to_frame(arrays: list[pa.Array]) -> Any:
    """Make a polars frame of arrays that are `spelled_out`."""
    import polars as pl

    # Polars fails on a zone such as +05:30, and the instants do not depend on it.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return pl.DataFrame({str(place): pl.Series(array) for place, array in enumerate(arrays)})
