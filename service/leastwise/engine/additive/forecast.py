"""The additive model past the last date of each series.

There, the parts that only follow the time give way to a forecast of what they stood for: the
target, less the effects of the other features. That forecast is again a sum of parts.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.model import AdditiveModel, AdditivePart
from leastwise.engine.additive.predictor import Closed, Continued, SumOfGrids
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import Columns
from leastwise.engine.forecast.history import History, looked_up
from leastwise.engine.forecast.layout import MONTH, Layout, series_codes
from leastwise.engine.forecast.tables import ForecastTables, moved
from leastwise.engine.offset import with_offset
from leastwise.engine.predictor.nodes import Linked, Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import LOGIT
from leastwise.engine.response.response import Response
from leastwise.engine.response.robust import Robust

_CLOCK_CORRELATION = 0.98  # of ranks
_ROWS_COMPARED = 2_000


@dataclass(frozen=True)
class Forecast:
    """The forecast of an additive model's series, and the history that an update continues."""

    model: AdditiveModel
    followers: Indices  # the features that say no more than the date and the series do
    bias: float  # of the model below the target's mean, as it is if it fits a quantile
    history: History
    tables: ForecastTables

    @classmethod
    def of(
        cls,
        model: AdditiveModel,
        layout: Layout,
        followers: Indices,
        data: Dataset,
        earlier: History | None = None,
    ) -> Self | None:
        """Forecast the rows of `data`, after any `earlier` ones. None if none has a date."""
        bias = _bias(model, data) if isinstance(model.family, Robust) else 0.0
        adjust = partial(_adjusted, replace(_lasting(model, layout, followers), constant=bias))
        history = History.of(layout, data, adjust, earlier)
        if not len(history.weights):
            return None
        tables = ForecastTables.of(history, model.response, is_tested=not data.is_fold)
        return cls(model, followers, bias, history, tables)

    def updated(self, model: AdditiveModel, sample: Rows, data: Dataset) -> Self | None:
        """Continue the series through new rows, with the model that has learned from them."""
        history, link = self.history, model.response.link
        lasting = _lasting(model, history.layout, self.followers)
        # The other features' effects have moved, if only by being centred anew.
        change = float(np.mean(lasting.sums(sample.x) - self.lasting.sums(sample.x)))
        adjusted = moved(link, history.adjusted, -change) if change else history.adjusted
        earlier = replace(history, adjusted=adjusted, others=history.others + change)
        return self.of(model, history.layout, self.followers, data, earlier)

    @cached_property
    def lasting(self) -> AdditiveModel:
        return _lasting(self.model, self.history.layout, self.followers)

    @cached_property
    def parts(self) -> AdditiveModel:
        """Each series' level, trend and season, as a model of `coordinates`."""
        tables, (count, period) = self.tables, self.tables.seasons.shape
        axes = [
            Axis(0, np.arange(float(count)), False),
            Axis(1, tables.horizons, True),
            Axis(2, np.arange(float(period)), False),
        ]
        history, link = self.history, self.model.response.link
        usual = np.vecdot(history.weights, history.adjusted) / history.weights.sum(axis=1)
        levels = np.nan_to_num(link.forward(usual) - self.model.constant, neginf=0) * (count > 1)
        trends = tables.trends - self.model.constant - levels[:, None]
        values = {(0,): levels, (0, 1): trends, (0, 2): tables.seasons}
        parts = [AdditivePart(own, np.pad(table, (0, 1)), 0) for own, table in values.items()]
        return replace(self.model, axes=axes, parts=parts[count == 1 : 2 + (period > 1)])

    def coordinates(self, column: Any) -> list[Any]:
        """Compute each row's series, its steps ahead and its phase, from a reader of columns.

        The series is −1 for a row that is not later than all of its series. An export traces this.
        """
        layout, roster = self.history.layout, self.history.roster
        dates, codes = column(layout.column), np.arange(float(len(roster.lasts)))
        series = roster.find([column(j) for j in layout.markers.tolist()], dates)
        last = looked_up(series, codes, np.append(roster.lasts, roster.lasts.max()))
        position = layout.position(dates)
        phase = position - layout.period * np.floor(position / layout.period)
        return [np.where(dates > last, series, -1.0), position - layout.position(last), phase]

    def later(self, x: Floats) -> tuple[Indices, Floats]:
        """Find the rows that are forecast, and their coordinates."""
        if not (x[:, self.history.layout.column] > self._earliest_end).any():
            return np.zeros(0, np.intp), np.zeros((0, 3))
        found = np.array(self.coordinates(x.T.__getitem__)).T
        rows = np.flatnonzero(found[:, 0] >= 0)
        return rows, found[rows]

    @cached_property
    def _earliest_end(self) -> float:
        return float(self.history.roster.lasts.min())

    @cached_property
    def _closed_cells(self) -> Floats:
        """The closed phases of all the series, end to end. Any other feature might open them."""
        features = {self.model.axes[at].feature for part in self.lasting.parts for at in part.axes}
        is_alone = self.history.layout.is_series and features <= set(self.followers.tolist())
        return np.flatnonzero(self.history.closed & is_alone).astype(float)

    def is_closed(self, column: Any) -> Any:
        """Mark the later rows at a phase that has always been 0. An export traces this."""
        (series, _, phase), cells = self.coordinates(column), self._closed_cells
        marks = np.append(np.ones(len(cells)), 0.0)
        return looked_up(series * self.history.layout.period + phase, cells, marks) > 0

    def bounds(self, x: Floats, predictions: Floats, level: float) -> Columns:
        """Compute the interval of each row that is forecast, and NaN for the others."""
        ends, (rows, at) = np.full((2, len(x)), np.nan), self.later(x)
        if len(rows):
            link, means = self.model.response.link, self.model.response.mean(self.parts.sums(at))
            adjusted = self.tables.interval(means, at[:, 0].astype(np.intp), at[:, 1], level)
            may_be_negative = (self.history.adjusted < 0).any() and link.admits(-np.ones(1))
            least, most = -np.inf if may_be_negative else 0.0, link.inverse(np.array(np.inf))
            others = np.nan_to_num(link.forward(predictions[rows]) - link.forward(means))
            ends[:, rows] = moved(link, adjusted.clip(least, most), others + self.bias)
            if len(self._closed_cells):
                ends[:, self.is_closed(x.T.__getitem__)] = 0
        return {"lower": ends[0], "upper": ends[1]}

    def predictor(self, past: SumOfGrids, design: Design) -> Predictor:
        """Return the target's mean at any date, where `past` is the model's own sum."""
        layout, features = self.history.layout, design.names
        kept = {part.axes for part in self.lasting.parts}
        names = [
            n for n, part in zip(past.names, self.model.parts, strict=True) if part.axes in kept
        ]
        date, series = features[layout.column], ":".join(features[j] for j in layout.markers)
        named = {(0,): series, (0, 1): date, (0, 2): f"{layout.cycle}({date})"}
        future = SumOfGrids(self.parts, [named[part.axes] for part in self.parts.parts])
        sums = Continued(
            past, SumOfGrids(self.lasting, names), future, self.later, self.coordinates
        )
        means = Linked(with_offset(sums, design), self.model.response)
        return Closed(means, self.is_closed, named[0, 2]) if len(self._closed_cells) else means

    def record(self) -> Record:
        return {
            "followers": self.followers,
            "bias": self.bias,
            "history": self.history.record(),
            "tables": self.tables.record(),
        }

    @classmethod
    def restore(cls, stored: RecordReader, model: AdditiveModel, n_terms: int) -> Self:
        history = History.restore(stored.part("history"), n_terms)
        tables = ForecastTables.restore(stored.part("tables"), history)
        followers = stored.indices("followers", None, below=n_terms)
        return cls(model, followers, stored.number("bias"), history, tables)


