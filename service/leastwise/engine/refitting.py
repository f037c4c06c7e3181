"""Held-out rows of a fit that each fold must make afresh: with absorbed effects, or instruments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData, Note, SingularMatrix
from leastwise.core.work import MICROSECOND, afford, passing_memory
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.links import Link
from leastwise.engine.results import HeldOut
from leastwise.engine.tuning.transformed import in_own_units, response_of

_HELD_OUT_ROWS = 4_000
# What a fold's fit costs, in operations at the speed of dense arithmetic.
_OPERATIONS_A_CELL, _OVERHEAD = 1_000, 2_000 * MICROSECOND
_NO_FOLDS = Note(
    code="folds_unfitted",
    message="No fold trains on more rows than it has effects and terms, so none was tested. "
    "Intervals assume that new rows are like the training rows.",
)

# Fits a fold's training rows, or gives None if they leave no degrees of freedom.
FoldFitter = Callable[[Dataset], Fit | None]


def with_held_out(
    tuned: Tuned, data: Dataset, link: Link, plan: FoldPlan | None, fit_fold: FoldFitter
) -> Tuned:
    """Add held-out rows, and answer in the target's own units. `data` is on the link's scale."""
    if plan is None:
        held_out = tuned.fit.hold_out(data.sample(_HELD_OUT_ROWS))
        return in_own_units(link, replace(tuned, held_out=held_out), data)
    splits = Splits.of(data, plan.in_full())
    each = _OPERATIONS_A_CELL * data.count * len(data.names) + _OVERHEAD
    afford(len(splits.tests) * each, "Cross-validation", "Use fewer folds.")
    predictions, variances = splits.cross_predict(data, partial(_predict, fit_fold)).T
    plan = plan.in_full().as_made(splits.assignment.folds)
    if not len(known := np.flatnonzero(~np.isnan(predictions))):
        return replace(
            with_held_out(tuned, data, link, None, fit_fold), plan=plan, notes=[_NO_FOLDS]
        )

    every = HeldOut(data.rows.take(splits.tested), predictions, variances, splits.ahead).take(known)
    held_out = every.take(sample_positions(len(known), _HELD_OUT_ROWS))
    tuned = in_own_units(link, replace(tuned, held_out=held_out), data)
    fitted = np.unique(splits.segments[splits.tested[known]])
    splits = replace(splits, tests={f: own for f, own in splits.tests.items() if f in fitted})
    tested = replace(every.rows, y=link.inverse(every.rows.y))
    mse, error = splits.errors(tested, response_of(tuned.fit).mean(every.predictions)[:, None])
    return replace(tuned, plan=plan, own_error=(mse[0], error[0]))


def _predict(fit_fold: FoldFitter, training: Dataset, test: Rows) -> Floats:
    """Compute each test row's prediction and its variance, or NaN if the fold determines no fit.

    That is usual for the first fold in time, which may hold just one row of each level.
    """
    with passing_memory(), suppress(InvalidData, SingularMatrix):
        if fit := fit_fold(training):
            return np.column_stack([fit.predict(test.x), fit.variance(test.x)])
    return np.full((len(test), 2), np.nan)
