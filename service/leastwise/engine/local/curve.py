"""Local lines in one variable at many queries, in time linear in the rows and the queries.

The axis is cut into equal cells, one or two k wide. As in the fast Gauss transform (Greengard and
Strain 1991), the kernel is a power series within a cell, so a cell's rows count only through their
power sums. Lines are fitted at each cell's Chebyshev nodes, and the queries read the interpolant.

A cell answers only if every node passes the normal equations' error bound, and the interpolant's
last coefficients have died away (Trefethen 2013, Approximation Theory and Approximation Practice,
chapter 8). No weight within reach changes by more than a factor of 2 from a query to its nearest
node, so nothing can hide between the nodes.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from leastwise.core import work
from leastwise.engine.arrays import BLOCK_CELLS, EPSILON, Floats, Indices, spans
from leastwise.engine.local.layout import LEAST_MAGNITUDE, SortedRows
from leastwise.engine.local.moments import STRAY_WEIGHT, KernelMoments
from leastwise.engine.local.normal_equations import REACH, solve

MANY_QUERIES = 1_000  # fewer do not repay a pass over the rows
_LEAST_IN_A_CELL = 8  # of queries, and of rows
_NODES = chebyshev.chebpts1(28)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
_LEBESGUE = 3.0  # how much interpolation on these nodes can magnify their errors
_TAIL = 4  # coefficients, whose sum stands for the error of interpolation
_TAIL_MARGIN = 200.0  # so that interpolation adds no more than rounding does
# The series stops at a term this small, which is below its rounding or else below STRAY_WEIGHT.
_LAST_TERM = 1e-18
_CELLS_AT_ONCE = 96
_RUN = BLOCK_CELLS // 4  # of rows or queries, whose few arrays then stay in the cache


def curve_values(rows: SortedRows, queries: Floats, k: float, tolerance: float) -> Floats:
    """Compute the fitted values, with NaN for those that are left to the other solvers."""
    k /= rows.metric[0]
    unsolved = np.full(len(queries), np.nan)
    width = math.ldexp(1, min(math.frexp(k)[1], 1_000))  # a power of two rounds no position
    # Only cells around the middle query are counted, so that a far one costs no memory.
    most = len(queries) // _LEAST_IN_A_CELL
    first = np.floor(np.median(queries[:: len(queries) // 99 + 1]) / width) - most // 2
    if not (1e-300 < k < 1e300 and abs(first) < 2**52):
        return unsolved

    def place(run: slice) -> tuple[Indices, Floats]:
        """Place queries, of which cell 0 takes all earlier ones and the last all later ones."""
        whole, within = _place(queries[run], width)
        return np.fmin(np.fmax(whole - first, 0), most).astype(np.intp), within

    numbers = 16 * len(queries) + 3_000 * min(most, _CELLS_AT_ONCE)
    with work.borrowed(8 * numbers, "Local regression"):
        runs = [place(run) for run in spans(len(queries), _RUN)]
        asked = np.bincount(np.concatenate([cells for cells, _ in runs]), minlength=most)[1:most]
        held = np.diff(rows.points[0].searchsorted((first + np.arange(1, most + 1)) * width))
        busy = 1 + np.flatnonzero(np.minimum(asked, held) >= _LEAST_IN_A_CELL)
        if not len(busy):
            return unsolved
        sums = _CellSums(rows, width, k, first + busy[0], busy[-1] - busy[0] + 1)
        coefficients = np.full((len(_NODES), len(busy) + 1), np.nan)  # the last is for idle cells
        slots = np.full(most + 1, len(busy))
        slots[busy] = np.arange(len(busy))
        for some in spans(len(busy), _CELLS_AT_ONCE):
            work.checkpoint()
            coefficients[:, some] = sums.interpolants(busy[some] - busy[0], tolerance).T
        values = [_evaluate(coefficients, slots[cells], within) for cells, within in runs]
        return np.multiply(np.concatenate(values), rows.units[-1])


def _place(positions: Floats, width: float) -> tuple[Floats, Floats]:
    """Find each position's cell, and where it lies within it, from −1 to 1."""
    within = positions / width
    cells = np.floor(within)
    within -= cells
    within *= 2
    within -= 1
    return cells, within


