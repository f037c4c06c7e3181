"""Any fit, held within the values that its target can take."""

from dataclasses import dataclass, replace
from typing import Self, cast

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import KnownResiduals, Limited
from leastwise.engine.method import F, Facet, Method, Tuned, held_at_limits, record_fit, restore_fit
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.limits import UNLIMITED, Domain
from leastwise.engine.results import ModelForm
from leastwise.engine.tuning.wrapped import WrappedFit


def limited(tuned: Tuned, data: Dataset, earlier: "LimitedFit | None" = None) -> Tuned:
    """Hold a fit within the natural limits of these rows' targets, and of any earlier rows'."""
    sample = RowSample.of(data)
    domain = Domain.natural(sample.extremes)
    if data.design.offset is not None:  # a longer exposure may give more than any target so far
        domain = Domain(domain.least)
    domain = domain | earlier.allowed if earlier else domain
    if domain == UNLIMITED:
        return tuned
    binds = bool(earlier and earlier.binds)
    if tuned.fit.facet(KnownResiduals) and not binds:
        fitted = tuned.fit.predict(sample.data.rows.x)
        binds = bool((domain(fitted) != fitted).any())
    held_out = tuned.held_out
    held_out = held_out and replace(held_out, predictions=domain(held_out.predictions))
    return replace(tuned, fit=LimitedFit(tuned.fit, domain, binds), held_out=held_out)


@dataclass(frozen=True)
class LimitedFit(Limited, WrappedFit):
    """A fit whose predictions stop at the ends of a domain."""

    kind = "limited"

    allowed: Domain
    binds: bool  # whether a training row is held at an end

    @property
    def function(self) -> Domain:
        return self.allowed

    @property
    def changes_residuals(self) -> bool:
        return self.binds

    @cached_property
    def form(self) -> ModelForm:
        return replace(self.inner.form, domain=self.allowed)

    def facet(self, kind: Facet[F]) -> F | None:
        return cast(F, self) if kind is Limited else super().facet(kind)

    def is_held(self, x: Floats, predictions: Floats) -> Mask:
        held = (predictions <= self.allowed.least) | (predictions >= self.allowed.most)
        inner = held_at_limits(self.inner, x, predictions)
        return held if inner is None else held | inner

    def update(self, data: Dataset) -> Tuned:
        return limited(self.inner.update(data), data, self)

    def record(self) -> Record:
        return {"inner": record_fit(self.inner), "binds": self.binds} | vars(self.allowed)

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        inner, least = restore_fit(stored.part("inner"), method, design), stored.number("least")
        return cls(inner, Domain(least, stored.number("most", least)), stored.flag("binds"))
