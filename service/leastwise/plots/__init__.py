"""Plots of models, from the bounded sample that each keeps. matplotlib is loaded on first use."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.errors import NotFound
from leastwise.engine.facets import Forecasts
from leastwise.models.effects import has_effects, ranked, shown_of
from leastwise.models.model import Model

KINDS = ("fit", "residuals", "path", "cv", "coefficients", "effects", "forecast")
MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}


def kinds(model: Model) -> list[str]:
    """List the plots that this model has."""
    path = model.path
    has = {
        "path": path is not None and path.lines is not None and len(path.values) > 1,
        "cv": path is not None and np.isfinite(path.cv_mse).sum() > 1,
        "coefficients": model.report.coefficients is not None,
        "effects": has_effects(model) and not model.report.members,
        "forecast": model.fit.facet(Forecasts) is not None,
    }
    return [kind for kind in KINDS if has.get(kind, True)]


def of_model(model: Model, kind: str, image_format: str, *, small: bool = False) -> bytes:
    if kind not in kinds(model) or image_format not in MEDIA_TYPES:
        raise NotFound(f"This model's plots are {', '.join(kinds(model))}, as .svg or .png.")
    from leastwise.plots import canvas, coefficients, effects, fitted, forecast, tuning

    drawers: dict[str, Callable[..., None]] = {
        "fit": fitted.fit,
        "residuals": fitted.residuals,
        "path": tuning.path,
        "cv": tuning.cross_validation,
        "coefficients": coefficients.coefficients,
        "effects": effects.effects,
        "forecast": forecast.forecast,
    }
    return canvas.render(partial(drawers[kind], model), image_format, small=small)


def of_effect(model: Model, rank: int, member: str | None) -> bytes:
    """Draw one effect without a title, for a page that lays them out and names them itself."""
    from leastwise.plots import canvas, effects

    if not 0 <= rank < len(parts := ranked(shown_of(model, member))):
        raise NotFound("The model has no such effect.")
    return canvas.render(partial(effects.effect, model, parts[rank]), "svg")


def of_bias_variance(found: dict[str, Any], *, small: bool = False) -> bytes:
    from leastwise.plots import canvas, tuning

    return canvas.render(partial(tuning.bias_variance, found), "svg", small=small)
