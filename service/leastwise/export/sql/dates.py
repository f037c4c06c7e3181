"""The SQL that reads a cell as a date, in days since 1970.

A date may be typed, ISO 8601, a quarter, or written as in training. The query parses the text
itself, since the databases' own parsers each accept other forms, and none names the column.
"""

import re
from collections.abc import Sequence

from leastwise.export.sql.cells import DIGITS, SourceColumn, trimmed, whole
from leastwise.export.sql.dialects import case
from leastwise.export.sql.steps import Steps
from leastwise.tables.cells.dates import SECONDS_A_DAY, USUAL_FIRST_YEAR, split_century

_MONTHS = "january february march april may june july august september october november december"
# A format that is two or three fields of a date, and then perhaps the usual time of day.
_FORMAT = re.compile(
    r"%([YymdbB])[-/., ]+%([YymdbB])(?:[-/., ]+%([YymdbB]))?"
    r"(?:[ T]%[HI]:%M(?::%S(?:\.%f)?)?(?: ?%p| ?%z)?)?"
)
_DAYS_BEFORE_1970 = 719_469  # from the last day of February in the year 0


def read_date(column: SourceColumn, *, is_local: bool) -> str:
    """Write a cell's days since 1970, by UTC or by the local clock. A missing cell is NULL."""
    dialect, scope = column.dialect, column.steps.scope()
    text = scope.let("text", dialect.lower(trimmed(dialect, dialect.iso_text(column.cell))))
    colon = scope.let("colon", f"{dialect.find}({text} || ':', ':')")
    has_time = f"{colon} <= LENGTH({text})"
    head, tail = f"SUBSTR({text}, 1, {colon} - 1)", f"SUBSTR({text}, {colon} + 1)"
    date = scope.let("date", case([(has_time, f"RTRIM({head}, {DIGITS})")], text))
    suffix = scope.let("suffix", f"LTRIM({tail}, '0123456789:.')")
    hour = scope.let("hour", whole(f"SUBSTR({head}, LENGTH({date}) + 1)", 1, 2))
    clock = scope.let("clock", f"SUBSTR({tail}, 1, LENGTH({tail}) - LENGTH({suffix}))")
    zone = scope.let("zone", f"REPLACE(TRIM({suffix}), ':', '')")
    date = scope.let("date", case([(has_time, f"RTRIM({date}, ' t,')")], date))

    time = f"{_seconds(scope, hour, clock, zone)}\n- {_lead(column, scope, zone, is_local)}"
    seconds = scope.let("seconds", case([(has_time, time)], "0"))
    days = f"({_day(column, scope, date)} * {SECONDS_A_DAY} + {seconds}) / {SECONDS_A_DAY}"
    offsets = column.blueprint.clocks.get(column.name)
    kind = "in a zone of the training rows" if offsets else "with no zone"
    refusal = column.refusal(f"a date {kind}")
    is_blank = dialect.is_among(text, column.blanks)
    read = scope.result(case([(is_blank, "NULL")], f"COALESCE({days}, {refusal})"))
    if offsets or column.blueprint.na or _is_day_second(column):
        return read
    # Most dates need none of that.
    plain = f"{dialect.as_seconds(column.cell)} / {SECONDS_A_DAY}"
    checked = case([(f"{column.cell} IS NOT NULL", f"COALESCE({plain}, {refusal})")])
    return case([(dialect.is_naive_time(column.cell), checked)], read)


def _is_day_second(column: SourceColumn) -> bool:
    return (column.blueprint.dates[column.name] or "").startswith("%Y-%d")


