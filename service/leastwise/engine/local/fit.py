"""A finished local regression, which keeps its rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.core.errors import LeastwiseError, SingularMatrix
from leastwise.core.work import afford, reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part, check_magnitudes
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary
from leastwise.engine.local import LocalFits
from leastwise.engine.local.bandwidths import Kernels
from leastwise.engine.method import Columns, Fit, Tuned
from leastwise.engine.metrics import has_constant
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Explanation, by_feature
from leastwise.engine.tuning.grid import GridMethod
from leastwise.engine.tuning.tune import tune


@dataclass(frozen=True)
class LocalFit(Fit):
    kind = "local"

    method: GridMethod
    kernels: Kernels  # of one width

    @property
    def kept_rows(self) -> Rows:
        return self.kernels.part.rows()

    @property
    def has_constant(self) -> bool:
        return has_constant(self.kernels.part.summary, intercept=self.method.intercept)

    def _answer(self, x: Floats, *, coefficients: bool) -> LocalFits:
        operations = self.kernels.regression.operations(len(x), float(self.kernels.ks[0]))
        remedy = "Send fewer rows; a fit takes predictions=false."
        afford(operations, f"Local fits at {len(x):,} rows", remedy)
        return self.kernels.answer(x, coefficients=coefficients)

    def predict(self, x: Floats) -> Floats:
        return self._answer(x, coefficients=False).values

    def predict_held_out(self, x: Floats) -> Floats:
        return self.kernels.predict(x)[:, 0]

    def variance(self, x: Floats) -> Floats:
        return self.kernels.variance(x)

    def local_coefficients(self, x: Floats) -> Columns:
        found = self._answer(x, coefficients=True)
        assert found.coefficients is not None
        return {
            "predictions": found.values,
            "local_intercepts": found.coefficients[:, 0].copy(),
            "local_coefficients": found.coefficients[:, 1:].copy(),
        }

    def explain(self, x: Floats) -> Explanation:
        """Each term's pull along the row's own line, from the mean of the training rows.

        That line misses the mean target. The terms share the gap as their slopes differ from the
        global ones, since those are the terms along which the fit bends.
        """
        summary, overall = self.kernels.part.summary, self.kernels.overall
        found, moves = self._answer(x, coefficients=True), x - summary.mean[:-1]
        assert found.coefficients is not None
        straight = moves * overall.problem.fits(overall.coefficients[None]).dense(x.shape[1])
        pulls = moves * found.coefficients[:, 1:]
        pulls = np.where(np.isnan(pulls), straight, pulls)
        bends = np.abs(pulls - straight)
        bends[~bends.any(axis=1)] = 1
        gaps = found.values - summary.mean[-1] - pulls.sum(axis=1)
        pulls += bends * (gaps / bends.sum(axis=1))[:, None]
        return Explanation(float(summary.mean[-1]), by_feature(pulls, self.kernels.part.design))

    def failure(self, message: str) -> LeastwiseError:
        return SingularMatrix(f"{message} {self.kernels.remedy()}; or send unpredictable=null.")

    def finish(self, data: Dataset) -> Self:
        """Hold the rows themselves, and no longer the request's table that they came from."""
        part, rows = self.kernels.part, self.kept_rows
        whole = Part.held(part.summary, Rows(rows.x, rows.y, rows.weights), part.design)
        return replace(self, kernels=replace(self.kernels, part=whole))

    def update(self, data: Dataset) -> Tuned:
        reserve(2 * (self.kept_rows.x.nbytes + data.rows.x.nbytes), "Holding all the rows")
        recoding = data.design.from_parent
        earlier = recoding.rows(self.kept_rows) if recoding else self.kept_rows
        joined = data.like(concatenate([earlier, data.rows]))
        tuned = tune(self.method, joined, None)
        return replace(tuned, fit=tuned.fit.finish(joined))

    def record(self) -> Record:
        rows = self.kept_rows
        return {
            "summary": self.kernels.part.summary.record(),
            "rows": {"x": rows.x, "y": rows.y, "weights": rows.weights},
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Any, design: Design) -> Self:
        stored.require(method.is_local, "kind")
        summary = Summary.restore(stored.part("summary"), len(design.names))
        check_magnitudes(summary, design.names)
        kept, count = stored.part("rows"), summary.count
        rows = Rows(
            kept.floats("x", count, len(design.names)),
            kept.floats("y", count),
            kept.positive("weights", count) if kept.has("weights") else None,
        )
        whole = Part.held(summary, rows, design)
        return cls(method, method.fit_each([whole], np.array([method.asked], float))[0])
