"""A mergeable summary of where the numbers of a column lie."""

from typing import NamedTuple

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans

# A value is well outside once it is this share of the range beyond either end.
_MARGIN = 0.25
_ROUNDING = 1e-12
# numpy reduces short rows slowly. So up to this many cells are copied into columns, and in a
# larger matrix this many rows are read as one.
_FEW_CELLS, _ROWS_JOINED = BLOCK_CELLS // 2, 64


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


@np.errstate(all="ignore")
def spreads(x: Floats, weights: Floats | None, skipped: Mask | None) -> list[Spread]:
    """Summarise each column's values that are not NaN, in the rows that are not skipped."""

    def of_span(span: slice) -> tuple[Floats, Floats, Floats, Floats]:
        block = x[span]
        shares = np.ones(len(block)) if weights is None else weights[span]
        if skipped is not None:
            block, shares = block[~skipped[span]], shares[~skipped[span]]
        total = shares @ block
        weight = np.full(len(total), len(block) if weights is None else shares.sum(), float)
        if np.count_nonzero(gaps := np.isnan(total)):
            present = ~np.isnan(block[:, gaps])
            total[gaps] = shares @ np.where(present, block[:, gaps], 0)
            weight[gaps] = shares @ present
        return weight, total, _reduce(np.fmin, block), _reduce(np.fmax, block)

    if x.size <= _FEW_CELLS:
        x = np.asfortranarray(x)
        weight, total, low, high = of_span(slice(None))
    else:
        pieces = spans(len(x), max(_ROWS_JOINED, 4 * BLOCK_CELLS // x.shape[1]))
        each = np.array(parallel(of_span, pieces))
        weight, total = each[:, :2].sum(axis=0)
        low, high = np.fmin.reduce(each[:, 2]), np.fmax.reduce(each[:, 3])
    # The mean is kept within the range, so that a constant's is that constant to the last bit.
    mean = np.fmin(np.fmax(total / weight, low), high)
    columns = zip(weight.tolist(), mean.tolist(), low.tolist(), high.tolist(), strict=True)
    return [Spread._make(own) if own[0] else _UNSEEN for own in columns]


def _reduce(function: np.ufunc, block: Floats) -> Floats:
    rows, width = block.shape
    if rows > 8 * _ROWS_JOINED and width > 1 and block.flags.c_contiguous:
        whole = rows - rows % _ROWS_JOINED
        joined = function.reduce(block[:whole].reshape(-1, _ROWS_JOINED * width))
        block = np.concatenate([joined.reshape(-1, width), block[whole:]])
    found: Floats = function.reduce(block, initial=np.nan)
    return found
