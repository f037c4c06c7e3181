"""Rank what a model might gain, by the evidence for it in the residuals.

Each candidate's columns get a score statistic whose variance is estimated from the residuals
themselves, so that a few wild rows cannot vouch for a pair. The evidence is the log of a Bayes
factor for independent columns, at the best of a range of strengths. `pulls` are the weighted
residuals over the noise's standard deviation.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.core.work import checkpoint
from leastwise.engine.additive.axes import Locator, interpolate
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import pair_shapes
from leastwise.engine.arrays import Floats, Indices, spans

_SCREENED_CURVES, _SCREENED_LEVELS = 5, 10
_PAIR_STRENGTHS = np.geomspace(4, 4e3, 5)  # times the number of rows
_LEVEL_STRENGTHS = np.geomspace(1e-3, 3, 8)
# A row's noise is judged this much by its own residual. The rest keeps it from counting as exact.
_OWN_SHARE = 0.8
_ROWS_AT_ONCE = 4_096


def _evidence(scores: NDArray[Any], variances: NDArray[Any], prior: NDArray[Any]) -> Floats:
    """For each column, given its score, the score's variance and the prior's."""
    information = prior * variances
    return (scores**2 * prior / (1 + information) - np.log1p(information)) / 2


class Screen:
    """The gentlest functions of each basis, at the rows of the search."""

    def __init__(self, bases: Sequence[Basis], x: Floats) -> None:
        self.bases = bases
        most = [_SCREENED_LEVELS if b.kind == "levels" else _SCREENED_CURVES for b in bases]
        frequencies = [b.frequencies[:count] for b, count in zip(bases, most, strict=True)]
        self._frequencies = np.concatenate(frequencies)
        ends = np.cumsum([len(own) for own in frequencies])
        self._starts = np.append(0, ends[:-1])
        self._values = np.empty((ends[-1], len(x)), np.float32)
        self._own = np.split(self._values, ends[:-1])
        for basis, values in zip(bases, self._own, strict=True):
            assert basis.table is not None
            places = Locator([basis.axis])(x)
            values[:] = interpolate(
                basis.table[: len(values)], places.slots[0], places.fractions[0]
            )

    def pairs(self, pulls: Floats) -> tuple[Floats, Floats]:
        """Bases × bases of evidence, and of the best strength."""
        scores, variances = np.zeros((2, len(self._values), len(self._values)), np.float32)
        spread = _OWN_SHARE * pulls**2 + (1 - _OWN_SHARE) * np.mean(pulls**2)
        roots = np.sqrt(spread).astype(np.float32)
        for rows in spans(len(pulls), _ROWS_AT_ONCE):
            checkpoint()
            values = self._values[:, rows]
            scores += (values * pulls[rows].astype(np.float32)) @ values.T
            squares = values**2 * roots[rows]
            variances += squares @ squares.T
        shapes = pair_shapes(self._frequencies[:, None], self._frequencies)
        shape = np.mean(list(shapes.values()), axis=0).astype(np.float32)
        strengths = _PAIR_STRENGTHS / len(pulls)
        by_column = np.array([_evidence(scores, variances, s * shape) for s in strengths.tolist()])
        evidence = np.add.reduceat(np.add.reduceat(by_column, self._starts, 1), self._starts, 2)
        return evidence.max(axis=0), strengths[evidence.argmax(axis=0)]

    def level_curves(self, level: Indices, pulls: Floats, width: int) -> tuple[Floats, Floats]:
        """For each basis, the evidence that each of many levels has a curve of its own."""
        found = []
        for basis, values in zip(self.bases, self._own, strict=True):
            functions = _orthogonal_within(level, values[:width])
            shapes = np.maximum(basis.frequencies[: len(functions)], 1) ** -2.0
            found.append(level_evidence(level, pulls, functions, shapes))
        evidence, strengths = np.array(found).T
        return evidence, strengths


def _orthogonal_within(level: Indices, functions: Floats) -> list[Floats]:
    """What each function adds, within each level, to a constant and the functions before it."""
    found = [(np.ones(len(level)), np.maximum(np.bincount(level), 1.0))]
    for function in functions:
        for earlier, squares in found:
            overlap = np.bincount(level, function * earlier) / squares
            function = function - earlier * overlap[level]
        found.append((function, np.bincount(level, function**2) + 1e-6))
    return [function for function, _ in found[1:]]


def level_evidence(
    level: Indices, pulls: Floats, functions: Sequence[Floats], shapes: Floats
) -> tuple[float, float]:
    """The evidence for an effect of each level on each function, and its best strength."""
    scores = np.array([np.bincount(level, pulls * function) for function in functions])
    # The noise is what the level's other rows do not explain: all of a lone row's residual.
    others = 1 - 1 / np.maximum(np.bincount(level), 1)
    slopes = scores[0] / (np.bincount(level, functions[0] ** 2) + 1e-6) * others
    spread, usual = (pulls - slopes[level] * functions[0]) ** 2, np.mean(pulls**2)
    squares = [function**2 for function in functions]
    own = np.array([np.bincount(level, spread * square) for square in squares])
    variances = np.maximum(own, [usual * np.bincount(level, square) for square in squares])
    evidence = [_evidence(scores, variances, s * shapes[:, None]).sum() for s in _LEVEL_STRENGTHS]
    return float(max(evidence)), float(_LEVEL_STRENGTHS[np.argmax(evidence)])
