"""A line fitted by two-stage least squares. It predicts from the terms alone."""

from dataclasses import dataclass, fields, replace
from typing import Self

from leastwise.core.errors import InvalidRequest
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.summary import Summary
from leastwise.engine.instrumented.first_stage import FirstStage
from leastwise.engine.linalg.rank import LeastSquares
from leastwise.engine.linear.least_squares import LeastSquaresFit, LeastSquaresMethod
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.tuning.tune import refit


@dataclass(frozen=True)
class InstrumentedFit(LeastSquaresFit):
    """The second stage, whose summary is of the first stage's fitted values."""

    kind = "instrumented"

    def finish(self, data: Dataset) -> Self:
        """Do nothing, since the second stage was finished on its own rows."""
        return self

    def update(self, data: Dataset) -> Tuned:
        raise InvalidRequest(
            "A model with instruments cannot be updated, as that needs the earlier rows, which "
            "are not kept. Fit it again on all the rows."
        )


def two_stage(method: LeastSquaresMethod, data: Dataset) -> Tuned:
    """Fit rows that have instruments, with the covariance and the tests of both stages."""
    first = _first_stage(method, data)
    tuned = refit(method, first.projected.whole)
    second = tuned.fit.finish(first.projected)
    assert isinstance(second, LeastSquaresFit)
    fit = InstrumentedFit(**{own.name: getattr(second, own.name) for own in fields(second)})
    return replace(tuned, fit=replace(fit, analysed=first.added_to(second.analysis)))


def fit_of_fold(method: LeastSquaresMethod, training: Dataset) -> Fit | None:
    """Fit only the line, or give None if the rows are no more than its coefficients."""
    whole = _first_stage(method, training).projected.whole
    fit = refit(method.with_options(singular="drop"), whole).fit
    return fit if method.whitening(whole).df_residual else None


def _first_stage(method: LeastSquaresMethod, data: Dataset) -> FirstStage:
    def solve(summary: Summary, _: int) -> LeastSquares:
        return method.whitening(Part.without_rows(summary, data.design)).fit

    return FirstStage.of(data, solve)
