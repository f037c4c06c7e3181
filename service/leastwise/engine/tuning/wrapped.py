"""The base of the fits that pass another fit's predictions through a function."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import KnownResiduals
from leastwise.engine.method import F, Facet, Fit
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.results import Description, HeldOut


@dataclass(frozen=True)
class WrappedFit(Fit):
    """A fit whose predictions are a rising function of an inner fit's.

    It has the inner fit's facets. A subclass implements those whose answers the function changes.
    """

    inner: Fit

    @property
    @abstractmethod
    def function(self) -> Callable[[Floats], Floats]:
        """The function from the inner fit's predictions to its own."""

    @property
    def changes_residuals(self) -> bool:
        """Whether the training rows' residuals differ from the inner fit's."""
        return True

    @cached_property
    def predictor(self) -> Predictor:
        return Linked(self.inner.predictor, self.function)

    def facet(self, kind: Facet[F]) -> F | None:
        found = self.inner.facet(kind)
        if found is None or (kind is KnownResiduals and self.changes_residuals):
            return None
        return super().facet(kind) or found

    def variance(self, x: Floats) -> Floats:
        return self.inner.variance(x)

    def hold_out(self, rows: Rows) -> HeldOut:
        found = self.inner.hold_out(rows)
        return replace(found, predictions=self.function(found.predictions))

    def finish(self, data: Dataset) -> Self:
        return replace(self, inner=self.inner.finish(data))

    def describe(self) -> Description:
        found = self.inner.describe()
        return replace(found, exact_rss=None) if self.changes_residuals else found
