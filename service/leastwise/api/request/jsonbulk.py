"""The long arrays of a JSON body, read into numpy a piece at a time.

Pieces end at commas. If each is a valid array that is not empty, then so is the whole. Whatever is
irregular is left in the text, for the parser that can say what is wrong.
"""

import re
import secrets
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import simdjson

from leastwise.core.work import MIB, checkpoint, reserve
from leastwise.engine.arrays import Floats, count_byte
from leastwise.tables.formats.records import compact, has_overflowed, joined

# A piece this long is parsed within the processor's cache, and holds the GIL only briefly.
PIECE_BYTES = MIB // 4
_RECORDS_START = re.compile(rb'"data"\s*:\s*(\[)\s*\{')
_RECORDS_END = re.compile(rb"\}\s*\]")
_BETWEEN_RECORDS = re.compile(rb"\}\s*,(?=\s*\{)")


def numbers_of(array: simdjson.Array) -> Floats | None:
    """For a flat list or even rows. Deeper nesting is flattened, so callers count the brackets."""
    rows = len(array)
    first = array[0] if rows else None
    try:
        if isinstance(first, simdjson.Array):
            if not len(first) or (rows > 1 and set(map(len, array)) != {len(first)}):  # type: ignore[arg-type]
                return None
            shape: tuple[int, ...] = (rows, len(first))
        elif isinstance(first, int | float):
            shape = (rows,)
        else:
            return None
        return np.frombuffer(array.as_buffer(of_type="d")).reshape(shape)
    except (TypeError, ValueError):
        return None


def brackets(numbers: Floats) -> int:
    """How many `[` spell this array."""
    return 1 + len(numbers) * (numbers.ndim - 1)


def lift_long_arrays(text: bytes) -> tuple[bytes, dict[str, Any]]:
    """The text with a random string in place of each long array, and what each stands for."""
    kept: list[bytes] = []
    lifted: dict[str, Any] = {}
    done = 0

    def lift(start: int, end: int, value: Any) -> None:
        nonlocal done
        if value is not None:
            lifted[mark := secrets.token_hex(16)] = value
            kept.extend([text[done:start], f'"{mark}"'.encode()])
            done = end

    if (first := _RECORDS_START.search(text, 0, PIECE_BYTES)) and (
        last := _RECORDS_END.search(text, first.end())
    ):
        lift(first.start(1), last.end(), _columns(text, first.start(1), last.end()))
    probe = done + PIECE_BYTES
    while probe < len(text):
        # An array of numbers lies between two quotes, or between a quote and a closing brace.
        start = text.find(b"[", max(done, text.rfind(b'"', 0, probe)), probe)
        stop = _first(text, b'"', probe, len(text))
        end = text.rfind(b"]", probe, _first(text, b"}", probe, stop)) + 1
        if 0 <= start < end - PIECE_BYTES // 2:
            lift(start, end, _numbers(text, start, end))
        probe = stop + PIECE_BYTES
    return b"".join([*kept, text[done:]]), lifted


def _columns(text: bytes, start: int, end: int) -> dict[str, Any] | None:
    """Records that all have the same keys, as an object of columns."""
    keys: list[str] = []
    pieces: list[Any] = []  # each is columns × rows
    while start < end - 1:
        checkpoint()
        between = _BETWEEN_RECORDS.search(text, start + PIECE_BYTES, end)
        cut = between.end() - 1 if between else end - 1
        if cut - start > 8 * PIECE_BYTES:
            return None
        try:
            records = orjson.loads(b"[%s]" % text[start + 1 : cut])
            keys = keys or list(records[0])
            if len(keys) < 2 or set(map(len, records)) != {len(keys)}:
                return None
            cells = list(chain.from_iterable(map(itemgetter(*keys), records)))
        except (ValueError, KeyError, TypeError):
            return None
        has_text = str in map(type, cells[: len(keys)])
        if not has_text and isinstance(numbers := compact(cells), np.ndarray):
            pieces.append(numbers.reshape(-1, len(keys)).T)
        else:
            pieces.append([compact(cells[j :: len(keys)]) for j in range(len(keys))])
            if any(map(has_overflowed, pieces[-1])):
                return None
        reserve(len(cells) * (16 if isinstance(pieces[-1], np.ndarray) else 80), "The JSON body")
        start = cut
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return dict(zip(keys, np.hstack(pieces), strict=True))
    return dict(zip(keys, map(joined, zip(*pieces, strict=True)), strict=True))


def _first(text: bytes, byte: bytes, start: int, end: int) -> int:
    found = text.find(byte, start, end)
    return end if found < 0 else found


def _numbers(text: bytes, start: int, end: int) -> Floats | None:
    view, parser = memoryview(text), simdjson.Parser()
    row_end = b"]" if text.find(b"[", start + 1, end) >= 0 else b","
    count = 1 + count_byte(view[start:end], ",")
    reserve(8 * count, "The JSON body")
    whole, filled, shape = np.empty(count), 0, None
    while start < end - 1:
        checkpoint()
        cut = _first(text, b",", _first(text, row_end, start + PIECE_BYTES, end - 1), end - 1)
        if cut - start > 8 * PIECE_BYTES:
            return None
        piece = b"".join([b"[", view[start + 1 : cut], b"]"])
        try:
            part = numbers_of(parser.parse(piece))  # type: ignore[arg-type]
        except (ValueError, RuntimeError):
            return None
        if part is None or count_byte(piece, "[") != brackets(part):
            return None
        if (shape := part.shape[1:] if shape is None else shape) != part.shape[1:]:
            return None
        whole[filled : filled + part.size] = part.ravel()
        start, filled = cut, filled + part.size
    return whole.reshape(-1, *shape) if shape is not None and filled == count else None
