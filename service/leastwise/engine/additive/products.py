"""The cross-products of a model's columns and targets. They add up over batches of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from leastwise.core.work import checkpoint, cores, parallel
from leastwise.engine.additive.blocks import TensorBlock
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix, Precision
from leastwise.engine.arrays import Floats, Indices, spans

_STRETCH_CELLS, _LEAST_STRETCH = 1 << 20, 2_048
# The most information (see `posterior`) that rounding leaves room for, in each precision.
MOST_INFORMATION = {np.float64: 1e11, np.float32: 1e6}


@dataclass(frozen=True)
class CrossProducts:
    """Weighted cross-products of [shared columns, targets], and of the columns by level."""

    shared: Floats
    across: Floats  # levels × columns by level × [shared columns, targets]
    within: Floats  # levels × columns by level × the same
    most_information: float

    @property
    def precision(self) -> Precision:
        """The precision that they were made in, which is all that solving them needs."""
        return np.float32 if self.most_information <= MOST_INFORMATION[np.float32] else np.float64

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(
            self.shared + other.shared,
            self.across + other.across,
            self.within + other.within,
            min(self.most_information, other.most_information),
        )

    def __sub__(self, other: "CrossProducts") -> "CrossProducts":
        return self + CrossProducts(
            -other.shared, -other.across, -other.within, other.most_information
        )


class _Sums(dict[str, Floats]):
    """Partial cross-products in float64: of the formed columns, of slots, and of the levels."""

    def __add__(self, other: Mapping[str, Floats]) -> "_Sums":
        for name, sums in other.items():
            if name in self:
                self[name] += sums
            else:
                self[name] = np.asarray(sums, float)
        return self


def cross_products(
    matrix: ModelMatrix, rows: LocatedRows, z: Floats, w: Floats, precision: Precision = np.float64
) -> CrossProducts:
    """Compute the cross-products with targets `z`, which are targets × rows."""
    # A stretch must be long enough to pay for adding up its products.
    by_level = matrix.levels * matrix.level_width * matrix.width
    cells = max(_STRETCH_CELLS, by_level, matrix.width**2 // 2)
    stretch = max(cells // (matrix.formed_width + 8 * len(matrix.bases)), _LEAST_STRETCH)
    threads = min(cores(), -(-len(w) // stretch))
    count = threads * -(-len(w) // (stretch * threads))
    stretches = spans(len(w), -(-len(w) // count))

    def of_stretch(some: slice) -> dict[str, Floats]:
        checkpoint()
        return _sums(matrix, rows.stretch(some), z[:, some], np.sqrt(w[some]), precision)

    shares = [stretches[thread::threads] for thread in range(threads)]
    sums = reduce(add, parallel(lambda share: reduce(add, map(of_stretch, share), _Sums()), shares))
    return _arranged(matrix, sums, MOST_INFORMATION[precision])


def _sums(
    matrix: ModelMatrix, rows: LocatedRows, z: Floats, roots: Floats, precision: Precision
) -> dict[str, Floats]:
    formed = np.empty((matrix.formed_width + len(z), len(rows)), precision)
    formed[matrix.formed_width :] = z
    _, by_level, level = matrix.fill(formed, matrix.formed, rows)
    if np.count_nonzero(roots != 1):
        roots = roots.astype(precision).astype(float)
        formed *= roots.astype(precision)
    sums: dict[str, NDArray[Any]] = {"formed": formed @ formed.T}
    if level is None and not matrix.summed:
        return sums
    by_row = np.ascontiguousarray(formed.T, float)
    if matrix.summed:
        blocks = [_Slots.of(block, rows) for block in matrix.summed]
        slots = _slot_matrix(blocks, roots)
        sums |= {"slots": _slot_products(blocks, roots**2), "slots_formed": slots.T @ by_row}
    if level is not None:
        own = (by_level * roots).T
        copies = level_copies(own, level, matrix.levels).T
        sums |= {"within": copies @ own, "levels_formed": copies @ by_row}
        if matrix.summed:
            sums["levels_slots"] = (copies @ slots).toarray()
    return sums


@dataclass(frozen=True)
class _Slots:
    """The places of rows among a summed block's slots."""

    count: int
    index: Indices
    shares: list[Floats]  # of each row at its slot and, on a curve, at the next one

    @classmethod
    def of(cls, block: TensorBlock, rows: LocatedRows) -> "_Slots":
        basis, functions = block.factors[0]
        slots, fractions = rows.places[basis]
        if basis.table is not None:
            return cls(basis.axis.slots, slots, [1 - fractions, fractions])
        # Levels without a column share one last slot.
        own = np.full(basis.axis.slots, block.width)
        own[functions] = np.arange(block.width)
        return cls(block.width + 1, own.take(slots), [1 - fractions])


