"""Fitting a member to each level: in stacks where that gives the same model, and else alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.core.errors import Note, counted, listed
from leastwise.core.progress import steps
from leastwise.core.work import MICROSECOND, afford, checkpoint
from leastwise.engine.arrays import Floats, Indices, codes_of
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.grouped.members.batch.fitting import FittedStack, fit_stacks
from leastwise.engine.grouped.members.batch.paths import solver_for
from leastwise.engine.grouped.members.fit import BATCHED, POOLED, SEPARATE, FittedMember, MembersFit
from leastwise.engine.grouped.members.lines import Lines, MemberLines
from leastwise.engine.grouped.members.noise import NoisePrior
from leastwise.engine.grouped.members.separate import fit_alone, held_out_rows
from leastwise.engine.grouped.members.task import MemberErrors, MemberTask, RowsByLevel
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import USUAL_FOLDS, FoldPlan
from leastwise.engine.response.family import Family
from leastwise.engine.response.response import transform_notes
from leastwise.engine.results import HeldOut, Path

# A line needs 2 more rows than terms, or this many if it is shrunken. Curves need more.
_ROWS_FOR_SHRUNKEN, _ROWS_FOR_CURVES = 10, 20
_ROWS_FOR_A_LEVEL = 3  # for each term of a series, whose own level beats any pooled one
_OVERHEAD = 1_000 * MICROSECOND  # of a member that is fitted alone
_STACK_SPEEDUP = 20
_REMEDY = "Use fewer members, a fixed value of the method's option, or method=ridge."
_NOTES_TRUE_OF_ALL = ("constant_column", "dependent_terms_dropped", "k_tuned")


def _least_rows(method: Method, terms: int) -> int:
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
    """Estimate what fitting the members costs, for groups of these sizes."""
    alone = _operations_alone(method, counts[counts >= _least_rows(method, terms)], terms)
    return alone / _STACK_SPEEDUP if solver_for(method, terms) else alone


def fit_members(method: Method, data: Dataset, plan: FoldPlan | None) -> Tuned:
    """Fit the pooled model, and a member to each level of the key in the last column."""
    rows = RowsByLevel.of(data)
    counts, terms = rows.counts, len(rows.pooled.names)
    afford(operations(method, counts, terms), f"Fitting {len(counts):,} members", _REMEDY)
    pooled = method.fit(rows.pooled, plan)
    pooled_fit = pooled.fit if data.is_fold else pooled.fit.finish(rows.pooled)
    task = MemberTask(method, plan, rows, pooled_fit)

    least = _least_rows(method, terms)
    if "date" in task.design.penalties:
        least = min(least, _ROWS_FOR_A_LEVEL * (terms + 1))
    routes, waiting = np.full(len(counts) + 1, POOLED), counts >= least
    stacks = fit_stacks(task, np.flatnonzero(waiting))
    for stack in stacks:
        routes[stack.levels] = BATCHED
        waiting[stack.levels] = waiting[stack.singular] = False
    errors = [stack.errors for stack in stacks]

    what = f"Fitting {int(waiting.sum()):,} members one by one"
    afford(_operations_alone(method, counts[waiting], terms), what, _REMEDY)
    separate: list[FittedMember] = []
    for level in steps(np.flatnonzero(waiting).tolist(), 0.9):
        checkpoint()
        if found := fit_alone(task, level):
            routes[level] = SEPARATE + len(separate)
            separate.append(found[0])
            errors.append(found[1])

    members = FittedMember(pooled.method, pooled_fit), _joined(task, stacks), separate
    fit = MembersFit(data.design, task.link, routes, np.ones(len(routes)), counts, *members)
    path = Path.unscored(0, float(rows.keyed.w.sum()))
    if not task.holds_out:
        return Tuned(pooled.method, fit, path)
    noise, held_out, error = _calibration(task, fit, pooled, list(filter(None, errors)))
    notes = [note for note in pooled.notes if note.code in _NOTES_TRUE_OF_ALL] + _notes(task, fit)
    return Tuned(
        pooled.method, replace(fit, noise=noise), path, pooled.plan, held_out, notes, error
    )


def _joined(task: MemberTask, stacks: Sequence[FittedStack]) -> MemberLines | None:
    if not any(len(stack.levels) for stack in stacks):
        return None
    levels = np.concatenate([stack.levels for stack in stacks])
    slots = np.zeros(len(task.rows.counts), np.intp)
    slots[levels] = np.arange(len(levels))
    return MemberLines(task.design, task.link, slots, Lines.joined([own.lines for own in stacks]))


def _calibration(
    task: MemberTask, fit: MembersFit, pooled: Tuned, errors: Sequence[MemberErrors]
) -> tuple[Floats, HeldOut, tuple[float, float]]:
    """Give the size of each member's errors, held-out rows of all of them, and their error."""
    rows, is_pooled = task.rows, fit.routes == POOLED
    squares, df = np.zeros((2, len(fit.routes)))
    mse = np.full(len(fit.routes), pooled.error[0])
    for own in errors:
        squares[own.levels], df[own.levels], mse[own.levels] = own.squares, own.df, own.mse
    prior, overall = NoisePrior.of(squares, df), _pooled_noise(task, pooled)

    pieces = [own.sample for own in errors]
    is_timed = bool(pieces) and all(piece.ahead is not None for piece in pieces)
    sampled = np.flatnonzero(rows.is_sampled)
    if len(sampled := sampled[is_pooled[rows.codes[sampled]]]) and not is_timed:
        found = task.pooled.hold_out(rows.pooled.rows.take(sampled))
        pieces.append(replace(found, rows=rows.keyed.take(sampled)))
    held_out = HeldOut.joined(pieces)
    # A row's own error is no part of the scale that it is judged by.
    levels, alone = codes_of(held_out.rows.x[:, -1]), held_out.errors(task.link) ** 2
    of_others = prior.scales(squares[levels] - alone, df[levels] - 1)
    return (
        np.where(is_pooled, overall, prior.scales(squares, df)),
        replace(held_out, noise_scale=np.where(is_pooled[levels], overall, of_others)),
        _error(rows, mse[:-1], held_out, fit.form.family) if pooled.plan else (np.nan, np.nan),
    )


