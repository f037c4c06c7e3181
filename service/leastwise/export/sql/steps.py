"""Named values, which a query works out once for each row in a chain of common tables."""

import re
from collections.abc import Sequence

from leastwise.export.sql.dialects import SqlDialect, bracketed, indented

# Columns are qualified, since SQLite takes an unknown bare name in quotes for text.
TABLE_ALIAS = "t"
ITEM = "lw_item"  # what a function of `Steps.mapped` calls its argument
# PostgreSQL takes 1,664 columns in a query, and names of 63 bytes.
_MOST_NAMES, _LONGEST_DESCRIPTION = 1_600, 30
_NAME = re.compile(r"lw[0-9]+_[a-z0-9_]*")
_TEXT_OR_NAME = re.compile(f"'[^']*'|{_NAME.pattern}")


class Steps:
    """The named values of a query, or of one subquery."""

    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._names: dict[str, str] = {}  # by their SQL
        self._step_of: dict[str, int] = {}
        self._steps: list[list[str]] = []
        self._tables: list[str] = []
        self._lists: dict[str, tuple[str, list[str]]] = {}  # by function: a name, and the items

    def let(self, description: str, sql: str) -> str:
        """Name a value, in the first step after those of the names that it uses."""
        if sql in self._step_of:
            return sql
        if sql not in self._names:
            if self.dialect.has_row_subqueries and len(self._names) >= _MOST_NAMES:
                return bracketed(sql)
            words = re.sub("[^a-z0-9]+", "_", description.lower())[:_LONGEST_DESCRIPTION]
            name = self._names[sql] = f"lw{len(self._step_of) + 1}_{words.strip('_')}"
            used = self._step_of.keys() & _NAME.findall(sql)
            step = 1 + max((self._step_of[own] for own in used), default=-1)
            self._steps += [[]] * (step == len(self._steps))
            self._steps[step].append(f"{sql} AS {name}")
            self._step_of[name] = step
        return self._names[sql]

    def mapped(self, function: str, item: str) -> str:
        """Apply a function to an item of the table's own. The query has each function only once."""
        if function not in self._lists:
            self._lists[function] = f"lw{len(self._step_of) + 1}_read", []
            self._step_of[self._lists[function][0]] = 0
            self._steps += [[]] * (not self._steps)
        name, items = self._lists[function]
        items.append(item)
        return f"{name}[{len(items)}]"

    def table(self, columns: Sequence[str], select: str) -> str:
        """Name a table that is the same for every row, and which the database builds once."""
        name = f"lw_table{len(self._tables) + 1}"
        self._tables.append(f"{name}({', '.join(columns)}) AS MATERIALIZED {bracketed(select)}")
        return name

    def scope(self) -> "Steps":
        """Give steps for one value's own use, which run only for the rows that need that value."""
        return Steps(self.dialect) if self.dialect.has_row_subqueries else self

    def result(self, sql: str) -> str:
        """Make a value of one that uses the names of this scope."""
        if not (self._steps and self.dialect.has_row_subqueries):
            return sql
        # The limit keeps a planner from writing a value out again at each use.
        return bracketed(self._chain([sql], None, " LIMIT 1 OFFSET 0"))

    def query(self, table: str, sql: str, name: str) -> str:
        """Select all of a table's columns and one more, while these names stay out of sight."""
        if self.dialect.has_row_subqueries or not self._steps:
            start = "WITH " + ",\n".join(self._tables) + "\n" if self._tables else ""
            return start + _select([f"{TABLE_ALIAS}.*", f"{self.result(sql)} AS {name}"], table)
        for function, (list_name, items) in self._lists.items():
            listed = indented("[\n" + ",\n".join(items))
            self._steps[0].append(f"{transformed(f'{listed}]', ITEM, function)} AS {list_name}")
        own = f"{TABLE_ALIAS}.* EXCLUDE ({', '.join(self._step_of)})"
        chain = self._chain([own, f"{sql} AS {name}"], table, "")
        return _select([f"{TABLE_ALIAS}.*"], bracketed(chain))

    def _chain(self, last: Sequence[str], source: str | None, fence: str) -> str:
        tables, alias = [], TABLE_ALIAS if source else None
        for step, values in enumerate(self._steps, 1):
            columns = ["*", *values] if source else values
            tables.append(f"lw_step{step} AS ({_select(columns, source, alias)}{fence})")
            source = f"lw_step{step}"
        return "WITH " + ",\n".join(tables) + "\n" + _select(last, source, alias)


class Lambdas(Steps):
    """Steps within one expression of DuckDB's, each of which is the argument of a function.

    Each function within another doubles the time to plan, so a step's values come as one struct.
    """

    def result(self, sql: str) -> str:
        for step in reversed(range(len(self._steps))):
            own = ((name, value) for value, name in self._names.items())
            fields = [f"'{name}': {value}" for name, value in own if self._step_of[name] == step]
            sql = transformed("[{" + ",\n".join(fields) + "}]", f"lw_step{step}", sql) + "[1]"
        qualified = {name: f"lw_step{step}.{name}" for name, step in self._step_of.items()}
        return _TEXT_OR_NAME.sub(lambda found: qualified.get(found[0], found[0]), sql)


def transformed(items: str, argument: str, function: str) -> str:
    """Write the list of a function's values at these items, for DuckDB."""
    return f"LIST_TRANSFORM({items}, lambda {argument}:\n{function})"


def _select(columns: Sequence[str], source: str | None, alias: str | None = TABLE_ALIAS) -> str:
    origin = "" if source is None else f"FROM {source}" + (f" AS {alias}" if alias else "")
    if len(columns) <= 2 and "\n" not in (line := f"SELECT {', '.join(columns)} {origin}"):
        return line.rstrip()
    return (indented("SELECT\n" + ",\n".join(columns)) + f"\n{origin}").rstrip()
