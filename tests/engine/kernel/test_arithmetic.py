"""The kernel's arithmetic, against scikit-learn and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge as Peer

from leastwise.engine.additive.axes import Axis
from leastwise.engine.kernel.embedding import AxisInput, Embedding
from leastwise.engine.kernel.metric import LEAST_RIDGE, Metric, _gradient, _Parameters
from leastwise.engine.kernel.regression import KernelRidge, WeightedPoints, factorised

ENDS = np.array([-9.0, 9])
AS_THEY_ARE = Embedding(
    [AxisInput(Axis(j, ENDS, is_curve=True), np.append(ENDS, 0)) for j in range(3)], np.eye(3)
)


def cells(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    return WeightedPoints(x, rng.uniform(0.5, 2, count), np.sin(x.prod(axis=1, keepdims=True)))


@pytest.mark.parametrize(
    ("order", "polynomial"), [(0.5, (1, 0, 0)), (1.5, (1, 1, 0)), (2.5, (1, 1, 1 / 3))]
)
def test_a_factor_that_grew_gives_scikit_learns_fit(order, polynomial):
    first, more, new = cells(700), cells(450, 1), cells(20, 2).points
    metric, rows = Metric(AS_THEY_ARE, polynomial, 0.1), first + more
    found = KernelRidge.solved(*factorised(metric, rows, factorised(metric, first)[2]))
    kernel, mean = Matern(np.sqrt(2 * order), nu=order), np.average(rows.targets, 0, rows.weights)
    matrix = kernel(rows.points)
    peer = Peer(0.1, kernel="precomputed").fit(matrix, rows.targets - mean, rows.weights)
    values, nearest = found.at(new)
    assert_allclose(values, mean + peer.predict(kernel(new, rows.points)), atol=1e-3)
    assert_allclose(nearest, cdist(new, rows.points).min(axis=1))
    hat = np.linalg.solve(matrix + np.diag(0.1 / rows.weights), matrix)
    assert found.df == pytest.approx(hat.trace(), rel=0.1)


def test_cells_keep_the_weight_and_the_means():
    rows = cells(2_000)
    few = rows.averaged(rows.grouping(50))
    assert len(few.weights) == 50
    assert few.weights.sum() == pytest.approx(rows.weights.sum())
    assert_allclose(few.weights @ few.points, rows.weights @ rows.points)
    assert_allclose(few.weights @ few.targets, rows.weights @ rows.targets)
    assert cdist(few.points, rows.points).min() > 0


def test_a_ridge_too_small_for_float32_is_raised():
    rows = cells(1_500)
    crowded = replace(rows, points=rows.points / 100)
    found = KernelRidge.solved(
        *factorised(Metric(AS_THEY_ARE, (1, 1, 1 / 3), LEAST_RIDGE), crowded)
    )
    assert np.abs(found.at(crowded.points)[0]).max() < 3


def test_the_gradient_is_that_of_the_likelihood():
    rng, rows = np.random.default_rng(0), cells(40)
    shapes = (3,), (3, 3), (3, 4), (3,), (1,)
    at = _Parameters(*(0.3 * rng.normal(size=shape) for shape in shapes))
    waves, y = rng.normal(size=(40, 3, 4)), rows.targets[:, 0] - rows.targets.mean()

    def loss():
        points = (rows.points + np.vecdot(waves, at.warps)) @ at.projection()
        r = cdist(points, points)
        matrix = np.polyval(at.polynomial()[::-1], r) * np.exp(-r)
        matrix += np.diag((np.exp(at.ridge) + LEAST_RIDGE) / rows.weights)
        return (len(y) * np.log(y @ np.linalg.solve(matrix, y)) + np.linalg.slogdet(matrix)[1]) / 2

    for own, slopes in zip(at, _gradient(at, rows.points, waves, y, rows.weights), strict=True):
        for index in np.ndindex(own.shape):
            before = loss()
            own[index] += 1e-6
            assert slopes[index] == pytest.approx((loss() - before) / 1e-6, abs=2e-3)
