"""How a model with a date among its features does on later rows, beside the naive forecast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.errors import InvalidData, Note, SingularMatrix
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.facets import Coefficients, Forecasts
from leastwise.engine.forecast.layout import Layout, date_column, series_codes
from leastwise.engine.forecast.tables import Backtest
from leastwise.engine.intervals.calibration import Calibration
from leastwise.engine.method import Fit, Method, Tuned, predict_held_out
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.results import HeldOut
from leastwise.models.report import ForecastTest
from leastwise.models.training import Training

# Curves are dear to refit, so they get fewer folds and rows than lines do.
_FOLDS_OF_LINES, _ROWS_OF_LINES = 5, 4_000
_FOLDS_OF_CURVES, _ROWS_OF_CURVES = 2, 2_000
_LEAST_DATES = 4


@dataclass(frozen=True)
class Forward:
    """The test of a model on later rows."""

    test: ForecastTest
    later: Calibration | None = None  # for later rows, where the model's own does not serve them

    @classmethod
    def of(cls, training: Training, tuned: Tuned, fit: Fit) -> Self | None:
        """Test a new model. None without a date among its terms, or with too few rows."""
        data, names = training.data, list(training.data.names)
        dates = [names.index(name) for name in training.blueprint.dates if name in names]
        if not dates:
            return None
        rows = RowSample.of(data).data.rows
        if (column := date_column(rows.x, rows.time, dates)) is None:
            return None
        distinct = np.unique(rows.x[~np.isnan(rows.x[:, column]), column])
        if len(distinct) < _LEAST_DATES:
            return None
        held_out, later, forecasts = tuned.held_out, None, fit.facet(Forecasts)
        is_forward = held_out is not None and held_out.ahead is not None
        if not (is_forward or (forecasts and not training.weighted)):
            held_out = _held_out_forward(tuned.method, fit, data, column)
            later = held_out and Calibration.of(held_out, fit, data.design)
        if forecasts:
            layout, backtest = forecasts.history.layout, forecasts.backtest
        elif held_out:
            layout = Layout.on_dates(column, distinct)
            backtest = _beside_naive(held_out, rows, layout, _category_columns(training))
        else:
            return None
        rmse, naive_rmse = _errors(backtest)
        split = "time" if tuned.plan and tuned.plan.looks_forward else "random"
        test = ForecastTest(
            date=names[column], cv_split=split, rmse=rmse, naive=layout.naive, naive_rmse=naive_rmse
        )
        return cls(test, later if later and later.horizon and len(later.scores) else None)

    @property
    def note(self) -> Note:
        test = self.test
        message = "Held-out errors are of random rows, and so of dates between known ones."
        if test.cv_split == "time":
            message = "Held-out errors are of rows later than those that were fitted."
        if test.rmse is not None and test.naive_rmse is not None:
            message += (
                f" Forecasts from earlier dates had an RMSE of {test.rmse:.4g}, against "
                f"{test.naive_rmse:.4g} for repeating {test.naive}."
            )
        return Note(code="forecast", message=message)


def _errors(backtest: Backtest) -> list[float | None]:
    errors = np.sqrt(np.array([backtest.squares, backtest.naive_squares]) / backtest.weight)
    return [error if np.isfinite(error) else None for error in errors.tolist()]


def _held_out_forward(method: Method, fit: Fit, data: Dataset, column: int) -> HeldOut | None:
    """Predict stretches of a sample, each from the rows before it."""
    if data.design.keys or data.design.instruments:  # the method alone does not fit those
        return None
    is_line = fit.facet(Coefficients) is not None
    rows = data.sample(_ROWS_OF_LINES if is_line else _ROWS_OF_CURVES)
    rows = rows.take(np.flatnonzero(~np.isnan(rows.x[:, column])))
    if len(np.unique(rows.x[:, column])) < _LEAST_DATES:
        return None
    sample = Dataset.of(replace(rows, time=rows.x[:, column], groups=None), data.design)
    if "singular" in method.params:  # early rows may lack some levels
        method = method.with_options(singular="drop")
    refitted = method.extrapolator

    def predict(training: Dataset, test: Rows) -> Floats:
        try:
            own = refitted.fit(training, None).fit
        except (SingularMatrix, InvalidData):
            return np.full((len(test), 2), np.nan)
        return np.column_stack([predict_held_out(own, test.x), own.variance(test.x)])

    plan = FoldPlan(folds=_FOLDS_OF_LINES if is_line else _FOLDS_OF_CURVES, split="time")
    splits = Splits.of(sample, plan)
    predictions, variance = splits.cross_predict(sample, predict).T
    tested = sample.rows.take(splits.tested)
    if refitted is not method:  # the variances must be those that later rows will get
        x = tested.x.copy()
        x[:, column] = rows.x[:, column].max() + splits.ahead
        variance = fit.variance(x)
    known = np.flatnonzero(np.isfinite(predictions + variance))
    found = HeldOut(tested, predictions, variance, splits.ahead)
    return found.take(known) if len(known) else None


def _category_columns(training: Training) -> list[int]:
    design, categories = training.data.design, training.blueprint.categories
    return [j for j, owner in enumerate(design.owners or design.names) if owner in categories]


def _beside_naive(held_out: HeldOut, rows: Rows, layout: Layout, categories: list[int]) -> Backtest:
    """Set the errors beside those of the mean of like rows in the last cycle before each fold."""
    tested, ahead = held_out.rows, held_out.ahead
    assert ahead is not None
    dates = tested.x[:, layout.column]
    known, own = layout.position(rows.x[:, layout.column]), layout.position(dates)
    steps, seen = np.unique(known), layout.position(dates - ahead)
    last = steps[np.maximum(steps.searchsorted(seen) - 1, 0)]
    repeated = own + (own - last) // -layout.period * layout.period
    # Like rows share the categories, or failing that for most rows, just the step.
    for columns in (categories, []):
        keys = np.vstack([rows.x[:, columns], tested.x[:, columns]])
        cells = series_codes(np.column_stack([np.append(known, repeated), keys]))
        weights, sums = (
            np.bincount(cells[: len(rows)], values, cells.max() + 1)[cells[len(rows) :]]
            for values in (rows.w, rows.w * rows.y)
        )
        if np.count_nonzero(weights) > len(weights) / 2:
            break
    w = tested.w * (weights > 0)
    errors = np.nan_to_num([tested.y - held_out.predictions, tested.y - sums / weights])
    squares, naive_squares = (errors * (w > 0)) ** 2 @ w
    return Backtest(float(squares), float(naive_squares), float(w.sum()))
