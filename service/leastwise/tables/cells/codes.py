"""Codes that look like numbers, such as 0117 or 3.10. A code is its text, not its value."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from leastwise.core.caching import cached_property
from leastwise.tables.cells.spelling import number_label, read_amount

# From here on, float64 cannot tell one whole number from the next.
LAST_EXACT = 2.0**53
# How a program prints a whole number that it holds as a float.
_WHOLE_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)[.,]0")
# Shorter ones are often months, hours or times of day, which are in order.
_SHORTEST_PADDED = 5
_WHOLE = re.compile(r"[-+]?[0-9]{1,300}")


def without_point_zero(label: str) -> str:
    return label[:-2] if _WHOLE_FLOAT.fullmatch(label) else label


def are_padded(cells: Sequence[str]) -> bool:
    """Tell whether the whole numbers here are as long as a postcode, and padded with zeros."""
    digits = [cell for cell in cells if cell.isascii() and cell.isdigit()]
    lengths = set(map(len, digits))
    is_even = len(lengths) == 1 and min(lengths) >= _SHORTEST_PADDED
    return is_even and any(cell.startswith("0") for cell in digits)


def padded_columns(rows: Sequence[Sequence[str]]) -> frozenset[int]:
    columns = zip_longest(*rows, fillvalue="")
    return frozenset(at for at, cells in enumerate(columns) if are_padded(cells))


def _value(label: str) -> str | None:
    """Give one spelling to all labels of the same value."""
    if _WHOLE.fullmatch(label):
        return str(int(label))
    number, _ = read_amount(label, "point?")
    if number is None:
        number, _ = read_amount(label, ",")
    return None if number is None else number_label(number)


class NumberCodes:
    """A look-up of the level for a label that none spells exactly, where only one can be meant."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels

    @cached_property
    def _by_text(self) -> dict[str | None, int | None]:
        return _sole_places([without_point_zero(level) for level in self._levels])

    @cached_property
    def _by_value(self) -> dict[str | None, int | None]:
        return _sole_places([_value(level) for level in self._levels])

    def find(self, label: str, *, by_value: bool) -> int | None:
        """Find 1 for the text 1.0. With `by_value`, for a cell without text, find 0117 for 117."""
        if by_value:
            return self._by_value.get(_value(label))
        return self._by_text.get(without_point_zero(label))


def _sole_places(keys: Sequence[str | None]) -> dict[str | None, int | None]:
    places: dict[str | None, int | None] = {None: None}
    for place, key in enumerate(keys):
        places[key] = None if key in places else place
    return places
