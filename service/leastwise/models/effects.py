"""The effects of any model, and the answer of their route."""

from typing import Any

import numpy as np
from pydantic import Field

from leastwise.core.errors import NotFound
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Curves, LocalLines
from leastwise.engine.options import Options
from leastwise.engine.shown import Shown, ShownAxis, ShownPart, ShownTogether
from leastwise.models.members import member_code, member_fit
from leastwise.models.model import Model
from leastwise.models.profiles import profiles

_MOST_DAYS = 2.9e6  # from 1970, within the years that a date can spell


class WhichMember(Options):
    """The option that picks one member of a model."""

    member: str | None = Field(
        None, description="With `by`: the `key` of the member whose effects these are."
    )


def has_effects(model: Model) -> bool:
    """Tell whether the model has effects, or each of its members has."""
    knows_averages = model.blueprint.can_impute or not model.blueprint.view.expanded
    return knows_averages and not model.fit.facet(LocalLines)


def shown_of(model: Model, member: str | None = None) -> Shown:
    """Give the effects of the model, or of the member with this key."""
    if not has_effects(model):
        raise NotFound("Local lines have no effects, nor has a line that version 0.1.0 fitted.")
    if member is None and model.report.members:
        raise NotFound("Each member has its own effects. Name one by its key, as `member`.")
    fit = model.fit if member is None else member_fit(model, member)
    if curves := fit.facet(Curves):
        return curves.shown()
    return profiles(model, None if member is None else member_code(model, member))


def ranked(shown: Shown) -> list[ShownPart | ShownTogether]:
    """List every effect, most important first."""
    parts: list[ShownPart | ShownTogether] = [*shown.parts, *filter(None, [shown.together])]
    return sorted(parts, key=lambda part: -part.summary.importance)


def as_times(days: Floats) -> Any:
    return np.round(days.clip(-_MOST_DAYS, _MOST_DAYS) * 86_400).astype("datetime64[s]")


def effects_of(model: Model, member: str | None = None) -> dict[str, Any]:
    shown = shown_of(model, member)
    return {
        "baseline": shown.baseline,
        "transform": model.fit.form.link.name,
        "effects": [_entry(part) for part in ranked(shown)],
    }


def _entry(part: ShownPart | ShownTogether) -> dict[str, Any]:
    if isinstance(part, ShownTogether):
        own = {"share": part.share, "features": part.features, "relevance": part.relevance}
        return part.summary.model_dump() | {"kind": "together"} | own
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
