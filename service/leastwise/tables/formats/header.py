"""Which row names a table's columns, and the names where they take up two rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from leastwise.core.errors import Fix, InvalidData, Note, listed, quoted
from leastwise.tables.formats.lines import (
    COLUMNS_SEEN,
    Row,
    extent,
    has_values,
    has_words,
    is_comment,
    is_data,
    is_prose,
    is_unit,
    is_units,
    is_value,
    is_word,
)

# Such a comment may be names, or a remark that has as many words as the table has columns.
_PLAIN_WORDS = re.compile(r"# ?[A-Za-z]{3,}(?: [A-Za-z]{3,})+")


def find_top(
    rows: Sequence[Row], numeric: list[int], width: int, header: bool | None, skipped: int
) -> tuple[int, bool, list[Note]]:
    """Return the table's first row, whether it is a header, and a note if that is in doubt."""

    def is_wide(row: Row) -> bool:
        filled = sum(map(bool, row)) + (len(row) >= width > 1 and not row[0])
        return any(row) and 2 * filled > width and (not is_comment(row) or len(row) == width)

    wide = [at for at, row in enumerate(rows) if is_wide(row)]
    wide = wide or [at for at, row in enumerate(rows) if any(row)]
    plain = [at for at in wide if not is_comment(rows[at])]
    data = next(
        (at for at in plain if is_data(rows[at], numeric) and not _heads_groups(rows, at)), None
    )
    if data is None:
        return (plain or wide)[0], header is not False, []

    def merit(at: int) -> tuple[bool, int, int, int]:
        words = {cell for cell in rows[at][:COLUMNS_SEEN] if is_word(cell)}
        gaps_above = sum(not any(row) for row in rows[:at])
        # A line of prose splits into more words than the table has columns.
        return extent(rows[at]) <= width + 1, len(words), gaps_above, -at

    above = [at for at in wide if at < data and _may_be_names(rows, at, wide, data, numeric)]
    if uncommented := [at for at in above if at in plain]:
        top = max(uncommented, key=merit)
    else:
        top = _naming_comment(rows, above, header, skipped) if above else data
    if header is not None:
        return top, header, []
    if top == data and not _counts_up(rows[top], rows[top + 1 :], numeric):
        return top, False, []
    return top, True, _doubts(rows[top], numeric)


def _heads_groups(rows: Sequence[Row], at: int) -> bool:
    """Tell whether a row's numbers, such as years, stand above names that repeat for each."""
    below = rows[at + 1] if at + 1 < len(rows) and not rows[at][0] else ()
    return 1 < len(set(below)) < len(below) and all(map(is_word, below[:COLUMNS_SEEN]))


def _may_be_names(
    rows: Sequence[Row], at: int, wide: list[int], data: int, numeric: list[int]
) -> bool:
    row = rows[at]
    if not has_words(row) or is_prose(row):
        return False
    before = next((other for other in reversed(range(at)) if any(rows[other])), None)
    if before in wide and not is_prose(rows[before]) and not has_values(rows[before]):
        # Below a title and a blank line, "year, month, count" are names though they are units too.
        has_symbols = not all(cell.isalpha() and len(cell) > 2 for cell in row)
        if is_units(row, numeric) and (before == at - 1 or has_symbols):
            return False
    # Other remarks between a comment and the data make it one of them.
    between = rows[at + 1 : data] if is_comment(row) and " " not in "".join(row) else ()
    return not any(map(is_prose, between))


def _naming_comment(
    rows: Sequence[Row], comments: list[int], header: bool | None, skipped: int
) -> int:
    """Choose, of the comments with a word for each column, the one that names them."""
    if with_symbols := [at for at in comments if not _is_in_plain_words(rows[at])]:
        return max(with_symbols, key=lambda at: (len(set(filter(is_word, rows[at]))), at))
    *others, last = comments
    texts = {at: " ".join(rows[at][:COLUMNS_SEEN]) for at in comments}
    # A title above the names is usual, and shows in its capitals.
    if not others or (texts[last].islower() and not any(texts[at].islower() for at in others)):
        return last
    if header is not None:
        return others[0]
    raise InvalidData(
        f"The column names could be {quoted(texts[others[0]])} or {quoted(texts[last])}. Set "
        f"header=true for the first, skip={skipped + last} for the last, or header=false.",
        fixes=[Fix("header", True), Fix("skip", skipped + last), Fix("header", False)],
    )


def _is_in_plain_words(row: Row) -> bool:
    return bool(_PLAIN_WORDS.fullmatch(" ".join(row[:COLUMNS_SEEN])))


def _doubts(names: Row, numeric: list[int]) -> list[Note]:
    if _is_in_plain_words(names):
        message = (
            f"The names come from a comment ({listed(names, 3)}); set header=false if it has none"
        )
        return [Note(code="comment_header", message=message)]
    values = [is_value(names[column]) for column in numeric if column < len(names)]
    if not any(values) or 2 * sum(values) < len(values):
        return []
    message = (
        f"The first row ({listed(names, 3)}) was read as column names; "
        "set header=false if it is data"
    )
    return [Note(code="numeric_header", message=message)]


def _counts_up(row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """Tell whether a row is years, or pandas' 0, 1, 2, …, above values of another kind."""
    columns = [column for column in numeric if column < len(row) and row[column]]
    cells = [row[column] for column in columns]
    under = [r[c] for r in below for c in columns if c < len(r) and r[c]]

    def is_year(cell: str) -> bool:
        return len(cell) == 4 and "1900" <= cell < "2100"

    if len(cells) < 2 or not under or not all(map(str.isdigit, cells)):
        return False
    if all(map(is_year, cells)) and all(a < b for a, b in pairwise(cells)):
        return not any(cell.isdigit() and is_year(cell) for cell in under)
    positions = [str(position) for position in range(len(cells))]
    return len(cells) > 2 and cells == positions and not any(map(str.isdigit, under))


def stacked_names(
    rows: Sequence[Row], top: int, numeric: list[int]
) -> tuple[int, list[str]] | None:
    """Return the upper of two rows that name the columns, and the names, if row `top` cannot.

    Surveys, pivot tables and pandas put groups in the upper row, and their parts in the lower.
    """
    names = rows[top]
    counts = Counter(names)
    unclear = [
        c for c in numeric if c < len(names) and (counts[names[c]] > 1 or (c and not names[c]))
    ]
    for first in (top, top - 1) if unclear else ():
        if not 0 <= first < len(rows) - 2:
            continue
        upper, lower = rows[first], rows[first + 1]
        if len(upper) != len(lower) or is_comment(upper) or sum(map(bool, upper)) < 2:
            continue
        parts = [lower[column] for column in unclear]
        if first == top and (
            has_values(lower) or not any(map(is_word, parts)) or any(map(is_unit, parts))
        ):
            continue
        joined = _joined(upper, lower, upper_leads=first == top)
        if all(joined[c] and joined.count(joined[c]) == 1 for c in unclear):
            return first, joined
    return None


def _joined(upper: Row, lower: Row, *, upper_leads: bool) -> list[str]:
    """Join two rows of names. One that is clear stands alone; a group spans the blanks after it."""
    groups = list(upper)
    for column in range(1, len(groups)):
        groups[column] = groups[column] or groups[column - 1]
    group_counts, part_counts = Counter(groups), Counter(lower)

    def name(group: str, part: str) -> str:
        if part and part_counts[part] == 1 and not upper_leads:
            return part
        is_clear = group_counts[group] == 1 and (upper_leads or is_unit(part))
        return group if group and (is_clear or part == group) else f"{group} {part}".strip()

    return list(map(name, groups, lower))
