"""What one of a file's first rows is: a comment, prose, units or data."""

import re
from collections import Counter
from collections.abc import Sequence

from leastwise.tables.cells.dates import looks_like_date
from leastwise.tables.cells.spelling import (
    MISSING,
    PLACEHOLDERS,
    is_amount,
    is_number,
    is_plain_number,
    is_plain_word,
)

Row = Sequence[str]

# This many columns are enough to tell a header from data.
COLUMNS_SEEN = 100
# numpy writes its header as a comment.
COMMENT_MARK = re.compile(r"^# ?(?!of )(?=\w)")
_PROSE = re.compile(
    r"\b(?:the|of|by|is|are|was|were|be|been|has|have|this|these|that|with|and|for|not|please|see"
    r"|using|do|all|our|we|it|here|below|copyright|generated|created|exported|measured|logged"
    r"|written|follows?|columns|version|only|versus|per|will|should|must|which|where|when"
    r"|today|yesterday|todo|readings|measurements|file|von|vom|und|mit|für|avec|pour|para)\b"
    r"|\w{3} (?:de|du|des|der|del|di) \w{3}"
    r"|\w(?<!from) (?:a|an|at|in|on|to|from|as) \w{3}|[:=] |[.:!?]$|https?:",
    re.IGNORECASE,
)
_CAPITALISED_PHRASE = re.compile(r"[A-Z][a-z]+(?: [a-z]{2,})+")

_SYMBOL = (
    r"[pnuµμmcdhkMGT]?(?:m|s|g|l|L|A|V|W|J|N|K|Pa|Hz|Wh|Ah|eV|mol|bar|rad|Ohm|ohm|Ω|S|B|M|Nm|VA)"
    r"|[mµuk]?(?:Gy|Sv|Bq|cal|IU)|hp|cc|mpg|ha|fL|cfs|gal|acres?|bbl|BTU|Btu"
    r"|h|C|F|T|AU|a\.u\.|OD|RH|pH|dB[mA]?|PSU|NTU|USD|EUR|GBP|CHF|JPY|TS|RN|Avg|Smp|Tot|UTC|GMT"
)
_WORD = (
    r"(?:milli|micro|nano|centi|kilo)?(?:sec|second|min|minute|hr|hour|day|dy|week|mo|mn|month|yr"
    r"|year|met(?:er|re)|gram|lit(?:er|re)|volt|amp|ampere|watt|newton|joule|pascal|kelvin|celsius"
    r"|fahrenheit|deg ?[cfkt]?|degree|radian|inch|inche|in|ft|feet|mile|mi|mph|kph|knot|kt|lbf?|oz"
    r"|pound|ton|tonne|psi|atm|torr|mmhg|rpm|bpm|cps|pp[mbt]|pct|percent|count|pixel|px|dollar|euro"
    r"|unit|unitless|dimensionless|none|ratio|fraction)s?"
)
_FACTOR = rf"(?:(?:{_SYMBOL}|(?i:{_WORD}))(?:\^?-?[1-4]|[²³]|⁻[¹²³])?|1)"
_UNIT = re.compile(
    rf"""{_FACTOR}(?:(?:[/*·.\ ]|\ per\ ){_FACTOR})*   # m/s, kg m-3
       | [\[(].{{0,20}}[\])]                            # in brackets
       | .{{0,6}}[°%‰$€£℃].{{0,6}}                      # °C, %RH, k€
       | (?i:[ymd]{{2,4}}[-/.][ymd]{{2,4}}.{{0,16}}|hh:mm.{{0,8}})
       | \d{{1,3}}[sdn]                                 # a field's width and type, in USGS files
       | (?:Open-Ended\ )?Response                     # the kind of answer, in a survey
       | [-=_:]+                                        # a rule below the names""",
    re.VERBOSE,
)


def is_unit(cell: str) -> bool:
    return len(cell) < 40 and bool(_UNIT.fullmatch(cell))


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "```")) and row[0].lower() not in MISSING


def usual_width(rows: Sequence[Row]) -> int:
    """Find the width of most cells' rows, so that short titles cannot outvote the table."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (width * counts[width] ** 2, width), default=0)


def extent(row: Row) -> int:
    """Count the cells up to the last that is filled."""
    if row and row[-1]:
        return len(row)
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, an amount or a date."""
    if is_plain_number(cell):
        return True
    return not is_plain_word(cell) and (is_amount(cell) or looks_like_date(cell))


def is_word(cell: str) -> bool:
    return not (is_value(cell) or cell.lower() in MISSING or cell.lower() in PLACEHOLDERS)


def is_units(row: Row, numeric: Sequence[int]) -> bool:
    """Tell whether a row below the names gives their units. Having no number, it is no data."""
    row = [COMMENT_MARK.sub("", cell) for cell in row[:COLUMNS_SEEN]]
    cells = [row[column] for column in numeric if column < len(row) and row[column] != "1"]
    if any(is_value(c) and not is_unit(c) for c in cells) or not any(map(is_word, cells)):
        return False
    filled = [cell for cell in row if cell]
    if all(cell.isalpha() and cell.isupper() for cell in row):
        return False  # in columns of codes such as A, 4 and F
    known = sum(map(is_unit, filled))
    return 2 * known > len(filled) or (3 * known >= len(filled) and len(cells) > 2)


def describes_columns(row: Row, rest: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Tell whether a row holds unknown units: words of its own above columns of numbers.

    Codes among numbers are single letters or recur, and a failed reading is one word throughout.
    """
    cells = {column: row[column] for column in numeric if column < len(row)}
    words = {cell for cell in cells.values() if len(cell) > 1 and is_word(cell)}
    if len(cells) < 3 or len(words) < 2:  # too little to go by
        return False
    if any(is_number(c) or looks_like_date(c) for c in cells.values()):
        return False
    under = (r[column] for r in rest if not is_comment(r) for column in cells if column < len(r))
    return not any(map(is_word, under))


def is_prose(row: Row) -> bool:
    """Tell whether a row is a comment in sentences, which may be as wide as the table."""
    if not is_comment(row):
        return False
    cells = [COMMENT_MARK.sub("", row[0]), *row[1:COLUMNS_SEEN]]
    if cells[0].startswith("# of "):
        return False
    text = " ".join(cells)
    if ": " in cells[0] or 0 < sum(map(is_value, cells)) <= len(cells) / 2:  # a date or a setting
        return True
    if all(" " not in cell for cell in cells):
        return bool(_PROSE.search(text) or _CAPITALISED_PHRASE.fullmatch(text))
    return 2 * sum(" " in cell and bool(_PROSE.search(cell)) for cell in cells) >= len(cells)


def is_data(row: Row, numeric: Sequence[int]) -> bool:
    """Tell whether a row has a value, and no word, in the columns of numbers."""
    cells = [row[column] for column in numeric if column < len(row)]
    return any(map(is_value, cells)) and not any(map(is_word, cells))


def has_words(row: Row) -> bool:
    return any(map(is_word, row[:COLUMNS_SEEN]))


def has_values(row: Row) -> bool:
    return any(map(is_value, row[:COLUMNS_SEEN]))
