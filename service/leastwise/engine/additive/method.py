"""A generalised additive model with pairs (Hastie and Tibshirani 1986; Lou et al. 2013)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from leastwise.core.errors import Fix, InvalidData, InvalidRequest, LimitExceeded, Note, listed
from leastwise.core.work import MICROSECOND, afford
from leastwise.engine.additive.bases import is_constant
from leastwise.engine.additive.constants import MOST_PAIRS
from leastwise.engine.additive.effects import named_pair
from leastwise.engine.additive.fit import AdditiveFit
from leastwise.engine.additive.fitting import SearchResult, TableFits, searched
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.monotone import signs_of
from leastwise.engine.additive.search import SearchOptions
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.sample import MOST_ROWS, RowSample
from leastwise.engine.method import Method, Tuned
from leastwise.engine.options import Tunable
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.limits import Limits
from leastwise.engine.response.links import IDENTITY, LINKS, Link, Transform, possible_links
from leastwise.engine.response.options import FamilyOptions
from leastwise.engine.response.response import transform_notes
from leastwise.engine.response.robust import Huber
from leastwise.engine.results import HeldOut, Path, Refit
from leastwise.engine.tuning.tune import choose

MOST_FEATURES, MOST_ASKED_PAIRS = 2_000, 64
_MOST_VALUES = 50
_GRID = np.logspace(4, -2, 13)
_LARGEST = 1e150  # whose square is still finite


def _names_as_list(value: Any) -> Any:
    """Read `pairs` from a query string, where it is a list of text, or one text."""
    if isinstance(value, list) and len(value) == 1 and ":" not in str(value[0]):
        value = value[0]
    return value.split(",") if isinstance(value, str) and ":" in value else value


Smoothing = Tunable[Annotated[float, Field(ge=1e-6, le=1e12)]]
Pairs = Annotated[
    Literal["auto"]
    | Annotated[int, Field(ge=0, le=MOST_ASKED_PAIRS)]
    | Annotated[list[str], Field(max_length=MOST_ASKED_PAIRS)],
    BeforeValidator(_names_as_list),
]


class AdditiveOptions(Method):
    """The options of every method that fits an additive model."""

    pairs: Pairs = Field(
        "auto", description="Pairs of features that act together: the most, or names as `a:b`."
    )
    transform: Transform | Literal["auto"] = Field(
        "auto", description="Of the target. Predictions stay means in its own units."
    )
    limits: Limits = Field(
        "learned",
        description=Method.model_fields["limits"].description,
        exclude_if=lambda value: value == "learned",
    )

    expands_terms = False
    held_out_rows = 4_000


class Additive(FamilyOptions, AdditiveOptions):
    """A learned curve for each feature, and a few pairs. Takes a raw table, and can be drawn."""

    method: Literal["additive"] = "additive"
    smoothing: Smoothing = Field(
        1.0, description="Multiplies the penalties that the model estimates."
    )

    tunable = "smoothing"
    larger_is_simpler = True
    extras = ("offset",)

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        values, sample = self._values(), RowSample.of(data)
        plan = plan or (FoldPlan() if len(values) > 1 else None)
        fitting, rows = self._fitting(data, plan or FoldPlan()), sample.data.rows
        cv_mse, cv_se, rss = np.full((3, len(values)), np.nan)
        chosen, held_out, notes = 0, None, []
        forecaster = fitting.forecaster
        # Such a forecast tests itself, and leverages serve for the past of its one series.
        is_tested = forecaster and forecaster.is_whole
        if plan or (intervals and not (data.is_fold or is_tested) and data.count > 1):
            splits = Splits.of(sample.data, plan or FoldPlan())
            cost = self.operations_with_folds(data.count, len(data.names), len(splits.tests))
            afford(cost, "Cross-validation", "Use fewer folds.")
            predictions, variance = fitting.held_out(splits, values)
            tested = rows.take(splits.tested)
            cv_mse, cv_se = splits.errors(tested, predictions, self.objective)
            slack = cv_se * bool(plan and plan.rule == "1se")
            chosen = choose(values, cv_mse, slack, np.ones(len(values), bool), self)
            held_out = HeldOut(tested, predictions[:, chosen], variance[:, chosen], splits.ahead)
            plan, notes = plan and plan.as_made(splits.assignment.folds), list(sample.notes)
        result, method = fitting.whole(), self.with_value(values[chosen])
        weight = result.mixed.posterior.weight * result.search.targets.weight_unit
        if data.is_fold:
            fit = AdditiveFit(method, data.design, result.model(values[chosen]))
        else:
            fit = AdditiveFit(method, data.design, *result.with_statistics(values[chosen]))
            fit = fit.measured(rows)
        # Random folds hold out next to no later rows.
        if forecaster and not (data.is_fold and rows.time is None):
            fit = replace(fit, forecast=forecaster(fit.model, data))
        if data.is_fold:
            return Tuned(method, fit, Path.unscored(values[chosen], weight))
        if len(values) > 1:
            rss = _refit(result, values).train_mse * weight
        if held_out and fit.form.link != IDENTITY:  # a fold that chose none may go below zero
            held_out = replace(held_out, predictions=held_out.predictions.clip(min=rows.y.min()))
        path = Path(values, None, rss, cv_mse, cv_se, chosen, weight)
        notes += _notes(fit, rows.x, is_sampled=len(rows) < data.count)
        return Tuned(method, fit, path, plan, held_out, notes)

    def predict_splits(self, data: Dataset, splits: Splits, plan: FoldPlan) -> Floats | None:
        if self.needs_cross_validation or len(splits.segments) != RowSample.of(data).data.count:
            return None
        return self._fitting(data, plan).held_out(splits, self._values())[0, :, 0]

    def fold_models(self, data: Dataset, splits: Splits, plan: FoldPlan) -> list[AdditiveModel]:
        """Give the model that predicts each tested fold, at the first smoothing."""
        return [own[0] for own in self._fitting(data, plan).models(splits, self._values())]

    def values_to_resample(self, data: Dataset) -> tuple[Self, Floats, list[Note]]:
        is_default = "smoothing" not in self.model_fields_set
        return self, _GRID if is_default else self._values(), []

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        samples = (RowSample.of(resample).data for resample in resamples)
        return [
            _refit(searched(sample, self._search_options(sample)), values) for sample in samples
        ]

    def operations(self, rows: int, terms: int) -> float:
        searched_rows = min(rows, MOST_ROWS)
        columns = min(
            40 * terms + 15 * min(terms**2, MOST_PAIRS), 8 * searched_rows**0.5 + terms + 100
        )
        solutions = 10 + 2 * len(self._values())
        search = 3.0 * searched_rows * columns**2 + solutions * columns**3
        return (10_000 * MICROSECOND + search) * (1 if self.objective == GAUSSIAN else 3)

    def query_operations(self, rows: int, terms: int) -> float:
        return 600.0 * (terms + MOST_PAIRS)

    def _values(self) -> Floats:
        if np.size(self.asked) > _MOST_VALUES:
            raise LimitExceeded(f"smoothing lists more than {_MOST_VALUES} values. Send fewer.")
        return _GRID if self.asked == "auto" else np.array(self.asked, float, ndmin=1)

    def _fitting(self, data: Dataset, plan: FoldPlan) -> TableFits:
        in_time = plan.split == "time"
        options = self.model_dump_json(exclude={"smoothing", "family"})
        key = ("additive", options, self.objective, in_time)
        if key not in data.derived:
            data.derived[key] = TableFits(data, self._search_options(data), in_time=in_time)
        return data.derived[key]

    def _search_options(self, data: Dataset) -> SearchOptions:
        if not self.intercept:
            message = "The additive model always has a level of its own. Leave `intercept` out."
            raise InvalidRequest(
                message, errors=[(["intercept"], message)], fixes=[Fix("intercept")]
            )
        if len(data.names) > MOST_FEATURES:
            raise LimitExceeded(
                f"The additive model takes at most {MOST_FEATURES:,} features, and these are "
                f"{len(data.names):,}. Name fewer in `features`, or use method=lasso.",
                fixes=[Fix("method", "lasso")],
            )
        sample = RowSample.of(data)
        _require_moderate(sample.data)
        family, links = self.objective, list[Link]([IDENTITY])
        family.require(sample.extremes)
        if not (data.is_fold or np.ptp(sample.extremes)) and sample.extremes[0] in family.bounds:
            raise family.no_finite_fit(sample.extremes[0])
        if (family == GAUSSIAN or isinstance(family, Huber)) and data.design.offset is None:
            links = possible_links(sample.extremes)
        if self.transform != "auto":
            links = [LINKS[self.transform]]
            links[0].require(sample.extremes)
        named = [((i, ""), (j, "")) for i, j in data.design.pairs or ()]
        if isinstance(self.pairs, list):
            named += [named_pair(text, data.design.without_offset) for text in self.pairs]
        # A formula says which pairs it wants.
        usual = MOST_PAIRS if self.pairs == "auto" and data.design.pairs is None else 0
        most = self.pairs if isinstance(self.pairs, int) else usual
        named, signs = list(dict.fromkeys(named)), signs_of(self, data.design)
        return SearchOptions(links, most, named, self.limits == "learned", family, signs)


def _require_moderate(data: Dataset) -> None:
    rows = data.rows
    sizes = np.fmax.reduce(np.abs(rows.x), initial=0)
    huge = [data.names[j] for j in np.flatnonzero(sizes > _LARGEST).tolist()]
    if huge or np.abs(rows.y).max() > _LARGEST or not 1 / _LARGEST < rows.w.mean() < _LARGEST:
        raise InvalidData(
            f"The values of {listed(huge) or 'the target or the weights'} are too large or too "
            f"small to square in float64. Rescale them to below {_LARGEST:g}.",
            columns=huge,
        )


def _refit(result: SearchResult, values: Floats) -> Refit:
    models = [result.model(value) for value in values]

    def predict(x: Floats) -> Floats:
        return np.column_stack([model.predict(x) for model in models])

    rows = result.rows.take(sample_positions(len(result.rows), Additive.held_out_rows))
    return Refit(predict, np.average((rows.y[:, None] - predict(rows.x)) ** 2, 0, rows.w))


def _notes(fit: AdditiveFit, x: Floats, *, is_sampled: bool) -> list[Note]:
    notes, response = [], fit.model.response
    has_part = {axis.feature for axis in fit.model.axes}
    constant = [
        name
        for j, name in enumerate(fit.design.without_offset.names)
        if j not in has_part and is_constant(np.fmin.reduce(x[:, j]), np.fmax.reduce(x[:, j]))
    ]
    if constant:
        where = " in the sample" if is_sampled else ""
        message = f"These never vary{where}, so they have no effect: {listed(constant)}."
        notes.append(Note(code="constant_column", message=message))
    notes += transform_notes(fit.form.link, "The effects, which add up,")
    sums = response.mean(fit.model.sums_with_offset(x[: Additive.held_out_rows]))
    limits = [f"below {response.floor:.6g}"] * bool(sums.min() < response.floor)
    limits += [f"above {response.ceiling:.6g}"] * bool(sums.max() > response.ceiling)
    if limits:
        message = (
            f"Predictions never go {' or '.join(limits)}, which lowered the held-out error. A row "
            "that is held there is flagged `limited`. To lift this, send limits=natural."
        )
        notes.append(Note(code="limited", message=message))
    return notes
