"""The model matrix: the order of the blocks' columns, and their values at some rows.

Most are *formed*, a stretch of rows at a time. Those of a feature with many knots or levels are
*summed*: each row touches two of its slots, so sums over slots suffice, as in Wood et al. (2017).
Those of blocks *by level* touch only their own level's rows, and are kept apart.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.engine.additive.axes import Locator, interpolate
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Component, TensorBlock
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices

BYTES_A_PRODUCT = 64.0  # about eight matrices of float64
# The columns from which a feature is summed. That pays sooner over many rows without pairs.
_SUMMED_FROM, _SUMMED_SOONER_FROM, _MANY_ROWS = 48, 10, 8_000

Precision = type[np.float64] | type[np.float32]


class LocatedRows:
    """Rows that remember their places on each basis's axis, and its functions' values there."""

    def __init__(self, x: Floats) -> None:
        self.x = x
        self.places: dict[Basis, tuple[Indices, Floats]] = {}  # slots and fractions
        self._values: dict[tuple[Basis, Precision], NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self.x)

    def stretch(self, rows: slice) -> "LocatedRows":
        """Return some of the rows. What is found of a part is not kept, which bounds the memory."""
        return self if rows.stop - rows.start == len(self) else LocatedRows(self.x[rows])

    def locate(self, bases: Iterable[Basis]) -> None:
        """Find the places on those axes that are not yet in `places`."""
        if new := [basis for basis in bases if basis not in self.places]:
            found = Locator([basis.axis for basis in new])(self.x)
            self.places |= zip(new, zip(found.slots, found.fractions, strict=True), strict=True)

    def slots(self, basis: Basis) -> Indices:
        self.locate([basis])
        return self.places[basis][0]

    def values(self, basis: Basis, functions: Indices, precision: Precision) -> NDArray[Any]:
        """Return these functions × rows, of a basis that has been located."""
        slots, fractions = self.places[basis]
        if basis.table is None:
            return np.equal(slots, functions[:, None])
        known, count = self._values.get((basis, precision)), max(functions.tolist()) + 1
        if known is None or len(known) < count:
            table = basis.table[:count].astype(precision)
            known = interpolate(table, slots, fractions.astype(precision))
            self._values[basis, precision] = known
        return known.take(functions, axis=0)


class ColumnValues(NamedTuple):
    """A model matrix at some rows, as columns × rows."""

    shared: NDArray[Any]
    by_level: Floats  # each row's are from its own level's copy
    level: Indices | None  # of each row


class ModelMatrix:
    """The layout of the columns. The shared ones are a constant, the formed, then the summed."""

    def __init__(self, blocks: Sequence[TensorBlock], rows: float = 0) -> None:
        """Lay the blocks out for a pass over this many rows."""
        self.by_level = [block for block in blocks if block.by_level]
        shared = [block for block in blocks if not block.by_level]
        is_sooner = rows >= _MANY_ROWS and all(len(block.bases) == 1 for block in shared)
        least = _SUMMED_SOONER_FROM if is_sooner else _SUMMED_FROM
        self.summed = [block for block in shared if len(block.bases) == 1 and block.width >= least]
        self.formed = [block for block in shared if block not in self.summed]
        self.shared = self.formed + self.summed
        self.blocks = self.shared + self.by_level
        self.spans = _spans(self.shared, 1) | _spans(self.by_level, 0)
        self.bases = list(dict.fromkeys(basis for block in self.blocks for basis in block.bases))
        self.width = 1 + sum(block.width for block in self.shared)
        self.formed_width = 1 + sum(block.width for block in self.formed)
        self.level_width = sum(block.width for block in self.by_level)
        self.level_basis = self.by_level[0].bases[0] if self.by_level else None
        self.levels = self.level_basis.axis.slots if self.level_basis else 0

    @property
    def working_bytes(self) -> float:
        """The memory that making the cross-products and solving them hold at once."""
        return BYTES_A_PRODUCT * self.width * (self.width + self.levels * self.level_width / 2)

    @property
    def has_trend(self) -> bool:
        return any(basis.kind == "trend" for basis in self.bases)

    @cached_property
    def components(self) -> dict[Component, int]:
        """The variance components, each with its row in `shapes`."""
        names = dict.fromkeys(name for block in self.blocks for name in block.components)
        return {name: row for row, name in enumerate(names)}

    @cached_property
    def shapes(self) -> Any:
        """Components × [shared columns, columns by level]: a sparse array, if it is large."""
        rows, columns, values = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], [np.zeros(0)]
        for block, span in self.spans.items():
            down, across = block.shapes.nonzero()
            rows.append(np.array([self.components[name] for name in block.components])[down])
            columns.append(across + (span.start + self.width * block.by_level))
            values.append(block.shapes[down, across])
        places, size = (np.concatenate(rows), np.concatenate(columns)), len(self.components)
        shape = size, self.width + self.level_width
        if size * (self.width + self.levels * self.level_width) > BLOCK_CELLS:
            return scipy.sparse.csc_array((np.concatenate(values), places), shape)
        shapes = np.zeros(shape)
        shapes[places] = np.concatenate(values)
        return shapes

    def at(self, rows: LocatedRows, precision: Precision = np.float64) -> ColumnValues:
        """Form every column at these rows."""
        return self.fill(np.empty((self.width, len(rows)), precision), self.shared, rows)

    def fill(
        self, shared: NDArray[Any], blocks: list[TensorBlock], rows: LocatedRows
    ) -> ColumnValues:
        """Write the constant and these blocks' columns into `shared`, and form those by level."""
        rows.locate(self.bases)
        shared[0], by_level = 1.0, np.empty((self.level_width, len(rows)))
        for block in blocks + self.by_level:
            columns = (by_level if block.by_level else shared)[self.spans[block]]
            factors = [rows.values(*factor, columns.dtype.type) for factor in block.factors]
            if len(factors) == 2:
                np.multiply(factors[0], factors[1], out=columns)
            else:
                columns[:] = factors[0] if factors else 1.0
        level = rows.slots(self.level_basis) if self.level_basis else None
        return ColumnValues(shared, by_level, level)


def _spans(blocks: Sequence[TensorBlock], start: int) -> dict[TensorBlock, slice]:
    ends = pairwise(accumulate((block.width for block in blocks), initial=start))
    return {block: slice(*own) for block, own in zip(blocks, ends, strict=True)}
