"""A finished least-squares fit with an effect for each level of some columns.

Those columns come last in its rows, as codes. A level that it never saw gets the average effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from leastwise.engine.arrays import BLOCK_CELLS, Floats, codes_of, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.inference import t_quantile
from leastwise.engine.linear import LinearFits
from leastwise.engine.method import Columns, Fit, Method, Tuned
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description, Explanation, by_feature
from leastwise.errors import InvalidRequest


@dataclass(frozen=True)
class Factor:
    """One absorbed column. Each array has a last entry of 0 for a level that was never seen."""

    effects: Floats  # on the target, with a weighted mean of 0
    term_effects: Floats  # levels × terms: the same on each term
    weights: Floats  # of each level's rows

    @cached_property
    def spread(self) -> float:
        """The variance of the effects over the rows."""
        return float(self.weights @ self.effects**2 / self.weights.sum())

    def record(self) -> Record:
        return {"effects": self.effects, "term_effects": self.term_effects, "weights": self.weights}

    @classmethod
    def restore(cls, stored: RecordReader, levels: int, n_terms: int) -> Self:
        effects, weights = (stored.floats(key, levels + 1) for key in ("effects", "weights"))
        stored.require((weights >= 0).all() and weights.any() and not weights[-1], "weights")
        return cls(effects, stored.floats("term_effects", levels + 1, n_terms), weights)


@dataclass(frozen=True)
class AbsorbedFit(Fit):
    kind = "absorbed"

    design: Design
    coefficients: LinearFits  # whose intercept is the average effect
    factors: Sequence[Factor]
    mean: Floats  # of the terms
    root: Floats  # terms × estimates: times its transpose, the slopes' covariance over σ²
    weight: float
    rss: float
    df_residual: int
    description: Description = field(default_factory=Description)  # not stored

    @property
    def line(self) -> LinearFits:
        return self.coefficients

    @property
    def is_quick(self) -> bool:
        return True

    def _effects(self, x: Floats) -> list[Floats]:
        columns = enumerate(self.factors, len(self.mean))
        return [factor.effects[codes_of(x[:, column])] for column, factor in columns]

    def predict(self, x: Floats) -> Floats:
        return sum(self._effects(x), self.line.predict(x[:, : len(self.mean)]).ravel())

    def explain(self, x: Floats) -> Explanation:
        terms = len(self.mean)
        pulls = (x[:, :terms] - self.mean) * self.line.dense(terms)
        contributions = by_feature(np.column_stack([pulls, *self._effects(x)]), self.design)
        return Explanation(float(self.line.predict(self.mean[None])[0, 0]), contributions)

    @property
    def _noise(self) -> float:
        return self.rss / max(self.df_residual, 1)

    def variance(self, x: Floats) -> Floats:
        """Exact for one factor, and for several that are balanced.

        Otherwise each factor's share is taken as if it were, which is right on average over the
        training rows. An unseen level could have any of its factor's effects.
        """
        terms, variance = len(self.mean), np.full(len(x), 1 / self.weight)
        for span in spans(len(x), max(256, BLOCK_CELLS // x.shape[1])):
            within = x[span, :terms] - self.mean
            for column, factor in enumerate(self.factors, terms):
                codes = codes_of(x[span, column])
                within -= factor.term_effects[codes]
                weights, unseen = factor.weights[codes], factor.spread / (self._noise or np.inf)
                variance[span] += np.where(weights > 0, 1 / weights - 1 / self.weight, unseen)
            white = within @ self.root
            variance[span] += np.einsum("ij,ij->i", white, white)
        return variance

    def require_exact_interval(self) -> None:
        if self.df_residual < 1:
            raise InvalidRequest(
                "Intervals need more rows than coefficients and effects. Fit on more rows."
            )

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        spread = np.sqrt(self._noise * (1 / weights + self.variance(x)))
        centre, half = self.predict(x), t_quantile(self.df_residual, level) * spread
        return {"lower": centre - half, "upper": centre + half}

    def describe(self, data: Dataset | None) -> Description:
        return self.description

    def update(self, data: Dataset) -> Tuned:
        raise NotImplementedError

    def record(self) -> Record:
        return {
            "line": self.line.record(),
            "factors": [factor.record() for factor in self.factors],
            "mean": self.mean,
            "root": self.root,
            "weight": self.weight,
            "rss": self.rss,
            "df_residual": self.df_residual,
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        terms, parts = len(design.unkeyed.names), stored.parts("factors")
        stored.require(method.has_exact_intervals, "kind")
        stored.require(0 < len(parts) == len(design.keys), "factors")
        line = LinearFits.restore(stored.part("line"), 1, terms)
        stored.require(np.isfinite(line.coefficients).all() and np.isfinite(line.at_origin), "line")
        levels = zip(parts, design.keys, strict=True)
        return cls(
            design,
            line,
            [Factor.restore(part, len(labels), terms) for part, labels in levels],
            stored.floats("mean", terms),
            stored.floats("root", terms, None),
            stored.number("weight", 1e-300),
            stored.number("rss", 0),
            stored.count("df_residual"),
        )
