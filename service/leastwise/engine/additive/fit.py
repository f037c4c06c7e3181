"""A finished additive model, as the rest of the service sees it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Note, counted
from leastwise.engine.additive.effects import axis_label, shown_part
from leastwise.engine.additive.forecast import Forecast, Forecaster
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.monotone import signs_of
from leastwise.engine.additive.predictor import SumOfGrids
from leastwise.engine.additive.sufficient import SufficientStatistics
from leastwise.engine.additive.update import updated
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import Columns, Curves, Forecasts, Limited
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.tables import Backtest
from leastwise.engine.method import F, Facet, Fit, Method, Tuned
from leastwise.engine.offset import with_offset
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import Description, Effect, ModelForm, Path
from leastwise.engine.shown import Shown

_IMPORTANCE_ROWS = 5_000


@dataclass(frozen=True)
class AdditiveFit(Curves, Forecasts, Limited, Fit):
    """An additive model with its parts' names and importances, and what an update needs."""

    kind = "additive"

    method: Method
    design: Design
    model: AdditiveModel
    # A fold's fit, which only predicts, has neither of these.
    statistics: SufficientStatistics | None = None
    importances: Floats | None = None  # of each part
    forecast: Forecast | None = None

    def measured(self, rows: Rows) -> Self:
        """Return the fit with the importances that its parts have on these rows."""
        rows = rows.take(sample_positions(len(rows), _IMPORTANCE_ROWS))
        shares, found = rows.w / rows.w.sum(), self.predictor.explain(rows.x).contributions
        contributions = np.reshape([found[name] for name in self.names], (-1, len(rows)))
        unit = np.abs(contributions).max(initial=0) or 1.0
        deviations = (contributions - (contributions @ shares)[:, None]) / unit
        return replace(self, importances=np.sqrt(deviations**2 @ shares) * unit)

    @cached_property
    def names(self) -> list[str]:
        """The name of each part."""
        labels = [axis_label(axis.name, self.design) for axis in self.model.axes]
        return [":".join(labels[axis] for axis in part.axes) for part in self.model.parts]

    @cached_property
    def form(self) -> ModelForm:
        return ModelForm(self.model.transform, self.model.family)

    @cached_property
    def predictor(self) -> Predictor:
        past = SumOfGrids(self.model, self.names)
        if self.forecast:
            return self.forecast.predictor(past, self.design)
        return Linked(with_offset(past, self.design), self.model.response)

    def facet(self, kind: Facet[F]) -> F | None:
        has_series = self.forecast and self.forecast.history.layout.is_series
        return None if kind is Forecasts and not has_series else super().facet(kind)

    @property
    def history(self) -> History:
        assert self.forecast is not None
        return self.forecast.history

    @property
    def backtest(self) -> Backtest:
        assert self.forecast is not None
        return self.forecast.tables.backtest

    def forecast_bounds(self, x: Floats, predictions: Floats, level: float) -> Columns:
        assert self.forecast is not None
        return self.forecast.bounds(x, predictions, level)

    def is_held(self, x: Floats, predictions: Floats) -> Mask:
        response = self.model.response
        return (predictions <= response.floor) | (predictions >= response.ceiling)

    def variance(self, x: Floats) -> Floats:
        return self.model.variance(x)

    def _effects(self) -> dict[int, Effect]:
        """Summarise each part under its position, most important first."""
        assert self.importances is not None
        parts, importances = self.model.parts, self.importances.tolist()
        order = np.argsort(-self.importances, kind="stable").tolist()
        return {
            i: Effect(name=self.names[i], importance=importances[i], df=parts[i].df) for i in order
        }

    def shown(self) -> Shown:
        model = self.model
        parts = [
            shown_part(model, self.design, model.parts[i], effect)
            for i, effect in self._effects().items()
        ]
        return Shown(float(model.response(np.array([model.constant]))[0]), parts)

    def describe(self) -> Description:
        return Description(effects=list(self._effects().values()))

    def update(self, data: Dataset) -> Tuned:
        assert self.statistics is not None
        assert self.importances is not None
        rows = RowSample.of(data).data.rows
        signs = signs_of(self.method, data.design)
        model, statistics = updated(self.model, self.statistics, rows, data, signs)
        fit = AdditiveFit(self.method, data.design, model, statistics).measured(rows)
        assert fit.importances is not None
        old = self.model.weight / model.weight
        earlier = dict(zip(self.names, self.importances * np.sqrt(old), strict=True))
        later = np.sqrt(max(1 - old, 0)) * fit.importances
        blend = np.hypot([earlier.get(name, 0.0) for name in fit.names], later)
        message = (
            f"{counted(data.count, 'row')} joined the earlier ones, which are not kept. The model "
            "keeps its pairs, its transform and how smooth each curve is; a fit on all the rows "
            "would choose them afresh. Metrics and plots are those of the new rows."
        )
        if self.forecast:
            fit = replace(fit, forecast=self.forecast.updated(model, rows, data))
        elif forecaster := Forecaster.of(data, model.family, signs):
            fit = replace(fit, forecast=forecaster(model, data))
        path = Path.unscored(self.method.asked, model.weight * model.weight_unit)
        notes = [Note(code="updated", message=message)]
        return Tuned(self.method, replace(fit, importances=blend), path, notes=notes)

    def record(self) -> Record:
        assert self.statistics is not None
        return {
            "model": self.model.record(),
            "memory": self.statistics.record(),
            "importances": self.importances,
            "forecast": self.forecast and self.forecast.record(),
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        stored.require(not method.expands_terms, "kind")
        model = AdditiveModel.restore(stored.part("model"), design, method.objective)
        statistics = SufficientStatistics.restore(stored.part("memory"), model)
        importances, forecast = stored.floats("importances", len(model.parts)), None
        if stored.has("forecast"):
            width = len(design.without_offset.names)
            forecast = Forecast.restore(stored.part("forecast"), model, width)
        return cls(method, design, model, statistics, importances, forecast)
