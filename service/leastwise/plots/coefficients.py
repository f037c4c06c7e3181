"""The scaled coefficients, largest first."""

import numpy as np
from matplotlib.figure import Figure

from leastwise.engine.facets import Coefficients
from leastwise.engine.method import facet_of
from leastwise.engine.response.links import IDENTITY
from leastwise.models.model import Model
from leastwise.plots import canvas
from leastwise.plots.canvas import INK

_MOST_TERMS = 30
_UNITS = {"std": "standard deviation", "variance": "variance", "none": "unit"}


def coefficients(model: Model, figure: Figure) -> None:
    report, line = model.report, facet_of(model.fit, Coefficients).line
    scaled = np.array(report.scaled_coefficients)
    used, total = int(np.count_nonzero(scaled)), len(scaled)
    count = total if total <= _MOST_TERMS else min(max(used, 1), _MOST_TERMS)
    shown = np.argsort(-np.abs(scaled), kind="stable")[:count]
    figure.set_figheight(max(2.4, 1.1 + 0.22 * count))
    axes = figure.subplots()
    canvas.bars(axes, canvas.labels([report.terms[j] for j in shown], 34), scaled[shown])
    title = "Scaled coefficients"
    if count < total:
        title = f"The {count} largest of {total:,} coefficients"
        title += f" ({total - used:,} are 0)" if used < total else ""
    if inference := report.inference:
        scales = np.full(total, np.nan)
        scales[line.terms] = line.scales
        low, high = np.array([inference.lower, inference.upper], float)[:, -total:] * scales
        axes.hlines(range(count), low[shown], high[shown], color=INK, linewidth=1.3)
        title += ", with 95% intervals" if np.isfinite(low).any() else ""
    target, link = canvas.label(report.target, 26), model.fit.form.sum_link
    target = target if link == IDENTITY else f"{link.name}({target})"
    axes.set_xlabel(f"Change in {target} per {_UNITS[str(report.params['scale'])]} of the term")
    canvas.heading(figure, title)