@dataclass(frozen=True)
class Forecaster:
    """The layout of a table's series, which makes the forecast of any model fitted to it."""

    layout: Layout
    followers: Indices
    is_whole: bool  # does the forecast of one series take the place of every part?

    @classmethod
    def of(cls, data: Dataset, family: Family, signs: Collection[int]) -> Self | None:
        """Find it, unless there is no date or a forecast could break a sign or a probability."""
        if not (layout := Layout.of(data)) or layout.column in signs or family.link == LOGIT:
            return None
        x = RowSample.of(data).data.rows.x[:, : data.design.offset]
        followers = np.setdiff1d(_followers(layout, x), list(signs)).astype(np.intp)
        is_plain = len(data.names) == 1 and family == GAUSSIAN
        return cls(layout, followers, is_plain and layout.step >= MONTH and layout.period > 1)

    def __call__(self, model: AdditiveModel, data: Dataset) -> Forecast | None:
        return Forecast.of(model, self.layout, self.followers, data)

    def predictor(self, model: AdditiveModel, data: Dataset) -> Callable[[Floats], Floats]:
        """Give the function with which a fold's model predicts."""
        if not (forecast := self(model, data)):
            return model.predict
        return forecast.predictor(SumOfGrids(model, [""] * len(model.parts)), data.design).predict

    def side_by_side(self, folds: Sequence[tuple[Rows, Rows]]) -> Floats:
        """Predict each fold's test rows from its training rows, where the forecast `is_whole`.

        The folds run as the series of one table, which takes hardly longer than one does.
        """

        def stacked(each: Sequence[Rows]) -> Rows:
            rows, sizes = concatenate(each), [len(own) for own in each]
            return replace(rows, x=np.column_stack([rows.x, np.repeat(range(len(each)), sizes)]))

        training, test = map(stacked, zip(*folds, strict=True))
        layout = replace(self.layout, markers=np.array([1]), borrows=False)
        data = replace(Dataset.of(training, Design(["date", "fold"])), is_fold=True)
        nothing = AdditiveModel(0.0, [], [], Response(), noise=1.0, weight=1.0, weight_unit=1.0)
        return replace(self, layout=layout).predictor(nothing, data)(test.x)


