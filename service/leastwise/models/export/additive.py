"""An additive model as SQL: curves as straight pieces, levels as lookups, and pairs nested."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.calendar import MONTH_STARTS, Cycle
from leastwise.engine.additive.model import SumOfParts
from leastwise.engine.additive.response import NO_LIMIT, Response
from leastwise.engine.arrays import Floats
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import Sql
from leastwise.features.view import View
from leastwise.models.export.score import Score, back_transformed, line_through

_DAYS_A_YEAR = 366
_MOST_NESTED_CELLS = {"sqlite": 400, "duckdb": 400, "postgres": 60}
_ROUNDING = 1e-14


def _season(sql: Sql, date: str) -> Expression:
    starts = [([month], int(start)) for month, start in enumerate(MONTH_STARTS, 1)]
    return sql.plus(sql.lookup(sql.calendar(date, "month"), starts, None), _day(sql, date))


def _day(sql: Sql, date: str) -> Expression:
    return sql.minus(sql.calendar(date, "day"), 1)


def _hour(sql: Sql, date: str) -> Expression:
    minutes = sql.plus(sql.times(sql.calendar(date, "hour"), 60), sql.calendar(date, "minute"))
    return sql.over(sql.double(minutes), 60)


def _weekday_of_month(sql: Sql, date: str) -> Expression:
    month = sql.minus(sql.calendar(date, "month"), 1)
    week = sql.cast(sql.call("FLOOR", sql.over(_day(sql, date), 7)), "INTEGER")
    return sql.plus(sql.times(sql.plus(sql.times(month, 5), week), 7), sql.days_since_monday(date))


# As `calendar.CYCLES`.
CYCLES: dict[Cycle, Callable[[Sql, str], Expression]] = {
    "season": _season,
    "weekday": Sql.days_since_monday,
    "hour": _hour,
    "day of month": _day,
    "weekday of month": _weekday_of_month,
}


def additive_score(sql: Sql, view: View, model: SumOfParts) -> Score:
    addends: list[Operand] = [model.constant]
    for part in model.parts:
        axes, values = [model.axes[index] for index in part.axes], part.values
        addends += (
            _pair(sql, view, axes, values) if len(axes) == 2 else [_table(sql, view, axes, values)]
        )
    response = model.response
    plain = response.back.transform == "none" and -response.floor == response.ceiling == NO_LIMIT
    return Score(sql.total(addends), None if plain else partial(_bounded, sql, response))


def _pair(sql: Sql, view: View, axes: Sequence[Axis], values: Floats) -> list[Operand]:
    """A large table is the sum of a few products of one function of each axis, by its SVD."""
    if values.size > _MOST_NESTED_CELLS[sql.dialect]:
        left, sizes, right = np.linalg.svd(values, full_matrices=False)
        kept = np.flatnonzero(sizes > _ROUNDING * sizes[0])
        factors = zip((left * sizes).T[kept], right[kept], strict=True)
        return [
            sql.times(_table(sql, view, axes[:1], first), _table(sql, view, axes[1:], second))
            for first, second in factors
        ]
    if axes[0].is_curve and not axes[1].is_curve:  # a curve for each level is the shorter
        axes, values = axes[::-1], values.T
    return [_table(sql, view, axes, values)]


def _bounded(sql: Sql, response: Response, z: Expression) -> Expression:
    mean = back_transformed(sql, response.back, z)
    mean = sql.greatest(mean, response.floor) if response.floor > -NO_LIMIT else mean
    return sql.least(mean, response.ceiling) if response.ceiling < NO_LIMIT else mean


def _table(sql: Sql, view: View, axes: Sequence[Axis], values: Floats) -> Operand:
    """`values` has an entry for each slot of each axis, with the unknown value last."""
    if np.ptp(values) == 0:
        return float(values.flat[0])
    axis, inner = axes[0], partial(_table, sql, view, axes[1:])
    term, unknown = view.terms[axis.feature], inner(values[-1])
    knots, known = axis.knots, values[:-1]
    if category := view.categorical.get(axis.feature):
        slots = {code: slot for slot, code in enumerate(knots.tolist())}
        codes = range(len(category.levels))
        levels = [inner(known[slots[code]]) if code in slots else unknown for code in codes]
        return category.sql_lookup(sql, levels, unknown)
    if axis.cycle:
        x = sql.of_date(term.column, f"{axis.cycle} from 0", CYCLES[axis.cycle](sql, term.column))
    else:
        x = sql.frozen(term.sql(sql))
    if not axis.is_curve:
        keys = [int(knot) if axis.cycle and knot.is_integer() else knot for knot in knots.tolist()]
        found = sql.lookup(x, [([k], inner(v)) for k, v in zip(keys, known, strict=True)], unknown)
    elif axis.cycle == "season" and len(axes) == 1 and 2 * len(knots) > _DAYS_A_YEAR:
        days = np.interp(np.arange(_DAYS_A_YEAR), knots, known).tolist()
        found = sql.lookup(x, [([day], value) for day, value in enumerate(days)], None)
    else:
        found = line_through(sql, x, knots, known, inner)
    return sql.first([(term.sql_is_missing(sql), unknown)], found)
