"""The history of a model's largest series, each with its forecast and that forecast's band."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.engine.facets import Forecasts
from leastwise.engine.forecast.history import History
from leastwise.engine.grouped.members.fit import MembersFit
from leastwise.engine.method import Fit, facet_of
from leastwise.models.model import Model
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, RED

_MOST_SERIES, _LEVEL = 4, 0.8
_CYCLES_AHEAD, _HISTORY_A_FORECAST = 2, 5


class _Series(NamedTuple):
    """One series of a history, whose size is its last value."""

    size: float
    history: History
    place: int
    cells: dict[int, float]  # the values that mark it, by column


def _all_series(model: Model) -> Iterator[_Series]:
    fits: list[tuple[dict[int, float], Fit]] = [({}, model.fit)]
    if members := model.fit.facet(MembersFit):
        key, routes = len(members.design.names) - 1, members.routes[:-1].tolist()
        fits = [
            ({key: code}, members.member(route).fit) for code, route in enumerate(routes) if route
        ]
    for cells, fit in fits:
        if forecasts := fit.facet(Forecasts):
            history = forecasts.history
            for place, values in enumerate(history.roster.keys.tolist()):
                markers = dict(zip(history.layout.markers.tolist(), values, strict=True))
                yield _Series(abs(history.actual[place, -1]), history, place, cells | markers)


def forecast(model: Model, figure: Figure) -> None:
    everyone = sorted(_all_series(model), key=lambda series: -series.size)
    shown, design = everyone[:_MOST_SERIES], model.blueprint.design
    figure.set_figheight(figure.get_figheight() * max(1, 0.42 * len(shown)))
    panels = figure.subplots(len(shown), squeeze=False)[:, 0]
    labels = {**design.levels, **{len(design.names) - 1: own for own in design.keys}}
    for axes, series in zip(panels, shown, strict=True):
        _draw(model, series, axes, is_named=axes is panels[0])
        canvas.in_units(axes.yaxis, model, model.report.target)
        cells = series.cells.items()
        names = [
            labels[j][int(at)] if at < len(labels.get(j, ())) else f"{at:g}" for j, at in cells
        ]
        axes.set_ylabel(canvas.label(", ".join(names) or model.report.target, 20))
    if not canvas.is_small(figure):
        title = f"Forecast of {canvas.label(model.report.target)}"
        if len(everyone) > len(shown):
            title += f": the {len(shown)} largest of {len(everyone):,} series"
        panels[0].set_title(title)
    canvas.legend(figure)


def _draw(model: Model, series: _Series, axes: Axes, *, is_named: bool) -> None:
    history, place, design = series.history, series.place, model.blueprint.design
    layout, last = history.layout, history.roster.lasts[series.place]
    count = min(_CYCLES_AHEAD * max(layout.period, 6), max(history.is_seen[place].sum() // 2, 3))
    # The other features are not known yet, so they get the effect of a gap.
    x = np.full((count, len(design.names)), np.nan)
    x[:, layout.column] = last + layout.step * np.arange(1, count + 1)
    x[:, list(series.cells)] = list(series.cells.values())
    if design.offset is not None:
        x[:, design.offset] = history.others[place, -1]
    predictions = model.fit.predict(x)
    band = facet_of(model.fit, Forecasts).forecast_bounds(x, predictions, _LEVEL)
    steps = np.flatnonzero(history.is_seen[place])[-_HISTORY_A_FORECAST * count :]
    seen = last + layout.step * (steps + 1 - history.weights.shape[1])
    past, future = np.split(canvas.as_dates(np.append(seen, x[:, layout.column])), [len(seen)])
    names = ["history", "forecast", f"{_LEVEL:.0%} interval"] if is_named else [None] * 3
    axes.plot(past, history.actual[place, steps], color=BLUE, linewidth=1.3, label=names[0])
    axes.plot(future, predictions, color=RED, linewidth=1.6, label=names[1])
    lower, upper = (model.fit.form.domain(band[end]) for end in ("lower", "upper"))
    axes.fill_between(future, lower, upper, color=RED, alpha=0.15, linewidth=0, label=names[2])
    if past.dtype.kind == "M":
        canvas.few_dates(axes.xaxis)
