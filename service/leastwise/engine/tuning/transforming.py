"""Tune a method on a transform of the target, and choose the transform by held-out error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.method import Refit, Tuned
from leastwise.engine.options import CrossValidation
from leastwise.engine.response.transform import BackTransform, Transform, possible_transforms
from leastwise.engine.results import HeldOut
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.transformed import TransformedFit, learn_back, transformed
from leastwise.engine.tuning.tune import tune

# A stronger transform must lower the error by this many standard errors of the difference.
_MARGIN = 0.5
_ROWS_TO_CORRECT_A_REFIT = 400


def tune_transformed(
    method: GridMethod, transform: Transform, data: Dataset, validation: CrossValidation | None
) -> Tuned:
    on_scale = transformed(data, transform)
    holds_out = validation is not None or not method.has_exact_intervals
    inner = tune(method, on_scale, validation, intervals=holds_out, even_nested=True)
    back, held_out = learn_back(transform, inner, on_scale)
    errors = _squared_errors(held_out)
    errors = errors[np.isfinite(errors)]
    errors = errors if inner.folds and len(errors) else np.full(1, np.nan)
    own_error = float(errors.mean()), float(errors.std() / np.sqrt(len(errors) - 1))
    return replace(
        inner, fit=TransformedFit(inner.fit, back), held_out=held_out, own_error=own_error
    )


def choose_transform(method: GridMethod, data: Dataset, validation: CrossValidation) -> Tuned:
    """The mildest transform that no stronger one clearly beats, in the target's own units."""
    best = tune(method.with_options(transform="none"), data, validation, even_nested=True)
    for transform in possible_transforms(min(data.map(_least_target)))[1:]:
        other = tune_transformed(
            method.with_options(transform=transform), transform, data, validation
        )
        if _beats(other.held_out, best.held_out):
            best = other
    return best


def _least_target(rows: Rows) -> float:
    return float(rows.y.min())


def _squared_errors(held_out: HeldOut) -> Floats:
    rows = held_out.rows
    return rows.w / rows.w.mean() * (rows.y - held_out.predictions) ** 2


def _beats(challenger: HeldOut | None, holder: HeldOut | None) -> bool:
    """Both hold the same rows, which were dealt to the same folds."""
    if challenger is None or holder is None or len(challenger.rows) != len(holder.rows):
        return False
    gains = _squared_errors(holder) - _squared_errors(challenger)
    gains = gains[~np.isnan(gains)]
    return len(gains) > 0 and bool(gains.mean() > _MARGIN * gains.std() / np.sqrt(len(gains)))


def refits_in_own_units(
    transform: Transform, refits: Sequence[Refit], resamples: Sequence[Dataset]
) -> list[Refit]:
    """Each refit is corrected by its errors on some of its own rows."""
    converted = []
    for refit, resample in zip(refits, resamples, strict=True):
        rows = resample.sample(_ROWS_TO_CORRECT_A_REFIT)
        fitted = refit.predict(rows.x)
        backs = [BackTransform.learn(transform, z, rows.y, rows.w) for z in fitted.T]
        train_mse = rows.w @ (rows.y[:, None] - _means(backs, fitted)) ** 2 / rows.w.sum()
        converted.append(Refit(partial(_predict, refit, backs), train_mse, refit.coefficients))
    return converted


def _means(backs: Sequence[BackTransform], fitted: Floats) -> Floats:
    return np.column_stack([back.mean(z) for back, z in zip(backs, fitted.T, strict=True)])


def _predict(refit: Refit, backs: Sequence[BackTransform], x: Floats) -> Floats:
    return _means(backs, refit.predict(x))
