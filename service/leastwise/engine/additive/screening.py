"""Score tests that rank the terms that a model might gain, from its residuals.

Each candidate's columns get a score statistic with a sandwich variance (White 1980), so that a few
wild rows cannot vouch for a pair. The evidence is the log Bayes factor for independent columns, at
the best of a range of prior variances. The `residuals` here are weighted and standardised: w·r/σ.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.core.work import checkpoint
from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import interpolate
from leastwise.engine.additive.bases import Basis, located
from leastwise.engine.additive.blocks import pair_shapes
from leastwise.engine.arrays import Floats, Indices, spans

_ROWS_AT_ONCE = 4_096


def _log_bayes_factor(scores: NDArray[Any], variances: NDArray[Any], prior: NDArray[Any]) -> Floats:
    """Return it for each column, given its score, the score's variance and the prior's."""
    information = prior * variances
    return (scores**2 * prior / (1 + information) - np.log1p(information)) / 2


class ScoreTests:
    """Tests of products of each basis's gentlest functions, at the rows of the search."""

    def __init__(self, bases: Sequence[Basis], x: Floats) -> None:
        self.bases = bases
        most = [
            constants.TESTED_LEVELS if b.kind == "levels" else constants.TESTED_CURVES
            for b in bases
        ]
        frequencies = [b.frequencies[:count] for b, count in zip(bases, most, strict=True)]
        self._frequencies = np.concatenate(frequencies)
        ends = np.cumsum([len(own) for own in frequencies])
        self._starts = np.append(0, ends[:-1])
        self._values = np.empty((ends[-1], len(x)), np.float32)
        self._own = np.split(self._values, ends[:-1])
        for basis, values, places in zip(bases, self._own, located(bases, x), strict=True):
            assert basis.table is not None
            values[:] = interpolate(basis.table[: len(values)], *places)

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
        shape = np.mean(list(shapes.values()), axis=0).astype(np.float32)
        priors = constants.PAIR_VARIANCES / len(residuals)
        by_column = np.array(
            [_log_bayes_factor(scores, variances, s * shape) for s in priors.tolist()]
        )
        evidence = np.add.reduceat(np.add.reduceat(by_column, self._starts, 1), self._starts, 2)
        return evidence.max(axis=0), priors[evidence.argmax(axis=0)]

    def level_curves(self, level: Indices, residuals: Floats, width: int) -> tuple[Floats, Floats]:
        """Return for each basis the evidence that each of many levels has a curve of its own."""
        found = []
        for basis, values in zip(self.bases, self._own, strict=True):
            functions = _orthogonal_within(level, values[:width])
            shapes = np.maximum(basis.frequencies[: len(functions)], 1) ** -2.0
            found.append(level_evidence(level, residuals, functions, shapes))
        evidence, priors = np.array(found).T
        return evidence, priors


def _orthogonal_within(level: Indices, functions: Floats) -> list[Floats]:
    """Orthogonalise the functions within each level, to a constant and to one another."""
    found = [(np.ones(len(level)), np.maximum(np.bincount(level), 1.0))]
    for function in functions:
        for earlier, squares in found:
            overlap = np.bincount(level, function * earlier) / squares
            function = function - earlier * overlap[level]
        found.append((function, np.bincount(level, function**2) + 1e-6))
    return [function for function, _ in found[1:]]


def level_evidence(
    level: Indices, residuals: Floats, functions: Sequence[Floats], shapes: Floats
) -> tuple[float, float]:
    """Return the evidence for a random effect of the level on the functions, and its variance."""
    scores = np.array([np.bincount(level, residuals * function) for function in functions])
    # The noise is what the level's other rows do not explain: all of a lone row's residual.
    others = 1 - 1 / np.maximum(np.bincount(level), 1)
    slopes = scores[0] / (np.bincount(level, functions[0] ** 2) + 1e-6) * others
    spread, usual = (residuals - slopes[level] * functions[0]) ** 2, np.mean(residuals**2)
    squares = [function**2 for function in functions]
    own = np.array([np.bincount(level, spread * square) for square in squares])
    variances = np.maximum(own, [usual * np.bincount(level, square) for square in squares])
    evidence = [
        _log_bayes_factor(scores, variances, s * shapes[:, None]).sum()
        for s in constants.LEVEL_VARIANCES
    ]
    return float(max(evidence)), float(constants.LEVEL_VARIANCES[np.argmax(evidence)])
