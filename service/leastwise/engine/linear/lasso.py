"""The lasso (Tibshirani 1996) and the elastic net (Zou and Hastie 2005).

The least RSS/2n + λ·(l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2), or the least RSS with ‖b‖₁ ≤ bound.
"""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from leastwise.core.work import MICROSECOND
from leastwise.engine.arrays import BLOCK_CELLS, Floats, column_norms, spans
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.spectrum import spectrum
from leastwise.engine.linear.generalised.method import GeneralisedMethod
from leastwise.engine.linear.method import PenalisedMethod
from leastwise.engine.linear.solvers.activeset import is_optimal, minimise
from leastwise.engine.linear.solvers.homotopy import (
    Knot,
    homotopy_operations,
    interpolate,
    screened_knots,
)
from leastwise.engine.options import Penalty, Tunable
from leastwise.engine.response.robust import Robust

LASSO_CANDIDATES = 100
_SATURATED = 0.8
# A penalty this near to a knot is at it, so that the term entering there is exactly 0.
_AT_A_KNOT = 1e-13
# Terms cancel heavily once Σ|b|·‖x‖ is this many times ‖y‖.
_CANCELLING, _CLEARLY_LESS = 1e5, 1 - 1e-6


class Lasso(GeneralisedMethod, PenalisedMethod):
    """Shrinks coefficients and sets some to exactly zero. Suits a few real effects among many."""

    method: Literal["lasso"] = "lasso"
    lambda_: Tunable[Penalty] = Field("auto", alias="lambda", description="The penalty λ.")
    bound: Penalty | None = Field(None, description="A limit on ‖b‖₁, in place of `lambda`.")
    l1_ratio: float = Field(1, ge=0, le=1, description="Below 1, the elastic net.")

    parallel_from = 200_000

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.bound is not None and (self.lambda_ != "auto" or self.l1_ratio != 1):
            raise ValueError("bound takes the place of lambda and l1_ratio, so leave those out")
        if self.bound is not None and (self.is_constrained or isinstance(self.objective, Robust)):
            raise ValueError("bound cannot go with signs or a robust family, so use lambda")
        return self

    @property
    def parameter(self) -> str:
        return "lambda" if self.bound is None else "bound"

    @property
    def params(self) -> dict[str, Any]:
        return {k: v for k, v in super().params.items() if (k, v) != ("lambda", "auto")}

    def grid(self, problem: Problem) -> Floats:
        weight, norms = problem.summary.weight, problem.norms
        if not (largest := np.abs(problem.y @ problem.x).max(initial=0) / weight):
            return np.ones(1)
        is_wide = problem.most_rank < problem.n_terms
        last = self.deepest(largest, norms.min(), norms.max(), weight, is_wide=is_wide)
        if not is_wide:
            fit, y = least_squares(problem), problem.y
            rss = np.sum((y - problem.x @ fit.coefficients) ** 2)
            b, count = fit.coefficients[fit.columns], problem.summary.count
            last = np.fmin(last, self.negligible(b, fit.inverse, rss, y @ y, count) / weight)
        elif self.l1_ratio == 1:
            return self.penalties(largest, _saturated_at(problem, float(last)))
        return self.penalties(largest, last)

    # The parts of the grid take leading axes, so that many small problems can share them.

    def penalties(self, largest: Floats, last: Floats | float) -> Floats:
        """Span the λ from the least that keeps every coefficient at zero, down to `last`."""
        ends = np.clip([largest / max(self.l1_ratio, 1e-3), last], 1e-300, 1e300)
        return np.geomspace(ends[0], ends[1], LASSO_CANDIDATES, axis=-1)

    def deepest(
        self, largest: Floats, shortest: Floats, longest: Floats, weight: Any, *, is_wide: bool
    ) -> Floats:
        """Find a λ that lets every term in, from max|xᵀy|/weight and the terms' extreme norms."""
        depth = 1e-3 if is_wide and self.l1_ratio < 1 else 1e-5
        # A term in small units enters late. The ridge part knows nothing of the target's units.
        last = largest * depth * shortest / longest
        return last if self.l1_ratio == 1 else np.fmin(last, depth * shortest**2 / weight)

    def negligible(self, b: Floats, root: Floats, rss: Any, total: Any, count: Any) -> Floats:
        """Find the weight·λ that moves least squares, `b`, by much less than the noise does.

        `root` times its transpose is (xᵀx)⁻¹, and `total` is yᵀy.
        """
        gradient = self.l1_ratio * np.sign(b) + (1 - self.l1_ratio) * b
        noise = np.sqrt(np.maximum(rss, 1e-6 * total) / count)
        with np.errstate(divide="ignore"):
            penalty: Floats = 0.1 * noise / np.linalg.norm(np.vecmat(gradient, root), axis=-1)
        return penalty

    def norm_weights(self, value: float, weight: float) -> tuple[float, float]:
        total = min(value * weight, 1e300) * self.penalises_per_weight
        return total * self.l1_ratio, total * (1 - self.l1_ratio)

    @property
    def penalises_per_weight(self) -> bool:
        return self.bound is None

    def shrink(self, problem: Problem, values: Floats) -> Floats:
        if self.bound is not None:
            return _within_bounds(problem, values)
        penalties = np.minimum(values * problem.summary.weight, 1e300)
        l1, l2 = penalties * self.l1_ratio, penalties * (1 - self.l1_ratio)
        if self.l1_ratio == 1:
            return _lasso_path(problem, l1)
        if self.l1_ratio == 0:
            return spectrum(problem).ridge(l2)
        scaled, start = np.zeros((len(values), problem.n_terms)), np.zeros(problem.n_terms)
        for index in np.argsort(-values)[: np.count_nonzero(values)]:
            scaled[index] = minimise(problem, start, l1[index], l2[index])
            start = np.nan_to_num(scaled[index])
        return scaled

    def operations(self, rows: int, terms: int) -> float:
        if self.l1_ratio == 1:
            return homotopy_operations(rows, terms)
        rank = min(rows, terms)
        return 300 * (
            60 * MICROSECOND + 100.0 * rank * terms + (0.3 if rows > terms else 3) * rank**3
        )


