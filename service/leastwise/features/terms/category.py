"""A column whose cells name levels."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from leastwise.features.terms.levels import Levels
from leastwise.features.values import NumberLabel, Values
from leastwise.tables.block import Text
from leastwise.tables.cells.spelling import fold, parse_number

# Programs write whole numbers so in a column that has gaps.
_WHOLE_AS_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_SAME_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True, kw_only=True)
class Category(Levels):
    cased: bool = False  # `Aa` and `AA` are different levels
    by_value: bool = False  # `0117` and `117` are one level, as in models of format 1
    spelling: str | None = None  # as a formula wrote it

    kind = "category"
    reads = "category"
    plain = True
    function = "C"

    @property
    def name(self) -> str:
        return self.spelling or self.column

    def text(self, rows: Values) -> Text:
        return rows.labels[self.column]

    def spelled(self, text: str) -> str:
        return text[:-2] if text[-2:] == ".0" and _WHOLE_AS_FLOAT.fullmatch(text) else str(text)

    def key(self, text: str) -> str:
        text = self.spelled(text)
        return unicodedata.normalize("NFKC", text) if self.cased else fold(text)

    def code(self, text: str) -> int | None:
        key = self.key(text)
        if (code := self.codes.get(key)) is not None:
            return code
        if key in _SAME_TRUTH and self.codes.keys() <= _SAME_TRUTH.keys():
            return self.codes.get(_SAME_TRUTH[key])
        if self.by_value or isinstance(text, NumberLabel):
            return self._codes_by_value.get(parse_number(key, "."))
        return None

    @cached_property
    def _codes_by_value(self) -> dict[float | None, int]:
        """A cell that came as a number has no text, so it names the one level of its value."""
        values = {key: parse_number(key, ".") for key in self.codes}
        counts = Counter(values.values())
        return {v: self.codes[key] for key, v in values.items() if v is not None and counts[v] == 1}
