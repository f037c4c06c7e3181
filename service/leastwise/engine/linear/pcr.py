"""Principal components regression (Hastie, Tibshirani and Friedman 2009, section 3.5.1)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from leastwise.core.errors import Note
from leastwise.core.work import MICROSECOND
from leastwise.engine.arrays import Floats
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.spectrum import spectrum, spectrum_operations
from leastwise.engine.linear.method import LinearMethod, capped, require_at_most_terms
from leastwise.engine.options import Count, Tunable


class Pcr(LinearMethod):
    """Least squares on the leading principal components of the scaled terms."""

    method: Literal["pcr"] = "pcr"
    components: Tunable[Count] = Field("auto", description="How many components to keep.")

    tunable = "components"
    whole_numbers = True

    def grid(self, problem: Problem) -> Floats:
        rank = len(spectrum(problem).values)
        return np.arange(min(1, rank), rank + 1.0)

    def admit(
        self, problem: Problem, values: Floats, names: Sequence[str]
    ) -> tuple[Floats, list[Note]]:
        require_at_most_terms("components", values, names)
        return capped("components", values, len(spectrum(problem).values))

    def solve(self, problem: Problem, values: Floats) -> Floats:
        found = spectrum(problem)
        kept = np.arange(len(found.values)) < values[:, None]
        return found.along(kept * (found.rotated_y / found.values))

    def operations(self, rows: int, terms: int) -> float:
        return 200 * MICROSECOND + 1.5 * spectrum_operations(rows, terms)
