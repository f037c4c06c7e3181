"""An additive model as it predicts and is stored."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Axis, Locator, Lookup, SlotValues, totals
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.predictor.calendar import CYCLES, Cycle
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.response import Response
from leastwise.engine.response.robust import Robust

_LARGEST_VARIANCE = 1e100
_LEAST = 1e-300
_MOST_CYCLE_LEVELS = 12 * 5 * 7  # weekdays of months


@dataclass(frozen=True)
class AdditivePart:
    """A main effect or a pair, on the link's scale. A main effect averages 0 over the rows."""

    axes: tuple[int, ...]
    values: Floats  # at each slot, or each cell of a pair
    df: float  # effective degrees of freedom
    # For a main effect, at each slot: the weight of the rows, and the value's standard error.
    weights: Floats | None = None
    errors: Floats | None = None


@dataclass(frozen=True)
class AdditiveModel:
    """A constant plus a sum of parts, and the response that turns that sum into a prediction."""

    constant: float
    axes: list[Axis]
    parts: list[AdditivePart]  # main effects first, then pairs
    response: Response
    noise: float  # its standard deviation in an average row, on the scale of the parts
    weight: float  # of the training rows, in units of an average row
    weight_unit: float  # an average row's weight, as the user gave it
    family: Family = GAUSSIAN
    information: float = 1.0  # an average row's working weight under that family
    offset: int | None = None  # the column that is added to the sum

    @cached_property
    def locate(self) -> Locator:
        return Locator(self.axes)

    @cached_property
    def _values(self) -> Lookup:
        return Lookup([SlotValues(part.axes, part.values) for part in self.parts])

    def contributions(self, x: Floats) -> Floats:
        """Return parts × rows, on the link's scale."""
        return self._values(self.locate(x))

    def sums(self, x: Floats) -> Floats:
        return self.constant + totals(self.locate, [self._values], x)[0]

    def sums_with_offset(self, x: Floats) -> Floats:
        return self.sums(x) if self.offset is None else self.sums(x) + x[:, self.offset]

    def predict(self, x: Floats) -> Floats:
        return self.response(self.sums_with_offset(x))

    @property
    def transform(self) -> Link:
        """The scale on which the loss takes the target."""
        return self.response.link if self.family.link == IDENTITY else IDENTITY

    def variance(self, x: Floats) -> Floats:
        """Estimate the variance of the sum, in units of the noise's variance at weight 1.

        Exact leverages would need the whole covariance matrix for each row. Parts are taken as
        independent instead, each scaled so that over the training rows it averages its share of
        the degrees of freedom.
        """
        of_pairs = sum(part.df for part in self.parts if len(part.axes) == 2)
        within = (1 + of_pairs) / self.weight + totals(self.locate, [self._leverages], x)[0]
        features, least, most, slopes = self._ends
        values = x.T[features]
        beyond = np.fmax(np.fmax(least - values, values - most), 0) * slopes
        variance = np.minimum(within + (beyond**2).sum(axis=0), _LARGEST_VARIANCE)
        return variance / (self.weight_unit * self.information)

    @cached_property
    def _leverages(self) -> Lookup:
        tables = []
        for part in self.parts:
            if part.weights is None or part.errors is None:
                continue
            shares, variances = part.weights / part.weights.sum(), (part.errors / self.noise) ** 2
            leverages = variances * min(1, part.df / self.weight / (variances.dot(shares) + _LEAST))
            if not shares[-1]:  # a gap or a new level could stand for any value
                leverages[-1] = shares.dot((part.values / self.noise) ** 2)
            tables.append(SlotValues(part.axes, leverages))
        return Lookup(tables)

    @cached_property
    def _ends(self) -> tuple[list[int], Floats, Floats, Floats]:
        """For each curve: its feature, the ends of its data, and a slope in units of the noise."""
        features, ends = [], []
        for part in self.parts:
            axis = self.axes[part.axes[0]]
            if part.weights is None or not axis.is_curve or axis.cycle:
                continue
            if len(seen := part.weights[:-1].nonzero()[0]) > 1:
                values = part.values[seen].tolist()
                features.append(axis.feature)
                ends.append((axis.knots[seen[0]], axis.knots[seen[-1]], max(values) - min(values)))
        least, most, ranges = np.array(ends).reshape(-1, 3).T[:, :, None]
        rises = ranges / self.noise + 2 / self.weight**0.5
        return features, least, most, constants.EXTRAPOLATION_ERROR * rises / (most - least)

    def record(self) -> Record:
        return {
            "constant": self.constant,
            "axes": [axis.record() for axis in self.axes],
            "parts": [vars(part) | {"axes": np.array(part.axes)} for part in self.parts],
            "back": self.response.record(),
            "floor": self.response.floor,
            "ceiling": self.response.ceiling,
            "noise": self.noise,
            "weight": self.weight,
            "weight_unit": self.weight_unit,
            "information": self.information,
            "scale": self.family.scale if isinstance(self.family, Robust) else None,
        }

    @classmethod
    def restore(cls, stored: RecordReader, design: Design, family: Family) -> Self:
        axes = [restore_axis(axis, design.without_offset) for axis in stored.parts("axes")]
        parts = [_restore_part(part, axes) for part in stored.parts("parts")]
        sizes = [len(part.axes) for part in parts]
        stored.require(sizes == sorted(sizes), "parts")
        response = Response.restore(stored.part("back"))
        stored.require(family.link in (IDENTITY, response.link), "back")
        if isinstance(family, Robust):
            family = replace(family, scale=stored.number("scale", _LEAST))
        return cls(
            stored.number("constant"),
            axes,
            parts,
            replace(response, floor=stored.number("floor"), ceiling=stored.number("ceiling")),
            stored.number("noise", _LEAST),
            stored.number("weight", _LEAST),
            stored.number("weight_unit", _LEAST),
            family,
            stored.number("information", _LEAST) if stored.has("information") else 1.0,
            design.offset,
        )


def restore_axis(stored: RecordReader, design: Design) -> Axis:
    feature, knots = stored.count("feature", len(design.names)), stored.floats("knots", None)
    stored.require(len(knots) and (np.diff(knots) > 0).all(), "knots")
    cycle = stored.text("cycle") if stored.has("cycle") else None
    stored.require(cycle is None or cycle in CYCLES, "cycle")
    if not stored.flag("is_curve"):
        count = _MOST_CYCLE_LEVELS if cycle else len(design.levels.get(feature, ()))
        stored.require((knots % 1 == 0).all() and knots[0] >= 0 and knots[-1] < count, "knots")
    return Axis(feature, knots, stored.flag("is_curve"), cast(Cycle | None, cycle))


def restore_axis_indices(stored: RecordReader, count: int) -> tuple[int, ...]:
    axes = stored.indices("axes", None, below=count)
    stored.require(len(axes) in (1, 2), "axes")
    return tuple(axes.tolist())


def _restore_part(stored: RecordReader, axes: list[Axis]) -> AdditivePart:
    own = restore_axis_indices(stored, len(axes))
    shape = [axes[axis].slots for axis in own]
    values, df = stored.floats("values", *shape), stored.number("df", 0)
    if len(own) == 2:
        return AdditivePart(own, values, df)
    weights = stored.floats("weights", *shape)
    stored.require((weights >= 0).all() and weights.any(), "weights")
    return AdditivePart(own, values, df, weights, stored.floats("errors", *shape))
