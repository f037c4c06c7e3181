"""Cross-validation within each group of a stack, on the folds that it would get alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.grouped.members.batch.problems import Stack, StackedProducts
from leastwise.engine.grouped.members.task import MemberTask
from leastwise.engine.resampling.assignment import assign, random_pattern
from leastwise.engine.resampling.errors import pooled_errors
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.tuning.tune import ROWS_A_TERM_TO_IGNORE_COPIES, simplest


@dataclass(frozen=True)
class Validation:
    """The outcome of cross-validating every group of a stack."""

    chosen: Indices  # each group's place among its values
    errors: Floats  # groups × rows: at the chosen value, and NaN for a row that no fold tests
    # The same at the value that the other folds would choose. Intervals use these, since in a small
    # group the best of many values looks better than it is.
    nested_errors: Floats
    ahead: Floats | None  # as `Assignment.ahead`
    doubtful: Mask  # the groups with a fold in doubt, or that cannot be split


def cross_validate(
    task: MemberTask,
    stack: Stack,
    plan: FoldPlan,
    solve: Callable[[StackedProducts, Floats], Floats],
    values: Floats,
    chosen: Indices,
) -> Validation:
    """Test the groups' `values`. A method that does not choose by folds keeps its `chosen` ones.

    `solve` gives the coefficients of each set of rows at each value, or NaN if in doubt.
    """
    method, count, groups = task.method, int(plan.folds), np.arange(len(values))
    segments, unsplit, ahead = _assign(task, stack, plan)
    folds = np.arange(count + 1)
    parts = stack.cross_products_of(segments[:, None] == folds[:, None])
    trains = folds[:-1, None] > folds if plan.looks_forward else folds[:-1, None] != folds
    trains[:, -1] = True
    tests, trainings = parts.joined(np.eye(count, count + 1)), parts.joined(trains.astype(float))
    centres = trainings.sums / trainings.weight[:, :, None] * method.intercept
    lines = solve(trainings, values.repeat(count, axis=0))
    lines = lines.reshape(len(groups), count, *lines.shape[1:])

    def errors_at(by_fold: Indices) -> Floats:
        slopes = lines[groups[:, None], folds[:-1], by_fold]
        signed = np.concatenate([-slopes, np.ones((len(groups), count, 1))], axis=2)
        of_each_fold = signed @ stack.values - np.vecdot(signed, centres)[:, :, None]
        own = np.take_along_axis(of_each_fold, segments.clip(max=count - 1)[:, None], axis=1)
        return np.where(segments < count, own[:, 0], np.nan)

    nested_errors = None
    if method.needs_cross_validation:
        rss, weights = _held_out_rss(tests, centres, lines), tests.weight[:, :, None]
        mse, spread = pooled_errors(rss / np.where(weights > 0, weights, 1), tests.weight)
        slack = spread * (plan.rule == "1se")
        chosen = simplest(values, mse, slack, method)
        rss, weights = (own.sum(axis=1, keepdims=True) - own for own in (rss, weights))
        nested_errors = errors_at(simplest(values[:, None], rss / weights, slack[:, None], method))
    errors, doubtful = errors_at(chosen[:, None]), ~np.isfinite(lines.sum(axis=(1, 2, 3)))
    nested_errors = errors if nested_errors is None else nested_errors
    return Validation(chosen, errors, nested_errors, ahead, doubtful | unsplit)


def _assign(task: MemberTask, stack: Stack, plan: FoldPlan) -> tuple[Indices, Mask, Floats | None]:
    """Give each row's fold as groups × rows, the groups without folds, and `ahead`.

    A row that no fold tests gets the count of folds. A small group leaves the last folds empty.
    """
    count, unsplit = int(plan.folds), np.zeros(len(stack.levels), bool)
    segments = np.full(stack.positions.shape, count)
    for size in np.unique(stack.counts).tolist():
        pattern = random_pattern(size, min(count, size), plan.seed)
        segments[stack.counts == size, :size] = np.resize(pattern, size)
    is_timed = plan.looks_forward and task.rows.keyed.time is not None
    ahead = np.zeros(segments.shape) if is_timed else None
    for place in np.flatnonzero(_has_own_folds(task, stack, plan)).tolist():
        member = task.rows.member(stack.levels[place])
        try:
            assignment = assign(member, plan)
        except InvalidData:
            unsplit[place] = True
            continue
        own = assignment.segments(member.rows, 0)
        segments[place, : len(own)] = np.where(own < assignment.folds, own, count)
        if ahead is not None and assignment.cutoffs is not None:
            tested = np.flatnonzero(own < assignment.folds)
            ahead[place, tested] = assignment.ahead(member.rows.take(tested))
    return segments, unsplit, ahead


def _has_own_folds(task: MemberTask, stack: Stack, plan: FoldPlan) -> Mask:
    """Mark the groups whose folds depend on more than their size. Copies have equal targets."""
    if plan.looks_forward or task.rows.pooled.grouped:
        return np.ones(len(stack.levels), bool)
    targets = np.sort(np.where(stack.is_real, stack.values[:, -1], np.nan), axis=1)
    is_small = stack.counts <= ROWS_A_TERM_TO_IGNORE_COPIES * len(task.design.names)
    return (plan.copies == "together") & is_small & (np.diff(targets) == 0).any(axis=1)


def _held_out_rss(tests: StackedProducts, centres: Floats, lines: Floats) -> Floats:
    """Compute groups × folds × values of the RSS of `lines` that pass through the `centres`."""
    shifted = tests.sums - tests.weight[:, :, None] / 2 * centres
    cross = shifted[:, :, :, None] * centres[:, :, None]
    products = tests.products - cross - cross.mT
    fitted = lines @ products[:, :, :-1]
    rss = np.vecdot(fitted[..., :-1], lines) - 2 * fitted[..., -1]
    return np.maximum(rss + products[:, :, -1:, -1], 0)
