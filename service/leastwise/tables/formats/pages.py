"""A Parquet file's footer and page headers, checked before polars sees them.

Polars allocates whatever count they claim, and an allocation that fails ends the process.
Fields go by their numbers in parquet.thrift, of github.com/apache/parquet-format.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from leastwise.tables.detect import Source, opened
from leastwise.work import checkpoint

Struct = dict[int, Any]

_BYTE, _DOUBLE, _BINARY, _STRUCT = 3, 7, 8, 12
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 5, 7, 8


@dataclass(frozen=True)
class Contents:
    footer: bytes
    rows: int
    groups: list[int]  # the bytes of each row group, unpacked


def survey(source: Source) -> Contents:
    with opened(source) as file:
        end = file.seek(-8, io.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        _require(length < end and file.read(4) == b"PAR1")
        file.seek(end - length)
        footer = file.read(length)
        metadata = _struct(iter(footer))
        schema, rows, groups = metadata[2], metadata[3], metadata[4]
        _require(all(0 <= element.get(5, 0) < len(schema) for element in schema))  # children
        _require(rows == sum(group[3] for group in groups))
        sizes = [
            sum(_chunk_bytes(file, chunk[3], group[3], end - length) for chunk in group[1])
            for group in groups
        ]
    return Contents(footer, rows, sizes)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the file's counts contradict each other")


def _chunk_bytes(file: BinaryIO, chunk: Struct, rows: int, end: int) -> int:
    """What the pages of one column in one row group unpack to."""
    checkpoint()
    values, claimed = chunk[5], chunk[6]
    at = chunk.get(11) or chunk[9]  # the dictionary, if there is one, comes first
    stop = at + chunk[7]
    _require(0 <= rows <= values and 0 <= at <= stop <= end)
    size = 0
    while at < stop:
        file.seek(at)
        page = _struct(map(ord, iter(partial(file.read, 1), b"")))
        unpacked, packed = page[2], page[3]
        _require(0 <= unpacked <= claimed and packed >= 0)
        at, size = file.tell() + packed, size + unpacked
        if dictionary := page.get(_DICTIONARY_PAGE):
            _require(0 <= dictionary[1] <= unpacked)  # entries
        if data := page.get(_DATA_PAGE) or page.get(_DATA_PAGE_V2):
            _require(0 <= data[1] <= values)
            values -= data[1]
    _require(at == stop and not values)
    return size


def _varint(data: Iterator[int]) -> int:
    number = next(data)
    if number < 128:
        return number
    number &= 127
    for shift in range(7, 70, 7):
        byte = next(data)
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number


def _struct(data: Iterator[int]) -> Struct:
    fields, number = {}, 0
    while byte := next(data):
        number = number + (byte >> 4) if byte >> 4 else _varint(data) >> 1
        fields[number] = _value(data, byte & 15) if byte & 15 >= _BYTE else None
    return fields


def _value(data: Iterator[int], kind: int) -> Any:
    """One value in Thrift's compact protocol. Only structs, lists and integers are kept."""
    if _BYTE < kind < _DOUBLE:
        number = _varint(data)
        return -(number & 1) ^ (number >> 1)
    if kind == _STRUCT:
        return _struct(data)
    if kind > _BINARY:
        checkpoint()
        byte = next(data)
        count = _varint(data) if byte >> 4 == 15 else byte >> 4
        return [_value(data, byte & 15) for _ in range(count)]
    if length := _varint(data) if kind == _BINARY else 8 if kind == _DOUBLE else 1:
        next(islice(data, length - 1, None))
    return None
