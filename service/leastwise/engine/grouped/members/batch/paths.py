"""Each linear method's candidates and coefficients, for many problems at once.

The methods' own files say what is computed and why. These solvers cover the problems whose terms
are clearly independent; those of ridge and pcr also cover clearly dependent terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.grouped.members.batch import searches
from leastwise.engine.grouped.members.batch.problems import Problems
from leastwise.engine.linear.generalised.method import GeneralisedMethod
from leastwise.engine.linear.lasso import Lasso
from leastwise.engine.linear.ridge import ridge_grid

_MOST_TERMS, _MOST_TERMS_FOR_SUBSETS = 32, 10
# Least squares refines its solution on the rows, and so bears this much variance inflation.
_MOST_REFINED_INFLATION = 1e8
# An eigenvalue under the first share of the largest is 0; under the second it has too few digits.
_ZERO, _BLURRED = 1e-14, 1e-7
_AT_A_KNOT = 1e-13  # a penalty within this share of a knot's is at that knot


@dataclass(frozen=True)
class Paths:
    """One method's coefficients along its tunable, for each of many problems."""

    # From problems × values to scaled coefficients, as problems × values × terms. NaN is a failure.
    solve: Callable[[Floats], Floats]
    doubtful: Mask  # the problems whose answers here are not to be trusted
    grid: Callable[[], Floats] | None = None  # the values for "auto", unless they count from 0
    last: Floats | float = np.inf  # the largest value that each problem allows

    def candidates(self, asked: Any) -> Floats:
        """List the values to try, as problems × values. A problem with fewer repeats its last."""
        last = np.broadcast_to(self.last, len(self.doubtful))[:, None]
        if asked == "auto":
            asked = self.grid() if self.grid else np.arange(last.max() + 1)
        values: Floats = np.minimum(asked, last)
        return values


Solver = Callable[[Problems], Paths]


def solver_for(method: Any, terms: int) -> Solver | None:
    """Find the stacked solver of a method, or None if its members must be fitted one by one."""
    is_generalised = isinstance(method, GeneralisedMethod) and method.is_generalised
    if is_generalised or method.option("transform") == "auto":
        return None
    match method.method:
        case "ols":
            return _least_squares
        case _ if terms > _MOST_TERMS:
            return None
        case "ridge" | "lasso" if method.asked != "auto" and np.min(method.asked) <= 0:
            return None
        case "ridge":
            return _ridge
        case "lasso" if method.bound is None:
            return partial(_lasso if method.l1_ratio == 1 else _elastic_net, method)
        case "lar":
            return partial(_least_angle, drops=method.variant == "lasso")
        case "pcr":
            return _principal_components
        case "subset" if terms <= _MOST_TERMS_FOR_SUBSETS and method.search in (None, "best"):
            return _best_subsets
        case "stagewise" if not (method.eps is None or method.needs_cross_validation):
            is_plain = method.directions != "orthogonal"
            return partial(_stagewise, method.eps, method.asked) if is_plain else None
    return None


def _least_squares(problems: Problems) -> Paths:
    doubtful = problems.is_unsound(_MOST_REFINED_INFLATION)
    return Paths(lambda _: problems.least_squares[:, None], doubtful)


def _spectrum(problems: Problems) -> tuple[Floats, Floats, Floats, Mask]:
    """Find the eigenvalues, their directions, xᵀy along those, and the doubtful problems.

    The largest eigenvalue comes first. One that is 0 is given as infinite, so that it adds nothing.
    """
    squares, directions = (own[..., ::-1] for own in np.linalg.eigh(problems.gram))
    is_real = squares > _ZERO * squares[:, :1]
    doubtful = (is_real & (squares < _BLURRED * squares[:, :1])).any(axis=1)
    doubtful |= is_real.sum(axis=1) != problems.cholesky.kept.sum(axis=1)
    return (
        np.where(is_real, squares, np.inf),
        directions * problems.active[:, :, None],
        np.vecmat(problems.xty, directions) * is_real,
        doubtful | problems.is_unsound(1 / _BLURRED),
    )


