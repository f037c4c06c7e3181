"""Singletons, which are the rows that are alone in a level.

An effect fits such a row exactly, so it tells nothing of the slopes, and counting it would flatter
clustered errors (Correia 2015). Removing one may leave another alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.core.errors import InvalidData, listed
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows


@dataclass(frozen=True)
class Singletons:
    """The rows that removing singletons takes out, round by round."""

    factors: Sequence[Grouping]
    # In the order of removal: a factor's position, and rows that were alone in their levels of it.
    removals: list[tuple[int, Indices]]
    kept: Mask | None  # None where every row is

    @classmethod
    def of(cls, factors: Sequence[Grouping]) -> Self:
        alone = [np.flatnonzero(factor.counts == 1) for factor in factors]
        if not any(map(len, alone)):
            return cls(factors, [], None)
        kept, removals = np.ones(len(factors[0].codes), bool), []
        counts = [factor.counts.copy() for factor in factors]
        # Where a level has one row left, the sum of its rows' positions is that row.
        sums = [factor.weights(np.arange(len(kept), dtype=float)) for factor in factors]
        suspects = [[levels] for levels in alone]
        while any(suspects):
            checkpoint()
            for place, waiting in enumerate(suspects):
                levels = np.unique(np.concatenate([np.zeros(0, np.intp), *waiting]))
                waiting.clear()
                rows = sums[place][levels[counts[place][levels] == 1]].astype(np.intp)
                if not len(rows):
                    continue
                kept[rows] = False
                removals.append((place, rows))
                for factor, count, total, own in zip(factors, counts, sums, suspects, strict=True):
                    own.append(touched := factor.codes[rows])
                    np.subtract.at(count, touched, 1)
                    np.subtract.at(total, touched, rows)
        if not kept.any():
            names = [factor.name for factor in factors]
            raise InvalidData(
                f"The effects of {listed(names)} fit every row exactly, so none is left to "
                "estimate from. Name columns in `absorb` whose values repeat.",
                columns=names,
            )
        return cls(factors, removals, kept)

    def fit_exactly(self, effects: Sequence[Floats], every: Rows, mean: Floats) -> None:
        """Set the effects of the singletons' levels, on [x, y] less `mean`, as dummies would."""
        for place, rows in reversed(self.removals):
            rest = np.column_stack([every.x[rows], every.y[rows]]) - mean
            for factor, effect in zip(self.factors, effects, strict=True):
                rest -= effect[factor.codes[rows]]
            effects[place][self.factors[place].codes[rows]] += rest
