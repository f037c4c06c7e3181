"""The least pinball or Huber loss, as a linear or quadratic programme that is solved exactly.

Both the interior-point method and the reduction of many rows to those near the line are from
Portnoy and Koenker (1997), *The Gaussian hare and the Laplacian tortoise*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import scipy

from leastwise.core.errors import InvalidData
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.data.factor import triangle_of
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.generalised.reweighting import Minimiser
from leastwise.engine.linear.generalised.working import sums_of
from leastwise.engine.response.robust import Huber, Quantile, weighted_quantile

_GAP = 1e-10  # between the loss and its dual bound, over the loss
_BOLD_STEPS, _MOST_STEPS, _TO_THE_BOUNDARY = 50, 200, 0.9995
_ZERO = 1e-8  # a coefficient that moves the sums by this share of the errors' size
_REPAIRS, _FEW_ROWS = 3, 2_000


def exact_minimum(minimiser: Minimiser, value: float) -> Floats:
    """Find the point with the least robust loss, plus the method's penalty at this value."""
    data, family, programme = minimiser.data, minimiser.family, _Programme(minimiser, value)
    size = int((1 + minimiser.problem.n_terms) ** 0.5 * data.count ** (2 / 3))
    while isinstance(family, Quantile) and 3 * size < data.count > _FEW_ROWS:
        reserve(64.0 * size * len(data.names), "The rows near the quantile")
        sample = data.sample(size)
        scaled_up = replace(sample, weights=sample.w * (data.summary.weight / sample.w.sum()))
        lines = [minimiser.lines(programme.solve(scaled_up, gap=1e-4))]
        band = _Band.of(minimiser, lines[0], sample, family.level, size / data.count)
        near, point = band.reduced(minimiser, lines)[0], None
        for _ in range(_REPAIRS + 1):
            if len(near) > 3 * size:
                break
            lines.append(minimiser.lines(point := programme.solve(near)))
            near, misplaced = band.reduced(minimiser, lines)
            if not misplaced:
                return point
        size *= 2
    reserve(32.0 * data.count * len(data.names), "Holding the rows")
    return programme.solve(data.rows)


@dataclass(frozen=True)
class _Band:
    """The rows whose residuals from a sample's line are too small to be sure of their sign."""

    centre: Floats
    precisions: Floats  # of the terms, so that the band is wider for a row that is unusual
    low: float
    high: float

    @classmethod
    def of(
        cls, minimiser: Minimiser, line: LinearFits, sample: Rows, level: float, share: float
    ) -> "_Band":
        problem = minimiser.problem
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

    def reduced(self, minimiser: Minimiser, lines: Sequence[LinearFits]) -> tuple[Rows, int]:
        """Keep the rows in the band and those that a line has crossed, and average the others.

        The count is of the rows that only the last line has crossed. With none, it is the best.
        """
        pieces, counts = zip(*minimiser.data.map(partial(self._reduce, lines)), strict=True)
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


@dataclass(frozen=True)
class _Programme:
    """The loss of rows in memory. An L1 penalty, or a sign, is one more row for its term."""

    minimiser: Minimiser
    value: float

    def solve(self, rows: Rows, gap: float = _GAP) -> Floats:
        problem, signs = self.minimiser.problem, self.minimiser.signs
        l1, l2 = self.minimiser.method.norm_weights(self.value, problem.summary.weight)
        columns = np.arange(problem.n_terms) if l1 or l2 else least_squares(problem).columns
        first, signs = int(problem.intercept), signs[problem.terms[columns]]
        y = rows.y if rows.offset is None else rows.y - rows.offset
        middle = float(np.median(y)) * first
        unit = float(np.median(np.abs(y - middle)) or np.abs(y - middle).mean()) or 1.0
        x = np.column_stack([np.ones((len(rows), first)), problem.centre(rows.x, columns)])
        is_slope = np.arange(x.shape[1]) >= first
        family, usual = self.minimiser.family, float(rows.w.mean())
        w, l1, l2, softness = rows.w / usual, l1 / usual, l2 * unit / usual, 0.0
        if isinstance(family, Huber):  # whose costs are counted in thresholds
            shares, softness = (1.0, 1.0), family.threshold / unit
            l1, l2 = l1 / family.threshold, l2 / family.threshold
        else:
            shares = (level := cast(Quantile, family).level), 1 - level
        # No gain in the loss can pay for a coefficient at this price, so it bars one altogether.
        price = 2 * w @ np.abs(x[:, first:]) + 1e-9 * len(w)
        is_held = (signs != 0) | (l1 > 0)
        x = np.concatenate([x, np.eye(x.shape[1])[first:][is_held]])
        above, below = (
            np.append(share * w, np.where(is_barred, price, np.minimum(l1, price))[is_held])
            for share, is_barred in zip(shares, (signs > 0, signs < 0), strict=True)
        )
        y, give = (np.pad(own, (0, is_held.sum())) for own in ((y - middle) / unit, softness / w))
        b = _interior_point(x, y, above, below, give, np.where(is_slope, l2, 0.0), gap)
        slopes = b[first:]
        spreads = problem.norms[columns] / problem.summary.weight**0.5
        slopes[is_held & ((np.abs(slopes) * spreads < _ZERO) | (slopes * signs < 0))] = 0
        point = np.zeros(1 + problem.n_terms)
        point[:first], point[1 + columns] = middle + unit * b[:first], unit * slopes
        return point


