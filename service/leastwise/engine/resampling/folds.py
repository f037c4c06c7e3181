"""Summarise each fold in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import cores, parallel
from leastwise.engine.arrays import Indices, spans
from leastwise.engine.data.dataset import Dataset, Part, sample_positions, split_positions
from leastwise.engine.data.imputation import refilled_parts
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary, merge, summarise_each
from leastwise.engine.resampling.assignment import Assignment, assign
from leastwise.engine.resampling.plan import FoldPlan

# Factors this large spend most of a merge outside the GIL.
_LEAST_PARALLEL_CELLS = 20_000


class Folds:
    """The folds' summaries, and a seeded sample of about `sample` held-out rows.

    With `sample_only`, just enough folds are tested to fill the sample.
    """

    def __init__(
        self, data: Dataset, plan: FoldPlan, sample: int, *, sample_only: bool = False
    ) -> None:
        self.data, self.assignment = data, assign(data, plan)
        self.count = tested = self.assignment.folds
        if sample_only:
            tested = min(tested, -(-sample * tested // data.count))
        self.tested = tested
        data.admit(tested + 1)
        positions = sample_positions(data.count, sample * self.count // tested, plan.seed)
        found = data.map(
            partial(_summarise_segments, self.assignment, tested),
            data.starts,
            split_positions(positions, data.counts),
        )
        self.summaries: dict[int, Summary] = {}
        samples, segments = [], []
        for summaries, rows, sampled_segments in found:
            for segment, summary in summaries.items():
                earlier = self.summaries.get(segment)
                self.summaries[segment] = merge([earlier, summary]) if earlier else summary
            samples.append(rows)
            segments.append(sampled_segments)
        self._sample, self._sample_segments = concatenate(samples), np.concatenate(segments)
        self.whole = data.part(merge(list(self.summaries.values())))

    @classmethod
    def of(
        cls, data: Dataset, plan: FoldPlan, sample: int, *, sample_only: bool = False
    ) -> "Folds":
        """Make them once for all the methods that are fitted to `data`."""
        key = ("folds", plan.folds, plan.seed, plan.split, plan.copies, sample, sample_only)
        if key not in data.derived:
            # The folds get a copy, since a cycle would hold the rows until the next collection.
            data.derived[key] = cls(replace(data), plan, sample, sample_only=sample_only)
        return data.derived[key]

    @cached_property
    def segments(self) -> Indices:
        return self.assignment.segments(self.data.rows, 0)

    def training_rows(self, fold: int) -> Rows:
        return self.assignment.training_rows(self.data.rows, self.segments, fold)

    def __iter__(self) -> Iterator[tuple[Part, Part]]:
        """Yield each fold's training and test parts. A test part has its share of the sample."""
        tests = [self.summaries[fold] for fold in range(self.tested)]
        rest = [self.summaries[self.tested]] if self.tested in self.summaries else []
        trainings = _earlier if self.assignment.ends is not None else _others
        for fold, (training, test) in enumerate(zip(trainings(tests, rest), tests, strict=True)):
            sample = partial(self._sample.take, (self._sample_segments == fold).nonzero()[0])
            design = self.whole.design
            yield refilled_parts(
                Part(training, partial(self.training_rows, fold), design),
                Part(test, sample, design),
            )


def _summarise_segments(
    assignment: Assignment, tested: int, rows: Rows, start: int, sampled: Indices
) -> tuple[dict[int, Summary], Rows, Indices]:
    segments = np.minimum(assignment.segments(rows, start), tested).astype(np.int16)
    counts = np.bincount(segments)
    order, ends = segments.argsort(kind="stable"), counts.cumsum().tolist()
    members = [order[start:end] for start, end in pairwise([0, *ends])]
    present = counts.nonzero()[0].tolist()
    summaries = summarise_each(rows, [members[segment] for segment in present])
    sampled = sampled[segments[sampled] < tested]
    return (
        dict(zip(present, summaries, strict=True)),
        rows.take(sampled),
        segments[sampled].astype(np.intp),
    )


def _earlier(parts: Sequence[Summary], before: list[Summary]) -> Iterator[Summary]:
    for part in parts:
        before = [merge(before)]
        yield before[0]
        before.append(part)


def _others(parts: Sequence[Summary], outside: list[Summary]) -> Iterator[Summary]:
    """Yield, for each part, the merge of all the others. Halving makes that n·log n, not n²."""
    if len(parts) <= 12:
        others = [[*outside, *parts[:index], *parts[index + 1 :]] for index in range(len(parts))]
        if parts[0].factor.size < _LEAST_PARALLEL_CELLS:
            yield from map(merge, others)
        else:  # no more at a time than there are cores, to bound the memory
            for some in spans(len(others), cores()):
                yield from parallel(merge, others[some])
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _others(left, [merge([*outside, *right])])
    yield from _others(right, [merge([*outside, *left])])
