"""Ridge, the lasso, LAR, PCR and stagewise, against their definitions and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge, lars_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.driver import codes, linear_data

X, Y = linear_data(80, 6)
SCALED = (X - X.mean(axis=0)) / X.std(axis=0)


@st.composite
def problems(draw):
    """Tall or wide; smooth, correlated, full of ties, or with copied columns; in any unit."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(4, 40)), draw(st.integers(1, 60))
    kind = draw(st.sampled_from(["plain", "correlated", "tied", "copied"]))
    x = rng.normal(size=(rows, width))
    if kind == "correlated":
        x = 0.01 * x + rng.normal(size=(rows, 1))
    if kind == "tied":
        x = np.sign(x)
        x[:2] = [[1], [-1]]
    if kind == "copied":
        x = x[:, rng.integers(width, size=width)] * rng.choice([-1, 1, 2], width)
    y = x[:, :3].sum(axis=1) + (0 if kind == "tied" else rng.normal(size=rows))
    return x, y * draw(st.sampled_from([1e-12, 1, 1e9]))


@given(problems(), st.sampled_from([1, 1, 0.5, 0.05]))
def test_the_lasso_meets_its_optimality_conditions(api, problem, ratio):
    x, y = problem
    scaled, centred = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    largest = np.abs(centred @ scaled).max() / len(y)
    penalties = (largest * np.geomspace(1.1, 1e-5, 12)).tolist()
    model = api.fit(method="lasso", x=x, y=y, l1_ratio=ratio, folds=2, **{"lambda": penalties})
    path = api.read(model, "path")
    for penalty, b in zip(path["values"], np.array(path["scaled_coefficients"]), strict=True):
        gradient = (centred - scaled @ b) @ scaled / len(y) - penalty * (1 - ratio) * b
        unmet = np.abs(gradient - penalty * ratio * np.sign(b)) - penalty * ratio * (b == 0)
        assert unmet.max() <= 1e-9 * largest


@given(problems(), st.floats(0, 1.5))
def test_a_bound_gives_the_lasso_of_that_norm(api, problem, share):
    x, y = problem
    penalised = api.fit(method="lasso", x=x, y=y, **{"lambda": (0.01 + share) * y.std() / 2})
    bound = np.abs(penalised["scaled_coefficients"]).sum()
    bounded = api.fit(method="lasso", x=x, y=y, bound=bound)
    assert_allclose(bounded["predictions"], penalised["predictions"], atol=1e-8 * y.std())


@given(problems())
def test_lar_keeps_its_active_terms_equally_correlated(api, problem):
    x, y = problem
    scaled, centred = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    path = api.read(api.fit(method="lar", x=x, y=y, folds=2), "path")
    tolerance = 1e-8 * np.abs(centred @ scaled).max()
    for b in np.array(path["scaled_coefficients"]):
        correlations = np.abs((centred - scaled @ b) @ scaled)
        assert (correlations[b != 0] >= correlations.max() - tolerance).all()
    assert correlations.max() <= tolerance


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"method": "ridge", "lambda": 7}, [Ridge(7)]),
        (
            {"method": "lasso", "lambda": 0.1, "l1_ratio": 0.4},
            [ElasticNet(0.1, l1_ratio=0.4, tol=1e-14)],
        ),
        ({"method": "pcr", "components": 3}, [PCA(3), LinearRegression()]),
    ],
)
def test_against_a_scikit_learn_pipeline(api, options, steps):
    wanted = make_pipeline(StandardScaler(), *steps).fit(X, Y).predict(X)
    assert_allclose(api.fit(x=X, y=Y, **options)["predictions"], wanted, atol=1e-9)


def test_the_lar_path_matches_scikit_learn(api):
    path = api.read(api.fit(method="lar", variant="lasso", x=X, y=Y), "path")
    wanted = lars_path(SCALED, Y - Y.mean(), method="lasso")[2].T
    assert_allclose(path["scaled_coefficients"], wanted, atol=1e-10)


@pytest.mark.parametrize("width", [6, 150])
def test_stagewise_takes_the_move_that_leaves_the_least_rss(api, width):
    x, y = linear_data(80, width)
    scaled, b = (x - x.mean(axis=0)) / x.std(axis=0), np.zeros(width)
    moves = np.kron(np.eye(width), [[-0.05], [0.05]])
    path = api.read(api.fit(method="stagewise", x=x, y=y, eps=0.05, iterations=120), "path")
    for found in path["scaled_coefficients"]:
        assert_allclose(found, b, atol=1e-12)
        b = b + moves[((y - y.mean() - (b + moves) @ scaled.T) ** 2).sum(axis=1).argmin()]


def test_stagewise_ties_go_to_the_first_term_and_to_minus(api):
    options = {"method": "stagewise", "eps": 1, "iterations": 1, "scale": "none"}
    x = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    assert api.fit(x=x, y=[2, 0, 0, -2], **options)["coefficients"] == [1, 0]
    assert api.fit(x=x, y=[1, -1, -1, 1], **options)["coefficients"] == [-1, 0]


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_no_penalty_is_least_squares_and_can_be_singular(api, method):
    options = {"method": method, "y": Y, "lambda": 0}
    assert_allclose(api.fit(x=X, **options)["coefficients"], api.fit(x=X, y=Y)["coefficients"])
    assert api.refusal(x=X[:, [0, 1, 0]], **options)["columns"] == ["x0", "x2"]


@pytest.mark.parametrize("start", [2000, 100_000])
@pytest.mark.parametrize("scale", ["std", "none"])
def test_stagewise_on_powers_far_from_zero_steps_along_orthogonal_ones(api, start, scale):
    years = start + np.arange(21.0)
    rows = {"method": "stagewise", "x": years, "y": (years - start - 10) ** 3}
    model = api.fit(**rows, degree=3, scale=scale)
    assert_allclose(model["predictions"], rows["y"], atol=1)
    assert "steps_orthogonal" in codes(model)
    assert "steps_stalled" not in codes(model)
    assert_allclose(api.fit(**rows, **model["params"])["predictions"], model["predictions"])


@pytest.mark.parametrize("width", [4, 140])
def test_stagewise_finds_an_effect_in_the_gap_between_two_terms(api, width):
    rng = np.random.default_rng(width)
    x, (gap, noise) = rng.normal(size=(600, width)), rng.normal(size=(2, 600))
    x[:, 1], x[:, 3] = x[:, 0] + 1e-3 * gap, x[:, 2]
    model = api.fit(method="stagewise", x=x, y=x[:, 2] + gap + 0.1 * noise, folds=3)
    assert np.std(model["predictions"] - x[:, 2] - gap) < 0.04
    assert "directions" not in api.fit(method="stagewise", x=x, y=x[:, 0] + noise)["params"]


@pytest.mark.parametrize("options", [{"directions": "terms"}, {"eps": 1}, {"iterations": 900}])
def test_stagewise_keeps_to_the_terms_when_told_how_to_step(api, options):
    years = 2000 + np.arange(21.0)
    model = api.fit(method="stagewise", x=years, y=(years - 2010) ** 3, degree=3, **options)
    assert 0.8 < model["metrics"]["r2"] < 0.85  # a straight line has 0.84
    assert "iterations" in options or "steps_stalled" in codes(model)


def test_stagewise_says_when_its_step_is_too_long_to_move(api):
    model = api.fit(method="stagewise", x=X, y=Y, eps=1e3)
    assert not any(model["coefficients"])
    assert "steps_stalled" in codes(model)
    assert "steps_stalled" not in codes(api.fit(method="stagewise", x=X, y=Y))
