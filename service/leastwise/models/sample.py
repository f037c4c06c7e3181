"""A bounded sample of the training rows, for plots. It holds at most one of their features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.record import Recorded, RecordReader


@dataclass(frozen=True)
class Sample(Recorded):
    """Some rows' targets, beside their fitted values."""

    actual: Floats
    fitted: Floats
    weights: Floats | None = None
    # Where just one feature varies: its term, its values, and the terms of one whole row.
    term: int | None = None
    x: Floats | None = None
    row: Floats | None = None

    @classmethod
    def of(cls, rows: Rows, fitted: Floats, design: Design) -> Self:
        if np.count_nonzero(rows.x[-1] != rows.x[0]) > 1 + len(design.derived):
            return cls(rows.y, fitted, rows.weights)
        varying = (rows.x != rows.x[0]).any(axis=0)
        varying[list(design.derived)] = False
        term = int(varying.argmax())
        is_curve = varying.sum() == 1 and term not in design.levels and not design.keys
        if not (is_curve and np.isfinite(rows.x).all()):
            return cls(rows.y, fitted, rows.weights)
        return cls(rows.y, fitted, rows.weights, term, rows.x[:, term].copy(), rows.x[0].copy())

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        actual = stored.floats("actual", None)
        stored.require(count := len(actual), "actual")
        fitted = stored.floats("fitted", count)
        weights = stored.positive("weights", count) if stored.has("weights") else None
        if not stored.has("term"):
            return cls(actual, fitted, weights)
        term, x = stored.count("term", n_terms), stored.floats("x", count)
        return cls(actual, fitted, weights, term, x, stored.floats("row", n_terms))
