"""A request's JSON body, whose arrays of numbers go straight to numpy.

Its long arrays are cut out, each for a mark, and what is left is parsed. An array is then read in
pieces that end at commas: if each is a valid array that is not empty, so is the whole. Should
anything be irregular, the standard parser reads the text as it came.
"""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import simdjson

from leastwise.core.errors import InvalidRequest, quoted
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats, count_byte
from leastwise.tables.formats.json import pieces
from leastwise.tables.formats.json.pieces import Columns, Repeating
from leastwise.tables.formats.records import may_be_rounded

# Where arrays of numbers are expected. So are the columns of an object under "data".
_NUMBERS = ("x", "y", "weights", "groups", "truth", "data")
_CODES = ("groups", "data")  # where long whole numbers must keep their digits
_SHORT_BYTES = 1_000  # an array this short is not worth cutting out
_OBJECT_BYTES = 80  # that Python takes for a value
_MARK = f"array-{secrets.token_hex(16)}-"

_ARRAY_START = re.compile(rb'"\s*:\s*(\[)\s*(\{)?')
_ARRAY_END = re.compile(rb'\](?=\s*(?:\}|,\s*"))')
_RECORDS_END = re.compile(rb"\}\s*\]")
_FIRST_ITEM = re.compile(rb'\[\s*([{["]?)')
# What parts an array's items, by how the first one starts.
_SEPARATORS = {
    b"{": re.compile(rb"\}\s*,(?=\s*\{)"),
    b"[": re.compile(rb"\]\s*,"),
    b'"': re.compile(rb'"\s*,(?=\s*")'),
    b"": re.compile(rb","),
}


def parse_object(text: bytes) -> dict[str, Any]:
    """Numbers in even rows may come back as numpy arrays, and records as an object of columns."""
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


def _cut_out_arrays(text: bytes) -> tuple[bytes, dict[str, "_Array"]]:
    """The text with a mark in place of each long array, and what each mark stands for."""
    kept, arrays, done, at = [], {}, 0, 0
    parser = simdjson.Parser()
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
        is_one_record = found[2] and not _SEPARATORS[b"{"].search(text, start, at)
        if at - start > _SHORT_BYTES and not is_one_record:
            arrays[mark := f"{_MARK}{start}"] = _Array(text, start, at, parser)
            kept += [text[done:start], f'"{mark}"'.encode()]
            done = at
    return b"".join([*kept, text[done:]]), arrays


def _find(text: bytes, byte: bytes, start: int, end: int) -> int:
    found = text.find(byte, start, end)
    return end if found < 0 else found


def _parse(text: bytes, arrays: dict[str, "_Array"]) -> dict[str, Any]:
    """Each of `arrays` that has a place is taken from there, and read into it."""
    if not (is_short := len(text) <= _SHORT_BYTES):
        reserve(2 * len(text) + _OBJECT_BYTES * count_byte(text, ","), "The JSON body")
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
            if arrays and isinstance(value, str) and (array := arrays.pop(value, None)):
                are_records = holder is body and array.opening == b"{"
                holder[key] = array.columns() if are_records else array.read(place)
            elif is_short and place in _NUMBERS and isinstance(value, list):
                holder[key] = _short_array(value, place)
    return body


def _short_array(values: list[Any], place: str) -> Any:
    if not values or isinstance(values[0], dict | str):
        return values
    try:
        numbers = pieces.parse_numbers(orjson.dumps(values), simdjson.Parser())
    except TypeError:  # a whole number of more than 64 bits
        return values
    return numbers if _serves(numbers, place) else values


def _serves(numbers: Floats | None, place: str) -> bool:
    """Whether floats can stand for the array: codes must keep all their digits."""
    if numbers is None:
        return False
    return not (place in _CODES and numbers.ndim == 1 and may_be_rounded(numbers))


class _Array:
    """A stretch of the text that is taken for an array. If it is none, reading it raises."""

    def __init__(self, text: bytes, start: int, end: int, parser: simdjson.Parser) -> None:
        self._text, self._start, self._end = text, start, end
        self._parser = parser
        self.opening = _FIRST_ITEM.match(text, start)[1]  # type: ignore[index]

    def _pieces(self) -> Iterator[bytes]:
        text, start, last = self._text, self._start, self._end - 1
        while start < last:
            checkpoint()
            found = _SEPARATORS[self.opening].search(text, start + pieces.PIECE_BYTES, last)
            cut = found.end() - 1 if found else last
            if cut - start > 8 * pieces.PIECE_BYTES:
                raise ValueError("the quick parsers would take memory that is not claimed")
            yield b"".join([b"[", memoryview(text)[start + 1 : cut], b"]"])
            start = cut

    def read(self, place: str) -> Any:
        numbers = self._numbers() if place in _NUMBERS else None
        return numbers if _serves(numbers, place) else self._values()

    def _numbers(self) -> Floats | None:
        if (size := self._end - self._start) <= pieces.PIECE_BYTES:
            reserve(4 * size, "The JSON body")  # a number takes two bytes or more
            return pieces.parse_numbers(self._text[self._start : self._end], self._parser)
        count = 1 + count_byte(memoryview(self._text)[self._start : self._end], ",")
        reserve(8 * count, "The JSON body")
        whole, filled, shapes = np.empty(count), 0, set()
        for piece in self._pieces():
            if (part := pieces.parse_numbers(piece, self._parser)) is None:
                return None
            shapes.add(part.shape[1:])
            whole[filled : filled + part.size] = part.ravel()
            filled += part.size
        return whole.reshape(-1, *shapes.pop()) if len(shapes) == 1 else None

    def _values(self) -> list[Any]:
        values: list[Any] = []
        for piece in self._pieces():
            reserve(len(piece) + _OBJECT_BYTES * count_byte(piece, ","), "The JSON body")
            part: Any = self._parser.parse(piece, recursive=True)
            if not part:
                raise ValueError("a comma may be followed by nothing")
            values += part
        return values

    def columns(self) -> Columns:
        parts = []
        for piece in self._pieces():
            parts.append(part := pieces.quick_columns(orjson.loads(piece)))
            cell_bytes = (16 if isinstance(c, np.ndarray) else _OBJECT_BYTES for c in part.values())
            reserve(pieces.row_count(part) * sum(cell_bytes), "The JSON body")
        return pieces.merged(parts)
