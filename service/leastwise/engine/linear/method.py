"""What linear methods share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from leastwise.core.errors import InvalidRequest, Note
from leastwise.core.work import parallel
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Part
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem, Scale
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.singular import constant_notes, require_full_rank
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.tuning.method import TunedMethod


class LinearMethod(TunedMethod):
    """A method that works from the summary. Subclasses give `grid`, `solve` and `operations`."""

    scale: Scale = Field("std", description="What each centred term is divided by.")

    # Folds run on several cores from this many cells, where the time is spent outside the GIL.
    parallel_from: ClassVar[int] = 10_000
    # Whether terms count as dependent when they differ only by float32's rounding.
    heeds_float32: ClassVar[bool] = False

    @abstractmethod
    def grid(self, problem: Problem) -> Floats:
        """Draw the candidates for "auto" from the problem."""

    @abstractmethod
    def solve(self, problem: Problem, values: Floats) -> Floats:
        """Compute one row of scaled coefficients for each value."""

    def norm_weights(self, value: float, weight: float) -> tuple[float, float]:
        """Give l1 and l2 in ½RSS + l1·‖b‖₁ + ½·l2·‖b‖², for rows of this total weight."""
        return 0.0, 0.0

    @property
    def penalises_per_weight(self) -> bool:
        """Whether its value weighs the penalty against the mean loss, rather than the total."""
        return False

    def settled(self, problem: Problem) -> Self:
        """Fill in any defaults that depend on the data."""
        return self

    def admit(
        self, problem: Problem, values: Floats, names: Sequence[str]
    ) -> tuple[Floats, list[Note]]:
        """Check the values asked for against all the rows."""
        return values, []

    def problem(self, part: Part, *, keep: bool = True) -> Problem:
        """Make the part's problem. With `keep`, later calls share it and its factorisations."""
        key = ("problem", self.intercept, self.scale, self.heeds_float32)
        if (problem := part.derived.get(key)) is None:
            problem = Problem.of(
                part.summary,
                intercept=self.intercept,
                scale=self.scale,
                heeds_float32=self.heeds_float32,
            )
        if keep:
            part.derived[key] = problem
        return problem

    def lines(self, fits: LinearFits) -> LinearFits:
        return fits

    def chosen_fit(self, whole: Part, fits: LinearFits, index: int) -> LinearFit:
        return LinearFit(self, whole.design, whole.summary, fits.only(index))

    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        problem = self.problem(whole)
        method, notes = self.settled(problem), constant_notes(problem, whole.names)
        if self.asked == "auto":
            return method, method.grid(problem), notes
        values, more = method.admit(problem, np.array(self.asked, float, ndmin=1), whole.names)
        return method, values, notes + more

    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[LinearFits]:
        def fit(part: Part) -> LinearFits:
            problem = self.problem(part, keep=False)  # a fold's is used once
            if not problem.most_rank:
                return problem.fits(np.zeros((len(values), problem.n_terms)))
            return problem.fits(self.solve(problem, values))

        return parallel(fit, parts) if self.gains_from_threads(parts[0]) else list(map(fit, parts))

    def gains_from_threads(self, part: Part) -> bool:
        return part.summary.factor.size >= self.parallel_from


class PenalisedMethod(LinearMethod):
    """A method whose penalty, at zero, leaves plain least squares."""

    tunable = "lambda"
    larger_is_simpler = True

    @abstractmethod
    def shrink(self, problem: Problem, values: Floats) -> Floats:
        """Solve for each penalty. The rows for λ = 0 may hold anything."""

    def solve(self, problem: Problem, values: Floats) -> Floats:
        scaled = self.shrink(problem, values)
        if self.parameter == "lambda" and not values.all():
            scaled[values == 0] = least_squares(problem).coefficients
        return scaled

    def require_solvable(self, whole: Part, values: Floats) -> list[Note]:
        if self.parameter == "lambda" and not values.any():
            fit = least_squares(self.problem(whole))
            require_full_rank(fit, whole.names, "use a lambda above 0")
        return []

    def feasible(self, whole: Part, values: Floats) -> Mask:
        if (
            self.parameter != "lambda"
            or values.all()
            or least_squares(self.problem(whole)).full_rank
        ):
            return super().feasible(whole, values)
        return values > 0


def capped(name: str, values: Floats, most: int) -> tuple[Floats, list[Note]]:
    """Cap the values at the end of a path, with a note."""
    if values.max() <= most:
        return values, []
    note = Note(code="path_ended", message=f"These terms allow at most {name}={most}.")
    return np.array(list(dict.fromkeys(np.minimum(values, most)))), [note]


def rows_at(path: Floats, steps: Floats) -> Floats:
    """Take the rows of a path at these steps. A fold's path may end early."""
    return path[np.minimum(steps.astype(np.intp), len(path) - 1)]


def require_at_most_terms(name: str, values: Floats, names: Sequence[str]) -> None:
    if values.max() > len(names):
        message = f"must be at most the number of terms, {len(names)}"
        raise InvalidRequest(f"{name} {message}.", errors=[([name], message)])
