"""Rank methods by nested cross-validation (Varma and Simon 2006).

Each outer fold tunes every candidate afresh on its training rows alone, so a method with more to
tune gains nothing from having seen the rows that score it. All are scored on the same rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.errors import Busy, LeastwiseError, LimitExceeded, Note, SingularMatrix
from leastwise.core.work import Stopped, limits
from leastwise.engine.arrays import EPSILON, Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.imputation import refilled_fold
from leastwise.engine.method import Method, Tuned
from leastwise.engine.metrics import Residuals
from leastwise.engine.options import CrossValidation
from leastwise.engine.resampling.assignment import assign, leaves_one_row_out
from leastwise.engine.resampling.splits import RowSample, Splits, asks_for_folds

_INNER_FOLDS = 5
# Larger tables are scored on a sample. The winner is still tuned and fitted on every row.
_MOST_ROWS = 100_000
_ROUNDING = (100 * EPSILON) ** 2  # of a squared error, over the target's mean square

# The same rows, in the view that a method takes.
View = Callable[[Method], Dataset]


@dataclass(eq=False)
class Standing:
    method: Method
    tuned: Tuned | None = None  # on all the rows
    held_out: Floats | None = None  # each tested row's prediction
    cv_mse: float = np.nan
    cv_se: float = np.nan
    correlation: float | None = None
    error: LeastwiseError | None = None

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        try:
            yield
        except (Stopped, Busy):
            raise
        except LeastwiseError as error:
            self.error = error


class Contest:
    """The rows on which candidates are scored, and what is left of the budget.

    The rows are sampled and split in the view of `first`, and that serves every view.
    """

    def __init__(
        self, view: View, first: Method, options: CrossValidation, most: int | None
    ) -> None:
        self._view, self._options, self._spent = view, options, 0.0
        sample = RowSample.of(view(first), most)
        self.notes, self._size = sample.notes, sample.data.count
        self._by_row = leaves_one_row_out(options, sample.data)
        self.splits = (
            Splits.one_row_each(self._size) if self._by_row else Splits.of(sample.data, options)
        )
        self._rows = sample.data.rows
        self.tested = self._rows.take(self.splits.tested)

    def _sample(self, method: Method) -> Dataset:
        return RowSample.of(self._view(method), self._size).data

    def admit(self, standings: Sequence[Standing]) -> None:
        """Share the budget out, cheapest first. The cheapest always runs."""
        costs = {}
        for standing in standings:
            with standing.failing_alone():
                if self._by_row and not standing.method.needs_cross_validation:
                    standing.held_out = standing.method.predict_left_out(
                        self._sample(standing.method)
                    )
                costs[standing] = self._cost(standing)
        for standing, cost in sorted(costs.items(), key=lambda item: item[1]):
            most = limits().max_compare_operations if self._spent else limits().max_operations
            if self._spent + cost <= most:
                self._spent += cost
                continue
            standing.error = LimitExceeded(
                f"Skipped: scoring it would take about {cost:.1e} operations, more than is left "
                "of LEASTWISE_MAX_COMPARE_OPERATIONS. Compare fewer candidates, or use fewer "
                "folds or rows."
            )

    def _cost(self, standing: Standing) -> float:
        method, data = standing.method, self._view(standing.method)
        terms, tuned = len(data.names), method.needs_cross_validation
        folds = data.count if self._options.folds == "loo" else min(self._options.folds, data.count)
        final = method.operations_with_folds(data.count, terms, folds * tuned)
        if standing.held_out is not None:
            return final
        inner = method.operations_with_folds(self._size, terms, _INNER_FOLDS * tuned)
        queries = len(self.tested) * method.query_operations(self._size, terms)
        return final + len(self.splits.tests) * inner + queries

    def tune(self, standing: Standing, *, intervals: bool = True) -> None:
        """On all the rows."""
        method, options = standing.method, self._options
        is_wanted = method.needs_cross_validation or options.split == "time"
        with standing.failing_alone():
            if not standing.error:
                validation = options if is_wanted else None
                standing.tuned = method.fit(self._view(method), validation, intervals=intervals)

    def score(self, standings: Sequence[Standing]) -> None:
        for standing in standings:
            with standing.failing_alone():
                if not standing.error and standing.held_out is None and not self._by_row:
                    data = self._view(standing.method)
                    standing.held_out = standing.method.predict_splits(
                        data, self.splits, self._options
                    )
        for expanded in (True, False):
            waiting = [s for s in standings if not s.error and s.held_out is None]
            if waiting := [s for s in waiting if s.method.expands_terms == expanded]:
                self._refit(waiting)
        rows = self.tested
        for standing in standings:
            if standing.held_out is not None and not standing.error:
                errors = self.splits.errors(rows, standing.held_out[:, None])
                standing.cv_mse, standing.cv_se = (float(error[0]) for error in errors)
                residuals = Residuals.of(standing.held_out, rows.y, rows.w)
                standing.correlation = residuals.metrics(centred=True).correlation

    def _refit(self, standings: Sequence[Standing]) -> None:
        """Tune on each fold's training rows alone, and predict its held-out ones."""
        sample = self._sample(standings[0].method)
        if self._by_row:
            assign(sample, self._options)  # which refuses too many folds
        inner = self._options.model_copy(update={"folds": _INNER_FOLDS})
        predictions = np.full((len(standings), sample.count), np.nan)
        for fold, test in self.splits.tests.items():
            training, refill = refilled_fold(self.splits.training(sample, fold))
            x = refill.columns(sample.rows.x[test]) if refill else sample.rows.x[test]
            for standing, held_out in zip(standings, predictions, strict=True):
                with standing.failing_alone():
                    if not standing.error:
                        validation = inner if standing.method.needs_cross_validation else None
                        fit = standing.method.fit(training, validation).fit
                        held_out[test] = fit.predict_held_out(x)
                        if not np.isfinite(held_out[test]).all():
                            raise SingularMatrix(
                                "Some held-out rows have no fit. Try a simpler model."
                            )
        for standing, held_out in zip(standings, predictions, strict=True):
            standing.held_out = held_out[self.splits.tested]

    def mse_of_mean(self) -> float:
        """The held-out error of predicting each fold's training mean."""
        rows, splits = self._rows, self.splits
        targets = replace(rows, x=rows.x[:, :0])
        trainings = (
            splits.assignment.training_rows(targets, splits.segments, f) for f in splits.tests
        )
        means = [np.average(training.y, weights=training.w) for training in trainings]
        guesses = np.repeat(means, [len(test) for test in splits.tests.values()])
        return float(splits.errors(self.tested, guesses[:, None])[0][0])

    def ranked(self, standings: Sequence[Standing]) -> list[Standing]:
        """Best first; then those that failed or were skipped.

        Rounding must not put a method ahead of an earlier one that gives the same model.
        """
        exact = _ROUNDING * np.average(self.tested.y**2, weights=self.tested.w)
        return sorted(
            standings, key=lambda s: np.inf if s.error else float(f"{max(s.cv_mse, exact):.9e}")
        )


def compare(
    methods: Sequence[Method], view: View, options: CrossValidation
) -> tuple[list[Standing], list[Note]]:
    """Score every candidate on every fold, and tune each on all the rows."""
    standings = [Standing(method) for method in methods]
    if not asks_for_folds(options):
        options = options.model_copy(update={"folds": options.folds})
    first = first_with_a_view(standings, view)
    contest = Contest(view, first, options, view(first).most_resampled(_MOST_ROWS))
    contest.admit(standings)
    for standing in standings:
        contest.tune(standing, intervals=False)
    contest.score(standings)
    return contest.ranked(standings), contest.notes


def first_with_a_view(standings: Sequence[Standing], view: View) -> Method:
    """A table may have no column that one of the views can use."""
    for standing in standings[:-1]:
        with standing.failing_alone():
            view(standing.method)
            return standing.method
    return standings[-1].method