class _CellSums:
    """The power sums Σ w·uⁿ and Σ w·uⁿ·(y − level) of `count` cells and those in their reach."""

    def __init__(self, rows: SortedRows, width: float, k: float, first: float, count: int) -> None:
        self.rows, self.k, self.half = rows, k, width / k / 2
        reach = math.ceil(REACH * k / width)
        self.around = np.arange(2 * reach + 1)
        # From each node to the middle of each cell around it, in units of k.
        self.gaps = self.half * (2 * (self.around - reach) - _NODES[:, None])
        self.series = _kernel_series(self.gaps, self.half)

        line, y = rows.points[0], rows.table[-1]
        edges = line.searchsorted((first + np.arange(-reach, count + reach + 1)) * width)
        self.levels = y[((edges[:-1] + edges[1:]) // 2).clip(max=rows.count - 1)]
        self.powers = np.zeros((2, len(self.levels), self.series.shape[-1]))
        self.squares = np.zeros(len(self.levels))
        for start in range(edges[0], edges[-1], _RUN):
            work.checkpoint()
            run = slice(start, min(start + _RUN, edges[-1]))
            cuts = edges.clip(run.start, run.stop) - start
            cells = np.flatnonzero(sizes := np.diff(cuts))
            within, starts = _place(line[run], width)[1], cuts[cells]
            rises = y[run] - self.levels.repeat(sizes)
            terms = np.array([np.ones(len(rises)), rises])
            if rows.log_weights is not None:
                terms *= np.exp(rows.log_weights[run])
            self.squares[cells] += np.add.reduceat(terms[1] * rises, starts)
            found = np.empty((self.series.shape[-1], 2, len(cells)))
            for power in found:
                np.add.reduceat(terms, starts, axis=1, out=power)
                terms *= within
            self.powers[:, cells] += found.transpose(1, 2, 0)

    def interpolants(self, cells: Indices, tolerance: float) -> Floats:
        """Compute each cell's Chebyshev coefficients, or NaN where they cannot be vouched for."""
        rows, near = self.rows, cells[:, None] + self.around
        levels = self.levels[cells + len(self.around) // 2]
        moments = self._moments(near, self.levels[near] - levels[:, None])
        # The terms are centred on each node, so its value is the intercept.
        targets = np.broadcast_to([1.0, 0.0], (len(cells), len(_NODES), 1, 2))
        extent = (rows.high - rows.low) * [0, rows.units[1] / self.k, 1] + [1, 2 * self.half, 0]
        found = solve(moments, targets, extent)
        errors = (found.rounding + found.sensitivity * rows.count * moments.stray_weight)[..., 0]
        coefficients: Floats = found.estimates[..., 0] @ _TO_COEFFICIENTS
        tails = np.abs(coefficients[:, -_TAIL:]).sum(axis=1)
        bounds = _LEBESGUE * errors.max(axis=1) + _TAIL_MARGIN * tails
        coefficients[:, 0] += np.where(bounds <= tolerance * LEAST_MAGNITUDE, levels, np.nan)
        return coefficients

    def _moments(self, near: Indices, shifts: Floats) -> KernelMoments:
        """Compute cells × nodes of moments: of 1, the distance from the node, and y − level."""
        plain, rising = self.powers.take(near, axis=1)
        rising += shifts[..., None] * plain
        series = self.series.reshape(3, len(_NODES), -1).mT
        weight, first, second = plain.reshape(len(near), -1) @ series
        total, cross = rising.reshape(len(near), -1) @ series[:2]

        # A series is rounded as the sum of its terms' sizes, which may far exceed its value.
        sizes, weights = np.abs(self.series[0]).sum(axis=-1).T, plain[..., 0]
        farthest = (np.abs(self.gaps) + self.half).T
        growth = np.maximum(weights @ sizes / weight, weights @ (sizes * farthest**2) / second)
        sum_error = np.where((weight > 0) & (second > 0), 4 * EPSILON * growth, np.inf)
        # Only error bounds use the sum of squares, so a bound on it will do.
        squares = (np.sqrt(self.squares[near]) + np.abs(shifts) * np.sqrt(weights)) ** 2 @ sizes
        sums = np.array([[weight, first, total], [first, second, cross], [total, cross, squares]])
        weight_error = np.full_like(sum_error, REACH**2 * EPSILON)
        stray = STRAY_WEIGHT + math.exp(-(REACH**2) / 2)
        return KernelMoments(sums.transpose(2, 3, 0, 1), sum_error, weight_error, stray)


def _kernel_series(gaps: Floats, half: float) -> Floats:
    """Expand tʲ·exp(−t²/2) in powers uⁿ, for t = gap + half·u and j < 3, as j × gaps × n.

    The coefficients follow the recurrence of Hermite's polynomials. By Cramér's inequality, those
    for j = 0 are at most about halfⁿ/√n!.
    """
    terms, bound = [np.zeros_like(gaps), np.exp(-(gaps**2) / 2)], 1.0
    while bound > _LAST_TERM:
        n = len(terms) - 1
        terms.append(-half / n * (gaps * terms[-1] + half * terms[-2]))
        bound *= half / math.sqrt(n)
    series = [np.stack([*terms[1:-1], terms[0], terms[0]], axis=-1)]
    for _ in range(2):
        series.append(gaps[..., None] * series[-1] + half * np.roll(series[-1], 1, axis=-1))
    return np.array(series)


def _evaluate(coefficients: Floats, cells: Indices, within: Floats) -> Floats:
    """Evaluate by Clenshaw's recurrence, with each query's own coefficients."""
    later, last, doubled = np.zeros(len(cells)), np.zeros(len(cells)), 2 * within
    for line in coefficients[:0:-1]:
        following = line.take(cells, mode="clip")  # the quickest mode; none is out of range
        following -= later
        following += np.multiply(doubled, last, out=later)
        later, last = last, following
    return coefficients[0, cells] + within * last - later