def _day(column: SourceColumn, scope: Steps, date: str) -> str:
    dialect, find = scope.dialect, scope.dialect.find
    spaced = dialect.replaced(date, [*((mark, " ") for mark in "-/.,"), ("  ", " ")])
    rest, words = scope.let("words", f"{spaced} || '  '"), []
    for _ in range(2):
        words.append(scope.let("word", f"SUBSTR({rest}, 1, {find}({rest}, ' ') - 1)"))
        rest = scope.let("words", f"SUBSTR({rest}, {find}({rest}, ' ') + 1)")
    words.append(scope.let("word", f"RTRIM({rest})"))

    codes, first_year = split_century(column.blueprint.dates[column.name])
    known, first_year = codes or "", first_year or USUAL_FIRST_YEAR
    is_iso = f"{date} LIKE '____-__-__'"
    if _is_day_second(column):  # which a typed cell is not
        is_iso += f" AND {dialect.is_truth_or_time(column.cell)}"
    # Each form has a test, and gives the year, the month and the day.
    forms = [(is_iso, _fields(words, "Ymd", first_year))]
    basic = [whole(f"SUBSTR({date}, {at}, {n})", n, n) for at, n in ((1, 4), (5, 2), (7, 2))]
    packed = scope.let("period", dialect.replaced(date, [(mark, "") for mark in "-/ "]))
    for pattern, year_at, quarter_at in (("____q_", 1, 6), ("q_____", 3, 2)):
        year = whole(f"SUBSTR({packed}, {year_at}, 4)", 4, 4)
        quarter = whole(f"SUBSTR({packed}, {quarter_at}, 1)", 1, 1)
        forms.append((f"{packed} LIKE '{pattern}'", [year, f"3 * {quarter} - 2", "1"]))
    if known in ("", "%Y%m%d") or _FORMAT.fullmatch(known):  # a format with marks is no rival
        forms.append((f"{whole(date, 8, 8)} BETWEEN 10000000 AND 29999999", basic))
    if order := _FORMAT.fullmatch(known):
        forms.append(("TRUE", _fields(words, "".join(order.groups("")), first_year)))
    year, month, day = (
        scope.let(name, case((test, fields[at]) for test, fields in forms))
        for at, name in enumerate(("year", "month", "day"))
    )
    is_leap = f"{year} % 4 = 0 AND ({year} % 100 > 0 OR {year} % 400 = 0)"
    short = [(f"{month} IN (4, 6, 9, 11)", "30"), (f"{month} = 2", case([(is_leap, "29")], "28"))]
    is_real = f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {case(short, '31')}"
    # In years that start on 1 March, a leap day comes last (Neri and Schneider 2023).
    earlier = case([(f"{month} < 3", "1")], "0")
    years = scope.let("years", f"CAST({year} - {earlier} AS {dialect.double})")
    days = (
        f"FLOOR({years} * 1461 / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)\n"
        f"+ FLOOR((({month} + 9) % 12 * 153 + 2) / 5) + {day} - {_DAYS_BEFORE_1970}"
    )
    return scope.let("days", case([(is_real, days)]))


def _fields(words: Sequence[str], order: str, first_year: int) -> list[str]:
    """Write the year, the month and the day, from words in the order of these strftime codes."""
    year, month, day = "NULL", "NULL", case([(f"{words[2]} = ''", "1")])
    for word, code in zip(words, order, strict=False):
        if code == "Y":
            year = whole(word, 4, 4)
        elif code == "y":
            year = f"{first_year} + ({whole(word, 2, 2)} + {-first_year % 100}) % 100"
        elif code == "m":
            month = whole(word, 1, 2)
        elif code == "d":
            day = whole(word, 1, 2) if len(order) == 3 else "NULL"
        else:
            names = [name[:3] if code == "b" else name for name in _MONTHS.split()]
            month = case(((f"'{name}'", str(at)) for at, name in enumerate(names, 1)), of=word)
    return [year, month, day]


def _seconds(scope: Steps, hour: str, clock: str, zone: str) -> str:
    """Write the time of day, from its hour, what follows the hour's colon, and am or pm."""
    minute = scope.let("minute", whole(f"SUBSTR({clock}, 1, 2)", 2, 2))
    written = scope.dialect.parsed(f"SUBSTR({clock}, 4)")
    has_seconds = f"{clock} LIKE '__:__' OR {clock} LIKE '__:__._%'"
    second = case([(f"LENGTH({clock}) = 2", "0"), (has_seconds, written)])
    second = scope.let("second", second)
    hours = case([("'am'", f"{hour} % 12"), ("'pm'", f"{hour} % 12 + 12")], hour, of=zone)
    is_real = f"{hour} < 24 AND {minute} < 60 AND {second} < 60"
    return case([(is_real, f"3600 * {hours} + 60 * {minute} + {second}")])


def _lead(column: SourceColumn, scope: Steps, zone: str, is_local: bool) -> str:
    """Write the seconds by which the clock in a cell is ahead of the one that the model follows."""
    dialect = scope.dialect
    trained = [round(own * SECONDS_A_DAY) for own in column.blueprint.clocks.get(column.name, ())]
    is_typed = dialect.is_truth_or_time(column.cell)
    if not trained:  # a typed time counts as the session shows it
        return case([(f"{zone} IN ('', 'am', 'pm') OR {is_typed}", "0")])
    digits = scope.let("offset", whole(f"SUBSTR({zone} || '00', 2, 4)", 4, 4))
    size = f"({digits} - {digits} % 100) * 36 + {digits} % 100 * 60"
    signs = [
        (f"{zone} LIKE '{sign}%' AND LENGTH({zone}) IN (3, 5)", f"{sign}({size})") for sign in "+-"
    ]
    offset = scope.let("offset", case([(f"{zone} IN ('z', 'utc', 'gmt')", "0"), *signs]))
    if not is_local or trained == [0]:
        return offset
    # As `local_offsets` has it, UTC says nothing of the place. Nor does a typed time's offset,
    # which is the session's, unless the training rows had it too.
    is_utc = f"{is_typed} AND {dialect.time_zone} IN ('UTC', 'Etc/UTC', 'GMT')"
    is_placed = f"{offset} IN ({', '.join(map(str, trained))}) AND NOT ({is_utc})"
    universal = str(-trained[0]) if len(trained) == 1 else "NULL"
    return case(
        [(is_placed, "0"), (f"{offset} = 0", universal), (f"NOT {is_typed}", f"0 * {offset}")]
    )
