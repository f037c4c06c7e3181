"""Ordinary least squares: the least RSS."""

from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Part
from leastwise.engine.inference import Design, without_each_row
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.singular import (
    dropped_notes,
    idle_products,
    require_bias_column_at_most,
    require_full_rank,
)
from leastwise.engine.methods.base import LinearMethod
from leastwise.errors import Note
from leastwise.work import MICROSECOND

_REMEDY = "send singular=drop, or use method=ridge"


class Ols(LinearMethod):
    """Least squares, with standard errors, tests and exact prediction intervals."""

    method: Literal["ols"] = "ols"
    singular: Literal["error", "drop"] = Field(
        "error", description="`drop` gives coefficient 0 to terms that depend on earlier ones."
    )
    covariance: Literal["classic", "hc3"] = Field(
        "classic", description="`hc3` gives standard errors that allow for unequal variances."
    )

    held_out_rows = 0

    def problem(self, part: Part) -> Problem:
        """With no shrinkage, even float32's rounding would be fitted as if it were data."""
        return super().problem(part).with_float32_rounding()

    def grid(self, problem: Problem) -> Floats:
        return np.zeros(1)

    def require_solvable(self, whole: Part, values: Floats) -> list[Note]:
        fit = least_squares(self.problem(whole))
        if len(fit.columns) == len(whole.names):
            return []
        if self.singular == "error":
            idle = idle_products(fit.problem, whole.design.products)
            require_bias_column_at_most(fit.problem, whole.names, _REMEDY, idle)
            require_full_rank(fit, whole.names, _REMEDY, idle)
        return dropped_notes(fit, whole.names)

    def solve(self, problem: Problem, values: Floats) -> Floats:
        return least_squares(problem).coefficients[None]

    def design(self, whole: Part) -> Design:
        return Design(least_squares(self.problem(whole)))

    def leave_one_out(self, whole: Part, values: Floats) -> Floats | None:
        fit, rows = least_squares(self.problem(whole)), whole.rows()
        fitted = fit.problem.fits(fit.coefficients[None]).predict(rows.x)
        return without_each_row(rows, fitted, Design(fit).variance(rows.x)[:, None])

    def operations(self, rows: int, terms: int) -> float:
        return 200 * MICROSECOND + 4.0 * min(rows, terms) ** 2 * terms
