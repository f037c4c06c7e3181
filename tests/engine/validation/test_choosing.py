"""Cross-validation, comparison and the bias-variance split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import Lars, Lasso, LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leastwise.engine.methods import METHODS
from tests.driver import as_csv, codes, linear_data

X, Y = linear_data(53, 5, noise=1)
PEERS = {
    "ridge": ("lambda", [0.1, 5, 80], lambda value: [Ridge(value)]),
    "lasso": ("lambda", [0.01, 0.1, 0.5], lambda value: [Lasso(value, tol=1e-14, max_iter=10**5)]),
    "pcr": ("components", [1, 3, 5], lambda value: [PCA(value), LinearRegression()]),
    "lar": ("steps", [1, 2], lambda value: [Lars(n_nonzero_coefs=value)]),
}
SPLITS = {
    "random": (
        {"folds": 5, "seed": 3},
        PredefinedSplit(np.random.default_rng(3).permutation(53) % 5),
    ),
    "time": ({"folds": 3, "split": "time"}, TimeSeriesSplit(3)),
    "loo": ({"folds": "loo"}, LeaveOneOut()),
    "groups": ({"groups": list("abcd" * 14)[:53]}, PredefinedSplit(np.arange(53) % 4)),
}


def held_out_mse(steps, splitter):
    model = make_pipeline(*steps)
    errors = [model.fit(X[a], Y[a]).predict(X[b]) - Y[b] for a, b in splitter.split(X)]
    return np.mean(np.concatenate(errors) ** 2)


def curve(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, rows)
    return x, np.sin(2 * x), np.sin(2 * x) + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("method", PEERS)
@pytest.mark.parametrize("split", SPLITS)
def test_errors_equal_those_of_a_pipeline_on_the_same_folds(api, method, split):
    (name, values, steps), (options, splitter) = PEERS[method], SPLITS[split]
    path = api.read(api.fit(method=method, x=X, y=Y, **{name: values}, **options), "path")
    found = [path["cv_mse"][path["values"].index(value)] for value in values]
    wanted = [held_out_mse([StandardScaler(), *steps(value)], splitter) for value in values]
    assert_allclose(found, wanted, rtol=1e-8)


def test_closed_forms_of_leaving_one_out_equal_refitting(api):
    ridge = api.fit(method="ridge", scale="none", x=X, y=Y, folds="loo", **{"lambda": 9})
    assert ridge["cv_mse"] == pytest.approx(held_out_mse([Ridge(9)], LeaveOneOut()))
    ols = api.fit(x=X, y=Y, folds="loo")
    assert ols["cv_mse"] == pytest.approx(held_out_mse([LinearRegression()], LeaveOneOut()))


def test_the_one_standard_error_rule_takes_the_simplest_close_value(api):
    path = api.read(api.fit(method="lasso", x=X, y=Y, rule="1se"), "path")
    errors = np.array(path["cv_mse"])
    close = errors <= errors.min() + path["cv_se"][errors.argmin()]
    assert path["chosen"] == close.argmax() < errors.argmin()


def test_selection_from_noise_is_not_flattered(api):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 300)), rng.normal(size=60)
    model = api.fit(method="subset", size=8, folds=10, x=x, y=y)
    assert model["metrics"]["r2"] > 0.5
    assert model["cv_mse"] > y.var()


def test_a_level_that_only_one_fold_has_does_not_fail_the_others(api):
    data = {"x": X[:, 0], "kind": ["a", "b"] * 26 + ["rare"], "y": Y}
    assert api.fit(data=data, target="y", folds=5)["cv_mse"] > 0


def test_compare_nests_tuning_inside_the_folds(api):
    options, splitter = SPLITS["random"]
    errors = []
    for training, test in splitter.split(X):
        model = api.fit(method="lasso", x=X[training], y=Y[training], **options)
        errors += list(api.predict(model, x=X[test]) - Y[test])
    found = api.call("/v1/compare", x=X, y=Y, candidates=["lasso"], **options)["results"][0]
    assert found["cv_mse"] == pytest.approx(np.mean(np.square(errors)))


def test_compare_picks_a_curved_fit_for_a_curve_and_auto_fits_it(api):
    x, _, y = curve(300)
    results = api.call("/v1/compare", x=x, y=y)["results"]
    assert {result["method"] for result in results} == set(METHODS) - {"blend", "kernel"}
    errors = [result["cv_mse"] for result in results]
    assert errors == pytest.approx(sorted(errors))
    assert [result["method"] for result in results[:2]] == ["additive", "lwlr"]
    assert api.fit(method="auto", x=x, y=y)["method"] == "additive"
    local = api.fit(method="auto", x=x, y=y, candidates=["ridge", "lwlr"])
    assert (local["method"], local["params"]["k"]) == ("lwlr", results[1]["params"]["k"])


def test_a_candidate_that_fails_comes_last_with_its_error(api):
    candidates = '["ols", {"method": "ridge", "lambda": 1}]'
    results = api.call("/v1/compare", as_csv(X[:, [0, 0]], Y), candidates=candidates)["results"]
    assert [result["method"] for result in results] == ["ridge", "ols"]
    assert (results[1]["cv_mse"], results[1]["error"]["code"]) == (None, "singular_matrix")


def test_compare_skips_what_would_cost_too_much(make_api):
    x, y = linear_data(3_000)
    results = make_api(max_compare_operations=3e9).call("/v1/compare", x=x, y=y)["results"]
    skipped = [result["method"] for result in results if "error" in result]
    assert "lwlr" in skipped
    assert "ols" not in skipped


def test_bias_variance_and_noise_add_up_to_the_test_error(api):
    x, truth, y = curve(400)
    found = api.call("/v1/bias-variance", method="lwlr", k=[0.05, 0.2, 2], x=x, y=y, truth=truth)
    bias2, variance, noise = (np.array(found[key]) for key in ("bias2", "variance", "noise"))
    assert_allclose(bias2 + variance + noise, found["test_mse"], rtol=0.08)
    assert_allclose(noise, 0.09, rtol=0.15)
    assert variance[0] > 3 * variance[1]
    assert bias2[2] > 10 * bias2[1]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_be_resampled(api, method):
    found = api.call("/v1/bias-variance", method=method, x=X, y=Y, resamples=20)
    assert "bias2" not in found
    total = np.add(found["variance"], found["bias2_plus_noise"])
    assert_allclose(total, found["test_mse"], rtol=1e-9)


def test_the_spread_of_coefficients_is_near_their_standard_errors(api):
    x, y = linear_data(500)
    spread = api.call("/v1/bias-variance", x=x, y=y, resamples=300)["coefficient_std"][0]
    assert_allclose(spread, api.fit(x=x, y=y)["inference"]["std_errors"][1:], rtol=0.2)


def test_too_few_rows_for_an_interval_is_refused(api):
    model = api.fit(method="ridge", x=X[:10], y=Y[:10])
    problem = api.refusal(f"/v1/models/{model['id']}/predict", x=X, interval=0.95)
    assert "19 held-out rows" in problem["detail"]


def test_a_tuned_k_says_its_scale_and_its_sample(api):
    x, _, y = curve(1_500)
    model = api.fit(method="lwlr", x=x, y=y, predictions=False)
    assert codes(model) == ["k_tuned", "sampled", "sampled"]
    assert model["metrics"]["rmse"] == pytest.approx(0.3, rel=0.1)
