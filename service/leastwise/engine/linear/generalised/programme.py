"""The least pinball or Huber loss, as a linear or quadratic programme that is solved exactly.

The reduction of many rows to those near the line is from Portnoy and Koenker (1997), *The Gaussian
hare and the Laplacian tortoise*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from leastwise.core.work import reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.generalised.interior import interior_point
from leastwise.engine.linear.generalised.objective import Objective
from leastwise.engine.linear.generalised.working import sums_of
from leastwise.engine.response.robust import Huber, Quantile, weighted_quantile

_GAP = 1e-10  # between the loss and its dual bound, over the loss
_ZERO = 1e-8  # a coefficient that moves the sums by this share of the errors' size
_REPAIRS, _FEW_ROWS = 3, 2_000


def exact_minima(objective: Objective, values: Floats) -> Floats:
    """Find the point with the least robust loss, plus the method's penalty, at each value."""
    data, width = objective.data, 1 + objective.problem.n_terms
    if isinstance(objective.family, Quantile) and data.count > _FEW_ROWS:
        return np.array([_by_reduction(objective, objective.family.level, v) for v in values])
    reserve(32.0 * data.count * len(data.names), "Holding the rows")
    # Small programmes are bound by numpy's overhead, so they share their steps. One with no
    # penalty has other columns and rows than the rest.
    together = BLOCK_CELLS // ((data.count + width) * width) if values.all() else 1
    chunks = spans(len(values), together)
    return np.concatenate([_solve(objective, data.rows, values[chunk]) for chunk in chunks])


def _by_reduction(objective: Objective, level: float, value: float) -> Floats:
    """Solve for a quantile on the rows near a sample's line, with the others averaged."""
    data, values = objective.data, np.array([value])
    size = int((1 + objective.problem.n_terms) ** 0.5 * data.count ** (2 / 3))
    while 3 * size < data.count:
        reserve(64.0 * size * len(data.names), "The rows near the quantile")
        sample = data.sample(size)
        lines = [objective.lines(_solve(objective, objective.scaled_up(sample), values, gap=1e-4))]
        band = _Band.of(objective, lines[0], sample, level, size / data.count)
        near = band.reduced(objective, lines)[0]
        for _ in range(_REPAIRS + 1):
            if len(near) > 3 * size:
                break
            lines.append(objective.lines(point := _solve(objective, near, values)[0]))
            near, misplaced = band.reduced(objective, lines)
            if not misplaced:
                return point
        size *= 2
    reserve(32.0 * data.count * len(data.names), "Holding the rows")
    return _solve(objective, data.rows, values)[0]


@dataclass(frozen=True)
class _Band:
    """The rows whose residuals from a sample's line are too small to be sure of their sign."""

    centre: Floats
    precisions: Floats  # of the terms, so that the band is wider for a row that is unusual
    low: float
    high: float

    @classmethod
    def of(
        cls, objective: Objective, line: LinearFits, sample: Rows, level: float, share: float
    ) -> "_Band":
        problem = objective.problem
        precisions = np.zeros(problem.summary.n_terms)
        precisions[problem.terms] = problem.summary.weight / (problem.norms * problem.scales) ** 2
        band = cls(problem.summary.mean[:-1] * problem.intercept, precisions, 0.0, 0.0)
        distances = band._distances(line, sample)
        low, high = (
            weighted_quantile(distances, sample.w, np.clip(level + side * share, 0, 1))
            for side in (-0.5, 0.5)
        )
        return replace(band, low=min(low, 0.0), high=max(high, 0.0))

    def _distances(self, line: LinearFits, rows: Rows) -> Floats:
        squares = rows.x - self.centre
        squares *= squares
        return (rows.y - sums_of(line, rows)[:, 0]) / np.sqrt(1 + squares @ self.precisions)

    def reduced(self, objective: Objective, lines: Sequence[LinearFits]) -> tuple[Rows, int]:
        """Keep the rows in the band and those that a line has crossed, and average the others.

        The count is of the rows that only the last line has crossed. With none, it is the best.
        """
        pieces, counts = zip(*objective.data.map(partial(self._reduce, lines)), strict=True)
        return concatenate(pieces), sum(counts)

    def _reduce(self, lines: Sequence[LinearFits], rows: Rows) -> tuple[Rows, int]:
        distances, crossed = self._distances(lines[0], rows), np.zeros(0, bool)
        sides = (distances > self.high).astype(int) - (distances < self.low)
        for line in lines[1:]:
            crossed = sides * (rows.y - sums_of(line, rows)[:, 0]) < 0
            sides[crossed] = 0
        rows = Rows(rows.x, rows.y if rows.offset is None else rows.y - rows.offset, rows.weights)
        pieces = [rows.take(np.flatnonzero(sides == 0))]
        for w in rows.w * (sides < 0), rows.w * (sides > 0):
            if total := w.sum():
                pieces.append(Rows(w[None] @ rows.x / total, w[None] @ rows.y / total, total[None]))
        return concatenate(pieces), int(crossed.sum())


def _solve(objective: Objective, rows: Rows, values: Floats, gap: float = _GAP) -> Floats:
    """Find the least point of rows in memory at each value, of which all or none are 0.

    An L1 penalty, or a sign, is one more row for its term.
    """
    problem, family, usual = objective.problem, objective.family, float(rows.w.mean())
    norm_weights = [objective.method.norm_weights(v, problem.summary.weight) for v in values]
    l1, l2 = np.array(norm_weights).T[..., None] / usual
    columns = np.arange(problem.n_terms) if np.any(norm_weights) else least_squares(problem).columns
    first, signs = int(problem.intercept), objective.signs[problem.terms[columns]]
    y = rows.y if rows.offset is None else rows.y - rows.offset
    middle = float(np.median(y)) * first
    unit = float(np.median(np.abs(y - middle)) or np.abs(y - middle).mean()) or 1.0
    x = np.column_stack([np.ones((len(rows), first)), problem.centre(rows.x, columns)])
    w, ridge, softness = rows.w / usual, l2 * unit * (np.arange(x.shape[1]) >= first), 0.0
    if isinstance(family, Huber):  # whose costs are counted in thresholds
        shares, softness = (1.0, 1.0), family.threshold / unit
        l1, ridge = l1 / family.threshold, ridge / family.threshold
    else:
        shares = (level := cast(Quantile, family).level), 1 - level
    # No gain in the loss can pay for a coefficient at this price, so it bars one altogether.
    price = 2 * w @ np.abs(x[:, first:]) + 1e-9 * len(w)
    is_held = (signs != 0) | l1.any()

    def costs(share: float, is_barred: Mask) -> Floats:
        of_terms = np.where(is_barred, price, np.minimum(l1, price))[:, is_held]
        return np.hstack([np.tile(share * w, (len(values), 1)), of_terms])

    above, below = costs(shares[0], signs > 0), costs(shares[1], signs < 0)
    x = np.concatenate([x, np.eye(x.shape[1])[first:][is_held]])
    y, give = (
        np.append(own, np.zeros(is_held.sum())) for own in ((y - middle) / unit, softness / w)
    )
    b = interior_point(x, y, above, below, give, ridge, gap)
    slopes, spreads = b[:, first:], problem.norms[columns] / problem.summary.weight**0.5
    slopes[is_held & ((np.abs(slopes) * spreads < _ZERO) | (slopes * signs < 0))] = 0
    points = np.zeros((len(values), 1 + problem.n_terms))
    points[:, :first], points[:, 1 + columns] = middle + unit * b[:, :first], unit * slopes
    return points
