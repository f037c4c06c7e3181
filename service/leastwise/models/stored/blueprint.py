"""The stored form of a blueprint, and its upgrade from format 1."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

import orjson
from pydantic import Field, NonNegativeInt, TypeAdapter, model_validator

from leastwise.engine.record import Record
from leastwise.features.blueprint import Blueprint
from leastwise.features.frame.spread import Spread
from leastwise.features.options import MAX_ABSORBED, MAX_DEGREE
from leastwise.features.terms import TERMS
from leastwise.features.terms.base import Scalar, Term, inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.features.terms.number import Exposure, Number, PlainNumbers
from leastwise.features.views.effects import MAX_FACTORS
from leastwise.features.views.view import View
from leastwise.models.report import Document
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.names import repeated
from leastwise.tables.options import DateFormat

T = TypeVar("T", bound=Term)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class _Written(Document):
    """The columns of the training table, and how it was written."""

    target: str
    features: list[str] = Field(min_length=1)
    dates: dict[str, DateFormat | None] = Field({})
    weights: str | None = None
    layout: list[str] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    na: list[str] = Field([], max_length=100)
    not_na: list[str] = Field([], max_length=100)


# The fields that a blueprint and its record hold alike.
_COPIED = [*_Written.model_fields, "impute", "clocks", "notations", "headers"]
_COPIED += ["percents", "currencies"]


class BlueprintRecord(_Written):
    """How raw columns become the model's terms."""

    terms: list[dict[str, Any]] = Field(
        min_length=1, description="Each has a `kind`, a `column`, and what that kind learns."
    )
    effects: (
        list[Annotated[list[NonNegativeInt], Field(min_length=1, max_length=MAX_FACTORS)]] | None
    ) = Field(None, min_length=1, description="A formula's products of `terms`, by position.")
    crossed: NonNegativeInt = Field(0, description="Each pair of this many terms is multiplied.")
    gaps: list[str] = Field([])
    intercept: bool = True
    expanded: bool = True
    impute: bool = False
    keys: list[dict[str, Any]] = Field(
        [],
        max_length=MAX_ABSORBED,
        description="The columns of `absorb` or `by`, with their levels.",
    )
    offsets: list[dict[str, Any]] = Field(
        [], description="The terms that are added to the sum as they stand, such as an exposure."
    )
    notations: dict[str, Notation] = Field(
        {},
        description="How columns of quantities such as 52K and 1:23:45 are read.",
    )
    percents: list[str] = Field([], description="The columns that were written as percentages.")
    currencies: dict[str, str] = Field({}, description="Of the columns that showed one.")
    raw_ranges: dict[str, Annotated[list[float], Field(min_length=4, max_length=4)]] = Field(
        {}, description="The weight, mean, least and greatest of columns inside functions."
    )
    clocks: dict[str, list[Annotated[float, Field(gt=-1, lt=1)]]] = Field({})
    headers: dict[str, str] = Field({}, description="Features' names as the file had them.")
    dormant: list[dict[str, Any]] = Field(
        [], description="Columns left out as constant or empty, which an update may take in."
    )

    @cached_property
    def blueprint(self) -> Blueprint:
        effects = self.effects and tuple(map(tuple, self.effects))
        terms = tuple(map(_term, self.terms))
        keys = tuple(_restored(Key, record) for record in self.keys)
        shape = effects or None, self.crossed, (*self.gaps,), self.intercept, self.expanded
        view = View(terms, *shape, keys, tuple(map(_offset, self.offsets)))
        dormant = tuple(_restored(Category, record) for record in self.dormant)
        ranges = {name: Spread(*seen) for name, seen in self.raw_ranges.items()}
        return Blueprint(
            view=view, dormant=dormant, raw_ranges=ranges, **{n: getattr(self, n) for n in _COPIED}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        view, features = self.blueprint.view, set(self.features)
        if len(features) < len(self.features) or self.target in features:
            raise ValueError("the target and the features must all have different names")
        read, keyed = {term.column for term in view.terms}, [key.column for key in view.keys]
        used = {*keyed, *inputs_of([*view.terms, *view.offsets])}
        if used != features or repeated(keyed) or not read >= {*self.gaps}:
            raise ValueError("each term must be of a feature, and each feature have a term")
        dated = {term.column for term in view.terms if term.reads == "date"}
        if not dated <= self.dates.keys() <= view.numeric.keys():
            raise ValueError("each date must be a feature that is not a category")
        if not self.raw_ranges.keys() <= view.numeric.keys():
            raise ValueError("each range must be of a column of numbers")
        if self.layout is not None and (repeated(self.layout) or not features <= {*self.layout}):
            raise ValueError("the layout must name each feature once")
        dormant = self.blueprint.dormant
        if repeated([self.target, *features, *(term.column for term in dormant)]) or any(
            len(term.levels) > 1 for term in dormant
        ):
            raise ValueError("a dormant column must be no other column, and have at most one level")
        effects = view.effects or ()
        if self.crossed > len(view.terms) or any(
            max(effect) >= len(view.terms) or len({*effect}) < len(effect) for effect in effects
        ):
            raise ValueError("each product must be of different terms of the model")
        view.check_count()
        if not view.names or repeated(view.names):
            raise ValueError("there must be terms, all with different names")
        return self


def blueprint_record(blueprint: Blueprint) -> Record:
    """Write what `BlueprintRecord` reads."""
    view = blueprint.view
    return {name: getattr(blueprint, name) for name in _COPIED} | {
        "terms": _term_records(view.terms),
        "effects": view.effects or None,
        "crossed": view.crossed,
        "gaps": view.gaps,
        "intercept": view.intercept,
        "expanded": view.expanded,
        "keys": [_fields(key) for key in view.keys],
        "offsets": _term_records(view.offsets),
        "raw_ranges": {name: list(seen) for name, seen in blueprint.raw_ranges.items()},
        "dormant": [_fields(term) for term in blueprint.dormant],
    }


def _term_records(terms: Sequence[Term]) -> list[Record]:
    if not isinstance(terms, PlainNumbers):
        return [{"kind": term.kind} | _fields(term) for term in terms]
    pairs = zip(terms.columns, terms.seen, strict=True)
    return [{"kind": Number.kind, "column": column, "seen": seen[:]} for column, seen in pairs]


def _fields(term: Term) -> Record:
    fields: Record = _adapter(type(term)).serializer.to_python(term, exclude_defaults=True)
    return fields


def _restored(kind: type[T], record: Record) -> T:
    term: T = _adapter(kind).validate_json(orjson.dumps(record), strict=True)
    term.check()
    return term


def _term(record: dict[str, Any]) -> Term:
    if (kind := TERMS.get(str(record.get("kind")))) is None:
        raise ValueError("a term is of a kind that this version does not know")
    return _restored(kind, record)


def _offset(record: dict[str, Any]) -> Scalar:
    term = _restored(Exposure, record) if record.get("kind") == Exposure.kind else _term(record)
    if not isinstance(term, Scalar):
        raise ValueError("an offset must be a number")
    return term


class BlueprintV1(_Written):
    """A blueprint as format 1 stored it."""

    levels: dict[str, Annotated[list[str], Field(min_length=1)]] = Field({})
    degree: int = Field(1, ge=1, le=MAX_DEGREE)
    interactions: bool = False

    def upgraded(self) -> BlueprintRecord:
        """It dropped incomplete rows, learned no ranges, and knew numeric codes by value alone."""
        terms: list[dict[str, Any]] = []
        for name in self.features:
            terms.append({"kind": "date" if name in self.dates else "number", "column": name})
            if levels := self.levels.get(name):
                weights = [1.0] * len(levels)
                terms[-1] |= {"kind": "category", "levels": levels, "weights": weights}
                terms[-1] |= {"by_value": True}
        terms += [
            {"kind": "power", "column": name, "exponent": exponent}
            for name in self.features
            for exponent in range(2, self.degree + 1)
            if name not in self.levels
        ]
        return BlueprintRecord(
            **{name: getattr(self, name) for name in _Written.model_fields},
            terms=terms,
            crossed=len(self.features) if self.interactions else 0,
        )
