"""What a fit hands to the store, and the checked reader through which it gets that back.

A record is a tree of dicts and lists whose leaves are arrays, finite numbers, text, booleans and
None. Its keys are part of the stored format, and never come from a user's text. An import is
untrusted, so every read spells out its key and states what it expects.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from leastwise.engine.arrays import Floats, Indices

T = TypeVar("T")

Record = dict[str, Any]
# Past this, a count is no longer exact as a float64.
_LARGEST_COUNT = 2**53


class Recorded:
    """A dataclass whose record is its fields, with other `Recorded` values as their records."""

    # The fields whose key in the stored format is not their name.
    stored_as: ClassVar[Mapping[str, str]] = {}

    def record(self) -> Record:
        values = vars(self)
        return {key: _recorded(values[name]) for name, key in _keys(cast(type, type(self)))}


@cache
def _keys(kind: Any) -> list[tuple[str, str]]:
    return [(field.name, kind.stored_as.get(field.name, field.name)) for field in fields(kind)]


def _recorded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return [_recorded(item) for item in value]
    return value.record() if isinstance(value, Recorded) else value


class DamagedRecord(ValueError):
    """A part of a stored model does not fit the rest."""

    def __init__(self, place: str) -> None:
        super().__init__(f"{place} does not fit the rest of the model")
        self.place = place


class RecordReader:
    """Reads one dict of a record. In a shape, None stands for any length."""

    def __init__(self, record: Mapping[str, Any], place: str) -> None:
        self._record, self._place = record, place

    def require(self, sound: object, key: str) -> None:
        if not sound:
            raise DamagedRecord(f"{self._place}.{key}")

    def has(self, key: str) -> bool:
        return self._record.get(key) is not None

    def _typed(self, key: str, kind: type[T]) -> T:
        value: Any = self._record.get(key)
        self.require(isinstance(value, kind), key)
        return value

    def flag(self, key: str) -> bool:
        return self._typed(key, bool)

    def text(self, key: str) -> str:
        return self._typed(key, str)

    def texts(self, key: str) -> list[str]:
        items = self._typed(key, list)
        self.require(all(isinstance(item, str) for item in items), key)
        return items

    def count(self, key: str, below: int = _LARGEST_COUNT) -> int:
        """Read a whole number from 0."""
        value = self._typed(key, int)
        self.require(0 <= value < below, key)
        return int(value)

    def number(self, key: str, least: float = -np.inf) -> float:
        value: Any = self._record.get(key)
        self.require(isinstance(value, int | float) and least <= value and abs(value) < 1e308, key)
        return float(value)

    def _array(self, key: str, kind: str, shape: tuple[int | None, ...]) -> Any:
        array = self._typed(key, np.ndarray)
        self.require(array.dtype.kind == kind and array.ndim == len(shape), key)
        lengths = zip(array.shape, shape, strict=True)
        self.require(all(wanted in (None, length) for length, wanted in lengths), key)
        return array

    def floats(self, key: str, *shape: int | None, finite: bool = True) -> Floats:
        array = self._array(key, "f", shape)
        self.require(not finite or np.isfinite(array).all(), key)
        return array

    def positive(self, key: str, *shape: int | None) -> Floats:
        array = self.floats(key, *shape)
        self.require((array > 0).all(), key)
        return array

    def indices(self, key: str, *shape: int | None, below: int) -> Indices:
        array = self._array(key, "i", shape)
        self.require(((array >= 0) & (array < below)).all(), key)
        return array

    def part(self, key: str) -> "RecordReader":
        return RecordReader(self._typed(key, dict), f"{self._place}.{key}")

    def parts(self, key: str) -> list["RecordReader"]:
        items = self._typed(key, list)
        self.require(all(isinstance(item, dict) for item in items), key)
        return [RecordReader(item, f"{self._place}.{key}.{i}") for i, item in enumerate(items)]