def _ridge(problems: Problems) -> Paths:
    squares, directions, xty, doubtful = _spectrum(problems)

    def solve(penalties: Floats) -> Floats:
        return xty[:, None] / (squares[:, None] + penalties[:, :, None]) @ directions.mT

    def grid() -> Floats:
        return np.where(np.isinf(squares[:, :1]), 1, ridge_grid(squares[:, 0], squares.min(axis=1)))

    return Paths(solve, doubtful, grid)


def _principal_components(problems: Problems) -> Paths:
    squares, directions, xty, doubtful = _spectrum(problems)
    is_real = np.isfinite(squares)
    # Components of equal variance have no order.
    doubtful |= (is_real[:, 1:] & (-np.diff(squares) < _BLURRED * squares[:, 1:])).any(axis=1)
    counts = np.arange(1.0, squares.shape[1] + 1)

    def solve(components: Floats) -> Floats:
        return (counts <= components[:, :, None]) * (xty / squares)[:, None] @ directions.mT

    return Paths(solve, doubtful, lambda: counts, is_real.sum(axis=1, dtype=float))


def _least_angle(problems: Problems, *, drops: bool) -> Paths:
    penalties, knots, doubtful = searches.homotopy(problems, drops=drops)
    return Paths(partial(_at_steps, knots), doubtful, last=(penalties > 0).sum(axis=1, dtype=float))


def _lasso(method: Lasso, problems: Problems) -> Paths:
    penalties, knots, doubtful = searches.homotopy(problems, drops=True)
    widths = -np.diff(penalties, axis=1, prepend=np.inf)
    slopes = np.diff(knots, axis=1, prepend=0) / np.where(widths > 0, widths, np.inf)[:, :, None]

    def solve(values: Floats) -> Floats:
        asked, next_knot = values * problems.weight[:, None], np.zeros(values.shape, np.intp)
        for penalty in penalties.T:
            next_knot += penalty[:, None] > asked * (1 + _AT_A_KNOT)
        distance = asked - np.take_along_axis(penalties, next_knot, axis=1)
        distance[distance < _AT_A_KNOT * asked] = 0
        return _at_steps(knots, next_knot) - distance[:, :, None] * _at_steps(slopes, next_knot)

    return Paths(solve, doubtful, partial(_lasso_grid, method, problems))


def _elastic_net(method: Lasso, problems: Problems) -> Paths:
    def solve(values: Floats) -> Floats:
        penalties, share = values * problems.weight[:, None], method.l1_ratio
        return searches.elastic_net(problems, share * penalties, (1 - share) * penalties)

    return Paths(solve, problems.is_nearly_dependent, partial(_lasso_grid, method, problems))


def _lasso_grid(method: Lasso, problems: Problems) -> Floats:
    b, norms, weight = problems.least_squares, problems.norms, problems.weight
    largest = np.abs(problems.xty).max(axis=1) / weight
    shortest = np.where(norms > 0, norms, np.inf).min(axis=1)
    last = method.deepest(largest, shortest, norms.max(axis=1), weight, is_wide=False)
    rss, root = problems.total - np.vecdot(b, problems.xty), problems.cholesky.inverse
    last = np.fmin(last, method.negligible(b, root, rss, problems.total, problems.count) / weight)
    return np.where(largest[:, None] > 0, method.penalties(largest, last), 1)


def _best_subsets(problems: Problems) -> Paths:
    sizes = problems.usable.sum(axis=1, dtype=float)
    doubtful = problems.is_nearly_dependent | (sizes >= problems.count - 1)
    return Paths(partial(_at_steps, searches.best_subsets(problems)), doubtful, last=sizes)


def _stagewise(eps: float, steps: int, problems: Problems) -> Paths:
    return Paths(lambda _: searches.stagewise(problems, eps, steps)[:, None], problems.doubtful)


def _at_steps(path: Floats, steps: Any) -> Floats:
    """Take each problem's coefficients at its own steps, or at its path's end if that is sooner."""
    count, length, terms = path.shape
    rows = np.minimum(steps, length - 1).astype(np.intp) + length * np.arange(count)[:, None]
    return path.reshape(-1, terms).take(rows, axis=0)
