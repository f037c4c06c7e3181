"""Cross-validation within each group of a stack, on the folds that it would get alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.grouped.members.batch.stack import Moments, Stack
from leastwise.engine.grouped.members.groups import Groups
from leastwise.engine.resampling.assignment import assign, random_pattern
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.tuning.tune import ROWS_A_TERM_TO_IGNORE_COPIES, TIE


@dataclass(frozen=True)
class StackFolds:
    stack: Stack
    segments: Indices  # groups × rows: the fold that tests each row, or `count` for none
    count: int  # of folds; a small group leaves the last ones empty
    failed: Mask  # the groups that cannot be split
    ahead: Floats | None  # as `Assignment.ahead`
    tests: Moments  # groups × folds
    trainings: Moments

    @classmethod
    def of(cls, stack: Stack, groups: Groups, plan: FoldPlan) -> Self:
        assert isinstance(plan.folds, int)
        count, rows, forward = plan.folds, groups.pooled.rows, plan.split == "time"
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
        """Groups × folds × values, from those and terms."""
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
        weights = self.tests.weight[:, :, None]
        total, used = weights.sum(axis=1), (weights > 0).sum(axis=1)
        mse = rss.sum(axis=1) / total
        gaps = (rss / np.where(weights > 0, weights, 1) - mse[:, None]) / mse[:, None]
        return mse, mse * np.sqrt((weights * gaps**2).sum(axis=1) / total / (used - 1))

    def _centre(self, *, intercept: bool) -> Floats:
        return self.trainings.sums / self.trainings.weight[:, :, None] * intercept

    def residuals(self, coefficients: Floats, *, intercept: bool) -> Floats:
        """From groups × folds × terms: each row's held-out error, or NaN."""
        both = np.concatenate([-coefficients, np.ones((*coefficients.shape[:2], 1))], axis=2)
        at_centre = np.vecdot(both, self._centre(intercept=intercept))
        by_fold = both @ self.stack.values - at_centre[:, :, None]
        own = np.take_along_axis(by_fold, self.segments.clip(max=self.count - 1)[:, None], axis=1)
        return np.where(self.segments < self.count, own[:, 0], np.nan)


def _need_their_own(stack: Stack, groups: Groups, plan: FoldPlan) -> Mask:
    """The groups whose folds depend on more than their size. Copies have equal targets."""
    if plan.split == "time" or groups.pooled.grouped:
        return np.ones(len(stack.levels), bool)
    targets = np.sort(np.where(stack.is_real, stack.values[:, -1], np.nan), axis=1)
    is_small = stack.counts <= ROWS_A_TERM_TO_IGNORE_COPIES * len(groups.pooled.names)
    return (plan.copies == "together") & is_small & (np.diff(targets) == 0).any(axis=1)


def _joined(parts: Moments, sets: Floats) -> Moments:
    """`sets` says, for each set, which parts it holds."""
    groups, count, width = parts.sums.shape
    products = sets @ parts.products.reshape(groups, count, -1)
    return Moments(
        parts.count @ sets.T,
        parts.weight @ sets.T,
        parts.origin[:, : len(sets)],
        sets @ parts.sums,
        products.reshape(groups, -1, width, width),
    )


def choose_each(values: Floats, scores: Floats, slack: Floats, *, larger: bool) -> Indices:
    """As `tuning.choose`, along the last axis. With `larger`, a larger value is simpler."""
    scores = np.nan_to_num(scores, nan=np.inf)
    best = scores.argmin(axis=-1, keepdims=True)
    least, spare = (np.take_along_axis(own, best, axis=-1) for own in (scores, slack))
    is_close = scores <= least + np.nan_to_num(spare) + TIE * np.abs(least)
    return np.where(is_close, -values if larger else values, np.inf).argmin(axis=-1)
