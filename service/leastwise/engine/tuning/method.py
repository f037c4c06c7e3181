"""The methods that are tuned along a grid, on the target or on a transform of it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import LINKS, Link, Transform, possible_links
from leastwise.engine.response.response import Response, choose_response
from leastwise.engine.results import Refit
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.transformed import in_own_units, transformed
from leastwise.engine.tuning.tune import tune

_ROWS_TO_CORRECT_A_REFIT = 400


class TunedMethod(GridMethod):
    """A method whose tunable is chosen by `tuning`, on the target or a transform of it."""

    transform: Transform | Literal["auto"] = Field(
        "none",
        description="Fit this function of the target. Predictions stay means in its own units.",
        exclude_if=lambda value: value == "none",
    )

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        if self.transform == "none":
            return self.tune_as_is(data, plan, intervals=intervals)
        if self.transform == "auto":
            return _choose_transform(self, data, plan or FoldPlan())
        return _tune_transformed(self, LINKS[self.transform], data, plan)

    def tune_as_is(
        self, data: Dataset, plan: FoldPlan | None, *, intervals: bool, even_nested: bool = False
    ) -> Tuned:
        """Tune on the targets as `data` has them."""
        return tune(self, data, plan, intervals=intervals, even_nested=even_nested)

    def predict_left_out(self, data: Dataset) -> Floats | None:
        return super().predict_left_out(data) if self.transform == "none" else None

    def values_to_resample(self, data: Dataset) -> tuple[Method, Floats, list[Note]]:
        if self.transform == "none":
            return super().values_to_resample(data)
        if self.transform == "auto":
            chosen = self.fit(data, None).fit.form.link.name
            return self.with_options(transform=chosen).values_to_resample(data)
        return super().values_to_resample(transformed(data, LINKS[self.transform]))

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        if self.transform in ("none", "auto"):
            return super().refit_each(resamples, values)
        link = LINKS[self.transform]
        refits = super().refit_each([transformed(rows, link) for rows in resamples], values)
        return [_in_own_units(link, *pair) for pair in zip(refits, resamples, strict=True)]


def _tune_transformed(
    method: TunedMethod, link: Link, data: Dataset, plan: FoldPlan | None
) -> Tuned:
    on_scale = transformed(data, link)
    holds_out = plan is not None or not method.has_exact_intervals
    inner = method.tune_as_is(on_scale, plan, intervals=holds_out, even_nested=True)
    return in_own_units(link, inner, on_scale)


def _choose_transform(method: TunedMethod, data: Dataset, plan: FoldPlan) -> Tuned:
    """Tune on each scale that the targets allow, with the same folds, and choose among them."""
    extremes = np.concatenate(list(data.map(_extremes)))
    as_is = method.with_options(transform="none")
    plain = as_is.tune_as_is(data, plan, intervals=True, even_nested=True)
    if plain.held_out is None or method.objective != GAUSSIAN or data.design.offset is not None:
        return plain
    rows, tuned, predictions = plain.held_out.rows, [plain], [plain.held_out.predictions]
    for link in possible_links(extremes)[1:]:
        other = _tune_transformed(method.with_options(transform=link.name), link, data, plan)
        if other.held_out and len(other.held_out.rows) == len(rows):
            tuned.append(other)
            predictions.append(other.held_out.predictions)
    return tuned[choose_response(predictions, rows.y, rows.w)]


def _extremes(rows: Rows) -> Floats:
    return np.array([rows.y.min(), rows.y.max()])


def _in_own_units(link: Link, refit: Refit, resample: Dataset) -> Refit:
    """Correct a refit to the target's own units, by its errors on some of its own rows."""
    rows = resample.sample(_ROWS_TO_CORRECT_A_REFIT)
    responses = [Response.learn(link, z, rows.y, rows.w) for z in refit.predict(rows.x).T]

    def predict(x: Floats) -> Floats:
        pairs = zip(responses, refit.predict(x).T, strict=True)
        return np.column_stack([response(z) for response, z in pairs])

    train_mse = rows.w @ (rows.y[:, None] - predict(rows.x)) ** 2 / rows.w.sum()
    return Refit(predict, train_mse, refit.coefficients)
