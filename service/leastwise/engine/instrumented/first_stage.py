"""The first stage: each endogenous term fitted to the instruments and the other terms.

With X̂ its fitted values and b the two-stage slopes, least squares of y − (X − X̂)·b on X̂ has those
slopes and the residuals y − X·b. So the second stage is an ordinary fit, and every covariance of
that fit is the right one (Wooldridge 2010, section 5.2).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, Note, counted, listed
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices, column_norms, defined
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary
from leastwise.engine.inference.analysis import Analysis, analyse
from leastwise.engine.inference.anova import TermTest, f_test
from leastwise.engine.inference.covariance import CovarianceOption
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.rank import LeastSquares
from leastwise.engine.metrics import has_constant

# Instruments with a lower F are weak (Staiger and Stock 1997).
_WEAK = 10.0

# Least squares on a summary of the terms and instruments, whose target is the column given.
Solver = Callable[[Summary, int], LeastSquares]


class _SettledErrors(NamedTuple):
    """The options that give the second stage's kind of covariance again."""

    covariance: CovarianceOption | None
    lags: int | None


def with_instruments(rows: Rows) -> Rows:
    """Put the instruments, if there are any, after the terms in `x`."""
    if rows.instruments is None:
        return rows
    return replace(rows, x=np.concatenate([rows.x.T, rows.instruments.T]).T, instruments=None)


@dataclass(frozen=True)
class FirstStage:
    """The fits of the endogenous terms, and the rows of the second stage."""

    wide: Dataset  # the terms, then the instruments
    fits: Sequence[LeastSquares]  # one for each endogenous term
    residuals: Floats  # theirs, as columns of the summary's factor
    projected: Dataset

    @classmethod
    def of(cls, data: Dataset, solve: Solver) -> Self:
        design, endogenous = data.design, list(data.design.endogenous)
        terms, names = len(design.names), [*design.names, *design.instruments]
        reserve(8.0 * max(data.counts) * (len(names) + terms + 2), "The first stage")
        wide = _mapped(data, with_instruments, Design(names))
        summary = wide.whole.summary
        fits = [solve(_without(summary, endogenous, target), target) for target in endogenous]
        if (count := len(_instruments_in(fits[0], terms))) < len(endogenous):
            raise _unidentified(design, count)
        lines = [_line(fit) for fit in fits]
        pairs = zip(lines, fits, strict=True)
        residuals = np.hstack([line.residual_factor(fit.problem.summary) for line, fit in pairs])

        second = _without(summary, range(terms, len(names)), len(names))
        second.factor[:, 1:][:, endogenous] -= residuals
        slopes = _line(solve(second, len(names))).dense(len(names))[0, :terms]
        products = {term: own for term, own in design.products.items() if term not in endogenous}
        project = partial(_projected, endogenous, lines, slopes)
        projected = _mapped(wide, project, replace(design, products=products))
        return cls(wide, fits, residuals, projected)

    def added_to(self, second: Analysis) -> Analysis:
        """Add the tests of the instruments, and correct the statistics of the stand-in target."""
        whitening, summary = second.regression.whitening, self.wide.summary
        centred = has_constant(summary, intercept=whitening.fit.problem.intercept)
        total = (summary.centred_norms if centred else summary.raw_norms)[-1] ** 2
        noise = second.regression.rss / (whitening.df_residual or np.nan)
        pairs = zip(self.projected.design.endogenous, self.fits, strict=True)
        tests = [self._test(second, term, fit) for term, fit in pairs]
        details = {
            "first_stage": tests,
            "adjusted_r2": defined(1 - noise * (summary.count - centred) / total),
            "aic": None,
            "bic": None,
        }
        notes = second.notes + self._weak_notes(second, tests)
        return replace(second, notes=notes, details=second.details | details)

    def _test(self, second: Analysis, term: int, fit: LeastSquares) -> TermTest:
        """Test that the instruments tell nothing of a term, with the second stage's covariance."""
        line, like, kind = _line(fit), second.regression, second.covariance.kind
        rss = float((line.residual_factor(fit.problem.summary) ** 2).sum())
        regression = replace(like, whitening=replace(like.whitening, fit=fit), line=line, rss=rss)
        data = _mapped(self.wide, partial(_with_target, term), self.wide.design)
        asked = _SettledErrors(None if kind == "cluster" else kind, second.options.get("lags"))
        covariance = analyse(replace(regression, design=data.design), data, asked).covariance
        tested = _instruments_in(fit, len(like.design.names))
        wald = covariance.wald(covariance.root[1 + tested], line.dense(len(data.names))[0, tested])
        return f_test(data.names[term], covariance, wald, len(tested))

    def _weak_notes(self, second: Analysis, tests: Sequence[TermTest]) -> list[Note]:
        """Judge several terms also by the F of each given the others (Sanderson-Windmeijer)."""
        f_values = np.array([test["f"] for test in tests], float)
        if len(tests) > 1:
            root = second.covariance.root[1:][list(self.projected.design.endogenous)]
            inverse, spare = root @ root.T, tests[0]["df"] - len(tests) + 1
            df = replace(second.regression.whitening, fit=self.fits[0]).df_residual
            given = inverse.diagonal() / column_norms(self.residuals @ inverse) ** 2 * df / spare
            f_values = np.fmin(f_values, given)
        if not (weak := [t["term"] for t, f in zip(tests, f_values, strict=True) if f < _WEAK]):
            return []
        message = (
            f"The instruments are weak for {listed(weak)}: the first stage's F"
            f"{', given the other endogenous terms,' * (len(tests) > 1)} is "
            f"{np.nanmin(f_values):.2g}, under {_WEAK:g}. The estimates lean toward least "
            "squares', and their errors and tests cannot be trusted. Use stronger instruments."
        )
        return [Note(code="weak_instruments", message=message)]


