"""The kernels that are fitted to a table's folds, beside the additive models of the same folds.

A small kernel on the first folds is the probe. It shows whether the distance is better learned on
the target or on the residuals, and whether more centres are worth their cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.data.sample import RowSample
from leastwise.engine.forecast.layout import Layout
from leastwise.engine.kernel.embedding import first_inputs
from leastwise.engine.kernel.matern import KernelFactor
from leastwise.engine.kernel.metric import Metric, learn_metric
from leastwise.engine.kernel.mixing import HeldOutEstimates, Mixing, nearness
from leastwise.engine.kernel.regression import MOST_CENTRES, KernelRidge, WeightedPoints, factorised
from leastwise.engine.resampling.copies import without_copies
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.response import Response

_PROBED_ROWS = 250
_SIZES = (1_500, 3_500, 7_000)  # of a fold's kernel, which leave room for the fold's own rows
# Each is a share of the squared error: at which the residuals are not tried, a gain that earns more
# centres, and one that earns the other folds.
_LARGE_GAIN, _WORTH_GROWING, _PROMISING = 0.15, 0.01, 0.015
_DIRECTS = (0.0, 0.25, 0.5, 0.75, 1.0)  # the values to try for `Mixing.direct`
_PARTS = 5  # of the held-out rows, each mixed by the weights that the others give


class _Setting(NamedTuple):
    """The two choices that the probe makes."""

    on_residuals: bool  # whether the distance is learned on the residuals, or else on the target
    centres: int  # the most that a fold's kernel has


@dataclass(frozen=True)
class _Solution:
    """A kernel with the work behind it, which more rows can build on."""

    kernel: KernelRidge
    factor: KernelFactor
    rows: Rows
    groups: Indices  # each row's cell


class KernelTrial:
    """The kernels of one table. No fold's inputs, distance or centres have seen its test rows."""

    def __init__(
        self,
        sample: RowSample,
        splits: Splits,
        models: Sequence[AdditiveModel],
        held_out: Floats,
        *,
        is_blend: bool,
    ) -> None:
        """Take each tested fold's additive model, and their predictions for the tested rows."""
        self._data, self._splits, self._is_blend = sample.data, splits, is_blend
        self._models = dict(zip(splits.tests, models, strict=True))
        self._held_out = np.empty(sample.data.count)  # the additive model's predictions
        self._held_out[splits.tested] = held_out
        self._is_series = bool((layout := Layout.of(sample.data)) and layout.is_series)
        self._in_time = splits.ahead is not None
        # A kernel knows no trend, so in a forecast it may only correct the additive model.
        self._directs = (0.0,) if self._in_time else _DIRECTS if is_blend else (1.0,)
        self._base = Mixing(Response.plain(models[0].transform), *sample.extremes.tolist())
        self.weight_unit = float(without_copies(sample.data).w.mean())
        self._metrics: dict[tuple[int, bool], Metric] = {}
        self._found: dict[tuple[int, _Setting], tuple[_Solution, HeldOutEstimates]] = {}

    def _rows(self, data: Dataset) -> Rows:
        """Give the distinct rows, with weights that average about 1."""
        rows = without_copies(data)
        return replace(rows, weights=rows.w / self.weight_unit)

    def _metric(self, rows: Rows, model: AdditiveModel, on_residuals: bool) -> Metric:
        targets = self._base.columns(rows.y, model.predict(rows.x))[:, int(on_residuals)]
        inputs = first_inputs(
            rows.x, self._data.design, model, in_time=self._in_time, is_series=self._is_series
        )
        return learn_metric(inputs, replace(rows, y=targets))

    def _cells(self, rows: Rows, model: AdditiveModel, metric: Metric) -> WeightedPoints:
        targets = self._base.columns(rows.y, model.predict(rows.x))
        return WeightedPoints(metric.embedding.points(rows.x), rows.w, targets)

    def _solution(self, rows: Rows, model: AdditiveModel, metric: Metric, size: int) -> _Solution:
        cells = self._cells(rows, model, metric)
        groups = cells.grouping(size)
        metric, cells, factor = factorised(metric, cells.averaged(groups))
        return _Solution(KernelRidge.solved(metric, cells, factor), factor, rows, groups)

    def _tested(self, fold: int, setting: _Setting) -> HeldOutEstimates:
        """Fit a fold's kernel, once for each setting, and estimate the fold's test rows."""
        if (fold, setting) not in self._found:
            rows, model = self._rows(self._splits.training(self._data, fold)), self._models[fold]
            if (key := (fold, setting.on_residuals)) not in self._metrics:
                self._metrics[key] = self._metric(rows, model, setting.on_residuals)
            solution = self._solution(rows, model, self._metrics[key], setting.centres)
            if len(self._models) > 1:  # only a single fold's factor is used again
                solution = replace(solution, factor=replace(solution.factor, bands=()))
            test = self._data.rows.take(tested := self._splits.tests[fold])
            values, distance = solution.kernel.at(test.x)
            near = nearness(distance, solution.kernel.radius)
            estimates = HeldOutEstimates(self._held_out[tested], values, near, test.y, test.w)
            self._found[fold, setting] = solution, estimates
        return self._found[fold, setting][1]

    def _estimates(self, folds: Sequence[int], setting: _Setting) -> HeldOutEstimates:
        # A large factor uses the cores itself, and only one at a time has its memory.
        if min(setting.centres, self._data.count) > _SIZES[0]:
            return HeldOutEstimates.joined([self._tested(fold, setting) for fold in folds])
        return HeldOutEstimates.joined(parallel(lambda fold: self._tested(fold, setting), folds))

    def _best_mixing(self, rows: HeldOutEstimates) -> Mixing:
        tried = (self._base.stacked(rows, own, is_weighed=self._is_blend) for own in self._directs)
        return min(tried, key=lambda mixing: rows.loss(mixing.predict(rows)))

    def _probed_loss(self, setting: _Setting) -> float:
        """Measure a setting on the first folds, as a share of the additive model's error."""
        counts = np.cumsum([len(test) for test in self._splits.tests.values()])
        rows = self._estimates(list(self._models)[: counts.searchsorted(_PROBED_ROWS) + 1], setting)
        return rows.loss(self._best_mixing(rows).predict(rows))

    @cached_property
    def _probe(self) -> tuple[_Setting, float]:
        """The chosen setting, and its loss."""
        # A table that the second size holds whole is not worth a smaller probe.
        first, *larger = _SIZES[1:] if self._data.count <= _SIZES[1] else _SIZES
        setting, rival = _Setting(self._in_time, first), _Setting(True, first)
        loss = self._probed_loss(setting)
        may_switch = len(self._directs) > 1 and loss > 1 - _LARGE_GAIN
        if may_switch and (other := self._probed_loss(rival)) < loss:
            setting, loss = rival, other
        before = 1.0 if self._is_blend else np.inf
        for centres in larger:
            if setting.centres >= self._data.count or loss > (1 - _WORTH_GROWING) * before:
                break
            setting = setting._replace(centres=centres)
            before, loss = loss, self._probed_loss(setting)
        return setting, loss

    @property
    def is_promising(self) -> bool:
        return self._probe[1] < 1 - _PROMISING

    @cached_property
    def estimates(self) -> HeldOutEstimates:
        return self._estimates(list(self._models), self._probe[0])

    @cached_property
    def mixing(self) -> Mixing:
        return self._best_mixing(self.estimates)

    @cached_property
    def predictions(self) -> Floats:
        """The prediction for each tested row, by weights that were chosen without it."""
        rows, count = self.estimates, len(self.estimates.y)
        predictions, parts = rows.additive.copy(), np.arange(count) * _PARTS // count
        for part in np.unique(parts) if count > 1 else ():
            inside, outside = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
            predictions[inside] = self._best_mixing(rows.take(outside)).predict(rows.take(inside))
        return predictions

    def whole(self, model: AdditiveModel) -> KernelRidge:
        """Fit all the rows, beside their additive model.

        Where one fold was tested, its distance is kept and its factor grows by the tested rows.
        """
        setting = self._probe[0]
        room = MOST_CENTRES * setting.centres // _SIZES[-1]
        if len(self._models) > 1 or self._in_time:
            rows = self._rows(self._data)
            metric = self._metric(rows, model, setting.on_residuals)
            return self._solution(rows, model, metric, room).kernel
        ((fold, test),) = self._splits.tests.items()
        earlier = self._found[fold, setting][0]
        more = self._rows(self._data.like(self._data.rows.take(test)))
        metric = earlier.kernel.metric
        count = len(earlier.factor.centres)
        groups = count + self._cells(more, model, metric).grouping(room - count)
        cells = self._cells(concatenate([earlier.rows, more]), model, metric)
        cells = cells.averaged(np.append(earlier.groups, groups))
        return KernelRidge.solved(*factorised(metric, cells, earlier.factor))
