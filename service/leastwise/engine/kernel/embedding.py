"""The map from a table's rows to points, between which the kernel measures distance.

Each input is a table over one axis, as a main effect of the additive model is: a number's rescaled
value, a mark for a gap or a level, or a level's effect. A point is the inputs times a matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from leastwise.core.caching import cached_property
from leastwise.engine.additive.axes import Axis, Locator, Lookup, SlotValues
from leastwise.engine.additive.bases import is_constant
from leastwise.engine.additive.model import AdditiveModel, restore_axis
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.design import Design
from leastwise.engine.predictor.expression import Grid, Inputs, Operand, Total
from leastwise.engine.record import Record, RecordReader

# Bounds on the size of the distance, and so on the time to predict.
_MOST_INPUTS, _KNOTS = 64, 33
_MOST_MARKED_LEVELS, _LEAST_MARKED_ROWS = 12, 3
_MARK = 1.4  # two marked levels then lie as far apart as two sides of a balanced yes or no
_LEVELS_FOR_AN_EFFECT = 4
_FAINT_EFFECT = 0.02  # of the noise
# Beyond the training rows an input goes on by 1 for each standard deviation, up to this many.
_REACH = 1_000.0
_NEW_LEVEL = 30.0  # the input of a level that an update brought, which is far from every centre


@dataclass(frozen=True)
class AxisInput:
    """A function of one feature, with a value for each slot of its axis."""

    axis: Axis
    values: Floats
    ranks: Floats | None = None  # while a number's input is learned: the share of rows below


@dataclass(frozen=True)
class Embedding:
    """Some inputs, and the matrix that turns them into a point's coordinates."""

    inputs: Sequence[AxisInput]
    projection: Floats  # inputs × coordinates

    @cached_property
    def _reader(self) -> tuple[Locator, Lookup]:
        tables = [SlotValues((at,), own.values) for at, own in enumerate(self.inputs)]
        return Locator([own.axis for own in self.inputs]), Lookup(tables)

    def read(self, x: Floats) -> Floats:
        """Compute rows × inputs."""
        locate, look_up = self._reader
        return look_up(locate(x)).T

    def points(self, x: Floats) -> Floats:
        return self.read(x) @ self.projection

    def expression(self, columns: Inputs) -> list[Operand]:
        grids = [Grid([own.axis.scale(columns)], own.values) for own in self.inputs]
        return [
            Total([weight * grid for weight, grid in zip(weights, grids, strict=True)])
            for weights in self.projection.T.tolist()
        ]

    def moved(self, old: Design, new: Design) -> Self:
        """Renumber the features and levels for an update, and set new levels apart."""
        inputs = []
        for own in self.inputs:
            axis, values = own.axis, own.values
            feature = list(new.names).index(old.names[axis.feature])
            if not (axis.is_curve or axis.cycle):
                labels = old.levels[axis.feature]
                known = dict.fromkeys(labels, values[-1])
                known |= {labels[int(code)]: values[at] for at, code in enumerate(axis.knots)}
                found = [known.get(label, _NEW_LEVEL) for label in new.levels[feature]]
                axis = replace(axis, knots=np.arange(float(len(found))))
                values = np.append(found, values[-1])
            inputs.append(AxisInput(replace(axis, feature=feature), values))
        return replace(self, inputs=inputs)

    def has_new_level(self, x: Floats) -> Mask:
        return np.any(self.read(x) == _NEW_LEVEL, axis=1)

    def record(self) -> Record:
        inputs = [own.axis.record() | {"values": own.values} for own in self.inputs]
        return {"inputs": inputs, "projection": self.projection}

    @classmethod
    def restore(cls, stored: RecordReader, design: Design) -> Self:
        inputs = []
        for part in stored.parts("inputs"):
            axis = restore_axis(part, design)
            inputs.append(AxisInput(axis, part.floats("values", axis.slots)))
        stored.require(inputs, "inputs")
        return cls(inputs, stored.floats("projection", len(inputs), None))


