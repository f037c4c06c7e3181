"""The leverages of least squares, and what follows from them for single rows."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.covariance import t_quantile
from leastwise.engine.linalg.rank import LeastSquares

# A row this close to leverage 1 is fitted exactly, so its residual says nothing.
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class Whitening:
    """The estimated terms, the intercept first, in coordinates where they are orthonormal."""

    fit: LeastSquares
    absorbed: int = 0  # how many effects were taken out of the rows beforehand

    @property
    def rank(self) -> int:
        return len(self.fit.columns) + self.fit.problem.intercept

    @property
    def df_residual(self) -> int:
        return max(0, self.fit.problem.summary.count - self.rank - self.absorbed)

    def whiten(self, x: Floats) -> Floats:
        problem = self.fit.problem
        white = problem.centre(x, self.fit.columns) @ self.fit.inverse
        if problem.intercept:
            return np.column_stack([np.full(len(x), problem.summary.weight**-0.5), white])
        return white

    def variance(self, x: Floats) -> Floats:
        """Compute each fitted value's variance over σ². Times the weight, it is the leverage."""
        size = max(256, BLOCK_CELLS // x.shape[1])
        if len(x) > size:
            return np.concatenate(parallel(lambda s: self.variance(x[s]), spans(len(x), size)))
        problem = self.fit.problem
        white = problem.centre(x, self.fit.columns) @ self.fit.inverse
        return np.vecdot(white, white) + problem.intercept / problem.summary.weight

    @property
    def slopes(self) -> Floats:
        """The matrix that takes whitened estimates, less the intercept's, to the terms' slopes."""
        return self.fit.inverse / self.fit.problem.scales[self.fit.columns, None]

    def half_widths(self, x: Floats, weights: Floats | float, rss: float, level: float) -> Floats:
        """Compute half the width of the prediction interval for a new observation at each row."""
        variance = rss / self.df_residual * (1 / weights + self.variance(x))
        widths: Floats = t_quantile(self.df_residual, level) * np.sqrt(variance)
        return widths

    def cooks_distance(self, leverage: Floats, squared_residuals: Floats, rss: float) -> Floats:
        scale = self.rank * np.divide(rss, self.df_residual)
        return cooks_distance(leverage, squared_residuals, scale)


def cooks_distance(leverage: Floats, squared_residuals: Floats, scale: Floats | float) -> Floats:
    """Compute Cook's distance. `scale` is the noise's variance times the number of estimates."""
    distance = squared_residuals * leverage / (1 - leverage) ** 2 / scale
    return np.where(leverage < FULL_LEVERAGE, distance, np.nan)


def without_each_row(rows: Rows, fitted: Floats, variance: Floats) -> Floats | None:
    """Predict each row as if it were left out (Allen 1974), or None if a leverage is near 1."""
    spare = 1 - rows.w[:, None] * variance
    if spare.min() < 1e-5:
        return None
    return rows.y[:, None] - (rows.y[:, None] - fitted) / spare
