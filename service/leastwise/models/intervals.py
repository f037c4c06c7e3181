"""Prediction intervals for a new observation."""

import math
from contextlib import suppress

from leastwise.engine.arrays import Floats
from leastwise.errors import InvalidRequest, counted
from leastwise.models.model import Model


def require_level(model: Model, level: float) -> None:
    """Refuse a level that the model's rows cannot support."""
    if model.method.has_exact_intervals:
        model.fit.require_exact_interval()
    elif model.calibration is None:
        raise InvalidRequest(
            "An updated model has no held-out residuals to calibrate intervals on. "
            "Fit on all the rows to get them."
        )
    elif model.calibration.rank(level) > len(model.calibration.scores):
        needed, most = math.ceil(level / (1 - level) - 1e-9), model.method.held_out_rows
        raise InvalidRequest(
            f"interval={level} needs {counted(needed, 'held-out row')}, and this model has "
            f"{len(model.calibration.scores):,}. Ask for a lower level"
            + (", or fit on more rows." if needed <= most else ".")
        )


def usual_level(model: Model) -> float | None:
    """95%, or less where the rows are too few for that."""
    for level in (0.95, 0.8):
        with suppress(InvalidRequest):
            require_level(model, level)
            return level
    return None


def bounds(
    model: Model, level: float, x: Floats, weights: Floats | None, predictions: Floats
) -> dict[str, Floats]:
    """Exact t intervals for least squares; otherwise cross-conformal ones (Vovk 2015)."""
    precision = 1.0 if weights is None else weights
    if model.method.has_exact_intervals:
        return model.fit.exact_interval(x, precision, level)
    assert model.calibration is not None
    return model.calibration.bounds(precision, predictions, level)