def first_inputs(
    x: Floats, design: Design, additive: AdditiveModel, *, in_time: bool, is_series: bool
) -> list[AxisInput]:
    """List the inputs to learn a distance on. A wide table keeps those of its main features.

    A forecast's dates all lie beyond the training rows, so it gets only their cycles. Without
    `time`, the end of a series is a cliff, past which the additive model forecasts alone.
    """
    spreads = additive.contributions(x).std(axis=1) if additive.parts else np.zeros(0)
    importances, main, marks = np.zeros(x.shape[1]), [], list[AxisInput]()
    for part, spread in zip(additive.parts, spreads, strict=True):
        axis = additive.axes[part.axes[0]]
        importances[[additive.axes[at].feature for at in part.axes]] += spread
        has_effect = axis.cycle or (not axis.is_curve and len(axis.knots) >= _LEVELS_FOR_AN_EFFECT)
        if len(part.axes) == 1 and has_effect and spread > _FAINT_EFFECT * additive.noise:
            main.append(AxisInput(axis, part.values / spread))
    for feature, column in enumerate(x.T):
        if design.penalties[feature] == "levels":
            found = list(_level_marks(feature, column))
        elif in_time and design.penalties[feature] == "date":
            continue
        else:
            has_cliff = is_series and design.penalties[feature] == "date"
            found = list(_number_inputs(feature, column, 1e-6 if has_cliff else _REACH))
        main, marks = main + found[:1], marks + found[1:]
    ranked = [
        sorted(some, key=lambda own: -importances[own.axis.feature]) for some in (main, marks)
    ]
    # The kernel of a table whose features never vary is a constant.
    constant = AxisInput(Axis(0, np.zeros(1), is_curve=True), np.zeros(2))
    return [*ranked[0], *ranked[1]][:_MOST_INPUTS] or [constant]


def _level_marks(feature: int, column: Floats) -> Iterator[AxisInput]:
    codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(codes) == 2:
        values = np.array([-1, 1, (counts[1] - counts[0]) / counts.sum()])
        yield AxisInput(Axis(feature, codes, is_curve=False), values)
        return
    for at in np.argsort(-counts, kind="stable")[:_MOST_MARKED_LEVELS]:
        if _LEAST_MARKED_ROWS <= counts[at] < len(column):
            yield AxisInput(Axis(feature, codes[[at]], is_curve=False), np.array([_MARK, 0]))


def _number_inputs(feature: int, column: Floats, reach: float) -> Iterator[AxisInput]:
    """Give a number on a scale between its own and its ranks', and a mark for its gaps."""
    known = np.sort(column[~np.isnan(column)])
    if len(known) and not is_constant(known[0], known[-1]):
        knots = np.unique(known[np.linspace(0, len(known) - 1, _KNOTS).round().astype(int)])
        ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2 / len(known)
        least, width = known[0], known[-1] - known[0]
        mean, spread = (width * measure((known - least) / width) for measure in (np.mean, np.std))
        values = 2 * np.arcsinh((knots - least - mean) / spread / 2)
        values += (scipy.special.ndtri(ranks.clip(0.005, 0.995)) + np.sqrt(12) * ranks) / 2
        at_rows = np.interp(known, knots, values)
        values = (values - at_rows.mean()) / at_rows.std()
        knots = np.r_[
            knots[0] - _REACH * spread, knots, np.nextafter(knots[-1] + reach * spread, np.inf)
        ]
        values = np.r_[values[0] - _REACH, values, values[-1] + _REACH, 0]
        ranks = np.r_[ranks[0], ranks, ranks[-1], 0.5]
        yield AxisInput(
            Axis(feature, knots, is_curve=True), values, ranks if len(knots) > 4 else None
        )
    if _LEAST_MARKED_ROWS <= len(column) - len(known) < len(column):
        yield AxisInput(Axis(feature, np.zeros(1), is_curve=True), np.array([0, _MARK]))
