"""Forward stagewise regression (Harrington 2012, section 8.4.3).

Moving coefficient j by d changes the RSS by d²·‖xⱼ‖² − 2d·xⱼᵀr. Keeping that change up to date
for every move makes a step cost one row of the Gram matrix, whatever the number of rows.

Along a direction in which the terms nearly cancel, no single step gains anything, and the walk
stalls. It can then step along the terms made orthogonal, as orthogonal polynomials are of powers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field

from leastwise.core.errors import Note
from leastwise.core.work import MICROSECOND, checkpoint
from leastwise.engine.arrays import Floats, Indices, column_norms
from leastwise.engine.data.dataset import Part
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linalg.spectrum import spectrum, spectrum_operations
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.options import Count, Tunable
from leastwise.engine.results import Path

_AUTO_STEPS = 5_000
_AUTO_PATH_CELLS = 5_000_000
# Up to this many terms, all the folds step together through tables of every move's effect.
_TABLED_TERMS = 128
# Moves whose effects agree to this share of the largest are tied.
_TIE = 1e-13
# The automatic step is small enough to cross the usual reach in no fewer than these.
_LEAST_STEPS_TO_CROSS = 250
# A shortfall of this share of the target's variation is worth a note.
_NOTABLE_SHARE = 0.02
# Steps may stall once the singular values span more than this.
_STALLING_CONDITION = 30
# They have stalled if they fall short of ridge by this share of its RSS, and this of the variation.
_STALLED_SHARES = 0.05, 1e-4
# With more, too few rows are left over to tell a stall from noise.
_MOST_TERMS_A_ROW = 0.75


def _auto_steps(terms: int) -> tuple[int, int]:
    """Count the usual and the most steps of an automatic path, which keeps every step."""
    usual = min(_AUTO_STEPS, _AUTO_PATH_CELLS // max(1, terms))
    return usual, max(usual, min(5 * _AUTO_STEPS, _AUTO_PATH_CELLS // 10 // max(1, terms)))


def _usual_reach(problem: Problem) -> float:
    """Estimate the ‖b‖₁ that is enough for equal, unrelated effects."""
    effects = min(problem.most_rank, problem.summary.count / 8 + 1)
    return float(2.5 * np.sqrt(effects) * np.linalg.norm(problem.y) / np.median(problem.norms))


def _tuned_ridge(problem: Problem) -> tuple[float, float, float]:
    """Compute a tuned ridge's ‖b‖₁, its residuals' length and its effective degrees of freedom.

    The penalty is chosen by generalised cross-validation (Golub, Heath and Wahba 1979).
    """
    found = spectrum(problem)
    penalties = np.geomspace(found.values[0] ** 2, 1e-4 * found.values[-1] ** 2, 30)
    paths = found.ridge(penalties)
    lengths = column_norms(problem.y[:, None] - problem.x @ paths.T)
    df = (1 / (1 + penalties[:, None] / found.values**2)).sum(axis=1)
    best = (lengths / (problem.summary.count - 1 - df)).argmin()
    return np.abs(paths[best]).sum(), lengths[best], df[best]


def _reach(problem: Problem) -> tuple[float, float]:
    """Estimate how far the steps may have to go in ‖b‖₁, and the residuals' length there."""
    size, usual = float(np.linalg.norm(problem.y)), _usual_reach(problem)
    if 2 * problem.n_terms >= problem.summary.count or not len(spectrum(problem).values):
        return usual, size
    reach, length, _ = _tuned_ridge(problem)  # which shows how far correlated effects cancel
    return max(1.5 * reach, usual / 4), max(length, 1e-6 * size)


def _orthogonal(problem: Problem) -> tuple[Problem, Floats]:
    """Orthogonalise the independent terms in order. Give that problem, and each term's recipe."""
    fit, root = least_squares(problem), np.sqrt(problem.summary.weight)
    size, ones = len(fit.columns), np.ones(len(fit.columns))
    recipes = np.zeros((size, problem.n_terms))
    recipes[:, fit.columns] = root * fit.inverse.T
    y = np.append(fit.rotated_y, np.linalg.norm(problem.y - problem.x @ fit.coefficients))
    x, terms = root * np.eye(size + 1, size), problem.terms[fit.columns]
    made = replace(problem, terms=terms, scales=ones, x=x, y=y, norms=root * ones, rounding=0.0)
    return made, recipes


