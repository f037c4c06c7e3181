"""The base of the methods that are tuned along a grid."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.method import Refit, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import (
    LINKS,
    Transform,
)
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

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        if self.transform == "none":
            return tune(self, data, plan, intervals=intervals)
        if self.transform == "auto":
            return choose_transform(self, data, plan or FoldPlan())
        return tune_transformed(self, LINKS[self.transform], data, plan)

    def predict_left_out(self, data: Dataset) -> Floats | None:
        return super().predict_left_out(data) if self.transform == "none" else None

    def values_to_resample(self, data: Dataset) -> tuple[Self, Floats, list[Note]]:
        if self.transform == "none":
            return super().values_to_resample(data)
        if self.transform == "auto":
            chosen = self.fit(data, None).fit.link.name
            return self.with_options(transform=chosen).values_to_resample(data)
        return super().values_to_resample(transformed(data, LINKS[self.transform]))

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        if self.transform in ("none", "auto"):
            return super().refit_each(resamples, values)
        link = LINKS[self.transform]
        refits = super().refit_each([transformed(rows, link) for rows in resamples], values)
        return refits_in_own_units(link, refits, resamples)
