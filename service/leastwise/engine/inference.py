"""Standard errors, tests and intervals of least squares (Seber and Lee 2003, chapters 3 to 5)."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, column_norms, defined, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import is_constant
from leastwise.engine.linalg.rank import LeastSquares
from leastwise.engine.metrics import has_constant

Numbers = list[float | None]
# A row this close to leverage 1 is fitted exactly, so its residual says nothing.
FULL_LEVERAGE = 1 - 1e-10
# An estimate that takes less than this share of its variance from a row does not depend on it.
_ROUNDING_SHARE = 1e-13
_WORK_A_COLUMN = 66  # lets LAPACK work in blocks


def _optional(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Inference(BaseModel):
    """Lists follow `terms`. A term that was not estimated has estimate 0 and null for the rest."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    terms: list[str]
    estimates: Numbers
    std_errors: Numbers
    t_values: Numbers
    p_values: Numbers
    lower: Annotated[Numbers, Field(description="Of the 95% confidence interval.")]
    upper: Numbers
    vif: Annotated[Numbers, Field(description="Variance inflation factors.")]
    df_residual: int
    residual_std: float | None
    adjusted_r2: float | None
    f_statistic: float | None
    f_p_value: float | None
    aic: float | None
    bic: float | None
    condition_number: float | None = Field(description="Of the unscaled design, with its ones.")
    clusters: dict[str, int] | None = _optional("With `cluster`: how many each column has.")
    df_tests: int | None = _optional("With `cluster`: of the t and F tests, and the intervals.")
    absorbed: dict[str, int] | None = _optional("With `absorb`: how many levels each column has.")
    within_r2: float | None = _optional("With `absorb`: the R² of what the effects leave.")


