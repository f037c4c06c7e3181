"""A column whose cells name levels."""

import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.predictor.expression import Expression, trace
from leastwise.features.frame.frame import DayLabel, Frame, NumberLabel
from leastwise.features.terms.levels import Levels
from leastwise.tables.block import Text
from leastwise.tables.cells.codes import NumberCodes, without_point_zero
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.spelling import fold

SAME_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}
MIDNIGHT = " 00:00:00"


def spelled_time(text: str) -> str:
    """Spell a time in UTC if it has a zone, and midnight as a bare date."""
    try:
        if isinstance(text, DayLabel):  # which is exact to about a microsecond
            seconds = round(float(text) * SECONDS_A_DAY, 5)
            time = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        elif (time := datetime.fromisoformat(text)).tzinfo:
            time = time.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return str(text)
    return time.isoformat(" ").removesuffix(MIDNIGHT)


@dataclass(frozen=True, kw_only=True)
class Category(Levels):
    """A column as levels, in which spellings that differ only in form are one."""

    cased: bool = False  # `Aa` and `AA` are different levels
    by_value: bool = False  # `0117` and `117` are one level, as in models of format 1

    kind = "category"
    reads = "category"
    plain = True
    function = "C"

    def text(self, rows: Frame) -> Text:
        return rows.labels[self.column]

    def spelled(self, text: str) -> str:
        if isinstance(text, DayLabel):
            return spelled_time(text)
        return without_point_zero(text) if text.endswith((".0", ",0")) else str(text)

    def key(self, text: str) -> str:
        if text.isdecimal() and text.isascii() and type(text) is not DayLabel:
            return text  # as most identifiers are, which come in thousands
        text = self.spelled(text)
        return unicodedata.normalize("NFKC", text) if self.cased else fold(text)

    def code(self, text: str) -> int | None:
        key = self.key(text)
        if (code := self.codes.get(key)) is not None:
            return code
        if key in SAME_TRUTH and self.codes.keys() <= SAME_TRUTH.keys():
            return self.codes.get(SAME_TRUTH[key])
        day = key.removesuffix(MIDNIGHT)
        if (code := self.codes.get(day, self.codes.get(day + MIDNIGHT))) is not None:
            return code
        if self.by_value or isinstance(text, NumberLabel):
            found, codes = self._numeric_levels
            key = text if isinstance(text, DayLabel) else key  # as earlier versions named a day
            return None if (place := found.find(key, by_value=True)) is None else codes[place]
        return None

    @cached_property
    def _numeric_levels(self) -> tuple[NumberCodes, list[int]]:
        return NumberCodes(list(self.codes)), list(self.codes.values())

    @property
    def gap_code(self) -> int:
        """The code of a missing cell in an export, which is past the levels unless it is one."""
        return len(self.levels) if self.missing_code is None else self.missing_code

    def expression(self) -> Expression:
        return LevelCell(self)

    def is_missing(self) -> Expression:
        return trace(np.equal, self.expression(), self.gap_code)


@dataclass(frozen=True, eq=False)
class LevelCell(Expression):
    """A cell as the code of its level: `gap_code` if it is missing, and NaN if it is unseen."""

    term: Category
