"""Least squares with absorbed effects, counted as R's fixest counts them (Bergé 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from leastwise.core.errors import InvalidData, Note, SingularMatrix, counted, listed, quoted
from leastwise.engine.arrays import Floats, Mask, codes_of, defined
from leastwise.engine.data.dataset import Dataset, check_magnitudes
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary, summarise
from leastwise.engine.grouped.absorbed.clusters import clustered_inference
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit, Factor
from leastwise.engine.grouped.absorbed.leverage import level_roots
from leastwise.engine.grouped.absorbed.singletons import Singletons
from leastwise.engine.grouped.absorbed.within import Within, connected_sets
from leastwise.engine.inference import Whitening, infer
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, Problem, input_rounding
from leastwise.engine.linalg.rank import LeastSquares, least_squares
from leastwise.engine.linalg.singular import dependent_terms, idle_products
from leastwise.engine.results import Description

# The share of a remainder that may be the iteration's error, as far as rank is concerned.
_SOLVER_ERROR = 1e-7
_PROBE_ROWS = 500
_MOST_FACTORS_COMPARED = 4


@dataclass(frozen=True)
class Absorption:
    """The slopes on what the effects leave of the rows."""

    fit: AbsorbedFit
    kept: Mask | None  # the rows that are not singletons; None for all
    factors: list[Grouping]  # of those rows
    remainders: Dataset
    whitening: Whitening
    slopes: LinearFits
    within: Within


def absorb(data: Dataset, *, drops_terms: bool) -> Absorption:
    """The keys of `data` are absorbed. A term that they leave nothing of is refused, or dropped."""
    design, keyed = data.design.unkeyed, data.rows
    terms = len(design.names)
    columns = enumerate(data.design.keys, terms)
    factors = [Grouping(data.names[c], codes_of(keyed.x[:, c]), len(own)) for c, own in columns]
    every = rows = Rows(keyed.x[:, :terms], keyed.y, keyed.weights)
    singletons, used = Singletons.of(factors), factors
    if singletons.kept is not None:
        if not singletons.kept.any():
            raise _all_singletons(factors)
        rows = every.take(np.flatnonzero(singletons.kept))
        used = [factor.take(singletons.kept) for factor in factors]
    compact = [factor.compacted() for factor in used]

    probe = summarise(rows.take(slice(0, None, 1 + len(rows) // _PROBE_ROWS)))
    check_magnitudes(probe, design.names)
    within, rounding = Within.of(rows, compact), input_rounding(probe)
    left = Rows(within.remainders[:, :-1], within.remainders[:, -1], rows.weights)
    remainders = replace(data, design=design).like(left)
    summary = remainders.summary
    check_magnitudes(summary, design.names)
    found = _least_squares(summary, within.raw_norms * rounding, len(factors))
    if not drops_terms:
        _require_full_rank(found, design, compact)
    whitening = Whitening(found, sum(factor.size - 1 for factor in compact) + 1)
    slopes = found.problem.fits(found.coefficients[None])

    effects = [np.zeros((factor.size + 1, terms + 1)) for factor in factors]
    for effect, factor, own in zip(effects, used, within.effects, strict=True):
        effect[np.flatnonzero(factor.counts)] = own
    singletons.fit_exactly(effects, every.x, every.y, within.mean)
    of_residual = np.append(-slopes.dense(terms)[0], 1)
    root = np.zeros((terms, len(found.columns)))
    root[found.problem.terms[found.columns]] = whitening.to_estimates
    roots: Sequence[Floats | None] = level_roots(factors, every.weights) or [None] * len(factors)
    fit = AbsorbedFit(
        data.design,
        _through(slopes, within.mean),
        [
            Factor(
                effect @ of_residual,
                effect[:, :-1],
                np.append(factor.weights(every.weights), 0),
                own,
            )
            for effect, factor, own in zip(effects, factors, roots, strict=True)
        ],
        within.mean[:-1],
        root,
        summary.weight,
        float((slopes.residual_factor(summary) ** 2).sum()),
        whitening.df_residual,
        len(found.columns) + whitening.absorbed,
    )
    return Absorption(fit, singletons.kept, compact, remainders, whitening, slopes, within)


def _through(slopes: LinearFits, mean: Floats) -> LinearFits:
    origin = mean[slopes.terms]
    at_zero = mean[-1] - slopes.coefficients @ origin
    return replace(slopes, origin=origin, at_origin=mean[-1:], intercepts=at_zero)


def _least_squares(summary: Summary, roundings: Floats, factors: int) -> LeastSquares:
    """A remainder keeps the rounding of the whole column, of which `roundings` has the norms."""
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
    raise SingularMatrix(message, columns=columns)


def _all_singletons(factors: Sequence[Grouping]) -> InvalidData:
    names = [factor.name for factor in factors]
    return InvalidData(
        f"The effects of {listed(names)} fit every row exactly, so none is left to estimate from. "
        "Name columns in `absorb` whose values repeat.",
        columns=names,
    )


def describe(
    found: Absorption, clusters: Sequence[Grouping], leverages: Floats | None = None
) -> Description:
    """`clusters`, or the `leverages` that ask for HC3 errors, are of the rows that were kept."""
    whitening, data, rss = found.whitening, found.remainders, found.fit.rss
    if clusters:
        inference, notes = clustered_inference(
            whitening, found.slopes, data, rss, clusters, found.factors
        )
    else:
        robust = None if leverages is None else whitening.hc3(found.slopes, data, leverages)
        inference, notes = infer(whitening, found.slopes, list(data.names), rss, robust), []
    noise = np.divide(rss, whitening.df_residual or np.nan)
    total = found.within.centred_norms[-1] ** 2
    more = {
        "absorbed": {factor.name: factor.size for factor in found.factors},
        "within_r2": defined(1 - rss / whitening.fit.problem.summary.raw_norms[-1] ** 2),
        "adjusted_r2": defined(1 - noise * (data.count - 1) / total),
    }
    if rss <= (INPUT_ROUNDING * found.within.raw_norms[-1]) ** 2:
        message = "The fit is exact to rounding, so standard errors and p-values say nothing."
        notes.append(Note(code="exact_fit", message=message))
    notes = [*_notes(found), *notes]
    return Description(inference.model_copy(update=more), exact_rss=rss, notes=notes)


def _notes(found: Absorption) -> list[Note]:
    notes, fit, names = [], found.whitening.fit, found.remainders.names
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
    for first, second in combinations(found.factors[:_MOST_FACTORS_COMPARED], 2):
        if (sets := connected_sets(first, second)) > 1:
            message = (
                f"The levels of {quoted(first.name)} and {quoted(second.name)} form {sets:,} sets "
                "that no row links. The slopes are sound, but a prediction for levels from "
                "different sets is arbitrary. Degrees of freedom count every level, as in fixest."
            )
            return [*notes, Note(code="effects_disconnected", message=message)]
    return notes
