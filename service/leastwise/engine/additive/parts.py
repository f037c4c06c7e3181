"""The parts of a solved model: for each feature and pair, its table and how well it is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.engine.additive.axes import Locator, Places, slot_weights
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Block
from leastwise.engine.additive.forecast import with_forecasts
from leastwise.engine.additive.system import System
from leastwise.engine.arrays import Floats

Tables = dict[tuple[Basis, ...], Floats]


@dataclass(frozen=True)
class AdditivePart:
    """Values are on the scale of the transformed target, and average 0 over the rows."""

    axes: tuple[int, ...]
    values: Floats  # at each slot, or each cell of a pair
    df: float
    # For a feature, at each slot: the weight of the rows there, and the value's standard error.
    weights: Floats | None = None
    errors: Floats | None = None


def tables_of(system: System, scale: float) -> tuple[float, Tables]:
    """The constant, and a table for each feature or pair, in units `scale` times the target's."""
    constant, found = system.tables(system.target)
    tables: Tables = {}
    for block, table in zip(system.columns.blocks, found, strict=True):
        tables[block.bases] = tables.get(block.bases, 0.0) + table.values * scale
    return constant * scale, tables


def weights_at_slots(bases: Sequence[Basis], x: Floats, w: Floats) -> list[Floats]:
    def of(basis: Basis, places: Places) -> Floats:
        return slot_weights(places.slots[0], places.fractions[0], w, basis.axis.slots)

    return [of(basis, Locator([basis.axis])(x)) for basis in bases]


def finished_parts(
    system: System,
    scale: float,
    tables: Tables,
    bases: Sequence[Basis],
    weights: Sequence[Floats],
    x: Floats,
) -> tuple[float, list[AdditivePart]]:
    """What centring adds to the constant, and the parts: features first, then pairs."""
    index = {basis: position for position, basis in enumerate(bases)}
    shift, features, pairs = 0.0, list[AdditivePart](), list[AdditivePart]()
    singles = {own[0]: values for own, values in tables.items() if len(own) == 1}
    singles = with_forecasts(singles, dict(zip(bases, weights, strict=True)), x)
    for own, values in tables.items():
        blocks = [block for block in system.columns.blocks if block.bases == own]
        df = sum(system.freedom(block) for block in blocks)
        axes = tuple(index[basis] for basis in own)
        if len(own) == 2:
            pairs.append(AdditivePart(axes, values, df))
            continue
        rows, values = weights[axes[0]], singles[own[0]]
        shares = rows / rows.sum()
        variances = sum(
            (_variances(system, block, shares) for block in blocks), np.zeros(len(rows))
        )
        mean, errors = float(values @ shares), np.sqrt(variances * system.noise) * scale
        features.append(AdditivePart(axes, values - mean, df, rows, errors))
        shift += mean
    return shift, features + pairs


def _variances(system: System, block: Block, shares: Floats) -> Floats:
    """Of a feature's centred value at each slot, in units of the noise's."""
    posterior, span = system.posterior, system.columns.spans[block]
    if block.by_level:
        return (posterior.levels.roots[:, span.start] ** 2).sum(axis=1)
    own = np.flatnonzero((span.start <= posterior.active) & (posterior.active < span.stop))
    if not len(own):
        return np.zeros(len(shares))
    basis, functions = block.factors[0]
    functions = functions[posterior.active[own] - span.start]
    if basis.table is None:
        table = (functions[:, None] == np.arange(len(shares))).astype(float)
    else:
        table = basis.table[functions]
    centred = table - (table @ shares)[:, None]
    variances = np.einsum("is,is->s", posterior.covariance(own) @ centred, centred).clip(min=0)
    if basis.table is None:  # a level without a column is known only as well as its prior says
        variances[~table.any(axis=0)] += posterior.variances[own].mean()
    return variances
