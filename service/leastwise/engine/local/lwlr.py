"""Locally weighted linear regression (Harrington 2012, section 8.2)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self, cast

import numpy as np
from pydantic import Field, PrivateAttr

from leastwise.core.errors import Fix, Note
from leastwise.core.work import MICROSECOND
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part
from leastwise.engine.linalg.problem import Scale
from leastwise.engine.linalg.singular import constant_notes, dropped_notes, require_full_rank
from leastwise.engine.local.bandwidths import AUTO_CANDIDATES, LocalPath
from leastwise.engine.local.fit import HELD_OUT_ROWS, LocalFit
from leastwise.engine.method import Tuned
from leastwise.engine.options import Positive, Tunable
from leastwise.engine.resampling.assignment import leaves_one_row_out
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.tuning.method import TunedMethod
from leastwise.engine.tuning.tune import tune


class Lwlr(TunedMethod):
    """A line fitted afresh around each query. Follows curves; the model keeps the rows."""

    method: Literal["lwlr"] = "lwlr"
    k: Tunable[Positive] = Field("auto", description="The width of the Gaussian kernel.")
    scale: Scale | None = Field(
        None, description="The units of `k`: `none` when `k` is given, `std` when it is `auto`."
    )
    extrapolation: Literal["widen", "fixed"] | None = Field(
        None,
        description="`widen` lets the kernel grow with a query's distance outside the rows. "
        "It is the default when `k` is tuned.",
    )

    # The automatic bandwidths of all the rows, once prepared, for every fold to widen k to.
    _wider: Floats | None = PrivateAttr(None)

    tunable = "k"
    larger_is_simpler = True
    held_out_rows = HELD_OUT_ROWS
    is_local = True
    extras = ("local_coefficients",)
    most_scored_rows = 0
    open_ended = True
    settled_options = ("scale",)

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        if intervals and plan is None and self.transform == "none":
            return self.tune(data)
        return super().fit(data, plan, intervals=intervals)

    def tune(self, data: Dataset) -> Tuned:
        """Fit the target as it stands. At a given k, leverages mostly spare intervals any folds."""
        data = data.in_memory()
        needs_folds = self.needs_cross_validation or self.transform != "none" or data.is_fold
        if not needs_folds and leaves_one_row_out(FoldPlan(folds="loo"), data):
            tuned = tune(self, data, None, intervals=False)
            if held_out := cast(LocalFit, tuned.fit).predictor.held_out():
                return replace(tuned, held_out=held_out)
        return tune(self, data, None)

    def prepare(self, whole: Part) -> tuple[Self, Floats, list[Note]]:
        method = self.with_options(scale=self.scale or ("std" if self.k == "auto" else "none"))
        if self.needs_cross_validation:
            method = method.with_options(extrapolation=self.extrapolation or "widen")
        path = method.fit_each([whole], np.zeros(0))[0]
        values = path.grid() if self.k == "auto" else np.array(self.k, float, ndmin=1)
        if path.widens:
            method._wider = values if self.k == "auto" else path.grid()
        notes = constant_notes(path.overall.problem, whole.names)
        notes += dropped_notes(path.overall, whole.names)
        if self.needs_cross_validation:
            if len(path.overall.columns) == path.overall.problem.most_rank:
                fixes = [Fix("method", "ridge")]
                require_full_rank(path.overall, whole.names, "use ridge or lasso", fixes=fixes)
            message = f"k was chosen by cross-validation, in the units of scale={method.scale}."
            notes.append(Note(code="k_tuned", message=message))
            if whole.summary.count > self.held_out_rows:
                message = f"Each k was scored on a seeded sample of {self.held_out_rows:,} rows."
                notes.append(Note(code="sampled", message=message))
        return method, values, notes

    def fit_each(self, parts: Sequence[Part], values: Floats) -> Sequence[LocalPath]:
        scale = self.scale or "none"
        is_auto, widens = self.k == "auto", self.extrapolation == "widen"
        return [
            LocalPath(part, values, self.intercept, scale, is_auto, widens, self._wider)
            for part in parts
        ]

    def chosen_fit(self, whole: Part, fits: LocalPath, index: int) -> LocalFit:
        return LocalFit(self, fits.only(index))

    def operations(self, rows: int, terms: int) -> float:
        return 1_000 * MICROSECOND + 300.0 * rows * terms

    def operations_with_folds(self, rows: int, terms: int, folds: int) -> float:
        candidates = AUTO_CANDIDATES if self.k == "auto" else np.size(self.k)
        queries = candidates * min(rows, self.held_out_rows) * bool(folds)
        scoring = queries * self.query_operations(rows, terms)
        return super().operations_with_folds(rows, terms, folds) + scoring

    def query_operations(self, rows: int, terms: int) -> float:
        # Along one coordinate, a few nodes stand in for many queries.
        return rows * (30 + (terms + 2.0) ** 2 / 2) / (10 if terms == 1 else 1) + terms**3
