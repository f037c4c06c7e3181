"""The mean of held-out errors, and its standard error."""

import numpy as np

from leastwise.engine.arrays import Floats


class Tally:
    """The errors of several models, pooled over folds or rows and weighted as glmnet does.

    Arrays may have leading axes, for several tables at once.
    """

    def __init__(self, unit: Floats | float) -> None:
        # Errors are counted in units of about their size, so that their squares cannot overflow.
        self._unit = np.where(unit, unit, 1.0)[..., None]
        self._sums = self._squares = self._weight = self._count = np.zeros(1)

    def add(self, losses: Floats, weights: Floats) -> None:
        """Add folds × models of mean losses, with each fold's weight. An empty fold has 0."""
        losses = losses / self._unit[..., None]
        self._sums = self._sums + np.vecmat(weights, losses)
        self._squares = self._squares + np.vecmat(weights, losses**2)
        self._weight = self._weight + weights.sum(axis=-1, keepdims=True)
        self._count = self._count + (weights > 0).sum(axis=-1, keepdims=True)

    def errors(self) -> tuple[Floats, Floats]:
        """Compute each model's mean loss, and its standard error."""
        mean = self._sums / self._weight
        spread = np.maximum(self._squares / self._weight - mean**2, 0)
        return mean * self._unit, np.sqrt(spread / np.maximum(self._count - 1, 1)) * self._unit


def pooled_errors(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Compute the mean and its standard error, for each column of folds or rows × models."""
    tally = Tally(losses.max(axis=(-2, -1), where=np.isfinite(losses), initial=0))
    tally.add(losses, weights)
    return tally.errors()
