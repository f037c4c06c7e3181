"""Sort the members into stacks, and fit each member of a stack as `tuning.tune` would fit it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.work import MIB, borrowed, cores, parallel, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, Mask
from leastwise.engine.data.summary import summarise
from leastwise.engine.grouped.members.batch.errors import StackErrors
from leastwise.engine.grouped.members.batch.folds import cross_validate
from leastwise.engine.grouped.members.batch.paths import Solver, solver_for
from leastwise.engine.grouped.members.batch.problems import (
    InverseCholesky,
    Problems,
    Stack,
    StackedProducts,
)
from leastwise.engine.grouped.members.lines import Lines
from leastwise.engine.grouped.members.task import MemberErrors, MemberTask
from leastwise.engine.linalg.leverage import mean_variance, prior_penalty
from leastwise.engine.linalg.problem import input_rounding
from leastwise.engine.linear.lasso import LASSO_CANDIDATES
from leastwise.engine.linear.ridge import RIDGE_CANDIDATES
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.smearing import ROWS_A_KNOT
from leastwise.engine.tuning.tune import CALIBRATION, simplest

_MOST_CELLS = 2 * BLOCK_CELLS  # of one group. A larger one is fitted as fast alone.
_STACK_CELLS, _PATH_CELLS = 6 * BLOCK_CELLS, 16 * BLOCK_CELLS
_MOST_PADDING = 1.3  # the length of a stack, over that of its shortest group
_MOST_FOLDS = 20
_GRID_SIZES = {"ridge": RIDGE_CANDIDATES, "lasso": LASSO_CANDIDATES}
_EXACT = 1e-8  # an RSS under this share of the total has too few digits for its logarithm
_PROBE_ROWS = 500


@dataclass(frozen=True)
class FittedStack:
    """The members of one stack that could be fitted together."""

    levels: Indices
    lines: Lines
    errors: MemberErrors | None
    singular: Indices  # the levels that have no fit. Any others are left to be fitted alone.


def fit_stacks(task: MemberTask, levels: Indices) -> list[FittedStack]:
    """Fit those of the `levels` to which a stack gives the model that they would get alone."""
    rows, width, plan = task.rows.pooled.rows, len(task.design.names) + 1, _fold_plan(task)
    solver, folds = solver_for(task.method, width - 1), plan.folds if plan else 0
    has_few_folds = isinstance(folds, int) and folds <= _MOST_FOLDS
    if not (solver and has_few_folds and task.design.offset is None):
        return []
    counts = task.rows.counts[levels]
    # From twice ROWS_A_KNOT, the way back from a transform is a curve rather than one number.
    is_simple = (task.link == IDENTITY) | (counts < 2 * ROWS_A_KNOT)
    if not len(levels := levels[is_simple & (counts * width <= _MOST_CELLS)]):
        return []
    reserve(16.0 * len(levels) * (width + 1) ** 2, "The members")
    rounding = input_rounding(summarise(rows.take(slice(0, None, 1 + len(rows) // _PROBE_ROWS))))
    with borrowed(64 * MIB * min(cores(), 1 + len(levels) // 100), "Fitting the members"):
        fit = partial(_fit_stack, task, solver, plan, rounding)
        return parallel(fit, _in_stacks(task, levels, 1 + int(folds)))


def _fold_plan(task: MemberTask) -> FoldPlan | None:
    if task.plan or task.method.needs_cross_validation:
        return (task.plan or FoldPlan()).in_full()
    is_wanted = task.holds_out or task.link != IDENTITY
    return CALIBRATION if is_wanted and not task.method.has_exact_intervals else None


def _in_stacks(task: MemberTask, levels: Indices, fits: int) -> Iterator[Indices]:
    """Yield levels of similar size, in stacks whose rows, and paths for `fits` fits, stay small."""
    method, width = task.method, len(task.design.names) + 1
    automatic = _GRID_SIZES.get(method.method, 2 * width)
    values = automatic if method.asked == "auto" else np.size(method.asked)
    subsets = 4 * 2**width if method.method == "subset" else 0
    most = _PATH_CELLS // (fits * (width * (values + 4 * width) + subsets))
    most_rows = _STACK_CELLS // width // min(fits, 4)
    levels = levels[np.argsort(task.rows.counts[levels], kind="stable")]
    sizes, start = task.rows.counts[levels], 0
    while start < len(levels):
        alike = int(sizes.searchsorted(_MOST_PADDING * sizes[start], "right"))
        stop = min(alike, start + max(1, min(most, most_rows // int(sizes[start]))))
        yield levels[start:stop]
        start = stop


def _fit_stack(
    task: MemberTask, solver: Solver, plan: FoldPlan | None, rounding: Floats, levels: Indices
) -> FittedStack:
    method: Any = task.method

    def solve_folds(trainings: StackedProducts, values: Floats) -> Floats:
        paths = solver(problems := Problems.of(trainings, method, task.design, rounding))
        lines = problems.unscaled(paths.solve(values))
        lines[paths.doubtful] = np.nan
        return lines

    stack = Stack.of(task, levels)
    paths = solver(whole := Problems.of(stack.cross_products, method, task.design, rounding))
    values, doubtful = paths.candidates(method.asked), paths.doubtful.copy()
    path, chosen = paths.solve(values), np.zeros(len(levels), np.intp)
    if values.shape[1] > 1 and not method.needs_cross_validation:  # AIC or BIC chooses
        rss = whole.rss(path)
        criteria = method.information(whole.count[:, None], values, rss)
        chosen = simplest(values, criteria, np.zeros_like(values), method)
        doubtful |= rss.min(axis=1) < _EXACT * whole.total
    folds = cross_validate(task, stack, plan, solve_folds, values, chosen) if plan else None
    if folds:
        chosen, doubtful = folds.chosen, doubtful | folds.doubtful

    values, scaled = (own[np.arange(len(levels)), chosen] for own in (values, path))
    coefficients = whole.unscaled(scaled[:, None])[:, 0]
    if method.has_exact_intervals:
        coefficients, roots, rss = _refined(stack, whole, coefficients)
        df, doubtful, singular = _least_squares_rank(task, whole, doubtful)
        has_leverages = np.ones(len(levels), bool)
    else:
        rss = whole.rss(scaled[:, None])[:, 0]
        roots, has_leverages = _posterior_roots(whole, scaled, rss)
        df, singular = np.zeros(len(levels)), np.zeros(len(levels), bool)
    lines = Lines(
        origins=stack.origin,
        means=stack.mean[:, :-1],
        coefficients=coefficients,
        roots=roots,
        base=method.intercept / whole.weight,
        corrections=np.zeros(len(levels)),
        rss=rss,
        df=df,
        counts=whole.count,
        values=values,
    )
    return _finished(StackErrors(task, stack, lines, has_leverages, folds), doubtful, singular)


def _finished(errors: StackErrors, doubtful: Mask, singular: Mask) -> FittedStack:
    """Keep the sound lines, with their smearing estimates and the levels that they lack."""
    task, stack, lines = errors.task, errors.stack, errors.lines
    corrections = lines.corrections if task.link == IDENTITY else errors.corrections()
    fitted = ~(doubtful | singular) & np.isfinite(lines.rss + corrections)
    lines, sums = replace(lines, corrections=corrections).take(fitted), stack.cross_products
    slopes = task.with_pooled_levels(lines.coefficients, sums.products[fitted], sums.weight[fitted])
    return FittedStack(
        stack.levels[fitted],
        replace(lines, coefficients=slopes + 0.0),  # no negative zeros
        errors.of_members(fitted, corrections) if task.holds_out else None,
        stack.levels[singular],
    )


def _least_squares_rank(
    task: MemberTask, whole: Problems, doubtful: Mask
) -> tuple[Floats, Mask, Mask]:
    """Count the residuals' degrees of freedom, and mark the doubtful and singular groups."""
    kept, is_needed = whole.cholesky.kept, ~task.dispensable
    df = whole.count - kept.sum(axis=1) - task.method.intercept
    doubtful = doubtful | (whole.active & ~kept & is_needed).any(axis=1)
    singular = (df < 1) & ~doubtful
    if task.method.option("singular") == "error":
        singular |= (~whole.active & is_needed).any(axis=1) & ~whole.doubtful
    return df, doubtful, singular


