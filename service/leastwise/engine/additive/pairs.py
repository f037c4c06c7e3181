"""Which pairs join a model, a round at a time, and how many columns each gets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Locator
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Block, level_curves_block, name_of, pair_block
from leastwise.engine.additive.matrix import ModelMatrix
from leastwise.engine.additive.screening import ScoreTests
from leastwise.engine.arrays import Floats

_WITHIN_MONTH = ("day of month", "days to month end")


@dataclass(frozen=True)
class Candidate:
    """A block that the residuals ask for, and a first value for its variance components."""

    block: Block
    variance: float


class PairSelection:
    """Forward selection of pairs. None is offered twice."""

    def __init__(self, bases: Sequence[Basis], x: Floats) -> None:
        self._bases, self._x = bases, x
        self._tests = ScoreTests(bases, x)
        self._taken: set[frozenset[object]] = set()
        self._favour = np.array(
            [constants.SEASON_FAVOUR if b.axis.cycle == "season" else 1 for b in bases]
        )
        # The more pairs there are, the better the best looks by chance.
        self._needed = (
            np.log(max(len(bases) * (len(bases) - 1) / 2, constants.FEW_PAIRS))
            + constants.PAIR_EVIDENCE
        )

    def offer(
        self, matrix: ModelMatrix, residuals: Floats, most: int, room: int
    ) -> list[Candidate]:
        """Return at most this many pairs, with about `room` shared columns between them."""
        evidence, variances = self._tests.pairs(residuals)
        evidence = np.triu(self._cycles_first(evidence), 1)
        offers, (curves_evidence, curves) = [], self._curves(matrix, residuals)
        if curves and curves_evidence > max(self._needed, constants.CURVE_SHARE * evidence.max()):
            self._taken.add(frozenset(curves.block.name))
            offers.append(curves)
            if curves_evidence > evidence.max():  # the pairs' evidence may be its shadow
                return offers
        chosen = self._best(evidence, most - len(offers))
        # Evidence grows with the rows, and so does what a column costs.
        worth = constants.COLUMNS_FOR_EVIDENCE / (1 + len(residuals) / 3_000)
        sizes = [
            len(self._bases[i].frequencies) * len(self._bases[j].frequencies) for i, j in chosen
        ]
        wanted = np.minimum(
            [constants.USUAL_PAIR_COLUMNS + worth * evidence[pair] for pair in chosen], sizes
        ).clip(max=constants.MOST_PAIR_COLUMNS)
        widths = np.maximum(
            wanted * min(1, room / max(wanted.sum(), 1)), constants.LEAST_PAIR_COLUMNS
        )
        return offers + [
            Candidate(pair_block(self._bases[i], self._bases[j], int(width)), variances[i, j] / 2)
            for (i, j), width in zip(chosen, widths, strict=True)
        ]

    def _cycles_first(self, evidence: Floats) -> Floats:
        """Clear the evidence of pairs that would fit the past and not repeat.

        A trend can mimic a season, so its pair waits a round where the season's has much of its
        evidence. The day of the month, with a slow part of its own date, singles out past days.
        """
        axes = {basis.axis.name: index for index, basis in enumerate(self._bases)}
        for (feature, cycle), index in axes.items():
            trend, season = axes.get((feature, "")), axes.get((feature, "season"))
            if cycle in _WITHIN_MONTH:
                slow = [other for other in (trend, season) if other is not None]
                evidence[index, slow] = evidence[slow, index] = 0
            elif cycle == "season" and trend is not None:
                is_new = [
                    frozenset(name_of(self._bases[index], b)) not in self._taken
                    for b in self._bases
                ]
                waits = (
                    evidence[index]
                    > np.maximum(constants.SEASON_SHARE * evidence[trend], self._needed)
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
                and max(uses[i], uses[j]) < constants.USES_A_ROUND
            ):
                self._taken.add(name)
                uses.update([i, j])
                chosen.append((i, j))
        return chosen

    def _curves(self, matrix: ModelMatrix, residuals: Floats) -> tuple[float, Candidate | None]:
        """Find the best feature in which each of the many levels could have a curve of its own."""
        if (levels := matrix.level_basis) is None:
            return 0.0, None
        coefficients = min(
            constants.LEVEL_COEFFICIENTS, int(constants.LEVEL_OPERATIONS / matrix.width**2)
        )
        room = min(coefficients // matrix.levels, constants.LEVEL_WIDTH) - matrix.level_width
        if room < 1:
            return 0.0, None
        level = Locator([levels.axis])(self._x).slots[0]
        evidence, variances = self._tests.level_curves(
            level, residuals, min(room, constants.TESTED_CURVES)
        )
        for index in np.argsort(-evidence * self._favour, kind="stable"):
            other = self._bases[index]
            is_new = frozenset(name_of(levels, other)) not in self._taken
            is_own = other.axis.feature == levels.axis.feature
            if is_new and not (is_own and other.axis.cycle in (levels.axis.cycle, *_WITHIN_MONTH)):
                block = level_curves_block(levels, other, min(room, constants.LEVEL_CURVE_WIDTH))
                return evidence[index], Candidate(block, variances[index])
        return 0.0, None
