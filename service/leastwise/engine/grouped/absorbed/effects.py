"""The effects of the absorbed columns as a fit keeps them, and the variance of their sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.grouped.absorbed.identification import NULL_TOLERANCE, NullSpace
from leastwise.engine.record import Recorded, RecordReader

_MOST_OTHER_LEVELS, _MOST_CELLS = 400, 500_000
# An eigenvalue of S, scaled to the levels' weights, below which a direction is not determined.
_UNDETERMINED = 1e-11


@dataclass(frozen=True)
class AbsorbedFactor(Recorded):
    """One absorbed column. Each array has a last entry of 0 for a level that was never seen."""

    effects: Floats  # on the target, with a weighted mean of 0
    term_effects: Floats  # levels × terms: the same on each term
    weights: Floats  # of each level's rows
    roots: Floats | None  # as `_level_roots`, unless the factors have too many levels
    # Where some levels are not linked: this factor's part of `NullSpace.random_vector`, and the
    # mean over each level's rows of all the factors' effects.
    null_vector: Floats | None = None
    level_means: Floats | None = None

    @cached_property
    def spread(self) -> float:
        """The variance of the effects over the rows."""
        return float(self.weights @ self.effects**2 / self.weights.sum())

    @classmethod
    def restore(cls, stored: RecordReader, levels: int, n_terms: int) -> Self:
        effects, weights = (stored.floats(key, levels + 1) for key in ("effects", "weights"))
        stored.require((weights >= 0).all() and weights.any() and not weights[-1], "weights")
        roots = stored.floats("roots", levels + 1, None) if stored.has("roots") else None
        factor = cls(effects, stored.floats("term_effects", levels + 1, n_terms), weights, roots)
        if not stored.has("null_vector"):
            return factor
        vector, means = (stored.floats(key, levels + 1) for key in ("null_vector", "level_means"))
        return replace(factor, null_vector=vector, level_means=means)


def finished_factors(
    factors: Sequence[Grouping],
    effects: Sequence[Floats],
    slopes: Floats,
    weights: Floats | None,
    null_space: NullSpace | None,
) -> list[AbsorbedFactor]:
    """Make the factors as a fit keeps them, from their `effects` on the terms and the target."""
    roots: Sequence[Floats | None] = _level_roots(factors, weights) or [None] * len(factors)
    finished = [
        AbsorbedFactor(
            own @ np.append(-slopes, 1), own[:, :-1], np.append(factor.weights(weights), 0), root
        )
        for own, factor, root in zip(effects, factors, roots, strict=True)
    ]
    if null_space is None:
        return finished
    pairs = zip(finished, factors, strict=True)
    total = np.sum([own.effects[factor.codes] for own, factor in pairs], axis=0)
    total *= 1 if weights is None else weights
    sums = [np.append(factor.weights(total), 0) for factor in factors]
    return [
        replace(own, null_vector=vector, level_means=summed / _nonzero(own.weights))
        for own, summed, vector in zip(finished, sums, null_space.random_vector(), strict=True)
    ]


def variance_of_effects(
    factors: Sequence[AbsorbedFactor], codes: Indices, weight: float, noise: float
) -> Floats:
    """Compute the variance of each row's sum of effects over `noise`, from factors × rows of codes.

    Without `roots`, each factor's share is what it would be in a balanced panel of this `weight`,
    which is right on average over the training rows. An unseen level could have any effect.
    """
    pairs = list(zip(factors, codes, strict=True))
    weights = np.array([factor.weights[own] for factor, own in pairs])
    unseen = np.array([[factor.spread / noise] for factor in factors])
    rough = np.where(weights > 0, 1 / weights - 1 / weight, unseen).sum(axis=0) + 1 / weight
    variance, is_seen = rough, weights.all(axis=0)
    if roots := [f.roots[own] for f, own in pairs if f.roots is not None]:
        white, first = np.sum(roots, axis=0), np.argmax([len(f.weights) for f in factors])
        variance = np.where(is_seen, 1 / weights[first] + np.vecdot(white, white), rough)
    if not (vector := [f.null_vector[own] for f, own in pairs if f.null_vector is not None]):
        return variance
    # The gap between unlinked sets may belong to any of the factors, and effects that cancel
    # within a set leave no trace, so each level also counts as if it were unseen.
    means = [f.level_means[own] for f, own in pairs if f.level_means is not None]
    unknown = np.ptp(means, axis=0) ** 2 / noise + unseen.sum()
    is_unlinked = is_seen & (np.abs(np.sum(vector, axis=0)) > NULL_TOLERANCE)
    return np.where(is_unlinked, rough + unknown, variance)


def _level_roots(factors: Sequence[Grouping], weights: Floats | None) -> list[Floats] | None:
    """Find vectors that give the exact variance of a sum of effects, if the levels are few enough.

    With the earliest of the largest factors eliminated, that variance is σ²·(1/weight + dᵀS⁺d) for
    a row in a level of that weight. S is the Schur complement, and d is the row's other dummies
    less their means in that level. dᵀS⁺d is the squared norm of the sum of its levels' vectors.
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
