"""Rank methods by nested cross-validation (Varma and Simon 2006).

Each outer fold tunes every candidate afresh on its training rows alone, so a method with more to
tune gains nothing from having seen the rows that score it. All are scored on the same rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from leastwise.core.errors import Busy, LeastwiseError, LimitExceeded, Note, SingularMatrix
from leastwise.core.progress import stage, steps
from leastwise.core.work import Stopped, limits
from leastwise.engine.arrays import EPSILON, Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.method import Method, Tuned, predict_held_out
from leastwise.engine.metrics import Residuals
from leastwise.engine.resampling.assignment import assign, leaves_one_row_out
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.family import GAUSSIAN

T = TypeVar("T")

_INNER_FOLDS = 5
_ROUNDING = (100 * EPSILON) ** 2  # of a squared error, over the target's mean square

# The same rows, in the view that a method takes.
View = Callable[[Method], Dataset]


class Skipped(LeastwiseError):
    """Why a candidate was not scored. It is shown in the comparison, and never raised."""

    code = "skipped"


@dataclass(eq=False)
class Standing:
    """A candidate's place in a comparison: its held-out predictions and error, or its failure."""

    method: Method
    tuned: Tuned | None = None  # on all the rows
    held_out: Floats | None = None  # each tested row's prediction
    cv_mse: float = np.nan
    cv_se: float = np.nan
    correlation: float | None = None
    error: LeastwiseError | None = None
    plan: FoldPlan | None = None  # with which the tuned method gives the same error again

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """Record a block's error as the candidate's own, so that the others can go on."""
        try:
            yield
        except (Stopped, Busy):
            raise
        except LeastwiseError as error:
            self.error = error


