"""Pieces of JSON as values, as numpy arrays and as columns."""

import json
import re
from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import orjson
import simdjson

from leastwise.core.work import MIB, borrowed
from leastwise.engine.arrays import Floats, count_byte
from leastwise.tables.formats.records import compact_columns
from leastwise.tables.names import check_width

Columns = dict[str, Any]  # each is a list, or an array where that loses nothing

# A piece this long is parsed within the processor's cache, and holds the GIL only briefly.
PIECE_BYTES = MIB // 4
_QUICK_BYTES = 8_000
# Whole numbers that orjson may round have 19 digits or more, and no point before them.
_DIGITS_AS_ZERO = re.sub(rb"[^.0]", b" ", re.sub(rb"\d", b"0", bytes(range(256))))
_LONG_DIGITS = b" " + b"0" * 19
_LONGEST_INTEGER = 300  # digits; a float holds no more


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
    """The standard parser's reading, which keeps long whole numbers and takes Python's NaN."""
    if len(text) <= _QUICK_BYTES and _LONG_DIGITS not in text.translate(_DIGITS_AS_ZERO):
        try:
            found = orjson.loads(text)
            if orjson.dumps(found).count(b":") == text.count(b":"):  # so no key was repeated
                return found
        except (ValueError, TypeError):
            pass
    found = _STANDARD.decode(text.decode(json.detect_encoding(text)))
    if b"\\" in text:
        json.dumps(found, ensure_ascii=False).encode()  # half a surrogate pair is not text
    return found


def parse_numbers(text: bytes, parser: simdjson.Parser) -> Floats | None:
    """A flat list or even rows of numbers, read with no Python object for each; or None."""
    try:
        array: Any = parser.parse(text)
        first, shape = array[0], [len(array)]
        if isinstance(first, simdjson.Array):
            shape.append(len(first))
            if not shape[1] or (shape[0] > 1 and set(map(len, array)) != {shape[1]}):
                return None
        # Any nesting would be flattened, so the brackets are counted.
        if count_byte(text, "[") != 1 + shape[0] * (len(shape) - 1):
            return None
        return np.frombuffer(array.as_buffer(of_type="d")).reshape(shape)
    except (TypeError, ValueError, IndexError, RuntimeError):
        return None


def quick_columns(records: list[Any]) -> Columns:
    """Records from orjson as columns; or ValueError, if the standard parser must read them."""
    if set(map(type, records)) != {dict} or not any(records):
        raise ValueError("these are not records")
    columns = compact_columns(records)
    for cells in columns.values():
        has_floats = isinstance(cells, list) and float in set(map(type, cells))
        if has_floats and any(type(cell) is float and abs(cell) >= 2.0**63 for cell in cells):
            raise ValueError("orjson makes a float of a whole number of more than 64 bits")
    return columns


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def filled(columns: Columns, keys: list[str]) -> Columns:
    """The columns `keys`, empty where these records lack them."""
    absent = np.full(row_count(columns), np.nan)
    return {key: columns.get(key, absent) for key in keys}


def merged(pieces: list[Columns]) -> Columns:
    """One piece below the other. They may differ in their keys."""
    if len(pieces) == 1:
        return pieces[0]
    keys = list(dict.fromkeys(chain.from_iterable(pieces)))
    check_width(len(keys))
    with borrowed(8 * len(keys) * sum(map(row_count, pieces)), "The records"):
        pieces = [filled(piece, keys) for piece in pieces]
        return {key: _joined([piece[key] for piece in pieces]) for key in keys}


def _joined(parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(p if isinstance(p, list) else p.tolist() for p in parts))
