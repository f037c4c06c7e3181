"""A date or a time, in days since 1970-01-01, and its hour, weekday and month as levels."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from leastwise.engine.additive.constants import SPAN_NEEDED
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.design import PenaltyKind
from leastwise.engine.predictor import calendar
from leastwise.engine.predictor.expression import Expression, lookup, trace
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.spread import Spread
from leastwise.features.terms.base import NumberCell, Scalar
from leastwise.features.terms.levels import Levels
from leastwise.tables.block import Text

# Each part of a date: its function, its places in `Date.counts`, and the cycle that follows it.
_PARTS = [
    (calendar.hour, slice(0, 24), "hour"),
    (calendar.weekday, slice(24, 31), "weekday"),
    (calendar.month, slice(31, 43), "season"),
]
_COUNTS = 43
_DAYS_OF_ONE_PLACE = 4  # a month ends on any day from the 28th to the 31st
_ROWS_A_LEVEL = 5  # with fewer, an hour, a weekday or a month is often absent by chance
# Beyond any calendar, and within what float64 counts exactly in minutes.
_FARTHEST_DAY = 1e10


class _Observed(NamedTuple):
    """What a date learns from some rows, as its fields of the same names hold it."""

    spread: Spread
    counts: Floats
    month_days: int

    def merge(self, other: "_Observed") -> "_Observed":
        spread, counts = self.spread.merge(other.spread), self.counts + other.counts
        return _Observed(spread, counts, self.month_days | other.month_days)


@dataclass(frozen=True)
class Date(Scalar):
    """A date as its days. A line follows the instant, and curves follow the local clock."""

    # The training rows in each hour, weekday and month. Formats 1 and 2 do not have them.
    counts: tuple[int, ...] = field(default=(), kw_only=True)
    # A bit for each day of the month that has a row. Those formats do not have them either.
    month_days: int = field(default=0, kw_only=True)
    # Whether its curve comes with those of its cycles.
    cyclic: bool = field(default=True, kw_only=True)

    kind = "date"
    reads = "date"
    plain = True

    def check(self) -> None:
        super().check()
        if len(self.counts) not in (0, _COUNTS):
            raise ValueError("a date must have a count for each hour, weekday and month")

    @property
    def is_as_read(self) -> bool:
        return not self.curved

    @property
    def penalty(self) -> PenaltyKind:
        return "date" if self.curved else "line"

    @property
    def is_monthly(self) -> bool:
        """Whether the rows keep to one place in their months, and so have weekdays by chance."""
        days = f"{self.month_days:b}".strip("0")
        return 0 < len(days) <= _DAYS_OF_ONE_PLACE and self.seen.high - self.seen.low > 31

    def raw(self, rows: Frame) -> Floats:
        return rows.clock(self.column) if self.curved else rows.number(self.column)

    def observe(self, rows: Frame) -> _Observed:  # type: ignore[override]
        days = rows.clock(self.column)[rows.used]
        hours, counts = np.unique(calendar.whole_hours(days[~np.isnan(days)]), return_counts=True)
        found = [
            np.bincount(part(hours / 24).astype(np.intp), counts, own.stop - own.start)
            for part, own, _ in _PARTS
        ]
        month_days = np.unique(calendar.day_of_month(hours / 24).clip(0, 30)).astype(int).tolist()
        bits = sum(1 << day for day in month_days)
        return _Observed(super().observe(rows), np.concatenate(found), bits)

    def learned(self, observed: _Observed) -> Self:  # type: ignore[override]
        term = super().learned(observed.spread)
        if self.seen.weight and not self.counts:
            return term
        counts = observed.counts + (self.counts or 0)
        month_days = self.month_days | observed.month_days
        return replace(term, counts=tuple(map(int, counts)), month_days=month_days)

    def unseen(self, rows: Frame) -> Iterator[Mask]:
        """Mark the rows in an hour, in a weekday and in a month that their curves never saw."""
        for part, own, cycle in _PARTS if self.curved and self.cyclic else ():
            counts = self.counts[own]
            levels, span = len(counts) - counts.count(0), self.seen.high - self.seen.low
            is_fitted = levels > 1 and span >= SPAN_NEEDED[cycle]
            is_fitted &= cycle == "season" or not self.is_monthly
            if is_fitted and levels < len(counts) and sum(counts) >= _ROWS_A_LEVEL * levels:
                absent = [level for level, count in enumerate(counts) if not count]
                yield np.isin(np.floor(part(self.raw(rows))), absent)

    def expression(self) -> Expression:
        return NumberCell(self.column, is_local=self.curved)

    def is_missing(self) -> Expression:
        return trace(np.isnan, self.expression())


@dataclass(frozen=True, kw_only=True)
class DatePart(Levels):
    """A part of a date by the local clock, as levels."""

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
