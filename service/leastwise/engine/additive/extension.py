"""New basis functions for the values that an update's rows hold and the earlier rows did not.

Those are new levels, gaps, and values far from a curve's knots. Each new function is 0 wherever
the earlier rows lay, so its cross-products over them are known without them.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.bases import (
    MISSING,
    Basis,
    Resolution,
    curve_basis,
    resolutions,
    with_missing_slot,
)
from leastwise.engine.arrays import Floats, Indices


@dataclass(frozen=True)
class Functions:
    """Some of a basis's functions, with what their prior needs."""

    basis: Basis
    positions: Indices
    frequencies: Floats
    prior_scale: float = 1.0

    @property
    def alone(self) -> Basis:
        """A stand-in basis of only these functions, from which their blocks get their priors."""
        return Basis(self.basis.axis, self.basis.kind, None, self.frequencies, np.ones(len(self)))

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class Extension:
    """A basis of the earlier rows, and the new rows' values on its axis."""

    basis: Basis
    used: Indices  # the functions that the model has columns for
    main: Basis | None  # that of the axis's main effect, which may be the same one
    weights: Floats  # of the earlier rows at each slot of `main`
    values: Floats
    w: Floats  # of the new rows

    def new_levels(self, most: int, *, by_level: bool) -> Functions | None:
        """Add the commonest new levels. A category that is solved by level takes them all."""
        basis, main, is_present = self.basis, self.main, ~np.isnan(self.values)
        counts = np.bincount(self.values[is_present].astype(np.intp), self.w[is_present])
        codes, known = np.arange(float(len(counts))), basis.axis.knots
        if main:
            earlier = main.axis.read(self.weights, codes) * (codes <= main.axis.knots[-1])
            counts[counts <= constants.NEW_WEIGHT_RATIO * earlier] = 0
        counts[np.isin(codes, known[self.used] if basis is main and not by_level else known)] = 0
        if basis is not main:
            most = max(min(most, constants.MOST_PAIR_LEVELS - len(known)), 0)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        codes = codes[commonest if by_level else commonest[:most]]
        if not len(codes):
            return None
        axis, frequencies = replace(basis.axis, knots=np.union1d(known, codes)), np.ones(len(codes))
        if basis.table is not None:
            indicators = with_missing_slot(1.0 * (axis.knots == codes[:, None]))
            return self._appended(axis, 0, indicators, frequencies)
        grown = Basis.plain(axis, "levels", None)
        return Functions(grown, axis.knots.searchsorted(codes), frequencies)

    def new_knots(self, most: int, features: int) -> Functions | None:
        """Add a curve for the values that lie far from the old knots, and an indicator of gaps."""
        axis, outer = self.basis.axis, self.basis.outer_knots
        if most < constants.LEAST_KNOTS or axis.cycle == "season":
            return None
        table, frequencies, prior_scale = np.zeros((0, axis.slots)), np.zeros(0), 1.0
        if found := self._far_curve(most, features):
            curve, prior_scale = found
            axis, table = _joined(self.basis, curve)
            outer, frequencies = curve.outer_knots, curve.frequencies
        if (indicator := self._gap_indicator(axis.slots)) is not None:
            table, frequencies = np.vstack([table, indicator]), np.append(frequencies, MISSING)
        if not len(table):
            return None
        return replace(self._appended(axis, outer, table, frequencies), prior_scale=prior_scale)

    def _far_curve(self, most: int, features: int) -> tuple[Basis, float] | None:
        """Return a basis for the far values and the knots next to them, and its prior's scale."""
        basis, values = self.basis, self.values[~np.isnan(self.values)]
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
        fine, coarse = resolutions(len(far), features)
        usual, most = fine if basis is self.main else coarse, int(min(length + 2, most - 2))
        resolution = Resolution(
            min(usual.knots, most), min(usual.trend_knots, most), 0, usual.for_pairs
        )
        curve = curve_basis(basis.axis, np.append(far, ends), basis.kind, resolution)
        return (curve, min(length / constants.GAPS_OF_A_CURVE, 1.0)) if curve else None

    def _gap_indicator(self, slots: int) -> Floats | None:
        """Return an indicator of gaps if they are new, or of values if those are."""
        if self.basis.axis.cycle or self.main is None:
            return None
        is_gap = 1.0 * (np.arange(slots) == slots - 1)
        if not self.weights[:-1].any():
            return 1 - is_gap
        assert self.basis.table is not None
        gaps = self.w[np.isnan(self.values)].sum()
        are_many = gaps > constants.NEW_WEIGHT_RATIO * self.weights[-1]
        return is_gap if are_many and not self.basis.table[self.used, -1].any() else None

    def _appended(self, axis: Axis, outer: int, table: Floats, frequencies: Floats) -> Functions:
        """Make the basis that has the old functions and then these, on a wider axis."""
        basis = self.basis
        assert basis.table is not None
        whole = np.vstack([basis.axis.regridded(basis.table, axis), table])
        positions = np.arange(len(basis.table), len(whole))
        return Functions(Basis.plain(axis, basis.kind, whole, outer), positions, frequencies)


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
    at_old = with_missing_slot(curve.axis.read(curve.table, old))
    table = curve.axis.read(curve.table, knots.clip(low, high))
    table -= replace(basis.axis, knots=old).read(at_old, knots)
    return replace(basis.axis, knots=knots), with_missing_slot(table)
