"""The mean of held-out errors, and its standard error."""

import numpy as np

from leastwise.engine.arrays import Floats


class Tally:
    """The errors of several models, pooled over folds or rows and weighted as glmnet does."""

    def __init__(self, models: int, unit: float) -> None:
        # Errors are counted in units of about their size, so that their squares cannot overflow.
        self._unit = unit or 1.0
        self._sums, self._squares = np.zeros((2, models))
        self._weight, self._count = np.float64(0), 0

    def add(self, losses: Floats, weights: Floats) -> None:
        """Add folds × models of mean losses, with each fold's weight."""
        losses = losses / self._unit
        self._sums += weights @ losses
        self._squares += weights @ losses**2
        self._weight += weights.sum()
        self._count += len(weights)

    def errors(self) -> tuple[Floats, Floats]:
        """Compute each model's mean loss, and its standard error."""
        mean = self._sums / self._weight
        spread = np.maximum(self._squares / self._weight - mean**2, 0)
        return mean * self._unit, np.sqrt(spread / max(self._count - 1, 1)) * self._unit


def pooled_errors(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Compute the mean and its standard error, for each column of folds or rows × models."""
    tally = Tally(losses.shape[1], float(losses[np.isfinite(losses)].max(initial=0)))
    tally.add(losses, weights)
    return tally.errors()
