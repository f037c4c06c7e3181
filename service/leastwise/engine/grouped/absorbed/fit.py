"""A finished least-squares fit with an effect for each level of some columns.

Those columns come last in its rows, as codes. A level that it never saw gets the average effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, codes_of, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, Estimates, ExactInference, Keyed
from leastwise.engine.grouped.absorbed.identification import NULL_TOLERANCE
from leastwise.engine.inference.covariance import Covariance, t_quantile
from leastwise.engine.inference.whitening import cooks_distance
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.method import Fit, Method
from leastwise.engine.predictor.nodes import Dot, LevelEffect, Predictor, Sum
from leastwise.engine.record import Record, Recorded, RecordReader
from leastwise.engine.results import Description

_MOST_OTHER_LEVELS, _MOST_CELLS = 400, 500_000
# An eigenvalue of S, scaled to the levels' weights, below which a direction is not determined.
_UNDETERMINED = 1e-11
# Variances are in units of the noise's, so even an exact fit needs some.
_LEAST_NOISE = 1e-150


@dataclass(frozen=True)
class AbsorbedFactor(Recorded):
    """One absorbed column. Each array has a last entry of 0 for a level that was never seen."""

    effects: Floats  # on the target, with a weighted mean of 0
    term_effects: Floats  # levels × terms: the same on each term
    weights: Floats  # of each level's rows
    roots: Floats | None  # as `level_roots`, unless the factors have too many levels
    # Where some levels are not linked: this factor's part of `NullSpace.random_vector`, and the
    # mean over each level's rows of all the factors' effects.
    null_vector: Floats | None = None
    level_means: Floats | None = None

    @cached_property
    def spread(self) -> float:
        """The variance of the effects over the rows."""
        return float(self.weights @ self.effects**2 / self.weights.sum())

    @classmethod
    def restore(cls, stored: RecordReader, levels: int, n_terms: int) -> Self:
        effects, weights = (stored.floats(key, levels + 1) for key in ("effects", "weights"))
        stored.require((weights >= 0).all() and weights.any() and not weights[-1], "weights")
        roots = stored.floats("roots", levels + 1, None) if stored.has("roots") else None
        factor = cls(effects, stored.floats("term_effects", levels + 1, n_terms), weights, roots)
        if not stored.has("null_vector"):
            return factor
        vector, means = (stored.floats(key, levels + 1) for key in ("null_vector", "level_means"))
        return replace(factor, null_vector=vector, level_means=means)


@dataclass(frozen=True)
class AbsorbedFit(Estimates, ExactInference, Keyed, Fit):
    """A line and the effects of its factors, with what their intervals need."""

    kind = "absorbed"

    design: Design
    coefficients: LinearFits  # whose intercept is the average effect
    factors: Sequence[AbsorbedFactor]
    mean: Floats  # of the terms
    root: Floats  # terms × estimates: times its transpose, the slopes' covariance over σ²
    weight: float
    rss: float
    df_residual: int
    estimated: int  # how many slopes and effects
    robust: Covariance | None = None  # of the slopes, where it is not the classic one
    description: Description = field(default_factory=Description)  # not stored

    @property
    def key_role(self) -> str:
        return "absorb"

    @property
    def line(self) -> LinearFits:
        return self.coefficients

    @cached_property
    def predictor(self) -> Predictor:
        terms, names = len(self.mean), self.design.owners or self.design.names
        columns = enumerate(self.factors, terms)
        effects = [LevelEffect(column, factor.effects, names[column]) for column, factor in columns]
        return Sum([Dot(self.line, self.mean, names[:terms]), *effects])

    @property
    def _noise(self) -> float:
        return max(self.rss / max(self.df_residual, 1), _LEAST_NOISE)

    @property
    def has_exact_leverages(self) -> bool:
        return self.factors[0].roots is not None

    @cached_property
    def _classic(self) -> Covariance:
        root, df = np.pad(self.root, ((1, 0), (0, 0))), self.df_residual
        return Covariance("classic", 0 * self.mean, root, self.rss / df if df else np.nan, df)

    @property
    def covariance(self) -> Covariance:
        return self.robust or self._classic

    def variance(self, x: Floats) -> Floats:
        return self._variance(x, replace(self._classic, meat=1.0), 1.0)

    def variance_of_mean(self, x: Floats) -> Floats:
        """Take the effects' share classically, as residuals that sum to 0 in a level hide it."""
        return self._variance(x, self.covariance, self._noise)

    def effect_leverages(self, rows: Rows) -> Floats:
        """Compute the part of each row's leverage that comes from the effects."""
        return rows.w * self._variance(rows.x, replace(self._classic, meat=0.0), 1.0)

    def _variance(self, x: Floats, of_slopes: Covariance, noise: float) -> Floats:
        terms, variance = len(self.mean), np.zeros(len(x))
        width = x.shape[1] + (0 if (roots := self.factors[0].roots) is None else roots.shape[1])
        for span in spans(len(x), max(256, BLOCK_CELLS // width)):
            codes, within = codes_of(x[span, terms:].T), x[span, :terms] - self.mean
            for factor, own in zip(self.factors, codes, strict=True):
                within -= factor.term_effects[own]
            variance[span] = of_slopes.variances(within @ of_slopes.root[1:])
            variance[span] += noise * self._variance_of_effects(codes)
        return variance

    def _variance_of_effects(self, codes: Indices) -> Floats:
        """Compute the variance of each row's sum of effects, from factors × rows of codes.

        Without `roots`, each factor's share is what it would be in a balanced panel, which is right
        on average over the training rows. An unseen level could have any of its factor's effects.
        """
        pairs = list(zip(self.factors, codes, strict=True))
        weights = np.array([factor.weights[own] for factor, own in pairs])
        unseen = np.array([[factor.spread / self._noise] for factor in self.factors])
        rough = np.where(weights > 0, 1 / weights - 1 / self.weight, unseen).sum(axis=0)
        variance = rough = rough + 1 / self.weight
        is_seen = weights.all(axis=0)
        if self.has_exact_leverages:
            white = np.sum([f.roots[own] for f, own in pairs if f.roots is not None], axis=0)
            first = np.argmax([len(factor.weights) for factor in self.factors])
            variance = np.where(is_seen, 1 / weights[first] + np.vecdot(white, white), rough)
        if not (vector := [f.null_vector[own] for f, own in pairs if f.null_vector is not None]):
            return variance
        # The gap between unlinked sets may belong to any of the factors, and effects that cancel
        # within a set leave no trace, so each level also counts as if it were unseen.
        means = [f.level_means[own] for f, own in pairs if f.level_means is not None]
        unknown = np.ptp(means, axis=0) ** 2 / self._noise + unseen.sum()
        is_unlinked = is_seen & (np.abs(np.sum(vector, axis=0)) > NULL_TOLERANCE)
        return np.where(is_unlinked, rough + unknown, variance)

    def diagnostics(self, rows: Rows) -> Columns:
        residuals, leverage = rows.y - self.predict(rows.x), rows.w * self.variance(rows.x)
        noise = self.rss / max(self.df_residual, 1)
        distance = cooks_distance(leverage, rows.w * residuals**2, self.estimated * noise)
        return {"residuals": residuals, "leverage": leverage, "cooks_distance": distance}

    def require_exact_interval(self) -> None:
        if self.df_residual < 1:
            raise InvalidRequest(
                "Intervals need more rows than coefficients and effects. Fit on more rows."
            )

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        spread = np.sqrt(self._noise * (1 / weights + self.variance(x)))
        centre, half = self.predict(x), t_quantile(self.df_residual, level) * spread
        return {"lower": centre - half, "upper": centre + half}

    def describe(self, data: Dataset | None = None) -> Description:
        return self.description

    def record(self) -> Record:
        return {
            "line": self.line.record(),
            "factors": [factor.record() for factor in self.factors],
            "mean": self.mean,
            "root": self.root,
            "weight": self.weight,
            "rss": self.rss,
            "df_residual": self.df_residual,
            "estimated": self.estimated,
            "covariance": self.robust and self.robust.record(),
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        terms, parts = len(design.unkeyed.names), stored.parts("factors")
        stored.require(method.has_exact_intervals, "kind")
        stored.require(0 < len(parts) == len(design.keys), "factors")
        line = LinearFits.restore(stored.part("line"), 1, terms)
        stored.require(np.isfinite(line.coefficients).all() and np.isfinite(line.at_origin), "line")
        levels = zip(parts, design.keys, strict=True)
        factors = [AbsorbedFactor.restore(part, len(labels), terms) for part, labels in levels]
        widths = {None if own.roots is None else own.roots.shape[1] for own in factors}
        linked = {own.null_vector is None for own in factors}
        stored.require(len(widths) == len(linked) == 1, "factors")
        return cls(
            design,
            line,
            factors,
            stored.floats("mean", terms),
            stored.floats("root", terms, None),
            stored.number("weight", 1e-300),
            stored.number("rss", 0),
            stored.count("df_residual"),
            stored.count("estimated"),
            Covariance.restore(stored.part("covariance"), terms)
            if stored.has("covariance")
            else None,
        )


def level_roots(factors: Sequence[Grouping], weights: Floats | None) -> list[Floats] | None:
    """Find vectors that give the exact variance of a sum of effects, if the levels are few enough.

    With the earliest of the largest factors eliminated, that variance is σ²·(1/weight + dᵀS⁺d) for
    a row in a level of that weight. S is the Schur complement, and d is the row's other dummies
    less their means in that level. dᵀS⁺d is the squared norm of the sum of its levels' vectors.
    """
    first = max(factors, key=lambda factor: factor.size)
    others = [factor for factor in factors if factor is not first]
    size = sum(factor.size for factor in others)
    if size > _MOST_OTHER_LEVELS or first.size * size > _MOST_CELLS:
        return None
    if not others:
        return [np.zeros((first.size + 1, 0))]

    def shared(one: Grouping, other: Grouping) -> Floats:
        cells = Grouping("", one.codes * other.size + other.codes, one.size * other.size)
        return cells.weights(weights).reshape(one.size, other.size)

    links = np.hstack([shared(first, other) for other in others])
    among = np.block([[shared(one, other) for other in others] for one in others])
    means = links / _nonzero(first.weights(weights))[:, None]
    lengths = np.sqrt(_nonzero(among.diagonal()))
    values, vectors = np.linalg.eigh((among - links.T @ means) / np.outer(lengths, lengths))
    is_real = values > _UNDETERMINED
    root = vectors[:, is_real] / np.sqrt(values[is_real]) / lengths[:, None]
    tables = iter(np.split(root, np.cumsum([other.size for other in others])))
    roots = [-means @ root if factor is first else next(tables) for factor in factors]
    return [np.pad(own, ((0, 1), (0, 0))) for own in roots]


def _nonzero(weights: Floats) -> Floats:
    return np.where(weights > 0, weights, 1.0)
