"""Where the numbers of a column lie, in a summary that merges."""

from typing import NamedTuple

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans

# A value is well outside once it is this share of the range beyond either end.
_MARGIN = 0.25
_ROUNDING = 1e-12
# numpy reduces long rows far faster than short ones, so this many are read as one.
_ROWS_JOINED = 64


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
        """Beyond these a value is flagged as outside. So is a sign that no training row had."""
        if not self.weight:
            return -np.inf, np.inf
        margin = _MARGIN * (self.high - self.low) + _ROUNDING * abs(self.high)
        low, high = self.low - margin, self.high + margin
        return max(low, 0.0) if self.low >= 0 else low, min(high, 0.0) if self.high <= 0 else high


_UNSEEN = Spread()


@np.errstate(all="ignore")
def spreads(x: Floats, weights: Floats | None, skipped: Mask | None) -> list[Spread]:
    """Summarise each column's values that are not NaN, in the rows that are not skipped."""

    def of_span(span: slice) -> Floats:
        block = x[span]
        shares = np.ones(len(block)) if weights is None else weights[span]
        if skipped is not None:
            block, shares = block[~skipped[span]], shares[~skipped[span]]
        found = np.empty((4, x.shape[1]))
        weight, total = found[0], np.matmul(shares, block, out=found[1])
        weight[:] = len(block) if weights is None else shares.sum()
        if np.count_nonzero(gaps := np.isnan(total)):
            present = ~np.isnan(block[:, gaps])
            total[gaps] = shares @ np.where(present, block[:, gaps], 0)
            weight[gaps] = shares @ present
        found[2], found[3] = _reduce(np.fmin, block), _reduce(np.fmax, block)
        return found

    pieces = spans(len(x), max(_ROWS_JOINED, 4 * BLOCK_CELLS // max(1, x.shape[1])))
    if len(pieces) < 2:
        found = of_span(slice(None))
    else:
        each = np.array(parallel(of_span, pieces))
        found = each.sum(axis=0)
        found[2], found[3] = np.fmin.reduce(each[:, 2]), np.fmax.reduce(each[:, 3])
    # The mean is kept within the range, so that a constant's is that constant to the last bit.
    np.fmin(np.fmax(found[1] / found[0], found[2]), found[3], out=found[1])
    return [Spread._make(own) if own[0] else _UNSEEN for own in found.T.tolist()]


def _reduce(function: np.ufunc, block: Floats) -> Floats:
    rows, width = block.shape
    if rows > 8 * _ROWS_JOINED and width > 1 and block.flags.c_contiguous:
        whole = rows - rows % _ROWS_JOINED
        joined = function.reduce(block[:whole].reshape(-1, _ROWS_JOINED * width))
        block = np.concatenate([joined.reshape(-1, width), block[whole:]])
    found: Floats = function.reduce(block, initial=np.nan)
    return found
