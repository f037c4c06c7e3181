"""Fits to a transform of the target, which answer in its own units."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.driver import FIXED, LINEAR, as_csv, codes

GRID_METHODS = [*LINEAR, "lwlr"]


def lognormal(rows, seed=0, noise=0.6):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size=(rows, 2))
    mean = np.exp(1 + x @ [1.5, -0.5] + noise**2 / 2)
    return x, mean * np.exp(noise * rng.normal(size=rows) - noise**2 / 2), mean


X, Y, _ = lognormal(300)


@pytest.mark.parametrize("method", GRID_METHODS)
def test_predictions_are_means_and_intervals_cover(api, method):
    x, y, mean = lognormal(6_000, seed=1)
    model = api.fit(method=method, transform="log", x=x[:2_000], y=y[:2_000], predictions=False)
    found = api.use("predict", model, x=x[2_000:], interval=0.9)
    # A plain exponential would be 16% too low.
    assert np.mean(found["predictions"] / mean[2_000:]) == pytest.approx(1, abs=0.04)
    assert min(found["lower"]) > 0
    assert 0.87 < np.mean((found["lower"] < y[2_000:]) & (y[2_000:] < found["upper"])) < 0.93


@pytest.mark.parametrize(("transform", "function"), [("log", np.log), ("sqrt", np.sqrt)])
def test_inference_is_on_the_scale_of_the_transform_and_metrics_are_not(api, transform, function):
    model = api.fit(x=X, y=Y, transform=transform, diagnostics=True)
    peer = sm.OLS(function(Y), sm.add_constant(X)).fit()
    assert_allclose(model["inference"]["estimates"], peer.params)
    assert_allclose(model["inference"]["std_errors"], peer.bse)
    assert_allclose(model["diagnostics"]["residuals"], peer.resid, atol=1e-12)
    assert model["metrics"]["rss"] == pytest.approx(((Y - model["predictions"]) ** 2).sum())
    assert "target_transformed" in codes(model)
    found = api.use("predict", model, x=X[:5], interval=0.5, interval_method="t")
    wanted = peer.get_prediction(peer.model.exog[:5]).conf_int(obs=True, alpha=0.5)
    assert_allclose(function([found["lower"], found["upper"]]).T, wanted)


@pytest.mark.parametrize("method", ["ols", "ridge"])
def test_auto_chooses_by_the_error_in_own_units(api, method):
    x, y, _ = lognormal(1_000, noise=0.2)
    line = 10 + x @ [3, 1] + 0.3 * np.random.default_rng(0).normal(size=len(y))
    for target, wanted in [(y, "log"), ((line - 5) ** 2, "sqrt"), (line, None), (y - 3, None)]:
        model = api.fit(method=method, transform="auto", x=x, y=target)
        assert model["params"].get("transform") == wanted
        assert model["cv_mse"] == pytest.approx(model["metrics"]["rmse"] ** 2, rel=0.05)


@pytest.mark.parametrize("method", GRID_METHODS)
@pytest.mark.parametrize("transform", ["sqrt", "auto"])
def test_params_export_and_update(api, method, transform):
    model = api.fit(method=method, transform=transform, x=X, y=Y)
    again = api.fit(as_csv(X, Y), method=method, **model["params"])
    assert_allclose(again["predictions"], model["predictions"], rtol=1e-6)
    copy = api.post("/v1/models/import", json=api.read(model, "export")).json()
    assert api.predict(copy, x=X) == api.predict(model, x=X)
    x, y, _ = lognormal(200, seed=2)
    updated = api.use("update", copy, x=x, y=y)
    whole = api.fit(method=method, x=np.vstack([X, x]), y=np.append(Y, y), **model["params"])
    assert_allclose(updated["coefficients"] or 0, whole["coefficients"] or 0, rtol=1e-9)
    found = api.use("predict", updated, x=x, interval=0.9)
    assert np.mean(found["predictions"]) == pytest.approx(np.mean(whole["predictions"][300:]), 0.03)


def test_targets_outside_the_domain_are_refused(api):
    assert "above 0" in api.refusal(x=X, y=np.append(0, Y[1:]), transform="log")["detail"]
    assert (
        "Row 1 of 'y' is not 0 or more"
        in api.refusal(x=X, y=np.append(-1, Y[1:]), transform="sqrt")["detail"]
    )
    path = f"/v1/models/{api.fit(x=X, y=Y, transform='log')['id']}"
    assert "above 0" in api.refusal(f"{path}/update", x=X, y=-Y)["detail"]
    assert api.call(f"{path}/evaluate", x=X, y=-Y, interval=0.9)["n_rows"] == len(Y)


def test_studies_measure_in_own_units(api):
    own = api.fit(x=X, y=Y, transform="log", folds=10)["cv_mse"]
    ranking = api.call("/v1/compare", x=X, y=Y, transform="log", candidates=["ols", "ridge"])
    assert [result["cv_mse"] for result in ranking["results"]] == pytest.approx([own] * 2, 0.05)
    options = {"method": "ridge", "transform": "log", "resamples": 30} | FIXED["ridge"]
    assert api.call("/v1/bias-variance", x=X, y=Y, **options)["test_mse"] == pytest.approx(
        [own], 0.1
    )


@pytest.mark.parametrize("method", ["ridge", "lasso", "lar", "pcr"])
def test_an_update_with_a_term_of_one_row_keeps_its_scale(api, method):
    """That row's leverage is nearly 1, but a fit that shrinks the term has not fitted the row."""
    x, y, _ = lognormal(400, noise=0.3)
    x = np.column_stack([x, np.zeros(len(x))])
    x[-1, 2], y[-1] = 1, 1.3 * y[-1]
    tuned = {"ridge": {"lambda": 1}, "lasso": {"lambda": 0.02}}.get(method, FIXED[method])
    model = api.fit(method=method, transform="log", x=x[:300], y=y[:300], **tuned)
    updated = api.use("update", model, x=x[300:], y=y[300:])
    refit = api.fit(method=method, x=x, y=y, **updated["params"])
    means = [np.mean(api.predict(fitted, x=x)) for fitted in (updated, refit)]
    assert means[0] == pytest.approx(means[1], rel=0.02)


