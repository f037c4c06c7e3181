"""JSON arrays of numbers as numpy arrays."""

import secrets

import numpy as np
import simdjson

from leastwise.engine.arrays import Floats, count_byte
from leastwise.work import MIB, checkpoint, reserve

# A piece this long is parsed within the processor's cache, and holds the GIL only briefly.
PIECE_BYTES = MIB // 4


def numbers_of(array: simdjson.Array) -> Floats | None:
    """For a flat list or even rows. Deeper nesting is flattened, so callers count the brackets."""
    rows = len(array)
    first = array[0] if rows else None
    try:
        if isinstance(first, simdjson.Array):
            if set(map(len, array)) != {len(first)} or not len(first):  # type: ignore[arg-type]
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


def lift_long_arrays(text: bytes) -> tuple[bytes, dict[str, Floats]]:
    """The text with a random string in place of each long array of numbers, and those arrays."""
    kept: list[bytes] = []
    arrays: dict[str, Floats] = {}
    done, probe = 0, PIECE_BYTES
    while probe < len(text):
        # Such an array lies between two quotes, or between a quote and a closing brace.
        start = text.find(b"[", max(done, text.rfind(b'"', 0, probe)), probe)
        stop = _first(text, b'"', probe, len(text))
        end = text.rfind(b"]", probe, _first(text, b"}", probe, stop)) + 1
        if (
            0 <= start < end - PIECE_BYTES // 2
            and (found := _in_pieces(text, start, end)) is not None
        ):
            arrays[mark := secrets.token_hex(16)] = found
            kept += text[done:start], f'"{mark}"'.encode()
            done = end
        probe = stop + PIECE_BYTES
    return b"".join([*kept, text[done:]]), arrays


def _first(text: bytes, byte: bytes, start: int, end: int) -> int:
    found = text.find(byte, start, end)
    return end if found < 0 else found


def _in_pieces(text: bytes, start: int, end: int) -> Floats | None:
    """Pieces end at commas. If each is a valid array that is not empty, then so is the whole."""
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
