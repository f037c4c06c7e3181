"""The plan that says which of a table's columns serve as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from leastwise.core.caching import cached_property
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.features.frame.clocks import Clocks
from leastwise.features.frame.frame import as_index
from leastwise.features.options import Missing
from leastwise.tables.table import Table


@dataclass(frozen=True)
class Plan:
    """How to read a table into a frame. Features go by the model's names for them."""

    names: Sequence[str]
    numeric: Mapping[str, int] = field(default_factory=dict)  # numbers and dates
    categories: Mapping[str, int] = field(default_factory=dict)
    roles: Mapping[str, int] = field(default_factory=dict)  # those of `Roles`, and "target"
    dates: Mapping[int, str | None] = field(default_factory=dict)  # each one's format, if known
    days: frozenset[int] = frozenset()  # columns in which a number may stand for a date
    zones: Mapping[int, tzinfo | None] = field(default_factory=dict)  # of those columns
    number_formats: Mapping[int, str | int] = field(default_factory=dict)  # of a workbook
    local_clocks: Clocks = field(default_factory=dict)  # that new times are put on
    flags: frozenset[int] = frozenset()  # numeric columns in which a boolean is 1 or 0
    cased: bool = False  # groups whose names differ only in letter case are different
    missing: Missing = "drop"
    transform: str | None = None  # that the targets must allow
    family: Family = GAUSSIAN  # whose domain the targets must be in
    exposure: str | None = None  # the one of `numeric` that multiplies the mean
    skipped_rows: Sequence[int] = ()  # as the table has them, for a fix that adds to them
    required: frozenset[str] = frozenset()  # columns that are never imputed

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.numeric)}

    @cached_property
    def numeric_index(self) -> slice | list[int]:
        return as_index(list(self.numeric.values()))

    @cached_property
    def used(self) -> frozenset[int]:
        return frozenset([*self.numeric.values(), *self.categories.values(), *self.roles.values()])

    @cached_property
    def amounts(self) -> frozenset[int]:
        """The columns that are read as numbers. In a label, a currency is part of the text."""
        roles = (column for role, column in self.roles.items() if role != "groups")
        return frozenset([*self.numeric.values(), *roles])

    def column_of(self, role: str) -> str:
        """Name the column that has this role, or else the role itself."""
        return self.names[self.roles[role]] if role in self.roles else role

    def level_orders(self, table: Table) -> dict[str, list[str]]:
        """Find the levels of each category that the table itself puts in order."""
        orders = table.level_orders
        return {name: orders[at] for name, at in self.categories.items() if at in orders}
