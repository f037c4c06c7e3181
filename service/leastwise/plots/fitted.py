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
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, INK, RED

_CURVE_POINTS = 400


def _points(axes: Axes, x: Any, y: Floats, name: str | None = None) -> None:
    size, alpha = (3.2, 0.45) if len(y) > 300 else (4.5, 0.6)
    axes.plot(x, y, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=alpha, label=name)


def _rows_shown(model: Model) -> str:
    count = len(model.sample.actual)
    return "rows" if count == model.report.n_rows else f"{count:,} of the rows"


def fit(model: Model, figure: Figure) -> None:
    axes, sample = figure.subplots(), model.sample
    target = canvas.label(model.report.target, 20 if canvas.is_small(figure) else 48)
    if sample.term is not None and model.report.terms[sample.term] in model.report.features:
        _curve(model, axes, sample.term)
        axes.set_ylabel(target)
    else:
        _points(axes, sample.actual, sample.fitted, _rows_shown(model))
        ends = [sample.actual.min(), sample.actual.max()]
        axes.plot(ends, ends, color=RED, linewidth=1.4, label="perfect prediction")
        axes.set(xlabel=f"Actual {target}", ylabel=f"Predicted {target}")
        canvas.in_units(axes.xaxis, model, model.report.target)
        axes.locator_params(nbins=6)
    canvas.in_units(axes.yaxis, model, model.report.target)
    if not canvas.is_small(figure):
        axes.set_title(canvas.label(headline(model.report), int(11 * figure.get_figwidth())))
    canvas.legend(figure)


def _curve(model: Model, axes: Axes, term: int) -> None:
    sample, blueprint = model.sample, model.blueprint
    assert sample.x is not None
    assert sample.row is not None
    along = np.linspace(sample.x.min(), sample.x.max(), _CURVE_POINTS)
    x = blueprint.along(sample.row, term, along)
    curve, name, points = model.fit.predict(x), blueprint.terms[term], sample.x
    if name in blueprint.dates:
        along, points = canvas.as_dates(along), canvas.as_dates(points)
    _points(axes, points, sample.actual, _rows_shown(model))
    # The rows alone set the scale. A narrow local fit can swing far in a gap between them.
    axes.margins(y=0.25)
    axes.set_ylim(axes.get_ylim())
    axes.plot(along, curve, color=RED, linewidth=1.8, label="fit")
    weights = None if sample.weights is None else np.median(sample.weights, keepdims=True)
    if level := intervals.usual_level(model):
        method = intervals.choose_method(model, level)[0]
        lower, upper = intervals.bounds(model, level, method, x, weights, curve).values()
        about = f"{level:.0%} interval" + ("" if weights is None else " at the median weight")
        axes.fill_between(along, lower, upper, color=RED, alpha=0.12, linewidth=0, label=about)
    axes.set_xlabel(canvas.label(name))
    canvas.in_units(axes.xaxis, model, name)
    if along.dtype.kind == "M":
        canvas.few_dates(axes.xaxis)


def residuals(model: Model, figure: Figure) -> None:
    if canvas.is_small(figure):
        figure.set_figheight(5.2)
        left, right = figure.subplots(2, sharey=True)
    else:
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    sample = model.sample
    weights = 1 if sample.weights is None else sample.weights
    errors = (sample.actual - sample.fitted) * np.sqrt(weights)
    _points(left, sample.fitted, errors)
    left.axhline(0, color=INK, linewidth=0.8)
    rows = _rows_shown(model).replace("rows", "training rows")
    left.set(
        title="Residuals" if canvas.is_small(figure) else f"Residuals of {rows}",
        xlabel=f"Fitted {canvas.label(model.report.target, 36)}",
        ylabel="Actual − fitted" + ("" if sample.weights is None else ", times √weight"),
    )
    for axis in (left.xaxis, left.yaxis):
        canvas.in_units(axis, model, model.report.target)
    # Blom's (1958) plotting positions, and a line through the quartiles.
    quantiles = scipy.special.ndtri((np.arange(len(errors)) + 0.625) / (len(errors) + 0.25))
    _points(right, quantiles, np.sort(errors))
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = quantiles[[0, -1]]
    slope = (high - low) / (2 * scipy.special.ndtri(0.75))
    right.plot(ends, (low + high) / 2 + slope * ends, color=RED, linewidth=1.4)
    right.set(title="Normal Q-Q", xlabel="Normal quantile")
