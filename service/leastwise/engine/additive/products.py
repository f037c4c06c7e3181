"""The cross-products of a model's columns and targets. They add up over batches of rows."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.engine.additive.axes import Places
from leastwise.engine.additive.columns import Columns
from leastwise.engine.arrays import Floats, Indices, spans
from leastwise.work import checkpoint, cores, parallel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_STRETCH_CELLS, _LEAST_STRETCH = 1 << 20, 2_048
_THREADED_FROM = 300_000  # cells
# The most information (see `posterior`) that rounding leaves room for, in each precision.
MOST_INFORMATION = {np.float64: 1e11, np.float32: 1e6}

Precision = type[np.float64] | type[np.float32]


@dataclass(frozen=True)
class Products:
    """Weighted cross-products of [shared columns, targets], and of the columns by level."""

    shared: Floats
    across: Floats  # levels × columns by level × [shared columns, targets]
    within: Floats  # levels × columns by level × the same
    most_information: float

    def __add__(self, other: "Products") -> "Products":
        return Products(
            self.shared + other.shared,
            self.across + other.across,
            self.within + other.within,
            min(self.most_information, other.most_information),
        )

    def __sub__(self, other: "Products") -> "Products":
        return self + Products(-other.shared, -other.across, -other.within, other.most_information)


class _Sums(dict[str, Floats]):
    """Cross-products of the formed columns, of slots, and of each level's own columns."""

    def __add__(self, other: "_Sums") -> "_Sums":
        for name, sums in other.items():
            self[name] += sums
        return self


