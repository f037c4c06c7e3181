"""The methods `kernel` and `blend`, which differ in how much they trust the kernel."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from leastwise.core.progress import stage
from leastwise.core.work import MICROSECOND, afford, borrowed
from leastwise.engine.additive.fit import AdditiveFit
from leastwise.engine.additive.method import Additive, AdditiveOptions
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.sample import RowSample
from leastwise.engine.kernel.fit import BlendFit, working_bytes
from leastwise.engine.kernel.metric import BATCH, MOST_COORDINATES, STEPS
from leastwise.engine.kernel.regression import MOST_CENTRES
from leastwise.engine.kernel.trial import KernelTrial
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits

_LEAST_LOSS = 1e-12
_SINGLE_PRECISION = 0.1  # the cost of an operation in a float32 product, against a usual one


class KernelMethod(AdditiveOptions):
    """A method that fits a kernel beside the additive model, whose options it takes."""

    # Whether held-out rows decide the kernel's weight. Otherwise it is 1.
    is_blend: ClassVar[bool]
    most_scored_rows = 100_000

    @property
    def additive(self) -> Additive:
        return Additive(**self.params)

    @property
    def extrapolator(self) -> Method:
        return self.additive

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        sample, own_plan = RowSample.of(data).data, plan or FoldPlan()
        splits = Splits.of(sample, own_plan)
        cost = self.operations_with_folds(data.count, len(data.names), len(splits.tests))
        afford(cost, "Cross-validation", "Use fewer folds.")
        with stage("Fitting the curves", 0.4):
            tuned = self.additive.fit(data, own_plan)
        additive = tuned.fit
        assert isinstance(additive, AdditiveFit)
        trial = self._trial(data, splits, own_plan)
        with stage("Fitting the kernel"), borrowed(working_bytes(sample.count), "The kernel"):
            predictions, kernel = trial.predictions, trial.whole(additive.model)
        # Far from the centres, the error is the additive model's, which is larger by this share.
        excess = 1 / max(trial.estimates.loss(predictions), _LEAST_LOSS) - 1
        unit = trial.weight_unit
        fit = BlendFit(self, additive, kernel, trial.mixing, unit, max(excess, 0) / unit)
        if data.is_fold:
            return replace(tuned, method=self, fit=fit)
        assert tuned.held_out is not None
        assert tuned.held_out.variance is not None
        variance = fit.widened(tuned.held_out.variance, trial.estimates.nearness)
        cv_mse, cv_se = splits.errors(tuned.held_out.rows, predictions[:, None])
        # A fold that chose no transform may go below zero.
        least = min(tuned.held_out.predictions.min(), trial.mixing.least)
        return replace(
            tuned,
            method=self,
            fit=fit.measured(sample.rows),
            path=replace(tuned.path, values=np.zeros(1), cv_mse=cv_mse, cv_se=cv_se),
            plan=plan and tuned.plan,
            held_out=replace(
                tuned.held_out, predictions=predictions.clip(least), variance=variance
            ),
        )

    def _trial(self, data: Dataset, splits: Splits, plan: FoldPlan) -> KernelTrial:
        if (key := ("kernel", self.model_dump_json(), splits)) not in data.derived:
            models = self.additive.fold_models(data, splits, plan)
            held_out = self.additive.predict_splits(data, splits, plan)
            assert held_out is not None
            data.derived[key] = KernelTrial(
                RowSample.of(data), splits, models, held_out, is_blend=self.is_blend
            )
        return data.derived[key]

    def is_promising(self, data: Dataset, splits: Splits, plan: FoldPlan) -> bool:
        """Tell whether the probe improves on the additive model, for the folds of `data` itself."""
        with borrowed(working_bytes(len(splits.segments)), "The kernel"):
            return self._trial(data, splits, plan).is_promising

    def predict_splits(self, data: Dataset, splits: Splits, plan: FoldPlan) -> Floats | None:
        if len(splits.segments) != RowSample.of(data).data.count:
            return None
        with borrowed(working_bytes(len(splits.segments)), "The kernel"):
            return self._trial(data, splits, plan).predictions

    def operations(self, rows: int, terms: int) -> float:
        learning = STEPS * (300 * MICROSECOND + 2.0 * min(rows, BATCH) ** 3)
        solving = _SINGLE_PRECISION * min(rows, MOST_CENTRES) ** 3 / 3
        return self.additive.operations(rows, terms) + learning + solving

    def query_operations(self, rows: int, terms: int) -> float:
        own = 4.0 * MOST_COORDINATES * min(rows, MOST_CENTRES)
        return self.additive.query_operations(rows, terms) + own


class Kernel(KernelMethod):
    """Kernel ridge regression under a learned distance. The model keeps averages of the rows."""

    method: Literal["kernel"] = "kernel"

    is_blend = False


class Blend(KernelMethod):
    """The additive model, with as much of a kernel as held-out rows support."""

    method: Literal["blend"] = "blend"

    is_blend = True
