"""The most important effects of a model: curves, levels as bars, and pairs as maps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.predictor.calendar import MONTH_STARTS
from leastwise.engine.shown import ShownAxis, ShownPart, ShownTogether
from leastwise.models.effects import as_times, ranked, shown_of
from leastwise.models.model import Model
from leastwise.plots.canvas import BLUE, GREY, INK, ORANGE, RED, label, labels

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
    names = labels([part.summary.name for part in shown], 36)
    for index, part in enumerate(shown):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set_title(names[index], fontsize=10)
        _draw(part, axes)
    average = f"{baseline:,.{_decimals(baseline)}f}"
    title = f"Effects on {label(model.report.target, 30)}, from a baseline of {average}"
    if len(shown) < len(parts):
        title += f" (the {len(shown)} largest of {len(parts)})"
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)


def effect(part: ShownPart | ShownTogether, figure: Figure) -> None:
    figure.set_size_inches(_PANEL_WIDTH, _PANEL_HEIGHT)
    _draw(part, figure.subplots())


def _draw(part: ShownPart | ShownTogether, axes: Axes) -> None:
    axes.tick_params(labelsize=_SMALL_TEXT)
    if isinstance(part, ShownTogether):
        return _relevance(part, axes)
    draw = _map if len(part.axes) == 2 else _bars if part.axes[0].labels else _curve
    return draw(part, axes)


def _relevance(part: ShownTogether, axes: Axes) -> None:
    names = labels(part.features[:_MOST_BARS], 24)
    axes.barh(range(len(names)), part.relevance[: len(names)], 0.66, color=GREY)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y", visible=False)
    axes.set_xlabel("each column's share in it", fontsize=_SMALL_TEXT)


def _decimals(value: float) -> int:
    return int(np.clip(2 - np.floor(np.log10(abs(value) or 1)), 0, 12))


def _placed(axis: ShownAxis, ticks: Any) -> Any:
    """The axis's points as matplotlib wants them. `ticks` is its x or y axis."""
    if axis.unit == "day of year":
        ticks.set_ticks(MONTH_STARTS[::3] + 1, _QUARTERS)
    elif axis.unit == "number":
        ticks.set_major_locator(MaxNLocator(4, integer=bool((axis.points % 1 == 0).all())))
    else:
        ticks.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))  # type: ignore[no-untyped-call]
        ticks.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return as_times(axis.points) if axis.unit == "date" else axis.points


def _curve(part: ShownPart, axes: Axes) -> None:
    assert part.band is not None
    assert part.rows is not None
    x, (lower, upper) = _placed(part.axes[0], axes.xaxis), part.band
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


def _extremes(values: Floats, most: int) -> Indices:
    """The highest and the lowest, highest first."""
    order = np.argsort(-values, kind="stable")
    return order if len(order) <= most else np.append(order[: most // 2], order[-most // 2 :])


def _bars(part: ShownPart, axes: Axes) -> None:
    assert part.band is not None
    levels, (lower, upper) = part.axes[0].labels or [], part.band
    shown = _extremes(part.effect[:-1], _MOST_BARS)
    values, places = part.effect[shown], np.arange(len(shown))
    axes.barh(places, values, 0.66, color=[BLUE if value >= 0 else RED for value in values])
    axes.hlines(places, lower[shown], upper[shown], color=INK, linewidth=1)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(places, labels([levels[level] for level in shown], 24))
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y", visible=False)
    if len(shown) < len(levels):
        axes.set_xlabel(f"highest and lowest of {len(levels):,}", fontsize=_SMALL_TEXT)


def _map(part: ShownPart, axes: Axes) -> None:
    sides, cells = part.axes, part.effect.T
    if sides[0].labels and len(sides[0].labels) > len(
        sides[1].labels or ()
    ):  # they read best upright
        sides, cells = sides[::-1], cells.T
    places = []
    for side, ticks, dimension in zip(sides, (axes.xaxis, axes.yaxis), (1, 0), strict=True):
        ticks.set_label_text(label(side.name, 28), fontsize=_SMALL_TEXT)
        if side.labels is None:
            places.append(_placed(side, ticks))
            continue
        strongest = np.argsort(-np.abs(cells).mean(axis=1 - dimension), kind="stable")
        kept = np.sort(strongest[:_MOST_MAP_LEVELS])
        cells = cells.take(kept, dimension)
        places.append(np.arange(len(kept)))
        turned: Any = {"rotation": 40, "horizontalalignment": "right"} if dimension else {}
        ticks.set_ticks(places[-1], labels([side.labels[level] for level in kept], 14), **turned)
    axes.grid(visible=False)
    norm = CenteredNorm(halfrange=np.abs(cells).max() or 1)
    mesh = axes.pcolormesh(*places, cells, cmap=_DIVERGING, norm=norm, shading="nearest")
    scale = axes.inset_axes((1.02, 0, 0.04, 1))
    axes.figure.colorbar(mesh, cax=scale, ticks=MaxNLocator(4))
    scale.tick_params(labelsize=_SMALL_TEXT)
    scale.set_ylabel("added to their own effects", fontsize=_SMALL_TEXT)
