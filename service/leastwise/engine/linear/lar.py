"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani 2004)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linear.method import LinearMethod, capped
from leastwise.engine.linear.solvers.homotopy import Knot, homotopy_operations, interpolate, knots
from leastwise.engine.options import Count, Tunable


class Lar(LinearMethod):
    """Terms join one at a time, each when it is as correlated with the residuals as those in."""

    method: Literal["lar"] = "lar"
    steps: Tunable[Count] = Field("auto", description="How many steps to take.")
    variant: Literal["lar", "lasso"] = Field(
        "lar", description="`lasso` adds a step that drops a term whose coefficient reaches 0."
    )

    tunable = "steps"
    whole_numbers = True
    every_step = True
    parallel_from = 200_000

    def _path(self, problem: Problem, steps: float | None = None) -> list[Knot]:
        """Follow the path once, however often the grid, the checks and the solution ask."""
        key = f"{self.variant} path"
        if key not in problem.factorised:
            # The walk gets a copy, since a cycle would hold the problem until a collection.
            problem.factorised[key] = [], knots(replace(problem), drops=self.variant == "lasso")
        known, rest = problem.factorised[key]
        known += islice(rest, None if steps is None else max(int(steps) + 1 - len(known), 0))
        return known[: None if steps is None else int(steps) + 1]

    def grid(self, problem: Problem) -> Floats:
        return np.arange(float(len(self._path(problem))))

    def admit(
        self, problem: Problem, values: Floats, names: Sequence[str]
    ) -> tuple[Floats, list[Note]]:
        return capped("steps", values, len(self._path(problem, values.max())) - 1)

    def solve(self, problem: Problem, values: Floats) -> Floats:
        path = self._path(problem, values.max())
        return interpolate(path, np.arange(float(len(path))), values, problem.n_terms)

    def operations(self, rows: int, terms: int) -> float:
        return homotopy_operations(rows, terms)
