"""A graph's inputs, and the reading of their cells as numbers, dates and levels.

A cell that the service would refuse, or might read in another way, is a fault of its row.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from leastwise.core.errors import InvalidRequest, quoted
from leastwise.engine.predictor.expression import Expression, Grid, Scale, trace, where
from leastwise.export import spellings
from leastwise.export.onnx.graph import BOOLEAN, DOUBLE, INTEGER, STRING, Graph, Tensor, declared
from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.base import NumberCell
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.spelling import number_label

_FIRST_DAY, _END_OF_DAYS = -719_162, 2_932_897  # the years 1 to 9999
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ t][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
# Numbers and times in another form than their shortest, such as 007, 1.50 or 12:00+01.
_ODD_NUMBER = r"(?:\+|-?0[0-9]|-?\.)[0-9.]*|-?[0-9]+\.(?:[0-9]*0)?|[-+]?[0-9.]+[,' eE][-+0-9.,' ]+"
_ODD_TIME = r"[0-9-]{10}(?:T.*| [0-9]{2}:(?:.{0,4}|.{6,}))"
_SPACES = "\t", "\n", "\r", "\u00a0", ""  # the last stands for any run of plain spaces
_SPARE_SPLITS = 4  # for spaces around a level. A limit keeps one long cell from widening all
_UNREAD = -1.0  # the code of a text that has found no level
_LONGEST_PATTERN = 20_000  # characters, well within what RE2 compiles


def unused(name: str, taken: Mapping[str, object]) -> str:
    """Add underscores to a name until it is free."""
    return unused(f"{name}_", taken) if name in taken else name


class CellReader:
    """A reader of each input once, which gathers the inputs and the conditions of a fault."""

    def __init__(self, blueprint: Blueprint, graph: Graph) -> None:
        self._blueprint, self._graph = blueprint, graph
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.faults: list[Expression] = []
        self._numbers: dict[str, Expression] = {}
        self._clocks: dict[str, Expression] = {}
        self._levels: dict[int, Expression] = {}
        for feature in blueprint.columns:
            if feature.kind == "category":
                meaning = "A category. An empty text is a gap."
                self.inputs[feature.name] = declared(feature.name, STRING, meaning)
            else:
                self.number(NumberCell(feature.name))

    def _input(self, name: str, meaning: str) -> Expression:
        self.inputs[name] = declared(name, DOUBLE, meaning)
        return Tensor(name)

    def number(self, cell: NumberCell) -> Expression:
        name = cell.column
        if name not in self._numbers:
            read = self._date if name in self._blueprint.dates else self._plain_number
            self._numbers[name] = read(name)
        if not (cell.is_local and any(self._blueprint.clocks.get(name, ()))):
            return self._numbers[name]
        if name not in self._clocks:
            self._clocks[name] = self._numbers[name] + self._offset(name)
        return self._clocks[name]

    def _plain_number(self, name: str) -> Expression:
        x = self._input(name, "A number. NaN is a gap.")
        for sentinel in spellings.sentinels(self._blueprint):
            x = where((abs(x) if math.isinf(sentinel) else x) == sentinel, np.nan, x)
        self.faults.append(abs(x) == math.inf)
        return x

    def _date(self, name: str) -> Expression:
        clock = "in UTC" if self._blueprint.clocks.get(name) else "on the local clock"
        days = self._input(name, f"Days since 1970-01-01 00:00 {clock}. NaN is a gap.")
        self.faults.append((days < _FIRST_DAY) | (days >= _END_OF_DAYS))
        return days

    def _offset(self, name: str) -> Any:
        """Give the days by which the local clock is ahead, which is an input if that varied."""
        if len(trained := self._blueprint.clocks[name]) == 1:
            return trained[0]
        meaning = f"Hours by which the local clock of {quoted(name)} is ahead of UTC."
        hours = self._input(unused(f"{name}_utc_offset", self.inputs), meaning)
        self.faults.append(~(abs(hours) < 24) & ~trace(np.isnan, self._numbers[name]))
        return hours / 24

    def level(self, term: Category) -> Expression:
        """Give the level's code: `gap_code` for a missing cell, and NaN for an unseen level."""
        if id(term) not in self._levels:
            read = self._by_value if term.column in self._numbers else self._by_text
            self._levels[id(term)] = code = read(term)
            self.faults.append(code == _UNREAD)
        return self._levels[id(term)]

    def _by_value(self, term: Category) -> Expression:
        """Find the level of a column that the model also uses as a number or a date."""
        x: Any = self._numbers[term.column]
        if term.column not in self._blueprint.dates:
            found = spellings.codes_by_value(term).items()
            codes = {value: min(own) if len(own) == 1 else _UNREAD for value, own in found}
        elif all(map(_ISO_TIME.fullmatch, term.codes)):
            x = np.floor(x * SECONDS_A_DAY + 0.5)
            codes = {
                np.datetime64(key.upper(), "s").astype(float): own
                for key, own in term.codes.items()
            }
        else:
            raise InvalidRequest(
                f"{quoted(term.column)} is both a date and a category of other texts than ISO "
                "8601, and an ONNX input has one type. Fit with a copy of the column for each use."
            )
        values = sorted(codes)
        table = np.array([*(codes[value] for value in values), np.nan])
        found_code = Grid([Scale(x, np.array(values), is_curve=False)], table)
        return where(np.isnan(x), term.gap_code, found_code)

    def _by_text(self, term: Category) -> Expression:
        blueprint, codes = self._blueprint, spellings.codes_by_text(term)
        for label in map(number_label, spellings.codes_by_value(term) if term.by_value else ()):
            codes[label] = int(_UNREAD) if (own := term.code(label)) is None else own
        gaps = dict.fromkeys(spellings.missing_texts(blueprint), term.gap_code)
        spaces = max(text.count(" ") for text in (*codes, *gaps))
        text, lowered = self._texts(term.column, spaces + _SPARE_SPLITS)
        code = where(self._matches(text, _doubtful(term, blueprint)), _UNREAD, np.nan)
        # Runtimes differ in whether they lower letters outside ASCII, and some take İ for i.
        found = self._encoded(lowered, gaps if term.cased else codes | gaps)
        code = where((found == _UNREAD) | self._matches(text, ".*İ.*"), code, found)
        if exact := codes if term.cased else spellings.codes_by_accented_text(term):
            found = self._encoded(text, exact)
            code = where(found == _UNREAD, code, found)
        return code

    def _matches(self, texts: str, pattern: str) -> Expression:
        truths = self._graph.apply("RegexFullMatch", texts, pattern=pattern)
        return Tensor(self._graph.apply("Cast", truths, to=DOUBLE))

    def _texts(self, name: str, most_splits: int) -> list[str]:
        """Give an input's cells with tidy spaces, and the same in lower case."""
        graph = self._graph
        # One more cell, since these operators fail on no rows, or on rows that are all empty.
        cells = graph.apply("Reshape", name, graph.integers(-1))
        cells = graph.apply("Concat", cells, graph.constant(["-"], object), axis=0)
        cells = self._tidied(cells, most_splits)
        lowered = graph.apply("StringNormalizer", cells, case_change_action="LOWER", locale="C")
        but_last = graph.integers(0), graph.integers(-1)
        return [
            graph.apply("Unsqueeze", graph.apply("Slice", own, *but_last), graph.integers(1))
            for own in (cells, lowered)
        ]

    def _tidied(self, texts: str, most_splits: int) -> str:
        """Leave single spaces between words. No operator replaces text, so split and join it."""
        graph = self._graph
        for space in _SPACES:
            words = graph.add("StringSplit", [texts], 2, delimiter=space, maxsplit=most_splits)
            texts = self._joined(words)
        trimmed = graph.add("StringSplit", [texts], 2, maxsplit=0)
        return graph.apply("Reshape", trimmed, graph.integers(-1))

    def _joined(self, words: str) -> str:
        """Join each row's words. In a Scan, onnxruntime would append them to an old buffer."""
        graph, body = self._graph, self._graph.body()
        turn, goes_on, so_far = (graph.new_name() for _ in range(3))
        spaced = body.apply("StringConcat", so_far, body.constant([" "], object))
        longer = body.apply("StringConcat", spaced, body.apply("Gather", words, turn, axis=1))
        flag = declared(goes_on, BOOLEAN, shape=[])
        before, after = (declared(name, STRING, shape=["cells"]) for name in (so_far, longer))
        loop = body.finished([declared(turn, INTEGER, shape=[]), flag, before], flag, after)
        turns = graph.apply("Squeeze", graph.apply("Shape", words, start=1))
        empty = graph.constant([""], object)
        empty = graph.apply("Expand", empty, graph.apply("Shape", words, end=1))
        return graph.add("Loop", [turns, "", empty], body=loop)

    def _encoded(self, texts: str, codes: Mapping[str, int]) -> Tensor:
        tensor, graph = onnx.numpy_helper.from_array, self._graph
        name = graph.add(
            "LabelEncoder",
            [texts],
            domain="ai.onnx.ml",
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_tensor=tensor(np.array([_UNREAD], np.int64)),
        )
        return Tensor(graph.apply("Cast", name, to=DOUBLE))


def _doubtful(term: Category, blueprint: Blueprint) -> str:
    """Write a pattern of the texts that found no level, and may yet be one in another spelling."""
    accented = "|".join(re.escape(key) for key in term.codes if not key.isascii())
    is_listed = len(accented) < _LONGEST_PATTERN
    signs = [f"[^{spellings.stable_characters(term)}]"]
    for old, new in spellings.folding(term).items():
        # A pattern that ignores case knows that É is é, but not that ß is ss.
        if (new != old.lower()[0] or not is_listed) and any(new in key for key in term.codes):
            signs.append(old)
    patterns = [f".*(?:{'|'.join(signs)}).*"]
    if accented and is_listed and not term.cased:
        patterns.append(f"(?i:{accented})")
    if term.by_value or spellings.sentinels(blueprint):  # which any spelling of a value finds
        patterns.append(_ODD_NUMBER)
    if isinstance(term, Key) and any(map(spellings.ISO_DAY.match, term.codes)):
        patterns.append(_ODD_TIME)
    return f"(?s){'|'.join(patterns)}"
