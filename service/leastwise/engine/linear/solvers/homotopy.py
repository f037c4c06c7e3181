"""Least angle regression and the lasso path (Efron, Hastie, Johnstone and Tibshirani 2004).

While the active set and its signs stand, coefficients and correlations are linear in the
penalty t:  b(t) = fitted − t·slope  and  xᵀr(t) = leftover + t·rate,  where `fitted` is least
squares on the active set and `leftover` is xᵀ of its residuals. Solving these for the next event,
rather than stepping towards it, keeps the digits of small penalties.
"""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from leastwise.core.work import MICROSECOND, checkpoint
from leastwise.engine.arrays import EPSILON, Floats, Indices
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import OrthonormalBasis

# Events whose penalties agree to this are tied. A term leaves first, or else the first one enters.
_TIE = 1 - 1e-12
_LEAST_RATE = 1e-300
# A wide path is followed this many knots at a time, watching this many idle columns.
_LEG, _WATCHED = 16, 224
# Watching some of the columns pays only while they are under this share of them all.
_LARGEST_WATCHED_SHARE = 0.25
# A small leg is hundreds of brief calls. Two threads in such legs would only pass the GIL back and
# forth, so they take turns, and one checks all its columns while the other steps.
_SMALL_LEG_CELLS, _ONE_SMALL_LEG = 200_000, threading.Lock()


class Knot(NamedTuple):
    """The minimiser of ½‖y − x·b‖² + penalty·‖b‖₁ where the active set changes."""

    penalty: float
    columns: Indices
    coefficients: Floats


def knots(problem: Problem, *, drops: bool) -> Iterator[Knot]:
    """Yield the knots from b = 0 to least squares. With `drops`, a term that reaches 0 leaves."""
    return islice(
        _Walk(problem).among(np.arange(problem.n_terms), drops=drops), _most_knots(problem)
    )


def screened_knots(problem: Problem) -> Iterator[Knot]:
    """Yield the lasso's knots, watching on each leg only the columns nearest to entering.

    As with the strong rules (Tibshirani et al. 2012), a leg is done again, with all the columns, if
    it ends with one that should have entered. One that would enter and leave within a leg can be
    missed, so the caller must check the optimality conditions.
    """
    return islice(_legs(problem), _most_knots(problem))


def _most_knots(problem: Problem) -> int:
    """Bound the steps, since ties can make the lasso cycle. lasso.py checks what comes out."""
    return 20 * problem.most_rank + 20


def _legs(problem: Problem) -> Iterator[Knot]:
    walk, everything = _Walk(problem), np.arange(problem.n_terms)
    correlations, missed = np.abs(problem.y @ problem.x), False
    while (count := walk.basis.size + _WATCHED) < _LARGEST_WATCHED_SHARE * problem.n_terms:
        watched = (correlations >= _TIE * np.partition(correlations, -count)[-count]) | missed
        watched[walk.basis.columns] = True
        ahead = walk.copy()
        length = min(_LEG, 3 + walk.basis.size)  # the first few terms change the residuals most
        is_small = len(problem.y) * np.count_nonzero(watched) < _SMALL_LEG_CELLS
        with _ONE_SMALL_LEG if is_small else nullcontext():
            leg = list(islice(ahead.among(everything[watched], drops=True), length))
        penalty, columns, coefficients = leg[-1]
        if not penalty:  # where every correlation may be 0, and so shows nothing
            break
        correlations = np.abs((problem.y - problem.x[:, columns] @ coefficients) @ problem.x)
        if not (missed := bool((correlations > penalty)[~watched].any())):
            yield from leg
            walk = ahead
    yield from walk.among(everything, drops=True)


