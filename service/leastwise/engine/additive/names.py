"""What the parts of an additive model are called, and which pair a user's name means."""

from difflib import get_close_matches

from leastwise.core.errors import InvalidRequest
from leastwise.engine.additive.axes import AxisName
from leastwise.engine.additive.calendar import CYCLES
from leastwise.engine.data.design import Design


def axis_label(name: AxisName, design: Design) -> str:
    """A date's own name stands for its trend."""
    feature, cycle = design.names[name[0]], name[1].replace(" ", "_")
    return f"{cycle}({feature})" if cycle else feature


def named_pair(text: str, design: Design) -> tuple[AxisName, AxisName]:
    names = [
        (feature, cycle)
        for feature, penalty in enumerate(design.penalties)
        for cycle in ["", *(CYCLES if penalty == "date" else ())]
        if cycle != "weekday of month"  # too many levels to pair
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
        nearest = get_close_matches(unknown[0], axes, 1)
        message = f"{text!r} names {unknown[0]!r}, which is not a feature."
        message += f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InvalidRequest(f"pairs: {message}", errors=[(["pairs"], message)])
