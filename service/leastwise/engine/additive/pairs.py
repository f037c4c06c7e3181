"""Forward selection of pairs, by score tests on the residuals.

A pair's score statistic has a sandwich variance (White 1980), so that a few wild rows cannot vouch
for it. The evidence is the log Bayes factor for independent columns, at the best of a range of
prior variances. The `residuals` here are weighted and standardised: w·r/σ.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from leastwise.core.work import checkpoint
from leastwise.engine.additive import constants
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import (
    TensorBlock,
    level_curves_block,
    name_of,
    pair_block,
    pair_shapes,
)
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix
from leastwise.engine.arrays import Floats, Indices, spans

_WITHIN_MONTH = ("day of month", "days to month end")
_ROWS_AT_ONCE = 4_096

# A block that the residuals ask for, and a first value for its variance components.
Candidate = tuple[TensorBlock, float]


class PairSelection:
    """A source of pairs, a round at a time. None is offered twice."""

    def __init__(
        self, bases: Sequence[Basis], rows: LocatedRows, monotone: Collection[int]
    ) -> None:
        self._bases, self._rows = bases, rows
        self._monotone = monotone  # no level gets a curve in these, as none could keep a sign
        self._tests = ScoreTests(bases, rows)
        self._taken: set[frozenset[object]] = set()
        # The more pairs there are, the better the best looks by chance.
        self._needed = np.log(len(bases) * (len(bases) - 1) / 2) + constants.PAIR_EVIDENCE

    def offer(self, matrix: ModelMatrix, residuals: Floats, most: int) -> list[Candidate]:
        """Return at most this many pairs to add to the matrix."""
        evidence, variances = self._tests.pairs(residuals)
        evidence = np.triu(self._cycles_first(evidence), 1)
        offers, (curves_evidence, curves) = [], self._curves(matrix, residuals)
        if curves and curves_evidence > self._needed:
            self._taken.add(frozenset(curves[0].name))
            offers.append(curves)
            if curves_evidence > evidence.max():  # the pairs' evidence may only be a proxy of it
                return offers
        chosen = self._best(evidence, most - len(offers))
        if not chosen:
            return offers
        # Evidence grows with the rows, and so does what a column costs.
        worth = constants.COLUMNS_FOR_EVIDENCE / (1 + len(residuals) / 3_000)
        sizes = np.array([len(basis.frequencies) for basis in self._bases])
        wanted = np.minimum(constants.USUAL_PAIR_COLUMNS + worth * evidence, np.outer(sizes, sizes))
        wanted = np.minimum([wanted[pair] for pair in chosen], constants.MOST_PAIR_COLUMNS)
        share = min(1, _room(matrix, len(residuals)) / wanted.sum())
        widths = (wanted * share).clip(constants.LEAST_PAIR_COLUMNS)
        return offers + [
            (pair_block(self._bases[i], self._bases[j], int(width)), variances[i, j] / 2)
            for (i, j), width in zip(chosen, widths, strict=True)
        ]

    def _is_new(self, first: Basis, second: Basis) -> bool:
        return frozenset(name_of(first, second)) not in self._taken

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
                is_new = [self._is_new(self._bases[index], other) for other in self._bases]
                enough = np.maximum(constants.SEASON_SHARE * evidence[trend], self._needed)
                waits = (evidence[index] > enough) & is_new
                evidence[trend, waits] = evidence[waits, trend] = 0
        return evidence

    def _best(self, evidence: Floats, most: int) -> list[tuple[int, int]]:
        """Take the new pairs with the most evidence, but only a few of any one basis."""
        first, second = np.nonzero(evidence > self._needed)
        order = np.argsort(-evidence[first, second], kind="stable")
        chosen, uses = list[tuple[int, int]](), Counter[int]()
        for i, j in zip(first[order].tolist(), second[order].tolist(), strict=True):
            pair = self._bases[i], self._bases[j]
            is_used_up = max(uses[i], uses[j]) >= constants.USES_A_ROUND
            if len(chosen) < most and self._is_new(*pair) and not is_used_up:
                self._taken.add(frozenset(name_of(*pair)))
                uses.update([i, j])
                chosen.append((i, j))
        return chosen

    def _curves(self, matrix: ModelMatrix, residuals: Floats) -> tuple[float, Candidate | None]:
        """Find the best feature in which each of the many levels could have a curve of its own."""
        if (levels := matrix.level_basis) is None:
            return 0.0, None
        affordable = int(constants.LEVEL_OPERATIONS / matrix.width**2)
        coefficients = min(constants.LEVEL_COEFFICIENTS, affordable)
        room = min(coefficients // matrix.levels, constants.LEVEL_WIDTH) - matrix.level_width
        if room < 1:
            return 0.0, None
        level = self._rows.slots(levels)
        evidence, variances = self._tests.level_curves(
            level, residuals, min(room, constants.TESTED_CURVES)
        )
        favour = [constants.SEASON_FAVOUR if b.axis.cycle == "season" else 1 for b in self._bases]
        for index in np.argsort(-evidence * favour, kind="stable"):
            other = self._bases[index]
            is_new = self._is_new(levels, other) and other.axis.feature not in self._monotone
            is_own = other.axis.feature == levels.axis.feature
            if is_new and not (is_own and other.axis.cycle in (levels.axis.cycle, *_WITHIN_MONTH)):
                block = level_curves_block(levels, other, min(room, constants.LEVEL_CURVE_WIDTH))
                return evidence[index], (block, variances[index])
        return 0.0, None


def _room(matrix: ModelMatrix, rows: int) -> int:
    """Count the columns that one round's pairs may have between them."""
    widest = np.sqrt(constants.PASS_OPERATIONS / (rows + constants.MOST_COLUMNS))
    counted = (b for b in matrix.shared if len(b.bases) == 2 or b.width < constants.WIDE_EFFECT)
    taken = 1 + sum(block.width for block in counted)
    return int(max(0.6 * (widest - taken), constants.LEAST_ROUND_COLUMNS))


