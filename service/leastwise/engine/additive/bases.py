"""Knots and basis functions for each kind of feature, learned from its values alone.

A curve's functions are the eigenvectors of the second-difference penalty on its knots (Eilers and
Marx 1996), from the straightest to the most wiggly. A prior on smoothness is then one variance
for each function, and functions that it leaves no room for can be dropped one by one.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from leastwise.engine.additive.axes import Axis, slot_weights
from leastwise.engine.additive.calendar import CYCLES, Cycle
from leastwise.engine.arrays import EPSILON, Floats
from leastwise.engine.data.design import Design

Kind = Literal["curve", "trend", "line", "levels"]

# Frequencies of the functions that are not waves.
STRAIGHT, MISSING = 0.0, -1.0

_LEAST_KNOTS, _MOST_KNOTS, _MOST_PAIR_KNOTS, _MOST_TREND_KNOTS = 4, 40, 16, 450
_KNOTS_IN_ALL = 2_000
_MOST_LEVELS, _MOST_PAIR_LEVELS = 100_000, 60
_DAYS_A_YEAR = 366
_ROWS_BEYOND = 10
# How many days a date must span before a cycle can be told from its trend.
_SPAN_NEEDED: dict[Cycle, float] = {
    "hour": 1.5,
    "weekday": 14,
    "day of month": 120,
    "season": 450,
    "weekday of month": 1_000,
}
# Past the data, a curve keeps these shares of its last slope over stretches of these widths, in
# units of the data's central range. Then it is level.
_FADING_SLOPES, _FADING_WIDTHS = np.array([1.0, 0.4]), np.array([0.25, 0.75])
_OUTER_KNOTS = len(_FADING_WIDTHS)
_NEVER_FADES = 1e6
# Where a trend's outer knots lie, in units of its span. `forecast` gives it their values.
_TREND_REACH = np.array([0.02, 1.0])


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions on an axis."""

    axis: Axis
    kind: Kind
    table: Floats | None  # functions × slots; None for one indicator of each level
    frequencies: Floats  # of each function; 1 for a level
    squares: Floats  # each function's mean square over the rows
    outer_knots: int = 0  # at each end, past the data


@dataclass(frozen=True)
class Resolution:
    knots: int
    trend_knots: int
    levels: int
    # Are the functions for pairs? Those are centred, and stay level past the data.
    for_pairs: bool = False


