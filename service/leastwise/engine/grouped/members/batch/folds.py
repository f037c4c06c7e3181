"""Cross-validation within each group of a stack, on the folds that it would get alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.grouped.members.batch.problems import CrossProducts, Stack
from leastwise.engine.grouped.members.task import MemberRows
from leastwise.engine.resampling.assignment import assign, random_pattern
from leastwise.engine.resampling.errors import pooled_errors
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.tuning.tune import ROWS_A_TERM_TO_IGNORE_COPIES


@dataclass(frozen=True)
class StackFolds:
    """The folds of every group in a stack, and their cross-products."""

    stack: Stack
    segments: Indices  # groups × rows: the fold that tests each row, or `count` for none
    count: int  # of folds; a small group leaves the last ones empty
    failed: Mask  # the groups that cannot be split
    ahead: Floats | None  # as `Assignment.ahead`
    tests: CrossProducts  # groups × folds
    trainings: CrossProducts

    @classmethod
    def of(cls, stack: Stack, groups: MemberRows, plan: FoldPlan) -> Self:
        count, rows, forward = int(plan.folds), groups.pooled.rows, plan.looks_forward
        segments, failed = np.full(stack.positions.shape, count), np.zeros(len(stack.levels), bool)
        for size in np.unique(stack.counts).tolist():
            pattern = random_pattern(size, min(count, size), plan.seed)
            segments[stack.counts == size, :size] = np.resize(pattern, size)
        ahead = np.zeros(segments.shape) if forward and rows.time is not None else None
        for place in np.flatnonzero(_need_their_own(stack, groups, plan)).tolist():
            member = groups.member(stack.levels[place])
            try:
                assignment = assign(member, plan)
            except InvalidData:
                failed[place] = True
                continue
            own = assignment.segments(member.rows, 0)
            segments[place, : len(own)] = np.where(own < assignment.folds, own, count)
            if ahead is not None and assignment.cutoffs is not None:
                tested = np.flatnonzero(own < assignment.folds)
                ahead[place, tested] = assignment.ahead(member.rows.take(tested))
        folds = np.arange(count + 1)
        parts = stack.moments_of(segments[:, None] == folds[:, None])
        trains = folds[:-1, None] > folds if forward else folds[:-1, None] != folds
        trains[:, -1] = True
        tests, trainings = (
            _joined(parts, np.eye(count, count + 1)),
            _joined(parts, trains.astype(float)),
        )
        return cls(stack, segments, count, failed, ahead, tests, trainings)

    def rss(self, coefficients: Floats, *, intercept: bool) -> Floats:
        """The held-out RSS, as groups × folds × values, of coefficients with those first axes."""
        tests, centre = self.tests, self._centre(intercept=intercept)
        shifted = tests.sums - tests.weight[:, :, None] / 2 * centre
        cross = shifted[:, :, :, None] * centre[:, :, None]
        products = tests.products - cross - cross.mT
        fitted = coefficients @ products[:, :, :-1]
        rss = np.vecdot(fitted[..., :-1], coefficients) - 2 * fitted[..., -1]
        return np.maximum(rss + products[:, :, -1:, -1], 0)

    def errors_of_others(self, rss: Floats) -> Floats:
        """For each fold, the MSE of each value in all the other folds."""
        weights = self.tests.weight[:, :, None]
        others = weights.sum(axis=1, keepdims=True) - weights
        return (rss.sum(axis=1, keepdims=True) - rss) / others

    def errors(self, rss: Floats) -> tuple[Floats, Floats]:
        """Each value's MSE, and its standard error."""
        weights = self.tests.weight
        return pooled_errors(rss / np.where(weights > 0, weights, 1)[:, :, None], weights)

    def _centre(self, *, intercept: bool) -> Floats:
        return self.trainings.sums / self.trainings.weight[:, :, None] * intercept

    def residuals(self, coefficients: Floats, *, intercept: bool) -> Floats:
        """Each row's held-out error, or NaN, given groups × folds × terms of coefficients."""
        both = np.concatenate([-coefficients, np.ones((*coefficients.shape[:2], 1))], axis=2)
        at_centre = np.vecdot(both, self._centre(intercept=intercept))
        by_fold = both @ self.stack.values - at_centre[:, :, None]
        own = np.take_along_axis(by_fold, self.segments.clip(max=self.count - 1)[:, None], axis=1)
        return np.where(self.segments < self.count, own[:, 0], np.nan)


def _need_their_own(stack: Stack, groups: MemberRows, plan: FoldPlan) -> Mask:
    """The groups whose folds depend on more than their size. Copies have equal targets."""
    if plan.looks_forward or groups.pooled.grouped:
        return np.ones(len(stack.levels), bool)
    targets = np.sort(np.where(stack.is_real, stack.values[:, -1], np.nan), axis=1)
    is_small = stack.counts <= ROWS_A_TERM_TO_IGNORE_COPIES * len(groups.pooled.names)
    return (plan.copies == "together") & is_small & (np.diff(targets) == 0).any(axis=1)


def _joined(parts: CrossProducts, sets: Floats) -> CrossProducts:
    """The cross-products of unions of the parts, which `sets` marks as sets × parts."""
    groups, count, width = parts.sums.shape
    products = sets @ parts.products.reshape(groups, count, -1)
    return CrossProducts(
        parts.count @ sets.T,
        parts.weight @ sets.T,
        parts.origin[:, : len(sets)],
        sets @ parts.sums,
        products.reshape(groups, -1, width, width),
    )
