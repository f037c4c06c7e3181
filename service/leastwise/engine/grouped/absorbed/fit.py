"""A finished least-squares fit with an effect for each level of some columns.

Those columns come last in its rows, as codes. A level that it never saw gets the average effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.arrays import BLOCK_CELLS, Floats, codes_of, spans
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, Estimates, ExactInference, Keyed
from leastwise.engine.grouped.absorbed.effects import AbsorbedFactor, variance_of_effects
from leastwise.engine.inference.covariance import Covariance, t_quantile
from leastwise.engine.inference.whitening import cooks_distance
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.method import Fit, Method
from leastwise.engine.predictor.nodes import Dot, LevelEffect, Predictor, Sum
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description

# Variances are in units of the noise's, so even an exact fit needs some.
_LEAST_NOISE = 1e-150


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
        """Compute the part of each row's leverage that comes from the effects, for HC3."""
        self._require_leverages("covariance")
        return rows.w * self._variance(rows.x, replace(self._classic, meat=0.0), 1.0)

    def _require_leverages(self, option: str) -> None:
        if self.factors[0].roots is None:
            raise InvalidRequest(
                f"`{option}` needs each row's leverage, and the absorbed columns have too many "
                f"levels for that. Leave `{option}` out; `cluster` also allows for unequal "
                "variances.",
                errors=[([option], "needs exact leverages")],
                fixes=[Fix(option)],
            )

    def _variance(self, x: Floats, of_slopes: Covariance, noise: float) -> Floats:
        """Add the variance of the slopes' part, on demeaned terms, to that of the effects' sum."""
        terms, variance = len(self.mean), np.zeros(len(x))
        width = x.shape[1] + (0 if (roots := self.factors[0].roots) is None else roots.shape[1])
        for span in spans(len(x), max(256, BLOCK_CELLS // width)):
            codes, within = codes_of(x[span, terms:].T), x[span, :terms] - self.mean
            for factor, own in zip(self.factors, codes, strict=True):
                within -= factor.term_effects[own]
            of_effects = variance_of_effects(self.factors, codes, self.weight, self._noise)
            variance[span] = of_slopes.variances(within @ of_slopes.root[1:]) + noise * of_effects
        return variance

    def diagnostics(self, rows: Rows) -> Columns:
        self._require_leverages("diagnostics")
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

    def describe(self) -> Description:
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
        robust = None
        if stored.has("covariance"):
            robust = Covariance.restore(stored.part("covariance"), terms)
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
            robust,
        )
