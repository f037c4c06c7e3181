"""The fit and its residuals, on the model's sample of training rows."""

from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.answers.display import headline
from leastwise.engine.arrays import Floats
from leastwise.models import intervals
from leastwise.models.model import Model
from leastwise.plots.canvas import BLUE, INK, RED, is_small, label, legend, title

_CURVE_POINTS = 400
_SHARE_AHEAD = 0.2  # of the training rows' span, that a forecast is drawn for
_DAYS_A_MONTH = 365.25 / 12


def _points(axes: Axes, x: Any, y: Floats, name: str | None = None) -> None:
    size, alpha = (3.2, 0.45) if len(y) > 300 else (4.5, 0.6)
    axes.plot(x, y, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=alpha, label=name)


def _rows_shown(model: Model) -> str:
    count = len(model.sample.actual)
    return "rows" if count == model.report.n_rows else f"{count:,} of the rows"


def fit(model: Model, figure: Figure) -> None:
    axes, sample = figure.subplots(), model.sample
    target = label(model.report.target, 20 if is_small(figure) else 48)
    if sample.term is not None and model.report.terms[sample.term] in model.report.features:
        _curve(model, axes, sample.term)
        axes.set_ylabel(target)
    else:
        _points(axes, sample.actual, sample.fitted, _rows_shown(model))
        ends = [sample.actual.min(), sample.actual.max()]
        axes.plot(ends, ends, color=RED, linewidth=1.4, label="perfect prediction")
        axes.set(xlabel=f"Actual {target}", ylabel=f"Predicted {target}")
    if not is_small(figure):
        title(axes, label(headline(model.report), int(11 * figure.get_figwidth())))
    legend(figure)


def _curve(model: Model, axes: Axes, term: int) -> None:
    sample, blueprint = model.sample, model.blueprint
    assert sample.x is not None
    assert sample.row is not None
    along = np.linspace(sample.x.min(), sample.x.max(), _CURVE_POINTS)
    name, last = blueprint.terms[term], np.inf
    if name == model.report.params.get("time") and name in blueprint.ranges:
        last = blueprint.ranges[name].high
        along = _with_later_times(np.union1d(sample.x, [last]), is_date=name in blueprint.dates)
    x = blueprint.along(sample.row, term, along)
    curve = model.fit.predict(x)

    def placed(values: Floats) -> Any:
        is_date = blueprint.terms[term] in blueprint.dates and np.abs(along).max() < 700_000
        return (values * 86_400).astype("datetime64[s]") if is_date else values

    _points(axes, placed(sample.x), sample.actual, _rows_shown(model))
    # A narrow local fit can swing far in a gap between rows, and must not squash the rest.
    low, high = axes.get_ylim()
    past, ahead = along <= last, along >= last
    axes.plot(placed(along[past]), curve[past], color=RED, linewidth=1.8, label="fit")
    if ahead.any():
        axes.plot(placed(along[ahead]), curve[ahead], color=INK, linewidth=1.8, label="forecast")
    weights = None if sample.weights is None else np.median(sample.weights, keepdims=True)
    if level := intervals.usual_level(model):
        method = intervals.choose_method(model, level)[0]
        lower, upper = intervals.bounds(model, level, method, x, weights, curve).values()
        about = f"{level:.0%} interval" + ("" if weights is None else " at the median weight")
        axes.fill_between(
            placed(along), lower, upper, color=RED, alpha=0.12, linewidth=0, label=about
        )
    bottom, top = axes.get_ylim()
    if not ahead.any():
        axes.set_ylim(max(bottom, low - (high - low) / 3), min(top, high + (high - low) / 3))
    axes.set_xlabel(label(name))


def _with_later_times(times: Floats, *, is_date: bool) -> Floats:
    """Continue the times at their usual step, which may be months of the calendar."""
    step = float(np.median(np.diff(times)))
    count = int(np.clip(_SHARE_AHEAD * (times[-1] - times[0]) / step, 3, _CURVE_POINTS))
    later = times[-1] + step * np.arange(1, count + 1)
    months = round(step / _DAYS_A_MONTH)
    if is_date and months and abs(step - months * _DAYS_A_MONTH) < 2.5:
        month = np.datetime64(int(times[-1]), "D").astype("datetime64[M]")
        starts = (month + months * np.arange(count + 2)).astype("datetime64[D]").astype(float)
        later = np.minimum(starts[1:-1] + times[-1] - starts[0], starts[2:] - 1)
    return np.concatenate([times, later])


def residuals(model: Model, figure: Figure) -> None:
    if is_small(figure):
        figure.set_figheight(5.2)
        left, right = figure.subplots(2, sharey=True)
    else:
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    sample = model.sample
    errors = (sample.actual - sample.fitted) * np.sqrt(
        1 if sample.weights is None else sample.weights
    )
    _points(left, sample.fitted, errors)
    left.axhline(0, color=INK, linewidth=0.8)
    rows = _rows_shown(model).replace("rows", "training rows")
    left.set(
        title="Residuals" if is_small(figure) else f"Residuals of {rows}",
        xlabel=f"Fitted {label(model.report.target, 36)}",
        ylabel="Actual − fitted" + ("" if sample.weights is None else ", times √weight"),
    )
    # Blom's (1958) plotting positions, and a line through the quartiles.
    quantiles = scipy.special.ndtri((np.arange(len(errors)) + 0.625) / (len(errors) + 0.25))
    _points(right, quantiles, np.sort(errors))
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = quantiles[[0, -1]]
    slope = (high - low) / (2 * scipy.special.ndtri(0.75))
    right.plot(ends, (low + high) / 2 + slope * ends, color=RED, linewidth=1.4)
    right.set(title="Normal Q-Q", xlabel="Normal quantile")
