"""Cross-validation of a fit with absorbed effects. A level that a fold lacks is unseen there."""

import numpy as np

from leastwise.core.work import MICROSECOND, afford, checkpoint, passing_memory
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.grouped.absorbed.absorbing import absorb
from leastwise.engine.options import CrossValidation
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.results import HeldOut

# What absorbing costs, in operations at the speed of dense arithmetic.
_OPERATIONS_A_CELL, _OVERHEAD = 1_000, 2_000 * MICROSECOND


def hold_out_folds(data: Dataset, options: CrossValidation) -> tuple[Splits, HeldOut]:
    """Every tested row, fold by fold."""
    splits = Splits.of(data, options.model_copy(update={"folds": options.folds}))
    each = _OPERATIONS_A_CELL * data.count * len(data.names) + _OVERHEAD
    afford(len(splits.tests) * each, "Cross-validation", "Use fewer folds.")
    predictions, variances = [], []
    for fold, test in splits.tests.items():
        checkpoint()
        with passing_memory():
            fit = absorb(splits.training(data, fold), drops_terms=True).fit
        x = data.rows.take(test).x
        predictions.append(fit.predict(x))
        variances.append(fit.variance(x))
    tested = data.rows.take(splits.tested)
    return splits, HeldOut(
        tested, np.concatenate(predictions), np.concatenate(variances), splits.ahead
    )
