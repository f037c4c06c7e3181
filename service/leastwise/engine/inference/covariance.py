"""The covariance of a fit's coefficients, from which every error, test and interval follows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self, cast, get_args

import numpy as np
import scipy

from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans
from leastwise.engine.record import Record, RecordReader

# The kinds that the option `covariance` names. `cluster` gives the other.
CovarianceOption = Literal["classic", "hc1", "hc3", "hac"]
CovarianceKind = Literal[CovarianceOption, "cluster"]

# A share of a variance that is smaller than this is rounding.
_ROUNDING_SHARE = 1e-13


@dataclass(frozen=True)
class Covariance:
    """The sandwich root·meat·rootᵀ, where root·rootᵀ = (XᵀWX)⁻¹.

    The product is never formed, as it has twice the design's ill conditioning. A linear function
    of the coefficients is handled as its direction: the same function of the rows of `root`.
    """

    kind: CovarianceKind
    origin: Floats  # a point amid the rows, so that terms far from zero keep their digits
    # A row for the fit at `origin`, then one for each term, which is 0 if it was not estimated.
    root: Floats
    meat: Floats | float  # classically σ², which stands for σ²·I; NaN where it is unknown
    df: float  # of the t and F tests; infinite for z and χ² tests
    # The projection on the directions that rest on rows whose noise cannot be estimated.
    undefined: Floats | None = None

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.meat).all())

    def directions(self) -> Floats:
        """Give the direction of the intercept, and then of each term's coefficient."""
        directions = self.root.copy()
        directions[0] -= self.origin @ self.root[1:]
        return directions

    def variances(self, directions: Floats) -> Floats:
        """Compute the variance of each row's linear function, or NaN where it has none."""
        if isinstance(self.meat, float):
            return np.vecdot(directions, directions) * self.meat
        variances = np.vecdot(directions @ self.meat, directions)
        is_rounding = variances < self._rounding * np.vecdot(directions, directions)
        return np.where(is_rounding | self.is_undefined(directions), np.nan, variances)

    @property
    def _rounding(self) -> float:
        """The variance of a unit direction under which its residuals have only cancelled."""
        return max(_ROUNDING_SHARE * float(np.max(self.meat, initial=0)), np.finfo(float).tiny)

    def without_rounding(self, noise: float) -> Self:
        """Clear a meat that is all rounding beside the residuals' variance, `noise`."""
        is_rounding = np.max(self.meat, initial=0) < _ROUNDING_SHARE * noise
        return replace(self, meat=0 * self.meat) if is_rounding else self

    def is_undefined(self, directions: Floats) -> Mask:
        if self.undefined is None:
            return np.zeros(len(directions), bool)
        share = np.vecdot(directions @ self.undefined, directions)
        return np.greater(share, _ROUNDING_SHARE * np.vecdot(directions, directions))

    def of_means(self, x: Floats) -> Floats:
        """Compute the variance of the line at each row."""
        variances = np.empty(len(x))
        for span in spans(len(x), max(256, BLOCK_CELLS // len(self.root))):
            variances[span] = self.variances((x[span] - self.origin) @ self.root[1:] + self.root[0])
        return variances

    def wald(self, directions: Floats, estimates: Floats) -> float:
        """Compute Wald's χ² for independent linear functions all being 0, or NaN if it has none."""
        if not len(estimates):
            return 0.0
        basis, triangle = np.linalg.qr(directions.T)
        white = scipy.linalg.lapack.dtrtrs(triangle, estimates, trans=1)[0]
        if isinstance(self.meat, float):
            return float(white @ white / self.meat)
        too_many = self.kind == "cluster" and len(white) > self.df
        if too_many or self.is_undefined(directions).any() or not self.is_known:
            return np.nan
        values, vectors = np.linalg.eigh(basis.T @ self.meat @ basis)
        if not values[0] > max(_ROUNDING_SHARE * values[-1], self._rounding):
            return np.nan
        return float(((white @ vectors) ** 2 / values).sum())

    def p_of_t(self, t_values: Floats) -> Floats:
        p_values: Floats = 2 * scipy.special.stdtr(self.df, -np.abs(t_values))
        return p_values

    def p_of_f(self, f: float, df: int) -> float:
        if self.df == np.inf:
            return float(scipy.special.chdtrc(df, f * df))
        return float(scipy.special.fdtrc(df, self.df, f))

    def record(self) -> Record:
        return {
            "kind": self.kind,
            "origin": self.origin,
            "root": self.root,
            "meat": np.atleast_1d(self.meat),
            "df": None if self.df == np.inf else self.df,
            "undefined": self.undefined,
        }

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        kind, root = stored.text("kind"), stored.floats("root", n_terms + 1, None)
        stored.require(kind in get_args(CovarianceKind), "kind")
        square = root.shape[1], root.shape[1]
        meat = stored.floats("meat", *((1,) if kind == "classic" else square), finite=False)
        return cls(
            cast(CovarianceKind, kind),
            stored.floats("origin", n_terms),
            root,
            float(meat[0]) if kind == "classic" else meat,
            stored.number("df", 0) if stored.has("df") else np.inf,
            stored.floats("undefined", *square) if stored.has("undefined") else None,
        )


@lru_cache(maxsize=256)
def t_quantile(df: float, level: float) -> float:
    """Compute how many standard errors a two-sided interval reaches on each side."""
    return float(-scipy.special.stdtrit(df, (1 - level) / 2))
