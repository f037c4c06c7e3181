"""A finished linear model: its coefficients, and the summary from which it can be updated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Note, counted
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part, check_magnitudes
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary, merge
from leastwise.engine.facets import Coefficients, KnownResiduals
from leastwise.engine.linalg.leverage import Leverage
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.refine import error_bound
from leastwise.engine.method import Fit, Tuned, by_leverage, facet_of
from leastwise.engine.metrics import Residuals, has_constant
from leastwise.engine.predictor.explanation import by_name
from leastwise.engine.predictor.nodes import Dot, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.results import Description, HeldOut, ModelForm
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.tune import refit

# Fewer digits than these, in a prediction or in an update's coefficients, are worth a note.
_LEAST_PREDICTION_DIGITS = 6
_LEAST_UPDATE_DIGITS = 9
# The fit's variance at a row that is left out, over the row's noise: a leverage of 0.8.
_MOST_LEFT_OUT_VARIANCE = 4.0


@dataclass(frozen=True)
class LinearFit(Coefficients, KnownResiduals, Fit):
    """One line, with the summary of its rows."""

    kind = "linear"

    method: GridMethod
    design: Design
    summary: Summary
    coefficients: LinearFits  # of one model

    @property
    def line(self) -> LinearFits:
        return self.coefficients

    @cached_property
    def form(self) -> ModelForm:
        return ModelForm(has_constant=has_constant(self.summary, intercept=self.method.intercept))

    @cached_property
    def dot(self) -> Dot:
        design = self.design.without_offset
        return Dot(self.line, self.summary.mean[:-1], design.owners or design.names)

    @property
    def predictor(self) -> Predictor:
        return self.dot

    @cached_property
    def _leverage(self) -> Leverage:
        return Leverage.of(self.summary, self.line, intercept=self.method.intercept)

    def variance(self, x: Floats) -> Floats:
        return self._leverage.variance(x)

    def hold_out(self, rows: Rows) -> HeldOut:
        """Hold rows out by their leverages, but for those that could decide a term alone.

        A method that shrinks or drops such a term leaves the row a whole residual, which its
        leverage would then multiply without bound.
        """
        found = by_leverage(self, rows, None if self._leverage.is_exact else self.variance(rows.x))
        assert found.variance is not None
        is_alone = rows.w * found.variance > _MOST_LEFT_OUT_VARIANCE
        return replace(found, predictions=np.where(is_alone, np.nan, found.predictions))

    def feature_spreads(self) -> dict[str, float]:
        centred = self.summary.centred[:, :-1]
        parts = by_name(centred * self.line.dense(centred.shape[1]), self.dot.names)
        root = self.summary.weight**0.5
        return {name: float(np.linalg.norm(part) / root) for name, part in parts.items()}

    def residuals(self) -> Residuals:
        return Residuals.from_summary(self.line, self.summary)

    def describe(self) -> Description:
        """Warn of nearly dependent terms, whose huge coefficients cancel in a prediction."""
        if (digits := self.line.digits(self.summary)) >= _LEAST_PREDICTION_DIGITS:
            return Description()
        message = (
            f"The terms are so nearly dependent that predictions keep only about {digits} digits. "
            "Leave out the terms with the largest scaled coefficients, or use ridge."
        )
        return Description(notes=[Note(code="ill_conditioned", message=message)])

    def update(self, data: Dataset) -> Tuned:
        reserve(12 * self.summary.factor.nbytes, "The update")
        recoding = data.design.from_parent
        earlier = recoding.summary(self.summary) if recoding else self.summary
        summary = merge([earlier, data.summary])
        check_magnitudes(summary, data.names)
        tuned = refit(self.method, Part.without_rows(summary, data.design))
        message = (
            f"{counted(data.count, 'row')} joined the earlier {self.summary.count:,}, which are "
            "not kept. So MAE and robust errors are null, and plots show the new rows."
        )
        line = facet_of(tuned.fit, Coefficients).line
        lost = _digits_notes(line, summary, intercept=self.method.intercept)
        return replace(tuned, notes=[*tuned.notes, Note(code="updated", message=message), *lost])

    def record(self) -> Record:
        return {"summary": self.summary.record(), "line": self.line.record()}

    @classmethod
    def restore(cls, stored: RecordReader, method: GridMethod, design: Design) -> Self:
        stored.require(isinstance(method, GridMethod) and not method.is_local, "kind")
        stored.require(cls is not LinearFit or not method.has_exact_intervals, "kind")
        stored.require(design.offset is None and method.objective == GAUSSIAN, "kind")
        return cls(method, design, *cls.restored_line(stored, design))

    @staticmethod
    def restored_line(stored: RecordReader, design: Design) -> tuple[Summary, LinearFits]:
        summary = Summary.restore(stored.part("summary"), len(design.names))
        check_magnitudes(summary, design.names)
        line = LinearFits.restore(stored.part("line"), 1, len(design.names))
        stored.require(np.isfinite(line.coefficients).all() and np.isfinite(line.at_origin), "line")
        return summary, line


def _digits_notes(line: LinearFits, summary: Summary, *, intercept: bool) -> list[Note]:
    """Warn of the digits that an update loses, since it has no rows to refine its line on."""
    problem = Problem.of(summary, intercept=intercept)
    used = line.dense(summary.n_terms)[0, problem.terms].nonzero()[0]
    if len(used) > problem.most_rank:
        return []
    bound = 10 * error_bound(least_squares(problem, used))
    if bound < 10.0**-_LEAST_UPDATE_DIGITS:
        return []
    message = (
        f"The terms are nearly dependent, so as few as {max(0, math.floor(-math.log10(bound)))} "
        "digits of the coefficients may agree with a fit on all the rows."
    )
    return [Note(code="digits", message=message)]
