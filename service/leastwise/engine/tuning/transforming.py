"""Tune a method on a transform of the target, and choose the transform by held-out error."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.method import Refit, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import (
    Link,
    possible_links,
)
from leastwise.engine.response.response import Response, choose_response
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.transformed import in_own_units, transformed
from leastwise.engine.tuning.tune import tune

_ROWS_TO_CORRECT_A_REFIT = 400


def tune_transformed(method: GridMethod, link: Link, data: Dataset, plan: FoldPlan | None) -> Tuned:
    on_scale = transformed(data, link)
    holds_out = plan is not None or not method.has_exact_intervals
    inner = tune(method, on_scale, plan, intervals=holds_out, even_nested=True)
    return in_own_units(link, inner, on_scale)


def choose_transform(method: GridMethod, data: Dataset, plan: FoldPlan) -> Tuned:
    """Tune on each scale that the targets allow, with the same folds, and choose among them."""
    extremes = np.concatenate(list(data.map(_extremes)))
    plain = tune(method.with_options(transform="none"), data, plan, even_nested=True)
    if plain.held_out is None:
        return plain
    rows, tuned, predictions = plain.held_out.rows, [plain], [plain.held_out.predictions]
    for link in possible_links(extremes)[1:]:
        other = tune_transformed(method.with_options(transform=link.name), link, data, plan)
        if other.held_out and len(other.held_out.rows) == len(rows):
            tuned.append(other)
            predictions.append(other.held_out.predictions)
    return tuned[choose_response(predictions, rows.y, rows.w)]


def _extremes(rows: Rows) -> Floats:
    return np.array([rows.y.min(), rows.y.max()])


def refits_in_own_units(
    link: Link, refits: Sequence[Refit], resamples: Sequence[Dataset]
) -> list[Refit]:
    """Correct each refit to the target's own units, by its errors on some of its own rows."""
    converted = []
    for refit, resample in zip(refits, resamples, strict=True):
        rows = resample.sample(_ROWS_TO_CORRECT_A_REFIT)
        fitted = refit.predict(rows.x)
        responses = [Response.learn(link, z, rows.y, rows.w) for z in fitted.T]
        train_mse = rows.w @ (rows.y[:, None] - _means(responses, fitted)) ** 2 / rows.w.sum()
        converted.append(Refit(partial(_predict, refit, responses), train_mse, refit.coefficients))
    return converted


def _means(responses: Sequence[Response], fitted: Floats) -> Floats:
    return np.column_stack([response(z) for response, z in zip(responses, fitted.T, strict=True)])


def _predict(refit: Refit, responses: Sequence[Response], x: Floats) -> Floats:
    return _means(responses, refit.predict(x))
