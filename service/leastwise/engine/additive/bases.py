"""Knots and basis functions for each kind of feature, learned from its values alone.

A curve's functions are the eigenvectors of the second-difference penalty on its knots (Eilers and
Marx 1996), from the straightest to the most wiggly. A prior on smoothness is then one variance
for each function, and functions that it leaves no room for can be dropped one by one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Axis, Locator
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, spans
from leastwise.engine.data.design import Design
from leastwise.engine.forecast.layout import SHORTEST_MONTH
from leastwise.engine.predictor.calendar import CYCLES

Kind = Literal["curve", "trend", "line", "levels"]
KINDS: dict[str, Kind] = {"smooth": "curve", "date": "trend", "line": "line", "levels": "levels"}

# The frequencies that mark the two functions that are not waves.
STRAIGHT, MISSING = 0.0, -1.0

_DAYS_A_YEAR = 366
_OUTER_KNOTS = len(constants.FADING_WIDTHS)
# How far the outer knots lie, and how far a slope of 1 has risen there, in central ranges.
_REACH = constants.FADING_WIDTHS.cumsum()
_TRAVEL = (constants.FADING_WIDTHS * constants.FADING_SLOPES).cumsum()
_NEVER_FADES = 1e6


@dataclass(frozen=True, eq=False)
class Basis:
    """A set of basis functions on one axis, each given by its value at every slot."""

    axis: Axis
    kind: Kind
    table: Floats | None  # functions × slots; None for one indicator of each level
    frequencies: Floats  # of each function; 1 for a level
    mean_squares: Floats  # of each function, over the rows
    outer_knots: int = 0  # at each end, past the data

    @classmethod
    def plain(cls, axis: Axis, kind: Kind, table: Floats | None, outer_knots: int = 0) -> "Basis":
        """Make a basis whose priors are settled, so that it needs no frequencies or sizes."""
        ones = np.ones(len(axis.knots) if table is None else len(table))
        return cls(axis, kind, table, ones, ones, outer_knots)

    @property
    def inner_knots(self) -> Floats:
        return self.axis.knots[self.outer_knots : len(self.axis.knots) - self.outer_knots]


@dataclass(frozen=True)
class Resolution:
    """The most knots or levels that a basis may have."""

    knots: int
    trend_knots: int
    levels: int
    # Functions for pairs are centred, and stay level past the data.
    for_pairs: bool = False


def resolutions(rows: int, features: int) -> tuple[Resolution, Resolution]:
    """Return a fine resolution for main effects, and a coarse one for pairs."""
    wanted = min(1.1 * rows**0.42, constants.KNOTS_IN_ALL / features, constants.MOST_KNOTS)
    knots = max(int(wanted), constants.LEAST_KNOTS)
    trend_knots = min(max(rows // 8, knots), constants.MOST_TREND_KNOTS)
    coarse = min(max(int(rows**0.33), constants.LEAST_KNOTS), constants.MOST_PAIR_KNOTS)
    return (
        Resolution(knots, trend_knots, constants.MOST_LEVELS),
        Resolution(coarse, 2 * coarse, constants.MOST_PAIR_LEVELS, for_pairs=True),
    )


def feature_bases(x: Floats, feature: int, design: Design, resolution: Resolution) -> list[Basis]:
    """Return one basis, or several for a date, or none for a feature that never varies."""
    kind, values = KINDS[design.penalties[feature]], x[:, feature]
    axis = Axis(feature, np.zeros(0), kind != "levels")
    if kind == "levels":
        basis = _levels_basis(axis, values, resolution, len(design.levels[feature]))
    else:
        basis = curve_basis(axis, values, kind, resolution)
    has_cycles = kind == "trend" and feature not in design.acyclic
    cycles = cycle_bases(x, feature, resolution) if has_cycles else []
    return [basis, *cycles] if basis else cycles


def cycle_bases(x: Floats, feature: int, resolution: Resolution) -> list[Basis]:
    """Return a basis for each cycle of a date that these rows can tell from its trend."""
    dates, found = np.unique(x[~np.isnan(x[:, feature]), feature]), []
    if len(dates) < 2:
        return []
    # Monthly rows fall on weekdays by chance.
    is_monthly = np.diff(dates).min() >= SHORTEST_MONTH
    for cycle in CYCLES:
        if np.ptp(dates) < constants.SPAN_NEEDED[cycle] or (is_monthly and cycle != "season"):
            continue
        axis = Axis(feature, np.zeros(0), True, cycle)
        values = axis.values(x)
        if cycle == "season":
            found.append(_fourier_basis(axis, values, resolution))
        elif cycle in ("hour", "day of month"):
            knots = resolution.knots * (2 if cycle == "hour" else 1)
            found.append(curve_basis(axis, values, "curve", replace(resolution, knots=knots)))
        elif not (resolution.for_pairs and cycle in constants.UNPAIRED_CYCLES):
            found.append(_levels_basis(replace(axis, is_curve=False), values, resolution))
    return [basis for basis in found if basis]


def _levels_basis(
    axis: Axis, values: Floats, resolution: Resolution, known: int = 0
) -> Basis | None:
    """Return indicators of the commonest levels. A `known` one may have no rows until later."""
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
    order = codes.searchsorted(commonest)[: 1 if len(codes) == 2 else None]
    table = with_missing_slot(np.eye(len(codes))[order] - shares[order, None])
    return Basis(axis, "levels", table, np.ones(len(order)), (shares * (1 - shares))[order])


def _fourier_basis(axis: Axis, days: Floats, resolution: Resolution) -> Basis | None:
    """Return sines and cosines of the day of the year, so that December joins January."""
    distinct = len(np.unique(days[~np.isnan(days)]))
    if distinct < 2:
        return None
    count = min(resolution.trend_knots, _DAYS_A_YEAR, 2 * distinct)
    knots = np.linspace(0, _DAYS_A_YEAR, count + 1)
    waves = np.arange(count - 1) // 2 + np.float64(1)
    phases = np.arange(count - 1) % 2 * np.pi / 2
    table = np.sqrt(2) * np.cos(np.outer(waves, 2 * np.pi * knots / knots[-1]) + phases[:, None])
    axis = replace(axis, knots=knots)
    return Basis(axis, "curve", with_missing_slot(table), waves, np.ones(len(waves)))


def curve_basis(axis: Axis, values: Floats, kind: Kind, resolution: Resolution) -> Basis | None:
    """Return centred functions: an indicator of any gaps, a straight line, and then waves."""
    ordered = np.sort(values)
    present = ordered[: ordered.searchsorted(np.nan)]
    if not len(present):
        return None
    knots, gaps = _knots(present, kind, resolution), 1 - len(present) / len(values)
    if len(knots) == 1 and not gaps:
        return None
    table, frequencies = _waves(len(knots))
    if len(knots) == 2 or (len(knots) > 2 and not resolution.for_pairs):
        table = np.concatenate([_straight(present, knots)[None], table])
        frequencies = np.concatenate([[STRAIGHT], frequencies])
    position = np.interp(present, knots, np.arange(float(len(knots))))
    below = position.astype(np.intp)
    shares = _slot_weights(below, position - below, 1 / len(present), len(knots))
    table = table - table.dot(shares)[:, None]
    mean_squares = (table * table).dot(shares) * (1 - gaps)
    outer = _OUTER_KNOTS if len(knots) > 1 and not resolution.for_pairs else 0
    if outer:
        knots, table = _extrapolated(present, knots, table, kind)
    table = with_missing_slot(table)
    if gaps:
        table = np.vstack([np.append(np.full(len(knots), -gaps), 1 - gaps), table])
        frequencies = np.append(MISSING, frequencies)
        mean_squares = np.append(gaps - gaps**2, mean_squares)
    axis = Axis(axis.feature, knots, True, axis.cycle)
    return Basis(axis, kind, table, frequencies, mean_squares, outer)


def _straight(present: Floats, knots: Floats) -> Floats:
    """Return a straight line at the knots, whose variance over the values is 1."""
    span = knots[-1] - knots[0]  # squares of the values themselves may overflow
    deviations = (present - knots[0]) / span
    deviations -= deviations.sum() / len(present)
    return (knots - knots[0]) / (span * (deviations.dot(deviations) / len(present)) ** 0.5)


def with_missing_slot(table: Floats) -> Floats:
    """Give functions of the knots the value 0 in the last slot, that of a missing value."""
    return np.concatenate([table, np.zeros((len(table), 1))], axis=1)


def is_constant(least: float, most: float) -> bool:
    """Tell whether the two differ by no more than rounding."""
    return bool(most - least <= 4 * EPSILON * max(abs(least), abs(most)))


def _knots(ordered: Floats, kind: Kind, resolution: Resolution) -> Floats:
    """Choose the knots for these sorted values."""
    if is_constant(ordered[0], ordered[-1]):
        return ordered[:1]
    if kind == "trend":
        # With knots inside each day, a trend would take what belongs to the hour and the weekday.
        days, most = ordered[-1] - ordered[0], resolution.trend_knots
        is_long = days >= constants.SPAN_NEEDED["weekday"]
        return _spread(ordered, min(most, int(days) + 1) if is_long else most)
    knots = _spread(ordered, 2 if kind == "line" else resolution.knots)
    # One odd row could bend the curve at an inner knot that has few rows beyond it.
    least = min(constants.ROWS_BEYOND_A_KNOT, len(ordered) // 20)
    kept = (ordered[least] <= knots) & (knots <= ordered[-1 - least])
    kept[0] = kept[-1] = True
    return knots[kept]


def _spread(ordered: Floats, most: int) -> Floats:
    """Choose values of the data: most where the rows are dense, and some along thin tails."""
    edges = np.concatenate([[True], ordered[1:] > ordered[:-1], [True]]).nonzero()[0]
    distinct = ordered[edges[:-1]]
    if len(distinct) <= most:
        return distinct
    ranks, span = np.arange(float(len(distinct))), distinct[-1] - distinct[0]
    by_rows, by_value = 0.45 / (2 * len(ordered)) * (edges[:-1] + edges[1:]), distinct - distinct[0]
    blend = by_rows + 0.4 / ranks[-1] * ranks + by_value / span * 0.15
    wanted = blend[0] + (blend[-1] - blend[0]) / (most - 1) * ranks[:most]
    # The offset keeps evenly spaced values from ties, which rounding would decide.
    nearest = np.interp(wanted, blend, ranks).tolist()
    return distinct.take(sorted({int(rank + 0.499_123) for rank in nearest}))


@lru_cache(maxsize=64)
def _waves(count: int) -> tuple[Floats, Floats]:
    """Return a line through the knots' ranks and ever faster waves, and their frequencies."""
    if count < 3:
        return np.zeros((0, count)), np.zeros(0)
    differences = np.diff(np.eye(count), 2, axis=0)
    bent = np.linalg.eigh(differences.T @ differences)[1].T[2:] * np.sqrt(count)
    ranks = np.arange(count) - (count - 1) / 2
    return np.vstack([ranks / ranks.std(), bent]), np.arange(1.0, count)


