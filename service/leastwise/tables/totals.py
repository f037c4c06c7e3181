"""A spreadsheet's row of totals, which would otherwise be fitted as one enormous observation."""

import math
import re

import numpy as np

from leastwise.batches import Batches
from leastwise.errors import InvalidData, Note
from leastwise.tables.block import Block
from leastwise.tables.encoded import Batch, Encoded
from leastwise.tables.table import Table

_LABEL = re.compile(r"\s*(?:(?:grand |sub)?totals?|sum|summe|gesamt|all)\W*", re.IGNORECASE)


def check_totals(table: Table, encoded: Encoded) -> list[Note]:
    """Refuse a last row that is named as the total and is one; mention one that only may be."""
    rows = sum(table.sizes)
    if rows < 4:
        return []
    *_, (last, _) = sums = list(encoded.batches.map(_last_and_sum))
    if not last or not math.isclose(2 * last, sum(total for _, total in sums), rel_tol=1e-4):
        return []
    message = f"The target in the last row ({rows:,}) is the sum of those above it"
    if next(Batches(table.blocks.loaders[-1:], table.blocks.runner).map(_ends_with_label)):
        raise InvalidData(f"{message}, and the row is named as a total. Remove that row.")
    return [Note(code="totals_row", message=f"{message}; remove the row if it holds totals")]


def _last_and_sum(batch: Batch) -> tuple[float, float]:
    """The last target, or 0 if its row is not used anyway, and the sum of all."""
    assert batch.y is not None
    used = len(batch.y) and (batch.usable is None or batch.usable[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        return float(batch.y[-1]) if used else 0.0, float(np.nansum(batch.y))


def _ends_with_label(block: Block) -> bool:
    return any(_LABEL.fullmatch(text.at(-1) or "") for text in block.texts.values())
