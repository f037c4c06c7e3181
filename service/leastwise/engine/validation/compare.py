"""Rank methods by nested cross-validation (Varma and Simon 2006).

Each outer fold tunes every candidate afresh on its training rows alone, so a method with more to
tune gains nothing from having seen the rows that score it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.imputation import refilled_fold
from leastwise.engine.linalg.problem import rounding_rss
from leastwise.engine.method import Method, Tuned
from leastwise.engine.metrics import Residuals
from leastwise.engine.options import CrossValidation
from leastwise.engine.validation.folds import Assignment, assign, leaves_one_row_out
from leastwise.engine.validation.tuning import Tally
from leastwise.errors import Busy, LeastwiseError, LimitExceeded, Note, SingularMatrix
from leastwise.work import Stopped, limits

_INNER_FOLDS = 5
# Larger tables are scored on a sample. The winner is still tuned and fitted on every row.
_MOST_ROWS = 100_000


@dataclass
class Standing:
    method: Method
    tuned: Tuned | None = None  # on all the rows
    held_out: Floats | None = None  # each row's prediction from the fold that tests it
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


def compare(
    methods: Sequence[Method], data: Dataset, options: CrossValidation
) -> tuple[list[Standing], list[Note]]:
    """The candidates, best first; then those that failed or would have cost too much."""
    sample, notes = data.bounded(_MOST_ROWS, options.seed)
    rows, whole = sample.rows, sample.part(sample.summary)
    standings = [Standing(method) for method in methods]
    for standing in standings:
        if not standing.method.needs_cross_validation and leaves_one_row_out(options, sample):
            standing.held_out = standing.method.predict_left_out(sample)
    _skip_the_costly(standings, data, sample, options)
    for standing in standings:
        with standing.failing_alone():
            if not standing.error:
                validation = (
                    options
                    if standing.method.needs_cross_validation or options.split == "time"
                    else None
                )
                standing.tuned = standing.method.fit(data, validation)

    refitted = [s for s in standings if not s.error and s.held_out is None]
    segments, n_folds = np.arange(len(rows)), len(rows)
    if refitted:
        assignment = assign(sample, options)
        segments, n_folds = assignment.segments(rows, 0), assignment.folds
        _predict_held_out(refitted, sample, assignment, segments, options)

    tested = np.flatnonzero(segments < n_folds)
    y, w, folds = rows.y[tested], rows.w[tested], segments[tested]
    for standing in standings:
        if standing.held_out is not None and not standing.error:
            tally, held_out = Tally(1, whole.summary.target_variance), standing.held_out[tested]
            rss, weights = (
                np.bincount(folds, v).astype(float) for v in (w * (y - held_out) ** 2, w)
            )
            tally.add(rss[:, None], weights)
            standing.cv_mse, standing.cv_se = (float(errors[0]) for errors in tally.errors())
            standing.correlation = Residuals.of(held_out, y, w).metrics(centred=True).correlation
    # Rounding must not put a method ahead of an earlier one that gives the same model.
    exact = rounding_rss(whole.summary) / whole.summary.weight
    standings.sort(key=lambda s: np.inf if s.error else float(f"{max(s.cv_mse, exact):.9e}"))
    return standings, notes


def _skip_the_costly(
    standings: Sequence[Standing], data: Dataset, sample: Dataset, options: CrossValidation
) -> None:
    """Share the budget out, cheapest first. The cheapest always runs."""
    terms, rows = len(data.names), sample.count
    folds = data.count if options.folds == "loo" else min(options.folds, data.count)

    def cost(standing: Standing) -> float:
        method, tuned = standing.method, standing.method.needs_cross_validation
        final = method.operations_with_folds(data.count, terms, folds * tuned)
        if standing.held_out is not None:
            return final
        inner = method.operations_with_folds(rows, terms, _INNER_FOLDS * tuned)
        return final + folds * inner + rows * method.query_operations(rows, terms)

    spent = 0.0
    for standing in sorted(standings, key=cost):
        most = limits().max_compare_operations if spent else limits().max_operations
        spent += cost(standing)
        if spent > most:
            standing.error = LimitExceeded(
                f"Skipped: scoring it would take about {cost(standing):.1e} operations, more than "
                "is left of LEASTWISE_MAX_COMPARE_OPERATIONS. Compare fewer candidates, or use "
                "fewer folds or rows."
            )


def _predict_held_out(
    standings: Sequence[Standing],
    sample: Dataset,
    assignment: Assignment,
    segments: Indices,
    options: CrossValidation,
) -> None:
    """Tune on each fold's training rows alone, and predict its held-out ones."""
    inner = options.model_copy(update={"folds": _INNER_FOLDS})
    predictions = np.full((len(standings), sample.count), np.nan)
    for fold in range(assignment.folds):
        test = np.flatnonzero(segments == fold)
        x = sample.rows.x[test]
        training = sample.like(assignment.training_rows(sample.rows, segments, fold), is_fold=True)
        training, refill = refilled_fold(training)
        x = refill.columns(x) if refill else x
        for standing, held_out in zip(standings, predictions, strict=True):
            standing.held_out = held_out
            with standing.failing_alone():
                if not standing.error:
                    validation = inner if standing.method.needs_cross_validation else None
                    fit = standing.method.fit(training, validation).fit
                    held_out[test] = fit.predict_held_out(x)
                    if not np.isfinite(held_out[test]).all():
                        raise SingularMatrix("Some held-out rows have no fit. Try a simpler model.")
