"""What the engine knows about the columns of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

# How a method that makes its own basis should treat a column.
PenaltyKind = Literal["line", "smooth", "levels", "date"]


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
    # Unexpanded: one for each column.
    penalties: Sequence[PenaltyKind] = ()
    # Unexpanded: the labels of each column of levels.
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    # Unexpanded: the pairs of columns that a formula names. None without a formula.
    pairs: Sequence[tuple[int, int]] | None = None
