"""How a table's columns are read, before any is chosen as the target."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from leastwise.errors import Note
from leastwise.features.options import TableOptions
from leastwise.features.request import Request
from leastwise.features.selection import choose, screen
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.cells.spelling import number_label
from leastwise.tables.table import Table

_FIRST_ROWS = 3


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "category", "left out"]
    first: list[str]


def preview(table: Table, options: TableOptions) -> tuple[list[Column], list[Note]]:
    table.require_rows()
    reading = Reading(options.decimal or table.decimal, options.na or ())
    shown = [c for c in range(table.width - table.padding) if c not in table.unreadable]
    request = screen(table, Request("a target", {}, shown, frozenset(), frozenset()), reading)
    used = frozenset(request.candidates)
    blocks = table.derive(table.blocks, partial(settle, columns=used, reading=reading))
    plan, notes = choose(table, blocks, request, options)
    first, features = next(iter(table.blocks)).cut(0, _FIRST_ROWS), set(plan.features)
    return [
        Column(
            plan.names[c],
            "category" if c in plan.categories else "number" if c in features else "left out",
            [_cell(first, row, c, is_date=c in table.dates) for row in range(len(first))],
        )
        for c in shown
    ], table.notes + notes


def _cell(block: Block, row: int, column: int, *, is_date: bool) -> str:
    number = float(block.numbers[row, column])
    if np.isnan(number):
        return (block.texts[column].at(row) if column in block.texts else None) or ""
    return str(np.datetime64(int(number), "D")) if is_date else number_label(number)
