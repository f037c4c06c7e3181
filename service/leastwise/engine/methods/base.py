"""What every method provides, and what linear methods share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Part
from leastwise.engine.fits import Fits
from leastwise.engine.linalg.problem import Problem, Scale
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.singular import constant_notes, require_full_rank
from leastwise.engine.linear import LinearFits
from leastwise.engine.options import Options
from leastwise.errors import InvalidRequest, Note
from leastwise.work import MICROSECOND, parallel


class Method(Options):
    """A method's options, and its mathematics."""

    method: str
    intercept: bool = Field(True, description="Fit a constant, which is never penalised.")

    # The option that is tuned, as users spell it.
    tunable: ClassVar[str | None] = None
    # Does a larger value give a simpler model?
    larger_is_simpler: ClassVar[bool] = False
    # Are the values whole numbers? And does the path hold every one from 0?
    whole_numbers: ClassVar[bool] = False
    every_step: ClassVar[bool] = False
    # Can a more flexible model than the last of the automatic grid be asked for?
    open_ended: ClassVar[bool] = False
    # Are prediction intervals calibrated on held-out rows, and on how many at most?
    held_out_rows: ClassVar[int] = 2_000
    # Does it work from the rows themselves, rather than from their summary?
    needs_rows: ClassVar[bool] = False
    # Options whose default is drawn from the data, so that a finished model has a value for each.
    settled_options: ClassVar[tuple[str, ...]] = ()

    @property
    def parameter(self) -> str | None:
        return self.tunable

    @property
    def asked(self) -> Any:
        """The tunable as it was given: a number, a list or "auto"."""
        return self.model_dump()[self.parameter] if self.parameter else 0

    @property
    def params(self) -> dict[str, Any]:
        return self.model_dump(exclude={"method"}, exclude_none=True)

    @property
    def needs_cross_validation(self) -> bool:
        return isinstance(self.asked, list | str)

    def with_options(self, **options: Any) -> Self:
        return self.model_validate(self.model_dump() | options)

    def with_value(self, value: float) -> Self:
        number = int(value) if self.whole_numbers else float(value)
        return self.with_options(**{self.parameter: number}) if self.parameter else self

    @abstractmethod
    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        """Draw defaults and candidates from the data."""

    @abstractmethod
    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[Fits]:
        """Fit every value to every part, dropping terms that are dependent within a part."""

    @abstractmethod
    def operations(self, rows: int, terms: int) -> float:
        """Roughly what one fit of all the candidates costs, past summarising the rows."""

    def operations_with_folds(self, rows: int, terms: int, folds: int) -> float:
        merge = 100 * MICROSECOND + 12.0 * min(rows, terms) * terms * (
            terms if rows > terms else 30
        )
        return (folds + 1) * (self.operations(rows, terms) + merge)

    def require_solvable(self, whole: Part, values: Floats) -> list[Note]:
        """Refuse a singular matrix. Folds are not asked: they drop their dependent terms."""
        return []

    def query_operations(self, rows: int, terms: int) -> float:
        """Roughly what one prediction costs."""
        return 2.0 * terms

    def feasible(self, whole: Part, values: Floats) -> Mask:
        """Which candidates may be chosen."""
        return np.ones(len(values), dtype=bool)

    def scores(self, whole: Part, values: Floats, rss: Floats) -> Floats:
        """What to minimise in choosing a candidate without cross-validation."""
        return np.zeros(len(values))

    def leave_one_out(self, whole: Part, values: Floats) -> Floats | None:
        """Rows × values of held-out predictions, where a closed form equals refitting."""
        return None


class LinearMethod(Method):
    """A method that works from the summary. Subclasses give `grid`, `solve` and `operations`."""

    scale: Scale = Field("std", description="What each centred term is divided by.")

    # Folds run on several cores from this many cells, where the time is spent outside the GIL.
    parallel_from: ClassVar[int] = 10_000

    @abstractmethod
    def grid(self, problem: Problem) -> Floats:
        """The candidates for "auto"."""

    @abstractmethod
    def solve(self, problem: Problem, values: Floats) -> Floats:
        """One row of scaled coefficients for each value."""

    def settled(self, problem: Problem) -> Self:
        """The method with any defaults that depend on the data filled in."""
        return self

    def admit(
        self, problem: Problem, values: Floats, names: Sequence[str]
    ) -> tuple[Floats, list[Note]]:
        """Check the values asked for against all the rows."""
        return values, []

    def problem(self, part: Part) -> Problem:
        return Problem.of(part.summary, intercept=self.intercept, scale=self.scale)

    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        problem = self.problem(whole)
        method, notes = self.settled(problem), constant_notes(problem, whole.names)
        if self.asked == "auto":
            return method, method.grid(problem), notes
        values, more = method.admit(problem, np.array(self.asked, float, ndmin=1), whole.names)
        return method, values, notes + more

    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[LinearFits]:
        def fit(part: Part) -> LinearFits:
            problem = self.problem(part)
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
        """As `solve`, but the rows for λ = 0 may hold anything."""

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
    """Values past the end of a path stop at its end."""
    if values.max() <= most:
        return values, []
    note = Note(code="path_ended", message=f"These terms allow at most {name}={most}.")
    return np.array(list(dict.fromkeys(np.minimum(values, most)))), [note]


def rows_at(path: Floats, steps: Floats) -> Floats:
    """The rows of a path at these steps. A fold's path may end early."""
    return path[np.minimum(steps.astype(np.intp), len(path) - 1)]


def require_at_most_terms(name: str, values: Floats, names: Sequence[str]) -> None:
    if values.max() > len(names):
        message = f"must be at most the number of terms, {len(names)}"
        raise InvalidRequest(f"{name} {message}.", errors=[([name], message)])
