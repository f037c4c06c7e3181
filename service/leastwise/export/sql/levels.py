"""Reading a cell as the code of a category's level.

No database folds Unicode as the service does. So the query replaces the characters that could make
a cell one of this category's levels, and calls a cell unseen only where it is sure.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from leastwise.export.sql.cells import Column
from leastwise.export.sql.dialects import Dialect, case
from leastwise.export.sql.steps import Steps
from leastwise.features.terms.category import SAME_TRUTH, Category
from leastwise.features.terms.key import Key
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.cells.spelling import fold, number_label, read_amount, tidy

# Characters that Unicode's normal forms leave alone, in the scripts that tables mostly have.
STABLE = (
    " -~¡-§©«®°±·»¿-ıĴ-ľŁ-ňŊ-žƀ-ǃǍ-ǰǴ-ɏΆΈ-ΊΌΎ-ΡΣ-ώЀ-ҁҊ-ԯא-תء-يḀ-ẙẞ-ỹ‒-—‘-„€ぁ-ゖァ-ー一-鿿가-힣"
)
_ASCII = " -~"
_DEEPEST = 8  # calls within one another, for SQLite's parser
_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TRUTHS = dict.fromkeys(("yes", "y", "t"), "true") | dict.fromkeys(("no", "n", "f"), "false")
_MOST_DECIMALS, _MOST_WORDS = 6, 1_000


def read_level(column: Column, term: Category) -> str:
    """Write the level's code: `gap_code` for a missing cell, and NULL for an unseen level."""
    dialect, values = column.dialect, _codes_by_value(term)
    # Most cells are written just as their level is, and are spared the rest.
    # A column's own collation might ignore the case, and a typed number may fit two levels.
    is_safe = not (term.cased or values) and len(term.levels) <= _MOST_WORDS
    words = dict(enumerate(term.levels)) if is_safe else {}
    exact = {word: code for code, word in words.items() if word is not None}
    found = _by_text(dialect, f"CAST({column.cell} AS TEXT)", exact)
    return f"COALESCE({found},\n{_searched(column, term, values, found)})"


def _searched(column: Column, term: Category, values: dict[float, set[int]], exact: str) -> str:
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
    is_missing = f"{dialect.lower(text)} IN {dialect.texts(_missing_texts(column))}"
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
    by_text = _by_text(dialect, key, _codes_by_text(term))
    if term.by_value:
        found = [by_text, case(by_value, of=dialect.parsed(key))]
    else:
        found = [case(by_value, of=number), by_text]
    return scope.result("COALESCE(" + ",\n".join([*found, rest]) + ")")


def _doubts(column: Column, term: Category, key: str) -> list[str]:
    """List the signs that a cell which found no level may still be one, in another spelling."""
    own = "".join(sorted(set(re.sub(f"[{STABLE}]", "", "".join(term.codes)))))
    doubts = [column.dialect.has_other_than(key, STABLE + own)]
    lengths = {len(level) for level in term.codes if _ISO_DAY.match(level)}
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
    dialect, changes = scope.dialect, [*_tidying().items(), *_folding(term).items()]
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
    kinds = (
        own for own in others if unicodedata.category(own) in ("Cc", "Cf", "Sm", "Zs", "Zl", "Zp")
    )
    changes = {own: tidy(f"a{own}a")[1:-1] for own in kinds}
    return {old: new for old, new in changes.items() if new != old and new.isascii()}


@cache
def _capitals() -> dict[str, str]:
    letters = re.findall(f"[{STABLE}]", "".join(map(chr, range(0x80, 0x2000))))
    return {letter: fold(letter) for letter in letters if fold(letter) != letter}


def _folding(term: Category) -> dict[str, str]:
    """List the characters that fold into those of the levels, with what they fold to."""
    keys = "".join(term.codes)
    alphabet = {*keys, *unicodedata.normalize("NFD", keys)}
    written = {*"".join(filter(None, term.levels)), *"".join(term.pooled)}
    changes = {own: term.key(own) for own in sorted(written) if not own.isascii()}
    changes = changes if term.cased else _capitals() | changes
    return {old: new for old, new in changes.items() if new != old and new[0] in alphabet}


def _missing_texts(column: Column) -> list[str]:
    """List them with the ways in which a number of `na` may be printed."""
    places = range(_MOST_DECIMALS + 1)
    printed = [(f"{number:.{count}f}", number) for number in column.sentinels for count in places]
    exact = [text for text, number in printed if float(text) == number]
    mark = column.blueprint.decimal or "."
    return sorted({*column.missing, *exact, *(text.replace(".", mark) for text in exact)})


def _spellings(key: str) -> Iterator[str]:
    """List the texts that may mean a level, and that tidying and folding would leave apart."""
    yield from (key, unicodedata.normalize("NFD", key), f"{key}.0", f"{key},0")
    if key in SAME_TRUTH:
        for truth in (key, SAME_TRUTH[key]):
            yield from (truth, truth.upper(), truth.title())
    if _ISO_DAY.match(key):
        time = key if " " in key else f"{key} 00:00:00"
        for own in (time, time.removesuffix(":00"), f"{time}Z", f"{time}+00", f"{time}+00:00"):
            yield from (own, own.replace(" ", "T"))


def _codes_by_text(term: Category) -> dict[str, int]:
    return {
        text if term.cased else text.lower(): code
        for key, code in term.codes.items()
        for text in _spellings(key)
        if term.code(text.lower() if text.lower() in SAME_TRUTH else text) == code
    }


def _codes_by_value(term: Category) -> dict[float, set[int]]:
    codes = defaultdict(set)
    for key, code in term.codes.items():
        readings = (read_amount(key, "point?")[0], read_amount(key, ",")[0])
        value = next((own for own in readings if own is not None), None)
        if value is not None and abs(value) < LAST_EXACT:
            codes[value].add(code)
    return codes


def _is_whole_level(term: Category, value: float) -> bool:
    return value.is_integer() and number_label(value) in term.codes


def _by_text(dialect: Dialect, key: str, codes: dict[str, int]) -> str:
    if dialect.longest_case and len(codes) > dialect.longest_case:
        texts, numbers = ", ".join(map(dialect.text, codes)), ", ".join(map(str, codes.values()))
        return f"(ARRAY[{numbers}])[ARRAY_POSITION(ARRAY[{texts}], {key})]"
    return case(((dialect.text(text), str(code)) for text, code in codes.items()), of=key)
