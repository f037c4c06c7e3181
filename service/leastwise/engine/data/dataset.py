"""Training data as the engine sees it, whether it is in memory, on disk or on a cluster."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidData, listed
from leastwise.core.work import afford, reserve
from leastwise.engine.arrays import Indices
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary, merge, summarise

R = TypeVar("R")

# Squares of values, and sums of them, must neither overflow nor underflow.
_MAGNITUDES = (1e-140, 1e140)


@dataclass(frozen=True)
class Part:
    """The rows of one fit or one test: their summary, and for local methods the rows themselves."""

    summary: Summary
    rows: Callable[[], Rows]
    design: Design
    # What has been derived from the summary, so that one fit factorises it once.
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def held(cls, summary: Summary, rows: Rows, design: Design) -> "Part":
        return cls(summary, partial(rows.take, slice(None)), design)

    @classmethod
    def without_rows(cls, summary: Summary, design: Design) -> "Part":
        return cls.held(summary, Rows(np.zeros((0, summary.n_terms)), np.zeros(0)), design)

    @property
    def names(self) -> Sequence[str]:
        return self.design.names


@dataclass(frozen=True)
class Dataset:
    """Batches of training rows, with the design that names their columns."""

    batches: Batches[Rows]
    counts: Sequence[int]
    design: Design
    grouped: bool = False
    # One of many short-lived subsets of other data, whose memory that data has claimed.
    is_fold: bool = False
    is_timed: bool = False  # whether the rows have a `time`
    clusters: Sequence[Grouping] = ()  # within which the rows' errors may be correlated
    # What has been derived from the rows, such as folds, for several methods to share.
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, rows: Rows, design: Design) -> "Dataset":
        return cls(Batches.held([rows]), [len(rows)], design)

    @property
    def names(self) -> Sequence[str]:
        return self.design.names

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.counts)][:-1]

    def like(self, rows: Rows, *, is_fold: bool = False) -> "Dataset":
        """Make a dataset of other rows with the same design."""
        held = Batches.held([rows]), [len(rows)]
        return Dataset(*held, self.design, self.grouped, is_fold, self.is_timed)

    def in_memory(self) -> "Dataset":
        if len(self.batches) == 1:
            return self
        return replace(self.like(self.rows), clusters=self.clusters)

    def map(self, function: Callable[..., R], *extras: Sequence[Any]) -> Iterator[R]:
        """Apply `function` to each batch that has rows."""
        used = [i for i, count in enumerate(self.counts) if count]
        batches = Batches([self.batches.loaders[i] for i in used], self.batches.runner)
        return batches.map(function, *([extra[i] for i in used] for extra in extras))

    def admit(self, segments: int) -> None:
        """Claim what summarising the rows in this many segments will take."""
        width = len(self.names) + 2
        height = min(self.count, width)
        what = f"Fitting {self.count:,} rows of {len(self.names):,} terms"
        afford(2.0 * self.count * width * height, what, "Use fewer terms.")
        if not self.is_fold:
            reserve(8.0 * width * (2 * min(self.count, segments * width) + 10 * height), what)

    @cached_property
    def summary(self) -> Summary:
        self.admit(1)
        summaries = self.map(summarise)
        total = next(summaries)
        for summary in summaries:
            total = merge([total, summary])
        return total

    @cached_property
    def rows(self) -> Rows:
        if len(self.batches) > 1:
            what = f"Holding all {self.count:,} rows, as a local regression or a fit like it must,"
            reserve(16.0 * self.count * (len(self.names) + 2), what)
        return concatenate(self.batches)

    @cached_property
    def whole(self) -> Part:
        """All the rows as a `Part`, whose factorisations every method then shares."""
        return replace(self).part(self.summary)  # a cycle would hold the rows until a collection

    def part(self, summary: Summary) -> Part:
        """Make a `Part` of all the rows, after checking that their `summary` is safe to square."""
        check_magnitudes(summary, self.names)
        return Part(summary, lambda: self.rows, self.design)

    def sample(self, limit: int, seed: int = 0) -> Rows:
        """Draw a seeded sample of the rows, in their order."""
        if self.count <= limit and len(self.batches) == 1:
            return self.rows
        positions = split_positions(sample_positions(self.count, limit, seed), self.counts)
        return concatenate(self.map(Rows.take, positions))


def sample_positions(count: int, limit: int, seed: int = 0) -> Indices:
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng([seed, 1]).choice(count, limit, replace=False))


def split_positions(positions: Indices, counts: Sequence[int]) -> list[Indices]:
    """Turn sorted positions in the whole into positions in each batch."""
    if len(counts) == 1:
        return [positions]
    ends = np.cumsum(counts)
    pieces = np.split(positions, np.searchsorted(positions, ends[:-1]))
    return [piece - start for piece, start in zip(pieces, ends - counts, strict=True)]


def check_magnitudes(summary: Summary, names: Sequence[str]) -> None:
    least, most = _MAGNITUDES
    if not least < summary.weight < most:
        raise InvalidData("The weights are too large or too small to work with. Rescale them.")
    # Where every norm is far within the limits, so is every column's largest cell.
    norms, root = summary.raw_norms, summary.weight**0.5
    if 1e10 * least * max(root, 1) < norms.min() and norms.max() < most * min(root, 1):
        return
    weighted = np.abs(summary.about(0.0)[:, 1:]).max(axis=0)
    sizes = np.array([weighted, weighted / np.sqrt(summary.weight)])
    bad = ~((weighted == 0) | ((least < sizes) & (sizes < most)).all(axis=0))
    if bad.any():
        # An overflow spreads through the factor, but only to later columns.
        first = np.flatnonzero(bad)[: None if np.isfinite(weighted).all() else 1]
        columns = [names[j] for j in first if j < len(names)]
        raise InvalidData(
            f"The values of {listed(columns) or 'the target'} are too large or too small to "
            f"square in float64. Rescale them to between {least:g} and {most:g}.",
            columns=columns,
        )
