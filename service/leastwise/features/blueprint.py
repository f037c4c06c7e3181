"""What was learned from the training table, which travels with the model and is replayed."""

from functools import cached_property, partial
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.features.encoded import Batch, Encoded, encode, table_rows
from leastwise.features.matching import Training, as_trained, match_columns
from leastwise.features.options import MAX_DEGREE, Roles, RowOptions
from leastwise.features.rows import Plan, role_values
from leastwise.features.terms import Feature, Terms
from leastwise.tables.block import Reading, settle
from leastwise.tables.cells.spelling import fold
from leastwise.tables.names import repeated
from leastwise.tables.options import DateFormat
from leastwise.tables.table import Table


class Blueprint(BaseModel):
    """The fields are what is stored. Terms follow from them, and so cannot contradict them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    target: str
    features: list[str] = Field(min_length=1)
    levels: dict[str, Annotated[list[str], Field(min_length=1)]] = {}  # of each category
    dates: dict[str, DateFormat | None] = {}  # the format of each date, where one was needed
    degree: int = Field(1, ge=1, le=MAX_DEGREE)
    interactions: bool = False
    weights: str | None = None
    # How the training file was written; its columns only where they are not just the features.
    layout: list[str] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    na: list[str] = Field([], max_length=100)
    not_na: list[str] = Field([], max_length=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        features = set(self.features)
        if len(features) < len(self.features) or self.target in features:
            raise ValueError("the target and the features must all have different names")
        if not self.levels.keys() <= features or not self.dates.keys() <= features - {*self.levels}:
            raise ValueError("each category and each date must be a feature, and not be both")
        if any(repeated([fold(level) for level in own]) for own in self.levels.values()):
            raise ValueError("the levels of a category must differ")
        if self.layout is not None and (repeated(self.layout) or not features <= {*self.layout}):
            raise ValueError("the layout must name each feature once")
        self._terms.check_count()
        if not self.terms or repeated(self.terms):
            raise ValueError("there must be terms, all with different names")
        return self

    @cached_property
    def _terms(self) -> Terms:
        return Terms(self.features, self.levels, self.degree, self.interactions)

    @cached_property
    def terms(self) -> list[str]:
        return self._terms.names

    @cached_property
    def products(self) -> list[tuple[int, int, int]]:
        """(term, left, right) for each power and interaction; left and right come earlier."""
        return self._terms.products

    @cached_property
    def design(self) -> Design:
        products = {term: (left, right) for term, left, right in self.products}
        return Design(self.terms, products, derived=list(products))

    @cached_property
    def columns(self) -> list[Feature]:
        return [
            Feature(name, "category", self.levels[name])
            if name in self.levels
            else Feature(name, "date" if name in self.dates else "number")
            for name in self.features
        ]

    @cached_property
    def _terms_are_features(self) -> bool:
        reordered = self.layout is not None and len(self.layout) == len(self.features)
        return not (self.levels or self.products or self.na or reordered)

    def takes_as_is(self, x: Floats) -> bool:
        """Are these finite, unnamed rows already the terms?"""
        return x.shape[1:] == (len(self.features),) and self._terms_are_features

    def expand(self, x: Floats) -> Floats:
        """All terms from the base terms."""
        return self._terms.expand(x)

    def replay(
        self,
        table: Table,
        options: RowOptions,
        roles: Roles,
        *,
        target: bool,
        unseen: Literal["error", "null"],
    ) -> Encoded:
        """Turn new rows into the terms of the training rows."""
        if (
            table.x is not None
            and self.takes_as_is(table.x)
            and table.header in (None, self.features)
            and (table.y is not None or not target)
            and table.sizes[0]
            and not (options.na or roles.given())
        ):
            held = Batches.held([Batch(table.x, table.y if target else None)])
            return Encoded(held, table.sizes, table.sizes, 0, [], False)

        if self.not_na:
            options = options.model_copy(update={"not_na": [*self.not_na, *(options.not_na or ())]})
            # Text is read before the model is known, and such cells are then taken for missing.
            table = table.reread(options) if table.reread else table
        training = Training(self.target, self._terms, self.layout, self.delimiter, self.decimal)
        table, decimal = as_trained(table, options, training, with_target=target)
        table.require_rows()
        given = roles.given() | ({"target": self.target} if target else {})
        features, columns, notes = match_columns(table, training, given)
        places = dict(zip(self.features, features, strict=True))
        used = frozenset([*features, *columns.values()])
        table.require_readable(used)
        plan = Plan(
            table.names,
            features,
            categories=frozenset(places[name] for name in self.levels),
            dates={places[name]: options.date_format or own for name, own in self.dates.items()},
            days=used if table.form == "matrix" else table.dates,
            roles=columns,
            refuse_missing=options.missing == "error",
        )
        reading = Reading(decimal, [*self.na, *(options.na or ())], options.not_na or ())
        blocks = table.derive(table.blocks, partial(settle, columns=used, reading=reading))
        rows, sizes = table_rows(table, blocks, plan, role_values(table, given), len(self.terms))
        return encode(table, rows, sizes, self._terms, notes, target=target, unseen=unseen)
