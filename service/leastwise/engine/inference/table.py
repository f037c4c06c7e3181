"""The table of estimates and tests (Seber and Lee 2003, chapters 3 to 5)."""

import math
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field

from leastwise.engine.arrays import Floats, defined
from leastwise.engine.inference.anova import TermTest, anova
from leastwise.engine.inference.covariance import Covariance, t_quantile
from leastwise.engine.inference.regression import Regression
from leastwise.engine.linalg.problem import is_constant
from leastwise.engine.metrics import has_constant

Numbers = list[float | None]
# The fields of `Inference` that have an entry for each term.
BY_TERM = "terms", "estimates", "std_errors", "t_values", "p_values", "lower", "upper", "vif"
_WELL_CONDITIONED = 1e3  # its square times the rounding leaves 10 digits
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
    anova: list[TermTest] | None = _optional("Type II tests, one for each term as written.")
    dispersion: float | None = _optional("With a `family`: what multiplies its variance function.")
    durbin_watson: float | None = _optional("With `time` or `hac`: near 2 without autocorrelation.")
    first_stage: list[TermTest] | None = _optional(
        "With instruments: their joint test in the regression of each endogenous term."
    )
    clusters: dict[str, int] | None = _optional("With `cluster`: how many each column has.")
    df_tests: int | None = _optional("Of the tests and intervals, where not `df_residual`.")
    absorbed: dict[str, int] | None = _optional("With `absorb`: how many levels each column has.")
    within_r2: float | None = _optional("With `absorb`: the R² of what the effects leave.")


def infer(regression: Regression, covariance: Covariance, details: dict[str, Any]) -> Inference:
    """Compute the table. `details` has those of its fields that only some fits have."""
    whitening, line, rss = regression.whitening, regression.line, regression.rss
    summary, intercept = whitening.fit.problem.summary, whitening.fit.problem.intercept
    names, df, first = regression.design.names, whitening.df_residual, int(not intercept)
    # Each array has the intercept first, even where there is none.
    estimates = np.concatenate([line.intercepts, line.dense(len(names))[0]])
    directions = covariance.directions()
    unit_variances = np.vecdot(directions, directions)
    is_estimated = unit_variances > 0
    unit_variances[~is_estimated] = np.nan
    if is_classic := isinstance(covariance.meat, float):
        errors = np.sqrt(unit_variances * covariance.meat)
    else:
        errors = np.where(is_estimated, np.sqrt(covariance.variances(directions)), np.nan)
    t_values, margin = estimates / errors, t_quantile(covariance.df, 0.95) * errors

    centred = has_constant(summary, intercept=intercept)
    norms = summary.raw_norms
    if centred:
        norms = np.where(is_constant(summary), np.nan, summary.centred_norms)
    inflation = unit_variances * np.concatenate([[np.nan], norms[:-1] ** 2])
    slopes, total = np.isfinite(inflation), norms[-1] ** 2
    tested, variance = int(np.count_nonzero(slopes)), np.float64(rss / df if df else np.nan)
    if is_classic and regression.is_plain:
        wald = np.float64(max(total - rss, 0.0)) / covariance.meat
    else:
        wald = covariance.wald(directions[slopes], estimates[slopes])
    f_statistic = float(wald / tested) if tested else np.nan

    deviance = summary.count * (np.log(2 * np.pi * rss / summary.count) + 1) - summary.log_weight
    estimated = whitening.rank + whitening.absorbed
    raw = summary.about(0.0)[:, :-1].compress(is_estimated, axis=1)
    columns = estimates, errors, t_values, covariance.p_of_t(t_values), estimates - margin
    table = np.array([*columns, estimates + margin, inflation, t_values * t_values])
    *lists, f_values = defined(table[:, first:])
    by_term: dict[str, Any] = dict(
        zip(BY_TERM, [["(intercept)"] * intercept + list(names), *lists], strict=True)
    )
    fields = {
        "df_residual": df,
        "residual_std": defined(variance**0.5),
        "adjusted_r2": defined(1 - variance * (summary.count - centred) / total),
        "f_statistic": defined(f_statistic),
        "f_p_value": defined(covariance.p_of_f(f_statistic, tested)),
        "aic": defined(deviance + 2 * estimated),
        "bic": defined(deviance + np.log(summary.count) * estimated),
        "condition_number": defined(_condition_number(raw, directions)),
        "anova": anova(
            regression, covariance, f_values[intercept:], by_term["p_values"][intercept:]
        ),
    }
    return Inference(**by_term | fields | details)


def _condition_number(factor: Floats, inverse: Floats) -> float:
    """Compute it from the factor alone, unless rounding would blur its least singular value."""
    if not factor.size:
        return np.nan
    least, largest = _squared_singular_values(factor)
    if largest < _WELL_CONDITIONED**2 * least:
        return math.sqrt(largest / least)
    size = np.abs(inverse).max()  # whose square may overflow
    return float(size * np.sqrt(largest * _squared_singular_values(inverse / size)[1]))


def _squared_singular_values(matrix: Floats) -> tuple[float, float]:
    """Compute the least and the largest."""
    squares, _, _ = scipy.linalg.lapack.dsyev(
        matrix.T @ matrix, compute_v=False, lwork=_WORK_A_COLUMN * matrix.shape[1]
    )
    return squares.item(0), squares.item(-1)
