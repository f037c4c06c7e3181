"""A spreadsheet's row of totals, which would otherwise be fitted as one enormous observation."""

import math
import re

import numpy as np

from leastwise.errors import InvalidData, Note
from leastwise.tables.block import Block
from leastwise.tables.encoded import Batch, Encoded
from leastwise.tables.table import Table

_LABEL = re.compile(
    r"\s*(?:(?:grand |sub)?totals?|sum|summe|gesamt|overall|mean|average)\W*", re.IGNORECASE
)


def check_totals(table: Table, encoded: Encoded) -> list[Note]:
    """Refuse a last row that is named as the total and is one; mention one that only may be."""
    rows = sum(table.sizes)
    if rows < 4:
        return []
    *_, (last, _) = sums = list(encoded.batches.map(_last_and_sum))
    if not last:
        return []
    is_sum = math.isclose(2 * last, sum(total for _, total in sums), rel_tol=1e-4)
    named = _ends_with_label(table.blocks.loaders[-1]())
    if is_sum and named:
        raise InvalidData(f"Row {rows:,} holds the totals of the rows above it. Remove that row.")
    message = f"The last row ({rows:,}) looks like totals of the others; remove it if it is"
    return [Note(code="totals_row", message=message)] if is_sum or named else []


def _last_and_sum(batch: Batch) -> tuple[float, float]:
    """The last target, or 0 if its row is not used anyway, and the sum of all."""
    assert batch.y is not None
    used = len(batch.y) and (batch.usable is None or batch.usable[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        return float(batch.y[-1]) if used else 0.0, float(np.nansum(batch.y))


def _ends_with_label(block: Block) -> bool:
    """In that row alone: "average" may also be a level of a category."""
    return any(
        _LABEL.fullmatch(text.at(-1) or "") and text.counts()[text.codes[-1]] == 1
        for text in block.texts.values()
    )