class _Walk:
    """A place on the path: the active set, its signs, and the penalty at which it was reached."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.basis, self.penalty = problem, OrthonormalBasis(problem), np.inf
        self.signs = np.zeros(problem.most_rank)
        # A correlation no larger than this is only rounding.
        self.rounding = (problem.noise + 8 * EPSILON * problem.norms) * np.linalg.norm(problem.y)

    def copy(self) -> "_Walk":
        other = copy(self)
        other.basis, other.signs = self.basis.copy(), self.signs.copy()
        return other

    def among(self, watched: Indices, *, drops: bool) -> Iterator[Knot]:
        """Go on, with only the rising columns `watched`, which include the active ones.

        A step's time is mostly the interpreter's, so both kinds of event share their arrays: first
        a place for each active term, then one for each column. Event i comes where
        t·(bound[i] − side[i]·rising[i]) = side[i]·start[i].
        """
        problem, basis, y, most = self.problem, self.basis, self.problem.y, self.problem.most_rank
        x = problem.x if len(watched) == problem.n_terms else problem.x[:, watched]
        lines = np.ascontiguousarray(self._lines(x))  # so that BLAS writes into its rows
        start, rising = lines
        side, bound, change, at = np.zeros((4, len(start)))
        side[:most], bound[most:] = self.signs, 1
        self.signs = signs = side[:most]
        leftover, leanings, recipe, reach = start[most:], side[most:], change[:most], change[most:]
        # An event may come while its gap is above its floor, which is infinite for a column in use.
        open_floor = np.append(np.full(most, 0 if drops else np.inf), self.rounding[watched])
        floor, in_use = open_floor.copy(), np.zeros(len(start), bool)
        in_use[most + watched.searchsorted(basis.columns)] = True
        floor[in_use] = np.inf
        gap, rate = both = np.empty_like(lines)
        add_multiple = scipy.linalg.blas.daxpy

        while self.penalty:
            checkpoint()
            size, columns = basis.size, basis.columns.copy()
            np.sign(leftover, leanings)
            np.multiply(lines, side, both)
            np.subtract(bound, rate, rate)
            np.maximum(rate, _LEAST_RATE, out=rate)
            np.divide(gap, rate, at)
            at[gap <= floor] = 0
            if size == most:
                at[most:] = 0
            added = None
            while most and (penalty := min(at.item(at.argmax()), self.penalty)) > 0:
                event = int((at >= _TIE * penalty).argmax())
                if event < most:
                    break
                floor[event], at[event] = np.inf, 0
                if added := basis.add(watched.item(event - most)):
                    break
            else:
                penalty = 0.0

            coefficients = rising[:size] * -penalty
            coefficients -= start[:size]
            self.penalty = penalty
            if penalty:
                if added:
                    (direction, recipe[:]), way = added, 1.0
                    signs[size], in_use[event] = side[event], True
                else:
                    (direction, recipe[:]), way = basis.remove(event), -1.0
                np.matmul(direction, x, reach)
                add_multiple(change, start, a=-way * direction.dot(y))
                add_multiple(change, rising, a=way * recipe.dot(signs))
                if not added:
                    coefficients[event] = 0
                    for line in (signs, start, rising):
                        line[event], line[size - 1] = line[size - 1], 0
                    in_use[most + watched.searchsorted(columns[event])] = False
                    floor = np.where(in_use, np.inf, open_floor)
            yield Knot(penalty, columns, coefficients)

    def _lines(self, x: Floats) -> Floats:
        """Compute [−fitted, leftover] and [slope, rate], for the columns `x`."""
        directions, recipes = self.basis.directions, self.basis.recipes
        weights = np.array([-(directions @ self.problem.y), recipes @ self.signs])
        vectors = weights @ directions
        vectors[0] += self.problem.y
        return np.concatenate([weights @ recipes, vectors @ x], axis=1)


def interpolate(path: list[Knot], stations: Floats, at: Floats, n_terms: int) -> Floats:
    """Interpolate coefficients at the points `at`, where the knots lie at the rising `stations`."""
    after = np.minimum(np.searchsorted(stations, at), len(path) - 1)
    before = np.maximum(after - 1, 0)
    width = stations[after] - stations[before]
    back = np.clip((stations[after] - at) / np.where(width > 0, width, np.inf), 0, 1)[:, None]
    needed, where = np.unique([before, after], return_inverse=True)
    _, actives, coefficients = zip(*(path[k] for k in needed.tolist()), strict=True)
    rows, columns = np.repeat(np.arange(len(needed)), [*map(len, actives)]), np.concatenate(actives)
    is_used = np.bincount(columns, minlength=n_terms) > 0
    used = is_used.nonzero()[0]
    table = np.zeros((len(needed), len(used)))
    table[rows, (is_used.cumsum() - 1)[columns]] = np.concatenate(coefficients)
    scaled = np.zeros((len(at), n_terms))
    scaled[:, used] = back * table[where[0]] + (1 - back) * table[where[1]]
    return scaled


def homotopy_operations(rows: int, terms: int) -> float:
    rank = min(rows, terms)
    return 1.5 * (rank + 5) * (40 * MICROSECOND + 4.0 * rank * terms + 12.0 * rank**2)
