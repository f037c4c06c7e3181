"""New columns for whatever an update's rows hold that the earlier rows did not.

That is a level, a gap, a stretch past a curve's ends, any change in a feature that was constant,
or a cycle of a date. Each new basis function is 0 wherever the earlier rows lay, so its
cross-products over them are known without them. Its prior is estimated from the new rows.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Axis, AxisName, Locator, interpolate
from leastwise.engine.additive.bases import (
    KINDS,
    MISSING,
    Basis,
    curve_basis,
    cycle_bases,
    is_constant,
    resolutions,
    with_missing_slot,
)
from leastwise.engine.additive.blocks import Block, main_block, pair_block
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.parts import Tables
from leastwise.engine.additive.sufficient import SufficientStatistics
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.design import Design
from leastwise.engine.predictor.calendar import CYCLES, season


@dataclass(frozen=True)
class _Functions:
    """Some of a basis's functions, with what their prior needs."""

    basis: Basis
    positions: Indices
    frequencies: Floats
    prior_scale: float = 1.0

    @property
    def alone(self) -> Basis:
        return Basis(self.basis.axis, self.basis.kind, None, self.frequencies, np.ones(len(self)))

    def __len__(self) -> int:
        return len(self.positions)


class Growth:
    """The earlier rows' tables, weights and statistics on axes that reach the new rows too.

    `added` has the new blocks. `x` and `w` are a sample of the new rows that has all their weight.
    """

    def __init__(
        self,
        model: AdditiveModel,
        statistics: SufficientStatistics,
        x: Floats,
        w: Floats,
        design: Design,
        monotone: Collection[int],
    ) -> None:
        self.statistics, bases = statistics, statistics.bases
        self.tables: Tables = {
            tuple(bases[a] for a in part.axes): part.values for part in model.parts
        }
        self.weights = {basis: np.zeros(basis.axis.slots) for basis in bases}
        self.weights |= {bases[p.axes[0]]: p.weights for p in model.parts if p.weights is not None}
        self.added: list[Block] = []
        self._x, self._w, self._features = x, w, len(design.names)
        self._seasons: list[tuple[Basis, Basis, float]] = []
        self._add_constants(design)
        self._mains: dict[AxisName, Basis] = {
            b[0].axis.name: b[0] for b in self.tables if len(b) == 1
        }
        trends = [basis for basis in self._mains.values() if basis.kind == "trend"]
        for trend in trends:  # formats 1 and 2 have a forecast past its ends, which the fit has not
            within = np.append(trend.axis.knots.clip(*trend.inner_knots[[0, -1]]), np.nan)
            self.tables[trend,] = _values_at(self.tables[trend,], trend.axis, within)
        self._by_level = next((b.bases[0] for b in statistics.blocks if b.by_level), None)
        self._used = _used_functions(statistics.blocks)
        room, new = constants.MOST_UPDATED_COLUMNS - len(statistics.gram), dict[Basis, _Functions]()
        for basis in self.weights:
            extend = self._with_knots if basis.axis.is_curve else self._with_levels
            if found := extend(basis, max(min(room, constants.MOST_NEW_COLUMNS), 0)):
                new[basis], room = found, room - len(found) * (basis is not self._by_level)
        for own in self.tables:
            if own[0] is not self._by_level and not new.keys().isdisjoint(own):
                self.added += self._new_blocks(own, new)
        self._move({old: functions.basis for old, functions in new.items()})
        for old in (trend for trend in trends if trend.axis.feature not in design.acyclic):
            if old.axis.feature not in monotone:
                self._add_cycles(new[old].basis if old in new else old, old.inner_knots)

    def _add_main(self, basis: Basis, weights: Floats) -> None:
        self.tables[basis,], self.weights[basis] = np.zeros(basis.axis.slots), weights

    def _add_constants(self, design: Design) -> None:
        """Give an axis of one knot to each feature that had none and now varies."""
        known, weight = {b.axis.feature for b in self.weights}, self.statistics.gram[0, 0]
        for feature, earlier in enumerate(design.parent_values):
            values = np.append(earlier, self._x[:, feature])
            present, kind = values[~np.isnan(values)], KINDS[design.penalties[feature]]
            if feature in known or not len(present):
                continue
            if len(present) < len(values) or not is_constant(present.min(), present.max()):
                axis = Axis(feature, present[:1], kind != "levels")
                basis = Basis.plain(axis, kind, np.zeros((0, 2)) if axis.is_curve else None)
                self._add_main(basis, weight * np.eye(2)[int(np.isnan(earlier))])

    def _with_levels(self, basis: Basis, most: int) -> _Functions | None:
        """Add the commonest new levels. A category solved by level takes them all."""
        axis, values = basis.axis, basis.axis.values(self._x)
        counts = np.bincount(values[~np.isnan(values)].astype(np.intp), self._w[~np.isnan(values)])
        codes, earlier = np.arange(float(len(counts))), np.zeros(len(counts))
        if main := self._mains.get(axis.name):
            earlier = _values_at(self.weights[main], main.axis, codes) * (
                codes <= main.axis.knots[-1]
            )
        is_shared_main = basis is main and basis is not self._by_level
        have_columns = axis.knots[self._used[basis]] if is_shared_main else axis.knots
        counts[(counts <= constants.NEW_WEIGHT_RATIO * earlier) | np.isin(codes, have_columns)] = 0
        if basis is not main:
            most = max(min(most, constants.MOST_PAIR_LEVELS - len(axis.knots)), 0)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        codes = codes[commonest if basis is self._by_level else commonest[:most]]
        if not len(codes):
            return None
        axis = replace(axis, knots=np.union1d(axis.knots, codes))
        if basis.table is not None:
            indicators = with_missing_slot(1.0 * (axis.knots == codes[:, None]))
            return _appended(basis, axis, 0, indicators, np.ones(len(codes)))
        grown = Basis.plain(axis, "levels", None)
        return _Functions(grown, axis.knots.searchsorted(codes), np.ones(len(codes)))

    def _with_knots(self, basis: Basis, most: int) -> _Functions | None:
        """Add a curve for the values that lie far from the old knots, and an indicator of gaps."""
        if most < constants.LEAST_KNOTS or basis.axis.cycle == "season":
            return None
        values = basis.axis.values(self._x)
        axis, outer, prior_scale = basis.axis, basis.outer_knots, 1.0
        table, frequencies = np.zeros((0, axis.slots)), np.zeros(0)
        if found := self._far_curve(basis, values[~np.isnan(values)], most):
            curve, prior_scale = found
            axis, table = _joined(basis, curve)
            outer, frequencies = curve.outer_knots, curve.frequencies
        if (indicator := self._gap_indicator(basis, values, axis.slots)) is not None:
            table, frequencies = np.vstack([table, indicator]), np.append(frequencies, MISSING)
        if not len(table):
            return None
        return replace(_appended(basis, axis, outer, table, frequencies), prior_scale=prior_scale)

    def _far_curve(self, basis: Basis, values: Floats, most: int) -> tuple[Basis, float] | None:
        """Return a basis for the far values and the knots next to them, and its prior's scale."""
        knots = basis.inner_knots
        if basis.kind == "line" and basis.outer_knots:
            return None
        if len(knots) < constants.LEAST_KNOTS:  # then the earlier rows had no other values
            far, ends, length = values[~np.isin(values, knots)], knots, float(most)
        else:
            gap = (knots[-1] - knots[0]) / (len(knots) - 1)
            beyond = np.array([knots[0] - values, values - knots[-1]]) / gap
            is_far = beyond > 0.5
            far, ends = values[is_far.any(axis=0)], knots[[0, -1]][is_far.any(axis=1)]
            length = float(beyond.max(axis=1, where=is_far, initial=0).sum())
        if not len(far):
            return None
        is_main = basis is self._mains.get(basis.axis.name)
        usual = resolutions(len(far), self._features)[not is_main]
        most = int(min(length + 2, most - 2))
        resolution = replace(
            usual, knots=min(usual.knots, most), trend_knots=min(usual.trend_knots, most)
        )
        curve = curve_basis(basis.axis, np.append(far, ends), basis.kind, resolution)
        return (curve, min(length / constants.GAPS_OF_A_CURVE, 1.0)) if curve else None

    def _gap_indicator(self, basis: Basis, values: Floats, slots: int) -> Floats | None:
        """Return an indicator of gaps if they are new, or of values if those are."""
        if basis.axis.cycle or (main := self._mains.get(basis.axis.name)) is None:
            return None
        earlier, is_gap = self.weights[main], 1.0 * (np.arange(slots) == slots - 1)
        if not earlier[:-1].any():
            return 1 - is_gap
        assert basis.table is not None
        are_many = self._w[np.isnan(values)].sum() > constants.NEW_WEIGHT_RATIO * earlier[-1]
        return is_gap if are_many and not basis.table[self._used[basis], -1].any() else None

    def _new_blocks(self, own: tuple[Basis, ...], new: dict[Basis, _Functions]) -> list[Block]:
        """Return a main effect's new columns, or a pair's products that have a new factor."""
        if len(own) == 1:
            return [_placed(main_block(new[own[0]].alone), new[own[0]])]
        sides = []
        for basis in own:
            used, grown = self._used[basis], new[basis].basis if basis in new else basis
            ranks = np.arange(1.0, len(used) + 1) if basis.axis.is_curve else np.ones(len(used))
            old = _Functions(grown, np.array(used, np.intp), ranks)
            sides.append([old, new[basis]] if basis in new else [old])
        return [
            _placed(pair_block(a.alone, b.alone, constants.USUAL_PAIR_COLUMNS), a, b)
            for a, b in list(product(*sides))[1:]
            if len(a) and len(b)
        ]

    def _move(self, grown: dict[Basis, Basis]) -> None:
        """Put everything that is known of the earlier rows on the grown bases."""
        moved = {basis: grown.get(basis, basis) for basis in self.weights}
        tables, self.tables = self.tables, {}
        for own, values in tables.items():
            for basis in own[::-1]:
                values = (
                    _regridded(values, basis, moved[basis].axis) if basis in grown else values
                ).T
            self.tables[tuple(moved[basis] for basis in own)] = values
        self.weights = {moved[b]: _kept_in_place(w, b, moved[b]) for b, w in self.weights.items()}
        blocks, within = [], self.statistics.within
        for block in self.statistics.blocks:
            first, functions = block.bases[0], block.functions
            if first.table is None and not block.by_level:
                functions = moved[first].axis.knots.searchsorted(first.axis.knots)[functions]
            bases = tuple(moved[basis] for basis in block.bases)
            blocks.append(replace(block, bases=bases, functions=functions))
        if self._by_level:
            within = _kept_in_place(within, self._by_level, moved[self._by_level])
        self.statistics = replace(self.statistics, blocks=blocks, within=within)

    def _add_cycles(self, trend: Basis, earlier_dates: Floats) -> None:
        """Add the cycles that the new rows show, and the earlier ones could not."""
        fine = resolutions(len(self._x), self._features)[0]
        for basis in cycle_bases(self._x, trend.axis.feature, fine):
            cycle = basis.axis.cycle
            if not cycle or basis.axis.name in self._mains or cycle in constants.SPECIAL_DAYS:
                continue
            earlier, block = CYCLES[cycle](earlier_dates), main_block(basis)
            # The old trend already holds what the cycle was then, so it counts from there.
            if cycle == "season" or not np.ptp(earlier):
                if basis.table is None:
                    block = block.only(basis.axis.knots != earlier[-1])
                else:
                    start = _values_at(basis.table, basis.axis, earlier[-1:])
                    basis = replace(basis, table=with_missing_slot(basis.table[:, :-1] - start))
            self._add_main(basis, np.zeros(basis.axis.slots))
            self.added.append(replace(block, bases=(basis,)))
            if cycle == "season":
                self._seasons.append((trend, basis, earlier_dates[-1]))

    def changed(self, changes: Tables) -> Tables:
        """Add the changes to the tables. A new season leaves the trend that had stood in for it."""
        tables = {own: values + changes.get(own, 0.0) for own, values in self.tables.items()}
        for trend, basis, last in self._seasons:
            days = season(np.minimum(trend.axis.knots, last))
            tables[trend,][:-1] -= _values_at(tables[basis,], basis.axis, days)
        return tables


