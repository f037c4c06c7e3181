"""The most important effects of a model: curves, levels as bars, and pairs as maps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leastwise.answers.display import rounded
from leastwise.engine.predictor.calendar import MONTH_STARTS
from leastwise.engine.shown import ShownAxis, ShownPart, ShownTogether
from leastwise.models.effects import as_times, ranked, shown_of
from leastwise.models.model import Model
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, GREY, INK, ORANGE, RED

_MOST_PANELS, _MOST_BARS, _MOST_MAP_LEVELS = 9, 12, 10
_PANEL_WIDTH, _PANEL_HEIGHT = 3.3, 2.5
_SMALL_TEXT = 8
_WORTH_DRAWING = 0.01  # of the largest importance
_QUARTERS = ("Jan", "Apr", "Jul", "Oct")
_DIVERGING = LinearSegmentedColormap.from_list("effects", [RED, "white", BLUE])


def effects(model: Model, figure: Figure) -> None:
    found = shown_of(model)
    baseline, parts = found.baseline, ranked(found)
    least = _WORTH_DRAWING * max((part.summary.importance for part in parts), default=0)
    shown = [part for part in parts if part.summary.importance >= least][:_MOST_PANELS]
    across = 1 if len(shown) < 2 else 2 if len(shown) in (2, 4) else 3
    down = max(1, -(-len(shown) // across))
    width = max(figure.get_figwidth(), across * _PANEL_WIDTH)
    figure.set_size_inches(width, 0.7 + max(down * _PANEL_HEIGHT, 3.4))
    names = canvas.labels([part.summary.name for part in shown], 36)
    for index, part in enumerate(shown):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set_title(names[index], fontsize=10)
        _draw(model, part, axes)
    target = model.report.target
    average = rounded(baseline, percent=target in model.blueprint.percents)
    title = f"Effects on {canvas.label(target, 30)}, from a baseline of {average}"
    if len(shown) < len(parts):
        title += f" (the {len(shown)} largest of {len(parts)})"
    canvas.heading(figure, title)


def effect(model: Model, part: ShownPart | ShownTogether, figure: Figure) -> None:
    figure.set_size_inches(_PANEL_WIDTH, _PANEL_HEIGHT)
    _draw(model, part, figure.subplots())


def _draw(model: Model, part: ShownPart | ShownTogether, axes: Axes) -> None:
    axes.tick_params(labelsize=_SMALL_TEXT)
    if isinstance(part, ShownTogether):
        names = canvas.labels(part.features[:_MOST_BARS], 24)
        canvas.bars(axes, names, part.relevance[: len(names)], GREY)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.set_xlabel("each column's share in it", fontsize=_SMALL_TEXT)
    elif len(part.axes) == 2:
        _map(model, part, axes)
    elif part.axes[0].labels:
        _levels(part, axes)
        canvas.in_units(axes.xaxis, model, model.report.target)
    else:
        _curve(model, part, axes)
        canvas.in_units(axes.yaxis, model, model.report.target)


def _placed(model: Model, axis: ShownAxis, ticks: Axis) -> Any:
    """Set the `ticks` up for an effect's axis, and give its points as matplotlib wants them."""
    if axis.unit == "date":
        canvas.few_dates(ticks)
        return as_times(axis.points)
    if axis.unit == "day of year":
        ticks.set_ticks(MONTH_STARTS[::3] + 1, _QUARTERS)
    else:
        is_whole = bool((axis.points % 1 == 0).all())
        ticks.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_whole))
        canvas.in_units(ticks, model, axis.name)
    return axis.points


def _curve(model: Model, part: ShownPart, axes: Axes) -> None:
    assert part.band is not None
    assert part.rows is not None
    x, (lower, upper) = _placed(model, part.axes[0], axes.xaxis), part.band
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.fill_between(x, lower[:-1], upper[:-1], color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(x, part.effect[:-1], color=BLUE, linewidth=1.8 if len(x) < 100 else 1.0)
    if part.rows[-1]:
        axes.axhline(part.effect[-1], color=ORANGE, linewidth=1, linestyle="--", label="if missing")
        axes.legend(fontsize=_SMALL_TEXT)
    # Where the data lies: rows for each unit of x, as a low hill along the bottom.
    if len(x) > 1:
        density = np.sqrt(part.rows[:-1] / np.gradient(part.axes[0].points))
        hill = 0.12 * density / (density.max() or 1)
        low, high = axes.get_ylim()
        axes.set_ylim(low - 0.12 * (high - low), high)
        along = axes.get_xaxis_transform()
        axes.fill_between(x, 0, hill, transform=along, color=GREY, alpha=0.6, linewidth=0)


def _levels(part: ShownPart, axes: Axes) -> None:
    assert part.band is not None
    levels, (lower, upper) = part.axes[0].labels or [], part.band
    shown = np.argsort(-part.effect[:-1], kind="stable")
    if len(shown) > _MOST_BARS:
        shown = np.append(shown[: _MOST_BARS // 2], shown[-_MOST_BARS // 2 :])
        axes.set_xlabel(f"highest and lowest of {len(levels):,}", fontsize=_SMALL_TEXT)
    axes.hlines(range(len(shown)), lower[shown], upper[shown], color=INK, linewidth=1)
    canvas.bars(axes, canvas.labels([levels[level] for level in shown], 24), part.effect[shown])


def _map(model: Model, part: ShownPart, axes: Axes) -> None:
    sides, cells = part.axes, part.effect.T
    if len(sides[0].labels or ()) > len(sides[1].labels or ()):  # labels read best on the y axis
        sides, cells = sides[::-1], cells.T
    places = []
    for side, ticks, dimension in zip(sides, (axes.xaxis, axes.yaxis), (1, 0), strict=True):
        ticks.set_label_text(canvas.label(side.name, 28), fontsize=_SMALL_TEXT)
        if side.labels is None:
            places.append(_placed(model, side, ticks))
            continue
        strongest = np.argsort(-np.abs(cells).mean(axis=1 - dimension), kind="stable")
        kept = np.sort(strongest[:_MOST_MAP_LEVELS])
        cells = cells.take(kept, dimension)
        places.append(np.arange(len(kept)))
        turned: Any = {"rotation": 40, "horizontalalignment": "right"} if dimension else {}
        ticks.set_ticks(
            places[-1], canvas.labels([side.labels[level] for level in kept], 14), **turned
        )
    axes.grid(visible=False)
    norm = CenteredNorm(halfrange=np.abs(cells).max() or 1)
    mesh = axes.pcolormesh(*places, cells, cmap=_DIVERGING, norm=norm, shading="nearest")
    scale = axes.inset_axes((1.02, 0, 0.04, 1))
    axes.figure.colorbar(mesh, cax=scale, ticks=MaxNLocator(4))
    canvas.in_units(scale.yaxis, model, model.report.target)
    scale.tick_params(labelsize=_SMALL_TEXT)
    scale.set_ylabel("added to their own effects", fontsize=_SMALL_TEXT)
