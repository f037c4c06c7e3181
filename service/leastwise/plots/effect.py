"""One part of an additive model, for a page that lays the parts out itself."""

from matplotlib.figure import Figure

from leastwise.errors import NotFound
from leastwise.models.effects import shown_of
from leastwise.models.model import Model
from leastwise.plots.effects import _PANEL_HEIGHT, _PANEL_WIDTH, _bars, _curve, _map


def effect(model: Model, rank: int, figure: Figure) -> None:
    parts = shown_of(model).parts
    if not 0 <= rank < len(parts):
        raise NotFound("The model has no such effect.")
    figure.set_size_inches(_PANEL_WIDTH, _PANEL_HEIGHT)
    part = parts[rank]
    draw = _map if len(part.axes) == 2 else _bars if part.axes[0].labels else _curve
    axes = figure.subplots()
    axes.tick_params(labelsize=8)
    draw(part, axes)
