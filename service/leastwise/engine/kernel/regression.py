"""Kernel ridge regression on a bounded number of centres.

Rows are gathered in cells, each around the nearest of some seeds. A cell's centre is the mean of
its points, and it counts as one row with their weight and their mean target. That costs one
factorisation whatever the rows, and cells can be gathered again with more rows in an update.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, spans
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.kernel.embedding import Embedding
from leastwise.engine.kernel.matern import (
    KernelFactor,
    as_columns,
    blocks_of,
    distances,
    matern,
    squared_distances,
)
from leastwise.engine.kernel.metric import LEAST_RIDGE, Metric
from leastwise.engine.record import Record, RecordReader

# It bounds a model's size, and a factorisation that costs the cube of this.
MOST_CENTRES = 8_000
_MOST_NOISE = 1e8
_ROWS_AT_ONCE = 64
_PROBES = 4  # random vectors, for the degrees of freedom
# A row is near within this many times the gap that nearly every centre has to its neighbour.
_NEAR, _NEARLY_EVERY, _MEASURED_GAPS = 1.5, 0.99, 500
_LEAST_RADIUS = 0.05


@dataclass(frozen=True)
class WeightedPoints:
    """Points with their weights, and the targets at each."""

    points: Floats
    weights: Floats
    targets: Floats  # points × columns

    def __add__(self, other: "WeightedPoints") -> "WeightedPoints":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return WeightedPoints(*map(np.concatenate, pairs))

    def grouping(self, most: int) -> Indices:
        """Number each point by its nearest seed. Points that coincide always share one."""
        firsts, groups = np.unique(self.points, axis=0, return_index=True, return_inverse=True)[1:]
        if len(firsts) <= most:
            return groups
        distinct, seeds = self.points[firsts], sample_positions(len(firsts), most)
        columns, nearest = as_columns(distinct[seeds]), np.zeros(len(firsts), np.intp)
        others = np.delete(np.arange(len(firsts)), seeds)

        def find(block: slice) -> Indices:
            return squared_distances(distinct[others[block]], columns).argmin(axis=1)

        nearest[seeds] = np.arange(most)
        nearest[others] = np.concatenate(parallel(find, blocks_of(len(others), most)))
        return nearest[groups]

    def averaged(self, groups: Indices) -> "WeightedPoints":
        """Replace each group by one point at its mean, with its weight and its mean targets."""
        weights = np.bincount(groups, self.weights).astype(float)
        shares = self.weights / weights[groups]

        def means(columns: Floats) -> Floats:
            sums = [np.bincount(groups, shares * own) for own in columns.T]
            return np.stack(sums, axis=1, dtype=float)

        return WeightedPoints(means(self.points), weights, means(self.targets))


@dataclass(frozen=True)
class KernelRidge:
    """A fit to each column of targets: its mean, plus a weighted sum of kernels at the centres."""

    metric: Metric
    cells: WeightedPoints
    coefficients: Floats  # centres × columns
    radius: float  # within this distance of a centre, a row is among the training rows
    df: float

    @classmethod
    def solved(cls, metric: Metric, cells: WeightedPoints, factor: KernelFactor) -> Self:
        """Solve for the coefficients, and estimate the degrees of freedom (Hutchinson 1990)."""
        count, noise = len(cells.weights), _noise(metric, cells)
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (count, _PROBES))
        probes *= np.sqrt(noise)[:, None]
        centred = cells.targets - np.average(cells.targets, 0, cells.weights)
        found = factor.solve(np.hstack([centred, probes]))
        df = max(count - np.vdot(probes, found[:, -_PROBES:]) / _PROBES, 0)
        return cls(metric, cells, found[:, :-_PROBES].copy(), _radius(cells.points), float(df))

    @cached_property
    def means(self) -> Floats:
        return np.average(self.cells.targets, 0, self.cells.weights)

    @cached_property
    def _columns(self) -> Floats:
        return as_columns(self.cells.points)

    def at(self, x: Floats) -> tuple[Floats, Floats]:
        """Compute the rows × columns of values, and each row's distance to its nearest centre."""
        points = self.metric.embedding.points(x)
        values, nearest = np.tile(self.means, (len(x), 1)), np.full(len(x), np.inf)

        def fill(rows: slice) -> None:
            for some in spans(len(self.coefficients), BLOCK_CELLS // len(points[rows])):
                r = distances(points[rows], self._columns[:, some])
                nearest[rows] = np.minimum(nearest[rows], r.min(axis=1))
                values[rows] += matern(r, self.metric.polynomial) @ self.coefficients[some]

        parallel(fill, spans(len(x), _ROWS_AT_ONCE))
        return values, nearest

    def with_cells(self, more: WeightedPoints) -> Self:
        """Fit again under the same distance, with more points."""
        cells = self.cells + more
        cells = cells.averaged(cells.grouping(MOST_CENTRES))
        return self.solved(*factorised(self.metric, cells))

    def record(self) -> Record:
        return vars(self.cells) | {
            "embedding": self.metric.embedding.record(),
            "polynomial": np.array(self.metric.polynomial),
            "ridge": self.metric.ridge,
            "coefficients": self.coefficients,
            "radius": self.radius,
            "df": self.df,
        }

    @classmethod
    def restore(cls, stored: RecordReader, design: Design, columns: int) -> Self:
        embedding = Embedding.restore(stored.part("embedding"), design)
        points = stored.floats("points", None, embedding.projection.shape[1])
        stored.require(points.size and len(points) <= MOST_CENTRES, "points")
        one, linear, quadratic = polynomial = stored.floats("polynomial", 3).tolist()
        stored.require(one == 1 and 0 <= 3 * quadratic <= linear + 1e-9 < 1.001, "polynomial")
        targets, coefficients = (
            stored.floats(key, len(points), columns) for key in ("targets", "coefficients")
        )
        return cls(
            Metric(embedding, polynomial, stored.number("ridge", LEAST_RIDGE)),
            WeightedPoints(points, stored.positive("weights", len(points)), targets),
            coefficients,
            stored.number("radius", _LEAST_RADIUS),
            stored.number("df", 0),
        )


def factorised(
    metric: Metric, cells: WeightedPoints, first: KernelFactor | None = None
) -> tuple[Metric, WeightedPoints, KernelFactor]:
    """Factorise the cells' matrix, with a larger ridge if rounding needs one.

    `first` is the factor for the first of the cells, where that is known.
    """
    while metric.ridge < _MOST_NOISE:
        first = first or KernelFactor(cells.points[:0], metric.polynomial)
        rest = slice(len(first.centres), None)
        with suppress(np.linalg.LinAlgError):
            return metric, cells, first.extended(cells.points[rest], _noise(metric, cells)[rest])
        metric, first = replace(metric, ridge=4 * metric.ridge), None
    raise AssertionError("A kernel matrix is positive definite.")


def _noise(metric: Metric, cells: WeightedPoints) -> Floats:
    return np.clip(metric.ridge / cells.weights, LEAST_RIDGE, _MOST_NOISE)


def _radius(centres: Floats) -> float:
    """Measure the distance from a centre within which a row is among the training rows."""
    some = sample_positions(len(centres), _MEASURED_GAPS)
    squares = squared_distances(centres[some], as_columns(centres))
    squares[np.arange(len(some)), some] = np.inf if len(centres) > 1 else 0
    gap = np.sqrt(np.quantile(squares.min(axis=1).clip(min=0), _NEARLY_EVERY))
    return max(_NEAR * float(gap), _LEAST_RADIUS)
