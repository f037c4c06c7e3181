"""A spreadsheet's row of totals, which would otherwise be fitted as one enormous observation."""

import math
import re

import numpy as np

from leastwise.errors import InvalidData, Note
from leastwise.features.encoded import Batch, Encoded
from leastwise.tables.block import Block
from leastwise.tables.table import Table

_LABEL = re.compile(
    r"\s*(?:(?:grand |sub)?totals?|sum|summe|gesamt|overall|mean|average)\W*", re.IGNORECASE
)
# Averages and remarks may follow the totals.
_ROWS_SEEN = 6


def check_totals(table: Table, encoded: Encoded) -> list[Note]:
    """Refuse a row at the end that is named as a total and is one; mention one that only may be."""
    rows = sum(table.sizes)
    if rows < 4:
        return []
    ends, sums, counts = zip(*encoded.batches.map(_end_sum_and_count), strict=True)
    above, count = sum(sums), sum(counts)
    targets = [target for end in ends for target in end][-min(_ROWS_SEEN, rows - 3) :]
    labelled = _labelled(table)
    notes: list[Note] = []
    is_last = True
    for back, (target, used) in enumerate(reversed(targets)):
        if math.isnan(target):
            continue
        above, count = above - target, count - 1
        if not (used and target and count):
            continue
        is_sum = math.isclose(target, above, rel_tol=2e-4)
        is_mean = math.isclose(target, above / count, rel_tol=2e-4)
        if back in labelled and (is_sum or is_mean):
            raise InvalidData(
                f"Row {rows - back:,} holds the {'totals' if is_sum else 'averages'} of the rows "
                "above it. Remove that row."
            )
        if not notes and (back in labelled or (is_sum and is_last)):
            message = f"Row {rows - back:,} looks like totals of the others; remove it if it is"
            notes.append(Note(code="totals_row", message=message))
        is_last = False
    return notes


def _end_sum_and_count(batch: Batch) -> tuple[list[tuple[float, bool]], float, int]:
    """The last targets and whether their rows are used; and the sum and count of all targets."""
    assert batch.y is not None
    end = batch.y[-_ROWS_SEEN:].tolist()
    used = [True] * len(end) if batch.usable is None else batch.usable[-_ROWS_SEEN:].tolist()
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(np.nansum(batch.y))
    return list(zip(end, used, strict=True)), total, int(np.count_nonzero(~np.isnan(batch.y)))


def _labelled(table: Table) -> set[int]:
    """The rows, counted back from the last, that are named as totals."""
    found: set[int] = set()
    below = 0
    for load in reversed(table.blocks.loaders):
        block = load()
        found |= {below + back for back in _labelled_in(block)}
        if (below := below + len(block)) >= _ROWS_SEEN:
            break
    return found


def _labelled_in(block: Block) -> set[int]:
    """In that row alone: "average" may also be a level of a category."""
    return {
        back
        for text in block.texts.values()
        for back in range(min(_ROWS_SEEN, len(block)))
        if _LABEL.fullmatch(text.at(-1 - back) or "") and text.counts()[text.codes[-1 - back]] == 1
    }
