"""Coefficients and errors along a method's tuning parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from leastwise.answers.display import number
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.methods import METHODS
from leastwise.engine.response.links import IDENTITY
from leastwise.models.model import Model
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, COLOURS, GREEN, GREY, INK, ORANGE, RED

_MOST_POINTS = 400
_MOST_LINES = 200
_MOST_LABELS = 12
# matplotlib's own labels for a log axis are mathtext, which is off.
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def _along(axes: Axes, method: str, parameter: str, values: Floats) -> Indices:
    """Set the x axis up, with simpler models on the left, and pick the points to draw."""
    order, kind = np.argsort(values), METHODS[method]
    name = "λ" if parameter == "lambda" else parameter
    if kind.whole_numbers:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        positive = values[values > 0]
        if 0 < len(positive) < len(values):
            axes.set_xscale("symlog", linthresh=positive.min())
        elif len(positive):
            axes.set_xscale("log")
        axes.xaxis.set_major_formatter(_PLAIN)
        axes.xaxis.set_minor_locator(NullLocator())
        if len(positive) and positive.max() < 100 * positive.min():
            axes.set_xticks(values[order][:: 1 + len(values) // 7].tolist())
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 3)))
        name += ", log scale"
    axes.update_datalim([(values.min(), 1), (values.max(), 1)], updatey=False)
    axes.xaxis.set_inverted(kind.larger_is_simpler)
    axes.margins(x=0.02)
    gap = "\n" if canvas.is_small(axes.figure) else "  "
    axes.set_xlabel(f"{name}{gap}(simpler ← → more flexible)")
    points: Indices = order[np.unique(np.linspace(0, len(order) - 1, _MOST_POINTS).astype(int))]
    return points


def _along_path(axes: Axes, model: Model) -> Indices:
    assert model.path is not None
    values, parameter = model.path.values, str(model.method.parameter)
    points, chosen = _along(axes, model.report.method, parameter, values), values[model.path.chosen]
    name = f"chosen: {number(chosen, 4)}"
    axes.axvline(chosen, color=INK, linewidth=1, linestyle="--", label=name)
    return points


def path(model: Model, figure: Figure) -> None:
    assert model.path is not None
    assert model.path.lines is not None
    axes, lines = figure.subplots(), model.path.lines
    points = _along_path(axes, model)[:: -1 if model.method.larger_is_simpler else 1]
    points = points[np.isfinite(model.path.rss[points])]
    x, curves = model.path.values[points], (lines.coefficients[points] * lines.scales).T
    chosen = np.abs(lines.coefficients[model.path.chosen] * lines.scales)
    order = np.lexsort([-np.abs(curves).max(axis=1), -chosen])
    named, others = order[:_MOST_LABELS], order[_MOST_LABELS:_MOST_LINES]
    faint = [np.column_stack([x, curves[j]]) for j in others]
    axes.add_collection(LineCollection(faint, color=GREY, linewidth=0.6, alpha=0.6))
    # Neighbours at the right edge, where the labels are, get different colours.
    named = named[np.argsort(curves[named, -1])]
    colours = [COLOURS[i % len(COLOURS)] for i in range(len(named))]
    for j, colour in zip(named, colours, strict=True):
        axes.plot(x, curves[j], color=colour, linewidth=1.5)
    low, high = axes.get_ylim()
    heights = _spread((curves[named, -1] - low) / (high - low))
    names = canvas.labels(
        [model.report.terms[lines.terms[j]] for j in named], 16 if canvas.is_small(figure) else 26
    )
    for j, name, colour, height in zip(named, names, colours, heights, strict=True):
        axes.annotate(
            name,
            (x[-1], curves[j, -1]),
            (1.04, height),
            textcoords="axes fraction",
            verticalalignment="center",
            arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.8, "relpos": (0, 0.5)},
        )
    title = f"{model.report.method} path"
    if canvas.is_small(figure):
        figure.set_figheight(4.4)
    elif faint:
        title += f", naming the {len(named)} largest of {len(model.report.terms):,} terms"
    axes.set(title=title, ylabel="Scaled coefficient")
    canvas.legend(figure)


def _spread(heights: Floats, gap: float = 0.055) -> Floats:
    """Move rising heights in [0, 1] as little as keeps their labels apart."""
    steps = gap * np.arange(len(heights))
    slack = heights - steps
    level = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    spread: Floats = np.clip(level, 0, 1 - steps.max(initial=0)) + steps
    return spread


def _error_axis(axes: Axes, errors: Floats, loss: str = "squared error") -> None:
    """Start the y axis at zero, or make it logarithmic where the least error would be lost."""
    known = errors[np.isfinite(errors) & (errors > 0)]
    if len(known) and known.max() > 8 * known.min():
        axes.set_yscale("log")
        axes.set_ylim(max(axes.get_ylim()[0], known.min() / 1_000), 1.3 * known.max())
        if np.divide(*axes.get_ylim()) > 1e-3:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(_PLAIN)
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_ylabel(f"Mean {loss}, log scale")
    else:
        axes.set_ylim(0, 1.15 * known.max(initial=0) or 1)
        axes.set_ylabel(f"Mean {loss}")


def _errors(axes: Axes, x: Floats, errors: Floats, name: str, colour: str) -> None:
    """Draw a curve of errors. The training error is dashed, as it often covers another."""
    style = "--" if name == "training" else "-"
    marker = "o" if len(x) <= 30 else ""
    axes.plot(x, errors, style + marker, color=colour, markersize=3.5, label=name)


def cross_validation(model: Model, figure: Figure) -> None:
    assert model.path is not None
    axes, found = figure.subplots(), model.path
    points = _along_path(axes, model)
    x, errors, slack = found.values[points], found.cv_mse[points], found.cv_se[points]
    _errors(axes, x, errors, "held out", RED)
    _errors(axes, x, found.rss[points] / found.weight, "training", BLUE)
    band = errors - slack, errors + slack
    axes.fill_between(x, *band, color=RED, alpha=0.15, linewidth=0, label="± 1 standard error")
    _error_axis(axes, errors + np.nan_to_num(slack), model.fit.form.family.loss_name)
    scale = model.fit.form.link if model.report.effects is None else IDENTITY
    on_scale = "" if scale == IDENTITY else f", on the {scale.name} of the target"
    axes.set_title(f"Cross-validation of {model.report.method}{on_scale}")
    canvas.legend(figure)


def bias_variance(found: dict[str, Any], figure: Figure) -> None:
    axes, values = figure.subplots(), np.asarray(found["values"], float)
    points = _along(axes, found["method"], found["parameter"], values)
    curves = {
        "test_mse": ("out of sample", RED),
        "bias2_plus_noise": ("bias² + noise", ORANGE),
        "variance": ("variance", GREEN),
        "train_mse": ("training", BLUE),
    }
    for key, (name, colour) in curves.items():
        _errors(axes, values[points], found[key][points], name, colour)
    _error_axis(axes, found["test_mse"])
    axes.set_title(f"Bias and variance of {found['method']}")
    canvas.legend(figure)
