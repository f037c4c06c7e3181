"""The fit and its residuals, on the model's sample of training rows."""

from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.answers.reports import headline
from leastwise.engine.arrays import Floats
from leastwise.models import intervals
from leastwise.models.model import Model
from leastwise.plots.canvas import BLUE, INK, RED, is_small, label, legend, title

_CURVE_POINTS = 400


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
    x = blueprint.along(sample.row, term, along)
    curve = model.fit.predict(x)

    def placed(values: Floats) -> Any:
        is_date = blueprint.terms[term] in blueprint.dates and np.abs(along).max() < 700_000
        return (values * 86_400).astype("datetime64[s]") if is_date else values

    _points(axes, placed(sample.x), sample.actual, _rows_shown(model))
    # A narrow local fit can swing far in a gap between rows, and must not squash the rest.
    low, high = axes.get_ylim()
    axes.plot(placed(along), curve, color=RED, linewidth=1.8, label="fit")
    weights = None if sample.weights is None else np.median(sample.weights, keepdims=True)
    if level := intervals.usual_level(model):
        method = intervals.choose_method(model, level)[0]
        lower, upper = intervals.bounds(model, level, method, x, weights, curve).values()
        name = f"{level:.0%} interval" + ("" if weights is None else " at the median weight")
        axes.fill_between(
            placed(along), lower, upper, color=RED, alpha=0.12, linewidth=0, label=name
        )
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, low - (high - low) / 3), min(top, high + (high - low) / 3))
    axes.set_xlabel(label(blueprint.terms[term]))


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
