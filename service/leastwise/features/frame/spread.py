"""A mergeable summary of where the numbers of a column lie."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans

# A value is well outside once it is this share of the range beyond either end.
_MARGIN = 0.25
_ROUNDING = 1e-12
# numpy reduces short rows slowly, so a narrower matrix is copied into columns, a block at a time.
_NARROW = 64


class Spread(NamedTuple):
    """The total weight of a column's values, their weighted mean, and their range."""

    weight: float = 0.0
    mean: float = 0.0
    low: float = 0.0
    high: float = 0.0

    def merge(self, other: "Spread") -> "Spread":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * (other.weight / weight)
        return Spread(weight, mean, min(self.low, other.low), max(self.high, other.high))

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits past which a value is flagged. A sign that no row had is past them too."""
        if not self.weight:
            return -np.inf, np.inf
        margin = _MARGIN * (self.high - self.low) + _ROUNDING * abs(self.high)
        low, high = self.low - margin, self.high + margin
        return max(low, 0.0) if self.low >= 0 else low, min(high, 0.0) if self.high <= 0 else high


_UNSEEN = Spread()
# For each column: the weight, the weighted sum, the least and the greatest.
_Sums = tuple[Floats, Floats, Floats, Floats]


@np.errstate(all="ignore")
def spreads(x: Floats, weights: Floats | None, skipped: Mask | None) -> list[Spread]:
    """Summarise each column's values that are not NaN, in the rows that are not skipped."""

    def of_span(span: slice) -> _Sums:
        block = x[span]
        shares = np.ones(len(block)) if weights is None else weights[span]
        if skipped is not None:
            block, shares = block[~skipped[span]], shares[~skipped[span]]
        if block.shape[1] < _NARROW and block.strides[0] != block.itemsize:
            block = np.asfortranarray(block)
        total = shares @ block
        weight = np.full(len(total), len(block) if weights is None else shares.sum(), float)
        if np.count_nonzero(gaps := np.isnan(total)):
            present = ~np.isnan(block[:, gaps])
            total[gaps] = shares @ np.where(present, block[:, gaps], 0)
            weight[gaps] = shares @ present
        low, high = np.fmin.reduce(block, initial=np.nan), np.fmax.reduce(block, initial=np.nan)
        return weight, total, low, high

    pieces = spans(len(x), max(_NARROW, 4 * BLOCK_CELLS // max(1, x.shape[1])))
    weight, total, low, high = reduce(_joined, parallel(of_span, pieces or [slice(0)]))
    # The mean is kept within the range, so that a constant's is that constant to the last bit.
    mean = np.fmin(np.fmax(total / weight, low), high)
    columns = zip(weight.tolist(), mean.tolist(), low.tolist(), high.tolist(), strict=True)
    return [Spread._make(own) if own[0] else _UNSEEN for own in columns]


def _joined(one: _Sums, other: _Sums) -> _Sums:
    low, high = np.fmin(one[2], other[2]), np.fmax(one[3], other[3])
    return one[0] + other[0], one[1] + other[1], low, high
