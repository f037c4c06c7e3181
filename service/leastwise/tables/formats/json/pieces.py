"""The parsers of JSON text, and long arrays read a piece at a time.

Pieces end at commas: if each is a valid array that is not empty, so is the whole.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import simdjson

from leastwise.core.work import MIB, checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.tables.source import count_byte

# A piece this long is parsed within the processor's cache, and holds the GIL only briefly.
PIECE_BYTES = MIB // 4
OBJECT_BYTES = 80  # that Python takes for a value
_QUICK_BYTES = 8_000
# Whole numbers that orjson may round have 19 digits or more, and no point before them.
_DIGITS_AS_ZERO = re.sub(rb"[^.0]", b" ", re.sub(rb"\d", b"0", bytes(range(256))))
_LONG_DIGITS = b" " + b"0" * 19
_LONGEST_INTEGER = 300  # digits; a float holds no more
_FIRST_ITEM = re.compile(rb'\[\s*([{["]?)')
# What parts an array's items, by how the first one starts.
SEPARATORS = {
    b"{": re.compile(rb"\}\s*,(?=\s*\{)"),
    b"[": re.compile(rb"\]\s*,"),
    b'"': re.compile(rb'"\s*,(?=\s*")'),
    b"": re.compile(rb","),
}


class Repeating(dict[str, Any]):
    """An object that gave the key `repeated` more than once."""

    repeated: str


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(members)) == len(members):
        return found
    found = Repeating(found)
    found.repeated = Counter(key for key, _ in members).most_common(1)[0][0]
    return found


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < _LONGEST_INTEGER else float(digits)


_STANDARD = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)


def parse_exactly(text: bytes) -> Any:
    """Read a text as the standard parser does, which keeps long whole numbers and takes NaN."""
    if len(text) <= _QUICK_BYTES and _LONG_DIGITS not in text.translate(_DIGITS_AS_ZERO):
        with suppress(ValueError, TypeError):
            found = orjson.loads(text)
            if orjson.dumps(found).count(b":") == text.count(b":"):  # so no key was repeated
                return found
    found = _STANDARD.decode(text.decode(json.detect_encoding(text)))
    if b"\\" in text:
        json.dumps(found, ensure_ascii=False).encode()  # half a surrogate pair is not text
    return found


def first_mark(array: bytes | memoryview) -> bytes:
    """Return the brace, bracket or quote that starts an array's first item, if one does."""
    return _FIRST_ITEM.match(array)[1]  # type: ignore[index]


def split_array(array: bytes | memoryview) -> Iterator[bytes]:
    """Yield shorter arrays with the same items, or raise ValueError if one item is too long."""
    separator, start, last = SEPARATORS[first_mark(array)], 0, len(array) - 1
    while start < last:
        checkpoint()
        found = separator.search(array, start + PIECE_BYTES, last)
        cut = found.end() - 1 if found else last
        if cut - start > 8 * PIECE_BYTES:
            raise ValueError("the quick parsers would take memory that is not claimed")
        yield b"".join([b"[", array[start + 1 : cut], b"]"])
        start = cut


def parse_values(array: memoryview) -> list[Any]:
    """Read any array. ValueError or RuntimeError means that the standard parser must."""
    values, parser = list[Any](), simdjson.Parser()
    for piece in split_array(array):
        reserve(len(piece) + OBJECT_BYTES * count_byte(piece, ","), "The JSON body")
        part: Any = parser.parse(piece, recursive=True)
        if not part:
            raise ValueError("a comma may be followed by nothing")
        values += part
    return values


def parse_numbers(array: bytes | memoryview) -> Floats | None:
    """Read a flat list or even rows of numbers, with no Python object for each; or return None."""
    parser = simdjson.Parser()
    try:
        if len(array) <= PIECE_BYTES:
            reserve(4 * len(array), "Reading the numbers")  # each takes two bytes or more
            return _numbers(array, parser)
        count = 1 + count_byte(array, ",")
        reserve(8 * count, "Reading the numbers")
        whole, filled, shapes = np.empty(count), 0, set()
        for piece in split_array(array):
            part = _numbers(piece, parser)
            shapes.add(part.shape[1:])
            whole[filled : filled + part.size] = part.ravel()
            filled += part.size
        (shape,) = shapes
        return whole.reshape(-1, *shape)
    except (TypeError, ValueError, IndexError, RuntimeError):
        return None


def _numbers(text: bytes | memoryview, parser: simdjson.Parser) -> Floats:
    array: Any = parser.parse(text)
    rows, shape = 0, [len(array)]
    if isinstance(array[0], simdjson.Array):
        rows, shape = len(array), [len(array), *set(map(len, array))]
    # Any nesting would be flattened, so the brackets are counted.
    if len(shape) > 2 or not shape[-1] or count_byte(text, "[") != 1 + rows:
        raise ValueError("the rows are not even")
    return np.frombuffer(array.as_buffer(of_type="d")).reshape(shape)
