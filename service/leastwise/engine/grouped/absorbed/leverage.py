"""The exact variance of a sum of several factors' effects, where the levels are few enough.

With the first factor eliminated, it is σ²·(1/weight + dᵀS⁺d) for a row in a level of that weight.
S is the Schur complement, and d is the row's other dummies less their means in that level.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.grouping import Grouping

_MOST_OTHER_LEVELS, _MOST_CELLS = 400, 500_000
# An eigenvalue of S, scaled to the levels' weights, below which a direction is not determined.
_UNDETERMINED = 1e-11


def level_roots(factors: Sequence[Grouping], weights: Floats | None) -> list[Floats] | None:
    """For each factor, a vector for each level and a last of zeros: dᵀS⁺d = ‖their sum‖².

    The first factor is the earliest of those with most levels.
    """
    first = max(factors, key=lambda factor: factor.size)
    others = [factor for factor in factors if factor is not first]
    size = sum(factor.size for factor in others)
    if size > _MOST_OTHER_LEVELS or first.size * size > _MOST_CELLS:
        return None
    if not others:
        return [np.zeros((first.size + 1, 0))]

    def shared(one: Grouping, other: Grouping) -> Floats:
        cells = Grouping("", one.codes * other.size + other.codes, one.size * other.size)
        return cells.weights(weights).reshape(one.size, other.size)

    links = np.hstack([shared(first, other) for other in others])
    among = np.block([[shared(one, other) for other in others] for one in others])
    means = links / _nonzero(first.weights(weights))[:, None]
    lengths = np.sqrt(_nonzero(among.diagonal()))
    values, vectors = np.linalg.eigh((among - links.T @ means) / np.outer(lengths, lengths))
    is_real = values > _UNDETERMINED
    root = vectors[:, is_real] / np.sqrt(values[is_real]) / lengths[:, None]
    tables = iter(np.split(root, np.cumsum([other.size for other in others])))
    roots = [-means @ root if factor is first else next(tables) for factor in factors]
    return [np.pad(own, ((0, 1), (0, 0))) for own in roots]


def _nonzero(weights: Floats) -> Floats:
    return np.where(weights > 0, weights, 1.0)
