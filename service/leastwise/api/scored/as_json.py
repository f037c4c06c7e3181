"""Scored rows as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from leastwise.api.answers import to_json
from leastwise.api.scored.writer import JSON, AnswerWriter, Span
from leastwise.engine.facets import Columns
from leastwise.features.flags import Flags, positions
from leastwise.models.predict import place_in_json


class JsonWriter(AnswerWriter):
    """Writes JSON, whose columns are spooled in pieces and put in order at the end."""

    media_type = JSON

    def __init__(self, keep: Sequence[str], terms: Sequence[str]) -> None:
        super().__init__(keep, terms)
        # The pieces of each list, by the object that it is in ("" for the answer) and its name.
        self._lists: dict[str, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
        self._baseline: dict[str, float] = {}

    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        for name, values in columns.items():
            if name == "baseline":
                self._baseline[name] = float(values[0])
            else:
                self._extend(*place_in_json(name), to_json(values))
        for frame in kept:
            for name, series in zip(self.kept_names, frame.get_columns(), strict=True):
                self._extend("kept", name, cells_json(series.to_list()))
        for name, rows in positions(flags).items() if flags is not None and flags.any() else ():
            self._extend("flags", name, to_json(rows + self.rows))

    def _extend(self, group: str, name: str, array: bytes) -> None:
        """Add an array's items to a list, after a comma if it has some already."""
        pieces = self._lists[group][name]
        if len(array) > len(b"[]"):
            pieces.append(self.spool.add(b"," * bool(pieces) + array[1:-1]))

    def close(self, answer: dict[str, Any]) -> list[Span | bytes]:
        parts: list[Span | bytes] = [b"{"]
        for group, lists in self._lists.items():
            if group:
                parts += [to_json(group), b":{", *_members(lists), b"},"]
            else:
                parts += [*_members(lists), b","]
        return [*parts, to_json(self._baseline | answer)[1:]]


def _members(lists: dict[str, list[Span]]) -> Iterator[Span | bytes]:
    for place, (name, pieces) in enumerate(lists.items()):
        yield b"," * bool(place) + to_json(name) + b":["
        yield from pieces
        yield b"]"


def cells_json(cells: object) -> bytes:
    """Serialise cells, as text where JSON has no type for them, as for decimals and durations."""
    try:
        return orjson.dumps(cells, default=as_text)
    except orjson.JSONEncodeError:  # a whole number of more than 64 bits
        return json.dumps(cells, default=as_text, separators=(",", ":")).encode()


def as_text(cell: object) -> str:
    return cell.hex() if isinstance(cell, bytes) else str(cell)
