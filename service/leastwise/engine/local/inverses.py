"""Many small inverses at once."""

from contextlib import suppress

import numpy as np

from leastwise.engine.arrays import Floats


def inverses(matrices: Floats) -> Floats:
    """Invert positive definite matrices, with rows of any scale. A singular one gives NaN or ∞."""
    size = matrices.shape[-1]
    if size > 16 or matrices.size < 48 * size**2:
        with suppress(np.linalg.LinAlgError):  # one singular matrix must not fail the others
            return np.linalg.inv(matrices).astype(np.float64, copy=False)
    # Gauss–Jordan elimination in place, with the batch as the inner axis, beats a LAPACK call for
    # each small matrix. It needs no pivoting here (Goodnight 1979, "A tutorial on the SWEEP
    # operator").
    swept = matrices.reshape(-1, size, size).transpose(1, 2, 0).copy()
    for j in range(size):
        column = swept[:, j].copy()
        swept[:, j] = 0
        swept[j, j] = 1
        row = swept[j] / column[j]
        swept -= column[:, None] * row
        swept[j] = row
    return np.ascontiguousarray(swept.transpose(2, 0, 1)).reshape(matrices.shape)
