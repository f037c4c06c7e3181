"""Least squares against exact fractions, and its inference against statsmodels."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

from tests.driver import codes, linear_data

X, Y = linear_data()
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(Y))


@pytest.mark.parametrize("covariance", ["classic", "hc3"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_inference(api, covariance, intercept, weights):
    options = {"covariance": covariance, "intercept": intercept, "weights": weights}
    model = api.fit(x=X, y=Y, **options)
    design = sm.add_constant(X) if intercept else X
    kind = {"classic": "nonrobust", "hc3": "HC3"}[covariance]
    peer = sm.WLS(Y, design, 1 if weights is None else weights).fit(cov_type=kind, use_t=True)
    wanted = {
        "estimates": peer.params,
        "std_errors": peer.bse,
        "t_values": peer.tvalues,
        "p_values": peer.pvalues,
        "lower": peer.conf_int()[:, 0],
        "upper": peer.conf_int()[:, 1],
        "df_residual": peer.df_resid,
        "residual_std": np.sqrt(peer.mse_resid),
        "adjusted_r2": peer.rsquared_adj,
        "f_statistic": peer.fvalue,
        "f_p_value": peer.f_pvalue,
        "aic": peer.aic,
        "bic": peer.bic,
        "condition_number": peer.condition_number,
    }
    for name, value in wanted.items():
        assert_allclose(model["inference"][name], value, rtol=1e-8, err_msg=name)


def test_diagnostics_intervals_and_vif(api):
    model, design = api.fit(x=X, y=Y, diagnostics=True), sm.add_constant(X)
    peer = sm.OLS(Y, design).fit()
    found, influence = model["diagnostics"], peer.get_influence()
    assert_allclose(found["residuals"], peer.resid, rtol=1e-8)
    assert_allclose(found["leverage"], influence.hat_matrix_diag, rtol=1e-8)
    assert_allclose(found["cooks_distance"], influence.cooks_distance[0], rtol=1e-8)
    vif = [variance_inflation_factor(design, j) for j in range(1, 5)]
    assert model["inference"]["vif"] == [None, *(pytest.approx(v, rel=1e-8) for v in vif)]
    found = api.use("predict", model, x=2 * X, interval=0.8)
    wanted = peer.get_prediction(sm.add_constant(2 * X)).conf_int(obs=True, alpha=0.2)
    assert_allclose(np.transpose([found["lower"], found["upper"]]), wanted, rtol=1e-8)


@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([0, 3, 20]))
def test_polynomials_keep_13_digits(api, seed, degree, shift):
    rng = np.random.default_rng(seed)
    x, y = shift + rng.uniform(-2, 2, 25), rng.normal(size=25)
    with mpmath.workdps(80):
        design = mpmath.matrix([[Fraction(v) ** p for p in range(degree + 1)] for v in x])
        wanted = [float(b) for b in mpmath.lu_solve(design, mpmath.matrix(y))]
    assert_allclose(api.fit(x=x, y=y, degree=degree)["inference"]["estimates"], wanted, rtol=1e-13)


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-6])
def test_many_rows_keep_their_digits_at_any_conditioning(api, closeness):
    rng = np.random.default_rng(0)
    base = rng.integers(-(10**6), 10**6, (20_000, 1))
    x = np.round(base + 10**6 * closeness * rng.normal(size=(20_000, 5))).repeat(2, axis=0)
    # Each row comes twice, with opposite errors, so the exact answer is known.
    y = 7 + x @ [1, -2, 3, -4, 5] + np.outer(rng.integers(10**6, size=20_000), [1, -1]).ravel()
    assert_allclose(api.fit(x=x, y=y)["coefficients"], [1, -2, 3, -4, 5], rtol=1e-10)


def test_the_error_names_only_the_dependent_columns(api):
    x = np.column_stack([X, X[:, 0] - 3 * X[:, 2]])
    assert api.refusal(x=x, y=Y)["columns"] == ["x0", "x2", "x4"]
    model = api.fit(x=x, y=Y, singular="drop")
    assert (model["coefficients"][4], model["inference"]["p_values"][5]) == (0, None)
    assert codes(model) == ["dependent_terms_dropped"]


def test_powers_of_a_column_of_ones_are_not_singular(api):
    x = np.column_stack([np.ones(len(Y)), X[:, 0]])
    wanted = api.fit(x=X[:, 0], y=Y, degree=3)["predictions"]
    assert_allclose(api.fit(x=x, y=Y, degree=3)["predictions"], wanted)
    assert_allclose(api.fit(x=x, y=Y, degree=3, intercept=False)["predictions"], wanted)


def test_powers_of_a_flag_are_not_singular(api):
    x = np.column_stack([X[:, 0], Y > 1])
    for flags in (x, x + np.array([0, 1]), x * [1, 2] - [0, 1]):
        model = api.fit(x=flags, y=Y, degree=3)
        assert model["terms"][4:] == ["x1^2", "x1^3"]
        assert model["coefficients"][4:] == [0, 0]
    assert api.refusal(x=np.arange(60) % 3, y=Y, degree=3)["code"] == "singular_matrix"


def test_a_fit_says_when_its_predictions_lose_their_digits(api):
    x = np.column_stack([X[:, 0], X[:, 0] + 1e-12 * X[:, 1]])
    assert codes(api.fit(x=x, y=Y)) == ["ill_conditioned"]


def test_an_update_says_when_it_may_have_lost_digits(api):
    x = np.linspace(10, 11, 60)
    updated = api.use("update", api.fit(x=x[::2], y=Y[::2], degree=5), x=x[1::2], y=Y[1::2])
    assert "digits" in codes(updated)


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_a_small_part_of_a_dependency_is_named_too(api, unit):
    x = np.column_stack([X * [unit, 1, 1, 1], unit * X[:, 0] + X[:, 1]])
    assert api.refusal(x=x, y=Y)["columns"] == ["x0", "x1", "x4"]


def test_without_an_intercept_a_category_has_all_its_levels(api):
    model = api.fit(data={"c": list("aabb"), "y": [10, 11, 20, 21]}, target="y", intercept=False)
    assert (model["coefficients"], codes(model)) == (pytest.approx([10.5, 20.5]), [])


@pytest.mark.parametrize("rows", [6, 50, 60_000])
def test_float32_columns_are_judged_by_their_own_rounding(api, rows):
    x, y = linear_data(rows, 3)
    x = x.astype(np.float32)
    dependent = np.column_stack([x, x[:, 0] + x[:, 2]])
    assert api.refusal(x=dependent, y=y)["columns"] == ["x0", "x2", "x3"]
    wanted = [*api.fit(x=x, y=y)["coefficients"], 0]
    assert_allclose(api.fit(x=dependent, y=y, singular="drop")["coefficients"], wanted)


@pytest.mark.parametrize("weights", [None, [1, 2, 1, 3, 1, 2, 1, 5]])
def test_hc3_loses_only_the_terms_that_rest_on_a_lone_row(api, weights):
    data = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "g": list("aaaabbbc"), "y": [1, 3, 2, 5, 7, 6, 9, 4]}
    model = api.fit(data=data, target="y", covariance="hc3", weights=weights)
    others = sm.add_constant(np.column_stack([data["x"][:7], [0, 0, 0, 0, 1, 1, 1]]))
    peer = sm.WLS(data["y"][:7], others, (weights or [1] * 8)[:7]).fit(cov_type="HC3")
    *errors, lone = model["inference"]["std_errors"]
    assert errors == pytest.approx(peer.bse, rel=1e-10)
    assert lone is model["inference"]["f_statistic"] is None
    assert "'g=c'" in model["notes"][-1]["message"]


def test_hc3_with_a_lone_row_as_the_baseline_keeps_the_slope(api):
    data = {"x": [8, 1, 2, 3, 4, 5, 6, 7], "g": list("abbbbccc"), "y": [4, 1, 3, 2, 5, 7, 6, 9]}
    errors = api.fit(data=data, target="y", covariance="hc3")["inference"]["std_errors"]
    assert errors == [None, pytest.approx(0.44496869), None, None]
