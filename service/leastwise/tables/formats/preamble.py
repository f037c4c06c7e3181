"""The lines of settings that instruments and statistics programs write above a table."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeVar

from leastwise.tables.formats.lines import (
    COLUMNS_SEEN,
    Row,
    extent,
    has_values,
    is_comment,
    is_data,
    is_units,
    is_value,
)

T = TypeVar("T")

# The table is looked for among this many lines. Further down, `skip` must say where it is.
MOST_SETTINGS = 2_000
_LAST_ROWS = 5
_FEWEST_ROWS_OF_A_TABLE = 3


def count_settings(lines: Sequence[T], split: Callable[[T], Row]) -> int:
    """Count the lines above the table that the last of these lines belong to.

    The answer is 0 unless it is plain, since lines that are skipped must never be data. Only the
    lines that are looked at are `split` into cells, and in most files that is a handful.
    """
    last = [row for row in map(split, lines[-_LAST_ROWS:]) if any(row) and not is_comment(row)][-2:]
    if len(last) < 2 or len(last[0]) != len(last[1]):
        return 0
    width, filled = len(last[0]), max(map(extent, last))
    numeric = [c for c in range(min(width, COLUMNS_SEEN)) if all(is_value(row[c]) for row in last)]
    if not numeric or filled < 2:
        return 0

    def is_names(row: Row) -> bool:
        wide = len(row) >= filled <= extent(row) <= width
        return wide and not has_values(row) and all(c == 0 or row[c] for c in numeric)

    above: list[tuple[int, Row]] = []
    for at, row in enumerate(map(split, lines)):
        if any(row) and not is_comment(row):
            if len(row) == width and is_data(row, numeric):
                break
            above.append((at, row))
    if len(above) < 2 or _holds_a_table([row for _, row in above]):
        return 0
    top = len(above) - 1
    while top and is_units(above[top][1], numeric) and is_names(above[top - 1][1]):
        top -= 1
    if not is_names(above[top][1]):
        # The table has no names, or has odd ones: the last line is left to be judged.
        has_names = filled > 2 and any(is_names(row) for _, row in above)
        is_data_too = any(len(row) == width and extent(row) == filled for _, row in above)
        return 0 if has_names or is_data_too or top < 2 else above[top][0]
    # With two columns, "Mode,fast" is a setting if other lines are. Else it is a header too.
    are_settings = filled == 2 and not all(is_names(row) for _, row in above)
    while top and not are_settings and above[top - 1][0] + 1 == above[top][0]:
        upper, lower = above[top - 1][1], above[top][1]
        completes = len(upper) == len(lower) and len(set(lower) - {""}) < filled
        if not (is_names(upper) or completes):
            break
        top -= 1
    return above[top][0] if top else 0


def _holds_a_table(rows: Sequence[Row]) -> bool:
    """Tell whether a run of lines is equally wide, and holds more numbers than settings do."""

    def shape(row: Row) -> int:
        has_numbers = is_value(row[0]) or sum(map(is_value, row[:COLUMNS_SEEN])) > 2
        return extent(row) if has_numbers else 0

    runs = groupby(map(shape, rows))
    return any(width and len(list(run)) >= _FEWEST_ROWS_OF_A_TABLE for width, run in runs)