def _log_bayes_factor(scores: Any, variances: Any, prior: Any) -> Floats:
    """Return each column's log Bayes factor, from its score, its variance and the prior's."""
    information = prior * variances
    return (scores**2 * prior / (1 + information) - np.log1p(information)) / 2


def _tested_functions(basis: Basis) -> Indices:
    most = constants.TESTED_LEVELS if basis.kind == "levels" else constants.TESTED_CURVES
    return np.arange(min(most, len(basis.frequencies)))


class ScoreTests:
    """Tests of products of each basis's gentlest functions, at the rows of the search."""

    def __init__(self, bases: Sequence[Basis], rows: LocatedRows) -> None:
        tested = {basis: _tested_functions(basis) for basis in bases}
        self._frequencies = np.concatenate([b.frequencies[own] for b, own in tested.items()])
        self._ends = [0, *accumulate(map(len, tested.values()))]  # of each basis's functions
        self._values = np.empty((len(self._frequencies), len(rows)), np.float32)
        for some in spans(len(rows), _ROWS_AT_ONCE):
            (stretch := rows.stretch(some)).locate(bases)
            values = [stretch.values(basis, own, np.float32) for basis, own in tested.items()]
            self._values[:, some] = np.concatenate(values)

    def pairs(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Return bases × bases of evidence, and of the best prior variance."""
        scores, variances = np.zeros((2, len(self._values), len(self._values)), np.float32)
        own = constants.OWN_RESIDUAL_SHARE
        spread = own * residuals**2 + (1 - own) * np.mean(residuals**2)
        roots = np.sqrt(spread).astype(np.float32)
        for rows in spans(len(residuals), _ROWS_AT_ONCE):
            checkpoint()
            values = self._values[:, rows]
            scores += (values * residuals[rows].astype(np.float32)) @ values.T
            squares = values**2 * roots[rows]
            variances += squares @ squares.T
        shapes = pair_shapes(self._frequencies[:, None], self._frequencies)
        shape = shapes.mean(axis=0).astype(np.float32)
        priors = constants.PAIR_VARIANCES / len(residuals)
        by_column = _log_bayes_factor(
            scores, variances, priors.astype(np.float32)[:, None, None] * shape
        )
        starts = self._ends[:-1]
        evidence = np.add.reduceat(np.add.reduceat(by_column, starts, 1), starts, 2)
        return evidence.max(axis=0), priors[evidence.argmax(axis=0)]

    def level_curves(self, level: Indices, residuals: Floats, width: int) -> tuple[Floats, Floats]:
        """Return for each basis the evidence that each of many levels has a curve of its own."""
        found = []
        for start, end in pairwise(self._ends):
            own = slice(start, min(start + width, end))
            functions = self._values[own] / np.maximum(self._frequencies[own, None], 1)
            found.append(level_evidence(level, residuals, functions))
        evidence, priors = np.array(found).T
        return evidence, priors


def level_evidence(level: Indices, residuals: Floats, functions: Floats) -> tuple[float, float]:
    """Return the evidence for a random effect of the level on the functions, and its variance."""
    scores = np.array([np.bincount(level, residuals * function) for function in functions])
    squares = np.array([np.bincount(level, function**2) for function in functions])
    variances, priors = np.mean(residuals**2) * squares, constants.LEVEL_VARIANCES
    evidence = _log_bayes_factor(scores, variances, priors[:, None, None]).sum(axis=(1, 2))
    return float(evidence.max()), float(priors[evidence.argmax()])
