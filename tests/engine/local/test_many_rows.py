"""Tiles, pruning, interpolation and batches change the speed, and never the answer."""

import tracemalloc

import numpy as np
import pytest

from leastwise.core import work
from leastwise.core.errors import LimitExceeded
from leastwise.engine.local import regression
from leastwise.engine.local.normal_equations import inverses
from tests.engine.local.exact import assert_exact, plain_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def sample(rows, columns, dummies=0):
    random = np.random.default_rng(rows)
    x = np.hstack([random.random((rows, columns)), random.integers(2, size=(rows, dummies))])
    return x, np.sin(6 * x).sum(axis=1) + random.normal(size=rows) / 10


def one_solve_each(x, y, queries, k, weights=None):
    """By singular values about each query, which is accurate while the weights are moderate."""
    values = []
    for query in queries:
        roots = np.exp(-((x - query) ** 2).sum(axis=1) / (4 * k**2))
        roots *= 1 if weights is None else np.sqrt(weights)
        design = np.column_stack([np.ones(len(x)), x - query]) * roots[:, None]
        values.append(np.linalg.lstsq(design, y * roots)[0][0])
    return pytest.approx(values, rel=1e-10, abs=1e-11)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("rows", "columns", "k"),
    [(20_000, 1, 0.002), (5_000, 1, 0.3), (8_000, 2, 0.015), (1_500, 8, 0.5), (400, 40, 2)],
)
def test_smooth_data_needs_only_the_fast_path(rows, columns, k, weighted, monkeypatch):
    monkeypatch.delattr(regression, "stiff_fits")
    x, y = sample(rows, columns)
    weights = np.linspace(0.1, 9, rows) if weighted else None
    values = plain_model(np.asfortranarray(x), y, weights).values(x, k)
    assert values[:: rows // 25] == one_solve_each(x, y, x[:: rows // 25], k, weights)


def test_interpolation_across_a_gap_and_beside_an_outlier():
    x, y = sample(600, 1)
    x[x > 0.5] += 0.4
    y[np.abs(x - 0.2).argmin()] = 1e12
    queries = np.linspace(-0.2, 1.6, 4001)[:, None]
    values = plain_model(x, y).values(queries, 0.03)
    assert values[::250] == pytest.approx(assert_exact(x, y, queries[::250], 0.03), rel=1e-9)


def test_stiff_queries_in_batches():
    x, y = sample(600, 2, dummies=3)
    queries = np.vstack([x, x[:100] + 0.05, x[:50]])
    values = plain_model(x, y).values(queries, 0.06)
    assert values[::125] == pytest.approx(assert_exact(x, y, queries[::125], 0.06), rel=1e-9)
    assert values[-50:] == pytest.approx(values[:50], rel=1e-9)


def test_many_columns_at_a_narrow_k_reproduce_a_plane():
    x, _ = sample(150, 60)
    slopes = np.linspace(-1, 1, 60)
    fits = plain_model(x, 2 + x @ slopes).lines(x[:5] + 0.01, 0.1)
    assert fits[:, 0] == pytest.approx(2 + (x[:5] + 0.01) @ slopes, rel=1e-9)
    assert fits[:, 1:] == pytest.approx(np.tile(np.append(2, slopes), (5, 1)), abs=1e-8)


@pytest.mark.parametrize(
    ("rows", "columns", "dummies"), [(900, 3, 2), (12_000, 1, 0), (12_000, 2, 0)]
)
def test_each_k_agrees_with_its_own_fit(rows, columns, dummies):
    x, y = sample(rows, columns, dummies)
    model, queries, ks = plain_model(x, y), x[:60] + 1e-3, np.geomspace(30, 0.002, 9)
    want = np.column_stack([model.values(queries, k) for k in ks])
    np.testing.assert_allclose(model.rough_values(queries, ks), want, rtol=1e-6, atol=1e-7)


def test_stiff_queries_past_the_allowance_are_left_out():
    x, y = sample(300, 4)
    model, queries, ks = plain_model(x, y), x[:20] + 0.1, np.array([0.015, 1])
    assert np.isfinite(model.rough_values(queries, ks)).all()
    narrow, wide = model.rough_values(queries, ks, stiff_budget=0).T
    assert np.isnan(narrow).any()
    assert np.isfinite(wide).all()


def test_no_queries():
    model = plain_model(*sample(10, 2))
    assert model.lines(np.zeros((0, 2)), 1).shape == (0, 4)
    assert model.rough_values(np.zeros((0, 2)), np.ones(4)).shape == (0, 4)


def test_the_number_of_cores_changes_no_bit(monkeypatch):
    x, y = sample(900, 2, dummies=2)
    answers = set()
    for cores in (1, 4):
        monkeypatch.setattr(work, "cores", lambda cores=cores: cores)
        answers.add(plain_model(x, y).lines(x, 0.1).tobytes())
    assert len(answers) == 1


def test_memory_is_far_below_queries_times_rows(monkeypatch):
    monkeypatch.setattr(work, "cores", lambda: 1)
    x, y = sample(6_000, 3)
    tracemalloc.start()
    plain_model(x, y).values(x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(x) ** 2 / 30


def test_the_memory_limit_and_the_deadline_apply():
    x, y = sample(5_000, 3)
    small = work.Budget(work.Limits(work_memory_bytes=200_000))
    with work.Work(small), pytest.raises(LimitExceeded, match="memory"):
        plain_model(x, y).values(x[:5], 1)
    with work.Work(work.Budget(work.Limits())) as request:
        request.abandoned = True
        with pytest.raises(work.Stopped):
            plain_model(x, y).values(x[:5], 1)


def test_operations_know_of_pruning():
    model = plain_model(*sample(20_000, 2))
    assert model.operations(1_000, 0.001) < model.operations(1_000, 1) / 10
    assert model.operations(2_000, 1) == pytest.approx(2 * model.operations(1_000, 1))


@pytest.mark.parametrize("count", [3, 100])
def test_a_singular_matrix_spares_its_batch(count):
    factors = np.random.default_rng(0).normal(size=(count, 4, 9))
    matrices = factors @ factors.mT
    matrices[0] = 1
    with np.errstate(all="ignore"):
        found = inverses(matrices)
    assert not np.isfinite(found[0]).all()
    assert found[1:] == pytest.approx(np.linalg.inv(matrices[1:]))
