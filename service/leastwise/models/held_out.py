"""What a new model learns from held-out rows: its intervals, and whether its metrics flatter."""

from contextlib import suppress
from dataclasses import replace

from leastwise.core.errors import InvalidData, Note, SingularMatrix
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.intervals.calibration import Calibration
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.metrics import Metrics
from leastwise.engine.results import HeldOut
from leastwise.models.model import Model

# Training metrics flatter when held-out rows have this much less R², and this many times the MSE.
_FLATTERING_GAP, _FLATTERING_RATIO = 0.2, 2.0
# With fewer rows, the held-out error is too much a matter of chance to judge by.
_LEAST_ROWS = 10
# New rows that are this share of an updated model's are enough to calibrate it afresh.
_FRESH_SHARE = 0.8


def calibrate(
    tuned: Tuned, fit: Fit, data: Dataset, sample: Rows, parent: Model | None
) -> Calibration:
    """`sample` holds rows of `data`, which for an update is only the new rows."""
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
    if earlier is None or not earlier.looks_forward:
        return found
    horizon = earlier.horizon.after(sample.x) if earlier.horizon else None
    return replace(found, looks_forward=True, horizon=horizon)


def _folds_of_new_rows(tuned: Tuned, data: Dataset) -> HeldOut | None:
    with suppress(SingularMatrix, InvalidData):  # alone, the new rows may determine no fit
        return None if tuned.method.has_exact_intervals else tuned.method.fit(data, None).held_out
    return None


def flattery_note(metrics: Metrics, held_out_mse: float | None, n_rows: int) -> Note | None:
    if (
        n_rows < _LEAST_ROWS
        or held_out_mse is None
        or metrics.r2 is None
        or not metrics.rmse
        or metrics.r2 >= 1
    ):
        return None
    ratio = held_out_mse / metrics.rmse**2
    held_out_r2 = 1 - (1 - metrics.r2) * ratio
    if ratio < _FLATTERING_RATIO or min(metrics.r2, metrics.r2 - held_out_r2) < _FLATTERING_GAP:
        return None
    message = (
        f"The training metrics flatter this model: R² is {metrics.r2:.2f} on its own rows and "
        f"{held_out_r2:.2f} on held-out ones, where the RMSE is {held_out_mse**0.5:.4g}, not "
        f"{metrics.rmse:.4g}. Judge it by cv_mse. Fewer terms, more rows or method=auto may help."
    )
    return Note(code="metrics_flatter", message=message)
