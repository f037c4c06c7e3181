"""The hour, the weekday and the month of a date, by the local clock, as levels."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from leastwise.features.terms.levels import Levels
from leastwise.features.values import Values
from leastwise.tables.block import Text
from leastwise.tables.cells.dates import SECONDS_A_DAY

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression, Operand
    from leastwise.features.sql.cells import Sql


_MILLISECONDS_A_DAY = 1_000 * SECONDS_A_DAY
_THURSDAY = 4  # the weekday of 1970-01-01
# Beyond any calendar, and within what int64 holds as milliseconds.
_FARTHEST_DAY = 1e10


@dataclass(frozen=True, kw_only=True)
class DatePart(Levels):
    asked: bool = True

    reads = "date"
    # The parts are whole numbers below this.
    end: ClassVar[int]
    # The days after which the levels come round again.
    period: ClassVar[float]

    @property
    def is_spare(self) -> bool:
        return not self.asked

    @abstractmethod
    def part(self, milliseconds: NDArray[np.int64]) -> NDArray[np.int64]: ...

    def text(self, rows: Values) -> Text:
        days = rows.clock(self.column)
        # Rounded, as a count of days in float64 can fall just short of the full hour.
        bounded = np.nan_to_num(days).clip(-_FARTHEST_DAY, _FARTHEST_DAY)
        parts = self.part(np.rint(bounded * _MILLISECONDS_A_DAY).astype(np.int64))
        codes = np.where(np.isnan(days), -1, parts).astype(np.int32)
        return Text([str(part) for part in range(self.end)], codes)

    def sql_keys(self, sql: "Sql") -> list[list["Operand"]]:
        return [[int(level)] if level and level.isdecimal() else [] for level in self.levels]


@dataclass(frozen=True, kw_only=True)
class Hour(DatePart):
    """From 0 to 23."""

    kind = function = "hour"
    end, period = 24, 1

    def part(self, milliseconds: NDArray[np.int64]) -> NDArray[np.int64]:
        return milliseconds // (_MILLISECONDS_A_DAY // 24) % 24

    def sql(self, sql: "Sql") -> "Expression":
        return sql.of_date(self.column, self.kind, sql.calendar(self.column, "hour"))


@dataclass(frozen=True, kw_only=True)
class Weekday(DatePart):
    """From 1 for Monday to 7 for Sunday, as in ISO 8601."""

    kind = function = "weekday"
    end, period = 8, 7

    def part(self, milliseconds: NDArray[np.int64]) -> NDArray[np.int64]:
        return (milliseconds // _MILLISECONDS_A_DAY + _THURSDAY - 1) % 7 + 1

    def sql(self, sql: "Sql") -> "Expression":
        return sql.of_date(self.column, self.kind, sql.plus(sql.days_since_monday(self.column), 1))


@dataclass(frozen=True, kw_only=True)
class Month(DatePart):
    """From 1 to 12."""

    kind = function = "month"
    end, period = 13, 365

    def part(self, milliseconds: NDArray[np.int64]) -> NDArray[np.int64]:
        months = milliseconds.astype("datetime64[ms]").astype("datetime64[M]")
        return months.astype(np.int64) % 12 + 1

    def sql(self, sql: "Sql") -> "Expression":
        return sql.of_date(self.column, self.kind, sql.calendar(self.column, "month"))
