"""A preview of how a table's columns are read, before any is chosen as the target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.core.errors import Note
from leastwise.features.infer.selection import select
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import Request
from leastwise.tables.block import Block
from leastwise.tables.cells.spelling import number_label
from leastwise.tables.table import Table

_FIRST_ROWS = 3


@dataclass(frozen=True)
class Column:
    """A column as a fit would read it, with its first cells."""

    name: str
    kind: Literal["number", "category", "date", "left out"]
    first: list[str]
    why_left_out: str | None
    is_usable: bool  # else a fit needs it in `exclude`


def preview(
    table: Table, options: TableOptions, purpose: Purpose
) -> tuple[list[Column], list[Note]]:
    """Describe each column, and give the notes on how the table was read."""
    table.require_rows()
    table = table.without_rows(options.skip_rows)
    shown = range(table.width - table.padding)
    unusable = dict.fromkeys(table.namesakes, "Another column has its name.") | table.unreadable
    request = Request([column for column in shown if column not in unusable])
    selection = select(table, request, options, purpose)
    reasons = {c: f"It {reason}." for c, reason in selection.left_out.items()} | unusable
    first = next(iter(selection.blocks)).cut(0, _FIRST_ROWS)
    columns = [
        Column(
            table.names[c],
            selection.kinds.get(c, "left out"),
            _cells(first, c, selection.kinds.get(c), is_date=c in table.dates),
            reasons.get(c),
            is_usable=c not in unusable,
        )
        for c in shown
    ]
    return columns, table.notes + [n for n in selection.notes if n.code != "column_left_out"]


def _cells(block: Block, column: int, kind: str | None, *, is_date: bool) -> list[str]:
    """Spell a column's cells as they were read. A level keeps its own text, as 01060 does."""
    is_level = kind == "category" and not is_date
    text = block.labels(column) if is_level else block.texts.get(column)

    def cell(row: int, number: float) -> str:
        if is_level or np.isnan(number):
            return (text and text.at(row)) or ""
        return str(np.datetime64(int(number), "D")) if is_date else number_label(number)

    return [cell(*own) for own in enumerate(block.numbers[:, column].tolist())]
