"""A finished blend: an additive model, and one more part for what acts together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Note
from leastwise.core.work import borrowed
from leastwise.engine.additive.fit import AdditiveFit
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import Curves, Limited
from leastwise.engine.kernel.mixing import COLUMNS, Mixing, nearness
from leastwise.engine.kernel.regression import MOST_CENTRES, KernelRidge, WeightedPoints
from leastwise.engine.method import F, Facet, Fit, Method, Tuned
from leastwise.engine.predictor.explanation import Explanation
from leastwise.engine.predictor.expression import Centres, Inputs, Operand, OverCentres, trace
from leastwise.engine.predictor.nodes import Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description, Effect, ModelForm
from leastwise.engine.shown import Shown, ShownTogether

TOGETHER = "(together)"
_MEASURED_ROWS, _SHUFFLED_ROWS, _SHUFFLED_FEATURES = 1_000, 200, 12


def working_bytes(rows: int) -> float:
    """Estimate the memory of fitting a kernel, which is mostly its factor's."""
    centres = min(rows, MOST_CENTRES)
    return 2.5 * centres**2 + 6_000.0 * centres + 3_000.0 * rows


@dataclass(frozen=True)
class Blended(Predictor):
    """The additive model's prediction, and the kernel's change to it."""

    additive: Predictor
    kernel: KernelRidge
    mixing: Mixing

    def change(self, x: Floats, additive: Floats) -> Floats:
        values, distance = self.kernel.at(x)
        near = nearness(distance, self.kernel.radius)
        return self.mixing.change(additive, values @ self.mixing.shares, near)

    def predict(self, x: Floats) -> Floats:
        additive = self.additive.predict(x)
        return additive + self.change(x, additive)

    def explain(self, x: Floats) -> Explanation:
        together = self.change(x, self.additive.predict(x))
        return self.additive.explain(x) + Explanation(0.0, {TOGETHER: together})

    def expression(self, inputs: Inputs) -> Operand:
        kernel, shares, additive = self.kernel, self.mixing.shares, self.additive.expression(inputs)
        point, weights = kernel.metric.embedding.expression(inputs), kernel.coefficients @ shares
        centres = Centres(point, kernel.cells.points, weights, kernel.metric.polynomial)
        value = OverCentres(centres, "sum") + kernel.means @ shares
        near = trace(nearness, OverCentres(centres, "nearest"), kernel.radius)
        return additive + trace(self.mixing.change, additive, value, near)

    @property
    def is_quick(self) -> bool:
        return self.additive.is_quick


