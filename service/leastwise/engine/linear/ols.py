"""Ordinary least squares: the least RSS."""

from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.core.errors import Fix, Note
from leastwise.core.work import MICROSECOND
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.inference.whitening import Whitening, without_each_row
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.singular import (
    dropped_notes,
    idle_products,
    require_bias_column_at_most,
    require_full_rank,
)
from leastwise.engine.linear.generalised.method import GeneralisedMethod
from leastwise.engine.linear.least_squares import LeastSquaresFit, LeastSquaresMethod
from leastwise.engine.method import Tuned
from leastwise.engine.resampling.plan import FoldPlan

_REMEDY = "send singular=drop, or use method=ridge"
_FIXES = (Fix("singular", "drop"), Fix("method", "ridge"))


class Ols(GeneralisedMethod, LeastSquaresMethod):
    """Least squares, with standard errors, tests and exact prediction intervals."""

    method: Literal["ols"] = "ols"
    singular: Literal["error", "drop"] = Field(
        "error", description="`drop` gives coefficient 0 to terms that depend on earlier ones."
    )

    # With no shrinkage, even float32's rounding would be fitted as if it were data.
    heeds_float32 = True
    imputes = False
    extras = ("offset", "absorb", "cluster", "instruments", "diagnostics")

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        """Fit with no folds but those asked for, as leverages give each row's held-out residual."""
        return super().fit(data, plan, intervals=intervals and plan is not None)

    def grid(self, problem: Problem) -> Floats:
        return np.zeros(1)

    def require_solvable(self, whole: Part, values: Floats) -> list[Note]:
        fit = least_squares(self.problem(whole))
        if len(fit.columns) == len(whole.names):
            return []
        if self.singular == "error":
            idle = [*idle_products(fit.problem, whole.design.products), *whole.design.spare]
            require_bias_column_at_most(fit.problem, whole.names, _REMEDY, idle, _FIXES)
            require_full_rank(fit, whole.names, _REMEDY, idle, _FIXES)
        return dropped_notes(fit, whole.names)

    def solve(self, problem: Problem, values: Floats) -> Floats:
        return least_squares(problem).coefficients[None]

    def whitening(self, whole: Part) -> Whitening:
        return Whitening(least_squares(self.problem(whole)))

    def chosen_fit(self, whole: Part, fits: LinearFits, index: int) -> LeastSquaresFit:
        rss = float(fits.rss(whole)[0])
        return LeastSquaresFit(
            self, whole.design, whole.summary, fits, rss, factorised=self.whitening(whole)
        )

    def leave_one_out(self, whole: Part, values: Floats) -> Floats | None:
        fit, rows = least_squares(self.problem(whole)), whole.rows()
        fitted = fit.problem.fits(fit.coefficients[None]).predict(rows.x)
        return without_each_row(rows, fitted, Whitening(fit).variance(rows.x)[:, None])

    def operations(self, rows: int, terms: int) -> float:
        return 200 * MICROSECOND + 4.0 * min(rows, terms) ** 2 * terms
