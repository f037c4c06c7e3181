"""Parse JSON with its arrays of numbers going straight to numpy, with no Python object for each."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import simdjson
from pydantic import (
    Discriminator,
    Field,
    Tag,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from leastwise.api.request.jsonbulk import PIECE_BYTES, brackets, lift_long_arrays, numbers_of
from leastwise.core.errors import InvalidRequest, quoted
from leastwise.core.work import release, reserve
from leastwise.engine.arrays import Floats, count_byte
from leastwise.tables.formats.records import may_be_rounded

# Where arrays of numbers are expected. So are the columns of an object under "data".
_BULK = frozenset({"x", "y", "weights", "groups", "truth", "data"})
_CODES = frozenset({"groups", "data"})
_UNCOUNTED_BYTES = 2_000  # parsing this takes less memory than the connection does
_LONGEST_INTEGER = 300  # digits; a float holds no more


def parse_object(text: bytes) -> dict[str, Any]:
    """Bulk arrays that hold only numbers, in rows of one length, come back as numpy arrays."""
    found = None
    if len(text) > PIECE_BYTES:
        rest, lifted = lift_long_arrays(text)
        found = _parse(rest, lifted) if lifted else None
    if found is None:
        found = _parse(text, {})
    if not isinstance(found, dict):
        raise InvalidRequest('The body must be a JSON object, such as {"x": [1, 2], "y": [3, 5]}.')
    return found


def _parse(text: bytes, lifted: dict[str, Any]) -> Any:
    """None if some of the `lifted` arrays have no place, or the text around them is faulty."""
    values = parsing = 0
    if len(text) > _UNCOUNTED_BYTES:
        values = 1 + 61 * text[::61].count(b",")
        parsing = 3 * len(text) + 32 * values
        reserve(len(text) + 16 * values + parsing, "The JSON body")
    try:
        found = _Reader(text, lifted).read()
    except (ValueError, RuntimeError):
        reserve(64 * values, "The JSON body")
        found = None if lifted else _parse_slowly(text)
    if parsing:
        release(parsing)
    return None if lifted else found


class _Reader:
    def __init__(self, text: bytes, lifted: dict[str, Any]) -> None:
        self._text, self._lifted = text, lifted
        self._arrays = 0  # how many the values read so far account for
        self._flattened: list[tuple[simdjson.Array, int]] = []

    def read(self) -> Any:
        document = simdjson.Parser().parse(self._text)
        found = self._object(document, 0) if isinstance(document, simdjson.Object) else None
        # Unless brackets are left over, no nesting was flattened away.
        if self._flattened and count_byte(self._text, "[") != self._arrays:
            for array, expected in self._flattened:
                if array.mini.count(b"[") != expected:  # type: ignore[arg-type]
                    raise ValueError("an array is nested too deeply")
        return found

    def _object(self, source: simdjson.Object, depth: int, *, bulk: bool = False) -> dict[str, Any]:
        keys = list(source.keys())
        _require_distinct(keys)
        if len(keys) > 1_000 or "\0" in "".join(keys):  # look-ups are linear, and in C strings
            return source.as_dict()
        found: dict[str, Any] = {}
        for key in keys:
            value: Any = source[key]
            is_bulk, may_be_codes = bulk or key in _BULK, bulk or key in _CODES
            if isinstance(value, simdjson.Array):
                tensors = key == "inputs" and not depth
                value = self._array(
                    value, is_bulk=is_bulk, may_be_codes=may_be_codes, tensors=tensors
                )
            elif isinstance(value, simdjson.Object):
                has_columns = key == "data" and not depth
                value = self._object(value, 1, bulk=True) if has_columns else value.as_dict()
            elif is_bulk and isinstance(value, str) and value in self._lifted:
                if depth and isinstance(self._lifted[value], dict):
                    raise ValueError("records belong at the top only")
                if may_be_codes and _has_long_codes(self._lifted[value]):
                    raise ValueError("the digits are needed")
                value = self._lifted.pop(value)
            found[key] = value
        return found

    def _array(
        self, array: simdjson.Array, *, is_bulk: bool, may_be_codes: bool, tensors: bool
    ) -> Any:
        numbers = numbers_of(array) if is_bulk else None
        if numbers is not None and not (may_be_codes and _has_long_codes(numbers)):
            self._arrays += brackets(numbers)
            self._flattened.append((array, brackets(numbers)))
            return numbers
        self._arrays += 1
        if tensors and all(isinstance(item, simdjson.Object) for item in array):
            return [self._object(item, 1) for item in array]  # type: ignore[arg-type]
        if len(array) > 1_000:  # a Python object for each item, and for records also for each cell
            cells = len(first) if isinstance(first := array[0], simdjson.Object) else 0
            reserve(64 * len(array) * (1 + cells), "The JSON body")
        return array.as_list()


def _has_long_codes(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and may_be_rounded(value)


def _require_distinct(keys: Sequence[str]) -> None:
    if len(set(keys)) < len(keys):
        repeated = Counter(keys).most_common(1)[0][0]
        raise InvalidRequest(f"The JSON body gives {quoted(repeated)} twice. Give it once.")


def _parse_slowly(text: bytes) -> Any:
    """The standard parser reads on past NaN, 1e999 and long integers, so errors can say where."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _require_distinct([key for key, _ in pairs])
        return dict(pairs)

    def integer(digits: str) -> int | float:
        return int(digits) if len(digits) < _LONGEST_INTEGER else float(digits)

    try:
        found = json.loads(text, object_pairs_hook=distinct, parse_int=integer)
        if b"\\" in text or not text.isascii():
            json.dumps(found, ensure_ascii=False).encode()  # half a surrogate pair is not text
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidRequest(f"The body is not valid JSON: {error.msg}, at {place}.") from None
    except UnicodeError:
        raise InvalidRequest("The body is not valid JSON: its text is not UTF-8.") from None
    except RecursionError:
        raise InvalidRequest("The JSON body is nested too deeply.") from None
    return found


def _array(value: Any, check: ValidatorFunctionWrapHandler) -> Floats:
    if isinstance(value, np.ndarray):
        return value
    rows = check(value)
    if isinstance(rows[0], list):
        for index, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise ValueError(
                    f"row {index + 1} has {len(row)} values and row 1 has {len(rows[0])}; "
                    "all rows must be equally long"
                )
    return np.array(rows, dtype=np.float64)


def _vector(value: Any, check: ValidatorFunctionWrapHandler) -> Floats:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise ValueError("it must be a flat list, with one number for each row")
    return _array(value, check)


def _depth(value: Any) -> str:
    return "rows" if isinstance(value, list) and value and isinstance(value[0], list) else "list"


_Numbers = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=1, fail_fast=True)
]
# Both validate to numpy arrays.
NumberList = Annotated[_Numbers, WrapValidator(_vector)]
NumberRows = Annotated[
    Annotated[list[_Numbers], Field(min_length=1, fail_fast=True), Tag("rows")]
    | Annotated[_Numbers, Tag("list")],
    Discriminator(_depth),
    WrapValidator(_array),
]
