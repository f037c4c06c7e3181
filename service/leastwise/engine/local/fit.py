"""A finished local regression, which keeps its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidRequest, LeastwiseError, SingularMatrix
from leastwise.core.work import afford, reserve
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, Part, check_magnitudes
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary
from leastwise.engine.facets import Columns, LocalLines
from leastwise.engine.local.bandwidths import Kernels
from leastwise.engine.local.regression import LocalFits
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.metrics import has_constant
from leastwise.engine.predictor.explanation import Explanation, by_name
from leastwise.engine.predictor.expression import Inputs
from leastwise.engine.predictor.nodes import Predictor
from leastwise.engine.record import Record, RecordReader


class LocalMethod(Protocol):
    """What the fit needs of its method."""

    @property
    def intercept(self) -> bool: ...

    def tune(self, data: Dataset) -> Tuned: ...


@dataclass(frozen=True)
class LocalLine(Predictor):
    """The value at each row of a line that is fitted around that row."""

    kernels: Kernels

    def solve(self, x: Floats, *, coefficients: bool) -> LocalFits:
        operations = self.kernels.regression.operations(len(x), float(self.kernels.ks[0]))
        remedy = "Send fewer rows; a fit takes predictions=false."
        afford(operations, f"Local fits at {len(x):,} rows", remedy)
        return self.kernels.answer(x, coefficients=coefficients)

    def predict(self, x: Floats) -> Floats:
        return self.solve(x, coefficients=False).values

    def explain(self, x: Floats) -> Explanation:
        """Measure each term's part along the row's own line, from the training rows' mean.

        That line misses the mean target. The terms share the gap as their slopes differ from the
        global ones, since those are the terms along which the fit bends.
        """
        summary, overall = self.kernels.part.summary, self.kernels.overall
        found, moves = self.solve(x, coefficients=True), x - summary.mean[:-1]
        assert found.coefficients is not None
        straight = moves * overall.problem.fits(overall.coefficients[None]).dense(x.shape[1])
        parts = moves * found.coefficients[:, 1:]
        parts = np.where(np.isnan(parts), straight, parts)
        bends = np.abs(parts - straight)
        bends[~bends.any(axis=1)] = 1
        gaps = found.values - summary.mean[-1] - parts.sum(axis=1)
        parts += bends * (gaps / bends.sum(axis=1))[:, None]
        return Explanation(float(summary.mean[-1]), by_name(parts, self._owners))

    def expression(self, inputs: Inputs) -> NoReturn:
        raise InvalidRequest(
            "lwlr fits a line for each row from all its training rows, so it has no SQL and "
            "no ONNX graph. Fit method=additive, which also bends."
        )

    @property
    def _owners(self) -> Sequence[str]:
        return self.kernels.part.design.owners or self.kernels.part.design.names

    @property
    def part_names(self) -> Sequence[str]:
        return list(dict.fromkeys(self._owners))

    @property
    def is_quick(self) -> bool:
        return False


@dataclass(frozen=True)
class LocalFit(LocalLines, Fit):
    kind = "local"

    method: LocalMethod
    kernels: Kernels  # of one width

    @property
    def kept_rows(self) -> Rows:
        return self.kernels.part.rows()

    @property
    def has_constant(self) -> bool:
        return has_constant(self.kernels.part.summary, intercept=self.method.intercept)

    @cached_property
    def predictor(self) -> LocalLine:
        return LocalLine(self.kernels)

    def predict_held_out(self, x: Floats) -> Floats:
        return self.kernels.predict(x)[:, 0]

    def variance(self, x: Floats) -> Floats:
        return self.kernels.variance(x)

    def local_coefficients(self, x: Floats) -> Columns:
        found = self.predictor.solve(x, coefficients=True)
        assert found.coefficients is not None
        return {
            "predictions": found.values,
            "local_intercepts": found.coefficients[:, 0].copy(),
            "local_coefficients": found.coefficients[:, 1:].copy(),
        }

    def failure(self, message: str) -> LeastwiseError:
        return SingularMatrix(
            f"{message} {self.kernels.remedy()}; or send unpredictable=null.",
            fixes=[Fix("unpredictable", "null")],
        )

    def update(self, data: Dataset) -> Tuned:
        reserve(2 * (self.kept_rows.x.nbytes + data.rows.x.nbytes), "Holding all the rows")
        recoding = data.design.from_parent
        earlier = recoding.rows(self.kept_rows) if recoding else self.kept_rows
        return self.method.tune(data.like(concatenate([earlier, data.rows])))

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
