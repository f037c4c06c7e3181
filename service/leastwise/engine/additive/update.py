"""Add rows to an additive model. `memory` says how."""

from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.core.work import reserve
from leastwise.engine.additive.columns import BlockColumns
from leastwise.engine.additive.memory import SETTLED, Memory, regridded
from leastwise.engine.additive.model import SumOfParts
from leastwise.engine.additive.parts import finished_parts, tables_of, weights_at_slots
from leastwise.engine.additive.products import Products, cross_products
from leastwise.engine.additive.system import System
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.response.links import (
    IDENTITY,
    Link,
)
from leastwise.engine.response.response import NO_LIMIT

_FIRST_STRENGTH = 0.3  # of the prior of new levels and steps, before it is learned
_MOST_OUTSIDE = 0.2  # the share of new targets that the transform may be unable to take
_PAST_A_LIMIT = 0.02  # this share of the new targets lifts a floor or a ceiling


def updated(
    model: SumOfParts, memory: Memory, sample: Rows, data: Dataset
) -> tuple[SumOfParts, Memory]:
    """`sample` is some of the rows of `data`."""
    _require_domain(model.response.link, sample.y)
    grown, added = memory.grown(sample.x)
    columns = BlockColumns([*grown.blocks, *added])
    reserve(columns.working_bytes, "The update")
    old = grown.products(columns, noise_squares=max(model.weight - 1, 0.5))
    products = reduce(add, data.map(partial(_residual_products, model, columns)), old)
    strengths = {c: _FIRST_STRENGTH for block in added for c in block.shapes} | {SETTLED: 1.0}
    system = System(columns, products, strengths)
    system = system.learned(2, fixed=[SETTLED]) if len(strengths) > 1 else system

    constant, changes = tables_of(system, model.noise)
    w = sample.w / model.weight_unit * data.count / len(sample)
    weights = weights_at_slots(grown.bases, sample.x, w)
    tables = {}
    for part in model.parts:
        first = part.axes[0]
        before, after = memory.bases[first], grown.bases[first]
        own = tuple(grown.bases[axis] for axis in part.axes)
        tables[own] = regridded(part.values.T, before, after).T + changes.get(own, 0.0)
        if part.weights is not None:
            weights[first] = weights[first] + regridded(part.weights, before, after, weights=True)
    shift, parts = finished_parts(system, model.noise, tables, grown.bases, weights, sample.x)

    response, y = model.response, sample.y
    floor = response.floor if np.mean(y < response.floor) < _PAST_A_LIMIT else -NO_LIMIT
    ceiling = response.ceiling
    if np.mean(y > ceiling) >= _PAST_A_LIMIT:
        ceiling = NO_LIMIT if response.link == IDENTITY else 2 * float(y.max())
    return replace(
        model,
        constant=model.constant + constant + shift,
        axes=[basis.axis for basis in grown.bases],
        parts=parts,
        response=replace(response, floor=floor, ceiling=ceiling),
        noise=model.noise * float(np.sqrt(system.noise)),
        weight=system.posterior.weight,
    ), Memory.of(system, grown.bases)


def _require_domain(link: Link, y: Floats) -> None:
    outside = y[~np.isfinite(link.forward(y))]
    if len(outside) > 1 + _MOST_OUTSIDE * len(y):
        raise InvalidData(
            f"The model was fitted to the {link.title} of its target, which many of the new rows "
            f"do not have, such as {outside.min():g}. Fit on all the rows instead."
        )


@np.errstate(all="ignore")
def _residual_products(model: SumOfParts, columns: BlockColumns, rows: Rows) -> Products:
    """With the residuals, in units of the noise, as the target."""
    response, sums = model.response, model.sums(rows.x)
    residuals: Floats = response.link.forward(rows.y) - sums
    if (outside := ~np.isfinite(residuals)).any():
        # A zero has no logarithm. It counts by the tangent, as in a generalised linear model.
        means = response.mean(sums[outside])
        residuals[outside] = (rows.y[outside] - means) / response.link.slope(means)
    return cross_products(
        columns, rows.x, residuals[None] / model.noise, rows.w / model.weight_unit
    )
