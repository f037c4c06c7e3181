"""From a table of any size to an additive model, and to its errors on held-out rows.

A small table is searched whole, and again for each fold. A large one is searched once, on a sample
less one fold. That fold measures the error, and then joins the cross-products with all other rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.memory import Memory
from leastwise.engine.additive.model import SumOfParts
from leastwise.engine.additive.parts import Tables, finished_parts, tables_of, weights_at_slots
from leastwise.engine.additive.search import Search, Wishes
from leastwise.engine.additive.system import System
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.resampling.copies import originals
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import ONE_FOLD_FROM, Splits


@dataclass(frozen=True)
class Solved:
    """A search's choices, with the cross-products of some rows."""

    search: Search
    system: System
    rows: Rows  # those rows, or a sample of them

    def _smoothed(self, smoothing: float) -> System:
        return self.system if smoothing == 1 else replace(self.system, smoothing=smoothing)

    def model(self, smoothing: float = 1.0) -> SumOfParts:
        return self._finished(self._smoothed(smoothing))[0]

    def with_memory(self, smoothing: float) -> tuple[SumOfParts, Memory]:
        system = self._smoothed(smoothing)
        model, bases = self._finished(system)
        return model, Memory.of(system, bases)

    def _finished(self, system: System) -> tuple[SumOfParts, list[Basis]]:
        targets, weight = self.search.targets, system.posterior.weight
        scale = float(targets.scales[system.target])
        constant, found = tables_of(system, scale)
        # A feature that has no effect is still shown, as a flat one.
        tables: Tables = {
            (b,): np.zeros(b.axis.slots) for b in self.search.bases if not b.axis.cycle
        }
        tables |= found
        bases = list(dict.fromkeys(basis for own in tables for basis in own))
        weights = weights_at_slots(bases, self.rows.x, self.rows.w * weight / self.rows.w.sum())
        shift, parts = finished_parts(system, scale, tables, bases, weights, self.rows.x)
        model = SumOfParts(
            float(targets.centres[system.target]) + constant + shift,
            [basis.axis for basis in bases],
            parts,
            self.search.response,
            noise=max(float(np.sqrt(system.noise)) * scale, 1e-300),
            weight=weight,
            weight_unit=targets.weight_unit,
        )
        return model, bases


def searched(data: Dataset, wishes: Wishes) -> Solved:
    """On rows in memory."""
    search = Search(data, wishes)
    return Solved(search, search.system, search.rows)


@dataclass(frozen=True)
class FoldPredictions:
    """Held-out predictions, as tested rows × values of smoothing, and their fits' variances."""

    predictions: Floats
    variance: Floats


class Fitting:
    """One table and one set of wishes. What the error and the final model share is done once."""

    def __init__(self, data: Dataset, wishes: Wishes, *, in_time: bool) -> None:
        # A copy, since `data` keeps this, and a cycle would hold the rows until a collection.
        self._data, self._wishes, self._sample = replace(data), wishes, RowSample.of(data).data
        self._is_sampled = self._sample.count < data.count
        self._trials: dict[tuple[Splits, bytes], FoldPredictions] = {}
        self._own_splits: Splits | None = None
        # A forecast needs the latest rows in its search, and a group's other rows are no test.
        if self._sample.count >= ONE_FOLD_FROM and not (in_time or data.is_fold or data.grouped):
            self._own_splits = Splits.of(self._sample, FoldPlan())

    @cached_property
    def _own_fold(self) -> tuple[Solved, Rows]:
        """The search without a large table's one fold, and that fold's rows."""
        assert self._own_splits is not None
        fold, test = next(iter(self._own_splits.tests.items()))
        training = self._own_splits.training(self._sample, fold)
        return searched(training, self._wishes), self._sample.rows.take(test)

    @cached_property
    def _system_of_all(self) -> System:
        return self._own_fold[0].search.on_all(self._data)

    def whole(self) -> Solved:
        if self._own_splits is None:
            solved = searched(self._sample, self._wishes)
            if not self._is_sampled:
                return solved
            return replace(solved, system=solved.search.on_all(self._data).learned(1))
        held, test = self._own_fold
        system = self._system_of_all.learned(1) if self._is_sampled else held.search.with_rows(test)
        return Solved(held.search, system, self._sample.rows)

    def trial(self, splits: Splits, values: Floats) -> FoldPredictions:
        key = (splits, values.tobytes())
        if key not in self._trials:
            found = [self._predict(splits, fold, values) for fold in splits.tests]
            self._trials[key] = FoldPredictions(*np.concatenate(found, axis=1))
        return self._trials[key]

    def _predict(self, splits: Splits, fold: int, values: Floats) -> Floats:
        """Predictions and variances × tested rows × values."""
        if splits is self._own_splits and fold == next(iter(splits.tests)):
            solved, test = self._own_fold
            if self._is_sampled and originals(self._sample) is None:
                solved = replace(solved, system=solved.search.without(self._system_of_all, test))
        else:
            solved = searched(splits.training(self._sample, fold), self._wishes)
        x = self._sample.rows.x[splits.tests[fold]]
        found = [(model.predict(x), model.variance(x)) for model in map(solved.model, values)]
        return np.transpose(found, (1, 2, 0))
