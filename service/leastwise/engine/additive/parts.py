"""The parts of a solved model: for each main effect and pair, its table and its uncertainty."""

from collections.abc import Mapping

import numpy as np

from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import Block
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.model import AdditivePart
from leastwise.engine.arrays import Floats

Tables = dict[tuple[Basis, ...], Floats]


def tables_of(mixed: MixedModel, scale: float) -> tuple[float, Tables]:
    """Return the constant and each part's table, in units of `scale` times the target's."""
    constant, found = mixed.tables(mixed.target)
    tables: Tables = {}
    for block, values in found.items():
        tables[block.bases] = tables.get(block.bases, 0.0) + values * scale
    return constant * scale, tables


def centred_parts(
    mixed: MixedModel, scale: float, tables: Tables, weights: Mapping[Basis, Floats]
) -> tuple[float, list[AdditivePart]]:
    """Return what centring adds to the constant, and the parts: main effects, then pairs.

    `weights` has the rows' weight at each slot of each basis, in the order of the model's axes.
    """
    index = {basis: position for position, basis in enumerate(weights)}
    blocks: dict[tuple[Basis, ...], list[Block]] = {own: [] for own in tables}
    for block in mixed.matrix.blocks:
        blocks[block.bases].append(block)
    shift, mains, pairs = 0.0, list[AdditivePart](), list[AdditivePart]()
    for own, values in tables.items():
        axes, edf = tuple(index[basis] for basis in own), sum(map(mixed.edf, blocks[own]))
        if len(own) == 2:
            pairs.append(AdditivePart(axes, values, edf))
            continue
        rows = weights[own[0]]
        shares = rows / rows.sum()
        variances = sum((_variances(mixed, b, shares) for b in blocks[own]), np.zeros(len(rows)))
        mean, errors = float(values.dot(shares)), np.sqrt(variances * mixed.noise) * scale
        mains.append(AdditivePart(axes, values - mean, edf, rows, errors))
        shift += mean
    return shift, mains + pairs


def _variances(mixed: MixedModel, block: Block, shares: Floats) -> Floats:
    """Return the posterior variance of a centred main effect at each slot, over the noise's."""
    posterior, start = mixed.posterior, mixed.matrix.spans[block].start
    if block.by_level:
        return (posterior.levels.roots[:, start] ** 2).sum(axis=1)
    own = mixed.active_in(block)
    if own.start == own.stop:
        return np.zeros(len(shares))
    basis, functions = block.factors[0]
    functions = functions[posterior.active[own] - start]
    if basis.table is None:
        table = (functions[:, None] == np.arange(len(shares))).astype(float)
    else:
        table = basis.table[functions]
    centred = table - table.dot(shares)[:, None]
    variances = posterior.variances_of(own, centred)
    if basis.table is None:  # a level without a column is known only as well as its prior says
        variances[~table.any(axis=0)] += posterior.variances[own].mean()
    return variances
