"""Which pairs join a model, a round at a time, and how many columns each gets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.additive.axes import Locator
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Block, level_curves_block, name_of, pair_block
from leastwise.engine.additive.columns import BlockColumns
from leastwise.engine.additive.screening import Screen
from leastwise.engine.arrays import Floats

PAIRS_A_ROUND, MOST_PAIRS = 8, 24
_USES_A_ROUND = 4  # of one feature, whose pairs all claim the same gain
_LEAST_EVIDENCE, _FEW_PAIRS = 1.5, 15
_LEAST_COLUMNS, _USUAL_COLUMNS, _MOST_COLUMNS = 12, 40, 160
_COLUMNS_FOR_EVIDENCE = 2.0
# Curves by level: the most coefficients in all, for one level, and for one level's one curve.
_LEVEL_COEFFICIENTS, _LEVEL_WIDTH, _CURVE_WIDTH = 12_000, 30, 12
_LEVEL_OPERATIONS = 1.2e9  # of eliminating them, in each solution
_SCREENED_WIDTH = 5
# Such a curve must have this share of the best pair's evidence.
_CURVE_SHARE = 0.3
_SEASON_SHARE = 0.3
_SEASON_FAVOUR = 1.5  # over the trend, among curves by level


@dataclass(frozen=True)
class Candidate:
    block: Block
    strength: float


class Pairing:
    """Remembers the pairs that it has offered."""

    def __init__(self, bases: Sequence[Basis], x: Floats) -> None:
        self._bases, self._x = bases, x
        self._screen = Screen(bases, x)
        self._taken: set[frozenset[object]] = set()
        self._favour = np.array([_SEASON_FAVOUR if b.axis.cycle == "season" else 1 for b in bases])
        # The more pairs there are, the better the best looks by chance.
        self._needed = np.log(max(len(bases) * (len(bases) - 1) / 2, _FEW_PAIRS)) + _LEAST_EVIDENCE

    def offer(self, columns: BlockColumns, pulls: Floats, most: int, room: int) -> list[Candidate]:
        """At most this many pairs, with about `room` shared columns between them."""
        evidence, strengths = self._screen.pairs(pulls)
        evidence = np.triu(self._cycles_first(evidence), 1)
        offers, (curves_evidence, curves) = [], self._curves(columns, pulls)
        if curves and curves_evidence > max(self._needed, _CURVE_SHARE * evidence.max()):
            self._taken.add(frozenset(curves.block.name))
            offers.append(curves)
            if curves_evidence > evidence.max():  # the pairs' evidence may be its shadow
                return offers
        chosen = self._best(evidence, most - len(offers))
        # Evidence grows with the rows, and so does what a column costs.
        worth = _COLUMNS_FOR_EVIDENCE / (1 + len(pulls) / 3_000)
        sizes = [
            len(self._bases[i].frequencies) * len(self._bases[j].frequencies) for i, j in chosen
        ]
        wanted = np.minimum(
            [_USUAL_COLUMNS + worth * evidence[pair] for pair in chosen], sizes
        ).clip(max=_MOST_COLUMNS)
        widths = np.maximum(wanted * min(1, room / max(wanted.sum(), 1)), _LEAST_COLUMNS)
        return offers + [
            Candidate(pair_block(self._bases[i], self._bases[j], int(width)), strengths[i, j] / 2)
            for (i, j), width in zip(chosen, widths, strict=True)
        ]

    def _cycles_first(self, evidence: Floats) -> Floats:
        """A trend can mimic a season on the training rows, but only a season repeats after them.

        So a trend's pair waits a round where the season's has much of its evidence. The day of
        the month, with another slow part of its own date, would only single out past days.
        """
        axes = {basis.axis.name: index for index, basis in enumerate(self._bases)}
        for (feature, cycle), index in axes.items():
            trend, season = axes.get((feature, "")), axes.get((feature, "season"))
            if cycle == "day of month":
                slow = [other for other in (trend, season) if other is not None]
                evidence[index, slow] = evidence[slow, index] = 0
            elif cycle == "season" and trend is not None:
                is_new = [
                    frozenset(name_of(self._bases[index], b)) not in self._taken
                    for b in self._bases
                ]
                waits = (
                    evidence[index] > np.maximum(_SEASON_SHARE * evidence[trend], self._needed)
                ) & is_new
                evidence[trend, waits] = evidence[waits, trend] = 0
        return evidence

    def _best(self, evidence: Floats, most: int) -> list[tuple[int, int]]:
        first, second = np.nonzero(evidence > self._needed)
        order = np.argsort(-evidence[first, second], kind="stable")
        chosen, uses = list[tuple[int, int]](), Counter[int]()
        for i, j in zip(first[order].tolist(), second[order].tolist(), strict=True):
            name = frozenset(name_of(self._bases[i], self._bases[j]))
            if (
                len(chosen) < most
                and name not in self._taken
                and max(uses[i], uses[j]) < _USES_A_ROUND
            ):
                self._taken.add(name)
                uses.update([i, j])
                chosen.append((i, j))
        return chosen

    def _curves(self, columns: BlockColumns, pulls: Floats) -> tuple[float, Candidate | None]:
        """The best feature in which each of the many levels could have a curve of its own."""
        if (levels := columns.level_basis) is None:
            return 0.0, None
        coefficients = min(_LEVEL_COEFFICIENTS, int(_LEVEL_OPERATIONS / columns.width**2))
        room = min(coefficients // columns.levels, _LEVEL_WIDTH) - columns.level_width
        if room < 1:
            return 0.0, None
        level = Locator([levels.axis])(self._x).slots[0]
        evidence, strengths = self._screen.level_curves(level, pulls, min(room, _SCREENED_WIDTH))
        for index in np.argsort(-evidence * self._favour, kind="stable"):
            other = self._bases[index]
            is_new = frozenset(name_of(levels, other)) not in self._taken
            if is_new and other.axis.name not in (
                levels.axis.name,
                (levels.axis.feature, "day of month"),
            ):
                block = level_curves_block(levels, other, min(room, _CURVE_WIDTH))
                return evidence[index], Candidate(block, strengths[index])
        return 0.0, None
