"""Reading the cells of a database table as the service reads those of a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from sqlglot import exp

from leastwise.features.clocks import Clocks
from leastwise.features.sql.builder import Builder, Expression
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.spelling import fold, missing_spellings, parse_number, tidy

# Columns are qualified, since SQLite takes an unknown bare name in quotes for text.
TABLE_ALIAS = "t"

CalendarField = Literal["month", "day", "weekday", "hour", "minute"]

_STRFTIME = {"month": "%m", "day": "%d", "weekday": "%w", "hour": "%H", "minute": "%M"}
_JULIAN_1970 = 2_440_587.5
_CLOCK_LENGTH = len("2024-01-31T12:00:00")
_OTHER_SPACES = (9, 10, 13, 160)  # tab, line breaks and the no-break space
_USUAL_MISSING = {"", "na", "n/a", "nan", "null", "?", "#n/a"}


@dataclass(frozen=True)
class Conventions:
    """What a model knows of how its columns are written."""

    dates: Collection[str] = ()
    clocks: Clocks = field(default_factory=dict)
    flags: Collection[str] = ()  # numbers that may be booleans
    na: Sequence[str] = ()
    not_na: Sequence[str] = ()


class Sql(Builder):
    def __init__(self, dialect: str, conventions: Conventions) -> None:
        super().__init__(dialect)
        self._known = conventions
        extra = {fold(tidy(text)) for text in conventions.na}
        self.missing_texts = sorted(_USUAL_MISSING & missing_spellings(conventions.not_na) | extra)
        self._sentinels = [
            n for text in sorted(extra) if (n := parse_number(text, ".")) is not None
        ]
        self._sqlite = dialect == "sqlite"
        self._of_dates: dict[tuple[str, str], Expression] = {}
        # Each is asked for many times, and written once.
        self.number, self.is_missing = cache(self._number), cache(self._is_missing)
        self.text = cache(self._text)

    def column(self, name: str) -> Expression:
        return exp.Column(
            this=exp.to_identifier(name, quoted=True), table=exp.to_identifier(TABLE_ALIAS)
        )

    def _as_text(self, name: str) -> Expression:
        return self.cast(self.column(name), "TEXT")

    def _number(self, name: str) -> Expression:
        """For a date, the days from 1970-01-01 to its instant."""
        cell = self.column(name)
        if name in self._known.dates:
            zoned = self._known.clocks.get(name) and not self._sqlite
            moment = self.cast(cell, "TIMESTAMPTZ") if zoned else self._timestamp(cell)
            return self.of_date(name, "days", self._days(moment))
        if name in self._known.flags and self.dialect == "postgres":
            text = self._as_text(name)  # it has no cast from a boolean to a double
            return self.first([("true", 1), ("false", 0)], self.double(text), text)
        return self.frozen(self.double(cell))

    def of_date(self, name: str, description: str, value: Expression) -> Expression:
        """A value of a date's cell, worked out once. It is NULL where the cell is missing."""
        if (name, description) not in self._of_dates:
            present = self.first([(self._is_spelled_missing(name), None)], value)
            self._of_dates[name, description] = self.named(f"{name} {description}", present)
        return self._of_dates[name, description]

    def _timestamp(self, cell: Expression) -> Expression:
        return cell if self._sqlite else self.cast(cell, "TIMESTAMP")

    def _days(self, moment: Expression) -> Expression:
        if self._sqlite:  # it counts milliseconds, which a Julian day in a double rounds
            days = self.minus(self.call("JULIANDAY", moment), _JULIAN_1970)
            milliseconds = self.call("ROUND", self.times(days, 1_000 * SECONDS_A_DAY))
            return self.over(milliseconds, 1_000 * SECONDS_A_DAY)
        return self.over(self.double(self._extract("EPOCH", moment)), SECONDS_A_DAY)

    def _extract(self, part: str, moment: Expression) -> Expression:
        return exp.Extract(this=exp.Var(this=part), expression=moment)

    def _local_moment(self, name: str) -> Expression:
        offsets, cell = list(self._known.clocks.get(name, ())), self.column(name)
        if offsets == [0] and not self._sqlite:
            return self.call("TIMEZONE", "UTC", self.cast(cell, "TIMESTAMPTZ"))
        if any(offsets):  # the clock that the text shows, without its offset
            cell = self.call("SUBSTR", self._as_text(name), 1, _CLOCK_LENGTH)
        return self._timestamp(cell)

    def clock(self, name: str) -> Expression:
        """A date's days since 1970 by the local clock."""
        return self.of_date(name, "local days", self._days(self._local_moment(name)))

    def calendar(self, name: str, part: CalendarField) -> Expression:
        """A whole number, by the local clock. Weekdays count from 0 for Sunday."""
        moment = self._local_moment(name)
        if self._sqlite:
            found = self.call("STRFTIME", _STRFTIME[part], moment)
        else:
            found = self._extract("DOW" if part == "weekday" else part.upper(), moment)
        return self.cast(found, "INTEGER")

    def days_since_monday(self, name: str) -> Expression:
        return self.remainder(self.plus(self.calendar(name, "weekday"), 6), 7)

    def _is_missing(self, name: str) -> Expression:
        """Of a number or a date."""
        cell = self.column(name)
        if name in self._known.dates:
            return self.named(f"{name} is missing", self._is_spelled_missing(name))
        if self._sqlite:  # other text is `unreadable`, which is tested first
            tests = [self.is_null(cell), self._is_text(cell)]
        else:
            tests = [self.is_null(self.call("NULLIF", self.number(name), "NaN"))]
        tests += [self.among(self.number(name), self._sentinels)] if self._sentinels else []
        return exp.Var(this=" OR ".join(map(self.render, tests)))

    def _is_spelled_missing(self, name: str) -> Expression:
        text = self.call("LOWER", self.call("COALESCE", self._as_text(name), ""))
        return self.among(text, self.missing_texts)

    def _is_text(self, cell: Expression) -> Expression:
        return exp.NEQ(this=self.cast(cell, "NUMERIC"), expression=cell)

    def unreadable(self, name: str) -> Expression | None:
        """SQLite reads any text as some number, where the other databases raise an error."""
        if not self._sqlite:
            return None
        cell = self.column(name)
        wrong = self._is_text(cell)
        if name in self._known.dates:
            is_iso = exp.Like(this=cell, expression=self.value("____-__-__%"))
            undated = self.is_null(self.call("JULIANDAY", cell))
            wrong = exp.Paren(this=exp.Or(this=undated, expression=exp.Not(this=is_iso)))
        return exp.And(this=wrong, expression=exp.Not(this=self._is_spelled_missing(name)))

    def _text(self, name: str, lower: bool, has_spaces: bool) -> Expression:
        """A cell as tidy text, which is empty for NULL."""
        text = self.call("COALESCE", self._as_text(name), "")
        if not self._sqlite:
            spaced = self.call("REGEXP_REPLACE", text, r"[\s\xa0]+", " ", "g")
            text = self.call("TRIM", spaced)
        elif not has_spaces:
            text = self.call("TRIM", text, self.call("CHAR", 32, *_OTHER_SPACES))
        else:
            for code in _OTHER_SPACES:
                text = self.call("REPLACE", text, self.call("CHAR", code), " ")
            # Every space gets a mark after it, a mark takes a space that follows, and marks go.
            for old, new in (((32,), (32, 1)), ((1, 32), ()), ((1,), ())):
                text = self.call("REPLACE", text, self.call("CHAR", *old), self.call("CHAR", *new))
            text = self.call("TRIM", text)
        return self.named(name, self.call("LOWER", text) if lower else text)
