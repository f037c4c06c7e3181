"""Fitted linear models, one for each value of a tuning parameter."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, column_norms, spans
from leastwise.engine.data.dataset import Part
from leastwise.engine.data.summary import Summary
from leastwise.engine.record import Recorded, RecordReader
from leastwise.engine.trial import Trial


@dataclass(frozen=True)
class LinearFits(Recorded):
    """Lines along a path, of which line i predicts at_origin[i] + (x − origin)·coefficients[i].

    Only the columns `terms` have coefficients; the rest are zero. The origin is non-zero for
    columns far from zero, where adding the intercept to x·b would cancel digits.
    """

    terms: Indices
    scales: Floats
    origin: Floats
    coefficients: Floats
    at_origin: Floats
    intercepts: Floats

    stored_as: ClassVar = {"at_origin": "levels"}

    def only(self, index: int) -> Self:
        """Take one of the lines."""
        if len(self.at_origin) == 1:
            return self
        own = self.coefficients[[index]], self.at_origin[[index]], self.intercepts[[index]]
        return type(self)(self.terms, self.scales, self.origin, *own)

    def dense(self, n_terms: int, *, scaled: bool = False) -> Floats:
        """Spread the coefficients over a column for every term."""
        full = np.zeros((len(self.at_origin), n_terms))
        full[:, self.terms] = self.coefficients * (self.scales if scaled else 1.0)
        return full

    def predict(self, x: Floats) -> Floats:
        """Predict each row by each model, as rows × models."""
        if x.size > 4 * BLOCK_CELLS and len(x) > 1:
            if x.shape[1] < 4 * len(self.terms) < 4 * x.shape[1] and not self._shifted:
                return self._with_every_term(x.shape[1]).predict(x)
            size = (4 if self._shifted or len(self.terms) < x.shape[1] else 32) * BLOCK_CELLS
            pieces = spans(len(x), size // x.shape[1])
            return np.concatenate(parallel(lambda span: self._predict(x[span]), pieces))
        return self._predict(x)

    def _with_every_term(self, n_terms: int) -> "LinearFits":
        """Pad with zeros, as multiplying by them is quicker than picking out other columns."""
        terms, scales, origin = np.arange(n_terms), np.ones(n_terms), np.zeros(n_terms)
        return LinearFits(
            terms, scales, origin, self.dense(n_terms), self.at_origin, self.intercepts
        )

    def _predict(self, x: Floats) -> Floats:
        if len(self.terms) < x.shape[1]:
            x = x[:, self.terms]
        if self._shifted:
            x = x - self.origin
        predictions = x @ self.coefficients.T
        predictions += self.at_origin[None]  # for one row, that spares broadcasting
        return predictions

    @cached_property
    def _shifted(self) -> bool:
        return bool(np.count_nonzero(self.origin))

    def residual_factor(self, summary: Summary) -> Floats:
        """Compute the column that each model's residuals would add to the summary's factor."""
        factor = summary.factor
        terms = slice(-1) if len(self.terms) == summary.n_terms else self.terms
        residuals: Floats = factor[:, -1:] - factor[:, 1:][:, terms] @ self.coefficients.T
        shift = self.coefficients @ (summary.origin[terms] - self.origin)
        residuals[0] += factor[0, 0] * (summary.origin[-1] - (self.at_origin + shift))
        return residuals

    def digits(self, summary: Summary) -> int:
        """Count the digits of the target's spread that survive the rounding of a prediction."""
        shifts = (summary.mean[self.terms] - self.origin) * np.sqrt(summary.weight)
        sizes = np.abs(self.coefficients[0]) @ np.hypot(summary.centred_norms[self.terms], shifts)
        spread = summary.centred_norms[-1] or summary.raw_norms[-1]
        return int(min(max(-np.log10(EPSILON * sizes / spread), 0), 16)) if sizes and spread else 16

    def rss(self, part: Part) -> Floats:
        return column_norms(self.residual_factor(part.summary)) ** 2

    def test(self, part: Part) -> Trial:
        sample, rss, weight = part.rows(), self.rss(part), part.summary.weight
        if len(sample) < len(self.terms):  # then the predictions are the smaller thing to keep
            predictions = self.predict(sample.x)
            return Trial(rss, weight, sample, lambda index: predictions[:, index])
        return Trial(rss, weight, sample, lambda index: self.only(index).predict(sample.x)[:, 0])

    @classmethod
    def restore(cls, stored: RecordReader, models: int, n_terms: int) -> Self:
        """Rebuild the lines of a record. A path may hold NaN for one that could not be solved."""
        terms = stored.indices("terms", None, below=n_terms)
        stored.require((np.diff(terms) > 0).all(), "terms")
        return cls(
            terms,
            stored.positive("scales", len(terms)),
            stored.floats("origin", len(terms)),
            stored.floats("coefficients", models, len(terms), finite=False),
            stored.floats("levels", models, finite=False),
            stored.floats("intercepts", models, finite=False),
        )
