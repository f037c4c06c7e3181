"""What a model keeps of its rows, so that it can take more: cross-products, never the rows.

An update is Bayes' rule with the knots, pairs and penalties as they are. The old coefficients are
the prior's mean, so only their change is solved for, from the new rows' residuals. That is exact,
but for one thing: cross-products between a category solved by level and the other columns are too
many to keep. New levels and new stretches of a feature get columns that are 0 on the old rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.additive.axes import Locator, interpolate
from leastwise.engine.additive.bases import Basis, place_knots
from leastwise.engine.additive.blocks import Block, Component, name_of
from leastwise.engine.additive.columns import BlockColumns
from leastwise.engine.additive.products import Products
from leastwise.engine.additive.system import System
from leastwise.engine.arrays import Floats, Indices

# The one component of a block whose variances are settled.
SETTLED: Component = ((), "settled")
_MOST_NEW_COLUMNS = 400
_MOST_COLUMNS = 4_000


def settled_block(
    bases: tuple[Basis, ...], functions: Indices, variances: Floats, *, by_level: bool = False
) -> Block:
    return Block(bases, functions, {SETTLED: variances}, by_level)


@dataclass(frozen=True)
class Memory:
    bases: list[Basis]  # one for each of the model's axes
    blocks: list[Block]  # settled; the shared in the order of `gram`, and then those by level
    gram: Floats
    within: Floats
    most_information: float

    @classmethod
    def of(cls, system: System, bases: list[Basis]) -> "Memory":
        columns, posterior, blocks = system.columns, system.posterior, []
        variances = np.zeros(columns.width)
        variances[posterior.active] = posterior.variances
        for block, span in columns.spans.items():
            own = (posterior.levels.variances if block.by_level else variances)[span]
            if own.any():
                settled = settled_block(block.bases, block.functions, own, by_level=block.by_level)
                blocks.append(settled.only(own > 0))
        products, active = system.products, posterior.active
        gram = products.shared.take(active, 0).take(active, 1)
        return cls(bases, blocks, gram, products.within, products.most_information)

    def grown(self, x: Floats) -> tuple["Memory", list[Block]]:
        """On axes that reach the new rows, and with the blocks for what lies there."""
        bases, added = {basis: basis for basis in self.bases}, list[Block]()
        room = _MOST_COLUMNS - len(self.gram)
        by_level = next((block.bases[0] for block in self.blocks if block.by_level), None)
        for basis in self.bases:
            most = min(room, _MOST_NEW_COLUMNS)
            if basis.axis.cycle or basis.kind == "line":
                continue
            if basis.table is None:
                bases[basis], new = _with_levels(basis, x, None if basis is by_level else most)
            else:
                bases[basis], new = _with_knots(basis, x, most)
            added += new
            room -= sum(block.width for block in new)
        blocks = [replace(b, bases=tuple(bases[basis] for basis in b.bases)) for b in self.blocks]
        new_levels = bases[by_level].axis.slots - by_level.axis.slots if by_level else 0
        within = np.pad(self.within, [(0, new_levels), (0, 0), (0, 0)])
        return replace(self, bases=list(bases.values()), blocks=blocks, within=within), added

    def products(self, columns: BlockColumns, noise_squares: float) -> Products:
        """Those of the old rows, with their residuals as the target, in the order of `columns`."""
        shared = [columns.spans[block] for block in self.blocks if not block.by_level]
        places = np.concatenate([[0], *(np.arange(span.start, span.stop) for span in shared)])
        gram = np.zeros((columns.width + 1, columns.width + 1))
        gram[np.ix_(places, places)], gram[-1, -1] = self.gram, noise_squares
        across = np.zeros((columns.levels, columns.level_width, len(gram)))
        return Products(gram, across, self.within, self.most_information)


def regridded(values: Floats, old: Basis, new: Basis, *, weights: bool = False) -> Floats:
    """Values at the slots of `old`, along the last axis, at those of `new`. Weights stay put."""
    if new is old:
        return values
    column = np.append(new.axis.knots, np.nan)[:, None]
    places = Locator([replace(old.axis, feature=0)])(column)
    if not weights:
        return interpolate(values, places.slots[0], places.fractions[0])
    nearest = new.axis.knots.searchsorted(old.axis.knots).clip(max=len(new.axis.knots) - 1)
    return np.bincount(np.append(nearest, new.axis.slots - 1), values, new.axis.slots).astype(float)


def _with_levels(basis: Basis, x: Floats, most: int | None) -> tuple[Basis, list[Block]]:
    """With the `most` commonest new levels. A category solved by level takes all, in its blocks."""
    old, values = basis.axis.knots, basis.axis.values(x)
    counts = np.bincount(values[values > old[-1]].astype(np.intp))
    codes = np.sort(np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][:most])
    if not len(codes):
        return basis, []
    ones = np.ones(len(old) + len(codes))
    grown = Basis(replace(basis.axis, knots=np.append(old, codes)), "levels", None, ones, ones)
    # New levels may differ far more than the old ones did, so they learn a prior of their own.
    shapes = {(name_of(grown), "new levels"): np.ones(len(codes))}
    block = Block((grown,), np.arange(len(old), len(ones))[None], shapes)
    return grown, [] if most is None else [block]


def _with_knots(basis: Basis, x: Floats, most: int) -> tuple[Basis, list[Block]]:
    """Knots where the new rows lie past the old ones, each with a step: a random walk."""
    outer, knots, values = basis.outer_knots, basis.axis.knots, basis.axis.values(x)
    if not outer or basis.table is None or most < 2:
        return basis, []
    inner = knots[outer:-outer]
    usual_gap = (inner[-1] - inner[0]) / (len(inner) - 1)

    def beyond(distances: Floats) -> Floats:
        """Distances of new knots from an end."""
        distances = np.sort(distances[distances > usual_gap / 2])
        if not len(distances):
            return distances
        count = int(min(distances[-1] / usual_gap + 2, 2 * len(inner), most // 2))
        return place_knots(np.append(0, distances), max(count, 2))[1:]

    below, above = (
        inner[0] - beyond(inner[0] - values)[::-1],
        inner[-1] + beyond(values - inner[-1]),
    )
    if not len(below) + len(above):
        return basis, []
    inside = np.concatenate([below, inner, above])
    left, right = knots[:outer] + inside[0] - inner[0], knots[-outer:] + inside[-1] - inner[-1]
    axis = replace(basis.axis, knots=np.concatenate([left, inside, right]))
    steps = np.vstack([axis.knots <= below[:, None], axis.knots >= above[:, None]])
    old = regridded(basis.table, basis, replace(basis, axis=axis))
    table = np.vstack([old, np.pad(steps, [(0, 0), (0, 1)])])
    grown = Basis(axis, basis.kind, table, np.ones(len(table)), np.ones(len(table)), outer)
    gaps = np.append(np.diff(np.append(below, inner[0])), np.diff(np.append(inner[-1], above)))
    shapes = {(name_of(grown), "steps"): gaps / usual_gap}
    return grown, [Block((grown,), np.arange(len(old), len(table))[None], shapes)]
