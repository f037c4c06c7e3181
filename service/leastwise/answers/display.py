"""Numbers, users' names and tables as text, for the page, the terminal, notebooks and plots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from leastwise.tables.names import repeated

# A table: each column's cells, under the column's name in a data frame.
Cells = dict[str, Any]

_MOST_DECIMALS, _LARGEST_SPELLED = 8, 1e15


@dataclass(frozen=True)
class TextTable:
    """A table to show. A column with any text in it is text, and the others are numbers."""

    columns: Cells
    # A column's heading and significant digits, where they are not its name and `digits`.
    styles: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    digits: int = 5

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def header(self) -> list[str]:
        return [self._style(name)[0] for name in self.columns]

    @property
    def is_text(self) -> list[bool]:
        return [
            isinstance(cells, list) and any(isinstance(cell, str) for cell in cells)
            for cells in self.columns.values()
        ]

    def rows(self, limit: int | None = None) -> list[tuple[str, ...]]:
        """Write out the first `limit` rows, or all."""
        written = [
            [_cell(cell, is_text, self._style(name)[1]) for cell in cells[:limit]]
            for (name, cells), is_text in zip(self.columns.items(), self.is_text, strict=True)
        ]
        return list(zip(*written, strict=True))

    def _style(self, name: str) -> tuple[str, int]:
        return self.styles.get(name, (name, self.digits))


def _cell(cell: Any, is_text: bool, digits: int) -> str:
    if not is_text and isinstance(cell, float | int | None):
        return number(cell, digits)
    return "" if cell is None else str(cell)


def number(value: float | None, digits: int = 5) -> str:
    """Write a number for a table, to this many significant digits."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def rounded(
    value: float | None, scale: float | None = None, *, signed: bool = False, percent: bool = False
) -> str:
    """Write a number for a sentence, to the third digit of `scale`, or else of the value itself."""
    if value is None or not math.isfinite(value):
        return "–"
    if percent:
        return rounded(100 * value, scale and 100 * scale, signed=signed) + "%"
    decimals = 2 - math.floor(math.log10(scale or abs(value) or 100))
    value, sign = round(float(value), decimals) + 0.0, "+" if signed else ""
    if decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_SPELLED:
        digits = decimals + 1 + math.floor(math.log10(abs(value) or 10.0**-decimals))
        return f"{value:{sign}.{min(max(digits, 1), 15)}g}"
    return f"{value:{sign if value else ''},.{max(decimals, 0)}f}"


def printable(text: str, limit: int) -> str:
    """Put a user's text on one line, without the control codes that terminals and XML act on."""
    shown = text if len(text) <= limit else f"{text[: limit * 2 // 3]}…{text[1 - limit // 3 :]}"
    return "".join(c if c.isprintable() else " " for c in shown)


def distinguished(texts: Sequence[str], limit: int) -> list[str]:
    """Shorten texts as `printable` does. Those that would then be alike show where they differ."""
    shown = [printable(text, limit) for text in texts]
    for cut in repeated(shown):
        places = [place for place, own in enumerate(shown) if own == cut]
        letters = enumerate(zip_longest(*(texts[place] for place in places)))
        start = max(0, next((at for at, own in letters if len({*own}) > 1), 0) - limit // 4)
        for place in places:
            head = texts[place][: min(start, limit // 4)] + "…" * (start > limit // 4)
            rest = texts[place][start:]
            room = limit - len(head)
            shown[place] = printable(
                head + (rest if len(rest) <= room else rest[: room - 1] + "…"), limit
            )
    alike = repeated(shown)
    return [f"{own} ({place + 1})" if own in alike else own for place, own in enumerate(shown)]
