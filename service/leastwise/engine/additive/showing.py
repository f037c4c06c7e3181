"""From a part's table to what is drawn."""

import calendar

import numpy as np

from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.model import SumOfParts
from leastwise.engine.additive.names import axis_label
from leastwise.engine.additive.parts import AdditivePart
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.results import Effect
from leastwise.engine.shown import ShownAxis, ShownPart

_BAND = 1.96  # standard errors, for 95%
_DAYS_A_WEEK, _WEEKS_A_MONTH = 7, 5
_ORDINALS = ("1st", "2nd", "3rd", "4th", "5th")


def shown_part(model: SumOfParts, design: Design, part: AdditivePart, summary: Effect) -> ShownPart:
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
    week, weekday = divmod(code, _DAYS_A_WEEK)
    if axis.cycle == "weekday":
        return calendar.day_name[weekday]
    month, week = divmod(week, _WEEKS_A_MONTH)
    return f"{_ORDINALS[week]} {calendar.day_name[weekday]} of {calendar.month_name[month + 1]}"