def _pooled_noise(task: MemberTask, pooled: Tuned) -> float:
    errors = held_out_rows(pooled, task.pooled, task.rows.pooled).errors(task.link)
    errors = errors[np.isfinite(errors)]
    return float(np.sqrt(errors @ errors / max(len(errors), 1))) or 1e-150


def _error(rows: RowsByLevel, mse: Floats, sample: HeldOut, family: Family) -> tuple[float, float]:
    """Compute the members' held-out loss, and its standard error from the sample's rows."""
    weights = np.bincount(rows.codes, rows.keyed.weights, len(mse)) * np.isfinite(mse)
    losses = family.loss(sample.rows.y, sample.predictions)
    losses = losses[np.isfinite(losses)]
    spread = np.sqrt(np.sum((losses - losses.sum() / len(losses)) ** 2) / len(losses))
    total = weights @ np.nan_to_num(mse) / np.float64(weights.sum())
    return float(total), float(spread / np.sqrt(len(rows.codes)))


def _notes(task: MemberTask, fit: MembersFit) -> list[Note]:
    notes, labels = [], fit.design.keys[0]
    if len(unfitted := np.flatnonzero(fit.routes[:-1] == POOLED).tolist()):
        message = (
            f"The pooled model serves {len(unfitted):,} of {counted(len(labels), 'member')}, "
            f"whose rows are too few or singular: {listed([labels[level] for level in unfitted])}."
        )
        notes.append(Note(code="members_pooled", message=message))
    constant = task.constant & (np.arange(len(task.constant)) != fit.design.offset)
    varying = np.ptp(task.rows.pooled.rows.x[:, constant], axis=0) > 0
    owners = [fit.design.owners[term] for term in np.flatnonzero(constant)[varying]]
    if owners and len(unfitted) < len(labels):
        message = (
            f"No member's rows vary in {listed(list(dict.fromkeys(owners)))}, so only the pooled "
            "model learns from that."
        )
        notes.append(Note(code="constant_column", message=message))
    return notes + transform_notes(task.link, "The members' coefficients")
