"""The mergeable summary of rows: all that a linear method needs to know of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint, parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, column_norms, spans
from leastwise.engine.data.factor import by_cholesky, cached_rows, reduce_rows
from leastwise.engine.data.rows import Rows
from leastwise.engine.record import Recorded, RecordReader

# Rows are cut into spans by their size alone, so that results do not depend on the cores.
_MOST_SPANS = 8
_LEAST_SPAN_CELLS = 1 << 20
_LEAST_PARALLEL_CELLS = 200_000
# A stretch of rows this large stays in the last cache, with room for another core's.
_STRETCH_CELLS = 12 * BLOCK_CELLS
_LEAST_GATHERED_ROWS = 1_000  # from a stretch by each set, below which taking turns does not pay
_LEADING_BIT, _ONE = np.uint64(1 << 52), np.uint64(1)


@dataclass(frozen=True)
class Summary(Recorded):
    """The sufficient statistics of least squares: a factor of √w·[1, x − origin, y − origin].

    Its first column is zero below the top, so its first row holds the means and the rest is a
    factor of the centred cross-products. Working from an origin inside the data keeps the digits
    of columns that are far from zero, such as timestamps.
    """

    count: int
    weight: float
    log_weight: float  # Σ log w, for the likelihood
    origin: Floats
    factor: Floats
    bits: Floats  # the longest significand seen among each column's fractions

    @property
    def n_terms(self) -> int:
        return len(self.origin) - 1

    @property
    def centred(self) -> Floats:
        return self.factor[1:, 1:]

    @cached_property
    def offset(self) -> Floats:
        """The means less the origin."""
        offset: Floats = self.factor[0, 1:] / self.factor[0, 0]
        return offset

    @cached_property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @cached_property
    def centred_norms(self) -> Floats:
        return column_norms(self.centred)

    @cached_property
    def raw_norms(self) -> Floats:
        return np.hypot(self.centred_norms, self.mean * self.weight**0.5)

    def about(self, origin: Floats | float) -> Floats:
        """Compute the factor as it would be from another origin."""
        factor = self.factor.copy()
        factor[0, 1:] += factor[0, 0] * (self.origin - origin)
        return factor

    @property
    def target_variance(self) -> float:
        return float(self.centred_norms[-1] ** 2 / self.weight)

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        count, weight = stored.count("count"), stored.number("weight")
        factor = stored.floats("factor", None, n_terms + 2)
        stored.require(0 < len(factor) <= min(count, n_terms + 2), "factor")
        stored.require(weight > 0 and np.isclose(factor[0, 0] ** 2 / weight, 1), "weight")
        origin, bits = (stored.floats(key, n_terms + 1) for key in ("origin", "bits"))
        return cls(count, weight, stored.number("log_weight"), origin, factor, bits)


def merge(parts: Sequence[Summary]) -> Summary:
    """Combine the summaries of several sets of rows into that of all."""
    if len(parts) == 1:
        return parts[0]
    origin = max(parts, key=lambda part: part.weight).origin
    height, width = sum(len(part.factor) for part in parts), len(origin) + 1

    def blocks() -> Iterable[Floats]:
        """Yield large factors one at a time, which keeps them in the cache."""
        moved = (part.about(origin) for part in parts)
        return moved if height * width > 4 * BLOCK_CELLS else [np.concatenate(list(moved))]

    return Summary(
        sum(part.count for part in parts),
        sum(part.weight for part in parts),
        sum(part.log_weight for part in parts),
        origin,
        reduce_rows(blocks, height, width),
        np.maximum.reduce([part.bits for part in parts]),
    )


def summarise(rows: Rows, index: Indices | None = None) -> Summary:
    """Summarise `rows`, or those at `index`, which are never copied whole."""
    count, width = len(rows if index is None else index), rows.x.shape[1] + 2
    size = max(-(-count // _MOST_SPANS), _LEAST_SPAN_CELLS // width, 16 * width)
    if count <= size:
        return _summarise_span(rows, index)
    pieces = [
        (rows.take(s), None) if index is None else (rows, index[s]) for s in spans(count, size)
    ]
    return merge(parallel(lambda piece: _summarise_span(*piece), pieces))


def summarise_each(rows: Rows, indices: Sequence[Indices]) -> list[Summary]:
    """Summarise several sets of the rows, such as folds, each given in rising order."""
    if rows.x.size < _LEAST_PARALLEL_CELLS:
        return [summarise(rows, index) for index in indices]
    width = rows.x.shape[1] + 2
    stretch = max(1, _STRETCH_CELLS // width)
    is_spread_out = _by_column(rows.x) and len(rows) > 4 * stretch
    if not is_spread_out or stretch < len(indices) * _LEAST_GATHERED_ROWS:
        return parallel(partial(summarise, rows), indices)

    # Picking one set's rows out of a column reads all of it. So the sets take turns on each
    # stretch of the rows, while it is in the cache.
    sets = [_Shifted(rows, index) for index in indices]
    edges = np.append(np.arange(0, len(rows), stretch), len(rows))
    cuts = np.array([index.searchsorted(edges) for index in indices]).T

    def cross_products(stretches: slice) -> Floats:
        grams = np.zeros((len(sets), width, width))
        buffer = sets[0].buffer(int(np.diff(cuts, axis=0).max()))
        for starts, stops in zip(cuts[:-1][stretches], cuts[1:][stretches], strict=True):
            checkpoint()
            for gram, shifted, span in zip(grams, sets, map(slice, starts, stops), strict=True):
                block = shifted.block(span, buffer)
                gram += block.T @ block
        return grams

    shares = spans(len(cuts) - 1, max(2, -(-(len(cuts) - 1) // _MOST_SPANS)))
    grams = reduce(np.add, parallel(cross_products, shares))

    def finish(place: int) -> Summary:
        factor = by_cholesky(grams[place]) if len(indices[place]) > width else None
        return summarise(rows, indices[place]) if factor is None else sets[place].summary(factor)

    return parallel(finish, range(len(sets)))


def _summarise_span(rows: Rows, index: Indices | None) -> Summary:
    shifted = _Shifted(rows, index)
    count, width = shifted.count, shifted.width
    # Blocks beyond the nearest cache cost little, and threads then seldom wait for the interpreter.
    size = min(count, max(4 * BLOCK_CELLS // width, cached_rows(width)))

    def blocks() -> Iterator[Floats]:
        buffer = shifted.buffer(size)
        return (shifted.block(span, buffer) for span in spans(count, size))

    return shifted.summary(reduce_rows(blocks, count, width))


def _by_column(x: Floats) -> bool:
    return x.strides[0] < x.strides[1]


class _Shifted:
    """Some of the rows, as blocks of √w·[1, x − origin, y − origin]."""

    def __init__(self, rows: Rows, index: Indices | None) -> None:
        self._rows, self._index = rows, index
        self.count, self.width = len(rows.y if index is None else index), rows.x.shape[1] + 2
        weights = rows.weights if index is None or rows.weights is None else rows.weights[index]
        some = self._take(slice(0, self.count, 1 + self.count // 9))
        probes = np.concatenate([some.x, some.y[:, None]], axis=1)
        self._weights, self._bits = weights, _significand_bits(probes)
        self._is_by_column = _by_column(some.x) or self.width < 12
        # Medians that occur in the data, so that a constant column shifts to exactly zero.
        probes.sort(axis=0)
        self._origin = probes[len(probes) // 2].copy()
        if weights is not None and weights.max() > 100 * weights.min():
            place = int(weights.argmax())
            heaviest = self._take(slice(place, place + 1))
            self._origin = np.append(heaviest.x[0], heaviest.y)

    def _take(self, span: slice) -> Rows:
        return self._rows.take(span if self._index is None else self._index[span])

    def buffer(self, height: int) -> Floats:
        buffer = np.empty((height, self.width), order="F" if self._is_by_column else "C")
        buffer[:, 0] = 1
        return buffer

    def block(self, span: slice, buffer: Floats) -> Floats:
        piece = self._take(span)
        block = buffer[: len(piece.y)]
        np.subtract(piece.x, self._origin[:-1], out=block[:, 1:-1])
        np.subtract(piece.y, self._origin[-1], out=block[:, -1])
        if piece.weights is not None:
            block[:, 0] = np.sqrt(piece.weights)
            block[:, 1:] *= block[:, :1]
        return block

    def summary(self, factor: Floats) -> Summary:
        weight, log_weight = float(self.count), 0.0
        if self._weights is not None:
            weight, log_weight = float(self._weights.sum()), float(np.log(self._weights).sum())
        return Summary(self.count, weight, log_weight, self._origin, factor, self._bits)


def _significand_bits(values: Floats) -> Floats:
    """Find each column's longest significand, among its values that are not whole."""
    fractions = values.view(np.uint64) * (values != np.rint(values))
    significands = np.bitwise_or.reduce(fractions)
    # With the leading 1 put back, the lowest set bit tells how many of the 53 are unused.
    marked = significands | _LEADING_BIT
    lengths: Floats = 54.0 - np.bitwise_count(marked ^ (marked - _ONE))
    return lengths * (significands != 0)
