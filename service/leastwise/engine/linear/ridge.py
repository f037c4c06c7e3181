"""Ridge regression (Hoerl and Kennard 1970): the least RSS + λ‖b‖²."""

from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.core.work import MICROSECOND, reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Part
from leastwise.engine.inference.whitening import without_each_row
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.spectrum import spectrum, spectrum_operations
from leastwise.engine.linear.generalised.method import GeneralisedMethod
from leastwise.engine.linear.method import PenalisedMethod
from leastwise.engine.options import Penalty, Tunable

RIDGE_CANDIDATES = 60


def ridge_grid(largest: Floats, smallest: Floats) -> Floats:
    """Span the λ from shrinking every direction away to touching none, given xᵀx's eigenvalues."""
    ends = np.clip([1e3 * largest, 1e-6 * smallest], 1e-300, 1e300)
    return np.geomspace(ends[0], ends[1], RIDGE_CANDIDATES, axis=-1)


class Ridge(GeneralisedMethod, PenalisedMethod):
    """Shrinks every coefficient. Suits correlated terms, and more terms than rows."""

    method: Literal["ridge"] = "ridge"
    lambda_: Tunable[Penalty] = Field("auto", alias="lambda", description="The penalty λ.")

    is_linear_smoother = True

    def grid(self, problem: Problem) -> Floats:
        values = spectrum(problem).values
        return ridge_grid(values[0] ** 2, values[-1] ** 2) if len(values) else np.ones(1)

    def norm_weights(self, value: float, weight: float) -> tuple[float, float]:
        return 0.0, value

    def shrink(self, problem: Problem, values: Floats) -> Floats:
        return spectrum(problem).ridge(values)

    def leave_one_out(self, whole: Part, values: Floats) -> Floats | None:
        # A row would leak through the scaling, if too slightly for an interval to feel it.
        return self.smoothed_left_out(whole, values) if self.scale == "none" else None

    def smoothed_left_out(self, whole: Part, values: Floats) -> Floats | None:
        if not values.all():
            return None
        problem, rows = self.problem(whole), whole.rows()
        reserve(8.0 * len(rows) * (6 * len(values) + 3 * problem.n_terms), "Leaving one out")
        found = spectrum(problem)
        scores = found.scores(problem.centre(rows.x, np.arange(problem.n_terms)))
        variance = scores**2 @ (1 / (found.values[:, None] ** 2 + values))
        variance += self.intercept / whole.summary.weight
        return without_each_row(rows, problem.fits(found.ridge(values)).predict(rows.x), variance)

    def operations(self, rows: int, terms: int) -> float:
        return 200 * MICROSECOND + spectrum_operations(rows, terms)
