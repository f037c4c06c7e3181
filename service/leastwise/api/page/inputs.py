"""The form for one row: a field for each feature, which starts at a typical value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from leastwise.answers import display
from leastwise.api.page import typed
from leastwise.core.errors import InvalidData
from leastwise.features.blueprint import Blueprint, Feature
from leastwise.features.terms.base import Scalar
from leastwise.models.model import Model
from leastwise.tables.cells.spelling import reads_two_ways

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_DAYS = 700_000  # from 1970, within the years that a date can spell


@dataclass(frozen=True)
class Input:
    feature: Feature
    typical: str = ""
    hint: str = ""


def of(model: Model, first: Sequence[str]) -> list[Input]:
    """The form's fields: the keys of `by` or `absorb`, those in `first`, and then the rest."""
    blueprint = model.blueprint
    places = {name: at for at, name in enumerate(first)}
    places |= {key.column: -1 for key in blueprint.view.keys}
    scalars = {t.column: t for t in blueprint.view.terms if isinstance(t, Scalar) and t.plain}
    medians = {}
    if model.distribution:
        medians = dict(zip(blueprint.design.names, model.distribution.medians, strict=True))
    return [
        _input(blueprint, feature, scalars.get(feature.name), medians.get(feature.name))
        for feature in sorted(blueprint.columns, key=lambda f: places.get(f.name, len(places)))
    ]


def _input(
    blueprint: Blueprint, feature: Feature, term: Scalar | None, median: float | None
) -> Input:
    if feature.kind == "category":
        own = blueprint.categories[feature.name]
        return Input(feature, own.levels[int(np.argmax(own.weights))] or "")
    if term is None or not term.seen.weight:
        return Input(feature, hint="Such as 2024-01-31" if feature.kind == "date" else "")
    low, high = term.seen.low, term.seen.high
    if feature.kind == "date":
        if max(-low, high) > _MOST_DAYS:
            return Input(feature)
        first, last = (_EPOCH + timedelta(day) for day in (low, high))
        hint = f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
        return Input(feature, _moment(last, blueprint.clocks.get(feature.name)), hint)
    middle = term.seen.mean if median is None else median
    text = np.format_float_positional(middle, 10, fractional=False, trim="-")
    if blueprint.decimal == "," and reads_two_ways(text):
        text += "0"
    return Input(feature, text, f"{display.number(low)} to {display.number(high)}")


def _moment(time: datetime, offsets: Sequence[float] | None) -> str:
    """A time as the training cells were written: with a clock and a zone only if they had them."""
    if offsets is None:
        return time.date().isoformat()
    if not offsets:
        return time.replace(tzinfo=None).isoformat(" ", "minutes")
    zone = timezone(timedelta(minutes=round(offsets[0] * 1_440)))
    return time.astimezone(zone).isoformat(" ", "minutes")


def row(blueprint: Blueprint, texts: Mapping[str, str]) -> dict[str, float | str | None]:
    """The cells that the typed texts stand for."""

    def cell(feature: Feature) -> float | str | None:
        text = texts.get(feature.name, "").strip()
        if text and feature.kind == "number" and feature.name not in blueprint.notations:
            field = f"column:{feature.name}"
            return typed.number(text, field, expects_comma=blueprint.decimal == ",")
        return text or None

    return {feature.name: cell(feature) for feature in blueprint.columns}


def refusal(blueprint: Blueprint, error: InvalidData) -> InvalidData:
    """The error for a typed row, without the advice that is meant for files."""
    detail = error.detail.removeprefix("Row 1 of ")
    if error.columns and error.columns[0] in blueprint.dates and "`date_format`" in detail:
        detail = "Write the date with its year first, as in 2024-01-31."
    return InvalidData(detail, columns=error.columns)
