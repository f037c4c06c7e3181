"""A table as it was sent: names, and blocks of rows that are held in memory or streamed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial
from itertools import accumulate
from typing import Any, Literal, TypeVar

from leastwise.core.batches import Batches
from leastwise.core.errors import (
    Fix,
    InvalidData,
    InvalidRequest,
    LimitExceeded,
    Note,
    counted,
    listed,
    quoted,
)
from leastwise.core.work import MIB, limits, room
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block
from leastwise.tables.cells.spelling import Mark, decimal_mark
from leastwise.tables.names import Header, column_names, positional
from leastwise.tables.options import ReadOptions

R = TypeVar("R")

PIECE_BYTES = 16 * MIB
_SMALLEST_PIECE_BYTES, _PIECES_IN_A_BUDGET = 4 * MIB, 64
ONLY_CELLS = "and a cell must be a number, text, a boolean or a date. Correct the column."


@dataclass(slots=True)
class Table:
    """Named columns of cells, with what their reader found out about the file."""

    form: Literal["matrix", "json", "file"]
    blocks: Batches[Block]
    sizes: list[int]
    width: int
    header: list[str] | None  # None where the columns have no names
    blank: frozenset[int] = frozenset()  # columns that the header leaves without a name
    streamed: bool = False
    notes: list[Note] = field(default_factory=list)
    decimal: Mark = "point?"
    dates: frozenset[int] = frozenset()  # columns whose numbers are days
    # Those that hold times of day, each with its zone if it has one.
    zones: dict[int, tzinfo | None] = field(default_factory=dict)
    factors: frozenset[int] = frozenset()  # columns that the file itself calls categories
    codes: frozenset[int] = frozenset()  # columns of zero-padded numbers, such as 01067
    level_orders: dict[int, list[str]] = field(default_factory=dict)  # of ordered categories
    durations: frozenset[int] = frozenset()  # columns whose numbers are lengths of time, in days
    unreadable: dict[int, str] = field(default_factory=dict)  # column: why it cannot be used
    namesakes: dict[int, str] = field(default_factory=dict)  # columns that share a name, and it
    written_names: dict[str, str] = field(default_factory=dict)  # of the names that were tidied
    constant: frozenset[int] = frozenset()  # partitions of which only one value was asked for
    # Columns as they were sent, for an answer that copies them: polars frames, in the rows' order.
    originals: Callable[[list[int]], Iterator[Any]] | None = None
    # A matrix keeps its arrays as they came.
    x: Floats | None = None
    y: Floats | None = None
    skipped_rows: Sequence[int] = ()  # emptied as `skip_rows` asked, and counted from 1
    number_formats: dict[int, str | int] = field(default_factory=dict)  # of a workbook's columns
    # What a model needs to read an ambiguous file again, in the way that it was trained.
    delimiter: str | None = None
    padding: int = 0  # columns at the end that hold no data, as from trailing separators
    first_row: Sequence[str] = ()
    reread: Callable[[ReadOptions], "Table"] | None = None

    @staticmethod
    def headed(header: Header, blocks: Batches[Block], sizes: list[int], streamed: bool) -> "Table":
        names = header.names
        return Table(
            "file",
            blocks,
            sizes,
            len(names),
            names,
            header.blank,
            streamed,
            namesakes=header.namesakes,
            written_names=header.written,
        )

    @property
    def names(self) -> list[str]:
        return self.header or positional(self.width)

    @property
    def starts(self) -> list[int]:
        return list(accumulate(self.sizes, initial=0))[:-1]

    def derive(
        self, batches: Batches[Any], function: Callable[..., R], *extras: Iterable[Any]
    ) -> Batches[R]:
        """Apply a step: once and for all in memory, or anew at each pass of a streamed table."""
        if self.streamed:
            return batches.then(function, *extras)
        return Batches.held(batches.map(function, *extras))

    def require_rows(self) -> None:
        if not any(self.sizes):
            raise InvalidData(
                "The table has no rows of data."
                + (" If its only row is data, set header=false." if self.first_row else ""),
                fixes=[Fix("header", False)] if self.first_row else [],
            )

    def without_rows(self, rows: Sequence[int] | None) -> "Table":
        """Empty these rows, counted from 1. They keep their places, and so do all the others."""
        if not rows:
            return self
        if self.form == "matrix" or max(rows) > sum(self.sizes):
            fault = "is for tables" if self.form == "matrix" else "names a row past the last"
            raise InvalidRequest(f"`skip_rows` {fault}.", fixes=[Fix("skip_rows")])
        places = [[row - 1 - start for row in rows] for start in self.starts]
        note = Note(code="rows_skipped", message=f"Left out, as asked: row {listed(rows)}")
        blocks = self.derive(self.blocks, Block.emptied, places)
        return replace(self, blocks=blocks, skipped_rows=rows, notes=[*self.notes, note])

    def with_namesakes(self, columns: Iterable[int]) -> set[int]:
        """Return these columns, and all that were given the same names."""
        found = set(columns)
        names = {self.names[column] for column in found.intersection(self.namesakes)}
        return found | {column for column, name in self.namesakes.items() if name in names}

    def require_own_names(self, columns: Collection[int]) -> None:
        if twice := sorted({self.namesakes[c] for c in self.namesakes.keys() & columns}):
            raise InvalidData(
                f"More than one column is named {listed(twice)}. Give each its own name, leave "
                "them out with `exclude`, or set header=false if the first row of a file is data.",
                columns=twice[:20],
                fixes=[
                    *([Fix("exclude", twice[0], adds=True)] if len(twice) == 1 else []),
                    *([Fix("header", False)] if self.reread else []),
                ],
            )

    def require_readable(self, needed: Collection[int], optional: Collection[int] = ()) -> None:
        """Refuse unreadable columns, with the advice to leave out an `optional` one."""
        if bad := sorted(self.unreadable.keys() & needed):
            raise InvalidData(self.unreadable[bad[0]], columns=[self.names[c] for c in bad[:20]])
        if bad := sorted(self.unreadable.keys() & optional):
            raise InvalidData(
                f"{self.unreadable[bad[0]]} Or, if {quoted(self.names[bad[0]])} is not needed, "
                "leave it out with `exclude`.",
                columns=[self.names[c] for c in bad[:20]],
                fixes=[Fix("exclude", self.names[bad[0]], adds=True)] if len(bad) == 1 else [],
            )


def from_matrix(x: Floats, y: Floats | None, feature_names: list[str] | None) -> Table:
    rows, width = x.shape
    if y is not None and len(y) != rows:
        raise InvalidData(
            f"`x` has {counted(rows, 'row')} and `y` has {counted(len(y), 'value')}. "
            "Send one target for each row."
        )
    namesakes: dict[int, str] = {}
    if feature_names is not None:
        if len(feature_names) != width:
            raise InvalidData(
                f"`x` has {counted(width, 'column')} and `feature_names` has "
                f"{counted(len(feature_names), 'name')}. Send one name for each column."
            )
        header = column_names(feature_names)
        feature_names, namesakes = header.names, header.namesakes
    blocks = Batches([partial(Block, x, finite=True)])
    return Table("matrix", blocks, [rows], width, feature_names, namesakes=namesakes, x=x, y=y)


def check_unpacked(size: int, what: str = "Unpacked, the file") -> None:
    """Refuse more unpacked bytes than the limit."""
    if size > limits().max_unpacked_bytes:
        raise LimitExceeded(
            f"{what} takes about {size / MIB:,.0f} MiB, and the limit is "
            f"{limits().max_unpacked_bytes / MIB:,.0f} MiB (LEASTWISE_MAX_UNPACKED_BYTES). "
            "Use fewer rows, columns or terms."
        )


def piece_bytes() -> int:
    """Return the size that a streamed table's pieces aim for, as text, numbers or terms."""
    share = limits().work_memory_bytes // _PIECES_IN_A_BUDGET
    return min(PIECE_BYTES, max(_SMALLEST_PIECE_BYTES, share))


def most_held(copies: float) -> int:
    """Return the size past which a table is streamed, if reading it whole takes so many copies."""
    return min(limits().stream_above_bytes, int(_reading_room() / copies))


def must_stream(peak: int) -> bool:
    """Tell whether to stream a table that takes `peak` bytes to read whole."""
    return peak > _reading_room()


def _reading_room() -> int:
    # Half of what the budget has left is kept for the terms and the fit.
    return max(room() // 2, 4 * PIECE_BYTES)


def text_mark(block: Block) -> Mark:
    """Find the decimal mark of numbers that are stored as text, going by the first rows."""
    cells = (
        text.values[code].strip()
        for text in block.texts.values()
        for code in set(text.codes[:1000].tolist()) - {-1}
    )
    return decimal_mark(cells, "point?")
