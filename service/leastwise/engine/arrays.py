"""Array types, and the float64 facts that the engine leans on."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# Cells in a block of rows that stays in the processor's cache.
BLOCK_CELLS = 1 << 16
_FEW_CELLS = 500  # below this, einsum spends most of its time on its subscripts


def column_norms(matrix: Floats) -> Floats:
    if matrix.size < _FEW_CELLS:
        return np.sqrt(np.vecdot(matrix.T, matrix.T))
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def norm(vector: Floats) -> np.float64:
    """Compute a length without `np.linalg.norm`'s checks, which outlast a short vector's sum."""
    return np.sqrt(vector.dot(vector))


def codes_of(column: Floats) -> Indices:
    """Turn a column of levels' positions into whole numbers, with −1 for NaN."""
    return np.fmax(column, -1).astype(np.intp)


def spans(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def defined(value: Any) -> Any:
    """Turn a number or an array into Python values, with None for whatever is not finite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    array = np.asarray(value)
    if array.ndim == 1 and len(array) < _FEW_CELLS:
        return [number if math.isfinite(number) else None for number in array.tolist()]
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, np.array(None))).tolist()
