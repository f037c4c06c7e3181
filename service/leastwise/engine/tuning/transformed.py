"""Any fit to a transform of the target, answering in the target's own units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.caching import cached_property
from leastwise.core.errors import LeastwiseError
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import (
    Coefficients,
    Columns,
    ExactInference,
    KnownResiduals,
    LocalLines,
)
from leastwise.engine.method import (
    Fit,
    Method,
    Tuned,
    facet_of,
    held_out_variance,
    predict_held_out,
    record_fit,
    restore_fit,
)
from leastwise.engine.metrics import Residuals
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import Response, transform_notes
from leastwise.engine.response.smearing import Moments
from leastwise.engine.results import Description, HeldOut, ModelForm
from leastwise.engine.tuning.wrapped import WrappedFit

# The correction of the mean is learned on at most this many training rows.
_MOST_ROWS = 100_000
# With this many rows a term, training errors are as large as held-out ones, and more numerous.
_ROWS_A_TERM = 200


def _transformed_rows(link: Link, rows: Rows) -> Rows:
    link.require(rows.y)
    return replace(rows, y=link.forward(rows.y))


def transformed(data: Dataset, link: Link) -> Dataset:
    """Give the same rows with the target on the link's scale, made once for all the methods."""
    if link == IDENTITY:
        return data
    if link not in data.derived:
        batches = data.batches.then(partial(_transformed_rows, link))
        data.derived[link] = replace(
            data, batches=Batches.held(batches) if len(batches) == 1 else batches
        )
    return data.derived[link]


def in_own_units(link: Link, inner: Tuned, data: Dataset) -> Tuned:
    """Make a fit to `data`, whose target is transformed, answer in the target's own units."""
    if link == IDENTITY:
        return inner
    fit, method = inner.fit, inner.method
    held_out = inner.held_out or fit.hold_out(data.sample(method.held_out_rows))
    variance = held_out_variance(fit, held_out)
    # The first folds in time rest on few rows, and one wild error would set the whole correction.
    if method.is_local or (data.count < _ROWS_A_TERM * len(data.names) and held_out.ahead is None):
        unseen, rows = held_out, held_out.rows
        if inner.held_out and method.has_exact_intervals:  # a fold may be nearly singular
            unseen = fit.hold_out(rows)
        # A held-out error also holds the fit's own, which is no part of the target's noise.
        inflation = np.sqrt(1 + rows.w * (variance if unseen.variance is None else unseen.variance))
        fitted = rows.y - (rows.y - unseen.predictions) / inflation
    else:
        rows = data.sample(_MOST_ROWS)
        fitted = fit.predict(rows.x)
    known = np.isfinite(fitted)
    response = Response.learn(link, fitted[known], link.inverse(rows.y[known]), rows.w[known])
    own = replace(held_out.rows, y=link.inverse(held_out.rows.y))
    held_out = HeldOut(own, response.mean(held_out.predictions), variance, held_out.ahead)
    error = held_out.error() if inner.plan else (np.nan, np.nan)
    return replace(inner, fit=TransformedFit(fit, response), held_out=held_out, own_error=error)


def response_of(fit: Fit) -> Response:
    """Give the response that `in_own_units` put around a fit, which may be the identity."""
    return fit.response if isinstance(fit, TransformedFit) else Response()


def _moments(residuals: Residuals) -> Moments:
    return Moments.of(residuals.mean[:2], residuals.products[:2, :2] / residuals.weight)


@dataclass(frozen=True)
class TransformedFit(ExactInference, LocalLines, WrappedFit):
    """A fit whose coefficients, inference and diagnostics stay on the scale of a link."""

    kind = "transformed"

    response: Response

    @property
    def function(self) -> Callable[[Floats], Floats]:
        return self.response.mean

    @cached_property
    def form(self) -> ModelForm:
        return ModelForm(self.response.link)

    @property
    def kept_rows(self) -> Rows | None:
        rows = (local := self.inner.facet(LocalLines)) and local.kept_rows
        return replace(rows, y=self.form.link.inverse(rows.y)) if rows else None

    def predict_held_out(self, x: Floats) -> Floats:
        return self.response.mean(predict_held_out(self.inner, x))

    def local_coefficients(self, x: Floats) -> Columns:
        columns = facet_of(self.inner, LocalLines).local_coefficients(x)
        return columns | {"predictions": self.response.mean(columns["predictions"])}

    def hold_out(self, rows: Rows) -> HeldOut:
        return replace(super().hold_out(_transformed_rows(self.form.link, rows)), rows=rows)

    def diagnostics(self, rows: Rows) -> Columns:
        return facet_of(self.inner, ExactInference).diagnostics(
            replace(rows, y=self.form.link.forward(rows.y))
        )

    def require_exact_interval(self) -> None:
        facet_of(self.inner, ExactInference).require_exact_interval()

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        bounds = facet_of(self.inner, ExactInference).exact_interval(x, weights, level)
        return {name: self.form.link.inverse(values) for name, values in bounds.items()}

    def failure(self, message: str) -> LeastwiseError:
        return facet_of(self.inner, LocalLines).failure(message)

    def finish(self, data: Dataset) -> Self:
        return super().finish(transformed(data, self.form.link))

    def describe(self) -> Description:
        found, scaled = super().describe(), "Coefficients, inference, diagnostics and the path"
        return replace(found, notes=transform_notes(self.form.link, scaled) + found.notes)

    def update(self, data: Dataset) -> Tuned:
        added = transformed(data, self.form.link)
        inner = self.inner.update(added)
        tuned = in_own_units(self.form.link, inner, added)
        if inner.held_out or not (known := self.inner.facet(KnownResiduals)):
            return tuned
        before, after = known.residuals(), facet_of(inner.fit, KnownResiduals).residuals()
        # Only the new rows have spoken. The line has moved, and with it the earlier residuals.
        new = Residuals.from_summary(facet_of(inner.fit, Coefficients).line, added.summary)
        earlier = self.response.sums_of(before.count, before.weight)
        earlier = earlier.moved(self.form.link, _moments(before), _moments(after - new))
        assert isinstance(tuned.fit, TransformedFit)
        later = tuned.fit.response.sums_of(data.count, added.summary.weight)
        fit = TransformedFit(inner.fit, self.response.smeared(earlier + later))
        return replace(tuned, fit=fit, held_out=None)

    def record(self) -> Record:
        return {"inner": record_fit(self.inner), "back": self.response.record()}

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        inner = restore_fit(stored.part("inner"), method, design)
        return cls(inner, Response.restore(stored.part("back")))
