"""A finished line under a family's loss, with the quadratic approximation that updates it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, Note, counted
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary, merge
from leastwise.engine.facets import Estimates, KnownResiduals
from leastwise.engine.inference.analysis import Analysis, analyse
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.whitening import Whitening
from leastwise.engine.linalg.leverage import Leverage
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import rounding_rss
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.linear.generalised.errors import Information, reweighted, with_dispersion
from leastwise.engine.linear.generalised.objective import Objective
from leastwise.engine.linear.generalised.reweighting import descend
from leastwise.engine.linear.generalised.working import loss_of_squares, with_target
from leastwise.engine.linear.least_squares import EXACT_FIT, LeastSquaresMethod
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.method import MOST_LEVERAGE, F, Facet, Tuned
from leastwise.engine.metrics import has_constant
from leastwise.engine.offset import with_offset, without_offset
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.limits import Domain
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.options import FamilyOptions
from leastwise.engine.response.response import NO_LIMIT, Response
from leastwise.engine.response.robust import Quantile
from leastwise.engine.results import Description, HeldOut, ModelForm, Path

# An update errs by about half the square of how far it moves the earlier rows' sums.
_FURTHEST_UPDATE = 0.1


@dataclass(frozen=True)
class GeneralisedFit(Estimates, LinearFit):
    """A line on the scale of its family's link. Its summaries hold the terms, and no offset.

    Outside the Gaussian family, the target of `summary` is each row's sum when it was fitted.
    """

    kind = "generalised"

    method: LinearMethod
    working: Summary = field()  # of the rows' expected weights and responses
    information: Information = field()
    usual_offset: float = 0.0
    analysis: Analysis | None = None  # for `ols`, until it is stored
    stored_covariance: Covariance | None = None
    added_loss: float = np.nan  # by its latest rows, which are all of them until an update

    @classmethod
    def of(
        cls,
        objective: Objective,
        design: Design,
        line: LinearFits,
        information: Information,
        working: Summary | None = None,
    ) -> Self:
        """Make the fit of an objective's rows. `working` is their summary, if it is at hand."""
        data = objective.data
        working = working or reweighted(data, line, information.expected).summary
        summary, sample = data.summary, objective.sample
        summary = summary if information.family == GAUSSIAN else with_target(summary, line)
        offset = 0.0 if sample.offset is None else np.average(sample.offset, weights=sample.w)
        return cls(objective.method, design, summary, line, working, information, float(offset))

    @cached_property
    def form(self) -> ModelForm:
        family = self.information.family
        domain = Domain(*np.clip(family.bounds, -NO_LIMIT, NO_LIMIT).tolist())
        centred = has_constant(self.summary, intercept=self.method.intercept)
        return ModelForm(family=family, domain=domain, has_constant=centred)

    def facet(self, kind: Facet[F]) -> F | None:
        is_plain = self.form.family == GAUSSIAN and self.design.offset is None
        has_errors = isinstance(self.method, LeastSquaresMethod)
        is_lacking = (kind is KnownResiduals and not is_plain) or (
            kind is Estimates and not has_errors
        )
        return None if is_lacking else super().facet(kind)

    @cached_property
    def _sum(self) -> Predictor:
        return with_offset(self.dot, self.design, self.usual_offset)

    @cached_property
    def predictor(self) -> Predictor:
        link = self.form.family.link
        return self._sum if link == IDENTITY else Linked(self._sum, Response.plain(link).mean)

    def _whitening(self, working: Summary) -> Whitening:
        """Factorise the terms that were estimated: not those that a sign holds at 0."""
        problem = self.method.problem(Part.without_rows(working, self.design))
        slopes = self.line.dense(working.n_terms)[0, problem.terms]
        is_free = (slopes != 0) | (signs_of(self.method, self.design)[problem.terms] == 0)
        fit = least_squares(problem, np.flatnonzero(is_free))
        if not is_free.all():  # a dropped term must not come back in the place of a held one
            is_free[np.intersect1d(fit.columns, least_squares(problem).dependent)] = False
            fit = least_squares(problem, np.flatnonzero(is_free))
        return Whitening(fit)

    @cached_property
    def _precision(self) -> Whitening | Leverage:
        if isinstance(self.method, LeastSquaresMethod):
            return self._whitening(self.working)
        return Leverage.of(self.working, self.line, intercept=self.method.intercept)

    def variance(self, x: Floats) -> Floats:
        """Compute the variances of the sums, over the dispersion."""
        return self._precision.variance(x[:, : self.summary.n_terms]) * self.information.curvature

    def hold_out(self, rows: Rows) -> HeldOut:
        """Take one of Newton's steps away from each row (Pregibon 1981)."""
        sums, variance = self._sum.predict(rows.x), self.variance(rows.x)
        weights, residuals = self.information.expected(rows.y, sums)
        leverage = rows.w * weights * variance / self.information.curvature
        spare = np.where(leverage < MOST_LEVERAGE, 1 - leverage, np.nan)
        predictions = self.form.family.link.inverse(sums - residuals * leverage / spare)
        is_rough = isinstance(self._precision, Leverage) and not self._precision.is_exact
        return HeldOut(rows, predictions, variance if is_rough else variance / spare)

    def _analysed(self, data: Dataset | None, added: Dataset | None = None) -> Self:
        """Estimate the errors of `ols`. A sandwich has the observed curvature for its bread.

        An update has no `data`. It gives the rows that it `added` if the dispersion was 1 so far.
        """
        method, information, line = self.method, self.information, self.line
        if not isinstance(method, LeastSquaresMethod):
            return self
        whitening, design = self._whitening(self.working), self.design.without_offset
        rss = _rss(line, self.working) * information.inflation
        regression, notes, details = with_dispersion(
            information.family,
            Regression(whitening, line, rss, design),
            data or added,
            self.added_loss if data else np.nan,
        )
        if data is None:
            found = analyse(regression, None, method)
        else:
            rows = without_offset(data)
            found = analyse(regression, reweighted(rows, line, information.expected), method)
            if found.covariance.kind != "classic" and not information.is_canonical:
                observed = reweighted(rows, line, information.observed)
                regression = replace(regression, whitening=self._whitening(observed.summary))
                found = analyse(regression, observed, method.with_options(**found.options))
        if information.family != GAUSSIAN:
            details = dict.fromkeys(["adjusted_r2", "residual_std", "aic", "bic"]) | details
            found = replace(found, notes=notes + found.notes, details=found.details | details)
        return replace(self, analysis=found, stored_covariance=found.covariance)

    @property
    def covariance(self) -> Covariance:
        found = self.stored_covariance or self._analysed(None).stored_covariance
        assert found is not None
        return found

    def finish(self, data: Dataset) -> Self:
        return self._analysed(data)

    def describe(self) -> Description:
        notes = super().describe().notes
        if (link := self.form.family.link) != IDENTITY:
            message = f"Coefficients and inference are on the scale of the mean's {link.title}."
            notes.append(Note(code="link", message=message))
        plain = Description(notes=notes, added_loss=self.added_loss)
        if (found := self.analysis) is None:
            return plain
        is_exact = found.regression.rss <= rounding_rss(self.working)
        notes += [*found.notes, *[EXACT_FIT] * (is_exact and found.regression.dispersion is None)]
        return replace(plain, inference=found.inference, notes=notes, options=found.options)

    def update(self, data: Dataset) -> Tuned:
        """Refit with the earlier rows' quadratic approximation (Luo and Song 2020)."""
        family, rows, recoding = self.form.family, without_offset(data), data.design.from_parent
        if isinstance(family, Quantile):
            raise _no_update("a quantile depends on which side of the line each of them lies")
        summary, working = (
            recoding.summary(own) if recoding else own for own in (self.summary, self.working)
        )
        signs, whole = signs_of(self.method, data.design), merge([summary, rows.summary])
        values = np.array([self.method.asked], float)
        notes = self.method.require_solvable(Part.without_rows(whole, rows.design), values)
        objective = Objective.of(self.method, signs, rows, whole)
        earlier = objective.factor_of(working)
        objective = replace(objective, family=family, earlier=earlier, rescales=False)
        start = objective.solve(earlier, values, np.zeros(1 + objective.problem.n_terms))[0]
        step = descend(objective, values[0], start, family)
        line = objective.lines(step.point)
        moved = (_rss(line, summary) / summary.weight) ** 0.5
        if family != GAUSSIAN and moved > _FURTHEST_UPDATE * family.unit:
            raise _no_update("the new rows move the fit too far for their summary to stand in")
        new = self.of(objective, data.design, line, self.information)
        fit = replace(
            new,
            summary=merge([summary, new.summary]),
            working=merge([working, new.working]),
            usual_offset=self.usual_offset,
            added_loss=step.quadratic.loss - loss_of_squares(_rss(self.line, self.working), family),
        )
        is_fixed = self.stored_covariance is not None and self.stored_covariance.df == np.inf
        message = (
            f"{counted(data.count, 'row')} joined the earlier {summary.count:,}, which are not "
            "kept. So robust errors are null, and plots show the new rows."
        )
        path = replace(Path.unscored(values[0], whole.weight), lines=line)
        notes.append(Note(code="updated", message=message))
        return Tuned(
            self.method, fit._analysed(None, rows if is_fixed else None), path, notes=notes
        )

    def record(self) -> Record:
        return super().record() | {
            "working": self.working.record(),
            "information": self.information.record(),
            "usual_offset": self.usual_offset,
            "covariance": self.stored_covariance and self.stored_covariance.record(),
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Any, design: Design) -> Self:
        stored.require(
            isinstance(method, LinearMethod) and isinstance(method, FamilyOptions), "kind"
        )
        plain, covariance = cls.restored_line(stored, design.without_offset), None
        terms = plain[0].n_terms
        if stored.has("covariance"):
            covariance = Covariance.restore(stored.part("covariance"), terms)
        working = Summary.restore(stored.part("working"), terms)
        information = Information.restore(stored.part("information"), method.objective)
        offset = stored.number("usual_offset")
        return cls(method, design, *plain, working, information, offset, None, covariance)


def signs_of(method: LinearMethod, design: Design) -> Floats:
    return cast(FamilyOptions, method).signs(design.without_offset)


def _rss(line: LinearFits, summary: Summary) -> float:
    return float(np.sum(line.residual_factor(summary) ** 2))


def _no_update(reason: str) -> InvalidRequest:
    return InvalidRequest(
        f"This update would need the earlier rows, which are not kept: {reason}. Fit the model "
        "again on all the rows."
    )