@pytest.mark.parametrize("transform", ["log", "sqrt"])
@pytest.mark.parametrize("added", [1, 200])
def test_an_update_with_dearer_rows_predicts_as_a_refit_does(api, transform, added):
    x, y, _ = lognormal(600 + added, noise=0.2)
    y[600:] *= 1.6
    model = api.fit(transform=transform, x=x[:600], y=y[:600])
    updated = api.use("update", model, x=x[600:], y=y[600:])
    refit = api.fit(transform=transform, x=x, y=y)
    means = [np.mean(api.predict(fitted, x=x)) for fitted in (updated, refit)]
    assert means[0] == pytest.approx(means[1], rel=0.005)


@pytest.mark.parametrize("method", ["ols", "lar"])
@pytest.mark.parametrize("by", [None, "shop"])
@pytest.mark.parametrize("folds", [{"time": "day"}, {"folds": 2}])
def test_a_fold_of_few_rows_does_not_set_the_way_back(api, method, by, folds):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 600 if by else 15))
    y = np.exp(x.sum(axis=0) / 4 + 0.3 * rng.normal(size=x.shape[1]))
    data = {f"x{j}": column for j, column in enumerate(x)} | {"y": y}
    data |= {"shop": np.arange(len(y)) % 40, "day": np.arange(len(y))}
    options = {"features": list(data)[:6], "target": "y", "by": by, **folds}
    found = api.fit(data=data, method=method, transform="log", **options)["predictions"]
    assert np.max(np.abs(np.log(found / y))) < 2.5
