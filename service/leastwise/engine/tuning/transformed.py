"""Any fit to a transform of the target, answering in the target's own units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, LeastwiseError, Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.method import Columns, Fit, Method, Tuned, record_fit, restore_fit
from leastwise.engine.metrics import Residuals
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.transform import (
    BackTransform,
    Transform,
    forward,
    inverse,
    possible_transforms,
)
from leastwise.engine.results import Description, Explanation, HeldOut

# The correction of the mean is learned on at most this many training rows.
_MOST_ROWS = 100_000
# With this many rows a term, training errors are as large as held-out ones, and more numerous.
_ROWS_A_TERM = 200


def _transformed_rows(transform: Transform, rows: Rows) -> Rows:
    if transform not in possible_transforms(least := rows.y.min(initial=np.inf)):
        needed = "above 0" if transform == "log" else "of 0 or more"
        raise InvalidData(
            f"transform={transform} needs targets {needed}, and one is {least:g}. "
            "Correct the rows, or use transform=auto."
        )
    return replace(rows, y=forward(transform, rows.y))


def transformed(data: Dataset, transform: Transform) -> Dataset:
    """The same rows with the transformed target, made once for all the methods."""
    if transform not in data.derived:
        batches = data.batches.then(partial(_transformed_rows, transform))
        data.derived[transform] = replace(
            data, batches=Batches.held(batches) if len(batches) == 1 else batches
        )
    return data.derived[transform]


def learn_back(transform: Transform, inner: Tuned, data: Dataset) -> tuple[BackTransform, HeldOut]:
    """The way back from a fit to `data`, whose target is transformed, and its held-out rows."""
    fit, is_local = inner.fit, inner.method.is_local
    held_out = inner.held_out or fit.hold_out(data.sample(inner.method.held_out_rows))
    variance = held_out.variance
    variance = fit.left_out_variance(held_out.rows) if variance is None else variance
    # The first folds in time rest on few rows, and one wild error would set the whole correction.
    if is_local or (data.count < _ROWS_A_TERM * len(data.names) and held_out.ahead is None):
        rows, predictions, of_fits = held_out.rows, held_out.predictions, variance
        if inner.held_out and inner.method.has_exact_intervals:  # a fold may be nearly singular
            predictions, of_fits = fit.hold_out(rows).predictions, fit.left_out_variance(rows)
        # A held-out error also holds the fit's own, which is no part of the target's noise.
        fitted = rows.y - (rows.y - predictions) / np.sqrt(1 + rows.w * of_fits)
    else:
        rows = data.sample(_MOST_ROWS)
        fitted = fit.predict(rows.x)
    known = np.isfinite(fitted)
    y = inverse(transform, rows.y[known])
    back = BackTransform.learn(transform, fitted[known], y, rows.w[known])
    own = replace(held_out.rows, y=inverse(transform, held_out.rows.y))
    return back, HeldOut(own, back.mean(held_out.predictions), variance, held_out.ahead)


def _rescaled(back: BackTransform, learned_on: Residuals, meant_for: Residuals) -> BackTransform:
    """For residuals of another mean and variance, by the change that normal ones would need."""

    def log_correction(residuals: Residuals) -> float:
        summary = residuals.summary
        mean, variance = summary.mean[0], summary.centred_norms[0] ** 2 / summary.weight
        return float(mean + variance / 2 if back.transform == "log" else np.log(mean**2 + variance))

    factor = np.exp(log_correction(meant_for) - log_correction(learned_on))
    return replace(back, corrections=back.corrections * factor) if np.isfinite(factor) else back


@dataclass(frozen=True)
class TransformedFit(Fit):
    """Coefficients, inference and diagnostics stay on the scale of the transform."""

    kind = "transformed"

    inner: Fit
    back: BackTransform

    @property
    def transform(self) -> Transform:
        return self.back.transform

    @property
    def back_transform(self) -> BackTransform:
        return self.back

    @property
    def key_role(self) -> str | None:
        return self.inner.key_role

    @property
    def line(self) -> LinearFits | None:
        return self.inner.line

    @property
    def kept_rows(self) -> Rows | None:
        rows = self.inner.kept_rows
        return rows and replace(rows, y=inverse(self.transform, rows.y))

    @property
    def is_quick(self) -> bool:
        return self.inner.is_quick

    def predict(self, x: Floats) -> Floats:
        return self.back.mean(self.inner.predict(x))

    def predict_held_out(self, x: Floats) -> Floats:
        return self.back.mean(self.inner.predict_held_out(x))

    def local_coefficients(self, x: Floats) -> Columns:
        columns = self.inner.local_coefficients(x)
        return columns | {"predictions": self.back.mean(columns["predictions"])}

    def variance(self, x: Floats) -> Floats:
        return self.inner.variance(x)

    def left_out_variance(self, rows: Rows) -> Floats:
        return self.inner.left_out_variance(rows)

    def hold_out(self, rows: Rows) -> HeldOut:
        found = self.inner.hold_out(_transformed_rows(self.transform, rows))
        return HeldOut(rows, self.back.mean(found.predictions), found.variance)

    def explain(self, x: Floats) -> Explanation:
        return self.inner.explain(x).through(self.back.mean)

    def feature_spreads(self) -> dict[str, float]:
        return self.inner.feature_spreads()

    def diagnostics(self, rows: Rows) -> Columns:
        return self.inner.diagnostics(replace(rows, y=forward(self.transform, rows.y)))

    def require_exact_interval(self) -> None:
        self.inner.require_exact_interval()

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        bounds = self.inner.exact_interval(x, weights, level)
        return {name: inverse(self.transform, values) for name, values in bounds.items()}

    def failure(self, message: str) -> LeastwiseError:
        return self.inner.failure(message)

    def finish(self, data: Dataset) -> Self:
        return replace(self, inner=self.inner.finish(transformed(data, self.transform)))

    def describe(self, data: Dataset | None) -> Description:
        found = self.inner.describe(transformed(data, self.transform) if data else None)
        message = (
            f"The {self.transform} of the target was fitted. Coefficients, inference, diagnostics "
            "and the path are on that scale. Predictions are means in the target's own units, as "
            "are intervals, metrics and cv_mse."
        )
        notes = [Note(code="target_transformed", message=message), *found.notes]
        return replace(found, exact_rss=None, notes=notes)

    def update(self, data: Dataset) -> Tuned:
        added = transformed(data, self.transform)
        inner = self.inner.update(added)
        back, held_out = learn_back(self.transform, inner, added)
        if inner.held_out is None:  # then only the new rows have spoken
            old, new = self.back, back
            before, after = self.inner.residuals(), inner.fit.residuals()
            if before and after and inner.fit.line:
                # The line has moved, and with it the residuals of the rows that are not kept.
                own = Residuals.from_summary(inner.fit.line, added.summary)
                old, new = _rescaled(old, before, after), _rescaled(new, own, after)
            back = old.blended(new, added.summary.weight / inner.path.weight)
        fit = replace(self, inner=inner.fit, back=back)
        kept = held_out if inner.held_out else None
        return replace(inner, fit=fit, held_out=kept, own_error=(np.nan, np.nan))

    def record(self) -> Record:
        return {"inner": record_fit(self.inner), "back": self.back.record()}

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        inner = restore_fit(stored.part("inner"), method, design)
        return cls(inner, BackTransform.restore(stored.part("back")))