def _interior_point(
    x: Floats, y: Floats, above: Floats, below: Floats, give: Floats, ridge: Floats, gap: float
) -> Floats:
    """Minimise above·r⁺ + below·r⁻ + ½·e²/give + ½·ridge·b², where r + e = y − x·b.

    The steps are Mehrotra's (1992). `parts` holds r⁺ and r⁻. Each row's dual value, e/give, lies
    between −below and above, and `slack` holds its two distances from them.
    """
    if not x.shape[1]:
        return np.zeros(0)
    costs = above + below
    # In orthonormal columns, the normal equations are no worse conditioned than their weights.
    roots, floor = np.diag(np.sqrt(ridge)), 1e-9 * (np.linalg.norm(x, axis=0) + 1e-9)
    damping = roots / costs.mean() ** 0.5 + np.diag(floor)
    basis = np.linalg.inv(triangle_of(np.concatenate([x, damping])))
    x, roots = np.asfortranarray(x @ basis), roots @ basis
    penalty = roots.T @ roots
    b = y @ x
    residuals = y - x @ b
    slack = np.array([above, below]).clip(0.01 * costs, 0.99 * costs)
    parts = np.maximum([residuals, -residuals], 0) + np.abs(residuals).mean() + 1e-9
    flip, infeasible = np.array([[1.0], [-1.0]]), 1.0
    gap *= 1e-3 if give.any() else 1  # near a smooth minimum, the loss tells fewer digits of b
    for steps in range(_MOST_STEPS):
        checkpoint()
        products, unmet = parts * slack, (above - slack[0]) @ x - penalty @ b
        loss = above @ parts[0] + below @ parts[1] + give @ (above - slack[0]) ** 2 / 2
        if max(products.sum() / np.clip(loss, 1e-3, len(y)), infeasible) <= gap:
            return basis @ b
        weights, wanted = 1 / ((parts / slack).sum(axis=0) + give), -products
        unfitted = y - x @ b - parts[0] + parts[1] - give * (above - slack[0])
        rooted = x * np.sqrt(weights)[:, None]
        factor, failed = scipy.linalg.lapack.dpotrf(rooted.T @ rooted + penalty)
        if failed or factor.diagonal().min() < 1e-5 * factor.diagonal().max():
            factor = triangle_of(np.concatenate([rooted, roots + 1e-12 * np.eye(len(b))]))
        for is_corrector in False, True:
            pull = unfitted - wanted[0] / slack[0] + wanted[1] / slack[1]
            step = scipy.linalg.lapack.dpotrs(factor, (weights * pull) @ x + unmet)[0]
            of_slack = -flip * (weights * (pull - x @ step))
            of_parts = (wanted - parts * of_slack) / slack
            primal, dual = (
                _TO_THE_BOUNDARY / max(-(change / now).min(), _TO_THE_BOUNDARY)
                for change, now in ((of_parts, parts), (of_slack, slack))
            )
            if ridge.any() or give.any():  # one constraint then holds both kinds of value
                primal = dual = min(primal, dual)
            if not is_corrector:
                left = np.vdot(parts + primal * of_parts, slack + dual * of_slack) / products.sum()
                wanted = left**3 * products.mean() - products - of_parts * of_slack
                if steps > _BOLD_STEPS:  # they can go in circles, which short ones cannot
                    wanted = products.mean() / 4 - products
        b, parts, slack = b + primal * step, parts + primal * of_parts, slack + dual * of_slack
        infeasible *= 1 - dual
    raise InvalidData("The robust fit did not converge. Check the rows for extreme values.")
