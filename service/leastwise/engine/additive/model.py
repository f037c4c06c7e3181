"""An additive model as it predicts: a response to a constant plus a sum of parts."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint, parallel
from leastwise.engine.additive.axes import Axis, Locator
from leastwise.engine.additive.parts import AdditivePart
from leastwise.engine.additive.tables import Lookup, SlotValues
from leastwise.engine.arrays import Floats, spans
from leastwise.engine.response.response import Response

_CELLS_AT_ONCE = 1 << 16  # parts × rows, which then stay in the processor's cache
# Past the data, the error of a curve is taken to be this share of its last slope's rise.
_DOUBTFUL_SLOPE = 0.7
_LARGEST_VARIANCE = 1e100


@dataclass(frozen=True)
class SumOfParts:
    constant: float
    axes: list[Axis]
    parts: list[AdditivePart]  # features first, then pairs
    response: Response
    noise: float  # its standard deviation in an average row, on the scale of the parts
    weight: float  # of the training rows, in units of an average row
    weight_unit: float  # an average row's weight, as the user gave it

    @cached_property
    def locate(self) -> Locator:
        return Locator(self.axes)

    @cached_property
    def _values(self) -> Lookup:
        return Lookup([SlotValues(part.axes, part.values) for part in self.parts])

    def contributions(self, x: Floats) -> Floats:
        """Parts × rows, on the transformed scale."""
        return self._values(self.locate(x))

    def _in_stretches(self, lookup: Lookup, x: Floats) -> Floats:
        def total(rows: slice) -> Floats:
            checkpoint()
            return lookup(self.locate(x[rows])).sum(axis=0)

        stretch = _CELLS_AT_ONCE // (1 + len(self.parts))
        if len(x) <= stretch:
            return np.add.reduce(lookup(self.locate(x)))
        return np.concatenate(parallel(total, spans(len(x), stretch)))

    def sums(self, x: Floats) -> Floats:
        return self.constant + self._in_stretches(self._values, x)

    def predict(self, x: Floats) -> Floats:
        return self.response(self.sums(x))

    def variance(self, x: Floats) -> Floats:
        """Roughly that of the sum, in units of the noise's variance at weight 1.

        Exact leverages would need the whole covariance matrix for each row. Parts are taken as
        independent instead, each scaled so that over the training rows it averages its share of
        the degrees of freedom.
        """
        of_pairs = sum(part.df for part in self.parts if len(part.axes) == 2)
        within = (1 + of_pairs) / self.weight + self._in_stretches(self._leverages, x)
        features, least, most, slopes = self._ends
        values = x.T[features]
        beyond = np.fmax(np.fmax(least - values, values - most), 0) * slopes
        return np.minimum(within + (beyond**2).sum(axis=0), _LARGEST_VARIANCE) / self.weight_unit

    @cached_property
    def _leverages(self) -> Lookup:
        tables = []
        for part in self.parts:
            if part.weights is not None and part.errors is not None:
                shares, variances = (
                    part.weights / part.weights.sum(),
                    (part.errors / self.noise) ** 2,
                )
                leverages = variances * min(
                    1, part.df / self.weight / (variances @ shares + 1e-300)
                )
                if not shares[-1]:  # a gap or a new level could stand for any value
                    leverages[-1] = (part.values / self.noise) ** 2 @ shares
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
            seen = np.flatnonzero(part.weights[:-1])
            if len(seen) > 1:
                least, most = axis.knots[seen[[0, -1]]]
                rise = np.ptp(part.values[seen]) + 2 * self.noise / np.sqrt(self.weight)
                features.append(axis.feature)
                ends.append((least, most, _DOUBTFUL_SLOPE * rise / self.noise / (most - least)))
        least, most, slopes = np.reshape(ends, (-1, 3)).T[:, :, None]
        return features, least, most, slopes