def _refined(stack: Stack, whole: Problems, slopes: Floats) -> tuple[Floats, Floats, Floats]:
    """Refine least squares by a step of Björck's (1987) corrected seminormal equations.

    With the coefficients come the roots of their covariance over σ², and the RSS.
    """
    roots = whole.unscaled(whole.cholesky.inverse.mT).mT
    xty = np.matvec(stack.values[:, :-1], stack.weights * stack.residuals(slopes))
    slopes = slopes + np.matvec(roots, np.vecmat(xty, roots))
    residuals = stack.residuals(slopes)
    return slopes, roots, np.vecdot(stack.weights * residuals, residuals)


def _posterior_roots(whole: Problems, scaled: Floats, rss: Floats) -> tuple[Floats, Mask]:
    """Find the root of each shrunken fit's variance as `Leverage` does, and where it is exact."""
    terms, unit = whole.active.sum(axis=1), np.eye(scaled.shape[1])
    spreads = np.where(whole.active, whole.norms / np.sqrt(whole.weight)[:, None], np.inf)
    gram = whole.gram / spreads[:, :, None] / spreads[:, None]
    penalty = whole.weight * prior_penalty(terms, whole.count, rss, whole.total)
    exact = InverseCholesky.of(gram + penalty[:, None, None] * unit).inverse
    rough = np.sqrt(mean_variance(terms, whole.count, scaled) / whole.weight)[:, None, None] * unit
    is_exact = terms <= whole.count / 2
    roots = np.where(is_exact[:, None, None], exact, rough) / spreads[:, :, None]
    return whole.unscaled(roots.mT).mT, is_exact
