"""The weighted least squares that approximate a family's loss near a line."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, column_norms, spans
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


def quadratic_loss(working: Summary, line: LinearFits, family: Family) -> float:
    """Approximate a line's loss from a working summary, but for a constant."""
    rss = float(np.sum(line.residual_factor(working) ** 2))
    return rss / 2 if isinstance(family, Robust) else rss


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


def with_gradient(working: Summary, line: LinearFits, family: Family, rows: Rows) -> Summary:
    """Give a working summary the gradient that the rows have at this line, and keep its curvature.

    That takes a quarter of the time of a new summary, as each block is read once from memory.
    """

    def gradient(span: slice) -> Floats:
        block = rows.take(span)
        weights, residuals = family.working(block.y, sums_of(line, block)[:, 0])
        scores = weights * residuals if block.weights is None else weights * residuals * block.w
        return np.append(scores.sum(), scores @ block.x)

    total = np.sum(parallel(gradient, spans(len(rows), 4 * BLOCK_CELLS // working.n_terms)), axis=0)
    total[1:] -= total[0] * working.origin[:-1]
    factor, norms = working.factor.copy(), column_norms(working.factor[:, :-1]) + 1e-300
    wanted = np.linalg.lstsq((factor[:, :-1] / norms).T, np.nan_to_num(total / norms))[0]
    factor[:, -1] += wanted - line.residual_factor(working)[:, 0]
    return replace(working, factor=factor)