def _used_functions(blocks: list[Block]) -> defaultdict[Basis, list[int]]:
    used = defaultdict[Basis, list[int]](list)
    for block in blocks:
        for basis, functions in block.factors:
            used[basis] = sorted({*used[basis], *functions.tolist()})
    return used


def _placed(block: Block, *sides: _Functions) -> Block:
    """Move a block of the sides' functions alone to their places in the grown bases."""
    scale = min(side.prior_scale for side in sides)
    return Block(
        tuple(side.basis for side in sides),
        np.array([side.positions[own] for side, own in zip(sides, block.functions, strict=True)]),
        {component: scale * shape for component, shape in block.shapes.items()},
    )


def _appended(
    basis: Basis, axis: Axis, outer: int, table: Floats, frequencies: Floats
) -> _Functions:
    assert basis.table is not None
    whole = np.vstack([_regridded(basis.table, basis, axis), table])
    positions = np.arange(len(basis.table), len(whole))
    return _Functions(Basis.plain(axis, basis.kind, whole, outer), positions, frequencies)


def _joined(basis: Basis, curve: Basis) -> tuple[Axis, Floats]:
    """Return an axis with the knots of both, and the curve's functions made 0 at the old knots."""
    assert curve.table is not None
    old, outer = basis.inner_knots, curve.outer_knots
    inner, knots = np.union1d(old, curve.inner_knots), curve.axis.knots
    left, right, low, high = knots[:outer], knots[len(knots) - outer :], -np.inf, np.inf
    if basis.outer_knots:  # an end that has not moved stays as it was, and none gets shorter
        old_left, old_right = basis.axis.knots[:outer], basis.axis.knots[-outer:]
        left = np.minimum(left, old_left + (inner[0] - old[0]))
        right = np.maximum(right, old_right + (inner[-1] - old[-1]))
        left, low = (old_left, old[0]) if inner[0] == old[0] else (left, low)
        right, high = (old_right, old[-1]) if inner[-1] == old[-1] else (right, high)
    knots = np.concatenate([left, inner, right])
    at_old = with_missing_slot(_values_at(curve.table, curve.axis, old))
    table = _values_at(curve.table, curve.axis, knots.clip(low, high))
    table -= _values_at(at_old, replace(basis.axis, knots=old), knots)
    return replace(basis.axis, knots=knots), with_missing_slot(table)


def _values_at(table: Floats, axis: Axis, points: Floats) -> Floats:
    """Evaluate functions that are given at an axis's slots, along the table's last dimension."""
    places = Locator([replace(axis, feature=0, cycle=None)])(points[:, None])
    return interpolate(table, places.slots[0], places.fractions[0])


def _regridded(table: Floats, old: Basis, new: Axis) -> Floats:
    return _values_at(table, old.axis, np.append(new.knots, np.nan))


def _kept_in_place(sums: Floats, old: Basis, new: Basis) -> Floats:
    """Move sums over the rows at each slot of `old` to the nearest slots of `new`."""
    if new is old:
        return sums
    nearest = new.axis.knots.searchsorted(old.axis.knots).clip(max=len(new.axis.knots) - 1)
    moved = np.zeros((new.axis.slots, *sums.shape[1:]))
    np.add.at(moved, np.append(nearest, -1), sums)
    return moved
