"""Kernel weights as logarithms, for queries whose weights span more than float64 can."""

import numpy as np

from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, spans
from leastwise.engine.linalg import doubledouble as dd
from leastwise.engine.local.layout import SortedRows

LIGHTEST = 2 * float(np.log(5e-324))  # the least log-weight whose square root float64 holds
LIVE_REACH = float(np.sqrt(-2 * LIGHTEST))  # the same as a distance, in units of k


class Kernel:
    """Log-weights that keep their digits, however small k is and however far the query."""

    def __init__(self, rows: SortedRows, k: float) -> None:
        self.rows = rows
        self.k = max(k, rows.narrowest)
        # Only a power of two scales the differences, so equal distances stay equal.
        fraction, exponent = np.frexp(self.k)
        self.factors = np.ldexp(rows.metric, -exponent)
        self.scale = -0.5 / fraction**2

    def window(self, points: Floats) -> slice:
        """The rows that may have a weight, given that the heaviest outweighs any row at hand."""
        rows = self.rows
        beside = rows.points[rows.axis].searchsorted(points[:, rows.axis]).clip(max=rows.count - 1)
        gaps = (rows.points[:, beside].T - points) * self.factors
        logs = self.scale * np.vecdot(gaps, gaps)
        if rows.log_weights is not None:
            logs += rows.log_weights[beside]
        radius = 1.001 * self.k * np.sqrt(-2 * (logs + LIGHTEST))
        return rows.window(points, np.where(radius > 0, radius, np.inf))

    def rough(self, points: Floats, near: slice) -> tuple[Floats, Floats]:
        """Log-weights relative to each query's heaviest row, and a bound on their error."""
        lines = self.rows.points[:, near]
        logs = np.zeros((len(points), lines.shape[1]))
        for some in spans(len(points), BLOCK_CELLS // 2 // lines.shape[1]):
            for line, along, factor in zip(lines, points[some].T, self.factors, strict=True):
                gaps = line - along[:, None]
                gaps *= factor
                gaps *= gaps
                logs[some] += gaps
        logs *= self.scale
        if self.rows.log_weights is not None:
            logs += self.rows.log_weights[near]
        top = logs.max(axis=1)
        logs -= top[:, None]
        return logs, 2 * (len(lines) + 4) * EPSILON * np.abs(top + LIGHTEST)

    def exact(self, points: Floats, chosen: Indices, heaviest: Indices) -> tuple[Floats, Indices]:
        """The log-weights of the chosen rows relative to the heaviest, and which row that is.

        With a the heaviest row, ‖x − q‖² − ‖a − q‖² = (x − a)·(x + (a − 2q)), in which a
        large distance to the query does not cancel.
        """
        rows = self.rows
        for _ in range(len(rows.points) + 2):
            logs = np.zeros(chosen.shape)
            for line, along, factor in zip(rows.points, points.T, self.factors, strict=True):
                values, anchor = line[chosen], line[heaviest, None]
                high, low = dd.two_sum(anchor, -2 * along[:, None])
                logs += ((values - anchor) * factor) * ((values + high + low) * factor)
            logs *= self.scale
            if rows.log_weights is not None:
                logs += rows.log_weights[chosen] - rows.log_weights[heaviest, None]
            top = logs.max(axis=1, keepdims=True)
            heaviest = chosen[np.arange(len(chosen)), logs.argmax(axis=1)]
            if not (top > 1).any():
                break
        return logs - top, heaviest