def _saturated_at(problem: Problem, least: float) -> float:
    """Find the λ with nearly as many terms in as the rows allow. Below it, noise is fitted."""
    weight, most = problem.summary.weight, max(20, _SATURATED * problem.most_rank)
    path = _path_until(
        problem, lambda knot: knot.penalty <= least * weight or len(knot.columns) >= most
    )
    return max(least, path[-1].penalty / weight)


def _path_until(problem: Problem, is_last: Callable[[Knot], bool]) -> list[Knot]:
    """Follow the path to a knot. The problem keeps it, since its grid walks the same one."""
    path = problem.factorised.get("lasso", [])
    if not (path and is_last(path[-1])):
        path = problem.factorised["lasso"] = []
        for knot in screened_knots(problem):
            path.append(knot)
            if is_last(knot):
                break
    return path


def _lasso_path(problem: Problem, l1: Floats) -> Floats:
    """Follow the exact path, then finish any point that misses the optimality conditions."""
    least = l1.min() * (1 + _AT_A_KNOT)
    path = _path_until(problem, lambda knot: knot.penalty <= least)
    stations = -np.array([knot.penalty for knot in path])
    nearest = stations[np.searchsorted(stations, -l1 * (1 - _AT_A_KNOT), side="right").clip(1) - 1]
    at = np.where(np.abs(nearest + l1) <= _AT_A_KNOT * l1, nearest, -l1)
    scaled = interpolate(path, stations, at, problem.n_terms)
    for index in np.flatnonzero(~is_optimal(problem, scaled, l1) & (l1 > 0)):
        scaled[index] = minimise(problem, scaled[index], l1[index], 0.0)
    _prefer_better_knots(problem, path, scaled, l1)
    return scaled


def _prefer_better_knots(problem: Problem, path: list[Knot], scaled: Floats, l1: Floats) -> None:
    """Replace each doubtful point by any knot whose objective clearly beats it.

    Where huge coefficients cancel, their rounding can hide a miss of the optimality conditions.
    """
    sizes = np.abs(scaled) @ problem.norms
    if not len(doubtful := np.flatnonzero(sizes > _CANCELLING * np.linalg.norm(problem.y))):
        return
    steps, weights = np.arange(float(len(path))), np.array([np.ones(len(doubtful)), l1[doubtful]])

    def parts(points: Floats) -> Floats:
        """Compute half the RSS, and ‖b‖₁."""
        lengths = column_norms(problem.y[:, None] - problem.x @ points.T)
        return np.column_stack([lengths**2 / 2, np.abs(points).sum(axis=1)])

    to_beat = _CLEARLY_LESS * np.vecdot(parts(scaled[doubtful]), weights.T)
    for some in spans(len(path), 16 * BLOCK_CELLS // problem.n_terms):
        points = interpolate(path, steps, steps[some], problem.n_terms)
        objectives = parts(points) @ weights
        better = objectives.min(axis=0) < to_beat
        scaled[doubtful[better]] = points[objectives.argmin(axis=0)[better]]
        to_beat = np.minimum(to_beat, objectives.min(axis=0))


def _within_bounds(problem: Problem, bounds: Floats) -> Floats:
    """Solve for each limit on ‖b‖₁, which grows linearly between the knots of the path."""
    most = bounds.max()
    path = _path_until(problem, lambda knot: np.abs(knot.coefficients).sum() >= most)
    stations = np.maximum.accumulate([np.abs(knot.coefficients).sum() for knot in path])
    scaled = interpolate(path, stations, bounds, problem.n_terms)
    l1 = np.interp(bounds, stations, [knot.penalty for knot in path])
    for index in np.flatnonzero(~is_optimal(problem, scaled, l1)):
        scaled[index] = minimise(problem, scaled[index], l1[index], 0.0)
    return scaled
