"""Any fit, held within the values that its target can take."""

from dataclasses import dataclass, field, replace
from typing import Self

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import KnownResiduals
from leastwise.engine.method import F, Facet, Fit, Method, Tuned, record_fit, restore_fit
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import Family
from leastwise.engine.response.limits import Domain
from leastwise.engine.response.links import Link
from leastwise.engine.results import Description, HeldOut


def limited(tuned: Tuned, data: Dataset, earlier: "LimitedFit | None" = None) -> Tuned:
    """Hold a fit within the natural limits of these rows' targets, and of any earlier rows'."""
    sample = RowSample.of(data)
    domain = Domain.natural(sample.extremes)
    if data.design.offset is not None:  # a longer exposure may give more than any target so far
        domain = Domain(domain.least)
    domain = domain | earlier.domain if earlier else domain
    if domain == Domain():
        return tuned
    binds = bool(earlier and earlier.binds)
    if tuned.fit.facet(KnownResiduals) and not binds:
        fitted = tuned.fit.predict(sample.data.rows.x)
        binds = bool((domain(fitted) != fitted).any())
    held_out = tuned.held_out and _within(domain, tuned.held_out)
    return replace(tuned, fit=LimitedFit(tuned.fit, domain, binds), held_out=held_out)


def _within(domain: Domain, held_out: HeldOut) -> HeldOut:
    return replace(held_out, predictions=domain(held_out.predictions))


@dataclass(frozen=True)
class LimitedFit(Fit):
    """A fit whose predictions stop at a domain's ends. Its facets are those of the inner fit."""

    kind = "limited"

    inner: Fit
    domain: Domain = field()
    binds: bool  # whether a training row is held, so that the inner fit's residuals are not its own

    @property
    def link(self) -> Link:
        return self.inner.link

    @property
    def family(self) -> Family:
        return self.inner.family

    @property
    def has_constant(self) -> bool:
        return self.inner.has_constant

    @cached_property
    def predictor(self) -> Predictor:
        return Linked(self.inner.predictor, self.domain)

    def facet(self, kind: Facet[F]) -> F | None:
        return None if kind is KnownResiduals and self.binds else self.inner.facet(kind)

    def is_held(self, x: Floats, predictions: Floats) -> Mask | None:
        held = (predictions <= self.domain.least) | (predictions >= self.domain.most)
        inner = self.inner.is_held(x, predictions)
        return held if inner is None else held | inner

    def variance(self, x: Floats) -> Floats:
        return self.inner.variance(x)

    def left_out_variance(self, rows: Rows) -> Floats:
        return self.inner.left_out_variance(rows)

    def hold_out(self, rows: Rows) -> HeldOut:
        return _within(self.domain, self.inner.hold_out(rows))

    def finish(self, data: Dataset) -> Self:
        return replace(self, inner=self.inner.finish(data))

    def describe(self, data: Dataset | None) -> Description:
        found = self.inner.describe(data)
        return replace(found, exact_rss=None) if self.binds else found

    def update(self, data: Dataset) -> Tuned:
        return limited(self.inner.update(data), data, self)

    def record(self) -> Record:
        return {"inner": record_fit(self.inner), "binds": self.binds} | vars(self.domain)

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        inner, least = restore_fit(stored.part("inner"), method, design), stored.number("least")
        return cls(inner, Domain(least, stored.number("most", least)), stored.flag("binds"))
