"""Which fold each row is in: at random, by group, or by time."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter

import numpy as np

from leastwise.core.errors import Fix, InvalidData, InvalidRequest, LimitExceeded
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.copies import originals
from leastwise.engine.resampling.plan import MOST_FOLDS, USUAL_FOLDS, FoldPlan

# Random folds repeat with this (prime) period, so a batch finds its own without seeing the rest.
_PERIOD = 65_521


def leaves_one_row_out(plan: FoldPlan, data: Dataset) -> bool:
    in_memory = len(data.batches) == 1 and data.count > 2
    if data.design.fills:  # no closed form allows for each fold's own imputation
        return False
    if plan.folds != "loo" or plan.split == "time" or data.grouped or not in_memory:
        return False
    return plan.copies == "apart" or data.count > MOST_FOLDS or originals(data) is None


@dataclass(frozen=True)
class Assignment:
    """Which segment each row is in. Fold i tests segment i; any further segment only trains."""

    folds: int
    pattern: Indices | None = None  # segments, by position or by group
    groups: Floats | None = None
    ends: Indices | None = None  # for folds that look forward: how many rows each trains on
    cutoffs: Floats | None = None  # and when each starts, where rows have times

    def segments(self, rows: Rows, start: int) -> Indices:
        if self.pattern is None:
            assert self.ends is not None
            if self.cutoffs is None or rows.time is None:
                stretch = self.ends.searchsorted(np.arange(start, start + len(rows)), "right")
            else:
                stretch = self.cutoffs.searchsorted(rows.time, "right")
            return (stretch - 1) % (self.folds + 1)
        if self.groups is None or rows.groups is None:
            if start + len(rows) <= len(self.pattern):
                return self.pattern[start : start + len(rows)].copy()
            return np.resize(np.roll(self.pattern, -start), len(rows))
        return self.pattern[np.searchsorted(self.groups, rows.groups)]

    def training_rows(self, rows: Rows, segments: Indices, fold: int) -> Rows:
        if self.ends is None:
            return rows.take(np.flatnonzero(segments != fold))
        if self.cutoffs is None:
            return rows.take(slice(self.ends[fold]))
        return rows.take(np.flatnonzero((segments < fold) | (segments == self.folds)))

    def ahead(self, tested: Rows) -> Floats | None:
        """Compute the time from the start of each row's fold, if the folds follow a time."""
        if self.cutoffs is None or tested.time is None:
            return None
        return tested.time - self.cutoffs[self.segments(tested, 0)]


def assign(data: Dataset, plan: FoldPlan) -> Assignment:
    """Make the plan's folds. Within a fold that has one time or one group, they are random."""
    if plan.split == "time":
        if not (data.is_fold and data.rows.time is not None and not np.ptp(data.rows.time)):
            return _assign_in_time(data, plan)
    elif data.grouped:
        groups = np.unique(np.concatenate([g for g in data.map(_distinct_groups) if g is not None]))
        if len(groups) > 1 or not data.is_fold:
            folds = _count_folds(plan, len(groups), "groups")
            return Assignment(folds, _shuffled(len(groups), plan.seed) % folds, groups)
    if plan.copies == "together" and (units := originals(data)) is not None:
        folds = _count_folds(plan, count := int(units.max()) + 1, "rows")
        return Assignment(folds, (_shuffled(count, plan.seed) % folds)[units])
    folds = _count_folds(plan, data.count, "rows")
    return Assignment(folds, random_pattern(data.count, folds, plan.seed))


@lru_cache(maxsize=8)
def random_pattern(count: int, folds: int, seed: int) -> Indices:
    """Deal rows to folds. It is cached and read-only, as seeding outlasts a small fold's sums."""
    pattern = _shuffled(min(count, _PERIOD), seed) % folds
    pattern.flags.writeable = False
    return pattern


def _shuffled(count: int, seed: int) -> Indices:
    return np.random.default_rng(seed).permutation(count)


def _assign_in_time(data: Dataset, plan: FoldPlan) -> Assignment:
    """Cut equal stretches, by the rows' times or else their order. Equal times stay together."""
    if data.grouped:
        raise InvalidRequest(
            "split=time follows the order of the rows, so it takes no groups.",
            fixes=[Fix("groups")],
        )
    count, folds = data.count, _count_folds(plan, data.count, "rows")
    ends = count - count // (folds + 1) * np.arange(folds, 0, -1)
    pieces = list(takewhile(lambda piece: piece is not None, data.map(attrgetter("time"))))
    if not pieces:
        return Assignment(folds, ends=ends)
    times = np.sort(np.concatenate(pieces))
    if times[0] == times[-1]:
        raise InvalidData("All the rows have the same time, so no fold can look forward.")
    second = times[times.searchsorted(times[0], "right")]
    cutoffs = np.unique(np.maximum(times[ends], second))
    return Assignment(len(cutoffs), ends=times.searchsorted(cutoffs), cutoffs=cutoffs)


def _count_folds(plan: FoldPlan, units: int, what: str) -> int:
    if units < 2:
        raise InvalidData(f"Cross-validation needs at least 2 {what}. Send more, or fix the value.")
    folds = plan.count(units - plan.looks_forward)
    if folds > MOST_FOLDS:
        raise LimitExceeded(
            f"Leaving one out would take {folds:,} fits, and the limit is {MOST_FOLDS:,}. "
            "Use folds=10.",
            fixes=[Fix("folds", USUAL_FOLDS)],
        )
    return folds


def _distinct_groups(rows: Rows) -> Floats | None:
    return None if rows.groups is None else np.unique(rows.groups)
