"""The calibration of a new or updated model's intervals."""

from contextlib import suppress
from dataclasses import replace

from leastwise.core.errors import InvalidData, SingularMatrix
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Estimates
from leastwise.engine.intervals.calibration import Calibration
from leastwise.engine.method import Tuned
from leastwise.engine.results import HeldOut
from leastwise.models.model import Model

# New rows that are this share of an updated model's are enough to calibrate it afresh.
_FRESH_SHARE = 0.8


def calibrate(tuned: Tuned, data: Dataset, sample: Rows, parent: Model | None) -> Calibration:
    """Calibrate the intervals. `sample` has rows of `data`, in an update the new ones."""
    fit = tuned.fit
    if parent is None:
        return Calibration.of(tuned.held_out or fit.hold_out(sample), fit, data.design)
    old, new = parent.blueprint.design, data.design
    earlier = parent.calibration.moved(old, new) if parent.calibration else None
    share = data.count / (data.count + parent.report.n_rows)
    if tuned.held_out or earlier is None or share >= _FRESH_SHARE:
        held_out = tuned.held_out or _folds_of_new_rows(tuned, data) or fit.hold_out(sample)
        found = Calibration.of(held_out, fit, new)
    elif (old.names, old.levels) == (new.names, new.levels):  # the parent never saw these rows
        held_out = HeldOut(sample, parent.fit.predict(sample.x), parent.fit.variance(sample.x))
        found = earlier.updated(held_out, parent.fit, share)
    else:
        found = earlier.updated(fit.hold_out(sample), fit, share)
    if earlier is None or not (earlier.looks_forward or earlier.later):
        return found
    kept = earlier.after(sample.x)
    return replace(found, looks_forward=kept.looks_forward, horizon=kept.horizon, later=kept.later)


def _folds_of_new_rows(tuned: Tuned, data: Dataset) -> HeldOut | None:
    """Hold rows out of the new ones alone, unless leverages do that exactly."""
    with suppress(SingularMatrix, InvalidData):  # alone, the new rows may determine no fit
        return None if tuned.fit.facet(Estimates) else tuned.method.fit(data, None).held_out
    return None
