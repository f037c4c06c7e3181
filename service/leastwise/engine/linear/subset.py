"""Least squares on a subset of the terms (Miller 2002)."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field

from leastwise.core.errors import Fix, InvalidRequest, LimitExceeded, Note
from leastwise.core.work import MICROSECOND
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Part
from leastwise.engine.linalg.problem import Problem, rounding_rss
from leastwise.engine.linalg.rank import least_squares
from leastwise.engine.linear.method import LinearMethod, capped, require_at_most_terms, rows_at
from leastwise.engine.linear.solvers import subsets
from leastwise.engine.options import Count, Tunable

MOST_TERMS_FOR_BEST = 40


def _default_search(rows: int, terms: int) -> Literal["best", "forward"]:
    """Search exactly where that is quick. With few rows, the bounds prune little."""
    return "best" if terms <= (20 if rows > 2 * terms else 12) else "forward"


class Subset(LinearMethod):
    """Keeps a few terms and does not shrink them. Gives the shortest formula."""

    method: Literal["subset"] = "subset"
    size: Tunable[Count] = Field("auto", description="How many terms to keep.")
    search: Literal["best", "forward", "backward"] | None = Field(
        None, description="`best` is exact, and the default up to 20 terms; past that, `forward`."
    )
    criterion: Literal["cv", "aic", "bic"] = Field("cv", description="What chooses the size.")

    tunable = "size"
    whole_numbers = True
    settled_options = ("search",)
    parallel_from = 200_000

    @property
    def needs_cross_validation(self) -> bool:
        return self.criterion == "cv" and super().needs_cross_validation

    def settled(self, problem: Problem) -> Self:
        rows, terms = problem.summary.count, problem.n_terms
        if self.search == "best" and terms > MOST_TERMS_FOR_BEST:
            raise LimitExceeded(
                f"search=best takes at most {MOST_TERMS_FOR_BEST} terms, and there are {terms:,}. "
                "Use search=forward.",
                fixes=[Fix("search", "forward")],
            )
        if self.search == "backward" and terms + self.intercept > rows:
            raise InvalidRequest(
                "search=backward starts from all the terms, so it needs more rows than terms. "
                "Use search=forward.",
                fixes=[Fix("search", "forward")],
            )
        return self.with_options(search=self.search or _default_search(rows, terms))

    def grid(self, problem: Problem) -> Floats:
        rank, spare = len(least_squares(problem).columns), problem.summary.count - self.intercept
        # Near one term a row, every subset fits exactly, and AIC and BIC fall without bound.
        return np.arange((rank if rank < spare else (spare + 1) // 2) + 1.0)

    def admit(
        self, problem: Problem, values: Floats, names: Sequence[str]
    ) -> tuple[Floats, list[Note]]:
        require_at_most_terms("size", values, names)
        # Whether a term counts depends only on earlier ones, so the first few may settle it.
        most = int(values.max())
        if most < problem.n_terms and len(least_squares(problem, np.arange(most)).columns) == most:
            return values, []
        return capped("size", values, len(least_squares(problem).columns))

    def solve(self, problem: Problem, values: Floats) -> Floats:
        if self.search == "forward":
            return rows_at(subsets.forward(problem, int(values.max())), values)
        if self.search == "backward":
            return rows_at(subsets.backward(problem), values)
        winners = subsets.best(problem, np.minimum(values, problem.most_rank).astype(np.intp))
        return np.array([least_squares(problem, columns).coefficients for columns in winners])

    def gains_from_threads(self, part: Part) -> bool:
        return (self.search == "best" and len(part.names) > 24) or super().gains_from_threads(part)

    def scores(self, whole: Part, values: Floats, rss: Floats) -> Floats:
        rss = np.maximum(rss, max(rounding_rss(whole.summary), 1e-300))
        return self.information(whole.summary.count, values, rss)

    def information(self, count: Floats | int, sizes: Floats, rss: Floats) -> Floats:
        """Compute Akaike's (1974) or Schwarz's (1978) criterion, up to a constant."""
        return count * np.log(rss) + (2 if self.criterion == "aic" else np.log(count)) * sizes

    def operations(self, rows: int, terms: int) -> float:
        rank = min(rows, terms)
        greedy = (rank + 5) * (40 * MICROSECOND + 16.0 * rank * terms)
        if (self.search or _default_search(rows, terms)) != "best":
            return greedy
        return float(5 * greedy + 10 * MICROSECOND * 1.33 ** min(terms, MOST_TERMS_FOR_BEST))
