"""Training rows in memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats, Indices


@dataclass(frozen=True)
class Rows:
    """Finite terms and targets, with positive weights."""

    x: Floats
    y: Floats
    weights: Floats | None = None
    groups: Floats | None = None
    truth: Floats | None = None
    time: Floats | None = None  # orders the rows for folds that look forward

    def __len__(self) -> int:
        return len(self.y)

    @property
    def w(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def take(self, index: slice | Indices) -> "Rows":
        if isinstance(index, slice):
            x = self.x[index]
        elif self.x.flags.f_contiguous and self.x.shape[1] < 40:  # whichever measured fastest
            x = self.x.T.take(index, axis=1).T
        else:
            x = self.x.take(index, axis=0) if self.x.flags.c_contiguous else self.x[index]
        extras = (self.weights, self.groups, self.truth, self.time)
        return Rows(x, self.y[index], *[None if e is None else e[index] for e in extras])


def concatenate(pieces: Iterable[Rows]) -> Rows:
    parts = list(pieces)
    if len(parts) == 1:
        return parts[0]

    def joined(arrays: list[Floats | None]) -> Floats | None:
        present = [array for array in arrays if array is not None]
        return np.concatenate(present) if len(present) == len(arrays) else None

    weighted = any(part.weights is not None for part in parts)
    return Rows(
        np.concatenate([part.x for part in parts]),
        np.concatenate([part.y for part in parts]),
        np.concatenate([part.w for part in parts]) if weighted else None,
        joined([part.groups for part in parts]),
        joined([part.truth for part in parts]),
        joined([part.time for part in parts]),
    )
