"""Imputation learned inside a fold, without going back to the table.

The rows hold the mean of all of them where a cell is missing, beside a column that marks those
cells. Another fill value is therefore a linear change of the columns, and a fold's own mean can be
read from its summary.
"""

from dataclasses import replace
from math import prod

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.design import Design
from leastwise.engine.data.recoding import Addition, Recoding
from leastwise.engine.data.summary import Summary

# With less of the weight than this on cells that are present, there is no mean to learn.
_LEAST_PRESENT = 1e-9


def fill_changes(design: Design, origin: Floats, offset: Floats) -> list[Floats]:
    """Compute each fill's distance to the mean of its present cells, from the rows' means."""
    changes = []
    for column, indicator, value in design.fills:
        present = 1 - (origin[..., indicator] + offset[..., indicator])
        excess = origin[..., column] - value + offset[..., column]
        changes.append(excess / np.where(present > _LEAST_PRESENT, present, np.inf))
    return changes


def refilling(design: Design, training: Summary) -> tuple[Recoding, Design]:
    """Find the change that fills gaps with the `training` means, and the design after it."""
    changes = list(map(float, fill_changes(design, training.origin, training.offset)))
    additions = [
        Addition(column, source, prod(changes[fill] for fill in fills))
        for column, source, fills in design.shifts
    ]
    fills = [f._replace(value=f.value + by) for f, by in zip(design.fills, changes, strict=True)]
    return Recoding(np.arange(len(design.names)), additions), replace(design, fills=fills)


def refilled_parts(training: Part, test: Part) -> tuple[Part, Part]:
    """Fill the gaps in both parts of a fold from its training part alone."""
    if not training.design.fills:
        return training, test
    recoding, design = refilling(training.design, training.summary)

    def refilled(part: Part) -> Part:
        return Part(recoding.summary(part.summary), lambda: recoding.rows(part.rows()), design)

    return refilled(training), refilled(test)


def refilled_fold(training: Dataset) -> tuple[Dataset, Recoding | None]:
    """Fill a fold's training rows from themselves, and give the change that its test rows need."""
    if not training.design.fills:
        return training, None
    recoding, design = refilling(training.design, training.summary)
    rows, summary = recoding.rows(training.rows), recoding.summary(training.summary)
    # A column that the new fill makes constant must not vary by the rounding of that change.
    constant = np.flatnonzero(~summary.factor[:, 1:-1].any(axis=0))
    rows.x[:, constant] = summary.origin[constant]
    refilled = training.like(rows, is_fold=training.is_fold)
    return replace(refilled, design=design), recoding