def _extrapolated(
    ordered: Floats, knots: Floats, table: Floats, kind: Kind
) -> tuple[Floats, Floats]:
    """Add knots past both ends, along which each function's slope fades."""
    tail, span = len(ordered) // 20, knots[-1] - knots[0]
    central = max(ordered[-1 - tail] - ordered[tail], span / 20)
    if kind == "trend":  # it stays level, and `forecast` takes over
        reach, travel = constants.TREND_REACH * span, np.zeros(_OUTER_KNOTS)
    elif kind == "line":
        reach = travel = _REACH * (central * _NEVER_FADES)
    else:
        reach, travel = _REACH * central, _TRAVEL * central
    # A slope over the last quarter of the knots is steadier than the one between the last two.
    inner = max(1, len(knots) // 4)
    first, last = table[:, :1], table[:, -1:]
    left = first - (table[:, inner, None] - first) / (knots[inner] - knots[0]) * travel[::-1]
    right = last + (last - table[:, -1 - inner, None]) / (knots[-1] - knots[-1 - inner]) * travel
    # Where the values are huge beside their spread, a short reach would round to nothing.
    step = 4 * math.ulp(max(-knots[0], knots[-1]))
    reach = np.maximum(reach, step * np.arange(1, _OUTER_KNOTS + 1))
    return (
        np.concatenate([knots[0] - reach[::-1], knots, knots[-1] + reach]),
        np.concatenate([left, table, right], axis=1),
    )


def _slot_weights(slots: Indices, fractions: Floats, w: Floats | float, count: int) -> Floats:
    """Sum the rows' weight at each slot. A row between two knots is shared between them."""
    above = w * fractions
    weights = np.bincount(slots.ravel() + 1, above.ravel(), count + 1)[:-1]
    return np.add(weights, np.bincount(slots.ravel(), (w - above).ravel(), count), dtype=float)


def weights_at_slots(bases: Sequence[Basis], x: Floats, w: Floats) -> dict[Basis, Floats]:
    """Sum the rows' weight at each slot of each basis's axis."""
    weights: dict[Basis, Floats] = {}
    for some in spans(len(bases), BLOCK_CELLS // len(x)):
        places = Locator([basis.axis for basis in bases[some]])(x)
        starts = [0, *accumulate(basis.axis.slots for basis in bases[some])]
        slots = places.slots + np.array(starts[:-1])[:, None]
        sums = _slot_weights(slots, places.fractions, w, starts[-1])
        weights |= {b: sums[i:j] for b, (i, j) in zip(bases[some], pairwise(starts), strict=True)}
    return weights