@dataclass(frozen=True)
class Whitening:
    """The estimated terms, the intercept first, in coordinates where they are orthonormal."""

    fit: LeastSquares
    absorbed: int = 0  # how many effects were taken out of the rows beforehand

    @property
    def df_residual(self) -> int:
        return max(0, self.fit.problem.summary.count - len(self.to_estimates) - self.absorbed)

    def whiten(self, x: Floats) -> Floats:
        problem = self.fit.problem
        white = problem.centre(x, self.fit.columns) @ self.fit.inverse
        if problem.intercept:
            return np.column_stack([np.full(len(x), problem.summary.weight**-0.5), white])
        return white

    def variance(self, x: Floats) -> Floats:
        """Compute each fitted value's variance over σ². Times the weight, it is the leverage."""
        size = max(256, BLOCK_CELLS // x.shape[1])
        if len(x) > size:
            return np.concatenate(parallel(lambda s: self.variance(x[s]), spans(len(x), size)))
        problem = self.fit.problem
        white = problem.centre(x, self.fit.columns) @ self.fit.inverse
        return np.vecdot(white, white) + problem.intercept / problem.summary.weight

    @cached_property
    def to_estimates(self) -> Floats:
        """The matrix M with MMᵀ = (XᵀWX)⁻¹."""
        problem = self.fit.problem
        slopes = self.fit.inverse / problem.scales[self.fit.columns, None]
        if not problem.intercept:
            return slopes
        root = np.zeros((len(slopes) + 1, len(slopes) + 1))
        root[:1], root[1:, 1:] = self.whiten(np.zeros((1, problem.summary.n_terms))), slopes
        return root

    def half_widths(self, x: Floats, weights: Floats | float, rss: float, level: float) -> Floats:
        """Compute half the width of the prediction interval for a new observation at each row."""
        variance = rss / self.df_residual * (1 / weights + self.variance(x))
        widths: Floats = t_quantile(self.df_residual, level) * np.sqrt(variance)
        return widths

    def cooks_distance(self, leverage: Floats, squared_residuals: Floats, rss: float) -> Floats:
        scale = len(self.to_estimates) * np.divide(rss, self.df_residual)
        return cooks_distance(leverage, squared_residuals, scale)

    def hc3(
        self, line: LinearFits, data: Dataset, leverages: Floats | None = None
    ) -> "RobustCovariance":
        """Compute HC3, which inflates each residual by its leverage (MacKinnon and White 1985).

        With absorbed effects, `leverages` has those of the whole fit, for rows in one batch.
        """
        known, unknown = np.sum(list(data.map(partial(_hc3_sums, self, line, leverages))), axis=0)
        root = self.to_estimates
        share = np.einsum("ij,ij->i", root @ unknown, root) / column_norms(root.T) ** 2
        return RobustCovariance(known, share > _ROUNDING_SHARE)


@dataclass(frozen=True)
class RobustCovariance:
    """A sandwich estimate of the coefficients' covariance."""

    whitened: Floats  # the covariance of the whitened estimates
    undefined: Mask  # the estimates that depend on a row whose noise cannot be estimated
    df: int | None = None  # of the tests, where it is not the residuals'

    @classmethod
    def unknown(cls, size: int) -> "RobustCovariance":
        return cls(np.eye(size), np.ones(size, bool))


def cooks_distance(leverage: Floats, squared_residuals: Floats, scale: Floats | float) -> Floats:
    """Compute Cook's distance. `scale` is the noise's variance times the number of estimates."""
    distance = squared_residuals * leverage / (1 - leverage) ** 2 / scale
    return np.where(leverage < FULL_LEVERAGE, distance, np.nan)


def _hc3_sums(
    whitening: Whitening, line: LinearFits, leverages: Floats | None, rows: Rows
) -> Floats:
    """Sum the covariance from rows of leverage under 1, and the projection on the other rows."""
    sums = np.zeros((2, *whitening.to_estimates.shape))
    for span in spans(len(rows), max(256, BLOCK_CELLS // rows.x.shape[1])):
        block = rows.take(span)
        white = whitening.whiten(block.x) * np.sqrt(block.w)[:, None]
        leverage = column_norms(white.T) ** 2 if leverages is None else leverages[span]
        exact = white[leverage >= FULL_LEVERAGE]
        inflated = np.sqrt(block.w) * (block.y - line.predict(block.x)[:, 0]) / (1 - leverage)
        white *= np.where(leverage < FULL_LEVERAGE, inflated, 0)[:, None]
        sums[0] += white.T @ white
        sums[1] += exact.T @ exact
    return sums


def without_each_row(rows: Rows, fitted: Floats, variance: Floats) -> Floats | None:
    """Predict each row as if it were left out (Allen 1974), or None if a leverage is near 1."""
    spare = 1 - rows.w[:, None] * variance
    if spare.min() < 1e-5:
        return None
    return rows.y[:, None] - (rows.y[:, None] - fitted) / spare


@lru_cache(maxsize=256)
def t_quantile(df: int, level: float) -> float:
    return float(-scipy.special.stdtrit(df, (1 - level) / 2))


def infer(
    whitening: Whitening,
    line: LinearFits,
    names: list[str],
    rss: float,
    robust: RobustCovariance | None,
) -> Inference:
    """Compute the table of tests. `robust` replaces the classic covariance, σ²·(XᵀWX)⁻¹."""
    problem, summary = whitening.fit.problem, whitening.fit.problem.summary
    root, df, intercept = whitening.to_estimates, whitening.df_residual, problem.intercept
    terms = problem.terms[whitening.fit.columns]
    places = np.concatenate([np.zeros(int(intercept), np.intp), terms + intercept])
    estimates = np.concatenate([line.intercepts[: int(intercept)], line.dense(len(names))[0]])

    def by_term(values: Floats) -> Floats:
        full = np.full(len(estimates), np.nan)
        full[places] = values
        return full

    variance = np.float64(rss / df if df else np.nan)
    unit_errors = column_norms(root.T)
    if robust is None:
        errors = by_term(np.sqrt(variance) * unit_errors)
    else:
        variances = np.einsum("ij,ij->i", root @ robust.whitened, root)
        errors = by_term(np.sqrt(np.where(robust.undefined, np.nan, variances)))
    df_tests = robust.df if robust and robust.df else df
    t_values, margin = estimates / errors, t_quantile(df_tests, 0.95) * errors

    centred = has_constant(summary, intercept=intercept)
    norms = summary.raw_norms
    if centred:
        norms = np.where(is_constant(summary), np.nan, summary.centred_norms)
    term_norms = np.concatenate([np.full(int(intercept), np.nan), norms[terms]])
    slopes = np.isfinite(term_norms)
    tested, total = np.float64(slopes.sum()), norms[-1] ** 2
    if robust is None:
        f_statistic = np.maximum(total - rss, 0) / tested / variance
    elif robust.undefined[slopes].any() or tested > (robust.df or np.inf):
        f_statistic = np.nan
    else:
        f_statistic = _wald(estimates[places][slopes], root[slopes], robust.whitened) / tested
    f_statistic = f_statistic if tested else np.nan
    deviance = summary.count * (np.log(2 * np.pi * rss / summary.count) + 1) - summary.log_weight
    estimated = len(root) + whitening.absorbed
    raw = summary.about(0.0)[:, places + (not intercept)]
    return Inference(
        terms=["(intercept)"] * intercept + names,
        estimates=defined(estimates),
        std_errors=defined(errors),
        t_values=defined(t_values),
        p_values=defined(2 * scipy.special.stdtr(df_tests, -np.abs(t_values))),
        lower=defined(estimates - margin),
        upper=defined(estimates + margin),
        vif=defined(by_term((unit_errors * term_norms) ** 2)),
        df_residual=df,
        residual_std=defined(np.sqrt(variance)),
        adjusted_r2=defined(1 - variance * (summary.count - centred) / total),
        f_statistic=defined(f_statistic),
        f_p_value=defined(scipy.special.fdtrc(tested, df_tests, f_statistic)),
        aic=defined(deviance + 2 * estimated),
        bic=defined(deviance + np.log(summary.count) * estimated),
        condition_number=defined(_largest_singular_value(raw) * _largest_singular_value(root)),
    )


def _wald(estimates: Floats, root: Floats, covariance: Floats) -> float:
    """Compute Wald's bᵀV⁻¹b for V = root·covariance·rootᵀ, never forming the ill-conditioned V."""
    basis, triangle = np.linalg.qr(root.T)
    try:
        white = np.linalg.solve(triangle.T, estimates)
        return float(white @ np.linalg.solve(basis.T @ covariance @ basis, white))
    except np.linalg.LinAlgError:
        return np.nan


def _largest_singular_value(matrix: Floats) -> float:
    size = np.abs(matrix).max(initial=0)
    if not 0 < size < np.inf:
        return np.nan
    unit = matrix / size
    squares, _, _ = scipy.linalg.lapack.dsyev(
        unit.T @ unit, compute_v=False, lwork=_WORK_A_COLUMN * unit.shape[1]
    )
    return float(size * np.sqrt(squares[-1]))
