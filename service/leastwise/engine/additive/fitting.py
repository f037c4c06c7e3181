"""From a table of any size to an additive model, and to its errors on held-out rows.

A small table is searched whole, and again for each fold. A large one is searched once, on a sample
less one fold. That fold measures the error, and then joins the cross-products with all other rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.progress import steps
from leastwise.engine.additive.bases import Basis, weights_at_slots
from leastwise.engine.additive.forecast import Forecaster
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.monotone import made_monotone
from leastwise.engine.additive.reweighting import search
from leastwise.engine.additive.search import Search, SearchOptions
from leastwise.engine.additive.sufficient import SufficientStatistics
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.resampling.copies import originals
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import ONE_FOLD_FROM, Splits


@dataclass(frozen=True)
class SearchResult:
    """A search's choices, with the cross-products of some rows."""

    search: Search
    mixed: MixedModel
    rows: Rows  # those rows, or a sample of them

    def model(self, smoothing: float) -> AdditiveModel:
        return self._finished(self.mixed.smoothed(smoothing))[0]

    def with_statistics(self, smoothing: float) -> tuple[AdditiveModel, SufficientStatistics]:
        mixed = self.mixed.smoothed(smoothing)
        model, bases = self._finished(mixed)
        return model, SufficientStatistics.of(mixed, bases)

    def _finished(self, mixed: MixedModel) -> tuple[AdditiveModel, list[Basis]]:
        """Tabulate a solved model in the target's units. Return it with the basis of each axis."""
        targets, weight = self.search.targets, mixed.posterior.weight
        scale = float(targets.scales[mixed.target])
        constant, found = mixed.tables(mixed.target, scale)
        # A feature that has no effect is still shown, as a flat one.
        plain = (basis for basis in self.search.bases if not basis.axis.cycle)
        tables = {(basis,): np.zeros(basis.axis.slots) for basis in plain} | found
        bases = list(dict.fromkeys(basis for own in tables for basis in own))
        weights = weights_at_slots(bases, self.rows.x, self.rows.w * weight / self.rows.w.sum())
        shift, parts = mixed.centred_parts(tables, scale, weights)
        model = AdditiveModel(
            float(targets.centres[mixed.target]) + constant + shift,
            [basis.axis for basis in bases],
            parts,
            self.search.response,
            noise=max(float(np.sqrt(mixed.noise)) * scale, 1e-300),
            weight=weight,
            weight_unit=targets.weight_unit,
            family=self.search.family,
            information=self.search.information,
            offset=self.search.offset,
        )
        return made_monotone(model, mixed.signs), bases


def searched(data: Dataset, options: SearchOptions) -> SearchResult:
    """Search rows that are in memory."""
    found = search(data, options)
    return SearchResult(found, found.mixed, found.rows)


class TableFits:
    """The fits to one table with one set of options. Work that they share is done once."""

    def __init__(self, data: Dataset, options: SearchOptions, *, in_time: bool) -> None:
        # A copy, since `data` keeps this, and a cycle would hold the rows until a collection.
        self._data, self._options, self._sample = replace(data), options, RowSample.of(data).data
        self._is_sampled = self._sample.count < data.count
        self._held_out: dict[tuple[Splits, bytes], Floats] = {}
        self._models: dict[tuple[Splits, bytes], list[list[AdditiveModel]]] = {}
        self.forecaster = Forecaster.of(data, options.family, options.signs)
        self._own_splits: Splits | None = None
        # A forecast needs the latest rows in its search, and a group's other rows are no test.
        if self._sample.count >= ONE_FOLD_FROM and not (in_time or data.is_fold or data.grouped):
            self._own_splits = Splits.of(self._sample, FoldPlan())

    @cached_property
    def _own_fold(self) -> tuple[SearchResult, Rows]:
        """The search without a large table's one fold, and that fold's rows."""
        assert self._own_splits is not None
        fold, test = next(iter(self._own_splits.tests.items()))
        training = self._own_splits.training(self._sample, fold)
        return searched(training, self._options), self._sample.rows.take(test)

    @cached_property
    def _mixed_of_all(self) -> MixedModel:
        return self._own_fold[0].search.on_all(self._data)

    def whole(self) -> SearchResult:
        """Return the fit to all the rows."""
        if self._own_splits is None:
            result = searched(self._sample, self._options)
            if not self._is_sampled:
                return result
            return replace(result, mixed=result.search.on_all(self._data).estimated(1))
        held, test = self._own_fold
        mixed = self._mixed_of_all.estimated(1) if self._is_sampled else held.search.with_rows(test)
        return SearchResult(held.search, mixed, self._sample.rows)

    def held_out(self, splits: Splits, values: Floats) -> Floats:
        """Return held-out predictions and their variances, as 2 × tested rows × smoothings."""
        key = (splits, values.tobytes())
        if key not in self._held_out:
            self._held_out[key] = self._predicted(splits, values)
        return self._held_out[key]

    def _predicted(self, splits: Splits, values: Floats) -> Floats:
        sample, found = self._sample, []
        forecaster = None if splits.assignment.ends is None else self.forecaster
        if forecaster and forecaster.is_whole and splits.ahead is not None:  # it needs no search
            tests = splits.tests.items()
            folds = [(splits.training(sample, f).rows, sample.rows.take(own)) for f, own in tests]
            predictions = forecaster.side_by_side(folds)
            return np.array([predictions, 0 * predictions])[..., None].repeat(len(values), axis=2)
        for models, fold in zip(self.models(splits, values), splits.tests, strict=True):
            x = sample.rows.x[splits.tests[fold]]
            predictors: Iterable[Callable[[Floats], Floats]] = (own.predict for own in models)
            if forecaster:
                earlier = self._earlier(splits, fold)
                predictors = (forecaster.predictor(own, earlier) for own in models)
            found.append([(f(x), m.variance(x)) for f, m in zip(predictors, models, strict=True)])
        return np.concatenate(found, axis=2).transpose(1, 2, 0)

    def _earlier(self, splits: Splits, fold: int) -> Dataset:
        """Give all the rows before a fold, since a sample would leave gaps in every series."""
        if not self._is_sampled or (cutoffs := splits.assignment.cutoffs) is None:
            return splits.training(self._sample, fold)
        batches = self._data.batches.then(partial(_before, cutoffs[fold]))
        return replace(self._data, batches=batches, is_fold=True)

    def models(self, splits: Splits, values: Floats) -> list[list[AdditiveModel]]:
        """Return the models that never saw each tested fold, as folds × smoothings."""
        key = (splits, values.tobytes())
        if key not in self._models:
            results = (self._without(splits, fold) for fold in steps(splits.tests, 0.7))
            self._models[key] = [list(map(result.model, values)) for result in results]
        return self._models[key]

    def _without(self, splits: Splits, fold: int) -> SearchResult:
        """Return a fit that never saw this fold."""
        if splits is self._own_splits and fold == next(iter(splits.tests)):
            result, test = self._own_fold
            if self._is_sampled and originals(self._sample) is None:
                result = replace(result, mixed=result.search.without(self._mixed_of_all, test))
            return result
        return searched(splits.training(self._sample, fold), self._options)


def _before(cutoff: float, rows: Rows) -> Rows:
    assert rows.time is not None
    return rows.take(np.flatnonzero(rows.time < cutoff))
