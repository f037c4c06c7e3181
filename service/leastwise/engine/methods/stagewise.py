"""Forward stagewise regression (Harrington 2012, section 8.4.3).

Moving coefficient j by d changes the RSS by d²·‖xⱼ‖² − 2d·xⱼᵀr. Keeping that change up to date
for every move makes a step cost one row of the Gram matrix, whatever the number of rows.
"""

from collections.abc import Sequence
from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.dataset import Part
from leastwise.engine.linear import LinearFits
from leastwise.engine.methods.base import LinearMethod
from leastwise.engine.options import Count, Tunable
from leastwise.engine.problem import Problem
from leastwise.work import MICROSECOND, checkpoint

_AUTO_STEPS = 5_000
_AUTO_PATH_CELLS = 5_000_000
# Up to this many terms, all the folds step together through tables of every move's effect.
_TABLED_TERMS = 128
# Moves whose effects agree to this share of the largest are tied.
_TIE = 1e-13


def _auto_steps(terms: int) -> int:
    return min(_AUTO_STEPS, _AUTO_PATH_CELLS // max(1, terms))


class Stagewise(LinearMethod):
    """Many small steps, each on the one coefficient that lowers the RSS most."""

    method: Literal["stagewise"] = "stagewise"
    eps: float | None = Field(
        None, gt=0, le=1e150, description="The step. Without it, it is sized from the data."
    )
    iterations: Tunable[Count] = Field("auto", description="How many steps to take.")

    tunable = "iterations"
    whole_numbers = True
    every_step = True
    settled_options = ("eps",)

    def settled(self, problem: Problem) -> Self:
        """Size the step to reach 2.5 times the ‖b‖₁ of equal, unrelated effects."""
        if self.eps is not None:
            return self
        if not (problem.most_rank and problem.y.any()):
            return self.with_options(eps=1.0)
        reach = 2.5 * np.sqrt(min(problem.most_rank, problem.summary.count / 8 + 1))
        unit = np.linalg.norm(problem.y) / np.median(problem.norms)
        steps = _auto_steps(problem.n_terms) if self.asked == "auto" else np.max(self.asked)
        return self.with_options(eps=float(np.clip(reach * unit / max(steps, 50), 1e-300, 1e150)))

    def grid(self, problem: Problem) -> Floats:
        return np.arange(_auto_steps(problem.n_terms) + 1.0)

    def solve(self, problem: Problem, values: Floats) -> Floats:
        return self._positions(problem, self._walk([problem], int(values.max()))[0], values)

    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[LinearFits]:
        if len(parts[0].names) > _TABLED_TERMS:
            return super().fit_each(parts, values)
        problems = [self.problem(part) for part in parts]
        walks = zip(problems, self._walk(problems, int(values.max())), strict=True)
        return [problem.fits(self._positions(problem, moves, values)) for problem, moves in walks]

    def _walk(self, problems: Sequence[Problem], steps: int) -> Indices:
        """Problems × steps. Move 2j lowers coefficient j, and move 2j + 1 raises it."""
        assert self.eps is not None
        eps = self.eps
        width = 2 * max(1, *(problem.n_terms for problem in problems))
        tabled = width <= 2 * _TABLED_TERMS
        # Each move's change to the RSS, over 2·eps.
        changes = np.full((len(problems), width), np.inf)
        effects = np.zeros((len(problems), width if tabled else 0, width))
        for problem, change, effect in zip(problems, changes, effects, strict=True):
            used = 2 * problem.n_terms
            cost = np.repeat(eps / 2 * problem.norms**2, 2)
            pull = _both_ways(problem.y @ problem.x)
            tie = _TIE * (np.abs(pull).max(initial=0) + cost.min(initial=np.inf))
            change[:used] = cost - pull + tie * np.arange(used)
            if tabled:
                effect[:used, :used] = _both_ways(_both_ways(eps * problem.gram).T)

        @cache
        def effect_of(move: int) -> Floats:
            x = problems[0].x
            return _both_ways((eps if move % 2 else -eps) * (x[:, move // 2] @ x))

        table, offsets = effects.reshape(-1, width), width * np.arange(len(problems))
        moves = np.zeros((steps, len(problems)), dtype=np.intp)
        for step, move in enumerate(moves):
            if not step % 256:
                checkpoint()
            changes.argmin(1, move)
            changes += table.take(move + offsets, 0) if tabled else effect_of(int(move[0]))
        return moves.T

    def _positions(self, problem: Problem, moves: Indices, values: Floats) -> Floats:
        """Whole numbers of steps, times eps, so that no rounding builds up."""
        assert self.eps is not None
        marks, where = np.unique(values, return_inverse=True)
        counts = np.zeros((len(marks), problem.n_terms))
        if problem.n_terms:
            first_to_see = np.searchsorted(marks, np.arange(1, len(moves) + 1))
            np.add.at(counts, (first_to_see, moves // 2), 2.0 * (moves % 2) - 1)
        return self.eps * np.cumsum(counts, axis=0, out=counts)[where]

    def operations(self, rows: int, terms: int) -> float:
        steps = _auto_steps(terms) if self.asked == "auto" else float(np.max(self.asked))
        rank = min(rows, terms)
        return steps * (0.6 * MICROSECOND + (400.0 + 2 * rank) * terms) + 8.0 * rank**2 * terms


def _both_ways(values: Floats) -> Floats:
    return np.stack([-values, values], axis=-1).reshape(*values.shape[:-1], 2 * values.shape[-1])