def _followers(layout: Layout, x: Floats) -> Indices:
    """List the date, the features that are constant within each series, and other clocks.

    A clock is a number that only rises or falls with the date, such as a population. Its curve and
    the trend can be huge and cancel, so it is their sum that is forecast.
    """
    is_follower = np.arange(x.shape[1]) == layout.column
    if len(layout.markers):
        series = series_codes(x[:, layout.markers])
        own = x[np.unique(series, return_index=True)[1][series]]
        is_follower |= ((x == own) | np.isnan(x + own)).all(axis=0)
    x = x[:: 1 + len(x) // _ROWS_COMPARED]
    for feature in np.flatnonzero(~is_follower).tolist():
        pairs = x.T[[feature, layout.column]]
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        if pairs.shape[1] > len(x) / 2 and np.ptp(pairs, axis=1).all():
            ranks = [np.sort(values).searchsorted(values) for values in pairs]
            is_follower[feature] = abs(np.corrcoef(ranks)[0, 1]) > _CLOCK_CORRELATION
    return np.flatnonzero(is_follower)


def _lasting(model: AdditiveModel, layout: Layout, followers: Indices) -> AdditiveModel:
    """Keep the parts that hold for later rows too, without the constant."""
    # A season of months is forecast whole. One of days is more than the forecast's cycle can hold.
    forecast = (layout.column, "season" if layout.step >= MONTH and layout.period > 1 else "")
    gives_way = [a.name == forecast or (a.feature in followers and not a.cycle) for a in model.axes]
    parts = [part for part in model.parts if not all(gives_way[axis] for axis in part.axes)]
    return replace(model, constant=0.0, parts=parts)


def _spread_rows(rows: Rows) -> Rows:
    return rows.take(slice(None, None, 1 + len(rows) // _ROWS_COMPARED))


def _bias(model: AdditiveModel, data: Dataset) -> float:
    rows = concatenate(data.map(_spread_rows))
    errors = model.response.link.forward(rows.y) - model.sums_with_offset(rows.x)
    return float(np.average(np.where(np.isfinite(errors), errors, 0), weights=rows.w))


def _adjusted(lasting: AdditiveModel, rows: Rows) -> Floats:
    """Give each row's target without the effects of the lasting parts, and their sum."""
    others, link = lasting.sums_with_offset(rows.x), lasting.response.link
    if not others.any():
        return np.array([rows.y, others])
    return np.array([moved(link, np.where(link.admits(rows.y), rows.y, 0), -others), others])
