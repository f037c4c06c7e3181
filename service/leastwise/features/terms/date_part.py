"""The hour, the weekday and the month of a date, by the local clock, as levels."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.predictor import calendar
from leastwise.engine.predictor.expression import Expression, lookup, trace
from leastwise.features.frame.frame import Frame
from leastwise.features.terms.base import NumberCell
from leastwise.features.terms.levels import Levels
from leastwise.tables.block import Text

# Beyond any calendar, and within what float64 counts exactly in minutes.
_FARTHEST_DAY = 1e10


@dataclass(frozen=True, kw_only=True)
class DatePart(Levels):
    """A part of a date as levels."""

    asked: bool = True  # by a formula, and not just added by `date_parts`

    reads = "date"
    # The parts are whole numbers below this.
    end: ClassVar[int]
    # The days after which the levels come round again.
    period: ClassVar[float]

    @property
    def is_spare(self) -> bool:
        return not self.asked

    @abstractmethod
    def part(self, days: Floats) -> Floats:
        """Compute the part from the days since 1970."""

    def text(self, rows: Frame) -> Text:
        parts = self.part(rows.clock(self.column).clip(-_FARTHEST_DAY, _FARTHEST_DAY))
        return Text([str(part) for part in range(self.end)], np.fmax(parts, -1).astype(np.int32))

    def expression(self) -> Expression:
        codes = [*(self.code(str(part)) for part in range(self.end)), self.missing_code]
        part = trace(self.part, NumberCell(self.column, is_local=True))
        return lookup(part, np.array(codes, float))

    def is_missing(self) -> Expression:
        return trace(np.isnan, NumberCell(self.column, is_local=True))


@dataclass(frozen=True, kw_only=True)
class Hour(DatePart):
    """The hour of the day, from 0 to 23."""

    kind = function = "hour"
    end, period = 24, 1

    def part(self, days: Floats) -> Floats:
        return np.floor(calendar.hour(days))


@dataclass(frozen=True, kw_only=True)
class Weekday(DatePart):
    """The day of the week, from 1 for Monday to 7 for Sunday, as in ISO 8601."""

    kind = function = "weekday"
    end, period = 8, 7

    def part(self, days: Floats) -> Floats:
        return calendar.weekday(days) + 1


@dataclass(frozen=True, kw_only=True)
class Month(DatePart):
    """The month of the year, from 1 to 12."""

    kind = function = "month"
    end, period = 13, 365

    def part(self, days: Floats) -> Floats:
        return calendar.month(days) + 1
