"""Is a model still good? Its error on new rows beside that at the fit, its coverage, and drift."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from leastwise.core.errors import InvalidRequest, Note, listed
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns
from leastwise.engine.metrics import Metrics
from leastwise.features.flags import Flags
from leastwise.models import intervals
from leastwise.models.elapsed import Elapsed
from leastwise.models.model import Model

_USUAL_LEVEL = 0.9
# Of each batch, for drift, and for the coverage of an interval that was not asked for.
_MOST_ROWS = 10_000
# Worth a note: this many times the held-out RMSE, or coverage this far under the level.
_NOTABLE_RATIO, _NOTABLE_SHORTFALL = 1.25, 0.05
_FALSE_ALARMS = 0.002
# Found at a model's first evaluation, and kept for as long as the model is in memory.
_ELAPSED: WeakKeyDictionary[Model, Elapsed | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class Checkup:
    """Counts of new rows, which add up over batches."""

    covered: int
    bounded: int
    bins: Floats | None
    tally: Floats | None  # for `Elapsed`

    def __add__(self, other: "Checkup") -> "Checkup":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if one is None else one + another for one, another in pairs]
        return Checkup(*sums)


def checked_level(model: Model, asked: float | None) -> float | None:
    """Return the level whose coverage is measured, or None if the model has no interval."""
    with suppress(InvalidRequest):
        if asked is None:
            intervals.choose_method(model, _USUAL_LEVEL)
        return asked or _USUAL_LEVEL
    return None


def check(
    model: Model, level: float | None, rows: Rows, columns: Columns, flags: Flags | None
) -> Checkup:
    """Count one batch. `columns` holds its predictions, and any interval that was asked for."""
    sampled = sample_positions(len(rows), _MOST_ROWS)
    sample = rows.take(sampled)
    bins = model.distribution.count(sample.x) if model.distribution else None
    tally = elapsed.tally(sample.x) if (elapsed := _elapsed(model)) else None
    if level is None:
        return Checkup(0, 0, bins, tally)
    if "lower" not in columns:
        rows, method = sample, intervals.choose_method(model, level)[0]
        predictions = columns["predictions"][sampled]
        flags = None if flags is None else flags[sampled]
        columns = intervals.bounds(model, level, method, rows.x, rows.weights, predictions, flags)
    covered = (columns["lower"] <= rows.y) & (rows.y <= columns["upper"])
    return Checkup(int(covered.sum()), len(rows), bins, tally)


def _elapsed(model: Model) -> Elapsed | None:
    if model.distribution and model not in _ELAPSED:
        time = model.report.params.get("time")
        _ELAPSED[model] = Elapsed.of(model.blueprint, model.distribution, time)
    return _ELAPSED.get(model)


def _drift(model: Model, checkup: Checkup) -> dict[str, float] | None:
    if model.distribution is None or (bins := checkup.bins) is None:
        return None
    if checkup.tally is not None and (elapsed := _elapsed(model)):
        bins = elapsed.discounted(bins, checkup.tally)
    return model.distribution.drifted(bins, model.blueprint.design)


def verdict(
    model: Model, checkup: Checkup, level: float | None, metrics: Metrics, count: int
) -> tuple[dict[str, Any], list[Note]]:
    """Return the fields of `schemas.Evaluation`, and a note for each that is bad news."""
    held_out_rmse = model.held_out_rmse
    ratio = metrics.rmse / held_out_rmse if held_out_rmse and metrics.rmse is not None else None
    coverage = checkup.covered / checkup.bounded if checkup.bounded else None
    drift = _drift(model, checkup)

    notes = []
    if ratio and _has_grown(ratio, count, model.report.n_rows):
        message = (
            f"The RMSE of these rows is {ratio:.3g} times that of held-out rows at the fit. "
            "Update the model with recent rows, or fit it again."
        )
        notes.append(Note(code="error_grew", message=message))
    if level and coverage is not None and _falls_short(checkup, level):
        message = f"The {100 * level:g}% interval covered only {coverage:.0%} of these rows."
        notes.append(Note(code="coverage_low", message=message))
    if drift:
        message = f"These rows differ from the training rows in {listed(list(drift))}."
        notes.append(Note(code="drift", message=message))
    fields = {
        "held_out_rmse": held_out_rmse,
        "rmse_ratio": ratio,
        "interval": level,
        "coverage": coverage,
        "drift": None if drift is None else [{"feature": k, "index": v} for k, v in drift.items()],
    }
    return fields, notes


def _has_grown(ratio: float, count: int, n_training: int) -> bool:
    chance = scipy.special.fdtrc(count, n_training, np.float64(ratio) ** 2)
    return ratio > _NOTABLE_RATIO and bool(chance < _FALSE_ALARMS)


def _falls_short(checkup: Checkup, level: float) -> bool:
    least = max(level - _NOTABLE_SHORTFALL, 0)
    return bool(scipy.special.bdtr(checkup.covered, checkup.bounded, least) < _FALSE_ALARMS)
