"""The answer of the effects route."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from leastwise.core.errors import NotFound
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Curves
from leastwise.engine.options import Options
from leastwise.engine.shown import Shown, ShownAxis, ShownPart
from leastwise.models.members import member_fit
from leastwise.models.model import Model

_MOST_DAYS = 2.9e6  # from 1970, within the years that a date can spell


class WhichMember(Options):
    member: str | None = Field(
        None, description="With `by`: the `key` of the member whose effects these are."
    )


def shown_of(model: Model) -> Shown:
    if curves := model.fit.facet(Curves):
        return curves.shown()
    if model.report.members and not model.blueprint.view.expanded:
        raise NotFound("Each member has its own effects. Name one by its key, as `member`.")
    raise NotFound("Only a model of method=additive has effects.")


def as_times(days: Floats) -> Any:
    return np.round(days.clip(-_MOST_DAYS, _MOST_DAYS) * 86_400).astype("datetime64[s]")


def effects_of(model: Model, member: str | None = None) -> dict[str, Any]:
    if member is not None:
        model = replace(model, fit=member_fit(model, member))
    shown = shown_of(model)
    return {
        "baseline": shown.baseline,
        "transform": model.fit.link.name,
        "effects": [_entry(part) for part in shown.parts],
    }


def _entry(part: ShownPart) -> dict[str, Any]:
    entry = part.summary.model_dump() | {"features": [axis.name for axis in part.axes]}
    points = [_points(axis) for axis in part.axes]
    if part.band is None or part.rows is None:
        return entry | {
            "kind": "pair",
            "x": points[0],
            "y": points[1],
            "grid": np.ascontiguousarray(part.effect),
        }
    columns = {
        "effect": part.effect,
        "lower": part.band[0],
        "upper": part.band[1],
        "rows": part.rows,
    }
    entry |= (
        {"kind": "levels", "levels": points[0]}
        if part.axes[0].labels
        else {"kind": "curve", "x": points[0]}
    )
    entry |= {name: values[:-1] for name, values in columns.items()}
    return entry | {"missing": {name: float(values[-1]) for name, values in columns.items()}}


def _points(axis: ShownAxis) -> Any:
    if axis.unit == "date":
        return np.datetime_as_string(as_times(axis.points), "auto").tolist()
    return axis.labels or axis.points
