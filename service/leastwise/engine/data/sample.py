"""A seeded sample of a dataset, for work that cannot afford all of its rows."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset, sample_positions, split_positions
from leastwise.engine.data.rows import Rows, concatenate

MOST_ROWS, _MOST_CELLS, _LEAST_ROWS = 25_000, 3_000_000, 5_000
_MOST_REFITTED_ROWS, _MOST_REFITTED_CELLS = 100_000, 5_000_000


@dataclass(frozen=True)
class RowSample:
    """A table's rows in memory, or a sample of them that is the same in every view."""

    data: Dataset
    extremes: Floats  # the least and the greatest target of all the rows
    notes: list[Note]

    @classmethod
    def of(cls, data: Dataset, most: int | None = None) -> "RowSample":
        """Draw it once for all that ask. By default it has as many rows as a search can afford."""
        features = len(set(data.design.owners or data.names))
        most = most or int(np.clip(_MOST_CELLS // features, _LEAST_ROWS, MOST_ROWS))
        most = min(most, data.count)
        if ("sample", most) not in data.derived:
            reserve(32.0 * most * (len(data.names) + 2), "Resampling the rows")
            positions = split_positions(sample_positions(data.count, most), data.counts)
            pieces, leasts, greatests = zip(*data.map(_taken, positions), strict=True)
            message = (
                f"Errors were measured on a seeded sample of {most:,} of the {data.count:,} rows."
            )
            data.derived["sample", most] = cls(
                data.like(concatenate(pieces)),
                np.array([min(leasts), max(greatests)]),
                [Note(code="sampled", message=message)] if most < data.count else [],
            )
        return data.derived["sample", most]


def most_refitted(data: Dataset) -> int:
    """Count the rows that a study can afford to refit its lines on many times."""
    terms = len(data.names)
    return max(min(_MOST_REFITTED_ROWS, _MOST_REFITTED_CELLS // terms), min(4 * terms, _LEAST_ROWS))


def _taken(rows: Rows, positions: Indices) -> tuple[Rows, float, float]:
    sample = rows if len(positions) == len(rows) else rows.take(positions)
    return sample, float(rows.y.min()), float(rows.y.max())
