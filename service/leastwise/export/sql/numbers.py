"""The SQL that reads a cell as a number: typed, plain, grouped, with a sign, or as a duration."""

import math
from collections import defaultdict
from functools import lru_cache

from leastwise.export import spellings
from leastwise.export.sql.cells import SourceColumn, trimmed, whole
from leastwise.export.sql.dialects import LARGEST, SqlDialect, case
from leastwise.export.sql.steps import ITEM, Lambdas, Steps
from leastwise.tables.cells.quantities import Notation, read_quantity
from leastwise.tables.cells.spelling import read_amount
from leastwise.tables.cells.units import may_stand_for

_SIGNS = "% $ US$ R$ € £ ¥ ₹ ₩ ₽ ₺ ₪ USD EUR GBP CHF JPY SEK NOK DKK PLN kr zł Kč"
_SUFFIXES = "k", "K", "m", "M", "B", "bn"
# How a cell may be laid out, with 9 for its digits and $ for its sign.
_GAINS = "9", "+9", "$9", "9$", "+$9", "+9$"
_LOSSES = "-9", "-$9", "$-9", "-9$", "($9)", "$(9)", "(9$)"
_TRUTHS = ("true", "1"), ("false", "0")
_AROUND = "+-() "
_THOUSANDS = ",___" * 5
# The places in a reader for a cell's text and for its refusal. `SqlDialect.text` writes neither.
_TEXT, _REFUSAL = "\1", "\2"


def _scales(trained: str | None) -> dict[float, list[str]]:
    """Ask the service what each sign multiplies a number by, so that the two cannot differ."""
    signs = defaultdict(list, {1.0: [""]})
    for sign in _SIGNS.split():
        if may_stand_for(sign, trained) and (scale := read_amount(f"1{sign}", ".")[0]):
            signs[scale].append(sign)
    return signs


def read_number(column: SourceColumn) -> str:
    """Write a cell's number, which is NULL if the cell is missing."""
    dialect, blueprint, refusal = column.dialect, column.blueprint, column.refusal("a number")
    notation, is_flag = blueprint.notations.get(column.name), column.name in blueprint.flag_columns
    sign = blueprint.signs.get(column.name)
    reader = _reader(dialect, column.blanks, blueprint.decimal, sign, notation, is_flag)
    number = (_inline if dialect.has_row_subqueries else _shared)(column, reader, refusal)
    if notation == "m:ss":  # a database takes 4:30 for hours and minutes
        is_time = f"{dialect.is_truth_or_time(column.cell)} AND {column.cell} IS NOT NULL"
        number = case([(is_time, refusal)], number)
    for sentinel in filter(math.isfinite, spellings.sentinels(blueprint)):
        number = f"NULLIF({number}, {dialect.number(sentinel)})"
    return number


def _inline(column: SourceColumn, reader: str, refusal: str) -> str:
    """Give a column its own copy of the reader, which runs only for text."""
    value, text = column.dialect.as_number(column.cell), f"CAST({column.cell} AS TEXT)"
    infinite = f"LOWER({text}) LIKE '%inf%'", "NULL" if column.is_infinity_missing else refusal
    typed = case([(f"ABS({value}) <= {LARGEST}", value), infinite])
    written = refusal.join(piece.replace(_TEXT, text) for piece in reader.split(_REFUSAL))
    return case([(column.dialect.is_number(column.cell), typed)], written)


def _shared(column: SourceColumn, reader: str, refusal: str) -> str:
    """Let the columns share one copy of the reader, as DuckDB takes milliseconds to plan each.

    That copy gives infinity for what it cannot read, since an error would have to name the column.
    """
    reader = reader.replace(_TEXT, ITEM).replace(_REFUSAL, "CAST('inf' AS DOUBLE)")
    is_typed, typed = column.dialect.is_number(column.cell), column.dialect.as_number(column.cell)
    if column.is_infinity_missing:
        typed = case([(f"ISFINITE({typed})", typed)])
    text = case([(is_typed, "NULL")], f"CAST({column.cell} AS TEXT)")
    written = column.steps.mapped(case([(f"{ITEM} IS NOT NULL", reader)]), text)
    value = column.steps.let("number", case([(is_typed, typed)], written))
    return case([(f"ISFINITE({value})", value), (f"ISINF({value})", refusal)])


@lru_cache(maxsize=64)
def _reader(
    dialect: SqlDialect,
    blanks: frozenset[str],
    decimal: str | None,
    trained: str | None,
    notation: Notation | None,
    is_flag: bool,
) -> str:
    """Write the reading of _TEXT, which most columns share. `trained` is its sign in the fit."""
    scope = Steps(dialect) if dialect.has_row_subqueries else Lambdas(dialect)
    text = scope.let("text", trimmed(dialect, _TEXT))
    branches = [(dialect.is_among(dialect.lower(text), blanks), "NULL")]
    if is_flag:
        branches += [(f"{dialect.lower(text)} = '{word}'", value) for word, value in _TRUTHS]
    amount = (_scaled if notation == "scaled" else _amount)(scope, text, decimal, trained)
    if notation and notation != "scaled":
        amount = f"{amount}, {_duration(scope, text, notation)}"
    written = scope.result(case(branches, f"COALESCE({amount}, {_REFUSAL})"))
    # Most text is plain, and is spared the rest.
    return written if decimal == "," else f"COALESCE({dialect.parsed(_TEXT)}, {written})"


