"""What the engine knows about the columns of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from leastwise.engine.data.recoding import Recoding

# How a method that makes its own basis should treat a column.
PenaltyKind = Literal["line", "smooth", "levels", "date"]


class Fill(NamedTuple):
    """An imputed value, which `column` holds in the rows where `indicator` is 1."""

    column: int
    indicator: int
    value: float


class Shift(NamedTuple):
    """A dependence on fills: `column` gains `source` times the product of their changes."""

    column: int
    source: int
    fills: Sequence[int]


@dataclass(frozen=True)
class Design:
    """The columns of `Rows.x`, in one of two views.

    Expanded, they are finite terms, ready for a linear method. Unexpanded, there is one for each
    feature, with NaN for no value: a number; a level's position in `levels`; or a date in days
    since 1970 by the local clock.
    """

    names: Sequence[str]
    # Expanded: the columns that are the rounded product of two earlier ones.
    products: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    # Expanded: the columns that are functions of others, and so add no direction of their own.
    derived: Sequence[int] = ()
    # Expanded: the columns that nobody asked for, which may go if they repeat others.
    spare: Sequence[int] = ()
    # Expanded: the values that stand in for missing ones, and the columns that move with them.
    fills: Sequence[Fill] = ()
    shifts: Sequence[Shift] = ()
    # For each column, the feature or the product of features that it belongs to; or just `names`.
    owners: Sequence[str] = ()
    # Expanded, in an update: how the columns of the earlier model become these, if they differ.
    from_parent: Recoding | None = None
    # Unexpanded, in an update: for each column, the earlier rows' mean, or NaN if they had none.
    parent_values: Sequence[float] = ()
    # Unexpanded: one for each column.
    penalties: Sequence[PenaltyKind] = ()
    # Unexpanded: the dates that are to have a trend and no cycles.
    acyclic: Sequence[int] = ()
    # Unexpanded: the labels of each column of levels.
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    # Unexpanded: the pairs of columns that a formula names. None without a formula.
    pairs: Sequence[tuple[int, int]] | None = None
    # The labels of the last columns, if those hold codes that pick an absorbed effect or a member.
    keys: Sequence[Sequence[str]] = ()
    # Expanded, with keys: the columns that are 0 outside some level, or outside the missing cells.
    indicators: Sequence[int] = ()
    # The column that is added to the sum as it stands. It follows the terms, before any keys.
    offset: int | None = None
    # For each column, the numeric features in it: 1 if it rises with one, and NaN if it need not.
    # Empty if each column is a feature as it stands.
    slopes: Sequence[Mapping[str, float]] = ()
    # Expanded: for each term's column, the factors of the formula's term that it belongs to.
    # Empty if each column is a term of its own.
    effects: Sequence[tuple[str, ...]] = ()
    # The columns that may be correlated with the errors, and the names of `Rows.instruments`.
    endogenous: Sequence[int] = ()
    instruments: Sequence[str] = ()

    @property
    def unkeyed(self) -> "Design":
        return replace(self._first(len(self.names) - len(self.keys)), keys=())

    @property
    def without_offset(self) -> "Design":
        return self if self.offset is None else replace(self._first(self.offset), offset=None)

    def _first(self, count: int) -> "Design":
        lists = ("names", "owners", "penalties", "slopes")
        own = {name: getattr(self, name)[:count] for name in lists}
        levels = {column: labels for column, labels in self.levels.items() if column < count}
        return replace(self, **own, levels=levels)
