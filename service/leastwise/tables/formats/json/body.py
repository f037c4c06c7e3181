"""A request's JSON body, whose arrays of numbers go straight to numpy.

Its long arrays are cut out, each for a mark, and what is left is parsed. Then each array is read
into the place of its mark. Should anything be irregular, the standard parser reads the whole text.
"""

import json
import re
import secrets
from contextlib import suppress
from typing import Any

import orjson

from leastwise.core.errors import InvalidRequest, quoted
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.tables.formats.json import pieces
from leastwise.tables.formats.json.columns import Columns, RecordRun, merged
from leastwise.tables.formats.json.pieces import OBJECT_BYTES, Repeating
from leastwise.tables.formats.records import may_be_rounded
from leastwise.tables.source import count_byte

# Where arrays of numbers are expected. So are the columns of an object under "data".
_NUMBERS = ("x", "y", "weights", "groups", "truth", "data")
_CODES = ("groups", "data")  # where long whole numbers must keep their digits
_SHORT_BYTES = 1_000  # an array this short is not worth cutting out
_MARK = f"array-{secrets.token_hex(16)}-"

_ARRAY_START = re.compile(rb'"\s*:\s*(\[)\s*(\{)?')
_ARRAY_END = re.compile(rb'\](?=\s*(?:\}|,\s*"))')
_RECORDS_END = re.compile(rb"\}\s*\]")


def parse_object(text: bytes) -> dict[str, Any]:
    """Parse a body. Even rows of numbers may become arrays, and records an object of columns."""
    if len(text) > _SHORT_BYTES:
        rest, arrays = _cut_out_arrays(text)
        with suppress(ValueError, RuntimeError):
            if arrays and (body := _parse(rest, arrays)) and not arrays:
                return body
    try:
        return _parse(text, {})
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidRequest(f"The body is not valid JSON: {error.msg}, at {place}.") from None
    except UnicodeError:
        raise InvalidRequest("The body is not valid JSON: its text is not UTF-8.") from None
    except RecursionError:
        raise InvalidRequest("The JSON body is nested too deeply.") from None


def _cut_out_arrays(text: bytes) -> tuple[bytes, dict[str, memoryview]]:
    """Put a mark in place of each stretch that looks like a long array, and list the stretches."""
    kept, arrays, done, at = [], {}, 0, 0
    while found := _ARRAY_START.search(text, at):
        checkpoint()
        start, at = found.span(1)
        if not found[2]:
            # Numbers run on to a quote or a brace, which is found far quicker than by a pattern.
            stop = _find(text, b"}", at, _find(text, b'"', at, len(text)))
            last = _ARRAY_END.search(text, max(at, text.rfind(b"]", at, stop)))
        elif text.endswith(b'"data"', 0, found.start() + 1):
            last = _RECORDS_END.search(text, at)
        else:
            continue
        if not last:
            break
        at = last.end()
        is_one_record = found[2] and not pieces.SEPARATORS[b"{"].search(text, start, at)
        if at - start > _SHORT_BYTES and not is_one_record:
            arrays[mark := f"{_MARK}{start}"] = memoryview(text)[start:at]
            kept += [text[done:start], f'"{mark}"'.encode()]
            done = at
    return b"".join([*kept, text[done:]]), arrays


def _find(text: bytes, byte: bytes, start: int, end: int) -> int:
    found = text.find(byte, start, end)
    return end if found < 0 else found


def _parse(text: bytes, arrays: dict[str, memoryview]) -> dict[str, Any]:
    """Parse the text, and move each of `arrays` to its mark, if that is where arrays may be."""
    if not (is_short := len(text) <= _SHORT_BYTES):
        reserve(2 * len(text) + OBJECT_BYTES * count_byte(text, ","), "The JSON body")
    body = pieces.parse_exactly(text)
    if not isinstance(body, dict):
        raise InvalidRequest('The body must be a JSON object, such as {"x": [1, 2], "y": [3, 5]}.')
    columns, tensors = body.get("data"), body.get("inputs")
    for holder in [body, columns, *(tensors if isinstance(tensors, list) else ())]:
        if isinstance(holder, Repeating):
            twice = quoted(holder.repeated)
            raise InvalidRequest(f"The JSON body gives {twice} twice. Give it once.")
        if not isinstance(holder, dict):
            continue
        for key, value in holder.items():
            place = "data" if holder is columns else key
            if isinstance(value, str) and (array := arrays.pop(value, None)):
                are_records = holder is body and pieces.first_mark(array) == b"{"
                holder[key] = _records(array) if are_records else _long_array(array, place)
            elif is_short and place in _NUMBERS and isinstance(value, list):
                holder[key] = _short_array(value, place)
    return body


def _records(array: memoryview) -> Columns:
    parts = []
    for piece in pieces.split_array(array):
        parts.append(part := RecordRun.from_orjson(orjson.loads(piece)))
        listed = len(part.numbers) * len(part.lists)
        reserve(2 * part.numbers.nbytes + OBJECT_BYTES * listed, "The JSON body")
    return merged(parts)


def _long_array(array: memoryview, place: str) -> Any:
    numbers = _numbers(array, place)
    return pieces.parse_values(array) if numbers is None else numbers


def _short_array(values: list[Any], place: str) -> Any:
    if not values or isinstance(values[0], dict | str):
        return values
    try:
        numbers = _numbers(orjson.dumps(values), place)
    except TypeError:  # a whole number of more than 64 bits
        return values
    return values if numbers is None else numbers


def _numbers(array: bytes | memoryview, place: str) -> Floats | None:
    """Read the array as floats, if they can stand for it here: codes must keep their digits."""
    if place not in _NUMBERS or (numbers := pieces.parse_numbers(array)) is None:
        return None
    return None if place in _CODES and numbers.ndim == 1 and may_be_rounded(numbers) else numbers
