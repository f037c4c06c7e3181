"""The distances from a row's point to a kernel's centres, which a query holds as data."""

from collections.abc import Sequence

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.predictor.expression import Centres
from leastwise.export.sql.dialects import bracketed, case
from leastwise.export.sql.grids import total
from leastwise.export.sql.steps import Steps, transformed

DISTANCE = "lw_distance"  # what the kernel calls its argument
_FAR = 200  # beyond this the kernel counts as 0, since PostgreSQL refuses an underflow


def over_centres(
    steps: Steps, centres: Centres, point: Sequence[str], kernel: str
) -> dict[str, str]:
    """Write each summary that an `OverCentres` may ask for."""
    write = _from_table if steps.dialect.has_row_subqueries else _from_lists
    return write(steps, centres, point, kernel)


def _from_table(
    steps: Steps, centres: Centres, point: Sequence[str], kernel: str
) -> dict[str, str]:
    """Hold the centres as a table, which a subquery reads for each row."""
    first, *others = np.column_stack([centres.positions, centres.weights]).tolist()
    rows = [[f"CAST({number!r} AS {steps.dialect.double})" for number in first]]
    rows += [[*map(repr, row)] for row in others]
    values = bracketed("VALUES\n" + ",\n".join(f"({', '.join(row)})" for row in rows))
    # Every row passes this filter, but PostgreSQL expects 1 in 200 to. At the true cost of the
    # subqueries, it would spend many seconds compiling the query for a few hundred rows.
    select = f"SELECT * FROM {values} AS lw_values WHERE column1 + 0 = column1"
    axes = [f"lw_axis{at}" for at in range(len(point))]
    table = steps.table([*axes, "lw_weight"], select)
    squares = total([f"({x} - {at}) * ({x} - {at})" for x, at in zip(point, axes, strict=True)])
    # The limit keeps a planner from working the distance out again at each use.
    fenced = f"FROM {table} LIMIT {len(rows)} OFFSET 0"
    distances = bracketed(f"SELECT lw_weight, SQRT({squares}) AS {DISTANCE}\n{fenced}")
    kernel = case([(f"{DISTANCE} > {_FAR}", "0")], kernel)
    return {
        "nearest": bracketed(f"SELECT SQRT(MIN({squares})) FROM {table}"),
        "sum": bracketed(f"SELECT SUM(lw_weight * {kernel})\nFROM {distances} AS lw_centres"),
    }


def _from_lists(
    steps: Steps, centres: Centres, point: Sequence[str], kernel: str
) -> dict[str, str]:
    """Hold the centres as DuckDB's lists, since a subquery would lose the order of its rows."""
    distance = f"LIST_DISTANCE(lw_centre, {steps.let('point', steps.dialect.array(point))})"
    distances = steps.let("distances", transformed(_list(centres.positions), "lw_centre", distance))
    kernels = transformed(distances, DISTANCE, kernel)
    return {
        "nearest": f"LIST_MIN({distances})",
        "sum": f"LIST_DOT_PRODUCT({kernels},\n{_list(centres.weights)})",
    }


def _list(numbers: Floats) -> str:
    """Write numbers as one text, which is planned far sooner than a literal for each."""
    return f"CAST('{numbers.tolist()}' AS DOUBLE{'[]' * numbers.ndim})"
