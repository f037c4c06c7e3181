"""A finished least-squares fit, which alone has standard errors and exact intervals."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, Note
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, Estimates, ExactInference
from leastwise.engine.inference.analysis import Analysis, analyse
from leastwise.engine.inference.covariance import Covariance, CovarianceOption
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.whitening import Whitening
from leastwise.engine.linalg.problem import rounding_rss
from leastwise.engine.linalg.refine import refine
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.method import by_leverage
from leastwise.engine.options import Count
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description, HeldOut
from leastwise.engine.tuning.grid import GridMethod

EXACT_FIT = Note(
    code="exact_fit",
    message="The fit is exact to rounding, so standard errors and p-values say nothing.",
)


class LeastSquaresMethod(GridMethod):
    """A method whose fit has standard errors, with the options that choose them."""

    covariance: CovarianceOption | None = Field(
        None,
        description="`hc1` and `hc3` give standard errors that allow for unequal variances, and "
        "`hac` for correlation in `time` too. The default is `classic`, or `hac` where there is "
        "`time` and the residuals are clearly autocorrelated.",
    )
    lags: Count | None = Field(
        None, description="For `hac`: how many earlier times count. By default, from the data."
    )

    has_exact_intervals = True

    @abstractmethod
    def whitening(self, whole: Part) -> Whitening: ...

    @model_validator(mode="before")
    @classmethod
    def _lags_imply_hac(cls, options: Any) -> Any:
        if not isinstance(options, dict) or options.get("lags") is None:
            return options
        if options.get("covariance") not in (None, "hac"):
            raise ValueError("`lags` goes with covariance=hac only")
        return options | {"covariance": "hac"}

    @property
    def params(self) -> dict[str, Any]:
        return super().params | {"covariance": self.covariance or "classic"}


@dataclass(frozen=True)
class LeastSquaresFit(Estimates, ExactInference, LinearFit):
    """A line with its covariance, which is stored unless it follows from the summary."""

    kind = "least_squares"

    method: LeastSquaresMethod
    rss: float = np.nan
    is_refined: bool = False
    # The factorisation that gave the coefficients. A restored fit makes it again on first use.
    factorised: Whitening | None = None
    analysed: Analysis | None = None  # from the training rows, where the summary is not enough
    robust: Covariance | None = None

    @cached_property
    def whitening(self) -> Whitening:
        return self.factorised or self.method.whitening(
            Part.without_rows(self.summary, self.design)
        )

    @property
    def regression(self) -> Regression:
        return Regression(self.whitening, self.line, self.rss, self.design)

    @property
    def analysis(self) -> Analysis:
        return self.analysed or analyse(self.regression, None, self.method)

    @cached_property
    def covariance(self) -> Covariance:
        return self.robust or self.analysis.covariance

    def variance(self, x: Floats) -> Floats:
        return self.whitening.variance(x)

    def hold_out(self, rows: Rows) -> HeldOut:
        return by_leverage(self, rows)

    def finish(self, data: Dataset) -> Self:
        line, rss = refine(self.whitening.fit, self.line, data)
        fit = self if rss is None else replace(self, coefficients=line, rss=rss, is_refined=True)
        if self.method.covariance is None and not (data.is_timed or data.clusters):
            return fit
        found = analyse(fit.regression, data, self.method)
        method = self.method.with_options(**found.options) if found.options else self.method
        robust = None if found.covariance.kind == "classic" else found.covariance
        return replace(fit, method=method, analysed=found, robust=robust)

    def describe(self) -> Description:
        found = self.analysis
        notes = [*super().describe().notes, *found.notes]
        notes += [EXACT_FIT] * (self.rss <= rounding_rss(self.summary))
        exact_rss = self.rss if self.is_refined else None
        return Description(found.inference, exact_rss=exact_rss, notes=notes, options=found.options)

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
        covariance = self.robust and self.robust.record()
        return super().record() | {"rss": self.rss, "covariance": covariance}

    @classmethod
    def restore(cls, stored: RecordReader, method: GridMethod, design: Design) -> Self:
        stored.require(isinstance(method, LeastSquaresMethod), "kind")
        fit = replace(super().restore(stored, method, design), rss=stored.number("rss", 0))
        if not stored.has("covariance"):
            return fit
        return replace(fit, robust=Covariance.restore(stored.part("covariance"), len(design.names)))
