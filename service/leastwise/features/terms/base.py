"""The base of all terms, and of those that give one number a row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.design import PenaltyKind
from leastwise.engine.predictor.expression import Expression, Refusal, trace, where
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.spread import Spread, spreads

Reads = Literal["number", "category", "date"]


@dataclass(frozen=True, eq=False)
class NumberCell(Expression):
    """A cell that holds a number, or a date as its days since 1970. It is NaN if missing."""

    column: str
    is_local: bool = False  # whether a time counts by its local clock, rather than by UTC


@dataclass(frozen=True)
class Term(ABC):
    """A term is a function of one column, with what was learned of it. Its fields are stored.

    `raw` is its one column in the unexpanded view, and `write` makes its expanded columns of that.
    """

    column: str
    spelling: str | None = field(default=None, kw_only=True)  # a formula's, if not the usual
    part_of: str | None = field(default=None, kw_only=True)  # as x^2 may be of poly(x, 3)

    kind: ClassVar[str]
    reads: ClassVar[Reads] = "number"
    # Whether it is the column as it stands, rather than something made of it.
    plain: ClassVar[bool] = False
    # What a formula calls it, as in log(x).
    function: ClassVar[str | None] = None

    @property
    def name(self) -> str:
        return self.spelling or (self.column if self.plain else f"{self.function}({self.column})")

    @property
    def inputs(self) -> Sequence[str]:
        """The columns that it reads."""
        return (self.column,)

    def check(self) -> None:  # noqa: B027
        """Raise a `ValueError` if the fields, as an import gave them, do not fit together."""

    @property
    def is_as_read(self) -> bool:
        """Whether `raw` is the frame's own column of numbers."""
        return False

    @property
    def penalty(self) -> PenaltyKind:
        return "line"

    def observe(self, rows: Frame) -> Any:
        """Summarise one batch, as a small object whose `merge` joins it with another batch's."""
        return None

    def learned(self, observed: Any) -> Self:
        """Make the term as it is once it has seen these rows too."""
        return self

    @abstractmethod
    def raw(self, rows: Frame) -> Floats:
        """Compute one value for each row, or NaN."""

    def slots(self, *, full: bool) -> Sequence[int]:
        """List a key for each expanded column. Unless `full`, the intercept stands for one."""
        return (0,)

    def label(self, slot: int) -> str:
        return self.name

    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        """Fill `out`, which holds zeros, with a finite column for each slot."""
        out[:, 0] = raw

    @abstractmethod
    def expression(self) -> Expression:
        """State `raw` in symbols, for an export."""

    @abstractmethod
    def is_missing(self) -> Expression:
        """State in symbols whether the row's cell is missing."""

    @property
    def factors(self) -> tuple[str, str] | None:
        """The names of two terms whose product this one is."""
        return None

    @property
    def is_spare(self) -> bool:
        """Whether nobody asked for it, so that it may go if it repeats other terms."""
        return False


def inputs_of(terms: Iterable[Term]) -> list[str]:
    """List the columns that the terms read, each once."""
    return list({name: None for term in terms for name in term.inputs})


def numeric_inputs_of(terms: Iterable[Term]) -> list[str]:
    """List the columns that the terms read as numbers or dates, each once."""
    return inputs_of([term for term in terms if term.reads != "category"])


@dataclass(frozen=True)
class Scalar(Term):
    """A term that is one number a row. Where there is none, the training rows' mean stands in.

    `apply` and `is_outside` are written in numpy, and an export traces them. An instance holds
    nothing but its fields.
    """

    seen: Spread = field(default=Spread(), kw_only=True)
    # Whether it is a curve in the unexpanded view, rather than a straight line.
    curved: bool = field(default=False, kw_only=True)

    # The cells that it takes, if not all numbers, as in "log needs a value above 0".
    domain: ClassVar[str | None] = None

    def apply(self, x: Floats) -> Floats:
        """Compute the term from its column's numbers."""
        return x

    def check(self) -> None:
        if not self.seen.low <= self.seen.mean <= self.seen.high:
            raise ValueError("a term's mean must be within its range")

    def is_outside(self, x: Floats) -> Mask:
        """Mark the numbers that are outside its `domain`."""
        raise NotImplementedError

    def raw(self, rows: Frame) -> Floats:
        x = rows.number(self.column)
        if self.domain and (outside := self.is_outside(x)).any():
            row = int(outside.argmax())
            raise InvalidData(
                f"Row {rows.start + row + 1:,} of {quoted(self.column)} is {x[row]:g}, and "
                f"{self.function} needs {self.domain}. Correct the cell or the formula.",
                columns=[self.column],
            )
        return self.apply(x)

    def expression(self) -> Expression:
        cell = NumberCell(self.column)
        value = trace(self.apply, cell)
        if self.domain:
            fault = f"{self.function} needs {self.domain}, and a cell of {quoted(self.column)} is"
            value = where(trace(self.is_outside, cell), Refusal(fault, cell), value)
        return cell if value is cell else where(self.is_missing(), np.nan, value)

    def is_missing(self) -> Expression:
        return trace(np.isnan, NumberCell(self.column))

    @property
    def penalty(self) -> PenaltyKind:
        return "smooth" if self.curved else "line"

    def observe(self, rows: Frame) -> Spread:
        return spreads(self.raw(rows)[:, None], rows.roles.get("weights"), rows.skipped)[0]

    def learned(self, observed: Spread) -> Self:
        # `dataclasses.replace` would take longer than reading a wide table's column does.
        fields: dict[str, Any] = vars(self) | {"seen": self.seen.merge(observed)}
        return type(self)(**fields)

    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        out[:, 0] = np.where(np.isnan(raw), self.seen.mean, raw)