def resolutions(rows: int, features: int) -> tuple[Resolution, Resolution]:
    """For features, and for pairs. Priors do the smoothing, so knots need only be enough."""
    knots = int(np.clip(min(1.1 * rows**0.42, _KNOTS_IN_ALL / features), _LEAST_KNOTS, _MOST_KNOTS))
    coarse = int(np.clip(rows**0.33, _LEAST_KNOTS, _MOST_PAIR_KNOTS))
    fine = Resolution(knots, int(np.clip(rows // 8, knots, _MOST_TREND_KNOTS)), _MOST_LEVELS)
    return fine, Resolution(coarse, 2 * coarse, _MOST_PAIR_LEVELS, for_pairs=True)


def feature_bases(x: Floats, feature: int, design: Design, resolution: Resolution) -> list[Basis]:
    """One basis, or several for a date, or none for a feature that never varies."""
    penalty = design.penalties[feature]
    column = Axis(feature, np.zeros(0), penalty != "levels")
    values = column.values(x)
    if penalty == "levels":
        found = [_levels(column, values, resolution, len(design.levels[feature]))]
    elif penalty == "date":
        span = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
        # With knots inside each day, a trend would take what belongs to the hour and the weekday.
        daily = int(span) + 1 if span >= _SPAN_NEEDED["weekday"] else resolution.trend_knots
        trend = replace(resolution, trend_knots=min(resolution.trend_knots, daily))
        found = [_curve(column, values, "trend", trend)]
        cycles = [cycle for cycle in CYCLES if span >= _SPAN_NEEDED[cycle]]
        found += [_cycle(replace(column, cycle=cycle), x, resolution) for cycle in cycles]
    else:
        found = [_curve(column, values, "line" if penalty == "line" else "curve", resolution)]
    return [basis for basis in found if basis is not None]


def _cycle(axis: Axis, x: Floats, resolution: Resolution) -> Basis | None:
    values = axis.values(x)
    if axis.cycle == "hour":
        return _curve(axis, values, "curve", replace(resolution, knots=2 * resolution.knots))
    if axis.cycle == "day of month":
        return _curve(axis, values, "curve", resolution)
    if axis.cycle == "season":
        return _season(axis, values, resolution)
    if axis.cycle == "weekday of month" and resolution.for_pairs:
        return None
    return _levels(replace(axis, is_curve=False), values, resolution)


def _levels(axis: Axis, values: Floats, resolution: Resolution, known: int = 0) -> Basis | None:
    """Of `known` levels, some may have no row here, and yet have some in a later pass."""
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=known)
    wanted = np.count_nonzero(counts) if resolution.for_pairs or not known else known
    if wanted < 2:
        return None
    commonest = np.argsort(-counts, kind="stable")[: min(wanted, resolution.levels)]
    codes = np.sort(commonest)
    axis = replace(axis, knots=codes.astype(float))
    shares = np.maximum(counts[codes], 0.5) / len(values)
    if not resolution.for_pairs:
        return Basis(axis, "levels", None, np.ones(len(codes)), shares)
    order = np.searchsorted(codes, commonest)[: 1 if len(codes) == 2 else None]
    table = np.pad(np.eye(len(codes)) - shares[:, None], [(0, 0), (0, 1)])[order]
    return Basis(axis, "levels", table, np.ones(len(order)), (shares * (1 - shares))[order])


def _season(axis: Axis, values: Floats, resolution: Resolution) -> Basis | None:
    days = len(np.unique(values[~np.isnan(values)]))
    if days < 2:
        return None
    count = min(resolution.trend_knots, _DAYS_A_YEAR, 2 * days)
    knots = np.linspace(0, _DAYS_A_YEAR, count + 1)
    waves = np.arange(count - 1) // 2 + np.float64(1)
    phases = np.arange(count - 1) % 2 * np.pi / 2
    table = np.sqrt(2) * np.cos(np.outer(waves, 2 * np.pi * knots / knots[-1]) + phases[:, None])
    table = np.pad(table, [(0, 0), (0, 1)])
    return Basis(replace(axis, knots=knots), "curve", table, waves, np.ones(len(waves)))


def _curve(axis: Axis, values: Floats, kind: Kind, resolution: Resolution) -> Basis | None:
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return None
    if is_constant(present[0], present[-1]):
        present = np.full(len(present), present[0])
    most = {"line": 2, "curve": resolution.knots, "trend": resolution.trend_knots}[kind]
    knots = place_knots(present, most)
    knots = knots if kind == "trend" else _supported(knots, present)
    table, frequencies = np.zeros((0, len(knots))), np.zeros(0)
    if len(knots) > 2:
        table, frequencies = _waves(len(knots)), np.arange(1.0, len(knots))
    if len(knots) == 2 or (len(knots) > 2 and not resolution.for_pairs):
        span = knots[-1] - knots[0]  # squares of the values themselves may overflow
        straight = (knots - knots[0]) / span / np.std((present - knots[0]) / span)
        table, frequencies = np.vstack([straight, table]), np.append(STRAIGHT, frequencies)
    shares = _shares(present, knots)
    table = table - (table @ shares)[:, None]
    gaps = 1 - len(present) / len(values)
    squares = table**2 @ shares * (1 - gaps)
    outer = _OUTER_KNOTS if len(knots) > 1 and not resolution.for_pairs else 0
    if outer:
        knots, table = _continued(present, knots, table, kind)
    table = np.pad(table, [(0, 0), (0, 1)])
    if gaps:
        table = np.vstack([np.append(np.full(len(knots), -gaps), 1 - gaps), table])
        frequencies, squares = np.append(MISSING, frequencies), np.append(gaps - gaps**2, squares)
    if not len(table):
        return None
    return Basis(replace(axis, knots=knots), kind, table, frequencies, squares, outer)


def is_constant(least: float, most: float) -> bool:
    """But for rounding."""
    return bool(most - least <= 4 * EPSILON * max(abs(least), abs(most)))


def place_knots(ordered: Floats, most: int) -> Floats:
    """Values of the data: most where the rows are dense, and some along thin tails."""
    firsts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
    distinct = ordered[firsts]
    if len(distinct) <= most:
        return distinct
    by_rows = (firsts + np.append(firsts[1:], len(ordered))) / (2 * len(ordered))
    by_value = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    blend = 0.45 * by_rows + 0.4 * np.linspace(0, 1, len(distinct)) + 0.15 * by_value
    wanted = np.linspace(blend[0], blend[-1], most)
    # The offset keeps evenly spaced values from ties, which rounding would decide.
    nearest = np.interp(wanted, blend, np.arange(len(distinct))) + 0.499_123
    return distinct[np.unique(nearest.astype(np.intp))]


def _supported(knots: Floats, ordered: Floats) -> Floats:
    """Without the inner knots that so few rows lie beyond that one odd row could bend the curve."""
    least = min(_ROWS_BEYOND, len(ordered) // 20)
    up_to, from_on = (
        ordered.searchsorted(knots, "right"),
        len(ordered) - ordered.searchsorted(knots),
    )
    kept = np.minimum(up_to, from_on) > least
    kept[[0, -1]] = True
    return knots[kept]


def _shares(values: Floats, knots: Floats) -> Floats:
    """The share of the rows at each knot."""
    position = np.interp(values, knots, np.arange(len(knots)))
    below = position.astype(np.intp)
    return slot_weights(below, position - below, np.full(len(values), 1 / len(values)), len(knots))


@lru_cache(maxsize=64)
def _waves(count: int) -> Floats:
    """A line through the knots' ranks, and then ever faster waves, each with mean square 1."""
    differences = np.diff(np.eye(count), 2, axis=0)
    bent = np.linalg.eigh(differences.T @ differences)[1].T[2:] * np.sqrt(count)
    ranks = np.arange(count) - (count - 1) / 2
    return np.vstack([ranks / ranks.std(), bent])


def _continued(ordered: Floats, knots: Floats, table: Floats, kind: Kind) -> tuple[Floats, Floats]:
    """Add knots past both ends, along which each function's slope fades."""
    low, high = ordered[[len(ordered) // 20, -1 - len(ordered) // 20]]
    central = max(high - low, (knots[-1] - knots[0]) / 20)
    widths = _FADING_WIDTHS * central * (_NEVER_FADES if kind == "line" else 1)
    reach = _TREND_REACH * (knots[-1] - knots[0]) if kind == "trend" else np.cumsum(widths)
    travel = {"line": reach, "curve": np.cumsum(widths * _FADING_SLOPES), "trend": 0 * reach}[kind]
    # A slope over the last quarter of the knots is steadier than the one between the last two.
    inner = max(1, len(knots) // 4)
    before = (table[:, inner] - table[:, 0]) / (knots[inner] - knots[0])
    after = (table[:, -1] - table[:, -1 - inner]) / (knots[-1] - knots[-1 - inner])
    left = table[:, :1] - np.outer(before, travel[::-1])
    right = table[:, -1:] + np.outer(after, travel)
    # Where the values are huge beside their spread, a short reach would round to nothing.
    reach = np.maximum(reach, np.spacing(np.abs(knots).max()) * 4 * np.arange(1, _OUTER_KNOTS + 1))
    return (
        np.concatenate([knots[0] - reach[::-1], knots, knots[-1] + reach]),
        np.hstack([left, table, right]),
    )
