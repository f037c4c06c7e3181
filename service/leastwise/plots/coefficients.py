"""The scaled coefficients, largest first."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from leastwise.engine.facets import Coefficients
from leastwise.engine.method import facet_of
from leastwise.engine.response.links import IDENTITY
from leastwise.models.model import Model
from leastwise.plots.canvas import BLUE, INK, RED, is_small, label, labels

_MOST_TERMS = 30
_UNITS = {"std": "standard deviation", "variance": "variance", "none": "unit"}


def coefficients(model: Model, figure: Figure) -> None:
    report, line = model.report, facet_of(model.fit, Coefficients).line
    scaled = np.array(report.scaled_coefficients)
    used, total = int(np.count_nonzero(scaled)), len(scaled)
    count = total if total <= _MOST_TERMS else min(max(used, 1), _MOST_TERMS)
    shown = np.argsort(-np.abs(scaled), kind="stable")[:count]
    small = is_small(figure)
    figure.set_figheight(max(2.4, 1.1 + 0.4 * small + 0.22 * count))
    axes, places = figure.subplots(), np.arange(count)
    axes.barh(places, scaled[shown], 0.62, color=[BLUE if b >= 0 else RED for b in scaled[shown]])
    title = "Scaled coefficients"
    if count < total:
        title = f"The {count} largest of {total:,} coefficients"
        title += f" ({total - used:,} are 0)" if used < total else ""
    if inference := report.inference:
        scales = np.full(total, np.nan)
        scales[line.terms] = line.scales
        low, high = (
            np.array(b[-total:], float) * scales for b in (inference.lower, inference.upper)
        )
        axes.hlines(places, low[shown], high[shown], color=INK, linewidth=1.3)
        title += ", with 95% intervals" if np.isfinite(low).any() else ""
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(places, labels([report.terms[j] for j in shown], 22 if small else 34))
    axes.set_ylim(count - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    unit = _UNITS[str(report.params["scale"])]
    target, link = label(report.target, 26), model.fit.form.link
    link = model.fit.form.family.link if link == IDENTITY else link
    target = target if link == IDENTITY else f"{link.name}({target})"
    if small:
        axes.locator_params(axis="x", nbins=3)
        figure.supxlabel(f"Change in {target}\nper {unit} of the term", fontsize="medium")
        title = textwrap.fill(title, 38)
    else:
        axes.set_xlabel(f"Change in {target} per {unit} of the term")
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontsize=11)
