"""Minimise a family's loss by iteratively reweighted least squares (Green 1984).

Each pass summarises the rows with their working weights and responses, and the method solves that
summary as it would any other. So penalties, signs and streamed files need nothing new.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidData, listed
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import EPSILON, Floats, column_norms
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary, merge
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linear.generalised.working import (
    quadratic_loss,
    summarise_batch,
    with_gradient,
    with_target,
    working_rows,
)
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.linear.solvers.activeset import minimise
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.robust import Robust

# The last step moves no row's sum by more than this. A robust loss converges only linearly.
_TOLERANCE, _ROBUST_TOLERANCE = 1e-6, 1e-8
# A fold's robust fit only predicts, so it stops well within the noise.
_ROBUST_FOLD_TOLERANCE = 1e-3
# A step this small that has stopped shrinking is rounding.
_STALLED = 1e-5
_MOST_PASSES = 300
_LONGEST_STEP = 4.0  # on the scale of a logarithm
# A step is off to infinity when the rows that it moves have this share of the usual weight.
_VANISHED = 1e-10
# Along a path, one summary serves the values whose sums lie this near to where it was made.
_REACH, _VALUES_AHEAD = 0.3, 25
_PROBED_ROWS, _STARTING_ROWS = 1_000, 30_000
_MOST_RESIDUALS = 1_000_000  # from which a robust loss takes its scale


class Step(NamedTuple):
    """One pass over the rows, and where it leads."""

    point: Floats  # the least of the quadratic approximation
    working: Summary  # that approximation
    family: Family  # with the scale of the errors where it was made
    loss: float  # there, of the rows and of any earlier summary
    residuals: Rows  # for a robust loss: there, as `y`


@dataclass(frozen=True)
class Minimiser:
    """A method's penalised loss on some rows, as a function of a point.

    A point holds the line's value at the terms' means, and then its scaled coefficients. Terms are
    scaled by the rows' own weights, so that a penalty means the same at every pass.
    """

    method: LinearMethod
    family: Family
    signs: Floats
    data: Dataset  # without its offset in `x`
    problem: Problem  # of the rows' own weights, with a target of 0
    earlier: Summary | None = None  # a quadratic loss that is added, as for rows that are gone
    rescales: bool = True  # whether a robust loss follows the size of the errors

    @classmethod
    def of(
        cls, method: LinearMethod, signs: Floats, data: Dataset, summary: Summary | None = None
    ) -> Self:
        if not data.is_fold:
            reserve(24.0 * min(data.count, _STARTING_ROWS) * (len(data.names) + 4), "Reweighting")
        part = Part.without_rows(with_target(summary or data.whole.summary), data.design)
        return cls(method, method.objective, signs, data, method.problem(part))

    @cached_property
    def sample(self) -> Rows:
        return self.data.sample(_STARTING_ROWS)

    @property
    def has_many_rows(self) -> bool:
        return self.data.count > 2 * _STARTING_ROWS

    @cached_property
    def _probe(self) -> Floats:
        x = self.sample.x[:: 1 + len(self.sample) // _PROBED_ROWS]
        return self.problem.centre(x, np.arange(self.problem.n_terms))

    def lines(self, points: Floats) -> LinearFits:
        points = np.atleast_2d(points)
        lines, levels = self.problem.fits(points[:, 1:]), points[:, 0]
        return replace(
            lines, at_origin=lines.at_origin + levels, intercepts=lines.intercepts + levels
        )

    def spreads(self, steps: Floats) -> Floats:
        """Compute the root mean square of the change that each step makes to the sums."""
        steps, root = np.atleast_2d(steps), self.problem.summary.weight**0.5
        return np.hypot(steps[:, 0], column_norms(self.problem.x @ steps[:, 1:].T) / root)

    def _lengths(self, steps: Floats, family: Family) -> Floats:
        """Estimate the largest change that each step makes to a sum, in the family's own unit."""
        steps = np.atleast_2d(steps)
        largest = np.abs(self._probe @ steps[:, 1:].T + steps[:, 0]).max(axis=0)
        return np.maximum(largest, self.spreads(steps)) / family.unit

    def constant(self) -> tuple[Floats, Family]:
        """Give the point of the best constant, and the family with the scale of its errors."""
        rows, point = self.sample, np.zeros(1 + self.problem.n_terms)
        offset = 0.0 if rows.offset is None else rows.offset
        if self.problem.intercept:
            point[0] = self.family.start(rows.y, rows.w, offset)
        family = self.family.scaled_to(rows.y - offset - point[0], rows.w)
        return point, family if self.rescales else self.family

    def linearised(self, point: Floats, family: Family) -> tuple[Summary, float, Rows]:
        """Pass over the rows, for their working summary, their loss and some residuals."""
        line, stride = self.lines(point), 1 + self.data.count // _MOST_RESIDUALS
        found = self.data.map(partial(summarise_batch, line, family, stride), self.data.starts)
        working, loss, residuals = next(found)
        for summary, more, others in found:
            working, loss = merge([working, summary]), loss + more
            residuals = concatenate([residuals, others])
        if self.earlier:
            working = merge([self.earlier, working])
            loss += quadratic_loss(self.earlier, line, family)
        return working, loss, residuals

    def scaled(self, working: Summary) -> Problem:
        """Make the working summary a problem in the same scaled terms as the points."""
        own = self.problem
        problem = self.method.problem(Part.without_rows(working, self.data.design))
        kept = np.isin(problem.terms, own.terms)
        terms, scales = problem.terms[kept], own.scales[own.terms.searchsorted(problem.terms[kept])]
        ratios = problem.scales[kept] / scales
        x, norms = problem.x[:, kept] * ratios, problem.norms[kept] * ratios
        rounding = np.broadcast_to(problem.rounding, len(kept))[kept]
        return replace(problem, terms=terms, scales=scales, x=x, norms=norms, rounding=rounding)

    def solve(self, working: Summary, values: Floats, near: Floats) -> Floats:
        """Find the least point of a working summary at each value."""
        own, problem, method = self.problem, self.scaled(working), self.method
        places, weight = own.terms.searchsorted(problem.terms), own.summary.weight
        points = np.zeros((len(values), 1 + own.n_terms))
        # From a point nearby, an active set is found sooner than the lasso's whole path.
        is_warm = len(values) == 1 and method.penalises_per_weight and values[0] and near[1:].any()
        if problem.most_rank and (is_warm or self.signs.any()):
            slopes, signs = near[1 + places], self.signs[problem.terms]
            for point, value in zip(points, values, strict=True):
                slopes = minimise(problem, slopes, *method.norm_weights(value, weight), signs)
                point[1 + places], slopes = slopes, np.nan_to_num(slopes)
        elif problem.most_rank:
            factor = weight / working.weight if method.penalises_per_weight else 1.0
            points[:, 1 + places] = method.solve(problem, values * factor)
        if own.intercept:
            shift = (own.summary.origin - working.origin) + (own.summary.offset - working.offset)
            points[:, 0] = working.mean[-1] + points[:, 1:] @ (shift[own.terms] / own.scales)
        return points

    def _penalty(self, point: Floats, value: float) -> float:
        l1, l2 = self.method.norm_weights(value, self.problem.summary.weight)
        return float(2 * l1 * np.abs(point[1:]).sum() + l2 * point[1:] @ point[1:])

    def descend(
        self, value: float, point: Floats, family: Family, tolerance: float | None = None
    ) -> Step:
        """Take Newton's steps until one is short, and halve any that raises the objective.

        Without a `tolerance`, go to the minimum, and refuse a fit that has none or misses it.
        """
        is_robust, is_strict = isinstance(family, Robust), not (tolerance or self.data.is_fold)
        of_robust = _ROBUST_TOLERANCE if is_strict else _ROBUST_FOLD_TOLERANCE
        tolerance = tolerance or (of_robust if is_robust else _TOLERANCE)
        last, least, lengths, usual_weight = point, np.inf, [np.inf], 0.0
        found = None
        for _ in range(_MOST_PASSES):
            checkpoint()
            working, loss, residuals = self.linearised(point, family)
            objective = loss + self._penalty(point, value)
            # A robust loss is bounded by its parabola, so its steps never overshoot.
            if family.link != IDENTITY and not objective <= least + 1e-9 * (least + usual_weight):
                point = (last + point) / 2
                continue
            last, least, usual_weight = point, objective, usual_weight or working.weight
            better = self.solve(working, np.array([value]), point)[0]
            found = Step(better, working, family, loss, residuals)
            family = family.scaled_to(residuals.y, residuals.w) if self.rescales else family
            step = better - point
            if not np.isfinite(step).all():
                break
            length = self._lengths(step, family)[0] + abs(family.unit / found.family.unit - 1)
            is_stalled = _STALLED > length >= max(lengths[-3:])
            spread, size = self.spreads(np.array([step, point]))
            is_rounding = spread <= 64 * EPSILON * size
            if family == GAUSSIAN or length <= tolerance or is_stalled or is_rounding:
                return found
            if not is_robust and self._diverges(step, working, usual_weight):
                if not is_strict:
                    return found
                if not value:
                    raise self._separation(step)
            lengths.append(length)
            step = self._chord_steps(found, value) - point if length < _REACH else step
            point = point + step / (1 if is_robust else max(1, spread / _LONGEST_STEP))
        if found and not is_strict and np.isfinite(found.point).all():
            return found
        raise _no_convergence(family)

    def _chord_steps(self, step: Step, value: float) -> Floats:
        """Go on with a step's curvature and fresh gradients, for as long as that converges fast.

        This chord method (Kelley 1995) pays only where there are many rows in memory.
        """
        point, last, data, family = step.point, 1.0, self.data, step.family
        goes_on = len(data.batches) == 1 and self.has_many_rows and not self.earlier
        while goes_on and family.link != IDENTITY:
            working = with_gradient(step.working, self.lines(point), family, data.rows)
            better = self.solve(working, np.array([value]), point)[0]
            if not (length := self._lengths(better - point, family)[0]) < last / 2:
                break
            point, goes_on, last = better, length**2 / last > _TOLERANCE / 2, length
        return point

    def _diverges(self, step: Floats, working: Summary, usual_weight: float) -> bool:
        """Tell whether a step moves only the rows that the fit has all but matched at a bound."""
        lines = self.lines(np.array([step, 0 * step]))
        moved = np.linalg.norm(np.diff(lines.residual_factor(working)))
        return bool(moved**2 < _VANISHED * usual_weight * self.spreads(step)[0] ** 2)

    def _separation(self, step: Floats) -> InvalidData:
        problem, names = self.problem, self.data.names
        sizes = np.abs(step[1:]) * problem.norms
        terms = [names[term] for term in problem.terms[sizes > 1e-3 * sizes.max(initial=0)]]
        bound = "0 or 1" if self.family.bounds[1] == 1 else "0"
        return InvalidData(
            f"The rows are separated: {listed(terms)} can pick out rows whose targets are all "
            f"{bound}, so the best coefficients are infinite. Use method=ridge, pool rare levels "
            "with `max_levels`, or leave the terms out.",
            columns=terms[:20],
            fixes=[Fix("method", "ridge")],
        )

    def minimum(self, value: float) -> Step:
        """Descend from the best constant or, if the rows are many, from a fit to a sample."""
        point, family = self.constant()
        if self.has_many_rows:
            rows = self.sample
            rows = replace(rows, weights=rows.w * (self.data.summary.weight / rows.w.sum()))
            earlier = self._steadying_rows(point, family)
            on_sample = replace(self, data=self.data.like(rows), earlier=earlier)
            start = on_sample.descend(value, point, family, 1e-2)
            point, family = self._chord_steps(start, value), start.family
        return self.descend(value, point, family)

    def _steadying_rows(self, point: Floats, family: Family) -> Summary:
        """Summarise made-up rows on the constant, one for each term, to steady a rare level."""
        rows, summary = self.sample, self.problem.summary
        weights = working_rows(self.lines(point), family.newton, rows).w
        size = len(point) / len(rows) * weights.sum() / rows.w.sum()
        origin = np.append(summary.origin[:-1], point[0])
        factor = summary.factor * size**0.5
        return replace(summary, weight=summary.weight * size, origin=origin, factor=factor)

    def path(self, values: Floats) -> Floats:
        """Follow the points roughly, from the simplest value to the last (Park and Hastie 2007)."""
        order = np.argsort(-values, kind="stable")
        points, (point, family) = np.zeros((len(values), 1 + self.problem.n_terms)), self.constant()
        while len(order):
            found = self.descend(values[order[0]], point, family, _REACH)
            points[order[0]], order = found.point, order[1:]
            point, family = found.point, found.family
            ahead = len(order) if family == GAUSSIAN else _VALUES_AHEAD
            if ahead := min(ahead, len(order)):
                guesses = self.solve(found.working, values[order[:ahead]], point)
                lengths = self._lengths(guesses - point, family) * (family != GAUSSIAN)
                near = int(np.logical_and.accumulate(lengths <= _REACH).sum())
                points[order[:near]], order = guesses[:near], order[near:]
                if near < ahead and np.isfinite(lengths[near]):
                    point = point + (guesses[near] - point) / max(lengths[near], 1)
                elif near:
                    point = guesses[near - 1]
        return points


def _no_convergence(family: Family) -> InvalidData:
    remedy, fix = "Check the rows for extreme values, or use a penalty", Fix("method", "ridge")
    if isinstance(family, Robust):
        remedy = "That happens when about half the rows lie on one line. Fit the median instead"
        fix = Fix("family", "quantile")
    return InvalidData(f"The fit of family={family.name} did not converge. {remedy}.", fixes=[fix])
