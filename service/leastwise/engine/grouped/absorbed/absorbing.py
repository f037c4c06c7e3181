"""Least squares with absorbed effects, counted as R's fixest counts them (Bergé 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.errors import Fix, Note, SingularMatrix, counted, listed
from leastwise.engine.arrays import Floats, Mask, codes_of, defined
from leastwise.engine.data.dataset import Dataset, check_magnitudes
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.summary import Summary, summarise
from leastwise.engine.grouped.absorbed.effects import finished_factors
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit
from leastwise.engine.grouped.absorbed.identification import NullSpace, for_every_level
from leastwise.engine.grouped.absorbed.singletons import Singletons
from leastwise.engine.grouped.absorbed.within import Within
from leastwise.engine.inference.analysis import analyse
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.whitening import Whitening
from leastwise.engine.instrumented.first_stage import FirstStage, with_instruments
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, Problem, input_rounding
from leastwise.engine.linalg.rank import LeastSquares, least_squares
from leastwise.engine.linalg.singular import dependent_terms, idle_products
from leastwise.engine.linear.least_squares import EXACT_FIT
from leastwise.engine.linear.ols import Ols
from leastwise.engine.results import Description

# The share of a demeaned column that may be the iteration's error, as far as rank is concerned.
_SOLVER_ERROR = 1e-7
_PROBE_ROWS = 500


@dataclass(frozen=True)
class _WithinRegression:
    """The regression of the demeaned target on the demeaned terms, which gives the slopes."""

    within: Within
    demeaned: Dataset  # with instruments, the rows of the second stage
    regression: Regression
    first_stage: FirstStage | None

    @classmethod
    def of(cls, data: Dataset, factors: Sequence[Grouping]) -> Self:
        """Regress rows without keys, of which every level of the `factors` has several."""
        rows, design, terms = data.rows, data.design, len(data.names)
        probe = summarise(with_instruments(rows.take(slice(0, None, 1 + len(rows) // _PROBE_ROWS))))
        check_magnitudes(probe, [*design.names, *design.instruments])
        instruments = () if rows.instruments is None else rows.instruments.T
        within = Within.of([*rows.x.T, *instruments, rows.y], rows.weights, factors)
        roundings, left = within.raw_norms * input_rounding(probe), within.demeaned

        def solve(summary: Summary, target: int) -> LeastSquares:
            own = np.append(roundings[: summary.n_terms], roundings[target])
            return _least_squares(summary, own, len(factors))

        rows = replace(rows, x=left[:, :terms], y=left[:, -1], instruments=left[:, terms:-1])
        demeaned = replace(data.like(rows), clusters=data.clusters)
        first_stage = FirstStage.of(demeaned, solve) if design.instruments else None
        demeaned = first_stage.projected if first_stage else demeaned
        found = solve(demeaned.whole.summary, -1)
        whitening = Whitening(found, sum(factor.size - 1 for factor in factors) + 1)
        slopes = found.problem.fits(found.coefficients[None])
        rss = float(slopes.rss(demeaned.whole)[0])
        regression = Regression(whitening, slopes, rss, design, absorbed=factors)
        return cls(within, demeaned, regression, first_stage)


def absorb(method: Ols, data: Dataset) -> tuple[AbsorbedFit, Mask | None]:
    """Fit with an effect for each level of the keys, and with the covariance, tests and notes.

    The mask is of the rows that count, which are all but singletons. It is None if all count.
    """
    fit, found, kept = _fit(data)
    if method.singular == "error":
        _require_full_rank(found.regression)
    regression = found.regression
    if method.covariance == "hc3":
        leverages = fit.effect_leverages(data.rows)
        leverages = leverages if kept is None else leverages[kept]
        regression = replace(regression, absorbed_leverages=leverages)
    analysis = analyse(regression, found.demeaned, method)
    analysis = found.first_stage.added_to(analysis) if found.first_stage else analysis

    within, noise = found.within, np.divide(fit.rss, fit.df_residual or np.nan)
    variance = within.centred_norms[-1] ** 2 / (found.demeaned.count - 1)
    details = {
        "absorbed": {factor.name: factor.size for factor in regression.absorbed},
        "within_r2": defined(1 - fit.rss / within.norms[-1] ** 2),
        "adjusted_r2": defined(1 - noise / variance),
    }
    notes = [*_notes(fit, regression, kept), *analysis.notes]
    notes += [EXACT_FIT] * bool(fit.rss <= (INPUT_ROUNDING * within.raw_norms[-1]) ** 2)
    inference = analysis.inference.model_copy(update=details)
    description = Description(inference, exact_rss=fit.rss, notes=notes, options=analysis.options)
    robust = None if analysis.covariance.kind == "classic" else analysis.covariance
    return replace(fit, robust=robust, description=description), kept


def absorbed_fold(training: Dataset) -> AbsorbedFit | None:
    """Fit a fold's rows, or give None if they leave no degrees of freedom."""
    fit = _fit(training)[0]
    return fit if fit.df_residual else None


