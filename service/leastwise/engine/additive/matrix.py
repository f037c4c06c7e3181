"""The model matrix: the order of the blocks' columns, and their values at some rows.

Most are *formed*, a stretch of rows at a time. Those of a feature with many knots or levels are
*summed*: each row touches two of its slots, so sums over slots suffice, as in Wood et al. (2017).
Those of blocks *by level* touch only their own level's rows, and are kept apart.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.engine.additive.axes import Locator, Places, interpolate
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Block, Component
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices

BYTES_A_PRODUCT = 64.0  # about eight matrices of float64
# Columns of one feature. Summing pays sooner over many rows, if few columns are left to form.
_SUMMED_FROM, _SUMMED_FROM_WITHOUT_PAIRS = 24, 10


class ModelMatrix:
    """The layout of the columns. The shared ones are a constant, the formed, then the summed."""

    def __init__(self, blocks: Sequence[Block], *, many_rows: bool = False) -> None:
        self.by_level = [block for block in blocks if block.by_level]
        shared = [block for block in blocks if not block.by_level]
        has_pairs = any(len(block.bases) == 2 for block in shared)
        least = _SUMMED_FROM_WITHOUT_PAIRS if many_rows and not has_pairs else _SUMMED_FROM
        self.summed = [block for block in shared if len(block.bases) == 1 and block.width >= least]
        self.formed = [block for block in shared if block not in self.summed]
        self.shared = self.formed + self.summed
        self.blocks = self.shared + self.by_level
        self.spans = dict(
            zip(self.blocks, _spans(self.shared, 1) + _spans(self.by_level, 0), strict=True)
        )
        bases = dict.fromkeys(basis for block in self.blocks for basis in block.bases)
        self.bases = {basis: index for index, basis in enumerate(bases)}
        self.locate = Locator([basis.axis for basis in self.bases])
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
        names = dict.fromkeys(name for block in self.blocks for name in block.shapes)
        return {name: row for row, name in enumerate(names)}

    @cached_property
    def shapes(self) -> Any:
        """Components × [shared columns, columns by level]: a sparse array, if it is large."""
        rows, columns, values = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)], [np.zeros(0)]
        for block, span in self.spans.items():
            own = np.arange(span.start, span.stop) + self.width * block.by_level
            rows.append(np.repeat([self.components[name] for name in block.shapes], len(own)))
            columns += [own] * len(block.shapes)
            values += block.shapes.values()
        places, size = (np.concatenate(rows), np.concatenate(columns)), len(self.components)
        if size * (self.width + self.levels * self.level_width) > BLOCK_CELLS:
            shape = size, self.width + self.level_width
            return scipy.sparse.csc_array((np.concatenate(values), places), shape)
        shapes = np.zeros((size, self.width + self.level_width))
        shapes[places] = np.concatenate(values)
        return shapes

    def level_of(self, places: Places) -> Indices | None:
        return places.slots[self.bases[self.level_basis]] if self.level_basis else None

    def at(self, x: Floats) -> tuple[Floats, Floats, Indices | None]:
        """Return the shared columns × rows, the columns by level × rows, and each row's level."""
        places, shared = self.locate(x), np.ones((self.width, len(x)))
        self.fill(shared, self.shared, places)
        return shared, self.level_values(places), self.level_of(places)

    def level_values(self, places: Places) -> Floats:
        """Return the columns by level × rows, each row's from its own level's copy."""
        values = np.empty((self.level_width, places.slots.shape[1]))
        self.fill(values, self.by_level, places)
        return values

    def fill(self, values: NDArray[Any], blocks: Sequence[Block], places: Places) -> None:
        """Write the blocks' columns into their rows of `values`, in its precision."""
        for block in blocks:
            factors = [self._functions(*factor, places, values.dtype) for factor in block.factors]
            if len(factors) == 2:
                np.multiply(factors[0], factors[1], out=values[self.spans[block]])
            else:
                values[self.spans[block]] = factors[0] if factors else 1.0

    def _functions(self, basis: Basis, functions: Indices, places: Places, dtype: Any) -> Any:
        index = self.bases[basis]
        slots, fractions = places.slots[index], places.fractions[index].astype(dtype)
        if basis.table is None:
            return slots == functions[:, None]
        distinct = functions.max() + 1
        if len(functions) <= distinct:
            return interpolate(basis.table[functions].astype(dtype), slots, fractions)
        return interpolate(basis.table[:distinct].astype(dtype), slots, fractions)[functions]


def _spans(blocks: Sequence[Block], start: int) -> list[slice]:
    ends = accumulate((block.width for block in blocks), initial=start)
    return [slice(first, last) for first, last in pairwise(ends)]
