"""The SQL that reads a cell as the code of a category's level.

No database folds Unicode as the service does. So the query replaces the characters that could make
a cell one of this category's levels, and calls a cell unseen only where it is sure.
"""

import unicodedata
from functools import cache

from leastwise.export import spellings
from leastwise.export.sql.cells import SourceColumn
from leastwise.export.sql.dialects import SqlDialect, case
from leastwise.export.sql.steps import Steps
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.cells.spelling import number_label, tidy

_ASCII = " -~"
_DEEPEST = 8  # calls within one another, for SQLite's parser
_TRUTHS = dict.fromkeys(("yes", "y", "t"), "true") | dict.fromkeys(("no", "n", "f"), "false")
_MOST_WORDS = 1_000
_TIDIED_CATEGORIES = "Cc", "Cf", "Sm", "Zs", "Zl", "Zp"  # controls, formats, symbols and spaces


def read_level(column: SourceColumn, term: Category) -> str:
    """Write the level's code: `gap_code` for a missing cell, and NULL for an unseen level."""
    dialect, values = column.dialect, spellings.codes_by_value(term)
    # Most cells are written just as their level is, and are spared the rest.
    # A column's own collation might ignore the case, and a typed number may fit two levels.
    is_safe = not (term.cased or values) and len(term.levels) <= _MOST_WORDS
    words = dict(enumerate(term.levels)) if is_safe else {}
    exact = {word: code for code, word in words.items() if word is not None}
    found = _by_text(dialect, f"CAST({column.cell} AS TEXT)", exact)
    return f"COALESCE({found},\n{_searched(column, term, values, found)})"


def _searched(
    column: SourceColumn, term: Category, values: dict[float, set[int]], exact: str
) -> str:
    dialect, scope, cell = column.dialect, column.steps.scope(), column.cell
    number = scope.let("number", case([(dialect.is_number(cell), dialect.as_number(cell))]))
    # A typed whole number has one text, whether it is an integer, a float or a DECIMAL.
    is_whole = f"{number} = FLOOR({number}) AND ABS({number}) < {LAST_EXACT:.0f}"
    whole = f"CAST(CAST({number} AS BIGINT) AS TEXT)"
    # Steps that are not a subquery run for every row, but take no time over NULL.
    spared = [] if dialect.has_row_subqueries else [(f"{exact} IS NOT NULL", "NULL")]
    written = case([*spared, (is_whole, whole)], f"COALESCE({dialect.iso_text(cell)}, '')")
    text = _tidied(scope, scope.let("text", written), term)
    key = text if term.cased else scope.let("key", dialect.lower(text))

    refusal = column.refusal("a level")
    is_missing = dialect.is_among(dialect.lower(text), spellings.missing_texts(column.blueprint))
    doubts = _doubts(column, term, key)
    # A typed number is only new among numbers, and while it has all its digits.
    doubts.append(f"ABS({number}) >= {LAST_EXACT:.0f}" if values else f"{number} IS NOT NULL")
    # A database may have loaded a column of yes and no as booleans.
    truths = [
        (f"{dialect.is_truth_or_time(cell)} AND {key} = '{_TRUTHS[word.lower()]}'", str(code))
        for word, code in term.codes.items()
        if len(term.codes) <= 2 and word.lower() in _TRUTHS
    ]
    rest = case([(is_missing, str(term.gap_code)), *truths, ("\n  OR ".join(doubts), refusal)])

    # A number that has lost its text finds the level of its value, if only one has that value.
    by_value = [
        (dialect.number(value), str(min(codes)) if len(codes) == 1 else refusal)
        for value, codes in values.items()
        if term.by_value or len(codes) > 1 or not _is_whole_level(term, value)
    ]
    by_text = _by_text(dialect, key, spellings.codes_by_text(term))
    if term.by_value:
        found = [by_text, case(by_value, of=dialect.parsed(key))]
    else:
        found = [case(by_value, of=number), by_text]
    return scope.result("COALESCE(" + ",\n".join([*found, rest]) + ")")


def _doubts(column: SourceColumn, term: Category, key: str) -> list[str]:
    """List the signs that a cell which found no level may still be one, in another spelling."""
    doubts = [column.dialect.has_other_than(key, spellings.stable_characters(term))]
    lengths = {len(level) for level in term.codes if spellings.ISO_DAY.match(level)}
    if lengths and isinstance(term, Key):  # which takes a day and its midnight for one level
        lengths = {len("2024-01-31"), len("2024-01-31 12:00:00")}
    else:
        doubts.append(column.dialect.is_truth_or_time(column.cell))
    if lengths:
        listed = ", ".join(map(str, sorted(lengths)))
        doubts.append(f"{key} LIKE '____-__-__%' AND LENGTH({key}) NOT IN ({listed})")
    return doubts


def _tidied(scope: Steps, text: str, term: Category) -> str:
    """Do what `tidy` does to spaces, and what `fold` does to the letters outside ASCII."""
    dialect, changes = scope.dialect, [*_tidying().items(), *spellings.folding(term).items()]
    is_wide = scope.let("is wide", dialect.has_other_than(text, _ASCII))
    for start in range(0, len(changes), _DEEPEST):
        changed = dialect.replaced(text, changes[start : start + _DEEPEST])
        text = scope.let("text", case([(is_wide, changed)], text))
    # Every space gets a mark after it, a mark takes a space that follows, and the marks go.
    single = dialect.replaced(text, [(" ", " \t"), ("\t ", ""), ("\t", "")])
    return scope.let("text", f"TRIM({single})")


@cache
def _tidying() -> dict[str, str]:
    """Ask the service which characters are spaces, which are invisible, and which a minus."""
    others = (chr(code) for code in range(1, 0xFFFF) if code != ord(" "))
    kinds = (own for own in others if unicodedata.category(own) in _TIDIED_CATEGORIES)
    changes = {own: tidy(f"a{own}a")[1:-1] for own in kinds}
    return {old: new for old, new in changes.items() if new != old and new.isascii()}


def _is_whole_level(term: Category, value: float) -> bool:
    return value.is_integer() and number_label(value) in term.codes


def _by_text(dialect: SqlDialect, key: str, codes: dict[str, int]) -> str:
    if dialect.longest_case and len(codes) > dialect.longest_case:
        texts, numbers = ", ".join(map(dialect.text, codes)), ", ".join(map(str, codes.values()))
        return f"(ARRAY[{numbers}])[ARRAY_POSITION(ARRAY[{texts}], {key})]"
    return case(((dialect.text(text), str(code)) for text, code in codes.items()), of=key)
