"""Fit the members of one stack, as `tuning.tune` would fit each."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import MIB, borrowed, cores, parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, Mask
from leastwise.engine.data.summary import summarise
from leastwise.engine.grouped.members.batch.folds import StackFolds
from leastwise.engine.grouped.members.batch.paths import Paths, paths_for
from leastwise.engine.grouped.members.batch.problems import (
    InverseCholesky,
    Problems,
    Stack,
    in_stacks,
)
from leastwise.engine.grouped.members.lines import Lines
from leastwise.engine.grouped.members.task import MemberErrors, Task
from leastwise.engine.linalg.leverage import mean_variance, prior_penalty
from leastwise.engine.linalg.problem import input_rounding
from leastwise.engine.linear.subset import Subset
from leastwise.engine.method import MOST_LEVERAGE
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.smearing import ROWS_A_KNOT
from leastwise.engine.results import HeldOut
from leastwise.engine.tuning.tune import CALIBRATION, simplest

# A larger group gains nothing from company.
_MOST_CELLS = 2 * BLOCK_CELLS
_STACK_CELLS, _PATH_CELLS = 6 * BLOCK_CELLS, 16 * BLOCK_CELLS
_MOST_FOLDS = 20
_REFINED_FROM = 1e3  # variance inflation
_PROBE_ROWS = 500


@dataclass(frozen=True)
class FittedStack:
    """The members of one stack that could be fitted together."""

    levels: Indices  # those that were fitted
    lines: Lines
    errors: MemberErrors | None
    singular: Indices  # the levels that have no fit. Any others are to be fitted alone.


def batchable(task: Task, levels: Indices) -> Mask:
    """Which of these levels a stack can fit as they would be fitted alone."""
    terms, counts = len(task.design.names), task.groups.counts[levels]
    folds = task.plan.in_full().folds if task.plan else 0
    if paths_for(task.method, terms) is None or isinstance(folds, str) or folds > _MOST_FOLDS:
        return np.zeros(len(levels), bool)
    # From twice ROWS_A_KNOT, the way back from a transform is a curve rather than one number.
    is_simple = (task.link == IDENTITY) | (counts < 2 * ROWS_A_KNOT)
    return is_simple & (counts * (terms + 1) <= _MOST_CELLS)


def fit_batches(task: Task, levels: Indices) -> list[FittedStack]:
    rows, method = task.groups.pooled.rows, task.method
    width = rows.x.shape[1] + 1
    if not len(levels) or (kind := paths_for(method, width - 1)) is None:
        return []
    plan = _fold_plan(task)
    sets = 1 + int(plan.folds) if plan else 1
    values = (kind.grid_size or 2 * width) if method.asked == "auto" else np.size(method.asked)
    subsets = 4 * 2**width * (method.method == "subset")
    most = max(1, _PATH_CELLS // (sets * (width * (values + 4 * width) + subsets)))
    stacks = in_stacks(task.groups.counts, levels, _STACK_CELLS // width // min(sets, 4), most)
    rounding = input_rounding(summarise(rows.take(slice(0, None, 1 + len(rows) // _PROBE_ROWS))))
    with borrowed(64 * MIB * min(cores(), 1 + len(levels) // 100), "Fitting the members"):
        return parallel(partial(_fit_stack, task, kind, plan, rounding), stacks)


def _fold_plan(task: Task) -> FoldPlan | None:
    if task.plan or task.method.needs_cross_validation:
        return (task.plan or FoldPlan()).in_full()
    is_wanted = task.holds_out or task.link != IDENTITY
    return CALIBRATION if is_wanted and not task.method.has_exact_intervals else None


def _fit_stack(
    task: Task,
    kind: type[Paths],
    plan: FoldPlan | None,
    rounding: Floats,
    levels: Indices,
) -> FittedStack:
    stack = Stack.of(task.groups, levels, task.link, intercept=task.method.intercept)
    return _StackFit(task, stack, kind, plan, rounding).result()


class _StackFit:
    """Each group's chosen line, the variance of that line, and its held-out errors."""

    def __init__(
        self,
        task: Task,
        stack: Stack,
        kind: type[Paths],
        plan: FoldPlan | None,
        rounding: Floats,
    ) -> None:
        method: Any = task.method
        self.task, self.stack, self.method = task, stack, method
        problems = partial(Problems.of, method=method, design=task.design, rounding=rounding)
        self.whole = problems(stack.moments)
        paths = kind(method, self.whole)
        values, self.doubtful = paths.candidates(), paths.doubtful.copy()
        self.singular = np.zeros(len(values), bool)
        path, every = paths.solve(values), np.arange(len(values))
        chosen = simplest(values, self._criteria(values, path), np.zeros_like(values), method)
        self.folds = StackFolds.of(stack, task.groups, plan) if plan else None
        # Each row's held-out error at the chosen value, and at the one that the other folds choose.
        self.errors: Floats | None = None
        self.nested_errors: Floats | None = None
        if self.folds and plan:
            tested = kind(method, problems(self.folds.trainings))
            chosen = self._cross_validate(self.folds, tested, values, chosen, plan)
        self.values, self.scaled = values[every, chosen], path[every, chosen]
        self.coefficients = self.whole.unscaled(self.scaled[:, None])[:, 0]
        if method.has_exact_intervals:
            self._finish_least_squares()
        else:
            self._finish_shrunken()

    def _cross_validate(
        self,
        folds: StackFolds,
        tested: Paths,
        values: Floats,
        chosen: Indices,
        plan: FoldPlan,
    ) -> Indices:
        """Keep the held-out errors, and give each group's choice among its values.

        In a small group, the best of many values looks better than it is. So intervals judge each
        fold at the value that the other folds would choose.
        """
        count, intercept = len(values), self.method.intercept
        lines = tested.problems.unscaled(tested.solve(values.repeat(folds.count, axis=0)))
        lines = lines.reshape(count, folds.count, *lines.shape[1:])
        self.singular |= folds.failed
        self.doubtful |= tested.doubtful.reshape(count, -1).any(axis=1)
        self.doubtful |= ~np.isfinite(lines.sum(axis=(1, 2, 3)))

        def errors_at(by_fold: Indices) -> Floats:
            own = lines[np.arange(count)[:, None], np.arange(folds.count), by_fold]
            return folds.residuals(own, intercept=intercept)

        if not self.method.needs_cross_validation:
            self.errors = self.nested_errors = errors_at(chosen[:, None])
            return chosen
        rss = folds.rss(lines, intercept=intercept)
        scores, errors = folds.errors(rss)
        slack = errors * (plan.rule == "1se")
        chosen = simplest(values, scores, slack, self.method)
        self.errors = errors_at(chosen[:, None])
        nested = simplest(values[:, None], folds.errors_of_others(rss), slack[:, None], self.method)
        self.nested_errors = errors_at(nested)
        return chosen

    def _rss(self, scaled: Floats) -> Floats:
        """The training RSS of groups × models × terms of scaled coefficients."""
        whole = self.whole
        gain = np.vecdot(scaled, 2 * whole.xty[:, None] - scaled @ whole.gram)
        return np.maximum(whole.total[:, None] - gain, 0)

    def _criteria(self, values: Floats, path: Floats) -> Floats:
        """The scores that choose a value where cross-validation does not: AIC or BIC."""
        if values.shape[1] == 1 or self.method.needs_cross_validation:
            return np.zeros_like(values)
        rss, count = self._rss(path), self.whole.count[:, None]
        self.doubtful |= rss.min(axis=1) < 1e-8 * self.whole.total
        return cast(Subset, self.method).information(count, values, rss)

    def _finish_least_squares(self) -> None:
        stack, whole, found = self.stack, self.whole, self.whole.cholesky
        is_needed = ~self.task.dispensable
        self.roots = whole.unscaled(found.inverse.mT).mT
        self.df = whole.count - found.kept.sum(axis=1) - self.method.intercept
        self.doubtful |= (whole.active & ~found.kept & is_needed).any(axis=1)
        if self.method.singular == "error":
            self.singular |= (~whole.active & is_needed).any(axis=1) & ~whole.doubtful
        self.singular |= (self.df < 1) & ~self.doubtful
        self.residuals = stack.residuals(self.coefficients)
        if found.inflation.max() > _REFINED_FROM:  # Björck's (1987) corrected seminormal equations
            xty = np.matvec(stack.values[:, :-1], stack.w * self.residuals)
            self.coefficients += np.matvec(self.roots, np.vecmat(xty, self.roots))
            self.residuals = stack.residuals(self.coefficients)
        weighted = self.residuals if stack.weights is None else self.residuals * stack.weights
        self.rss = np.vecdot(weighted, self.residuals)
        self.is_leverage = np.ones(len(self.df), bool)

    def _finish_shrunken(self) -> None:
        """Find the variance of each shrunken fit, as `Leverage` does."""
        whole, terms = self.whole, self.whole.active.sum(axis=1)
        self.rss, self.df = self._rss(self.scaled[:, None])[:, 0], np.zeros(len(terms))
        spreads = np.where(whole.active, whole.norms / np.sqrt(whole.weight)[:, None], np.inf)
        gram, unit = whole.gram / spreads[:, :, None] / spreads[:, None], np.eye(spreads.shape[1])
        penalty = whole.weight * prior_penalty(terms, whole.count, self.rss, whole.total)
        exact = InverseCholesky.of(gram + penalty[:, None, None] * unit).inverse
        variance = mean_variance(terms, whole.count, self.scaled) / whole.weight
        rough = np.sqrt(variance)[:, None, None] * unit
        self.is_leverage = terms <= whole.count / 2
        roots = np.where(self.is_leverage[:, None, None], exact, rough) / spreads[:, :, None]
        self.roots = whole.unscaled(roots.mT).mT

    def _left_out(self, errors: Floats | None, groups: Any, rows: Any) -> tuple[Floats, Floats]:
        """Those cells' held-out errors, and the variance of the fits that made them."""
        stack, weights = self.stack, self.stack.w[groups, rows]
        white = np.vecmat(stack.values[groups, :-1, rows], self.roots[groups])
        variance = np.vecdot(white, white) + self.method.intercept / self.whole.weight[groups]
        spare = 1 - weights * variance * self.is_leverage[groups]
        spare[spare < 1 - MOST_LEVERAGE] = np.nan
        if errors is None:
            return self.residuals[groups, rows] / spare, variance / spare
        return errors[groups, rows], variance / spare

    def _all_left_out(self, errors: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Groups × rows of errors, variances and weights, all 0 where there is no error."""
        groups, rows = map(np.arange, self.stack.positions.shape)
        errors, variance = self._left_out(errors, groups[:, None], rows)
        known = self.stack.is_real & np.isfinite(errors + variance)
        return np.where(known, errors, 0), np.where(known, variance, 0), self.stack.w * known

    @cached_property
    def _targets(self) -> Floats:
        return self.stack.values[:, -1] + self.stack.origin[:, -1:]

    def _corrections(self) -> Floats:
        """Each group's smearing estimate (Duan 1983), which turns its line into a mean."""
        if self.task.link == IDENTITY:
            return np.zeros(len(self.rss))
        if self.folds and self.folds.ahead is not None:
            noise = np.where(self.stack.is_real, self.stack.residuals(self.coefficients), 0)
            weights = self.stack.w * self.stack.is_real
        else:
            of_folds = None if self.method.has_exact_intervals else self.errors
            errors, variance, weights = self._all_left_out(of_folds)
            noise = errors / np.sqrt(1 + weights * variance)
        gaps = self.task.link.excess(self._targets - noise, noise)
        return np.vecdot(weights, gaps) / weights.sum(axis=1)

    def result(self) -> FittedStack:
        stack, whole, corrections = self.stack, self.whole, self._corrections()
        done = ~(self.doubtful | self.singular) & np.isfinite(self.rss + corrections)
        products = stack.moments.products[done, :-1, :-1]
        if len(self.task.level_terms):  # so that a column of ones is not taken to vary by rounding
            varies = np.einsum("gii->gi", products) > 1e-20 * whole.weight[done, None]
            products = products * varies[:, :, None] * varies[:, None]
        coefficients = self.task.borrowed(products, self.coefficients[done]) + 0.0
        lines = Lines(
            origins=stack.origin[done],
            means=stack.mean[done, :-1],
            coefficients=coefficients,
            roots=self.roots[done],
            base=self.method.intercept / whole.weight[done],
            corrections=corrections[done],
            rss=self.rss[done],
            df=self.df[done],
            counts=whole.count[done],
            values=self.values[done],
        )
        errors = self._member_errors(done, corrections) if self.task.holds_out else None
        return FittedStack(stack.levels[done], lines, errors, stack.levels[self.singular])

    def _member_errors(self, done: Mask, corrections: Floats) -> MemberErrors:
        task, stack, link = self.task, self.stack, self.task.link
        squares, df, mse = self.rss, self.df, np.full(len(done), np.nan)
        if self.folds:
            errors, variance, weights = self._all_left_out(self.nested_errors)
            squares = (weights * errors**2 / (1 + weights * variance)).sum(axis=1)
            df = (weights > 0).sum(axis=1, dtype=float)
            predictions = link.mean(self._targets - errors, corrections[:, None])
            misses = link.inverse(self._targets) - predictions
            mse = np.vecdot(weights, misses**2) / weights.sum(axis=1)
        groups, rows = np.nonzero(task.groups.is_sampled[stack.positions])
        groups, rows = (own[done[groups] & (rows < stack.counts[groups])] for own in (groups, rows))
        errors, variance = self._left_out(self.nested_errors, groups, rows)
        targets = stack.values[groups, -1, rows] + stack.origin[groups, -1]
        ahead = self.folds.ahead if self.folds else None
        sample = HeldOut(
            task.groups.keyed.take(stack.positions[groups, rows]),
            link.mean(targets - errors, corrections[groups]),
            variance,
            None if ahead is None else ahead[groups, rows],
        )
        return MemberErrors(stack.levels[done], squares[done], df[done], mse[done], sample)