class Contest:
    """The rows on which candidates are scored, and what is left of the budget.

    The rows are sampled and split in one view, `data`, and that serves every view. Errors are the
    loss of the family that the candidates share, and otherwise squared.
    """

    def __init__(
        self, view: View, data: Dataset, plan: FoldPlan, methods: Sequence[Method]
    ) -> None:
        self.view, self.plan, self._spent = view, plan, 0.0
        families = {method.objective for method in methods}
        self.family = families.pop() if len(families) == 1 else GAUSSIAN
        sample = RowSample.of(data)
        self.notes, self._size, self._offset = sample.notes, sample.data.count, data.design.offset
        self._by_row = leaves_one_row_out(plan, sample.data)
        self.splits = (
            Splits.one_row_each(self._size) if self._by_row else Splits.of(sample.data, plan)
        )
        self._rows, self._running = sample.data.rows, set[bool]()
        self.tested = self._rows.take(self.splits.tested)

    def _sample(self, method: Method) -> Dataset:
        return RowSample.of(self.view(method), self._size).data

    def costs(self, standings: Sequence[Standing]) -> dict[Standing, float]:
        """Estimate the operations that scoring and tuning each candidate takes."""
        costs = {}
        for standing in standings:
            with standing.failing_alone():
                method = standing.method
                if self._by_row and not method.needs_cross_validation:
                    standing.held_out = method.predict_left_out(self._sample(method))
                costs[standing] = self._cost(standing)
        return costs

    def run(self, standings: Sequence[Standing]) -> None:
        """Score those of the candidates that are still in, as far as the budget goes."""
        self.admit([standing for standing in standings if not standing.error])
        self.score(standings)

    def admit(self, standings: Sequence[Standing]) -> None:
        """Share the budget out, cheapest first.

        Lines cannot stand in for curves, nor curves for lines, so the cheapest of each always runs.
        """
        for standing, cost in sorted(self.costs(standings).items(), key=lambda item: item[1]):
            is_first = standing.method.expands_terms not in self._running
            if is_first and cost <= limits().max_operations:
                self._running.add(standing.method.expands_terms)
            elif self._spent + cost <= limits().max_compare_operations:
                self._spent += cost
            else:
                standing.error = LimitExceeded(
                    f"Skipped: scoring it would take about {cost:.1e} operations, more than is "
                    "left of LEASTWISE_MAX_COMPARE_OPERATIONS. Compare fewer candidates, or use "
                    "fewer folds or rows."
                )

    def _cost(self, standing: Standing) -> float:
        """Count the fit to all the rows, and the folds' fits unless a closed form spared them."""
        method, data = standing.method, self.view(standing.method)
        terms, tuned = len(data.names), method.needs_cross_validation
        folds = self.plan.count(data.count)
        final = method.operations_with_folds(data.count, terms, folds * tuned)
        if standing.held_out is not None:
            return final
        inner = method.operations_with_folds(self._size, terms, _INNER_FOLDS * tuned)
        queries = len(self.tested) * method.query_operations(self._size, terms)
        return final + len(self.splits.tests) * inner + queries

    def tune(self, standing: Standing, *, to_keep: bool) -> None:
        """Fit on all the rows. A model to keep gets the error and intervals that its plan gives."""
        method = standing.method
        is_tested = to_keep or method.needs_cross_validation or self.plan.looks_forward
        plan = self.plan if is_tested else None
        with standing.failing_alone():
            if not (standing.error or standing.tuned):
                with stage(f"Fitting {method.method}", 0.8):
                    standing.tuned = method.fit(self.view(method), plan, intervals=to_keep)

    def reproduce(self, standing: Standing) -> None:
        """Give a tuned candidate the very error that its params will give when they are sent back.

        Those hold the defaults that were drawn from all the rows, such as a step or a transform.
        """
        assert standing.tuned is not None
        again = Standing(standing.tuned.method.with_asked(standing.method.asked))
        if again.method.params != standing.method.params:
            self.score([again])
        if again.held_out is not None and not again.error:
            standing.cv_mse, standing.cv_se = again.cv_mse, again.cv_se
            standing.correlation = again.correlation
        error = standing.cv_mse, standing.cv_se
        standing.tuned = replace(standing.tuned, plan=standing.plan, own_error=error)

    def score(self, standings: Sequence[Standing]) -> None:
        """Predict the tested rows by each candidate, and measure its error."""
        for standing in standings:
            method = standing.method
            tuned_from = method.asked if method.parameter else "auto"
            with standing.failing_alone():
                if not standing.error and standing.held_out is None and not self._by_row:
                    data = self.view(method)
                    with stage(f"Testing {method.method}", 0 if method.expands_terms else 0.3):
                        standing.held_out = method.predict_splits(data, self.splits, self.plan)
                    if standing.held_out is not None:  # its own fit measures the same error
                        tuned_from = None
            standing.plan = self.plan.model_copy(update={"tuned_from": tuned_from})
        for expanded in (True, False):
            waiting = [s for s in standings if not s.error and s.held_out is None]
            if waiting := [s for s in waiting if s.method.expands_terms == expanded]:
                names = ", ".join(dict.fromkeys(s.method.method for s in waiting))
                with stage(f"Testing {names}", 0.3):
                    self._refit(waiting)
        rows = self.tested
        for standing in standings:
            if standing.held_out is not None and not standing.error:
                errors = self.splits.errors(rows, standing.held_out[:, None], self.family)
                standing.cv_mse, standing.cv_se = (float(error[0]) for error in errors)
                residuals = Residuals.of(standing.held_out, rows.y, rows.w)
                standing.correlation = residuals.metrics(centred=True).correlation

    def _refit(self, standings: Sequence[Standing]) -> None:
        """Tune on each fold's training rows alone, and predict its held-out ones."""
        sample = self._sample(standings[0].method)
        if self._by_row:
            assign(sample, self.plan)  # which refuses too many folds
        inner = self.plan.with_folds(_INNER_FOLDS)

        def predict(training: Dataset, test: Rows) -> Floats:
            predictions = np.full((len(standings), len(test)), np.nan)
            for standing, own in zip(standings, predictions, strict=True):
                with standing.failing_alone():
                    if not standing.error:
                        plan = inner if standing.method.needs_cross_validation else None
                        own[:] = predict_held_out(standing.method.fit(training, plan).fit, test.x)
                        if not np.isfinite(own).all():
                            raise SingularMatrix(
                                "Some held-out rows have no fit. Try a simpler model."
                            )
            return predictions.T

        predictions = self.splits.cross_predict(sample, predict)
        for standing, own in zip(standings, predictions.T, strict=True):
            standing.held_out = own

    def gain(self, better: Standing, worse: Standing) -> tuple[float, float]:
        """Compute the share of one's error that the other saves, and its standard error."""
        assert better.held_out is not None
        assert worse.held_out is not None
        rows, unit = self.tested, worse.cv_mse or 1.0
        loss = self.family.scaled_to(rows.y - better.held_out, rows.w).loss
        gains = (loss(rows.y, worse.held_out) - loss(rows.y, better.held_out)) / unit
        gains *= rows.w / rows.w.mean()
        return float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))

    def error_of_constant(self) -> float:
        """Compute the held-out error of predicting each fold's best constant, with any offset."""
        family, x, offset = self.family, self._rows.x, self._offset

        def constant(training: Dataset, test: Rows) -> Floats:
            rows = training.rows
            return family.link.inverse(family.start(rows.y, rows.w, rows.x[:, 0]) + test.x)

        offsets = np.zeros((len(x), 1)) if offset is None else x[:, [offset]]
        targets = Dataset.of(replace(self._rows, x=offsets), Design(["offset"]))
        predictions = self.splits.cross_predict(targets, constant)
        return float(self.splits.errors(self.tested, predictions, family)[0][0])

    def ranked(self, standings: Sequence[Standing]) -> list[Standing]:
        """Sort the best first, and last those that failed or were skipped.

        Rounding must not put a method ahead of an earlier one that gives the same model.
        """
        exact = _ROUNDING * np.average(self.tested.y**2, weights=self.tested.w)
        exact *= self.family == GAUSSIAN
        return sorted(
            standings, key=lambda s: np.inf if s.error else float(f"{max(s.cv_mse, exact):.9e}")
        )


