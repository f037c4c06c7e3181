"""Training rows in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.arrays import Floats, Indices


@dataclass(frozen=True)
class Rows:
    """Finite terms and targets, and a field for each role of the rows. Weights are positive."""

    x: Floats
    y: Floats
    weights: Floats | None = None
    groups: Floats | None = None
    truth: Floats | None = None
    time: Floats | None = None  # orders the rows for folds that look forward
    offset: Floats | None = None  # added to the sum, once `engine.offset` has taken it out of `x`
    instruments: Floats | None = None  # rows × `Design.instruments`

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
        taken = {n: own[index] for n, own in vars(self).items() if own is not None and n != "x"}
        return Rows(x, **taken)


def concatenate(pieces: Iterable[Rows]) -> Rows:
    """Join rows, with the roles that all of them have. Rows without weights have weight 1."""
    parts = list(pieces)
    if len(parts) == 1:
        return parts[0]
    if any(part.weights is not None for part in parts):
        parts = [replace(part, weights=part.w) for part in parts]
    joined = {}
    for name in vars(parts[0]):
        arrays = [getattr(part, name) for part in parts]
        if all(array is not None for array in arrays):
            joined[name] = np.concatenate(arrays)
    return Rows(**joined)
