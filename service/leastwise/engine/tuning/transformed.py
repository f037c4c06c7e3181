"""Any fit to a transform of the target, answering in the target's own units."""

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
    F,
    Facet,
    Fit,
    Method,
    Tuned,
    facet_of,
    predict_held_out,
    record_fit,
    restore_fit,
)
from leastwise.engine.metrics import Residuals
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import Response, transform_notes
from leastwise.engine.response.smearing import Moments
from leastwise.engine.results import Description, HeldOut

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
    variance = held_out.variance
    variance = fit.left_out_variance(held_out.rows) if variance is None else variance
    # The first folds in time rest on few rows, and one wild error would set the whole correction.
    if method.is_local or (data.count < _ROWS_A_TERM * len(data.names) and held_out.ahead is None):
        rows, predictions, of_fits = held_out.rows, held_out.predictions, variance
        if inner.held_out and method.has_exact_intervals:  # a fold may be nearly singular
            predictions, of_fits = fit.hold_out(rows).predictions, fit.left_out_variance(rows)
        # A held-out error also holds the fit's own, which is no part of the target's noise.
        fitted = rows.y - (rows.y - predictions) / np.sqrt(1 + rows.w * of_fits)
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


def _moments(residuals: Residuals, without: Residuals | None = None) -> Moments:
    """Compute the moments of some rows, or of those that are not among `without`."""
    summary, origin = residuals.summary, residuals.summary.origin
    factor = summary.about(origin)
    products = factor.T @ factor
    if without:
        products -= without.summary.about(origin).T @ without.summary.about(origin)
    offset = products[0, 1:] / products[0, 0]
    covariance = products[1:, 1:] / products[0, 0] - np.outer(offset, offset)
    change = np.array([[-1.0, 1.0], [1.0, 0.0]])  # from (residual, y) to (z, residual)
    return Moments.of(change @ (origin + offset), change @ covariance @ change.T)


@dataclass(frozen=True)
class TransformedFit(ExactInference, LocalLines, Fit):
    """A fit whose coefficients, inference and diagnostics stay on the scale of a link."""

    kind = "transformed"

    inner: Fit
    response: Response

    @property
    def link(self) -> Link:
        return self.response.link

    @cached_property
    def predictor(self) -> Predictor:
        return Linked(self.inner.predictor, self.response.mean)

    def facet(self, kind: Facet[F]) -> F | None:
        """It has the inner fit's facets, and answers itself where the units matter."""
        found = None if kind is KnownResiduals else self.inner.facet(kind)
        return None if found is None else super().facet(kind) or found

    @property
    def kept_rows(self) -> Rows | None:
        rows = (local := self.inner.facet(LocalLines)) and local.kept_rows
        return replace(rows, y=self.link.inverse(rows.y)) if rows else None

    def predict_held_out(self, x: Floats) -> Floats:
        return self.response.mean(predict_held_out(self.inner, x))

    def local_coefficients(self, x: Floats) -> Columns:
        columns = facet_of(self.inner, LocalLines).local_coefficients(x)
        return columns | {"predictions": self.response.mean(columns["predictions"])}

    def variance(self, x: Floats) -> Floats:
        return self.inner.variance(x)

    def left_out_variance(self, rows: Rows) -> Floats:
        return self.inner.left_out_variance(rows)

    def hold_out(self, rows: Rows) -> HeldOut:
        found = self.inner.hold_out(_transformed_rows(self.link, rows))
        return HeldOut(rows, self.response.mean(found.predictions), found.variance)

    def diagnostics(self, rows: Rows) -> Columns:
        return facet_of(self.inner, ExactInference).diagnostics(
            replace(rows, y=self.link.forward(rows.y))
        )

    def require_exact_interval(self) -> None:
        facet_of(self.inner, ExactInference).require_exact_interval()

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        bounds = facet_of(self.inner, ExactInference).exact_interval(x, weights, level)
        return {name: self.link.inverse(values) for name, values in bounds.items()}

    def failure(self, message: str) -> LeastwiseError:
        return facet_of(self.inner, LocalLines).failure(message)

    def finish(self, data: Dataset) -> Self:
        return replace(self, inner=self.inner.finish(transformed(data, self.link)))

    def describe(self, data: Dataset | None) -> Description:
        found = self.inner.describe(transformed(data, self.link) if data else None)
        scaled = "Coefficients, inference, diagnostics and the path"
        notes = transform_notes(self.link, scaled) + found.notes
        return replace(found, exact_rss=None, notes=notes)

    def update(self, data: Dataset) -> Tuned:
        added = transformed(data, self.link)
        inner = self.inner.update(added)
        tuned = in_own_units(self.link, inner, added)
        if inner.held_out or not (known := self.inner.facet(KnownResiduals)):
            return tuned
        before, after = known.residuals(), facet_of(inner.fit, KnownResiduals).residuals()
        # Only the new rows have spoken. The line has moved, and with it the earlier residuals.
        new = Residuals.from_summary(facet_of(inner.fit, Coefficients).line, added.summary)
        earlier = self.response.sums_of(before.summary.count, before.summary.weight)
        earlier = earlier.moved(self.link, _moments(before), _moments(after, without=new))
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
