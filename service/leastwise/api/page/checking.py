"""The test of a model on a file of new rows that also holds their actual values."""

from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.core.errors import InvalidData
from leastwise.features.options import Roles, RowOptions
from leastwise.models.model import Model
from leastwise.models.predict import PredictOptions, predict
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.quantities import Notation, read_quantity
from leastwise.tables.cells.spelling import is_number, tidy
from leastwise.tables.names import Finder
from leastwise.tables.table import Table

_NO_TARGETS = ("No row can be used", "No row has both")


def check(
    model: Model, table: Table, reading: RowOptions, options: PredictOptions
) -> dict[str, Any]:
    """Evaluate the rows whose target can be read, or give the `problem` that prevents it.

    The answer is empty for a file without the target, or with only empty cells for it.
    """
    column = Finder(table.names).find(model.report.target)
    if column is None:
        return {}
    readable = _without_words(table, column, model.blueprint.notations.get(model.report.target))
    try:
        return predict(model, readable, reading, Roles(), options, evaluate=True, per_row=False)
    except InvalidData as error:
        has_words = any(column in block.texts for block in table.blocks)
        is_empty = error.detail.startswith(_NO_TARGETS) and not has_words
        return {} if is_empty else {"problem": error}


def _without_words(table: Table, column: int, notation: Notation | None) -> Table:
    """Empty the column's cells that hold no number. Listing them in `na` would empty others too."""
    reread = table.reread
    return replace(
        table,
        blocks=table.derive(table.blocks, partial(_emptied, column=column, notation=notation)),
        reread=reread and (lambda options: _without_words(reread(options), column, notation)),
    )


def _emptied(block: Block, *, column: int, notation: Notation | None) -> Block:
    if not (text := block.texts.get(column)):
        return block

    def is_readable(cell: str) -> bool:
        is_quantity = notation and any(read_quantity(cell, notation, mark) for mark in (".", ","))
        return bool(is_quantity) or is_number(cell) or cell.lower() in ("true", "false")

    values = [cell if is_readable(tidy(cell)) else "" for cell in text.values]
    return replace(block, texts=block.texts | {column: Text(values, text.codes)})
