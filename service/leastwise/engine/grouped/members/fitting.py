"""Fit a member to each level: together where that gives the same model, and otherwise alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.core.errors import Note, counted, listed
from leastwise.core.progress import steps
from leastwise.core.work import MICROSECOND, afford, checkpoint, reserve
from leastwise.engine.arrays import Floats, Indices, codes_of
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.grouped.members.batch.fitting import FittedStack, batchable, fit_batches
from leastwise.engine.grouped.members.batch.paths import paths_for
from leastwise.engine.grouped.members.fit import BATCHED, POOLED, SEPARATE, Member, MembersFit
from leastwise.engine.grouped.members.lines import Lines, MemberLines
from leastwise.engine.grouped.members.noise import NoisePrior
from leastwise.engine.grouped.members.separate import fit_alone, with_variance
from leastwise.engine.grouped.members.task import HELD_OUT_ROWS, MemberErrors, MemberRows, Task
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import USUAL_FOLDS, FoldPlan
from leastwise.engine.response.family import Family
from leastwise.engine.response.response import transform_notes
from leastwise.engine.results import HeldOut, Path

# A line needs 2 more rows than terms, or this many if it is shrunken. Curves need more.
_ROWS_FOR_SHRUNKEN, _ROWS_FOR_CURVES = 10, 20
_ROWS_FOR_A_LEVEL = 3  # for each term of a series, whose own level beats any pooled one
_OVERHEAD = 1_000 * MICROSECOND  # of a member that is fitted alone
_BATCH_GAIN = 20


def least_rows(method: Method, terms: int) -> int:
    if not method.expands_terms:
        return _ROWS_FOR_CURVES
    if method.has_exact_intervals:  # it may lack some levels, so its rank decides
        return 1 + method.intercept
    return min(terms + 2, _ROWS_FOR_SHRUNKEN)


def _operations_alone(method: Method, counts: Indices, terms: int) -> float:
    folds = 0 if method.has_exact_intervals else USUAL_FOLDS // (2 - method.needs_cross_validation)
    sizes, repeats = np.unique(counts, return_counts=True)
    each = [method.operations_with_folds(size, terms, folds) for size in sizes.tolist()]
    return float(repeats @ (np.array(each) + _OVERHEAD))


def operations(method: Method, counts: Indices, terms: int) -> float:
    """Roughly what the members cost, for groups of these sizes."""
    alone = _operations_alone(method, counts[counts >= least_rows(method, terms)], terms)
    return alone / _BATCH_GAIN if paths_for(method, terms) else alone


def fit_members(method: Method, data: Dataset, plan: FoldPlan | None) -> Tuned:
    """Fit the pooled model, and a member to each level of the key in the last column."""
    groups = MemberRows.of(data)
    counts, terms = groups.counts, len(groups.pooled.names)
    remedy = "Use fewer members, a fixed value of the method's option, or method=ridge."
    afford(operations(method, counts, terms), f"Fitting {len(counts):,} members", remedy)
    pooled = method.fit(groups.pooled, plan)
    pooled_fit = pooled.fit if data.is_fold else pooled.fit.finish(groups.pooled)
    constant = groups.never_varying() if method.expands_terms else np.zeros(terms, bool)
    task = Task(method, plan, groups, pooled_fit, constant)

    least = least_rows(method, terms)
    if "date" in task.design.penalties:
        least = min(least, _ROWS_FOR_A_LEVEL * (terms + 1))
    levels = np.flatnonzero(counts >= least)
    together = levels[batchable(task, levels) & (data.design.offset is None)]
    reserve(16.0 * len(together) * (terms + 2) ** 2, "The members")
    batches = fit_batches(task, together)
    routes, waiting = np.full(len(counts) + 1, POOLED), np.zeros(len(counts), bool)
    waiting[levels] = True
    for batch in batches:
        routes[batch.levels], waiting[batch.levels], waiting[batch.singular] = BATCHED, False, False
    errors = [batch.errors for batch in batches if batch.errors]

    what = f"Fitting {int(waiting.sum()):,} members one by one"
    afford(_operations_alone(method, counts[waiting], terms), what, remedy)
    separate: list[Member] = []
    for level in steps(np.flatnonzero(waiting).tolist(), 0.9):
        checkpoint()
        if found := fit_alone(task, level):
            routes[level] = SEPARATE + len(separate)
            separate.append(found[0])
            errors += [found[1]] if found[1] else []

    fit = MembersFit(
        data.design,
        task.link,
        routes,
        np.ones(len(routes)),
        counts,
        Member(pooled.method, pooled_fit),
        _joined(task, batches),
        separate,
    )
    tuned = Tuned(pooled.method, fit, Path.unscored(0, float(groups.keyed.w.sum())))
    if not task.holds_out:
        return tuned
    notes = [note for note in pooled.notes if note.code in _TRUE_OF_ALL]
    notes += _notes(task, fit)
    return replace(_calibrated(task, tuned, fit, pooled, errors), notes=notes)


_TRUE_OF_ALL = ("constant_column", "dependent_terms_dropped", "k_tuned")


def _joined(task: Task, batches: Sequence[FittedStack]) -> MemberLines | None:
    levels = np.concatenate([np.zeros(0, np.intp), *(batch.levels for batch in batches)])
    if not len(levels):
        return None
    slots = np.zeros(len(task.groups.counts), np.intp)
    slots[levels] = np.arange(len(levels))
    lines = Lines.joined([batch.lines for batch in batches])
    return MemberLines(task.design, task.link, slots, lines)


def _calibrated(
    task: Task, tuned: Tuned, fit: MembersFit, pooled: Tuned, errors: Sequence[MemberErrors]
) -> Tuned:
    """Add the size of each member's errors, and held-out rows of all of them."""
    groups, is_pooled = task.groups, fit.routes == POOLED
    squares, df = np.zeros((2, len(fit.routes)))
    mse = np.full(len(fit.routes), pooled.error[0])
    for own in errors:
        squares[own.levels], df[own.levels], mse[own.levels] = own.squares, own.df, own.mse
    prior, overall = NoisePrior.of(squares, df), _pooled_noise(task, pooled)
    noise = np.where(is_pooled, overall, prior.scales(squares, df))

    pieces = [own.sample for own in errors]
    is_timed = bool(pieces) and all(piece.ahead is not None for piece in pieces)
    sampled = np.flatnonzero(groups.is_sampled)
    if len(sampled := sampled[is_pooled[groups.codes[sampled]]]) and not is_timed:
        found = task.pooled.hold_out(groups.pooled.rows.take(sampled))
        pieces.append(replace(found, rows=groups.keyed.take(sampled)))
    held_out = HeldOut.joined(pieces)
    # A row's own error is no part of the scale that it is judged by.
    levels, alone = codes_of(held_out.rows.x[:, -1]), held_out.errors(task.link) ** 2
    others = prior.scales(squares[levels] - alone, df[levels] - 1)
    held_out = replace(held_out, noise_scale=np.where(is_pooled[levels], overall, others))
    error = _error(groups, mse[:-1], held_out, fit.family) if pooled.plan else (np.nan, np.nan)
    return replace(
        tuned, fit=replace(fit, noise=noise), plan=pooled.plan, held_out=held_out, own_error=error
    )


