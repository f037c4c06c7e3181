"""How the features of the training rows were distributed, and how far new rows have moved.

Each column is cut at its extremes and octiles. The distance between two sets of shares is the
population stability index, which is Jeffreys' divergence: 0.1 is slight, and 0.25 large.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans
from leastwise.engine.data.design import Design
from leastwise.engine.record import Recorded, RecordReader

_RANKS = np.linspace(0, 1, 9)
# The middle of each eighth. The outer ones are nearer their octile, as tails thin out.
_TYPICAL_RANKS = np.array([0.7, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.3]) / 8
# Below the least value, up to each quantile, above the greatest, and missing.
_BINS = len(_RANKS) + 3
_NOTABLE_INDEX = 0.2
_FALSE_ALARMS = 0.002  # the chance that any feature of unchanged rows is taken to have moved


def _count(x: Floats, edges: Floats) -> Floats:
    """Count the values in each bin of each column."""
    by_column = np.ascontiguousarray(x.T)
    # The last limit lets through every value that is not missing.
    limits = np.vstack([np.nextafter(edges[0], -np.inf), edges, np.full(x.shape[1], np.inf)])
    running = np.full((_BINS + 1, x.shape[1]), float(len(x)))
    running[0] = 0
    for columns in spans(x.shape[1], BLOCK_CELLS // len(x)):
        within = by_column[columns] <= limits[:, columns, None]
        running[1:-1, columns] = np.bitwise_count(np.packbits(within, axis=2)).sum(axis=2)
    counts: Floats = running[1:] - running[:-1]
    return counts


@dataclass(frozen=True)
class Distribution(Recorded):
    """A histogram of each column of the design."""

    edges: Floats  # quantiles × columns
    counts: Floats  # bins × columns, of a sample of the training rows

    @classmethod
    def of(cls, x: Floats) -> Self:
        ordered = x.T.copy()
        ordered.sort()
        present: Any = len(x)
        if (has_gaps := np.isnan(ordered[:, -1])).any():
            present = len(x) - np.isnan(ordered).sum(axis=1)
        columns = np.arange(x.shape[1])
        ranks = (_RANKS[:, None] * np.maximum(present - 1, 0)).astype(np.intp)
        edges = ordered[columns, ranks]
        # Where no edge is tied with the next value, the ranks are the counts.
        running = np.full((_BINS + 1, x.shape[1]), float(len(x)))
        running[:2], running[2:-3] = 0, ranks[:-1] + 1
        counts = running[1:] - running[:-1]
        is_tied = (edges[:-1] == ordered[columns, np.minimum(ranks[:-1] + 1, len(x) - 1)]).any(0)
        if len(others := (is_tied | has_gaps).nonzero()[0]):
            edges[np.isnan(edges)] = 0
            counts[:, others] = _count(ordered[others].T, edges[:, others])
        return cls(edges, counts)

    @property
    def medians(self) -> Floats:
        medians: Floats = self.edges[len(_RANKS) // 2]
        return medians

    def typical(self, column: int) -> Floats:
        """Return values that each stand for an equal share of the rows."""
        return np.asarray(np.interp(_TYPICAL_RANKS, _RANKS, self.edges[:, column]))

    def gaps(self, column: int) -> float:
        return float(self.counts[-1, column])

    def above_least(self, column: int) -> float:
        return float(self.counts[2:-1, column].sum())

    def count(self, x: Floats) -> Floats:
        return _count(x, self.edges)

    def updated(self, x: Floats, share: float, old: Design, new: Design) -> Self:
        """Add a sample of new rows that are `share` of all. A new column was 0 until now."""
        size, edges, counts = self.counts[:, 0].sum(), self.edges, self.counts
        if old.names != new.names:
            places = {name: column for column, name in enumerate(old.names)}
            source = np.array([places.get(name, -1) for name in new.names])
            edges = np.where(source < 0, 0.0, edges[:, source])
            zeros = size * _count(np.zeros((1, len(source))), edges)
            counts = np.where(source < 0, zeros, counts[:, source])
        return type(self)(edges, (1 - share) * counts + share * size / len(x) * _count(x, edges))

    def drifted(self, counts: Floats, design: Design) -> dict[str, float]:
        """Return the index of each feature that has clearly moved, largest first."""
        both = np.array([self.counts, counts])
        used, sizes = both.sum(axis=0) > 0, both.sum(axis=1, keepdims=True)
        before, after = (both + used / 2) / (sizes + used.sum(axis=0) / 2)
        indices = np.where(used, (after - before) * np.log(after / before), 0).sum(axis=0)
        # By chance alone, an index is this times a χ² variable.
        chance = float((1 / sizes[:, 0, 0]).sum())
        if indices.sum() <= _NOTABLE_INDEX:
            return {}
        owners, degrees = design.owners or design.names, used.sum(axis=0) - 1
        totals: dict[str, Floats] = {}
        for column in sorted({*range(len(owners))} - {*design.derived}):
            own = np.array([indices[column], degrees[column]])
            totals[owners[column]] = totals.get(owners[column], 0.0) + own
        moved = {
            name: float(index - chance * df)
            for name, (index, df) in totals.items()
            if index - chance * df > _NOTABLE_INDEX
            and scipy.special.chdtrc(df, index / chance) < _FALSE_ALARMS / len(totals)
        }
        return dict(sorted(moved.items(), key=lambda item: -item[1]))

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        edges = stored.floats("edges", len(_RANKS), n_terms)
        counts = stored.floats("counts", _BINS, n_terms)
        stored.require((np.diff(edges, axis=0) >= 0).all(), "edges")
        stored.require((counts >= 0).all() and counts.any(axis=0).all(), "counts")
        return cls(edges, counts)
