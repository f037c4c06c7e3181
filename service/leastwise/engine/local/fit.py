"""A finished local regression, which keeps its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidRequest, LeastwiseError, SingularMatrix, listed
from leastwise.core.work import afford, reserve
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.dataset import Dataset, Part, check_magnitudes, sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.summary import Summary
from leastwise.engine.facets import Columns, LocalLines
from leastwise.engine.linalg.problem import INPUT_ROUNDING
from leastwise.engine.linalg.singular import dependent_terms
from leastwise.engine.local.bandwidths import LocalPath
from leastwise.engine.method import Fit, Tuned
from leastwise.engine.metrics import has_constant
from leastwise.engine.predictor.explanation import Explanation, by_name
from leastwise.engine.predictor.expression import Inputs
from leastwise.engine.predictor.nodes import Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import HeldOut, ModelForm

HELD_OUT_ROWS = 1_000
# The share of rows that may lack a leave-one-out error before the rest cease to be typical.
_MOST_UNKNOWN = 0.01


class LocalMethod(Protocol):
    """The part of its method that a fit needs."""

    def tune(self, data: Dataset) -> Tuned: ...


@dataclass(frozen=True)
class LocalLine(Predictor):
    """The value at each row of a line that is fitted around that row, or NaN if it has none."""

    path: LocalPath  # of one bandwidth

    def predict(self, x: Floats) -> Floats:
        values = self._evaluated(self._values, x)
        return np.where(self._breaks_dependencies(x), np.nan, values)

    def lines(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Compute each row's value, its line's intercept, and rows × terms of coefficients."""
        lines = self._evaluated(self.path.regression.lines, x)
        values = np.where(self._breaks_dependencies(x), np.nan, lines[:, 0])
        return values, lines[:, 1].copy(), lines[:, 2:].copy()

    def _evaluated(self, evaluate: Callable[[Floats, float], Floats], x: Floats) -> Floats:
        operations = self.path.regression.operations(len(x), self.path.ks[0])
        remedy = "Send fewer rows; a fit takes predictions=false."
        afford(operations, f"Local fits at {len(x):,} rows", remedy)
        return self.path.widened(evaluate, x)

    def _values(self, x: Floats, k: float) -> Floats:
        """Compute the fitted values. Those of the training rows start from `_left_out`."""
        regression, own = self.path.regression, self.path.part.rows().x
        # Along one coordinate, a pass over all the rows costs hardly more than the sample's.
        if len(x) < min(len(own), HELD_OUT_ROWS) or np.count_nonzero(self.path.metric) < 2:
            return regression.values(x, k)
        values = np.full(len(x), np.nan)
        if np.array_equal(x, own):
            values[self._sample] = self._left_out[0]
        elif np.array_equal(x, own[self._sample]):
            values[:] = self._left_out[0]
        rest = np.flatnonzero(np.isnan(values))
        values[rest] = regression.values(x[rest], k)
        return values

    @cached_property
    def _sample(self) -> Indices:
        return sample_positions(self.path.part.summary.count, HELD_OUT_ROWS)

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats, Floats]:
        regression, k = self.path.regression, self.path.ks[0]
        operations = regression.operations(len(self._sample), k)
        afford(operations, "Holding rows out", "Use fewer rows or terms.")
        return regression.leave_one_out(self._sample, k)

    def held_out(self) -> HeldOut | None:
        """Leave out each of a sample of the rows in turn, unless the kernel is too narrow."""
        _, predictions, variances = self._left_out
        if not np.isnan(predictions).mean() <= _MOST_UNKNOWN:
            return None
        return HeldOut(self.path.part.rows().take(self._sample), predictions, variances)

    def _breaks_dependencies(self, x: Floats) -> Mask:
        """Mark the rows in which terms that were dependent in training are not."""
        overall, part = self.path.overall, self.path.part
        if overall.full_rank:
            return np.zeros(len(x), bool)
        problem, kept = overall.problem, overall.columns
        others, recipes = overall.dependencies()
        gap = problem.centre(x, others) - problem.centre(x, kept) @ recipes
        typical = part.summary.raw_norms[problem.terms] / np.sqrt(part.rows().w.min())
        sizes = (np.abs(x[:, problem.terms]) + typical) / problem.scales
        rounding = 64 * INPUT_ROUNDING * (sizes[:, others] + sizes[:, kept] @ np.abs(recipes))
        return np.any(np.abs(gap) > rounding, axis=1)

    def explain(self, x: Floats) -> Explanation:
        """Measure each term's part along the row's own line, from the training rows' mean.

        That line misses the mean target. The terms share the gap as their slopes differ from the
        global ones, since those are the terms along which the fit bends.
        """
        part, overall = self.path.part, self.path.overall
        mean = part.summary.mean
        (values, _, coefficients), moves = self.lines(x), x - mean[:-1]
        straight = moves * overall.problem.fits(overall.coefficients[None]).dense(x.shape[1])
        parts = np.where(np.isnan(coefficients), straight, moves * coefficients)
        bends = np.abs(parts - straight)
        bends[~bends.any(axis=1)] = 1
        gaps = values - mean[-1] - parts.sum(axis=1)
        parts += bends * (gaps / bends.sum(axis=1))[:, None]
        return Explanation(float(mean[-1]), by_name(parts, part.design.owners or part.names))

    def expression(self, inputs: Inputs) -> NoReturn:
        raise InvalidRequest(
            "lwlr fits a line for each row from all its training rows, so it has no SQL and "
            "no ONNX graph. Fit method=additive, which also bends."
        )

    @property
    def is_quick(self) -> bool:
        return False


@dataclass(frozen=True)
class LocalFit(LocalLines, Fit):
    """The training rows, and the bandwidth at which lines are fitted to them."""

    kind = "local"

    method: LocalMethod
    path: LocalPath  # of one bandwidth

    @property
    def kept_rows(self) -> Rows:
        return self.path.part.rows()

    @cached_property
    def form(self) -> ModelForm:
        summary = self.path.part.summary
        return ModelForm(has_constant=has_constant(summary, intercept=self.path.intercept))

    @cached_property
    def predictor(self) -> LocalLine:
        return LocalLine(self.path)

    def predict_held_out(self, x: Floats) -> Floats:
        return self.path.predict(x)[:, 0]

    def variance(self, x: Floats) -> Floats:
        return self.path.variance(x)

    def local_coefficients(self, x: Floats) -> Columns:
        names = "predictions", "local_intercepts", "local_coefficients"
        return dict(zip(names, self.predictor.lines(x), strict=True))

    def failure(self, message: str) -> LeastwiseError:
        advice = "The training rows near it do not pin down a local fit. Fit with a larger k"
        if not self.path.overall.full_rank:
            names = listed([self.path.part.names[j] for j in dependent_terms(self.path.overall)])
            advice += f" or, if it breaks the dependency of {names} in them, with fewer terms"
        return SingularMatrix(
            f"{message} {advice}; or send unpredictable=null.", fixes=[Fix("unpredictable", "null")]
        )

    def update(self, data: Dataset) -> Tuned:
        reserve(2 * (self.kept_rows.x.nbytes + data.rows.x.nbytes), "Holding all the rows")
        recoding = data.design.from_parent
        earlier = recoding.rows(self.kept_rows) if recoding else self.kept_rows
        return self.method.tune(data.like(concatenate([earlier, data.rows])))

    def record(self) -> Record:
        rows = self.kept_rows
        return {
            "summary": self.path.part.summary.record(),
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