def _mapped(data: Dataset, change: Callable[[Rows], Rows], design: Design) -> Dataset:
    batches = data.batches.then(change)
    held = Batches.held(batches) if len(batches) == 1 else batches
    return replace(data, batches=held, design=design)


def _without(summary: Summary, blanked: Sequence[int], target: int) -> Summary:
    """Summarise the same rows with zeros in some columns, and the given column as the target."""
    columns = np.append(np.arange(summary.n_terms), target)
    origin, factor = summary.origin[columns], summary.factor[:, np.append(0, 1 + columns)]
    origin[list(blanked)] = factor[:, 1:][:, list(blanked)] = 0
    return replace(summary, origin=origin, factor=factor, bits=summary.bits[columns])


def _line(fit: LeastSquares) -> LinearFits:
    return fit.problem.fits(fit.coefficients[None])


def _instruments_in(fit: LeastSquares, terms: int) -> Indices:
    used = fit.problem.terms[fit.columns]
    return used[used >= terms]


def _with_target(column: int, rows: Rows) -> Rows:
    return replace(rows, y=rows.x[:, column])


def _projected(
    endogenous: list[int], lines: Sequence[LinearFits], slopes: Floats, wide: Rows
) -> Rows:
    """Make the rows of the second stage."""
    x = wide.x[:, : len(slopes)].copy("F")
    fitted = np.hstack([line.predict(wide.x) for line in lines])
    y = wide.y - (x[:, endogenous] - fitted) @ slopes[endogenous]
    x[:, endogenous] = fitted
    return replace(wide, x=x, y=y)


def _unidentified(design: Design, count: int) -> InvalidData:
    names = [design.names[term] for term in design.endogenous]
    idle = " The rest never vary, or repeat other terms or absorbed effects."
    return InvalidData(
        f"Each endogenous term ({listed(names)}) needs an instrument of its own, and "
        f"{listed(design.instruments)} make {counted(count, 'usable instrument')}."
        f"{idle * (count < len(design.instruments))} Add instruments to `formula`.",
        columns=names[:20],
    )
