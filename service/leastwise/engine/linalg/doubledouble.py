"""Arithmetic on pairs (high, low) of float64 arrays, good to about 30 digits."""

from typing import Any

import numpy as np

from leastwise.engine.arrays import Floats

Pair = tuple[Any, Any]


def two_sum(a: Any, b: Any) -> Pair:
    """Compute a + b and its rounding error (Knuth 1997, section 4.2.2)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Any) -> Pair:
    scaled = 134217729.0 * a  # 2²⁷ + 1
    high = scaled - (scaled - a)
    return high, a - high


def multiply(a: Pair, b: Pair) -> Pair:
    """Multiply, from the exact product of the high parts (Dekker 1971)."""
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, error + (a[0] * b[1] + a[1] * b[0])


def add(a: Pair, b: Pair) -> Pair:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + (a[1] + b[1]))


def negate(a: Pair) -> Pair:
    return -a[0], -a[1]


def total(a: Pair, axis: int) -> Pair:
    """Sum along an axis. Leading bits on a common grid add exactly (Rump, Ogita and Oishi 2008)."""
    high: Floats = a[0]
    largest = np.maximum.reduce(np.abs(high), axis, keepdims=True, initial=0)
    grid = np.ldexp(1.0, np.frexp(largest * (high.shape[axis] + 2))[1])
    leading = (high + grid) - grid
    return two_sum(np.add.reduce(leading, axis), np.add.reduce((high - leading) + a[1], axis))
