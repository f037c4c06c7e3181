"""How well predictions match their targets."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from leastwise.engine.arrays import EPSILON, Floats, Indices, defined, norm
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary, merge, summarise_pair
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, is_constant
from leastwise.engine.response.family import GAUSSIAN, Family


class Metrics(BaseModel):
    """The errors of predictions, weighted where the rows are. An undefined statistic is null."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rss: float | None = Field(description="The residual sum of squares, Σw·r².")
    correlation: float | None = Field(description="Pearson's, of predictions with targets.")
    r2: float | None = Field(description="Centred with an intercept or a constant term.")
    rmse: float | None = Field(description="√(RSS / Σw).")
    mae: float | None = Field(description="Σw·|r| / Σw.")
    deviance: float | None = Field(
        None,
        description="With a `family`: its deviance, or for `huber` and `quantile` the summed loss.",
        exclude_if=lambda value: value is None,
    )


@dataclass(frozen=True)
class Residuals:
    """A mergeable summary of residuals beside their targets, with Σw·|r| and a family's loss."""

    summary: Summary
    absolute: float
    loss: float = np.nan

    @classmethod
    def of(
        cls, predictions: Floats, y: Floats, weights: Floats | None, family: Family = GAUSSIAN
    ) -> "Residuals":
        residuals = y - predictions
        summary = summarise_pair(residuals, y, weights)
        np.abs(residuals, out=residuals)
        if family == GAUSSIAN:
            return cls(summary, _total(residuals, weights))
        return cls(
            summary, _total(residuals, weights), _total(_losses(family, y, predictions), weights)
        )

    @classmethod
    def from_summary(cls, line: LinearFits, summary: Summary) -> "Residuals":
        """Derive all but the absolute errors from the summary of the rows."""
        factor = summary.factor
        columns = np.column_stack([factor[:, 0], line.residual_factor(summary), factor[:, -1]])
        origin = np.array([0.0, summary.origin[-1]])
        return cls(replace(summary, origin=origin, factor=columns, bits=np.zeros(2)), np.nan)

    def __add__(self, other: "Residuals") -> "Residuals":
        summary = merge([self.summary, other.summary])
        return Residuals(summary, self.absolute + other.absolute, self.loss + other.loss)

    def metrics(
        self, *, centred: bool, exact_rss: float | None = None, share: float = 1
    ) -> Metrics:
        """Compute the metrics. `share` is the part of all the weight that these rows sample."""
        summary = self.summary
        rss = summary.raw_norms[0] ** 2 if exact_rss is None else np.float64(exact_rss)
        spread = np.nan if is_constant(summary)[1] else summary.centred_norms[1]
        target = summary.centred[:, 1]
        predicted = target - summary.centred[:, 0]
        predicted_spread = norm(predicted)
        # Predictions are known here as a difference, so only to the rounding of its two sides.
        if predicted_spread <= 8 * EPSILON * summary.raw_norms.sum() + 1e-11 * spread:
            predicted_spread = np.float64(np.nan)
        correlation = (target / spread) @ predicted / predicted_spread
        return Metrics(
            rss=defined(rss / share),
            correlation=defined(min(max(correlation, -1.0), 1.0)),
            r2=defined(1 - rss / (spread if centred else summary.raw_norms[1]) ** 2),
            rmse=defined(np.sqrt(rss / summary.weight)),
            mae=defined(self.absolute / summary.weight),
            deviance=defined(self.loss / share),
        )


def _total(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values @ weights)


def _losses(family: Family, y: Floats, predictions: Floats) -> Floats:
    """Compute each row's loss, which a target outside the family's domain does not have."""
    return np.where(family.admits(y), family.loss(y, predictions), np.nan)


def metrics_by_level(
    predictions: Floats, rows: Rows, codes: Indices, levels: int, family: Family, *, centred: bool
) -> Floats:
    """Compute levels × the fields of `Metrics`, over rows with a prediction. NaN is undefined.

    The Gaussian family has no column for the deviance.
    """
    if not (known := np.isfinite(predictions)).all():
        predictions, codes = predictions[known], codes[known]
        rows = rows.take(np.flatnonzero(known))

    def total(values: Floats) -> Floats:
        weighted = values if rows.weights is None else values * rows.weights
        return np.bincount(codes, weighted, levels).astype(float)

    weight, residuals = np.bincount(codes, rows.weights, levels), rows.y - predictions
    rss, mean = total(residuals**2), total(rows.y) / weight
    targets = rows.y - mean[codes]
    predicted = predictions - (total(predictions) / weight)[codes]
    rounding = weight * (INPUT_ROUNDING * mean) ** 2
    spread, of_predicted = (
        np.where((squares := total(own**2)) > rounding, squares, np.nan)
        for own in (targets, predicted)
    )
    correlation = np.clip(
        total(targets * predicted) / np.sqrt(spread) / np.sqrt(of_predicted), -1, 1
    )
    r2 = 1 - rss / (spread if centred else total(rows.y**2))
    mae = total(np.abs(residuals)) / weight
    deviance = [] if family == GAUSSIAN else [total(_losses(family, rows.y, predictions))]
    return np.column_stack([rss, correlation, r2, np.sqrt(rss / weight), mae, *deviance])


def has_constant(summary: Summary, *, intercept: bool) -> bool:
    """Tell whether the model has a level of its own, so that R² is measured from the mean."""
    return intercept or bool((is_constant(summary) & (summary.raw_norms > 0))[:-1].any())