class Stagewise(LinearMethod):
    """Many small steps, each on the one coefficient that lowers the RSS most."""

    method: Literal["stagewise"] = "stagewise"
    eps: float | None = Field(
        None, gt=0, le=1e150, description="The step. Without it, it is sized from the data."
    )
    iterations: Tunable[Count] = Field("auto", description="How many steps to take.")
    directions: Literal["terms", "orthogonal"] | None = Field(
        None,
        description="`orthogonal` steps along each term net of the earlier ones. It is the default "
        "only where `eps` and `iterations` are automatic and steps along the terms would stall.",
    )

    tunable = "iterations"
    whole_numbers = True
    every_step = True
    open_ended = True
    settled_options = ("eps",)

    def settled(self, problem: Problem) -> Self:
        if self.eps is not None:
            return self
        sized = self._with_step(self._stepped(problem)[0])
        if self.directions is None and self.asked == "auto" and sized._stalls(problem):
            return self.with_options(directions="orthogonal").settled(problem)
        return sized

    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        method, values, notes = super().prepare(whole)
        if method.directions != self.directions:
            message = (
                "The terms are so nearly dependent that steps along them would stall, so each step "
                "moves one term net of the earlier ones. Send directions=terms for the plain steps."
            )
            notes.append(Note(code="steps_orthogonal", message=message))
        return method, values, notes

    def _stepped(self, problem: Problem) -> tuple[Problem, Floats | None]:
        """Give the problem that the steps are taken in, and the way back if it is another."""
        return _orthogonal(problem) if self.directions == "orthogonal" else (problem, None)

    def _stalls(self, problem: Problem) -> bool:
        """Tell whether the whole walk falls short of ridge by more than chance (Mallows 1973)."""
        count = problem.summary.count
        is_crowded = problem.n_terms > _MOST_TERMS_A_ROW * (count - 1)
        if is_crowded or not (problem.most_rank and problem.y.any()):
            return False
        values = spectrum(problem).values
        if not len(values) or values[0] < _STALLING_CONDITION * values[-1]:
            return False
        left = problem.y - problem.x @ self.solve(problem, self.grid(problem)[-1:])[0]
        of_rss, of_total = _STALLED_SHARES
        _, length, df = _tuned_ridge(problem)
        allowed = length**2 * (1 + of_rss + 2 * df / (count - 1 - df))
        return bool(left @ left > allowed + of_total * (problem.y @ problem.y))

    def _with_step(self, problem: Problem) -> Self:
        """Size the step to go the whole way, finely enough that its own size adds little error."""
        if not (problem.most_rank and problem.y.any()):
            return self.with_options(eps=1.0)
        reach, noise = _reach(problem)
        if self.asked == "auto":
            fine = 0.3 * noise / np.linalg.norm(problem.norms)
            steps = np.clip(reach / fine, *_auto_steps(problem.n_terms))
        else:
            steps = max(np.max(self.asked), 50)
        # Nearly dependent terms put the end out of reach. A longer step would only overshoot.
        eps = min(reach / steps, _usual_reach(problem) / min(steps, _LEAST_STEPS_TO_CROSS))
        return self.with_options(eps=float(np.clip(eps, 1e-300, 1e150)))

    def review(self, whole: Part, path: Path) -> list[Note]:
        """Say so when the steps got nowhere near the fit that ridge finds."""
        problem, rss = self.problem(whole), path.rss[path.chosen]
        total = problem.y @ problem.y
        ran_its_course = self.asked == "auto" or (path.values.max() > 0 and rss >= 0.99 * total)
        if not (ran_its_course and problem.most_rank and total):
            return []
        reachable = _reach(problem)[1] ** 2
        if rss < 2 * reachable + _NOTABLE_SHARE * total:
            return []
        message = (
            f"The steps stalled with {rss / total:.0%} of the target's variation unexplained, "
            f"where ridge leaves {reachable / total:.0%}. The step is too long, or the terms are "
            "nearly dependent. Leave out `eps`, send directions=orthogonal, or use method=ridge."
        )
        return [Note(code="steps_stalled", message=message)]

    def grid(self, problem: Problem) -> Floats:
        problem = self._stepped(problem)[0]
        steps = _reach(problem)[0] / (self.eps or 1) if problem.most_rank else 0.0
        return np.arange(np.clip(steps, *_auto_steps(problem.n_terms)).round() + 1)

    def solve(self, problem: Problem, values: Floats) -> Floats:
        return next(self._solve_each([problem], values))

    def _solve_each(self, problems: Sequence[Problem], values: Floats) -> Iterator[Floats]:
        stepped, ways_back = zip(*map(self._stepped, problems), strict=True)
        walks = self._walk(stepped, int(values.max()))
        for problem, moves, recipes in zip(stepped, walks, ways_back, strict=True):
            positions = self._positions(problem, moves, values)
            yield positions if recipes is None else positions @ recipes

    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[LinearFits]:
        if len(parts[0].names) > _TABLED_TERMS:
            return super().fit_each(parts, values)
        problems = [self.problem(part) for part in parts]
        return list(map(Problem.fits, problems, self._solve_each(problems, values)))

    def _walk(self, problems: Sequence[Problem], steps: int) -> Indices:
        """Choose problems × steps of moves. Move 2j lowers coefficient j, and 2j + 1 raises it."""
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
            gradient = _both_ways(problem.y @ problem.x)
            tie = _TIE * (np.abs(gradient).max(initial=0) + cost.min(initial=np.inf))
            change[:used] = cost - gradient + tie * np.arange(used)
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
        """Compute coefficients as whole numbers of steps times eps, so no rounding builds up."""
        assert self.eps is not None
        marks, where = np.unique(values, return_inverse=True)
        counts = np.zeros((len(marks), problem.n_terms))
        if problem.n_terms:
            first_to_see = np.searchsorted(marks, np.arange(1, len(moves) + 1))
            np.add.at(counts, (first_to_see, moves // 2), 2.0 * (moves % 2) - 1)
        return self.eps * np.cumsum(counts, axis=0, out=counts)[where]

    def operations(self, rows: int, terms: int) -> float:
        steps = _auto_steps(terms)[0] if self.asked == "auto" else float(np.max(self.asked))
        rank = min(rows, terms)
        return (
            steps * (0.6 * MICROSECOND + (400.0 + 2 * rank) * terms)
            + spectrum_operations(rows, terms) / 3
        )


def _both_ways(values: Floats) -> Floats:
    return np.stack([-values, values], axis=-1).reshape(*values.shape[:-1], 2 * values.shape[-1])