@dataclass(frozen=True)
class BlendFit(Curves, Limited, Fit):
    """An additive model with a kernel, and the size of what the kernel adds."""

    kind = "blend"

    method: Method
    additive: AdditiveFit
    kernel: KernelRidge
    mixing: Mixing
    weight_unit: float  # the weight that counts as 1 in the kernel's cells
    # The variance that a row gains where only the additive model is left, as `Fit.variance`.
    far_variance: float
    importance: float = 0.0
    relevance: Floats | None = None  # of each feature. A fold's fit has none

    @cached_property
    def predictor(self) -> Blended:
        return Blended(self.additive.predictor, self.kernel, self.mixing)

    @cached_property
    def form(self) -> ModelForm:
        return self.additive.form

    def facet(self, kind: Facet[F]) -> F | None:
        return super().facet(kind) or self.additive.facet(kind)

    def is_held(self, x: Floats, predictions: Floats) -> Mask | None:
        held = self.additive.is_held(x, predictions)
        return held & (predictions == self.additive.predict(x)) if held.any() else None

    def variance(self, x: Floats) -> Floats:
        near = nearness(self.kernel.at(x)[1], self.kernel.radius)
        return self.widened(self.additive.variance(x), near)

    def widened(self, variance: Floats, near: Floats) -> Floats:
        """Turn the additive model's variances into the blend's, whose noise is smaller."""
        return variance + (1 - near) * self.far_variance * (1 + self.weight_unit * variance)

    def _together(self, x: Floats) -> Floats:
        """Compute the kernel's part on the scale on which the additive model's parts add up."""
        additive, forward = self.additive.predict(x), self.form.link.forward
        return forward(additive + self.predictor.change(x, additive)) - forward(additive)

    def measured(self, rows: Rows) -> Self:
        """Measure the kernel's part, and how it changes when each feature is shuffled."""
        rows = rows.take(sample_positions(len(rows), _MEASURED_ROWS))
        part, shares = self._together(rows.x), rows.w / rows.w.sum()
        unit = np.abs(part).max() or 1.0
        importance = unit * np.sqrt(shares @ ((part - shares @ part) / unit) ** 2)
        embedding, random = self.kernel.metric.embedding, np.random.default_rng(0)
        sizes = embedding.read(rows.x).var(axis=0) * (embedding.projection**2).sum(axis=1)
        sizes = np.bincount([own.axis.feature for own in embedding.inputs], sizes)
        some, relevance = sample_positions(len(rows), _SHUFFLED_ROWS), np.zeros(rows.x.shape[1])
        for feature in np.argsort(-sizes)[: min(_SHUFFLED_FEATURES, np.count_nonzero(sizes))]:
            x = rows.x[some]
            x[:, feature] = random.permutation(x[:, feature])
            relevance[feature] = np.mean(((self._together(x) - part[some]) / unit) ** 2)
        relevance /= relevance.sum() or 1.0
        return replace(self, importance=float(importance), relevance=relevance)

    @property
    def _effect(self) -> Effect:
        df = self.mixing.weight * self.kernel.df
        return Effect(name=TOGETHER, importance=self.importance, df=df)

    def shown(self) -> Shown:
        assert self.relevance is not None
        shown, names = self.additive.shown(), self.additive.design.names
        total = np.hypot.reduce([self.importance, *(own.summary.importance for own in shown.parts)])
        order = np.argsort(-self.relevance, kind="stable")[: np.count_nonzero(self.relevance)]
        share, features = float(self.importance / (total or 1)) ** 2, [names[j] for j in order]
        together = ShownTogether(self._effect, share, features, self.relevance[order])
        return replace(shown, together=together)

    def describe(self) -> Description:
        own = self.additive.describe()
        effects = sorted([*(own.effects or ()), self._effect], key=lambda one: -one.importance)
        message = (
            f"The model keeps {len(self.kernel.coefficients):,} centres, each a training row or "
            "the mean of a few, rescaled. Rows can be recovered from it and from its exports. "
            "method=additive needs no centres."
        )
        notes = [*own.notes, Note(code="rows_kept", message=message)]
        return replace(own, effects=effects, notes=notes)

    def update(self, data: Dataset) -> Tuned:
        """Update the additive model, and add the rows to the kernel's cells."""
        assert self.relevance is not None
        tuned, rows = self.additive.update(data), RowSample.of(data).data.rows
        additive, metric = tuned.fit, self.kernel.metric
        assert isinstance(additive, AdditiveFit)
        embedding = metric.embedding.moved(self.additive.design, data.design)
        kernel = replace(self.kernel, metric=replace(metric, embedding=embedding))
        is_admitted = self.mixing.link.admits(rows.y) & self.form.link.admits(rows.y)
        least = float(rows.y.min(where=is_admitted, initial=self.mixing.least))
        mixing = replace(self.mixing, least=least, most=float(rows.y.max(initial=self.mixing.most)))
        known = rows.take(np.flatnonzero(~embedding.has_new_level(rows.x)))
        targets = mixing.columns(known.y, additive.predict(known.x))
        more = WeightedPoints(embedding.points(known.x), known.w / self.weight_unit, targets)
        with borrowed(working_bytes(len(kernel.coefficients) + len(known)), "The update"):
            kernel = kernel.with_cells(more)
        by_name = dict(zip(self.additive.design.names, self.relevance, strict=True))
        relevance = np.array([by_name.get(name, 0.0) for name in data.names])
        fit = replace(self, additive=additive, kernel=kernel, mixing=mixing, relevance=relevance)
        return replace(tuned, method=self.method, fit=fit)

    def record(self) -> Record:
        parts = {key: getattr(self, key).record() for key in ("additive", "kernel", "mixing")}
        keys = "weight_unit", "far_variance", "importance", "relevance"
        return parts | {key: getattr(self, key) for key in keys}

    @classmethod
    def restore(cls, stored: RecordReader, method: Any, design: Design) -> Self:
        stored.require(hasattr(method, "additive"), "kind")
        return cls(
            method,
            AdditiveFit.restore(stored.part("additive"), method.additive, design),
            KernelRidge.restore(stored.part("kernel"), design, COLUMNS),
            Mixing.restore(stored.part("mixing")),
            stored.number("weight_unit", 1e-300),
            stored.number("far_variance", 0),
            stored.number("importance", 0),
            stored.floats("relevance", len(design.names)),
        )
