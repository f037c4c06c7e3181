"""Training and test rows for methods that must be refitted from the rows themselves.

Unless folds are asked for, only as many are tested as a sound estimate needs: on a large table,
one. With `split=time` those are the last, which are the most like the future.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset, sample_positions, sampling_notes, split_positions
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.options import CrossValidation
from leastwise.engine.resampling.assignment import Assignment, assign

# Larger tables are split on a sample.
MOST_ROWS, _MOST_CELLS, _LEAST_SAMPLE = 25_000, 3_000_000, 5_000
ONE_FOLD_FROM = 4_000  # rows
_ENOUGH_TESTED, _ONE_FOLD_SHARE = 800, 1 / 8
_FEW_ROWS, _FOLDS_OF_FEW, _FOLDS = 100, 10, 5
_LEAST_FORWARD_FOLDS = 2


def asks_for_folds(options: CrossValidation) -> bool:
    return not options.model_fields_set.isdisjoint({"folds", "seed"})


@dataclass(frozen=True)
class RowSample:
    """A table's rows, or a seeded sample of them, and its least target."""

    data: Dataset
    least_target: float
    notes: list[Note]

    @classmethod
    def of(cls, data: Dataset, most: int | None = None) -> "RowSample":
        most = most or int(np.clip(_MOST_CELLS // len(data.names), _LEAST_SAMPLE, MOST_ROWS))
        most = min(most, data.count)
        if ("sample", most) not in data.derived:
            positions = sample_positions(data.count, most)
            reserve(32.0 * len(positions) * (len(data.names) + 2), "Resampling the rows")
            pieces, leasts = zip(
                *data.map(_taken, split_positions(positions, data.counts)), strict=True
            )
            notes = sampling_notes(most, data.count)
            data.derived["sample", most] = cls(data.like(concatenate(pieces)), min(leasts), notes)
        return data.derived["sample", most]


def _taken(rows: Rows, positions: Indices) -> tuple[Rows, float]:
    return rows if len(positions) == len(rows) else rows.take(positions), float(rows.y.min())


@dataclass(frozen=True, eq=False)
class Splits:
    """Positions in the sample. They serve any view of the same rows."""

    assignment: Assignment
    segments: Indices
    tests: dict[int, Indices]  # by fold, for those that are tested
    ahead: Floats | None = None  # for each tested row, the time since its fold's training rows

    @classmethod
    def of(cls, sample: Dataset, options: CrossValidation) -> "Splits":
        """Made once for all that are fitted to `sample`."""
        key = ("splits", asks_for_folds(options), options.model_dump_json(exclude={"rule"}))
        if key not in sample.derived:
            sample.derived[key] = cls._made(sample, options)
        return sample.derived[key]

    @classmethod
    def one_row_each(cls, count: int) -> "Splits":
        rows = np.arange(count)
        return cls(Assignment(count, rows), rows, dict(enumerate(rows[:, None])))

    @classmethod
    def _made(cls, sample: Dataset, options: CrossValidation) -> "Splits":
        rows, forward, every = sample.rows, options.split == "time", asks_for_folds(options)
        if not every:
            options = options.model_copy(update={"folds": _usual_folds(len(rows), forward=forward)})
        assignment = assign(sample, options)
        segments = assignment.segments(rows, 0)
        sizes = np.bincount(segments, minlength=assignment.folds)[: assignment.folds]
        order = np.flatnonzero(sizes)[:: -1 if forward else 1]
        if not every:
            enough = int(np.cumsum(sizes[order]).searchsorted(0.9 * _ENOUGH_TESTED)) + 1
            order = order[: max(enough, _LEAST_FORWARD_FOLDS * forward)]
        tests = {fold: np.flatnonzero(segments == fold) for fold in order.tolist()}
        ahead = assignment.ahead(rows.take(np.concatenate(list(tests.values()))))
        return cls(assignment, segments, tests, ahead)

    @cached_property
    def tested(self) -> Indices:
        return np.concatenate(list(self.tests.values()))

    def training(self, sample: Dataset, fold: int) -> Dataset:
        rows = self.assignment.training_rows(sample.rows, self.segments, fold)
        return sample.like(rows, is_fold=True)

    def errors(self, rows: Rows, predictions: Floats) -> tuple[Floats, Floats]:
        """For tested rows × models: each model's mean squared error, and its standard error.

        With too few folds to show the spread, that is taken from the rows instead.
        """
        unit = float(np.abs(rows.y - rows.y[0]).max()) or 1.0  # so that no square overflows
        squares, weights = ((rows.y[:, None] - predictions) / unit) ** 2, rows.w
        if len(self.tests) == self.assignment.folds > 1:
            starts = np.cumsum([0, *map(len, self.tests.values())])[:-1]
            totals = np.add.reduceat(weights, starts)
            squares = np.add.reduceat(squares * weights[:, None], starts) / totals[:, None]
            weights = totals
        mean = np.average(squares, axis=0, weights=weights)
        spread = np.average((squares - mean) ** 2, axis=0, weights=weights)
        return mean * unit**2, np.sqrt(spread / max(len(weights) - 1, 1)) * unit**2


def _usual_folds(rows: int, *, forward: bool) -> int:
    if rows < ONE_FOLD_FROM or forward:
        return _FOLDS_OF_FEW if rows < _FEW_ROWS and not forward else _FOLDS
    return int(rows / max(_ENOUGH_TESTED, _ONE_FOLD_SHARE * rows))