def compare(
    methods: Sequence[Method], view: View, plan: FoldPlan
) -> tuple[list[Standing], list[Note]]:
    """Score every candidate, and tune each on all the rows.

    With `folds=auto`, fewer rows are tested rather than any candidate skipped.
    """
    standings, data = [Standing(method) for method in methods], first_view(methods, view)
    contest, budget = Contest(view, data, plan.in_full(), methods), limits().max_compare_operations
    if plan.folds == "auto" and sum(contest.costs(standings).values()) > budget:
        contest = Contest(view, data, plan, methods)
    contest.admit(standings)
    for standing in steps(standings, 0.3):
        contest.tune(standing, to_keep=False)
    contest.score(standings)
    reproduced = set[Standing]()
    while not (best := contest.ranked(standings)[0]).error and best not in reproduced:
        contest.reproduce(best)
        reproduced.add(best)
    return contest.ranked(standings), contest.notes


def with_nested_error(tuned: Tuned, view: View, plan: FoldPlan) -> Tuned:
    """Replace a fit's held-out error by that of choosing its value from `plan.tuned_from`."""
    standing = Standing(tuned.method.with_asked(plan.tuned_from))
    Contest(view, view(standing.method), plan, [standing.method]).run([standing])
    if standing.error:
        raise standing.error
    return replace(tuned, plan=plan, own_error=(standing.cv_mse, standing.cv_se))


def first_view(methods: Sequence[Method], view: Callable[[Method], T]) -> T:
    """Give the view of the first method for which the table has a usable column."""
    for method in methods[:-1]:
        with Standing(method).failing_alone():
            return view(method)
    return view(methods[-1])
