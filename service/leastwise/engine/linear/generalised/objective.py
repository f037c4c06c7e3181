"""A line's penalised loss under a family, and its quadratic approximation near a point.

The method solves that approximation as it would any least-squares problem. So penalties, signs and
streamed files need nothing new.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, column_norms, norm, spans
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.factor import reduce_rows
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary, merge
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import INPUT_ROUNDING, Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.generalised.working import (
    gradient_of,
    loss_of_squares,
    summarise_batch,
    with_target,
)
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.linear.solvers.activeset import minimise
from leastwise.engine.response.family import GAUSSIAN, Family

_PROBED_ROWS, _SAMPLED_ROWS = 1_000, 30_000
_MOST_RESIDUALS = 1_000_000  # from which a robust loss takes its scale


class Quadratic(NamedTuple):
    """What one pass over the rows finds at a point."""

    factor: Floats  # nearby, the loss is ‖factor·[point, −1]‖², but for a constant
    loss: float
    residuals: Rows  # as `y`, for a robust loss's scale
    summary: Summary | None  # of the working rows, if the pass made one


@dataclass(frozen=True)
class Objective:
    """A method's penalised loss on some rows, as a function of a point.

    A point holds the line's value at the terms' means, and then its scaled coefficients. Terms are
    scaled by the rows' own weights, so that a penalty means the same at every pass.
    """

    method: LinearMethod
    family: Family
    signs: Floats
    data: Dataset  # without its offset in `x`
    problem: Problem  # of the rows' own weights, with a target of 0
    earlier: Floats | None = None  # the factor of a loss that is added, as for rows that are gone
    rescales: bool = True  # whether a robust loss follows the size of the errors

    @classmethod
    def of(
        cls, method: LinearMethod, signs: Floats, data: Dataset, summary: Summary | None = None
    ) -> Self:
        """Set it up with the terms scaled as in `summary`, which is by default that of `data`."""
        if not data.is_fold:
            reserve(24.0 * min(data.count, _SAMPLED_ROWS) * (len(data.names) + 4), "Reweighting")
        part = Part.without_rows(with_target(summary or data.whole.summary), data.design)
        return cls(method, method.objective, signs, data, method.problem(part))

    @property
    def has_many_rows(self) -> bool:
        return self.data.count > 2 * _SAMPLED_ROWS

    @cached_property
    def sample(self) -> Rows:
        return self.data.sample(_SAMPLED_ROWS)

    def scaled_up(self, sample: Rows) -> Rows:
        """Give a sample of the rows the total weight of them all."""
        return replace(sample, weights=sample.w * (self.data.summary.weight / sample.w.sum()))

    @cached_property
    def _columns(self) -> Floats:
        """The matrix that turns a point into the sums of the sample, without their offset."""
        columns = np.ones((len(self.sample), 1 + self.problem.n_terms), order="F")
        columns[:, 1:] = self.problem.centre(self.sample.x, np.arange(self.problem.n_terms))
        return columns

    @cached_property
    def unit_factor(self) -> Floats:
        """A factor of the mean cross-products of those columns, over all the rows."""
        return self.factor_of(self.problem.summary)[:, :-1] / self.problem.summary.weight**0.5

    def factor_of(self, summary: Summary) -> Floats:
        """Express a summary's RSS as a function of the point, as `Quadratic.factor` does."""
        own, intercept = self.problem, self.problem.intercept
        factor = summary.about(own.summary.origin * intercept)[:, np.r_[0, 1 + own.terms, -1]]
        factor[0, 1:-1] -= factor[0, 0] * own.summary.offset[own.terms] * intercept
        factor[:, 1:-1] /= own.scales
        return factor

    def lines(self, points: Floats) -> LinearFits:
        """Turn points into lines in the data's units."""
        points = np.atleast_2d(points)
        lines, levels = self.problem.fits(points[:, 1:]), points[:, 0]
        return replace(
            lines, at_origin=lines.at_origin + levels, intercepts=lines.intercepts + levels
        )

    def spread(self, step: Floats) -> float:
        """Compute the root mean square of the change that a step makes to the sums."""
        return float(norm(self.unit_factor @ step))

    def length(self, step: Floats, family: Family) -> float:
        """Estimate the largest change that a step makes to a sum, in the family's own unit."""
        probed = self._columns[:: 1 + len(self._columns) // _PROBED_ROWS]
        return float(np.abs(probed @ step).max(initial=self.spread(step)) / family.unit)

    def penalty(self, point: Floats, value: float) -> float:
        l1, l2 = self.method.norm_weights(value, self.problem.summary.weight)
        slopes = point[1:]
        return float(2 * l1 * np.abs(slopes).sum() + l2 * slopes @ slopes) if value else 0.0

    def constant(self) -> tuple[Floats, Family]:
        """Give the point of the best constant, and the family with the scale of its errors."""
        rows, point = self.sample, np.zeros(1 + self.problem.n_terms)
        offset = 0.0 if rows.offset is None else rows.offset
        if self.problem.intercept:
            point[0] = self.family.start(rows.y, rows.w, offset)
        errors, w = rows.y - offset - point[0], rows.w
        if 0 < w @ (errors != 0) <= w.sum() / 2:  # tied targets would leave no scale to start from
            errors, w = errors[errors != 0], w[errors != 0]
        family = self.family.scaled_to(errors, w)
        return point, family if self.rescales else self.family

    def linearised(self, point: Floats, family: Family) -> Quadratic:
        """Approximate the loss near a point, by one pass over the rows."""
        if family == GAUSSIAN and self.sample.offset is None:  # the rows' summary is the loss
            factor = self.factor_of(self.data.summary)
            found = Quadratic(factor, _squares(factor, point), self.sample, self.data.summary)
        elif self.data.count == len(self.sample):
            found = self._on_columns(point, family)
        else:
            found = self._on_batches(point, family)
        if self.earlier is None:
            return found
        factor = _reduced(np.concatenate([self.earlier, found.factor]))
        loss = found.loss + loss_of_squares(_squares(self.earlier, point), family)
        return Quadratic(factor, loss, found.residuals, None)

    def _on_columns(self, point: Floats, family: Family) -> Quadratic:
        """Make the pass on the columns that are held, which spares the overhead of a summary."""
        rows, columns = self.sample, self._columns
        sums = columns @ point if rows.offset is None else columns @ point + rows.offset
        weights, residuals = family.newton(rows.y, sums)
        w, block = rows.w, np.concatenate([columns.T, residuals[None]]).T
        block *= np.sqrt(weights * w)[:, None]
        factor = _reduced(block)
        factor[:, -1] += factor[:, :-1] @ point
        loss = float(w @ family.loss(rows.y, family.link.inverse(sums)))
        return Quadratic(factor, loss, Rows(rows.x, rows.y - sums, w), None)

    def _on_batches(self, point: Floats, family: Family) -> Quadratic:
        line, stride = self.lines(point), 1 + self.data.count // _MOST_RESIDUALS
        found = self.data.map(partial(summarise_batch, line, family, stride), self.data.starts)
        summary, loss, residuals = next(found)
        for later, more, others in found:
            summary, loss = merge([summary, later]), loss + more
            residuals = concatenate([residuals, others])
        return Quadratic(self.factor_of(summary), loss, residuals, summary)

    def with_gradient(self, factor: Floats, point: Floats, family: Family) -> Floats:
        """Keep a factor's curvature, and give it the gradient that the rows have at this point.

        That takes a quarter of the time of `linearised`, as each block is read once from memory.
        """
        own, rows, line = self.problem, self.data.rows, self.lines(point)
        blocks = map(rows.take, spans(len(rows), 4 * BLOCK_CELLS // rows.x.shape[1]))
        raw = np.sum(parallel(partial(gradient_of, line, family), blocks), axis=0)
        of_terms = (raw[1:] - raw[0] * own.summary.mean[:-1] * own.intercept)[own.terms]
        gradient = np.nan_to_num(np.append(raw[0], of_terms / own.scales))
        curvature, norms = factor[:, :-1], column_norms(factor[:, :-1]) + 1e-300
        residuals = np.linalg.lstsq((curvature / norms).T, gradient / norms)[0]
        return np.column_stack([curvature, curvature @ point + residuals])

    @cached_property
    def is_independent(self) -> Mask:
        return np.bincount(least_squares(self.problem).columns, minlength=self.problem.n_terms) > 0

    def working_problem(self, factor: Floats, *, is_penalised: bool = True) -> Problem:
        """Make a factor a least-squares problem, in the same scaled terms as the points.

        With no penalty, it leaves out the terms that depend on earlier ones, as the notes say.
        """
        own, centred = self.problem, factor[int(self.problem.intercept) :, 1:]
        norms = column_norms(centred)
        varies = norms > INPUT_ROUNDING / 2 * np.abs(factor[0, 1:])
        x, y, kept = centred[:, :-1], centred[:, -1] * varies[-1], varies[:-1]
        kept = kept if is_penalised else kept & self.is_independent
        rounding = own.rounding * abs(factor[0, 0]) / own.summary.weight**0.5 * kept
        terms, scales, norms = own.terms[kept], own.scales[kept], norms[:-1][kept]
        return Problem(
            own.summary, own.intercept, terms, scales, x[:, kept], y, norms, rounding[kept]
        )

    def solve(self, factor: Floats, values: Floats, near: Floats) -> Floats:
        """Find the least point of a quadratic approximation, with the penalty at each value."""
        own, method = self.problem, self.method
        problem = self.working_problem(factor, is_penalised=bool(values.any()))
        places = 1 + own.terms.searchsorted(problem.terms)
        points = np.zeros((len(values), 1 + own.n_terms))
        # From a point nearby, an active set is found sooner than the lasso's whole path.
        is_warm = len(values) == 1 and method.penalises_per_weight and values[0] and near[1:].any()
        if problem.most_rank and (is_warm or self.signs.any()):
            slopes, signs = near[places], self.signs[problem.terms]
            for point, value in zip(points, values, strict=True):
                l1, l2 = method.norm_weights(value, own.summary.weight)
                point[places] = slopes = minimise(problem, slopes, l1, l2, signs)
                slopes = np.where(np.isnan(slopes), 0, slopes)
        elif problem.most_rank:
            points[:, places] = method.solve(problem, values)
        if own.intercept:
            points[:, 0] = (factor[0, -1] - points @ factor[0, :-1]) / factor[0, 0]
        return points


def _squares(factor: Floats, point: Floats) -> float:
    return float(norm(factor @ np.append(point, -1)) ** 2)


def _reduced(block: Floats) -> Floats:
    return reduce_rows(lambda: [block], *block.shape)
