"""What every term provides, and what the terms that give one number a row share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import PenaltyKind
from leastwise.features.spread import Spread, spreads
from leastwise.features.values import Values

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression
    from leastwise.features.sql.cells import Sql


Reads = Literal["number", "category", "date"]


@dataclass(frozen=True)
class Term(ABC):
    """A function of one column of the table, with what was learned of it. Its fields are stored.

    `raw` is its one column in the unexpanded view, and `write` makes its expanded columns of that.
    """

    column: str
    spelling: str | None = field(default=None, kw_only=True)  # a formula's, if not the usual

    kind: ClassVar[str]
    reads: ClassVar[Reads] = "number"
    # Is it the column as it stands, rather than something made of it?
    plain: ClassVar[bool] = False
    # What a formula calls it, as in log(x).
    function: ClassVar[str | None] = None

    @property
    def name(self) -> str:
        return self.spelling or (self.column if self.plain else f"{self.function}({self.column})")

    @property
    @abstractmethod
    def penalty(self) -> PenaltyKind: ...

    @abstractmethod
    def observe(self, rows: Values) -> Any:
        """What one batch shows: a small object with `merge`, to join it with another batch's."""

    @abstractmethod
    def learned(self, observed: Any) -> Self:
        """The term once it has seen these rows too."""

    @abstractmethod
    def raw(self, rows: Values) -> Floats:
        """One value for each row, or NaN."""

    def slots(self, *, full: bool) -> Sequence[int]:
        """A key for each expanded column. Unless `full`, an intercept is there to stand for one."""
        return (0,)

    def label(self, slot: int) -> str:
        return self.name

    @abstractmethod
    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        """Fill `out`, which holds zeros, with a finite column for each slot."""

    @abstractmethod
    def sql(self, sql: "Sql") -> "Expression":
        """Its value in a row whose cell is not missing."""

    def sql_is_missing(self, sql: "Sql") -> "Expression":
        return sql.is_missing(self.column)

    def sql_column(self, sql: "Sql", *, fill: bool) -> "Expression":
        """Its one expanded column. With `fill`, also for a missing cell."""
        return self.sql(sql)

    @property
    def factors(self) -> tuple[str, str] | None:
        """The names of two terms whose product this one is."""
        return None

    @property
    def is_spare(self) -> bool:
        """Did nobody ask for it, so that it may go if it repeats other terms?"""
        return False


@dataclass(frozen=True)
class Scalar(Term):
    """One number a row. Where there is none, the mean of the training rows stands in.

    It holds nothing but its fields.
    """

    seen: Spread = field(default=Spread(), kw_only=True)
    # Is it a curve in the unexpanded view, rather than a straight line?
    curved: bool = field(default=False, kw_only=True)

    @property
    def penalty(self) -> PenaltyKind:
        return "smooth" if self.curved else "line"

    def observe(self, rows: Values) -> Spread:
        return spreads(self.raw(rows)[:, None], rows.roles.get("weights"), rows.skipped)[0]

    def learned(self, observed: Spread) -> Self:
        # `dataclasses.replace` would take longer than reading a wide table's column does.
        fields: dict[str, Any] = vars(self) | {"seen": self.seen.merge(observed)}
        return type(self)(**fields)

    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        out[:, 0] = np.where(np.isnan(raw), self.seen.mean, raw)

    def sql_column(self, sql: "Sql", *, fill: bool) -> "Expression":
        filled = [(sql.is_missing(self.column), self.seen.mean)] if fill else []
        return sql.first(filled, self.sql(sql))
