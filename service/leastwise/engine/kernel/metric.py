"""The kernel's distance, smoothness and ridge, as learned from the rows.

They maximise the marginal likelihood of a Gaussian process (Rasmussen and Williams 2006, 5.4), by
Adam (Kingma and Ba 2015) on small batches. Later batches are neighbourhoods, since near rows are
what a large table's predictions rest on (Chen et al. 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.kernel.embedding import AxisInput, Embedding
from leastwise.engine.kernel.matern import Singles, as_columns, distances

# Each step of learning the distance factorises a batch, at the cube of its rows.
BATCH, STEPS = 400, 30
MOST_COORDINATES = 30
LEAST_RIDGE = 5e-5  # which a factor in float32 can bear
_MOST_ROWS = 12_000
_FEW_ROWS, _STEPS_OF_FEW = 1_500, 16
_GLOBAL_SHARE = 0.3  # of the steps, whose batches are drawn from all over
_WAVES = np.arange(1.0, 5)
_NEAREST = 3e-3  # keeps the gradient finite where the kernel has a cusp
_FAINT_COORDINATE = 1e-4  # of the largest variance


@dataclass(frozen=True)
class Metric:
    """The distance, kernel and ridge of a regression: all that defines it but its rows."""

    embedding: Embedding
    polynomial: Sequence[float]
    ridge: float  # the noise's variance in an average row, over the kernel's


class _Parameters(NamedTuple):
    """The values that are learned, or the gradient for them."""

    scales: Floats  # the logarithm of each input's
    shears: Floats  # inputs × inputs: how much of each input each coordinate takes besides its own
    warps: Floats  # inputs × waves: cosines of a number's rank, which bend its scale
    orders: Floats  # the logits of the three Matérn kernels' shares
    ridge: Floats  # its logarithm

    def projection(self) -> Floats:
        return np.exp(self.scales)[:, None] * (np.eye(len(self.scales)) + self.shears)

    def polynomial(self) -> tuple[float, float, float]:
        shares = scipy.special.softmax(self.orders).tolist()
        return 1.0, shares[1] + shares[2], shares[2] / 3

    def prior_gradient(self) -> "_Parameters":
        """Differentiate normal priors, which keep a small table from fitting its noise."""
        spread = self.scales - self.scales.mean()
        return _Parameters(spread, 20 * self.shears, 30 * self.warps, np.zeros(3), np.zeros(1))


def learn_metric(inputs: Sequence[AxisInput], rows: Rows) -> Metric:
    """Learn from rows whose `y` is what the kernel is to fit, and whose weights average 1."""
    count, width = len(rows), len(inputs)
    rows = rows.take(rows.y.argsort(kind="stable")[sample_positions(count, _MOST_ROWS)])
    values = Embedding(inputs, np.eye(width)).read(rows.x)
    ranked = [
        replace(own, values=0 * own.values if own.ranks is None else own.ranks) for own in inputs
    ]
    ranks = Embedding(ranked, np.eye(width)).read(rows.x)
    targets = rows.y / (np.abs(rows.y).max() or 1.0)
    targets = targets / (targets.std() or 1.0)

    steps = STEPS if count > _FEW_ROWS else _STEPS_OF_FEW
    scales, ridge = np.full(width, -np.log(width) / 2), np.log([0.1])
    shears, warps = np.zeros((width, width)), np.zeros((width, len(_WAVES)))
    found = _Parameters(scales, shears, warps, np.zeros(3), ridge)
    rates = np.sqrt(STEPS / steps) * np.array([0.3, 0.1 / np.sqrt(width), 0.1, 0.3, 0.3])
    means, squares = ([0 * own for own in found] for _ in range(2))
    random = np.random.default_rng(0)
    for step in range(1, steps + 1):
        checkpoint()
        is_local = step > _GLOBAL_SHARE * steps
        batch = _batch(values, found.projection() if is_local else None, random)
        gradient = _gradient(
            found, values[batch], _waves(ranks[batch]), targets[batch], rows.w[batch]
        )
        share, pace = len(batch) / count, min(1, 2 * (1 - (step - 1) / steps))
        for at, (own, prior) in enumerate(zip(gradient, found.prior_gradient(), strict=True)):
            slope = own + share * prior  # and then Adam's step, whose decay rates are 0.6 and 0.9
            means[at] += 0.4 * (slope - means[at])
            squares[at] += 0.1 * (slope**2 - squares[at])
            size = np.sqrt(squares[at] / (1 - 0.9**step)) + 0.2
            found[at][:] -= pace * rates[at] * means[at] / (1 - 0.6**step) / size
    return _finished(found, inputs, rows.x)


def _waves(ranks: Floats) -> Floats:
    angles = (np.pi * ranks[..., None] * _WAVES).astype(np.float32)
    return np.cos(angles) / _WAVES


def _batch(values: Floats, projection: Floats | None, random: np.random.Generator) -> Indices:
    """Draw rows from all over or, given a projection, from those nearest to a random one."""
    pool = np.arange(len(values))
    if projection is not None and len(pool) > 2 * BATCH:
        offsets = values @ projection
        offsets -= offsets[random.integers(len(pool))]
        pool = np.sort(np.vecdot(offsets, offsets).argpartition(2 * BATCH)[: 2 * BATCH])
    return pool if len(pool) <= BATCH else random.choice(pool, BATCH, replace=False)


def _gradient(at: _Parameters, values: Floats, waves: Floats, y: Floats, w: Floats) -> _Parameters:
    """Differentiate a batch's negative log likelihood, with the kernel's variance at its best."""
    values = values + np.vecdot(waves, at.warps)
    values -= values.mean(axis=0)
    projection, (_, linear, quadratic) = at.projection(), at.polynomial()
    points, noise = values @ projection, (np.exp(at.ridge) + LEAST_RIDGE) / w
    r: Singles = distances(points, as_columns(points), np.float32)
    decay = np.exp(-r)
    matrix = ((quadratic * r + linear) * r + 1) * decay
    matrix.flat[:: len(y) + 1] += noise.clip(LEAST_RIDGE, 1 / LEAST_RIDGE)
    factor, failed = scipy.linalg.lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return _Parameters(*(0 * own for own in at[:-1]), ridge=-np.ones(1))  # type: ignore[misc]
    root = scipy.linalg.lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    slopes, centred = root.T @ root, (y - y.mean()).astype(np.float32)
    dual = slopes @ centred
    # Twice the derivative by each entry of the matrix.
    slopes -= np.outer(dual / np.float32(dual @ centred / len(y) + 1e-12), dual)
    by_ridge = slopes.diagonal() @ noise / 2
    slopes *= decay
    times_r = np.multiply(slopes, r, out=decay)
    by_linear = times_r.sum()
    by_order = np.array([0, by_linear, by_linear + np.vdot(times_r, r) / 3]) / 2
    shares = scipy.special.softmax(at.orders)
    # The kernel's derivative by r, over −r.
    slopes *= (1 - linear) / r.clip(_NEAREST, np.inf, out=r) + (linear - 2 * quadratic)
    slopes += quadratic * times_r
    np.fill_diagonal(slopes, 0)
    by_point = slopes @ points.astype(np.float32) - slopes.sum(axis=1)[:, None] * points
    by_projection = values.T @ by_point
    return _Parameters(
        np.vecdot(by_projection, projection),
        np.exp(at.scales)[:, None] * by_projection,
        np.einsum("ri,riw->iw", by_point @ projection.T, waves),
        shares * (by_order - shares @ by_order),
        np.array([by_ridge]),
    )


def _finished(found: _Parameters, inputs: Sequence[AxisInput], x: Floats) -> Metric:
    """Fold the warps into the inputs, and keep the directions along which the points spread."""
    warped = [
        AxisInput(
            own.axis, own.values if own.ranks is None else own.values + _waves(own.ranks) @ warp
        )
        for own, warp in zip(inputs, found.warps, strict=True)
    ]
    points = Embedding(warped, found.projection()).points(x)
    points -= points.mean(axis=0)
    variances, directions = np.linalg.eigh(points.T @ points)
    kept = int(np.count_nonzero(variances >= _FAINT_COORDINATE * variances[-1]))
    projection = found.projection() @ directions[:, -min(kept, MOST_COORDINATES) :]
    ridge = float(np.exp(found.ridge[0])) + LEAST_RIDGE
    return Metric(Embedding(warped, projection), found.polynomial(), ridge)
