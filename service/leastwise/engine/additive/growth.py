"""An additive model's axes and columns, grown to reach the rows of an update.

Old bases get new functions from `extension`. A feature that was constant gets its first basis, and
a date gets the cycles that only the new rows show. The priors of all these come from the new rows.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.bases import (
    KINDS,
    Basis,
    cycle_bases,
    is_constant,
    resolutions,
    with_missing_slot,
)
from leastwise.engine.additive.blocks import TensorBlock, main_block, pair_block
from leastwise.engine.additive.extension import Extension, Functions
from leastwise.engine.additive.mixed import Tables
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.sufficient import SufficientStatistics
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.predictor.calendar import CYCLES, season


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
        self.added: list[TensorBlock] = []
        self._x, self._w, self._features = x, w, len(design.names)
        self._seasons: list[tuple[Basis, Basis, float]] = []  # with their trend, and its last date
        self._by_level = next((b.bases[0] for b in statistics.blocks if b.by_level), None)
        self._add_constants(design)
        self._mains = {own[0].axis.name: own[0] for own in self.tables if len(own) == 1}
        trends = [basis for basis in self._mains.values() if basis.kind == "trend"]
        for trend in trends:  # formats 1 and 2 have a forecast past its ends, which the fit has not
            within = np.append(trend.axis.knots.clip(*trend.inner_knots[[0, -1]]), np.nan)
            self.tables[trend,] = trend.axis.read(self.tables[trend,], within)
        new = self._new_functions()
        for own in self.tables:
            if own[0] is not self._by_level and not new.keys().isdisjoint(own):
                self.added += self._new_blocks(own, new)
        self._move({old: functions.basis for old, functions in new.items()})
        for old in trends:
            if old.axis.feature not in (*design.acyclic, *monotone):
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

    def _new_functions(self) -> dict[Basis, Functions]:
        """Extend each basis that the new rows go beyond, while there is room for its columns."""
        room, new = constants.MOST_UPDATED_COLUMNS - len(self.statistics.gram), {}
        for basis in self.weights:
            main, used = self._mains.get(basis.axis.name), self.statistics.used(basis)
            weights, values = self.weights[main or basis], basis.axis.values(self._x)
            extension = Extension(basis, used, main, weights, values, self._w)
            most, by_level = max(min(room, constants.MOST_NEW_COLUMNS), 0), basis is self._by_level
            if basis.axis.is_curve:
                found = extension.new_knots(most, self._features)
            else:
                found = extension.new_levels(most, by_level=by_level)
            if found:
                new[basis], room = found, room - len(found) * (not by_level)
        return new

    def _new_blocks(self, own: tuple[Basis, ...], new: dict[Basis, Functions]) -> list[TensorBlock]:
        """Return a main effect's new columns, or a pair's products that have a new factor."""
        if len(own) == 1:
            return [_placed(main_block(new[own[0]].alone), new[own[0]])]
        sides = []
        for basis in own:
            used, grown = self.statistics.used(basis), new[basis].basis if basis in new else basis
            ranks = np.arange(1.0, len(used) + 1) if basis.axis.is_curve else np.ones(len(used))
            old = Functions(grown, used, ranks)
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
                if basis in grown:
                    values = basis.axis.regridded(values, grown[basis].axis)
                values = values.T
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
                    start = basis.axis.read(basis.table, earlier[-1:])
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
            tables[trend,][:-1] -= basis.axis.read(tables[basis,], days)
        return tables


def _placed(block: TensorBlock, *sides: Functions) -> TensorBlock:
    """Move a block of the sides' functions alone to their places in the grown bases."""
    scale = min(side.prior_scale for side in sides)
    return TensorBlock(
        tuple(side.basis for side in sides),
        np.array([side.positions[own] for side, own in zip(sides, block.functions, strict=True)]),
        block.components,
        scale * block.shapes,
    )


def _kept_in_place(sums: Floats, old: Basis, new: Basis) -> Floats:
    """Move sums over the rows at each slot of `old` to the nearest slots of `new`."""
    if new is old:
        return sums
    nearest = new.axis.knots.searchsorted(old.axis.knots).clip(max=len(new.axis.knots) - 1)
    moved = np.zeros((new.axis.slots, *sums.shape[1:]))
    np.add.at(moved, np.append(nearest, -1), sums)
    return moved
