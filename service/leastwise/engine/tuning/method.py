"""The base of the methods that are tuned along a grid."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.method import Refit, Tuned
from leastwise.engine.options import CrossValidation
from leastwise.engine.response.transform import Transform
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.transformed import transformed
from leastwise.engine.tuning.transforming import (
    choose_transform,
    refits_in_own_units,
    tune_transformed,
)
from leastwise.engine.tuning.tune import tune


class TunedMethod(GridMethod):
    """A method whose tunable is chosen by `tuning`, on the target or a transform of it."""

    transform: Transform | Literal["auto"] = Field(
        "none",
        description="Fit this function of the target. Predictions stay means in its own units.",
        exclude_if=lambda value: value == "none",
    )

    def fit(
        self, data: Dataset, validation: CrossValidation | None, *, intervals: bool = True
    ) -> Tuned:
        if self.transform == "none":
            return tune(self, data, validation, intervals=intervals)
        if self.transform == "auto":
            return choose_transform(self, data, validation or CrossValidation())
        return tune_transformed(self, self.transform, data, validation)

    def predict_left_out(self, data: Dataset) -> Floats | None:
        return super().predict_left_out(data) if self.transform == "none" else None

    def values_to_resample(self, data: Dataset) -> tuple[Self, Floats, list[Note]]:
        if self.transform == "none":
            return super().values_to_resample(data)
        if self.transform == "auto":
            chosen = self.fit(data, None).fit.transform
            return self.with_options(transform=chosen).values_to_resample(data)
        return super().values_to_resample(transformed(data, self.transform))

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        if self.transform in ("none", "auto"):
            return super().refit_each(resamples, values)
        refits = super().refit_each([transformed(r, self.transform) for r in resamples], values)
        return refits_in_own_units(self.transform, refits, resamples)
