"""A sheet as the reader of any workbook gives it, and the limits on its size."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from leastwise.core.errors import LimitExceeded
from leastwise.core.work import MIB, limits

RowsByColumn = dict[int, list[int]]


class Merge(NamedTuple):
    """Cells that show as one. Each stop is just past the end."""

    top: int
    row_stop: int
    left: int
    column_stop: int


@dataclass
class Sheet:
    """A sheet's cells and what else is known of them. Rows and columns count from 0 at A1."""

    rows: list[list[Any]]  # of floats, texts, booleans and None; they may differ in length
    merges: list[Merge] = field(default_factory=list)
    uncalculated: RowsByColumn = field(default_factory=dict)  # formulas without a result
    # How each column's numbers are shown: a format's code, or the number of a built-in one.
    number_formats: dict[int, str | int] = field(default_factory=dict)


class WorkbookReader(Protocol):
    """The reader of a workbook of any format. It is opened only in a child process."""

    names: list[str]

    def sheet(self, name: str) -> Sheet: ...


class Formulas:
    """The places of a sheet's formulas, by the kind of result that is stored with them.

    Libraries that write formulas store no result, or one that stands in for it, such as 0.
    """

    def __init__(self) -> None:
        self.valueless: RowsByColumn = defaultdict(list)
        self.stand_ins: RowsByColumn = defaultdict(list)
        self.calculated: set[int] = set()  # columns with any other result

    def uncalculated(self, *, awaits_calculation: bool) -> RowsByColumn:
        doubted = self.stand_ins.keys() - self.calculated if awaits_calculation else set()
        return {
            column: sorted(self.valueless[column] + self.stand_ins[column] * (column in doubted))
            for column in self.valueless.keys() | doubted
        }


def count_filled(cells: list[Any]) -> int:
    return len(cells) - cells.count(None)


def check_size(size: int) -> None:
    if size > limits().max_workbook_bytes:
        raise LimitExceeded(
            f"The workbook unpacks to more than {limits().max_workbook_bytes / MIB:,.0f} MiB "
            "(LEASTWISE_MAX_WORKBOOK_BYTES). Delete stray cells far from the table, or send CSV "
            "or Parquet."
        )


def check_extent(height: int, width: int, filled: int) -> None:
    """Refuse a sheet that is too large, or is large only because of a few stray cells."""
    if height * width > max(1_000_000, 100 * filled):
        raise LimitExceeded(
            f"A sheet spans {height:,} rows and {width:,} columns, and nearly all of that "
            "is empty. Delete stray cells far from the table."
        )
    check_size(8 * height * width)