def cross_products(
    columns: Columns, x: Floats, targets: Floats, w: Floats, precision: Precision = np.float64
) -> Products:
    """`targets` is targets × rows. Stretches of rows are always added up in float64."""
    # A stretch must be long enough to pay for adding up its products.
    cells = max(_STRETCH_CELLS, columns.levels * columns.level_width * columns.formed_width)
    stretch = max(cells // (columns.formed_width + 8 * len(columns.bases)), _LEAST_STRETCH)
    threads = cores() if len(w) * columns.width >= _THREADED_FROM else 1
    count = threads * -(-len(w) // (stretch * threads))
    stretches = spans(len(w), -(-len(w) // count))

    def of_stretch(rows: slice) -> _Sums:
        checkpoint()
        places = columns.locate(x[rows])
        return _sums(columns, places, targets[:, rows], np.sqrt(w[rows]), precision)

    shares = [stretches[thread::threads] for thread in range(min(threads, len(stretches)))]
    sums = reduce(add, parallel(lambda share: reduce(add, map(of_stretch, share)), shares))
    return _arranged(columns, sums, MOST_INFORMATION[precision])


def _sums(
    columns: Columns, places: Places, targets: Floats, roots: Floats, precision: Precision
) -> _Sums:
    formed = np.empty((columns.formed_width + len(targets), len(roots)), precision)
    formed[0], formed[columns.formed_width :] = 1.0, targets
    columns.fill(formed, columns.formed, places)
    if (roots != 1).any():
        roots = roots.astype(precision).astype(float)
        formed *= roots.astype(precision)
    sums = _Sums(formed=(formed @ formed.T).astype(float))
    level = columns.level_of(places)
    if level is None and not columns.summed:
        return sums
    by_row = np.ascontiguousarray(formed.T).astype(float, copy=False)
    if columns.summed:
        slots = _slot_matrix(columns, places, roots)
        sums |= {
            "slots": _slot_products(columns, places, roots**2),
            "slots_formed": slots.T @ by_row,
        }
    if level is not None:
        own, width = (columns.level_values(places) * roots).T, columns.level_width
        copies = _sparse(own, level[:, None] * width + np.arange(width), columns.levels * width).T
        sums |= {"within": copies @ own, "levels_formed": copies @ by_row}
        if columns.summed:
            sums["levels_slots"] = (copies @ slots).toarray()
    return sums


def _slot_matrix(columns: Columns, places: Places, roots: Floats) -> "csr_array":
    """Rows × the slots of the summed blocks."""
    values, indices, start = [], [], 0
    for block in columns.summed:
        index = columns.bases[block.bases[0]]
        slots, fractions = places.slots[index] + start, places.fractions[index]
        values.append(roots * (1 - fractions))
        indices.append(slots)
        if fractions.any():
            values.append(roots * fractions)
            indices.append(slots + (fractions > 0))
        start += block.bases[0].axis.slots
    return _sparse(np.column_stack(values), np.column_stack(indices), start)


def _slot_products(columns: Columns, places: Places, w: Floats) -> Floats:
    """Slots × slots of the summed blocks, from weighted counts of each pair of slots."""
    axes = [(columns.bases[block.bases[0]], block.bases[0].axis) for block in columns.summed]
    starts = np.cumsum([0, *(axis.slots for _, axis in axes)]).tolist()
    # One more row and column take the weightless neighbour of the very last slot.
    products = np.zeros((starts[-1] + 1, starts[-1] + 1))
    shares = [
        [1 - places.fractions[i], places.fractions[i]][: 1 + axis.is_curve] for i, axis in axes
    ]
    for first, (index, axis) in enumerate(axes):
        weighted = [w * share for share in shares[first]]
        for second, (other_index, other) in enumerate(axes[: first + 1]):
            cells = places.slots[index] * other.slots + places.slots[other_index]
            for (down, left), (right, share) in product(
                enumerate(weighted), enumerate(shares[second])
            ):
                sums = np.bincount(cells, left * share, axis.slots * other.slots)
                corner = products[starts[first] + down :, starts[second] + right :]
                corner[: axis.slots, : other.slots] += sums.reshape(axis.slots, other.slots)
    lower = np.tril(products[:-1, :-1])
    return lower + np.tril(lower, -1).T


def _sparse(values: Floats, indices: Indices, width: int) -> Any:
    """A matrix with the same number of entries in every row."""
    from scipy.sparse import csr_array  # slow to import, and small tables never need it

    rows, entries = values.shape
    starts = np.arange(rows + 1) * entries
    return csr_array((values.ravel(), indices.ravel(), starts), shape=(rows, width))


def _from_slots(columns: Columns, sums: Floats) -> Floats:
    """Sums over the slots of the summed blocks, as sums over their columns."""
    pieces, start = [], 0
    for block in columns.summed:
        basis, functions = block.factors[0]
        own, start = sums[start : start + basis.axis.slots], start + basis.axis.slots
        pieces.append(own[functions] if basis.table is None else basis.table[functions] @ own)
    return np.vstack(pieces)


def _arranged(columns: Columns, sums: _Sums, most_information: float) -> Products:
    """In the order of the columns, with the targets last."""
    shared, split = sums["formed"], columns.formed_width
    across = sums.get("levels_formed", np.zeros((0, len(shared))))
    if columns.summed:
        mixed = _from_slots(columns, sums["slots_formed"])
        square = _from_slots(columns, _from_slots(columns, sums["slots"]).T)
        shared = np.block(
            [
                [shared[:split, :split], mixed.T[:split], shared[:split, split:]],
                [mixed[:, :split], square, mixed[:, split:]],
                [shared[split:, :split], mixed.T[split:], shared[split:, split:]],
            ]
        )
        middle = np.zeros((0, len(square)))
        if columns.by_level:
            middle = _from_slots(columns, sums["levels_slots"].T).T
        across = np.hstack([across[:, :split], middle, across[:, split:]])
    levels, width = columns.levels, columns.level_width
    across = across.reshape(levels, width, len(shared))
    within = sums.get("within", np.zeros(0)).reshape(levels, width, width)
    across[-1:], within[-1:] = 0.0, 0.0  # the slot of unseen levels has no effect
    return Products(shared, across, within, most_information)
