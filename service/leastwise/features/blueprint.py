"""The blueprint holds what was learned from the training table, to be replayed on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.design import Design
from leastwise.features.frame.account import Account
from leastwise.features.frame.clocks import Clocks, merged_clocks
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.spread import Spread
from leastwise.features.terms.base import Reads, Scalar, inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.number import Exposure, Number
from leastwise.features.views.design import design_of
from leastwise.features.views.view import View
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.cells.spelling import PERCENT


@dataclass(frozen=True, slots=True)
class Feature:
    """A column that a model takes, as a form would ask for it."""

    name: str
    kind: Reads
    levels: Sequence[str] = ()


@dataclass(frozen=True)
class Blueprint:
    """How a table's columns become a model's terms."""

    target: str
    features: list[str]
    view: View
    impute: bool = False
    dates: dict[str, str | None] = field(default_factory=dict)  # each one's format, if needed
    clocks: Clocks = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)  # of the target and roles too
    percents: list[str] = field(default_factory=list)  # the columns that were written as 15%
    currencies: dict[str, str] = field(default_factory=dict)  # of the columns that showed one
    # Of the columns that enter only through a function, whose terms know that function's range.
    raw_ranges: dict[str, Spread] = field(default_factory=dict)
    weights: str | None = None
    # How the training file was written; its columns only where they are not just the features.
    layout: list[str] | None = None
    headers: dict[str, str] = field(default_factory=dict)  # where a feature's name was tidied
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    na: list[str] = field(default_factory=list)
    not_na: list[str] = field(default_factory=list)
    dormant: tuple[Category, ...] = ()  # columns left out as constant or empty; see `update/`

    @property
    def terms(self) -> list[str]:
        """The names of the view's columns."""
        return self.view.names

    @cached_property
    def exposure(self) -> str | None:
        return next((t.column for t in self.view.offsets if isinstance(t, Exposure)), None)

    @cached_property
    def reported_features(self) -> list[str]:
        """The columns that rows need, less those that only give an offset."""
        view = self.view
        if not view.offsets:
            return self.features
        own = set(inputs_of([*view.terms, *view.keys]))
        return [name for name in self.features if name in own]

    @cached_property
    def signs(self) -> dict[str, str]:
        """The currency or percent sign of each column that had one."""
        return self.currencies | dict.fromkeys(self.percents, PERCENT)

    @cached_property
    def design(self) -> Design:
        return design_of(self.view)

    @cached_property
    def categories(self) -> dict[str, Category]:
        terms = (*self.view.keys, *self.view.categorical.values())
        return {term.column: term for term in terms if isinstance(term, Category)}

    @cached_property
    def columns(self) -> list[Feature]:
        return [
            Feature(name, "category", [text for text in own.levels if text is not None])
            if (own := self.categories.get(name)) and name not in self.view.numeric
            else Feature(name, "date" if name in self.dates else "number")
            for name in self.features
        ]

    @cached_property
    def plain_ranges(self) -> dict[str, Spread]:
        """Where each column that is a term as it stands lay in the training rows."""
        return {t.column: t.seen for t in self.view.terms if t.plain and isinstance(t, Scalar)}

    @cached_property
    def ranges(self) -> dict[str, Spread]:
        """Where each column of numbers or dates lay in the training rows, if that is known."""
        ranges = self.raw_ranges | self.plain_ranges
        return {name: own for name, own in ranges.items() if own.weight}

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        bounds = [self.plain_ranges.get(name, Spread()).bounds for name in self.view.numeric]
        low, high = np.reshape(bounds, (-1, 2)).T.copy()
        return low[None], high[None]  # as rows, which spares one row any broadcasting

    def beyond(self, numbers: Floats) -> Mask | None:
        """Mark a frame's numbers that are well outside their ranges, or give None if none is."""
        low, high = self._bounds
        beyond = numbers < low
        beyond |= numbers > high
        return beyond if np.count_nonzero(beyond) else None

    @cached_property
    def can_impute(self) -> bool:
        """Whether the columns' means are known, which models of format 1 did not learn."""
        return self.impute or not any(
            term.by_value if isinstance(term, Category) else not term.seen.weight
            for term in self.view.terms
            if isinstance(term, Category | Scalar)
        )

    @cached_property
    def flag_columns(self) -> list[str]:
        """The numeric features that went from 0 to 1, and so may come as booleans."""
        return [name for name, own in self.plain_ranges.items() if (own.low, own.high) == (0, 1)]

    @cached_property
    def local_clocks(self) -> Clocks:
        """The clocks of the columns whose terms depend on the local clock, not just the instant."""
        dated = (term for term in self.view.terms if term.reads == "date")
        local = {term.column for term in dated if not isinstance(term, Scalar) or term.curved}
        return {name: offsets for name, offsets in self.clocks.items() if name in local}

    @cached_property
    def _terms_are_features(self) -> bool:
        reordered = self.layout is not None and len(self.layout) == len(self.features)
        return self.view.is_plain and not (self.na or reordered or self.view.keys)

    def takes_as_is(self, x: Floats) -> bool:
        """Tell whether these finite rows are the view's columns as they stand, with no flag."""
        fits = x.shape[1:] == (len(self.features),) and self._terms_are_features
        return fits and self.beyond(x) is None

    @cached_property
    def arguments(self) -> list[Number]:
        """The columns that enter only through functions, as terms that can learn their ranges."""
        return [Number(name, seen=seen) for name, seen in self.raw_ranges.items()]

    def learned(self, view: View, account: Account, arguments: Sequence[Spread]) -> "Blueprint":
        """Take in some rows: a view that has learned from them, and what `arguments` observed."""
        clocks = merged_clocks(self.clocks, account.zones)
        signs = dict(sorted(account.currencies)) | self.signs
        return replace(
            self,
            view=view,
            percents=[name for name, sign in signs.items() if sign == PERCENT],
            currencies={name: sign for name, sign in signs.items() if sign != PERCENT},
            clocks={name: offsets for name, offsets in clocks.items() if name in self.dates},
            raw_ranges={t.column: t.seen for t in map(Number.learned, self.arguments, arguments)},
            dormant=tuple(
                replace(term, weights=tuple(weight + account.weight for weight in term.weights))
                for term in self.dormant
            ),
        )

    def along(self, row: Floats, column: int, values: Floats) -> Floats:
        """Copy a row for each of these values of one plain number, with its terms in step."""
        view = self.view
        numbers = np.ones((len(values), len(view.numeric)))
        codes = {place: np.zeros(len(values)) for place in view.categorical}
        for at, (term, *others) in enumerate(view.factors):
            if term.plain and isinstance(term, Scalar) and not others:
                numbers[:, view.numeric[term.column]] = values if at == column else row[at]
        rows = Frame(0, numbers, view.numeric)
        codes |= {p: t.raw(rows) for p, t in view.categorical.items() if t.reads == "date"}
        x = view.matrix(rows, codes)
        still = np.setdiff1d(np.arange(len(row)), [column, *self.design.derived])
        x[:, still] = row[still]
        return x
