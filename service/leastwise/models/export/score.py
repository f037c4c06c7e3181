"""What each kind of fit writes: a sum, and the way from that sum to the prediction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.response.transform import LARGEST_LOG, BackTransform
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import Sql

# PostgreSQL raises an error for an exponential that underflows.
_LEAST_LOG = -700.0


@dataclass(frozen=True)
class Score:
    total: Expression
    response: Callable[[Expression], Expression] | None = None  # None where the sum is all


def back_transformed(sql: Sql, back: BackTransform, z: Expression) -> Expression:
    """As `BackTransform.mean`."""
    if back.transform == "none":
        return z
    correction = line_through(sql, z, back.knots, back.corrections)
    if back.transform == "log":
        bounded = sql.greatest(sql.least(z, LARGEST_LOG), _LEAST_LOG)
        return sql.times(sql.call("EXP", bounded), correction)
    root = sql.greatest(z, 0.0)
    return sql.plus(sql.times(root, root), correction)


def line_through(
    sql: Sql,
    x: Expression,
    knots: Floats,
    values: Floats,
    write: Callable[[Floats], Operand] = float,
) -> Expression:
    """`values` has an entry for each knot: a number, or a table that `write` makes SQL of."""
    if np.ptp(values, axis=0).max() == 0:
        return sql.value(write(values[0]))
    gaps = np.diff(knots).reshape(-1, *[1] * (values.ndim - 1))
    slopes = np.diff(values, axis=0) / np.where(gaps > 0, gaps, np.inf)
    return sql.curve(x, knots.tolist(), [*map(write, values)], [*map(write, slopes)])
