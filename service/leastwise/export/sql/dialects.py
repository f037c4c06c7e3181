"""The few things that SQLite, DuckDB and PostgreSQL spell differently, and SQL's common forms.

Users' text enters a query only through `quoted_name` and `SqlDialect.text`.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import ClassVar

_LINE_WIDTH = 100
LARGEST = repr(sys.float_info.max)
# Stands for a line break within a name, which indenting must leave alone. No text can hold it.
NAME_BREAK = "\0"


def quoted_name(name: str) -> str:
    return '"' + name.replace("\0", "").replace('"', '""').replace("\n", NAME_BREAK) + '"'


def indented(sql: str) -> str:
    return sql.replace("\n", "\n  ")


def bracketed(sql: str) -> str:
    return f"(\n  {indented(sql)}\n)" if "\n" in sql else f"({sql})"


def case(branches: Iterable[tuple[str, str]], otherwise: str = "NULL", of: str = "") -> str:
    """Take the first branch whose condition holds, or which equals `of`."""
    lines = [f"WHEN {when} THEN {then}" for when, then in branches]
    if not lines:
        return otherwise
    lines = [f"CASE {of}".strip(), *lines, *[f"ELSE {otherwise}"] * (otherwise != "NULL")]
    if len(line := " ".join(lines)) < _LINE_WIDTH and "\n" not in line:
        return f"{line} END"
    return indented("\n".join(lines)) + "\nEND"


class SqlDialect(ABC):
    """The SQL that one database takes. The defaults are what two of the three share."""

    double: ClassVar[str] = "DOUBLE"
    character: ClassVar[str] = "CHR"
    find: ClassVar[str] = "STRPOS"
    time_zone: ClassVar[str] = "CURRENT_SETTING('TimeZone')"
    # Whether a subquery for each row is cheap, and keeps the rows in their order.
    has_row_subqueries: ClassVar[bool] = True
    # The most entries that a lookup or a curve has as a CASE, where arrays can take its place.
    longest_case: ClassVar[int | None] = None
    # The most cells of a grid that is written as one curve within another.
    most_nested_cells: ClassVar[int] = 400

    def text(self, text: str) -> str:
        """Write a text as a value. Characters that cannot be seen are given by their numbers."""
        pieces = []
        for is_visible, run in groupby(text, str.isprintable):
            if is_visible:
                # A backslash is an escape under some settings of PostgreSQL's.
                quoted = "".join(run).replace("'", "''")
                pieces.append("'" + quoted.replace("\\", f"' || {self.character}(92) || '") + "'")
            else:
                pieces += [f"{self.character}({ord(own)})" for own in run]
        return " || ".join(pieces) or "''"

    def is_among(self, sql: str, texts: Iterable[str]) -> str:
        return f"{sql} IN ({', '.join(map(self.text, sorted(texts)))})"

    def number(self, number: float) -> str:
        return repr(float(number) + 0.0)

    def replaced(self, sql: str, changes: Iterable[tuple[str, str]]) -> str:
        for old, new in changes:
            sql = f"REPLACE({sql}, {self.text(old)}, {self.text(new)})"
        return sql

    def lower(self, sql: str) -> str:
        """Put at least the letters of ASCII in lower case, whatever the locale."""
        return f"LOWER({sql})"

    def iso_text(self, cell: str) -> str:
        """Write a cell as text, and a typed date or time in the form of ISO 8601."""
        return f"CAST({cell} AS TEXT)"

    def has_other_than(self, sql: str, ranges: str) -> str:
        return f"{sql} ~ {self.text(f'[^{ranges}]')}"

    def parsed(self, sql: str) -> str:
        """Read the plain text of a number, and give NULL for any other text."""
        pattern = "'^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$'"
        return case([(f"{sql} ~ {pattern}", f"CAST({sql} AS {self.double})")])

    @abstractmethod
    def is_number(self, cell: str) -> str:
        """Test whether the database holds the cell as a number."""

    def as_number(self, cell: str) -> str:
        return f"CAST({cell} AS {self.double})"

    @abstractmethod
    def is_naive_time(self, cell: str) -> str:
        """Test whether the database itself reads the cell as a date, or a time without a zone."""

    @abstractmethod
    def as_seconds(self, cell: str) -> str:
        """Count the seconds from 1970 to such a cell."""

    @abstractmethod
    def is_truth_or_time(self, cell: str) -> str:
        """Test whether the database holds the cell as a boolean, a date or a time."""

    @abstractmethod
    def raised(self, message: str) -> str:
        """Stop the query with a message, in a place where a number is expected."""

    def refusal(self, message: str, value: str) -> str:
        """Stop the query with a message that ends in a value, so that no planner does so early."""
        return self.raised(f"{self.text(message + ' ')} || COALESCE(CAST({value} AS TEXT), 'NaN')")

    def array(self, numbers: Sequence[str]) -> str:
        return f"CAST(ARRAY[{', '.join(numbers)}] AS {self.double}[])"


class Sqlite(SqlDialect):
    double, character, find, time_zone = "REAL", "CHAR", "INSTR", "''"

    def has_other_than(self, sql: str, ranges: str) -> str:
        return f"{sql} GLOB {self.text(f'*[^{ranges}]*')}"

    def parsed(self, sql: str) -> str:
        # A cast reads any text as some number, but a comparison converts only a whole number.
        return case([(f"CAST({sql} AS NUMERIC) = {sql}", f"CAST({sql} AS REAL)")])

    def is_number(self, cell: str) -> str:
        return f"TYPEOF({cell}) IN ('integer', 'real')"

    def is_naive_time(self, cell: str) -> str:
        # Adding no days turns 30 February into a day of March, which then differs.
        return f"{cell} IN (DATETIME({cell}, '+0 days'), DATE({cell}, '+0 days'))"

    def as_seconds(self, cell: str) -> str:
        return f"CAST(STRFTIME('%s', {cell}) AS REAL)"

    def is_truth_or_time(self, cell: str) -> str:
        return "FALSE"

    def raised(self, message: str) -> str:
        # Only triggers can RAISE, but the error for a bad JSON path quotes the path.
        return f"JSON_EXTRACT('{{}}', {message})"


class DuckDb(SqlDialect):
    has_row_subqueries = False

    def number(self, number: float) -> str:
        # Without an exponent it would be a DECIMAL, which is rounded to fit those around it.
        digits = super().number(number)
        return digits if "e" in digits else f"{digits}e0"

    def has_other_than(self, sql: str, ranges: str) -> str:
        return f"REGEXP_MATCHES({sql}, {self.text(f'[^{ranges}]')})"

    def is_number(self, cell: str) -> str:
        return f"TYPEOF({cell}) ~ '[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*'"

    def as_number(self, cell: str) -> str:
        # The service reads a float32 by its shortest digits, so that 0.1 stays 0.1.
        by_digits = f"TYPEOF({cell}) = 'FLOAT'", f"CAST(CAST({cell} AS TEXT) AS DOUBLE)"
        return case([by_digits], f"TRY_CAST({cell} AS DOUBLE)")

    def is_naive_time(self, cell: str) -> str:
        return f"TYPEOF({cell}) ~ 'DATE|TIMESTAMP(_.*)?'"

    def as_seconds(self, cell: str) -> str:
        return f"EPOCH(TRY_CAST({cell} AS TIMESTAMP))"

    def is_truth_or_time(self, cell: str) -> str:
        return f"TYPEOF({cell}) ~ 'BOOLEAN|DATE|TIME.*|INTERVAL'"

    def raised(self, message: str) -> str:
        return f"ERROR({message})"


class Postgres(SqlDialect):
    double = "DOUBLE PRECISION"
    # It compiles a query for a large table, which takes minutes if the CASEs are long.
    longest_case, most_nested_cells = 12, 60

    def lower(self, sql: str) -> str:
        return f'LOWER({sql} COLLATE "C")'

    def iso_text(self, cell: str) -> str:
        # A cast would follow the session's DateStyle.
        return f"(TO_JSON({cell}) #>> '{{}}')"

    def is_number(self, cell: str) -> str:
        return self._is_of(cell, "int2,int4,int8,float4,float8,numeric")

    def as_number(self, cell: str) -> str:
        # A cast must suit whatever type the column has, and only one through text does.
        return f"CAST(CAST({cell} AS TEXT) AS {self.double})"

    def is_naive_time(self, cell: str) -> str:
        return self._is_of(cell, "date,timestamp")

    def as_seconds(self, cell: str) -> str:
        return f"DATE_PART('epoch', CAST(CAST({cell} AS TEXT) AS TIMESTAMP))"

    def is_truth_or_time(self, cell: str) -> str:
        return self._is_of(cell, "bool,date,time,timestamp,timestamptz,interval")

    def _is_of(self, cell: str, types: str) -> str:
        return f"PG_TYPEOF({cell}) = ANY(CAST('{{{types}}}' AS REGTYPE[]))"

    def raised(self, message: str) -> str:
        # Only functions can RAISE, but the error for a failed cast quotes the text.
        return f"CAST(CAST({message} AS {self.double}) AS INTEGER)"


DIALECTS: dict[str, SqlDialect] = {"sqlite": Sqlite(), "duckdb": DuckDb(), "postgres": Postgres()}
