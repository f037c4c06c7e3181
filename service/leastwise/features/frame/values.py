"""One batch of the columns that a model uses, read and checked, and ready to become terms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.features.frame.clocks import Sighting
from leastwise.features.frame.spread import Spread, spreads
from leastwise.tables.block import Text


class NumberLabel(str):
    """The label of a cell that came as a number, and so has no text of its own."""

    __slots__ = ()


class DayLabel(NumberLabel):
    """The label of a cell that came as a date: its days since 1970."""

    __slots__ = ()


@dataclass(frozen=True)
class Values:
    """One batch of a frame."""

    start: int  # how many rows of the table come before these
    numbers: Floats  # the features that are numbers or dates, with NaN for none
    places: Mapping[str, int]  # of each in `numbers`
    labels: dict[str, Text] = field(default_factory=dict)  # the features that are categories
    # For times with a zone: the local clock less UTC, in days.
    offsets: dict[str, Floats] = field(default_factory=dict)
    roles: dict[str, Floats] = field(default_factory=dict)  # "target", and those of `Roles`
    # The rows that lack a feature, for the features that any lack.
    gaps: dict[str, Mask] = field(default_factory=dict)
    # By column, the rows that are left out for want of its value.
    lacking: dict[str, Mask] = field(default_factory=dict)
    impute: bool = False
    currencies: set[tuple[str, str]] = field(default_factory=set)  # (column, currency)
    sightings: set[Sighting] = field(default_factory=set)
    exposure: str | None = None  # where it is 0, a row with a target tells nothing

    def __len__(self) -> int:
        return len(self.numbers)

    def number(self, column: str) -> Floats:
        return self.numbers[:, self.places[column]]

    def clock(self, column: str) -> Floats:
        """Return a date's days since 1970, as the clock on the spot showed them."""
        days = self.number(column)
        return days + self.offsets[column] if column in self.offsets else days

    @cached_property
    def skipped(self) -> Mask | None:
        """The rows that count nowhere in a fit."""
        weightless = self.roles["weights"] == 0 if "weights" in self.roles else None
        unexposed = self.number(self.exposure) == 0 if self.exposure else None
        return any_of([*self.lacking.values(), weightless, unexposed])

    @cached_property
    def spreads(self) -> list[Spread]:
        return spreads(self.numbers, self.roles.get("weights"), self.skipped)

    def refuse(self, column: str, wrong: Mask, rule: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InvalidData(
                f"Row {self.start + row + 1:,} of {quoted(column)} is "
                f"{self.number(column)[row]:g}, and {rule}. Correct the cell or the formula.",
                columns=[column],
            )

    def refuse_overflow(self, values: Floats, term: str, column: str) -> None:
        if (infinite := np.isinf(values)).any():
            raise InvalidData(
                f"In row {self.start + int(infinite.argmax()) + 1:,}, the term {quoted(term)} is "
                f"too large for float64. Rescale {quoted(column)}, or use a lower `degree`.",
                columns=[column],
            )


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    """Return the rows that any mask marks, or None if there are none."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union if union is not None and np.count_nonzero(union) else None