def _pooled_noise(task: Task, pooled: Tuned) -> float:
    found = pooled.held_out or task.pooled.hold_out(task.groups.pooled.sample(HELD_OUT_ROWS))
    errors = with_variance(found, task.pooled).errors(task.link)
    errors = errors[np.isfinite(errors)]
    return float(np.sqrt(errors @ errors / max(len(errors), 1))) or 1e-150


def _error(groups: MemberRows, mse: Floats, sample: HeldOut, family: Family) -> tuple[float, float]:
    """Compute the members' held-out loss, and its standard error from the sample's rows."""
    weights = np.bincount(groups.codes, groups.keyed.weights, len(mse)) * np.isfinite(mse)
    squares = family.loss(sample.rows.y, sample.predictions)
    squares = squares[np.isfinite(squares)]
    spread = np.sqrt(np.sum((squares - squares.sum() / len(squares)) ** 2) / len(squares))
    total = weights @ np.nan_to_num(mse) / np.float64(weights.sum())
    return float(total), float(spread / np.sqrt(len(groups.codes)))


def _notes(task: Task, fit: MembersFit) -> list[Note]:
    notes, labels, constant = [], fit.design.keys[0], task.constant
    if len(unfitted := np.flatnonzero(fit.routes[:-1] == POOLED).tolist()):
        message = (
            f"The pooled model serves {len(unfitted):,} of {counted(len(labels), 'member')}, "
            f"whose rows are too few or singular: {listed([labels[level] for level in unfitted])}."
        )
        notes.append(Note(code="members_pooled", message=message))
    constant = constant & (np.arange(len(constant)) != fit.design.offset)
    varying = np.ptp(task.groups.pooled.rows.x[:, constant], axis=0) > 0
    owners = [fit.design.owners[term] for term in np.flatnonzero(constant)[varying]]
    if owners and len(unfitted) < len(labels):
        message = (
            f"No member's rows vary in {listed(list(dict.fromkeys(owners)))}, so only the pooled "
            "model learns from that."
        )
        notes.append(Note(code="constant_column", message=message))
    return notes + transform_notes(task.link, "The members' coefficients")
