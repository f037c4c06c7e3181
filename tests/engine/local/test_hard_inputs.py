"""Inputs on which the textbook formula, or plain QR, gives a wrong number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.local.exact import assert_exact, plain_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LINE = [0, 1, 2, 3, 4, 5], [1, 3, 5, 7, 9, 11]
LEVELS = [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4], [1, 2, 3, 3, 4, 8, 6, 7, 8, 7, 9, 14]


@pytest.mark.parametrize(
    ("data", "k", "query", "value"),
    [
        pytest.param(LINE, 0.01, 2.5, 6, id="every weight underflows"),
        pytest.param(LINE, 0.05, 2.2, 5.4, id="weights 50 orders apart"),
        pytest.param(LEVELS, 0.05, 2.3, 5.6, id="between tied levels"),
        pytest.param(LINE, 1, 50, 101, id="far outside the data"),
        pytest.param(LEVELS, 0.001, 2, 5, id="a value without a slope"),
        pytest.param(LEVELS, 0.001, 2.3, np.nan, id="no value"),
        pytest.param(LEVELS, (0.2 / 1488) ** 0.5, 2.3, 5.6, id="the lightest row that counts"),
        pytest.param(LEVELS, (0.2 / 1490) ** 0.5, 2.3, np.nan, id="a row too light to count"),
        pytest.param(LEVELS, 1e-300, 2, 5, id="a tiny k on a level"),
        pytest.param(LEVELS, 1e-300, 2.5, 6, id="a tiny k halfway between levels"),
        pytest.param(LINE, 1e300, 7, 15, id="a huge k"),
        pytest.param(LINE, 1, 1e300, np.nan, id="an absurd query"),
        pytest.param(LINE, 1e10, 1e20, 2e20, id="a query whose distances all round alike"),
    ],
)
def test_known_values(data, k, query, value):
    assert assert_exact(*data, [query], k) == pytest.approx([value], nan_ok=True)


def sample(rows=40, columns=2, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return x, np.sin(x).sum(axis=1) + random.normal(size=rows) / 10


@pytest.mark.parametrize("k", [0.03, 1])
@pytest.mark.parametrize("units", [(1e-16, 1e-16), (1e12, 1e6), (1e-200, 1e200)])
def test_units_do_not_matter(units, k):
    x, y = sample()
    values = assert_exact(x * units, y, (x[:3] + 0.1) * units, k, metric=1 / np.array(units))
    assert values == pytest.approx(assert_exact(x, y, x[:3] + 0.1, k), rel=1e-9)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_y_in_extreme_units(unit):
    x, y = sample()
    assert_exact(x, y * unit, x[:3] + 0.1, 0.1)


@pytest.mark.parametrize("k", [0.2, 5, 1000])
@pytest.mark.parametrize("start", [1.7e12, 1.7e15])
def test_timestamps(start, k):
    x = start + np.arange(40.0)
    assert_exact(x, np.sin(np.arange(40) / 5), start + np.array([0, 7.5, 20.25, 45]), k)


@pytest.mark.parametrize("k", [0.05, 0.2, 2])
@pytest.mark.parametrize("intercept", [True, False])
def test_dummies_beside_a_number(k, intercept):
    x, y = sample(45, 1)
    x = np.hstack([x, np.eye(3)[np.arange(45) % 3][:, int(intercept) :]])
    assert_exact(x, y, np.vstack([x[:3], x[:3].mean(axis=0)]), k, intercept=intercept)


def test_heavy_rows_on_a_line_do_not_swamp_the_light_ones():
    x = [[0, 0], [1, 3], [2, 6], [3, 9], [7, 21], [1, 40], [9, -30]]
    weights = np.array([1, 0.7, 0.3, 0.9, 0.2, 1e-200, 3e-200])
    assert_exact(x, [1, 5, 2, 8, 3, 4, 7], [[2, 5], [2, 6]], 100, weights)


def test_decimals_on_a_line_count_as_dependent():
    tenths = np.array([[1, 3], [2, 4], [3, 5], [4, 6], [7, 9], [0, 30], [30, 0]]) + 20_000.0
    y, query = np.array([1.0, 5, 2, 8, 3, 4, 7]), np.array([[20_002.0, 20_005]])
    model = plain_model(tenths / 10, y)
    want = assert_exact(tenths, y, query, 1.5)
    assert model.values(query / 10, 0.15) == pytest.approx(want, rel=1e-8)


def test_a_heavy_row_with_a_tiny_entry_is_no_pivot():
    x = [[0, 0], [2.0**-40, 1], [1.1, 1.3], [0.7, 2.9], [-1.3, 0.3]]
    weights = np.array([1, 1, 1e-80, 1e-80, 1e-80])
    assert_exact(x, [1, 2, 4, 3, 9], [[0.5, 0.5]], 10, weights)


@pytest.mark.parametrize("k", [0.1, 3])
def test_precisions_hundreds_of_orders_apart(k):
    x, y = sample()
    assert_exact(x, y, x[:4], k, 10.0 ** np.linspace(-300, 300, len(y)))


@pytest.mark.parametrize("outlier", [1e15, 1e25, 1e100])
def test_a_distant_outlier_in_y_is_not_pruned(outlier):
    x, y = np.arange(60.0), np.cos(np.arange(60))
    y[30] = outlier
    assert_exact(x, y, [2, 9, 17, 19.5, 22], 1)
    assert_exact(x, y, [19.5], 1)


def test_a_distant_row_of_high_precision_is_not_pruned():
    weights = np.where(np.arange(60) == 30, 1e90, 1)
    assert_exact(np.arange(60), np.cos(np.arange(60)), [10], 1, weights)


@pytest.mark.parametrize("outlier", [1e9, 1e40])
def test_an_outlier_in_a_term_outside_the_distance(outlier):
    x, y = sample()
    x[x[:, 0].argmax(), 1] = outlier
    assert_exact(x, y, x[:4], 0.2, metric=np.array([1.0, 0]))


def test_an_outlier_at_the_other_level_has_no_influence():
    values = assert_exact([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 1e14, 5], [0], 1)
    assert values == pytest.approx([7 / 3])


def test_halfway_across_a_huge_gap():
    assert_exact([0.3, 0.7, 1e7], [1, 2, 5], [(1e7 + 0.7) / 2], 1000)
    assert_exact([0.3, 0.7, 1e7], [1, 2, 5], [(1e7 + 0.7) / 2], 1, terms=np.arange(0))


@pytest.mark.parametrize("k", [0.02, 0.3])
def test_polynomial_terms(k):
    x, y = sample(columns=1)
    powers = np.arange(1, 4)
    assert_exact((x + 3) ** powers, y, (x[:4] + 3.01) ** powers, k, metric=np.array([1.0, 0, 0]))


@pytest.mark.parametrize("k", [0.05, 1])
def test_a_constant_column_stands_in_for_the_intercept(k):
    x, y = sample()
    x[:, 1] = 2.5
    assert_exact(x, y, [x[0], [0.3, 2.5], [0.3, 3]], k, intercept=False)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("k", [1e-300, 0.5])
def test_no_terms(intercept, k):
    x, y = sample()
    assert_exact(x, y, x[:3] + 0.01, k, terms=np.arange(0), intercept=intercept)


def test_no_distance_gives_the_global_fit():
    x, y = sample()
    design = np.column_stack([np.ones(len(x)), x])
    want = design[:3] @ np.linalg.lstsq(design, y)[0]
    assert assert_exact(x, y, x[:3], 1e-3, metric=np.zeros(2)) == pytest.approx(want)


def test_more_terms_than_rows_determine_only_their_span():
    x = np.round(sample(5, 9)[0] * 64)
    values = assert_exact(x, np.arange(5), [x[1], (x[1] + x[2]) / 2, x[1] + 1], 300)
    assert values == pytest.approx([1, 1.5, np.nan], nan_ok=True)


def test_a_column_of_zeros_determines_nothing():
    assert np.isnan(assert_exact([0, 0, 0], [1, 2, 4], [0.25], 1, intercept=False)).all()


def test_an_absurd_query_spares_its_neighbours():
    x, y = sample()
    values = plain_model(x, y).values(np.vstack([x[:2], [[1e308, -1e308], [-1e308, 0]]]), 1)
    assert values[:2] == pytest.approx(assert_exact(x, y, x[:2], 1), rel=1e-10)
    assert np.isnan(values[2:]).all()


@given(st.integers(0, 2**32), st.sampled_from([0.03, 0.1, 0.4, 3]), st.booleans(), st.booleans())
def test_random_mixtures_of_ties_and_numbers(seed, k, intercept, weighted):
    random = np.random.default_rng(seed)
    rows, columns = random.choice([3, 8, 24]), random.integers(1, 5)
    x = random.integers(random.choice([2, 4, 4096], columns), size=(rows, columns)).astype(float)
    x /= np.where(x.max(axis=0) > 4, 1024, 1)
    x = x[random.integers(rows, size=rows)]
    queries = [x[0], (x[1] + x[2]) / 2, random.normal(1, 2, columns)]
    weights = 10 ** random.uniform(-100, 100, rows) if weighted else None
    assert_exact(x, random.normal(size=rows), queries, k, weights, intercept=intercept)
