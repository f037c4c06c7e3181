"""The form for one row: a field for each feature, which starts at a typical value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from leastwise.api.page import typed
from leastwise.core.errors import InvalidData
from leastwise.features.blueprint import Blueprint, Feature
from leastwise.models.model import Model
from leastwise.tables.cells.dates import readings
from leastwise.tables.cells.spelling import reads_two_ways

Cell = float | str | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_DAYS = 700_000  # from 1970, within the years that a date can spell


@dataclass(frozen=True)
class Input:
    feature: Feature
    typical: str = ""
    hint: str = ""


def of(model: Model, first: Sequence[str]) -> list[Input]:
    """List the form's fields: the keys of `by` or `absorb`, those in `first`, and then the rest."""
    blueprint = model.blueprint
    places = {name: at for at, name in enumerate(first)}
    places |= {key.column: -1 for key in blueprint.view.keys}
    medians = {}
    if model.distribution:
        medians = dict(zip(blueprint.design.names, model.distribution.medians, strict=False))
    return [
        _input(blueprint, feature, medians.get(feature.name))
        for feature in sorted(blueprint.columns, key=lambda f: places.get(f.name, len(places)))
    ]


def _input(blueprint: Blueprint, feature: Feature, median: float | None) -> Input:
    name = feature.name
    if feature.kind == "category":
        own = blueprint.categories[name]
        return Input(feature, own.levels[int(np.argmax(own.weights))] or "")
    if not (hint := training_range(blueprint, name)):
        return Input(feature, hint="Such as 2024-01-31" if feature.kind == "date" else "")
    seen = blueprint.ranges[name]
    if feature.kind == "date":
        last = _EPOCH + timedelta(seen.high)
        return Input(feature, _moment(last, blueprint.clocks.get(name)), hint)
    is_inside_function = median is None or name in blueprint.raw_ranges
    text = (
        written(blueprint, name, seen.mean, 4)
        if is_inside_function
        else written(blueprint, name, median or 0.0)
    )
    if blueprint.decimal == "," and reads_two_ways(text):
        text = text.replace("%", "") + "0" + "%" * text.endswith("%")
    return Input(feature, text, hint)


def written(blueprint: Blueprint, name: str, cell: Cell, digits: int = 10) -> str:
    """Write a cell as its column was written in the training rows: 15% or 4:30, say."""
    if not isinstance(cell, float):
        return cell or ""
    if blueprint.notations.get(name) in ("m:ss", "sixtieths") and cell >= 0:
        minutes, seconds = divmod(round(cell, 2), 60)
        return f"{minutes:.0f}:{seconds:05.2f}".removesuffix(".00")
    is_percent = name in blueprint.percents
    value = 100 * cell if is_percent else cell
    if not 1e-9 < abs(value or 1) < 1e15:
        return f"{value:.{digits}g}" + "%" * is_percent
    digits = max(digits, len(f"{abs(value):.0f}"))
    return np.format_float_positional(value, digits, fractional=False, trim="-") + "%" * is_percent


def training_range(blueprint: Blueprint, name: str) -> str:
    """Say where a column's training values lay, or nothing if that is not known."""
    if not (seen := blueprint.ranges.get(name)):
        return ""
    if name not in blueprint.dates:
        return " to ".join(written(blueprint, name, float(end), 5) for end in (seen.low, seen.high))
    if max(-seen.low, seen.high) > _MOST_DAYS:
        return ""
    return " to ".join(
        (_EPOCH + timedelta(end)).date().isoformat() for end in (seen.low, seen.high)
    )


def _moment(time: datetime, offsets: Sequence[float] | None) -> str:
    """Write a time as the training cells were: with a clock and a zone only if they had them."""
    if offsets is None:
        return time.date().isoformat()
    if not offsets:
        return time.replace(tzinfo=None).isoformat(" ", "minutes")
    zone = timezone(timedelta(minutes=round(offsets[0] * 1_440)))
    return time.astimezone(zone).isoformat(" ", "minutes")


def row(blueprint: Blueprint, texts: Mapping[str, str]) -> dict[str, Cell]:
    """Read the typed texts as cells. In a column of percentages, 15 is 15%."""

    def cell(feature: Feature) -> Cell:
        name, text = feature.name, texts.get(feature.name, "").strip()
        if not text or feature.kind != "number":
            return text or None
        value = typed.number(
            text,
            f"column:{name}",
            expects_comma=blueprint.decimal == ",",
            notation=blueprint.notations.get(name, "scaled"),
        )
        return value / 100 if name in blueprint.percents and "%" not in text else value

    return {feature.name: cell(feature) for feature in blueprint.columns}


def beyond(blueprint: Blueprint, cells: Mapping[str, Cell]) -> dict[str, str]:
    """Find the fields that lie outside the training rows, each with its range.

    A date may lie a little ahead, as that is what a forecast is for.
    """
    found = {}
    for name, seen in blueprint.ranges.items():
        cell, (low, high) = cells[name], (seen.low, seen.high)
        if name in blueprint.dates and isinstance(cell, str):
            cell, (low, high) = (
                min(readings(cell, blueprint.dates[name]), default=None),
                seen.bounds,
            )
        rounding = 1e-9 * (high - low)
        if isinstance(cell, float) and not low - rounding <= cell <= high + rounding:
            found[name] = training_range(blueprint, name)
    return found


def refusal(blueprint: Blueprint, error: InvalidData) -> InvalidData:
    """Make the error for a typed row, without the advice that is meant for files."""
    detail = error.detail.removeprefix("Row 1 of ").replace("Row 1 has", "There is")
    detail = detail.replace(" or the formula", "")
    if error.columns and error.columns[0] in blueprint.dates and "`date_format`" in detail:
        detail = "Write the date with its year first, as in 2024-01-31."
    return InvalidData(detail, columns=error.columns)
