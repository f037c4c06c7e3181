"""A table as it was sent: names, and blocks of rows that are held in memory or streamed."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, TypeVar

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats
from leastwise.errors import InvalidData, LimitExceeded, Note, counted
from leastwise.tables.block import Block
from leastwise.tables.cells.dates import Zone
from leastwise.tables.cells.spelling import Mark, decimal_mark
from leastwise.tables.names import column_names, positional
from leastwise.tables.options import ReadOptions
from leastwise.work import MIB, checkpoint, limits, scratch_file

R = TypeVar("R")

# The size that a piece of a streamed table aims for, as text, as numbers and as terms.
PIECE_BYTES = 16 * MIB


@dataclass(slots=True)
class Table:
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
    zones: dict[int, Zone] = field(default_factory=dict)  # of those that hold times of day
    factors: frozenset[int] = frozenset()  # columns that the file itself calls categories
    unreadable: dict[int, str] = field(default_factory=dict)  # column: what it holds instead
    # A matrix keeps its arrays as they came.
    x: Floats | None = None
    y: Floats | None = None
    # What a model needs to read an ambiguous file again, in the way that it was trained.
    delimiter: str | None = None
    padding: int = 0  # columns at the end that hold no data, as from trailing separators
    first_row: Sequence[str] = ()
    reread: Callable[[ReadOptions], "Table"] | None = None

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
                + (" If its only row is data, set header=false." if self.first_row else "")
            )

    def require_readable(self, columns: Iterable[int]) -> None:
        if bad := sorted(self.unreadable.keys() & columns):
            raise InvalidData(
                f"{self.unreadable[bad[0]]}, and a cell must be a number, text, a boolean or a "
                "date. Correct the column, or leave it out with `exclude`.",
                columns=[self.names[column] for column in bad[:20]],
            )


def from_matrix(x: Floats, y: Floats | None, feature_names: list[str] | None) -> Table:
    rows, width = x.shape
    if y is not None and len(y) != rows:
        raise InvalidData(
            f"`x` has {counted(rows, 'row')} and `y` has {counted(len(y), 'value')}. "
            "Send one target for each row."
        )
    if feature_names is not None:
        if len(feature_names) != width:
            raise InvalidData(
                f"`x` has {counted(width, 'column')} and `feature_names` has "
                f"{counted(len(feature_names), 'name')}. Send one name for each column."
            )
        feature_names, _ = column_names(feature_names)
    blocks = Batches([partial(Block, x, finite=True)])
    return Table("matrix", blocks, [rows], width, feature_names, x=x, y=y)


def check_unpacked(size: int, what: str = "Unpacked, the file") -> None:
    if size > limits().max_unpacked_bytes:
        raise LimitExceeded(
            f"{what} takes about {size / MIB:,.0f} MiB, and the limit is "
            f"{limits().max_unpacked_bytes / MIB:,.0f} MiB (LEASTWISE_MAX_UNPACKED_BYTES). "
            "Use fewer rows, columns or terms."
        )


def gather(blocks: Iterable[Block], streamed: bool) -> tuple[Batches[Block], list[int]]:
    """Hold a table's one block, or spool its many to scratch space; and count their rows."""
    if not streamed:
        held = list(blocks)
        return Batches.held(held), [len(block) for block in held]
    loaders, sizes = [], []
    for block in blocks:
        checkpoint()
        loaders.append(partial(unspool, spool(block, scratch_file())))
        sizes.append(len(block))
        del block  # or it would stay in memory while the next is read
    return Batches(loaders), sizes


def spool(value: object, path: Path) -> Path:
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)
    return path


def unspool(path: Path) -> Any:
    # Only `spool` writes these files, in a folder that is private to the request.
    with path.open("rb") as file:
        return pickle.load(file)


def text_mark(block: Block) -> Mark:
    """The decimal mark of numbers that are stored as text, going by the first rows."""
    cells = (
        text.values[code].strip()
        for text in block.texts.values()
        for code in set(text.codes[:1000].tolist()) - {-1}
    )
    return decimal_mark(cells, "point?")
