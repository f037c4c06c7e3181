"""Prediction intervals for a new observation."""

import math
from contextlib import suppress

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.errors import InvalidRequest, counted
from leastwise.models.model import Model


def require_level(model: Model, level: float) -> None:
    """Refuse a level that the model's rows cannot support."""
    if model.design is not None:
        if model.design.df_residual < 1 or model.report.metrics.rss is None:
            raise InvalidRequest("Intervals need more rows than coefficients. Fit on more rows.")
    elif model.held_out is None:
        raise InvalidRequest(
            "An updated model has no held-out residuals to calibrate intervals on. "
            "Fit on all the rows to get them."
        )
    elif _rank(len(model.held_out), level) > len(model.held_out):
        needed, most = math.ceil(level / (1 - level) - 1e-9), model.method.held_out_rows
        raise InvalidRequest(
            f"interval={level} needs {counted(needed, 'held-out row')}, and this model has "
            f"{len(model.held_out):,}. Ask for a lower level"
            + (", or fit on more rows." if needed <= most else ".")
        )


def usual_level(model: Model) -> float | None:
    """95%, or less where the rows are too few for that."""
    for level in (0.95, 0.8):
        with suppress(InvalidRequest):
            require_level(model, level)
            return level
    return None


def _rank(count: int, level: float) -> int:
    return max(1, math.ceil((count + 1) * level - 1e-9))


def bounds(
    model: Model, level: float, x: Floats, weights: Floats | None, predictions: Floats
) -> dict[str, Floats]:
    """Exact t intervals for least squares; otherwise cross-conformal ones (Vovk 2015)."""
    precision = 1.0 if weights is None else weights
    if model.design is not None:
        half = model.design.half_widths(x, precision, model.report.metrics.rss or 0.0, level)
    else:
        assert model.held_out is not None
        half = model.held_out[_rank(len(model.held_out), level) - 1] / np.sqrt(precision)
    return {"lower": predictions - half, "upper": predictions + half}
