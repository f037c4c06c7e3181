"""Least angle regression and the lasso path (Efron, Hastie, Johnstone and Tibshirani 2004).

While the active set and its signs stand, coefficients and correlations are linear in the
penalty t:  b(t) = fitted − t·slope  and  xᵀr(t) = leftover + t·pull,  where `fitted` is least
squares on the active set and `leftover` is xᵀ of its residuals. Solving these for the next event,
rather than stepping towards it, keeps the digits of small penalties.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import EPSILON, Floats, Indices
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import Basis
from leastwise.work import MICROSECOND, checkpoint

# Terms whose entry penalties agree to this are tied, and the first of them enters first.
_TIE = 1 - 1e-12


@dataclass(frozen=True)
class Knot:
    """The minimiser of ½‖y − x·b‖² + penalty·‖b‖₁ where the active set changes."""

    penalty: float
    columns: Indices
    coefficients: Floats


def knots(problem: Problem, *, drops: bool) -> Iterator[Knot]:
    """From b = 0 to least squares. With `drops`, a coefficient that reaches zero leaves."""
    x, y = problem.x, problem.y
    basis = Basis(problem)
    signs, fitted, slope = np.zeros((3, problem.most_rank))
    leftover, pull = y @ x, np.zeros(problem.n_terms)
    rounding = (problem.noise + 8 * EPSILON * problem.norms) * np.linalg.norm(y)
    # A column may enter while its leftover is above its floor, which is infinite once it is in.
    floor = rounding.copy()
    penalty = np.inf

    # Ties can make the lasso cycle, so the steps are bounded; lasso.py checks what comes out.
    for _ in range(20 * problem.most_rank + 20):
        checkpoint()
        size = basis.size
        leaving, leaves_at = -1, 0.0
        if drops and size:
            at = _crossings(-signs[:size] * fitted[:size], -signs[:size] * slope[:size], penalty)
            leaving = int(at.argmax())
            leaves_at = max(0.0, float(at[leaving]))

        added, enters_at = None, 0.0
        if not basis.full:
            gap = np.abs(leftover)
            gap *= gap > floor
            at = _crossings(gap, 1 - np.sign(leftover) * pull, penalty)
            while added is None and (enters_at := float(at.max())) > leaves_at:
                entering = int((at >= _TIE * enters_at).argmax())
                added = basis.add(entering)
                floor[entering], at[entering] = np.inf, 0

        penalty = max(enters_at, leaves_at)
        coefficients = fitted[:size] - penalty * slope[:size]
        if added is None and penalty:
            coefficients[leaving] = 0
        yield Knot(penalty, basis.columns[:size].copy(), coefficients)
        if not penalty:
            return

        if added is not None:
            (direction, recipe), way = added, 1.0
            signs[size] = np.sign(leftover[entering])
            size += 1
        else:
            (direction, recipe), way = basis.remove(leaving), -1.0
        along, lean = way * (direction @ y), way * (recipe @ signs[:size])
        fitted[:size] += along * recipe
        slope[:size] += lean * recipe
        reach = direction @ x
        leftover -= along * reach
        pull += lean * reach
        if added is None:
            for active in (signs, fitted, slope):
                active[leaving], active[size - 1] = active[size - 1], 0
            floor = rounding.copy()
            floor[basis.columns] = np.inf


def _crossings(gap: Floats, rate: Floats, penalty: float) -> Floats:
    """The t ≤ penalty at which t·rate = gap, or at most 0 where there is none."""
    at: Floats = gap / np.maximum(rate, 1e-300)
    return np.minimum(at, penalty, out=at)


def interpolate(path: list[Knot], stations: Floats, at: Floats, n_terms: int) -> Floats:
    """Coefficients at the points `at`, where the knots lie at the rising `stations`."""
    after = np.minimum(np.searchsorted(stations, at), len(path) - 1)
    before = np.maximum(after - 1, 0)
    width = stations[after] - stations[before]
    back = np.clip((stations[after] - at) / np.where(width > 0, width, np.inf), 0, 1)[:, None]
    needed, where = np.unique([before, after], return_inverse=True)
    used = np.unique(np.concatenate([path[k].columns for k in needed]))
    table = np.zeros((len(needed), len(used)))
    for row, k in zip(table, needed, strict=True):
        row[np.searchsorted(used, path[k].columns)] = path[k].coefficients
    scaled = np.zeros((len(at), n_terms))
    scaled[:, used] = back * table[where[0]] + (1 - back) * table[where[1]]
    return scaled


def homotopy_operations(rows: int, terms: int) -> float:
    rank = min(rows, terms)
    return 1.5 * (rank + 5) * (40 * MICROSECOND + 4.0 * rank * terms + 12.0 * rank**2)
