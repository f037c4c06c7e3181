"""How well predictions match their targets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from leastwise.engine.arrays import EPSILON, Floats, Indices, defined
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, is_constant
from leastwise.engine.response.family import GAUSSIAN, Family

_LIKE_TARGET = np.array([1.0, 0.0, 1.0])  # of predictions, residuals and targets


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
    """The weighted moments of predictions, residuals and targets, in that order.

    They add up over batches (Chan, Golub and LeVeque 1983). As in a `Summary`, an origin amid the
    rows keeps the digits of targets that are far from zero.
    """

    count: int
    weight: float
    origin: Floats
    offset: Floats  # the means less the origin
    products: Floats  # 3 × 3, about the means
    absolute: float = np.nan  # Σw·|r|
    loss: float = np.nan  # of a family

    @classmethod
    def of(
        cls, predictions: Floats, y: Floats, weights: Floats | None, family: Family = GAUSSIAN
    ) -> Self:
        w = np.ones(len(y)) if weights is None else weights
        columns = np.array([predictions, y - predictions, y])
        weight, absolute = len(y) if weights is None else w.sum(), np.abs(columns[1]) @ w
        origin = columns[:, 0 if weights is None else w.argmax()].copy()
        columns -= origin[:, None]
        offset = columns @ w / weight
        columns -= offset[:, None]
        products = np.vecdot((columns if weights is None else columns * w)[:, None], columns)
        loss = np.nan if family == GAUSSIAN else _losses(family, y, predictions) @ w
        return cls(len(y), float(weight), origin, offset, products, float(absolute), float(loss))

    @classmethod
    def from_summary(cls, line: LinearFits, summary: Summary) -> Self:
        """Derive all but the absolute errors from the summary of the rows."""
        residuals, y = line.residual_factor(summary)[:, 0], summary.factor[:, -1]
        columns, origin = np.array([y - residuals, residuals, y]), summary.origin[-1] * _LIKE_TARGET
        offset, centred = columns[:, 0] / summary.factor[0, 0], columns[:, 1:]
        return cls(summary.count, summary.weight, origin, offset, centred @ centred.T)

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def __add__(self, other: "Residuals") -> "Residuals":
        return self._pooled(other, 1) if self.weight >= other.weight else other._pooled(self, 1)

    def __sub__(self, other: "Residuals") -> "Residuals":
        return self._pooled(other, -1)

    def _pooled(self, other: "Residuals", sign: int) -> "Residuals":
        weight = self.weight + sign * other.weight
        share = np.divide(sign * other.weight, weight)
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        return Residuals(
            self.count + sign * other.count,
            weight,
            self.origin,
            self.offset + share * gap,
            self.products + sign * other.products + self.weight * share * np.outer(gap, gap),
            self.absolute + sign * other.absolute,
            self.loss + sign * other.loss,
        )

    def metrics(
        self, *, centred: bool, exact_rss: float | None = None, share: float = 1
    ) -> Metrics:
        """Compute the metrics. `share` is the part of all the weight that these rows sample."""
        squares = self.products.diagonal()
        _, rss, total = squares + self.weight * self.mean**2
        predicted, _, spread = np.sqrt(squares)
        if spread <= INPUT_ROUNDING / 2 * total**0.5:
            spread = np.float64(np.nan)
        # From a summary, predictions are a difference, and so have the rounding of its two sides.
        if predicted <= 8 * EPSILON * (rss**0.5 + total**0.5) + 1e-11 * spread:
            predicted = np.float64(np.nan)
        rss = rss if exact_rss is None else np.float64(exact_rss)
        return Metrics(
            rss=defined(rss / share),
            correlation=defined(min(max(self.products[0, 2] / spread / predicted, -1.0), 1.0)),
            r2=defined(1 - rss / (spread**2 if centred else total)),
            rmse=defined((rss / self.weight) ** 0.5),
            mae=defined(self.absolute / self.weight),
            deviance=defined(self.loss / share),
        )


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