def _fit(data: Dataset) -> tuple[AbsorbedFit, _WithinRegression, Mask | None]:
    """Regress the rows that are not singletons, and then find every level's effect."""
    design, keyed = data.design.unkeyed, data.rows
    terms = len(design.names)
    keys = enumerate(data.design.keys, terms)
    factors = [Grouping(data.names[c], codes_of(keyed.x[:, c]), len(own)) for c, own in keys]
    every = rows = replace(keyed, x=keyed.x[:, :terms])
    singletons, used, clusters = Singletons.of(factors), factors, data.clusters
    if (kept := singletons.kept) is not None:
        rows, used = every.take(np.flatnonzero(kept)), [factor.take(kept) for factor in factors]
        clusters = [cluster.take(kept).compacted() for cluster in clusters]
    unkeyed = replace(data.like(rows), design=design, clusters=clusters)
    found = _WithinRegression.of(unkeyed, [factor.compacted() for factor in used])

    columns = [*range(terms), -1]  # the instruments' effects are of no more use
    mean, regression = found.within.mean[columns], found.regression
    effects = [
        for_every_level(factor, own[:, columns])
        for factor, own in zip(used, found.within.effects, strict=True)
    ]
    singletons.fit_exactly(effects, every, mean)
    if null_space := NullSpace.of(factors):
        effects = null_space.least_norm(effects)
        for effect, factor, counted_rows in zip(effects, factors, used, strict=True):
            average = np.average(effect[:-1], axis=0, weights=counted_rows.weights(rows.weights))
            effect[np.flatnonzero(factor.counts)] -= average
    slopes, whitening = regression.line.dense(terms)[0], regression.whitening
    fit = AbsorbedFit(
        data.design,
        _through(regression.line, mean),
        finished_factors(factors, effects, slopes, every.weights, null_space),
        mean[:-1],
        regression.classic_covariance().root[1:],
        found.demeaned.summary.weight,
        regression.rss,
        whitening.df_residual,
        whitening.rank + whitening.absorbed,
    )
    return fit, found, kept


def _through(slopes: LinearFits, mean: Floats) -> LinearFits:
    """Make the line with these slopes through the `mean` of the terms and the target."""
    origin = mean[slopes.terms]
    at_zero = mean[-1] - slopes.coefficients @ origin
    return replace(slopes, origin=origin, at_origin=mean[-1:], intercepts=at_zero)


def _least_squares(summary: Summary, roundings: Floats, factors: int) -> LeastSquares:
    """Regress demeaned columns, which keep the raw ones' rounding. `roundings` has its norms."""
    factor = summary.about(0.0)
    factor[:, 1:] *= summary.raw_norms > roundings / 2
    summary = replace(summary, origin=np.zeros_like(summary.origin), factor=factor)
    problem = Problem.of(summary, intercept=False)
    rounding = roundings[problem.terms] / summary.raw_norms[problem.terms]
    return least_squares(replace(problem, rounding=rounding + _SOLVER_ERROR * (factors > 1)))


def _require_full_rank(regression: Regression) -> None:
    fit, design = regression.whitening.fit, regression.design
    problem, effects = fit.problem, listed([factor.name for factor in regression.absorbed])
    idle = [*idle_products(problem, design.products), *design.spare]
    gone = np.setdiff1d(np.arange(len(design.names)), [*problem.terms, *idle])
    if len(gone):
        columns = [design.names[term] for term in gone]
        cause = f"the effects of {effects} absorb {listed(columns)}. Leave such terms out"
    elif not fit.full_rank and len(dependent := dependent_terms(fit, idle)):
        columns = [design.names[term] for term in dependent]
        cause = (
            f"{listed(columns)} are linearly dependent, given the effects of {effects}. Leave one "
            "of them out"
        )
    else:
        return
    message = f"The matrix is singular: {cause}, or send singular=drop."
    raise SingularMatrix(message, columns=columns, fixes=[Fix("singular", "drop")])


def _notes(fit: AbsorbedFit, regression: Regression, kept: Mask | None) -> list[Note]:
    notes, found, names = [], regression.whitening.fit, regression.design.names
    if kept is not None:
        message = (
            f"Left out as singletons: {counted(int((~kept).sum()), 'row')} that an absorbed "
            "effect fits exactly. They count in `rows_dropped`, and their levels get effects."
        )
        notes.append(Note(code="singletons", message=message))
    dropped = np.setdiff1d(np.arange(len(names)), found.problem.terms[found.columns])
    if len(dropped):
        message = (
            f"Coefficient 0 for {listed([names[term] for term in dropped])}: linearly dependent on "
            "the absorbed effects and earlier terms."
        )
        notes.append(Note(code="dependent_terms_dropped", message=message))
    if fit.factors[0].null_vector is not None:
        absorbed = listed([factor.name for factor in regression.absorbed])
        message = (
            f"The levels of {absorbed} form sets that no row links. The slopes are sound, but the "
            "data do not determine a prediction that mixes sets: it gets the flag `unlinked` and a "
            "wide interval. Degrees of freedom count every level, as in fixest."
        )
        notes.append(Note(code="effects_disconnected", message=message))
    return notes
