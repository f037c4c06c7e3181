"""The linear methods that take a family, an offset and signs."""

from collections.abc import Sequence
from typing import ClassVar

from leastwise.core.errors import Fix, InvalidRequest, Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.sample import MOST_ROWS
from leastwise.engine.linear.generalised.tuning import tune_generalised
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.options import FamilyOptions

# About how many passes over the rows one fit takes, and one path.
_PASSES, _PASSES_OF_A_PATH = 6, 25


class GeneralisedMethod(FamilyOptions, LinearMethod):
    """A linear method that goes back to its rows whenever one summary of them is not enough."""

    extras: ClassVar[Sequence[str]] = ("offset",)

    @property
    def is_generalised(self) -> bool:
        return self.is_constrained or self.objective != GAUSSIAN

    def _needs_rows(self, data: Dataset) -> bool:
        return self.is_generalised or data.design.offset is not None

    def tune_as_is(
        self, data: Dataset, plan: FoldPlan | None, *, intervals: bool, even_nested: bool = False
    ) -> Tuned:
        if not self._needs_rows(data):
            return super().tune_as_is(data, plan, intervals=intervals, even_nested=even_nested)
        return tune_generalised(self, data, plan, intervals and (even_nested or not data.is_fold))

    def predict_left_out(self, data: Dataset) -> Floats | None:
        return None if self._needs_rows(data) else super().predict_left_out(data)

    def values_to_resample(self, data: Dataset) -> tuple[Method, Floats, list[Note]]:
        if self._needs_rows(data):
            raise InvalidRequest(
                "Bias and variance split the squared error of a plain fit, so they take no family, "
                "offset or signs. Leave those out.",
                fixes=[Fix(name) for name in FamilyOptions.model_fields],
            )
        return super().values_to_resample(data)

    def operations_with_folds(self, rows: int, terms: int, folds: int) -> float:
        if self.objective == GAUSSIAN:
            return super().operations_with_folds(rows, terms, folds)
        passes = _PASSES_OF_A_PATH if self.needs_cross_validation else _PASSES
        each = 2.0 * (rows + folds * min(rows, MOST_ROWS)) * terms * min(rows, terms)
        return passes * each + _PASSES * super().operations_with_folds(rows, terms, folds)
