"""Prediction intervals for a new observation: which kind a model gives, and at which levels."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from leastwise.core.errors import Fix, InvalidRequest, Note, counted
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Columns, ExactInference, Forecasts
from leastwise.features.flags import FLAGS, Flags
from leastwise.models import guessed
from leastwise.models.model import Model

IntervalMethod = Literal["t", "calibrated"]

_GUESSED = FLAGS["missing"] | FLAGS["unseen"]


def widest(level: float | None, quantiles: Sequence[float]) -> tuple[float, str]:
    """Give the highest level that these options need, and the option that needs it."""
    needs = [(_level_ending_at(share), f"quantiles={share}") for share in quantiles]
    return max([*needs, (level, f"interval={level}")] if level else needs)


def _level_ending_at(share: float) -> float:
    return round(abs(2 * share - 1), 15)


def quantile(bounds: Callable[[float], Columns], share: float) -> Floats:
    """Read a quantile off the central interval that ends there."""
    ends = bounds(_level_ending_at(share))
    if share == 0.5:
        return (ends["lower"] + ends["upper"]) / 2
    return ends["upper" if share > 0.5 else "lower"]


def choose_method(
    model: Model, level: float, asked: IntervalMethod | None = None, option: str | None = None
) -> tuple[IntervalMethod, list[Note]]:
    """Choose the kind of interval, and refuse a level that the model's rows cannot support.

    `option` is how the user asked for the level.
    """
    calibration, option = model.calibration, option or f"interval={level}"
    if asked == "calibrated" or not (asked or model.fit.facet(ExactInference)):
        _require_calibration(model, level, option)
        return "calibrated", []
    doubted = calibration and (calibration.rejects_equal_variance or calibration.looks_forward)
    if asked or calibration is None or not doubted:
        _exact(model).require_exact_interval()
        return "t", []
    cause = "The residuals clearly reject equal variance"
    if calibration.looks_forward:
        cause = "The model was fitted to predict later times"
    if calibration.supports(level):
        message = (
            f"{cause}, so the interval is calibrated on held-out errors. "
            "Send interval_method=t for the t interval."
        )
        return "calibrated", [Note(code="interval_calibrated", message=message)]
    _exact(model).require_exact_interval()
    message = (
        f"{cause}, but too few rows were held out to calibrate {option}. This t interval "
        "may be too narrow. Ask for a lower level."
    )
    return "t", [Note(code="interval_uncalibrated", message=message)]


def _exact(model: Model) -> ExactInference:
    if (exact := model.fit.facet(ExactInference)) is None:
        raise InvalidRequest(
            "Only ols has t intervals, and not with a family, an offset or signs. Send "
            "interval_method=calibrated.",
            fixes=[Fix("interval_method", "calibrated")],
        )
    return exact


def _require_calibration(model: Model, level: float, option: str) -> None:
    if model.calibration is None:
        raise InvalidRequest(
            "This model was stored without held-out errors to calibrate intervals on. "
            "Fit or update it to get them."
        )
    if not model.calibration.supports(level):
        needed, most = math.ceil(level / (1 - level) - 1e-9), model.method.held_out_rows
        raise InvalidRequest(
            f"{option} needs {counted(needed, 'held-out row')}, and this model has "
            f"{len(model.calibration.scores):,}. Ask for a lower level"
            + (", or fit on more rows." if needed <= most else ".")
        )


def usual_level(model: Model) -> float | None:
    """Choose 95%, or less where the rows are too few for that."""
    for level in (0.95, 0.8):
        with suppress(InvalidRequest):
            choose_method(model, level)
            return level
    return None


def bounds(
    model: Model,
    level: float,
    method: IntervalMethod,
    x: Floats,
    weights: Floats | None,
    predictions: Floats,
    flags: Flags | None = None,
    *,
    looks_forward: bool = True,
) -> Columns:
    """Compute `lower` and `upper`. Rows past the last date get those of a forecast, by default."""
    precision = 1.0 if weights is None else weights
    if method == "t":
        found = _exact(model).exact_interval(x, precision, level)
    else:
        assert model.calibration is not None
        found = model.calibration.bounds(model.fit, x, precision, predictions, level)
    if looks_forward:
        _bound_later_rows(model, found, level, x, precision, predictions)
    if flags is not None and len(rows := np.flatnonzero(flags & _GUESSED)):
        guessed.widen(model, found, x, rows, level)
    return {end: model.fit.form.domain(values) for end, values in found.items()}


def _bound_later_rows(
    model: Model,
    found: Columns,
    level: float,
    x: Floats,
    weights: Floats | float,
    predictions: Floats,
) -> None:
    later = model.calibration and model.calibration.later
    if (forecasts := model.fit.facet(Forecasts)) and not model.weighted:
        for end, own in forecasts.forecast_bounds(x, predictions, level).items():
            found[end] = np.where(np.isnan(own), found[end], own)
    elif later and later.horizon and (is_later := later.horizon.drift(x) > 0).any():
        forward = later.bounds(model.fit, x, weights, predictions, level)
        for end, wider in (("lower", np.fmin), ("upper", np.fmax)):
            found[end] = np.where(is_later, wider(found[end], forward[end]), found[end])
