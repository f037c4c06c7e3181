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


def column_norms(matrix: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms


def codes_of(column: Floats) -> Indices:
    """A column of levels' positions as whole numbers, with −1 for NaN."""
    return np.fmax(column, -1).astype(np.intp)


def spans(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def count_byte(data: bytes | memoryview, character: str) -> int:
    """On long data, several times as fast as `bytes.count`."""
    if len(data) < 8_000:
        return bytes(data).count(ord(character))
    array = np.frombuffer(data, np.uint8)
    parts = spans(len(array), 4 * BLOCK_CELLS)
    return sum(int(np.count_nonzero(array[part] == ord(character))) for part in parts)


def defined(value: Any) -> Any:
    """A number or an array as plain Python values, with None for whatever is not finite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    finite = np.isfinite(value)
    return (np.asarray(value) if finite.all() else np.where(finite, value, np.array(None))).tolist()
