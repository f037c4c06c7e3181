"""Cross-validation of a fit with absorbed effects. A level that a fold lacks is unseen there."""

import numpy as np

from leastwise.core.work import MICROSECOND, afford, passing_memory
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.grouped.absorbed.absorbing import absorb
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.results import HeldOut

# What absorbing costs, in operations at the speed of dense arithmetic.
_OPERATIONS_A_CELL, _OVERHEAD = 1_000, 2_000 * MICROSECOND


def hold_out_folds(data: Dataset, plan: FoldPlan) -> tuple[Splits, HeldOut]:
    """Every tested row, fold by fold."""
    splits = Splits.of(data, plan.in_full())
    each = _OPERATIONS_A_CELL * data.count * len(data.names) + _OVERHEAD
    afford(len(splits.tests) * each, "Cross-validation", "Use fewer folds.")

    def predict(training: Dataset, test: Rows) -> Floats:
        with passing_memory():
            fit = absorb(training, drops_terms=True).fit
        return np.column_stack([fit.predict(test.x), fit.variance(test.x)])

    predictions, variances = splits.cross_predict(data, predict).T
    return splits, HeldOut(data.rows.take(splits.tested), predictions, variances, splits.ahead)
