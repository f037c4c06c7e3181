"""Training and test rows for methods that must be refitted from the rows themselves.

With `folds=auto`, only as many folds are tested as a sound estimate needs: on a large table, one.
With `split=time` those are the last, which are the most like the future.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.progress import steps
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.imputation import refilled_fold
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.assignment import Assignment, assign
from leastwise.engine.resampling.errors import pooled_errors
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN, Family

ONE_FOLD_FROM = 4_000  # rows
_ENOUGH_TESTED, _ONE_FOLD_SHARE = 800, 1 / 8
_FEW_ROWS, _FOLDS_OF_FEW, _FOLDS = 100, 10, 5
_LEAST_FORWARD_FOLDS = 2


@dataclass(frozen=True, eq=False)
class Splits:
    """The folds of a plan, as positions in a sample. They serve any view of the same rows."""

    assignment: Assignment
    segments: Indices
    tests: dict[int, Indices]  # by fold, for those that are tested
    ahead: Floats | None = None  # for each tested row, the time since its fold's training rows

    @classmethod
    def of(cls, sample: Dataset, plan: FoldPlan) -> "Splits":
        """Make them once for all that are fitted to `sample`."""
        key = ("splits", plan.folds, plan.seed, plan.split, plan.copies)
        if key not in sample.derived:
            sample.derived[key] = cls._made(sample, plan)
        return sample.derived[key]

    @classmethod
    def one_row_each(cls, count: int) -> "Splits":
        rows = np.arange(count)
        return cls(Assignment(count, rows), rows, dict(enumerate(rows[:, None])))

    @classmethod
    def _made(cls, sample: Dataset, plan: FoldPlan) -> "Splits":
        rows, forward, is_sparing = sample.rows, plan.looks_forward, plan.folds == "auto"
        if is_sparing:
            plan = plan.with_folds(_sparing_folds(len(rows), forward=forward))
        assignment = assign(sample, plan)
        segments = assignment.segments(rows, 0)
        sizes = np.bincount(segments, minlength=assignment.folds)[: assignment.folds]
        order = np.flatnonzero(sizes)[:: -1 if forward else 1]
        if is_sparing:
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

    def cross_predict(self, sample: Dataset, answer: Callable[[Dataset, Rows], Floats]) -> Floats:
        """Join `answer(training, test)` of every tested fold, along its first axis.

        That axis has an entry for each test row. Gaps are filled from the training rows alone.
        """
        found = []
        for fold, positions in steps(self.tests.items(), 0.8):
            checkpoint()
            training, refill = refilled_fold(self.training(sample, fold))
            test = sample.rows.take(positions)
            found.append(answer(training, refill.rows(test) if refill else test))
        return np.concatenate(found)

    def errors(
        self, rows: Rows, predictions: Floats, family: Family = GAUSSIAN
    ) -> tuple[Floats, Floats]:
        """Compute each model's mean loss and its standard error, from rows × models.

        With too few folds to show the spread, that is taken from the rows instead.
        """
        y, weights = rows.y[:, None], rows.w
        family = family.scaled_to(rows.y - predictions[:, predictions.shape[1] // 2], weights)
        losses = family.loss(y, predictions)
        if len(self.tests) == self.assignment.folds > 1:
            starts = np.cumsum([0, *map(len, self.tests.values())])[:-1]
            shares, weights = weights[:, None], np.add.reduceat(weights, starts)
            losses = np.add.reduceat(losses * shares, starts) / weights[:, None]
        return pooled_errors(losses, weights)


def _sparing_folds(rows: int, *, forward: bool) -> int:
    if rows < ONE_FOLD_FROM or forward:
        return _FOLDS_OF_FEW if rows < _FEW_ROWS and not forward else _FOLDS
    return int(rows / max(_ENOUGH_TESTED, _ONE_FOLD_SHARE * rows))
