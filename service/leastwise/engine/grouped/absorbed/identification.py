"""Which sums of effects the rows determine, and one choice of effects among those that fit.

With D the dummies of all the factors, effects are determined only up to the null space of D. A
row's prediction is estimable if its dummies are orthogonal to that space (Searle 1971, section
5.4). For two factors the space has a vector for each connected set of levels: +1 on one factor's
levels in the set, and −1 on the other's (Abowd, Creecy and Kramarz 2002). More factors have those
of each pair, and may have others, such as the trend that age, period and cohort share. Those are
found by fitting effects to a sum of random ones: the drawn less the fitted is a null vector.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import scipy

from leastwise.core.work import checkpoint, passing_memory, reserve
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.grouped.absorbed.equations import Sparse
from leastwise.engine.grouped.absorbed.within import Within

# A row is estimable if its levels' entries in `NullSpace.random_vector` add up to less than this.
NULL_TOLERANCE = 1e-4
_SET_SCALE = 1e4  # of a connected set's random entry, which then all but never falls under that
# The share of a random draw that may be the solver's error.
_SOLVER_ERROR = 1e-6
_MOST_PROBES, _MOST_PROBE_CELLS = 256, 2e7
_LINKS_A_LEVEL = 8  # of the rows that are tried first for showing that the levels are connected
_MOST_FACTORS_PAIRED = 6


@dataclass(frozen=True)
class NullSpace:
    """The changes of the effects that alter no row's fit, over the levels that have rows."""

    factors: Sequence[Grouping]
    by_set: Sparse  # levels × connected sets, as unit vectors
    others: Floats  # an orthonormal basis of the rest

    @classmethod
    def of(cls, factors: Sequence[Grouping]) -> Self | None:
        """Find the null space, or None if every combination of levels is estimable."""
        if len(factors) == 1:
            return None
        compact = [factor.compacted() for factor in factors]
        vectors = list(_set_vectors(compact))
        by_set = scipy.sparse.hstack(vectors, format="csr")
        others = _other_vectors(compact, by_set)
        is_trivial = by_set.shape[1] == len(vectors) and not others.shape[1]
        return None if is_trivial else cls(factors, by_set, others)

    def least_norm(self, effects: Sequence[Floats]) -> list[Floats]:
        """Find the effects that give the same fit with the least sum of squares.

        They depend on neither the solver nor the order of the factors. Each is levels × columns.
        """
        pairs = zip(effects, self.factors, strict=True)
        stacked = np.concatenate([own[np.flatnonzero(factor.counts)] for own, factor in pairs])
        stacked = _project_out(self.by_set, stacked)
        return self._by_factor(stacked - self.others @ (self.others.T @ stacked))

    def random_vector(self) -> list[Floats]:
        """Draw a null vector, by factor, to which only the estimable rows are orthogonal."""
        rng = np.random.default_rng(0)
        vector = self.by_set.sign() @ rng.uniform(-_SET_SCALE, _SET_SCALE, self.by_set.shape[1])
        others = self.others @ rng.normal(size=self.others.shape[1])
        return self._by_factor(vector + others / (np.abs(others).max() or 1))

    def _by_factor(self, stacked: Floats) -> list[Floats]:
        ends = np.cumsum([np.count_nonzero(factor.counts) for factor in self.factors])
        return list(map(for_every_level, self.factors, np.split(stacked, ends[:-1])))


def for_every_level(factor: Grouping, values: Floats) -> Floats:
    """Spread the values of the levels that have rows, with 0 for the others and in a last entry."""
    spread = np.zeros((factor.size + 1, *values.shape[1:]))
    spread[np.flatnonzero(factor.counts)] = values
    return spread


def _set_vectors(factors: Sequence[Grouping]) -> Iterator[Sparse]:
    """Yield the null vectors of the connected sets of pairs of factors, as levels × sets."""
    starts = np.cumsum([0, *(factor.size for factor in factors)])
    largest = np.argsort([-factor.size for factor in factors], kind="stable").tolist()
    paired, rest = largest[:_MOST_FACTORS_PAIRED], largest[_MOST_FACTORS_PAIRED:]
    for one, other in [*combinations(paired, 2), *((largest[0], own) for own in rest)]:
        checkpoint()
        sets = _connected_sets(factors[one], factors[other])
        levels = np.r_[starts[one] : starts[one + 1], starts[other] : starts[other + 1]]
        signs = np.repeat([1, -1], [factors[one].size, factors[other].size])
        entries = signs / np.sqrt(np.bincount(sets))[sets]
        yield scipy.sparse.coo_array((entries, (levels, sets)), (starts[-1], sets.max() + 1))


def _connected_sets(first: Grouping, second: Grouping) -> Indices:
    """Find the connected set of each level of two factors, where a row links its two levels."""
    size, count = first.size + second.size, len(first.codes)
    some = np.random.default_rng(0).integers(count, size=min(_LINKS_A_LEVEL * size, count // 2))
    for rows in (some, slice(None)):
        ends = first.codes[rows], second.codes[rows] + first.size
        graph = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
        sets: Indices = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        # Each level of one factor has a row, which links it to some level of the other.
        if not all(np.ptp(own) for own in np.split(sets, [first.size])):
            return np.zeros(size, np.intp)
    return sets


def _project_out(vectors: Sparse, columns: Floats) -> Floats:
    """Take the part of each column that is orthogonal to the `vectors`."""
    fits = [scipy.sparse.linalg.lsqr(vectors, own, atol=1e-14, btol=1e-14)[0] for own in columns.T]
    rest: Floats = columns - vectors @ np.transpose(fits)
    return rest


def _other_vectors(factors: Sequence[Grouping], known: Sparse) -> Floats:
    """Find an orthonormal basis of the null vectors beyond the `known`, drawing until none is new.

    If the draws run out first, the basis still tells the estimable rows, but `least_norm` then
    leaves part of the solver's choice.
    """
    size, rng = known.shape[0], np.random.default_rng(0)
    basis, found = np.zeros((2, size, 0))
    most = min(_MOST_PROBES, _MOST_PROBE_CELLS // max(size, len(factors[0].codes)))
    while len(factors) > 2 and basis.shape[1] == found.shape[1] < max(most, 1):
        drawn = rng.normal(size=(size, max(found.shape[1], 1)))
        with passing_memory():
            found = np.hstack([found, _project_out(known, _null_part(factors, drawn))])
        directions, lengths, _ = np.linalg.svd(found, full_matrices=False)
        basis = directions[:, lengths > _SOLVER_ERROR * np.sqrt(size)]
    return basis


def _null_part(factors: Sequence[Grouping], effects: Floats) -> Floats:
    """From levels × columns of effects, subtract those that are fitted to their sum in each row."""
    reserve(16.0 * len(factors[0].codes) * effects.shape[1], "Finding the linked levels")
    tables = np.split(effects, np.cumsum([factor.size for factor in factors[:-1]]))
    sums = sum(table.T[:, factor.codes] for table, factor in zip(tables, factors, strict=True))
    within = Within.of(list(np.asarray(sums)), None, factors)
    return effects - np.concatenate([within.effects[0] + within.mean, *within.effects[1:]])