def _scaled(scope: Steps, text: str, decimal: str | None, trained: str | None) -> str:
    """Write the number in a text such as 52K or $1.2M, or NULL."""
    dialect = scope.dialect
    head = scope.let("head", f"RTRIM({text}, ' {''.join(_SUFFIXES)}')")
    found = {suffix: read_quantity(f"1{suffix}", "scaled", ".") for suffix in _SUFFIXES}
    factors = [(f"'{suffix}'", dialect.number(own.value)) for suffix, own in found.items() if own]
    factor = case([("''", "1"), *factors], of=f"TRIM(SUBSTR({text}, LENGTH({head}) + 1))")
    return f"{_amount(scope, head, decimal, trained)} * {factor}"


def _duration(scope: Steps, text: str, notation: Notation) -> str:
    """Write the number in a text such as 4:30 or 1:23:45.6, in the notation's unit, or NULL."""
    dialect = scope.dialect
    colon = scope.let("colon", f"{dialect.find}({text} || ':', ':')")
    first = scope.let("first", whole(f"SUBSTR({text}, 1, {colon} - 1)", 1, 6))
    rest = scope.let("rest", f"SUBSTR({text}, {colon} + 1)")
    middle = whole(f"SUBSTR({rest}, 1, 2)", 2, 2)
    # Each layout has an example that counts 60 or 3,600, and what precedes its last two digits.
    layouts = [("", "1:00", 60, first), ("__:", "1:00:00", 3_600, f"(60 * {first} + {middle})")]
    branches = []
    for before, example, count, leading in layouts:
        if found := read_quantity(example, notation, "."):
            last = dialect.parsed(f"SUBSTR({rest}, {len(before) + 1})")
            test = f"({rest} LIKE '{before}__' OR {rest} LIKE '{before}__._%')"
            test += f" AND NOT ({dialect.has_other_than(rest, '0-9:.')}) AND {last} < 60"
            unit = dialect.number(found.value / count)
            branches.append((test, f"(60 * {leading} + {last}) * {unit}"))
    return case(branches)


def _amount(scope: Steps, text: str, decimal: str | None, trained: str | None) -> str:
    """Write the number in a trimmed text, or NULL."""
    dialect, among, scales = scope.dialect, scope.dialect.is_among, _scales(trained)
    letters = "".join(sorted({*"".join(sign for own in scales.values() for sign in own)}))
    digits = scope.let("digits", f"TRIM({text}, {dialect.text(_AROUND + letters)})")
    sign = scope.let("sign", f"TRIM(REPLACE({text}, {digits}, ''), '{_AROUND}')")
    layout = f"REPLACE(REPLACE(REPLACE({text}, {digits}, '9'), {sign}, '$'), ' ', '')"
    layout = scope.let("layout", layout)
    direction = case([(among(layout, _GAINS), "1"), (among(layout, _LOSSES), "-1")])
    scale = case((among(sign, own), dialect.number(value)) for value, own in scales.items())
    is_zero = f"{layout} = '$-' AND {sign} <> '%'"  # as accountants write it
    value = case([(is_zero, "0")], f"{_ungrouped(scope, digits, decimal)}\n* {direction}")
    return f"{value}\n* {scale}"


def _ungrouped(scope: Steps, digits: str, decimal: str | None) -> str:
    """Write the value of digits whose marks must be those of the training table."""
    dialect = scope.dialect
    swap = [(".", " "), (",", ".")] if decimal == "," else []
    grouped = scope.let("grouped", dialect.replaced(digits, [*swap, *((c, ",") for c in " '’")]))
    plain = scope.let("plain", f"REPLACE({grouped}, ',', '')")
    length = scope.let("length", f"{dialect.find}({grouped} || '.', '.') - 1")
    groups = scope.let("groups", f"LENGTH({grouped}) - LENGTH({plain})")
    tests = [
        f"{length} - 4 * {groups} BETWEEN 1 AND 3",
        f"{grouped} LIKE SUBSTR('{_THOUSANDS}', {len(_THOUSANDS) + 1} - {length}) || '%'",
        f"{length} < {len(_THOUSANDS)}",
        f"{grouped} NOT LIKE '0%'",
    ]
    if decimal is None:  # then 1,234 could be either of two numbers
        tests.append(f"NOT ({groups} = 1 AND {digits} LIKE '%,___')")
    is_sound = f"{groups} = 0 OR " + "\n  AND ".join(tests)
    return case([(is_sound, dialect.parsed(plain))])
