"""Least squares with absorbed effects, counted as R's fixest counts them (Bergé 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.errors import Fix, InvalidData, Note, SingularMatrix, counted, listed
from leastwise.engine.arrays import Floats, Mask, codes_of, defined
from leastwise.engine.data.dataset import Dataset, check_magnitudes
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.summary import Summary, summarise
from leastwise.engine.grouped.absorbed.fit import AbsorbedFactor, AbsorbedFit, level_roots
from leastwise.engine.grouped.absorbed.identification import NullSpace
from leastwise.engine.grouped.absorbed.singletons import Singletons
from leastwise.engine.grouped.absorbed.within import Within
from leastwise.engine.inference.analysis import ErrorOptions, analyse
from leastwise.engine.inference.regression import Regression
from leastwise.engine.inference.whitening import Whitening
from leastwise.engine.instrumented.first_stage import FirstStage, with_instruments
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, Problem, input_rounding
from leastwise.engine.linalg.rank import LeastSquares, least_squares
from leastwise.engine.linalg.singular import dependent_terms, idle_products
from leastwise.engine.linear.least_squares import EXACT_FIT
from leastwise.engine.results import Description

# The share of a demeaned column that may be the iteration's error, as far as rank is concerned.
_SOLVER_ERROR = 1e-7
_PROBE_ROWS = 500


@dataclass(frozen=True)
class Absorption:
    """A fit with absorbed effects, and the regression on demeaned rows that gave its slopes."""

    fit: AbsorbedFit
    kept: Mask | None  # the rows that are not singletons; None for all
    demeaned: Dataset  # those rows
    regression: Regression
    within: Within
    first_stage: FirstStage | None


def absorb(data: Dataset, *, drops_terms: bool) -> Absorption:
    """Absorb the keys of `data`. A term that they leave nothing of is refused, or dropped."""
    design, keyed = data.design.unkeyed, data.rows
    terms = len(design.names)
    columns = enumerate(data.design.keys, terms)
    factors = [Grouping(data.names[c], codes_of(keyed.x[:, c]), len(own)) for c, own in columns]
    every = rows = replace(keyed, x=keyed.x[:, :terms])
    singletons, used, clusters = Singletons.of(factors), factors, data.clusters
    if singletons.kept is not None:
        if not singletons.kept.any():
            raise _all_singletons(factors)
        rows = every.take(np.flatnonzero(singletons.kept))
        used = [factor.take(singletons.kept) for factor in factors]
        clusters = [cluster.take(singletons.kept).compacted() for cluster in clusters]
    compact = [factor.compacted() for factor in used]

    probe = summarise(with_instruments(rows.take(slice(0, None, 1 + len(rows) // _PROBE_ROWS))))
    check_magnitudes(probe, [*design.names, *design.instruments])
    instruments = () if rows.instruments is None else rows.instruments.T
    within = Within.of([*rows.x.T, *instruments, rows.y], rows.weights, compact)
    roundings, left = within.raw_norms * input_rounding(probe), within.demeaned

    def solve(summary: Summary, target: int) -> LeastSquares:
        own = np.append(roundings[: summary.n_terms], roundings[target])
        return _least_squares(summary, own, len(factors))

    rows = replace(rows, x=left[:, :terms], y=left[:, -1], instruments=left[:, terms:-1])
    demeaned = replace(data.like(rows), design=design, clusters=clusters)
    first_stage = FirstStage.of(demeaned, solve) if design.instruments else None
    demeaned = first_stage.projected if first_stage else demeaned
    within, summary = within.only([*range(terms), -1]), demeaned.summary
    check_magnitudes(summary, design.names)
    found = solve(summary, -1)
    if not drops_terms:
        _require_full_rank(found, design, compact)
    whitening = Whitening(found, sum(factor.size - 1 for factor in compact) + 1)
    slopes = found.problem.fits(found.coefficients[None])

    effects = [np.zeros((factor.size + 1, terms + 1)) for factor in factors]
    for effect, factor, own in zip(effects, used, within.effects, strict=True):
        effect[np.flatnonzero(factor.counts)] = own
    singletons.fit_exactly(effects, every.x, every.y, within.mean)
    if null_space := NullSpace.of(factors):
        effects = null_space.least_norm(effects)
        for effect, factor, kept in zip(effects, factors, used, strict=True):
            mean = np.average(effect[:-1], axis=0, weights=kept.weights(rows.weights))
            effect[np.flatnonzero(factor.counts)] -= mean
    root = np.zeros((terms, len(found.columns)))
    root[found.problem.terms[found.columns]] = whitening.slopes
    fit = AbsorbedFit(
        data.design,
        _through(slopes, within.mean),
        _finished(factors, effects, slopes.dense(terms)[0], every.weights, null_space),
        within.mean[:-1],
        root,
        summary.weight,
        float((slopes.residual_factor(summary) ** 2).sum()),
        whitening.df_residual,
        len(found.columns) + whitening.absorbed,
    )
    regression = Regression(whitening, slopes, fit.rss, design, absorbed=compact)
    return Absorption(fit, singletons.kept, demeaned, regression, within, first_stage)


def absorbed_fold(training: Dataset) -> AbsorbedFit | None:
    """Fit a fold, to which a level that it lacks is unseen."""
    fit = absorb(training, drops_terms=True).fit
    return fit if fit.df_residual else None


def _finished(
    factors: Sequence[Grouping],
    effects: Sequence[Floats],
    slopes: Floats,
    weights: Floats | None,
    null_space: NullSpace | None,
) -> list[AbsorbedFactor]:
    """Make the factors as a fit keeps them, from their `effects` on the terms and the target."""
    roots: Sequence[Floats | None] = level_roots(factors, weights) or [None] * len(factors)
    finished = [
        AbsorbedFactor(
            own @ np.append(-slopes, 1), own[:, :-1], np.append(factor.weights(weights), 0), root
        )
        for own, factor, root in zip(effects, factors, roots, strict=True)
    ]
    if null_space is None:
        return finished
    pairs = zip(finished, factors, strict=True)
    total = np.sum([own.effects[factor.codes] for own, factor in pairs], axis=0)
    total *= 1 if weights is None else weights
    sums = [np.append(factor.weights(total), 0) for factor in factors]
    return [
        replace(own, null_vector=vector, level_means=summed / np.where(own.weights, own.weights, 1))
        for own, summed, vector in zip(finished, sums, null_space.random_vector(), strict=True)
    ]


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


def _require_full_rank(fit: LeastSquares, design: Design, factors: Sequence[Grouping]) -> None:
    problem, effects = fit.problem, listed([factor.name for factor in factors])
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


def _all_singletons(factors: Sequence[Grouping]) -> InvalidData:
    names = [factor.name for factor in factors]
    return InvalidData(
        f"The effects of {listed(names)} fit every row exactly, so none is left to estimate from. "
        "Name columns in `absorb` whose values repeat.",
        columns=names,
    )


def with_inference(
    found: Absorption, asked: ErrorOptions, leverages: Floats | None = None
) -> AbsorbedFit:
    """Add the covariance, tests and notes. HC3 needs the effects' `leverages` of the kept rows."""
    regression, data = replace(found.regression, absorbed_leverages=leverages), found.demeaned
    analysis, whitening, rss = analyse(regression, data, asked), regression.whitening, found.fit.rss
    analysis = found.first_stage.added_to(analysis) if found.first_stage else analysis
    noise = np.divide(rss, whitening.df_residual or np.nan)
    more = {
        "absorbed": {factor.name: factor.size for factor in regression.absorbed},
        "within_r2": defined(1 - rss / found.within.norms[-1] ** 2),
        "adjusted_r2": defined(1 - noise * (data.count - 1) / found.within.centred_norms[-1] ** 2),
    }
    notes = [*_notes(found), *analysis.notes]
    notes += [EXACT_FIT] * bool(rss <= (INPUT_ROUNDING * found.within.raw_norms[-1]) ** 2)
    inference = analysis.inference.model_copy(update=more)
    return replace(
        found.fit,
        robust=None if analysis.covariance.kind == "classic" else analysis.covariance,
        description=Description(inference, exact_rss=rss, notes=notes, options=analysis.options),
    )


def _notes(found: Absorption) -> list[Note]:
    notes, fit, names = [], found.regression.whitening.fit, found.demeaned.names
    if found.kept is not None:
        message = (
            f"Left out as singletons: {counted(int((~found.kept).sum()), 'row')} that an absorbed "
            "effect fits exactly. They count in `rows_dropped`, and their levels get effects."
        )
        notes.append(Note(code="singletons", message=message))
    dropped = np.setdiff1d(np.arange(len(names)), fit.problem.terms[fit.columns])
    if len(dropped):
        message = (
            f"Coefficient 0 for {listed([names[term] for term in dropped])}: linearly dependent on "
            "the absorbed effects and earlier terms."
        )
        notes.append(Note(code="dependent_terms_dropped", message=message))
    if found.fit.factors[0].null_vector is not None:
        absorbed = listed([factor.name for factor in found.regression.absorbed])
        message = (
            f"The levels of {absorbed} form sets that no "
            "row links. The slopes are sound, but the data do not determine a prediction that "
            "mixes sets: it gets the flag `unlinked` and a wide interval. Degrees of freedom count "
            "every level, as in fixest."
        )
        notes.append(Note(code="effects_disconnected", message=message))
    return notes
