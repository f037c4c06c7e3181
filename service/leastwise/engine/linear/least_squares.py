"""A finished least-squares fit, which alone has standard errors and exact intervals."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, Note, listed
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, ExactInference
from leastwise.engine.inference import RobustCovariance, Whitening, infer
from leastwise.engine.linalg.problem import rounding_rss
from leastwise.engine.linalg.refine import refine
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.method import Fit
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description
from leastwise.engine.tuning.grid import GridMethod


class LeastSquaresMethod(GridMethod):
    """What the fit needs of its method."""

    has_diagnostics = True
    has_exact_intervals = True

    @abstractmethod
    def whitening(self, whole: Part) -> Whitening: ...

    @abstractmethod
    def covariance_kind(self) -> Literal["classic", "hc3"]: ...


@dataclass(frozen=True)
class LeastSquaresFit(ExactInference, LinearFit):
    kind = "least_squares"

    method: LeastSquaresMethod
    rss: float = np.nan
    is_refined: bool = False
    # The factorisation that gave the coefficients. A restored fit makes it again on first use.
    factorised: Whitening | None = None

    @cached_property
    def whitening(self) -> Whitening:
        whole = Part.without_rows(self.summary, self.design)
        return self.factorised or self.method.whitening(whole)

    def variance(self, x: Floats) -> Floats:
        return self.whitening.variance(x)

    def left_out_variance(self, rows: Rows) -> Floats:
        return Fit.left_out_variance(self, rows)

    def finish(self, data: Dataset) -> Self:
        line, rss = refine(self.whitening.fit, self.line, data)
        return self if rss is None else replace(self, coefficients=line, rss=rss, is_refined=True)

    def describe(self, data: Dataset | None) -> Description:
        notes, robust = super().describe(data).notes, None
        if self.method.covariance_kind() == "hc3":
            robust = RobustCovariance.unknown(len(self.whitening.to_estimates))
            if data is not None:
                robust = self.whitening.hc3(self.line, data)
                notes += self._undefined_notes(robust)
        if self.rss <= rounding_rss(self.summary):
            message = "The fit is exact to rounding, so standard errors and p-values say nothing."
            notes.append(Note(code="exact_fit", message=message))
        inference = infer(self.whitening, self.line, list(self.design.names), self.rss, robust)
        return Description(inference, exact_rss=self.rss if self.is_refined else None, notes=notes)

    def _undefined_notes(self, robust: RobustCovariance) -> list[Note]:
        fit = self.whitening.fit
        names = ["(intercept)"] * self.method.intercept
        names += [self.design.names[term] for term in fit.problem.terms[fit.columns]]
        undefined = [names[place] for place in np.flatnonzero(robust.undefined)]
        message = (
            f"HC3 errors are undefined for {listed(undefined)}: they rest on a row of leverage 1, "
            "such as one that is alone in its level."
        )
        return [Note(code="hc3_undefined", message=message)] if undefined else []

    def diagnostics(self, rows: Rows) -> Columns:
        residuals, leverage = rows.y - self.predict(rows.x), rows.w * self.variance(rows.x)
        distance = self.whitening.cooks_distance(leverage, rows.w * residuals**2, self.rss)
        return {"residuals": residuals, "leverage": leverage, "cooks_distance": distance}

    def require_exact_interval(self) -> None:
        if self.whitening.df_residual < 1:
            raise InvalidRequest("Intervals need more rows than coefficients. Fit on more rows.")

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        centre, half = self.predict(x), self.whitening.half_widths(x, weights, self.rss, level)
        return {"lower": centre - half, "upper": centre + half}

    def record(self) -> Record:
        return super().record() | {"rss": self.rss}

    @classmethod
    def restore(cls, stored: RecordReader, method: GridMethod, design: Design) -> Self:
        stored.require(isinstance(method, LeastSquaresMethod), "kind")
        return replace(super().restore(stored, method, design), rss=stored.number("rss", 0))
