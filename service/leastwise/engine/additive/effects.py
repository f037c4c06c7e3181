"""The parts of an additive model as users meet them: their names, and what is drawn."""

import calendar

import numpy as np

from leastwise.core.errors import InvalidRequest
from leastwise.core.suggestions import near_miss
from leastwise.engine.additive.axes import Axis, AxisName
from leastwise.engine.additive.constants import UNPAIRED_CYCLES
from leastwise.engine.additive.model import AdditiveModel, AdditivePart
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.predictor.calendar import CYCLES
from leastwise.engine.results import Effect
from leastwise.engine.shown import ShownAxis, ShownPart

_BAND = 1.96  # standard errors, for 95%
_DAYS_A_WEEK, _WEEKS_A_MONTH = 7, 5
_ORDINALS = ("1st", "2nd", "3rd", "4th", "5th")
_DAYS_LEFT = {0: "last day", 1: "1 day before", 7: "earlier"}


def axis_label(name: AxisName, design: Design) -> str:
    """Name an axis. A date's own name stands for its trend."""
    feature, cycle = design.names[name[0]], name[1].replace(" ", "_")
    return f"{cycle}({feature})" if cycle else feature


def named_pair(text: str, design: Design) -> tuple[AxisName, AxisName]:
    names = [
        (feature, cycle)
        for feature, penalty in enumerate(design.penalties)
        for cycle in ["", *(CYCLES if penalty == "date" else ())]
        if cycle not in UNPAIRED_CYCLES
    ]
    axes = {axis_label(name, design): name for name in names}
    # A formula's s(x) also answers to x.
    axes = {owner: (feature, "") for feature, owner in enumerate(design.owners)} | axes
    # A column's name may itself hold a colon.
    cuts = [(text[:at].strip(), text[at + 1 :].strip()) for at, c in enumerate(text) if c == ":"]
    for first, second in cuts:
        if first in axes and second in axes and axes[first] != axes[second]:
            return min(axes[first], axes[second]), max(axes[first], axes[second])
    message = f"{text!r} is not two different features joined by a colon."
    if unknown := [name for cut in cuts[:1] for name in cut if name not in axes]:
        nearest = near_miss(unknown[0], axes)
        message = f"{text!r} names {unknown[0]!r}, which is not a feature."
        message += f" Did you mean {nearest!r}?" if nearest else ""
    raise InvalidRequest(f"pairs: {message}", errors=[(["pairs"], message)])


def shown_part(
    model: AdditiveModel, design: Design, part: AdditivePart, summary: Effect
) -> ShownPart:
    response, constant = model.response, model.constant

    def in_own_units(values: Floats) -> Floats:
        return response.mean(constant + values) - response.mean(np.array([constant]))

    axes = [_axis(design, model.axes[index], part.weights) for index in part.axes]
    if part.weights is None or part.errors is None:
        cells = part.values[np.ix_(*(axis.slots for axis in axes))]
        return ShownPart(summary, axes, in_own_units(cells))
    slots = np.append(axes[0].slots, len(part.values) - 1)
    values, margins = part.values[slots], _BAND * part.errors[slots]
    band = in_own_units(values - margins), in_own_units(values + margins)
    return ShownPart(summary, axes, in_own_units(values), band, part.weights[slots])


def _axis(design: Design, axis: Axis, weights: Floats | None) -> ShownAxis:
    slots, name = np.arange(len(axis.knots)), axis_label(axis.name, design)
    if not axis.is_curve:
        labels = [_level(design, axis, code) for code in axis.knots.astype(int).tolist()]
        return ShownAxis(name, "level", slots, axis.knots, labels)
    if weights is not None and len(seen := np.flatnonzero(weights[:-1])):
        slots = slots[seen[0] : seen[-1] + 1]
    if axis.cycle == "season":
        return ShownAxis(name, "day of year", slots, axis.knots[slots] + 1, None)
    is_date = design.penalties[axis.feature] == "date" and not axis.cycle
    points = axis.knots[slots] + (axis.cycle == "day of month")
    return ShownAxis(name, "date" if is_date else "number", slots, points, None)


def _level(design: Design, axis: Axis, code: int) -> str:
    if not axis.cycle:
        return design.levels[axis.feature][code]
    if axis.cycle == "days to month end":
        return _DAYS_LEFT.get(code, f"{code} days before")
    if axis.cycle == "workday of month":
        return ("other", "first", "last")[code]
    week, weekday = divmod(code, _DAYS_A_WEEK)
    if axis.cycle == "weekday":
        return calendar.day_name[weekday]
    month, week = divmod(week, _WEEKS_A_MONTH)
    return f"{_ORDINALS[week]} {calendar.day_name[weekday]} of {calendar.month_name[month + 1]}"
