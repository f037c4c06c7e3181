"""One batch of the columns that a model uses, read and checked, and ready to become terms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.features.frame.spread import Spread, spreads
from leastwise.tables.block import Text

# By column, the rows that something is true of. A column with no such row is not listed.
Masks = Mapping[str, Mask]


class NumberLabel(str):
    """The label of a cell that came as a number, and so has no text of its own."""

    __slots__ = ()


class DayLabel(NumberLabel):
    """The label of a cell that came as a date, which is its days since 1970."""

    __slots__ = ()


@dataclass
class Frame:
    """A batch of rows as numbers, labels and roles, like R's model frame."""

    start: int  # how many rows of the table come before these
    numbers: Floats  # the features that are numbers or dates, with NaN for none
    places: Mapping[str, int]  # of each in `numbers`
    labels: Mapping[str, Text] = field(default_factory=dict)  # the features that are categories
    roles: Mapping[str, Floats] = field(default_factory=dict)  # "target", and those of `Roles`
    # For times with a zone: the local clock less UTC, in days.
    utc_offsets: Mapping[str, Floats] = field(default_factory=dict)
    gaps: Masks = field(default_factory=dict)  # the missing cells of the features
    lacking: Masks = field(default_factory=dict)  # the missing cells that leave their rows out
    skipped: Mask | None = None  # those rows, and the ones of weight or exposure 0
    impute: bool = False
    currencies: Iterable[tuple[str, str]] = ()  # columns, each with a sign that its numbers had
    zones: Iterable[tuple[str, float | None]] = ()  # columns, each with a UTC offset that it has

    def __len__(self) -> int:
        return len(self.numbers)

    def number(self, column: str) -> Floats:
        return self.numbers[:, self.places[column]]

    def clock(self, column: str) -> Floats:
        """Return a date's days since 1970, by the local clock."""
        days = self.number(column)
        return days + self.utc_offsets[column] if column in self.utc_offsets else days

    @property
    def used(self) -> Mask | slice:
        """An index of the rows that count in a fit."""
        return slice(None) if self.skipped is None else ~self.skipped

    @cached_property
    def spreads(self) -> list[Spread]:
        return spreads(self.numbers, self.roles.get("weights"), self.skipped)

    def cut(self, rows: slice) -> "Frame":
        return replace(
            self,
            start=self.start + rows.start,
            numbers=self.numbers[rows],
            labels={name: text.cut(rows.start, rows.stop) for name, text in self.labels.items()},
            roles={name: values[rows] for name, values in self.roles.items()},
            utc_offsets={name: values[rows] for name, values in self.utc_offsets.items()},
            gaps=by_column((name, mask[rows]) for name, mask in self.gaps.items()),
            lacking=by_column((name, mask[rows]) for name, mask in self.lacking.items()),
            skipped=None if self.skipped is None else any_of([self.skipped[rows]]),
        )

    def refuse_overflow(self, values: Floats, term: str, column: str) -> None:
        if (infinite := np.isinf(values)).any():
            raise InvalidData(
                f"In row {self.start + int(infinite.argmax()) + 1:,}, the term {quoted(term)} is "
                f"too large for float64. Rescale {quoted(column)}, or use a lower `degree`.",
                columns=[column],
            )


def by_column(masks: Iterable[tuple[str, Mask]]) -> dict[str, Mask]:
    """Join the masks that are of one column, and keep those that mark some row."""
    joined: dict[str, Mask] = {}
    for name, mask in masks:
        if np.count_nonzero(mask):
            joined[name] = joined[name] | mask if name in joined else mask
    return joined


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    """Return the rows that any mask marks, or None if there are none."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union if union is not None and np.count_nonzero(union) else None


def as_index(columns: list[int]) -> slice | list[int]:
    """Turn columns that lie side by side into a slice, which numpy takes without a copy."""
    if columns and columns == list(range(columns[0], columns[-1] + 1)):
        return slice(columns[0], columns[-1] + 1)
    return columns
