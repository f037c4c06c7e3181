"""The decision to forecast a table, which all the models that are fitted to it share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.engine.additive.forecast import Forecast
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.predictor import SumOfGrids
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.sample import RowSample
from leastwise.engine.forecast.layout import MONTH, Layout, series_codes
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import LOGIT
from leastwise.engine.response.response import Response

_CLOCK_CORRELATION = 0.98  # of ranks
_ROWS_COMPARED = 2_000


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