def _slot_matrix(blocks: Sequence[_Slots], roots: Floats) -> Any:
    """Return the sparse matrix of rows × the slots of the summed blocks."""
    values, indices, start = [], [], 0
    for block in blocks:
        for step, share in enumerate(block.shares):
            values.append(roots * share)
            indices.append(start + np.minimum(block.index + step, block.count - 1))
        start += block.count
    return _sparse(np.column_stack(values), np.column_stack(indices), start)


def _slot_products(blocks: Sequence[_Slots], w: Floats) -> Floats:
    """Return slots × slots, from weighted counts of each pair. The lower triangle is whole."""
    starts = np.cumsum([0, *(block.count for block in blocks)]).tolist()
    # One more row and column take the weightless neighbour of the very last slot.
    products = np.zeros((starts[-1] + 1, starts[-1] + 1))
    for position, first in enumerate(blocks):
        weighted = [w * share for share in first.shares]
        for start, second in zip(starts, blocks[: position + 1], strict=False):
            cells, shape = first.index * second.count + second.index, (first.count, second.count)
            for (down, left), (right, share) in product(
                enumerate(weighted), enumerate(second.shares)
            ):
                sums = np.bincount(cells, left * share, shape[0] * shape[1]).reshape(shape)
                products[starts[position] + down :, start + right :][: shape[0], : shape[1]] += sums
    return products[:-1, :-1]


def level_copies(values: NDArray[Any], level: Indices, levels: int) -> Any:
    """Spread rows × columns by level over a sparse matrix that has each level's own columns."""
    width = values.shape[1]
    return _sparse(values, level[:, None] * width + np.arange(width), levels * width)


def _sparse(values: Floats, indices: Indices, width: int) -> Any:
    """Make a sparse matrix with the same number of entries in every row."""
    rows, entries = values.shape
    starts = np.arange(rows + 1) * entries
    return scipy.sparse.csr_array((values.ravel(), indices.ravel(), starts), shape=(rows, width))


def _from_slots(matrix: ModelMatrix, sums: Floats) -> Floats:
    """Turn sums over the slots of the summed blocks into sums over their columns."""
    pieces, start = [], 0
    for block in matrix.summed:
        basis, functions = block.factors[0]
        count = block.width + 1 if basis.table is None else basis.axis.slots
        own, start = sums[start : start + count], start + count
        pieces.append(own[:-1] if basis.table is None else basis.table[functions] @ own)
    return np.vstack(pieces)


def _arranged(matrix: ModelMatrix, sums: _Sums, most_information: float) -> CrossProducts:
    """Put the sums in the order of the columns, with the targets last."""
    shared, split = sums["formed"], matrix.formed_width
    across = sums.get("levels_formed", np.zeros((0, len(shared))))
    if matrix.summed:
        mixed = _from_slots(matrix, sums["slots_formed"])
        slots = np.where(np.tri(len(sums["slots"]), dtype=bool), sums["slots"], sums["slots"].T)
        square = _from_slots(matrix, _from_slots(matrix, slots).T)
        # The summed columns go between the formed ones and the targets.
        outer, inner = shared, slice(split, matrix.width)
        shared = np.empty((len(outer) + len(square),) * 2)
        shared[:split, :split], shared[inner, inner] = outer[:split, :split], square
        shared[inner, :split], shared[:split, inner] = mixed[:, :split], mixed.T[:split]
        of_targets = np.vstack([outer[:split, split:], mixed[:, split:], outer[split:, split:]])
        shared[:, matrix.width :], shared[matrix.width :] = of_targets, of_targets.T
        middle = np.zeros((0, len(square)))
        if matrix.by_level:
            middle = _from_slots(matrix, sums["levels_slots"].T).T
        across = np.hstack([across[:, :split], middle, across[:, split:]])
    levels, width = matrix.levels, matrix.level_width
    across = across.reshape(levels, width, len(shared))
    within = sums.get("within", np.zeros(0)).reshape(levels, width, width)
    across[-1:], within[-1:] = 0.0, 0.0  # the slot of unseen levels has no effect
    return CrossProducts(shared, across, within, most_information)
