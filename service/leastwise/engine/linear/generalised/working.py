"""The weighted least squares that approximate a family's loss near a line."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary, summarise
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.response.family import Family, Working
from leastwise.engine.response.robust import Robust

# Gives the working weights and residuals of some targets at their sums.
Linearise = Callable[[Floats, Floats], Working]


def sums_of(line: LinearFits, rows: Rows) -> Floats:
    """Compute rows × lines of sums, with the offset."""
    sums = line.predict(rows.x)
    return sums if rows.offset is None else sums + rows.offset[:, None]


def working_rows(line: LinearFits, linearise: Linearise, rows: Rows) -> Rows:
    """Give the rows the working weights and responses that hold near this line."""
    return _reweighted(rows, sums_of(line, rows)[:, 0], linearise)


def with_target(summary: Summary, line: LinearFits | None = None) -> Summary:
    """Replace a summary's target by the line's values, or by 0."""
    origin, factor = summary.origin.copy(), summary.factor.copy()
    origin[-1] = factor[:, -1] = 0
    if line:
        factor[:, -1:] = -line.residual_factor(replace(summary, origin=origin, factor=factor))
    return replace(summary, origin=origin, factor=factor)


def loss_of_squares(rss: float, family: Family) -> float:
    """Turn the RSS of working rows into the loss that it stands for, but for a constant."""
    return float(rss / 2 if isinstance(family, Robust) else rss)


def _reweighted(rows: Rows, sums: Floats, linearise: Linearise) -> Rows:
    weights, residuals = linearise(rows.y, sums)
    responses = sums + residuals if rows.offset is None else sums - rows.offset + residuals
    weights = weights if rows.weights is None else weights * rows.weights
    return replace(rows, y=responses, weights=weights, offset=None)


def summarise_batch(
    line: LinearFits, family: Family, stride: int, rows: Rows, start: int
) -> tuple[Summary, float, Rows]:
    """Give a batch's working summary and loss, and for a robust loss some of its residuals."""
    sums = sums_of(line, rows)[:, 0]
    loss = float(rows.w @ family.loss(rows.y, family.link.inverse(sums)))
    kept = slice(-start % stride, None, stride) if isinstance(family, Robust) else slice(0)
    residuals = Rows(rows.x[kept, :0].copy(), rows.y[kept] - sums[kept], rows.w[kept])
    return summarise(_reweighted(rows, sums, family.newton)), loss, residuals


def gradient_of(line: LinearFits, family: Family, rows: Rows) -> Floats:
    """Compute half the fall of the rows' deviance with the intercept, and with each coefficient."""
    weights, residuals = family.working(rows.y, sums_of(line, rows)[:, 0])
    scores = weights * residuals if rows.weights is None else weights * residuals * rows.weights
    return np.append(scores.sum(), scores @ rows.x)
