"""What every method promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.methods import METHODS
from tests.driver import FIXED, LINEAR, as_csv, codes, linear_data

X, Y = linear_data()
NEW = linear_data(10, seed=1)[0]
# The additive model learns its own terms and penalties. tests/engine/additive has its versions.
WITH_TERMS = [name for name, method in METHODS.items() if method.expands_terms]
INTERCEPTS = [(name, True) for name in METHODS] + [(name, False) for name in WITH_TERMS]
# A blend's weights come from its folds, which follow the rows' positions.
WITHOUT_FOLDS = pytest.mark.parametrize("method", [name for name in METHODS if name != "blend"])


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def fit(api, method):
    return lambda **options: api.fit(**{"method": method, "x": X, "y": Y} | FIXED[method] | options)


def test_no_options_give_a_good_model_in_any_units(api, method):
    units = np.array([1e-9, 1, 1e7, 1e3])
    plain = api.fit(method=method, x=X, y=Y)
    assert plain["metrics"]["r2"] > 0.9
    digits = 1e-3 if method in ("blend", "kernel") else 1e-7  # a kernel is solved in float32
    for unit in (1e-12, 1e12):
        scaled = api.fit(method=method, x=X * units, y=Y * unit)
        assert_allclose(np.divide(scaled["predictions"], unit), plain["predictions"], atol=digits)


@WITHOUT_FOLDS
def test_the_order_of_rows_does_not_matter(api, fit):
    order = np.random.default_rng(0).permutation(len(Y))
    shuffled = fit(x=X[order], y=Y[order])
    assert_allclose(api.predict(shuffled, x=NEW), api.predict(fit(), x=NEW), atol=1e-10)


def test_a_column_far_from_zero_changes_nothing(fit):
    x = np.round(X * 1000)
    moved = fit(x=x + np.array([1.7e12, 0, 0, -1e9]))
    assert_allclose(moved["predictions"], fit(x=x)["predictions"], atol=1e-9)


def test_a_zero_weight_is_a_removed_row(api, method):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    weights[::7] = 0
    kept = weights > 0
    zeroed = api.fit(method=method, x=X, y=np.where(kept, Y, 1e9), weights=weights)
    removed = api.fit(method=method, x=X[kept], y=Y[kept], weights=weights[kept])
    assert zeroed["n_rows"] == removed["n_rows"]
    assert zeroed["metrics"] == pytest.approx(removed["metrics"])
    assert_allclose(zeroed["predictions"], api.predict(removed, x=X), atol=1e-10)


@WITHOUT_FOLDS
def test_a_whole_weight_is_a_repeated_row(api, fit):
    weights = np.random.default_rng(0).integers(1, 4, len(Y))
    weighted, repeated = fit(weights=weights), fit(x=X.repeat(weights, 0), y=Y.repeat(weights))
    assert weighted["metrics"] == pytest.approx(repeated["metrics"])
    assert_allclose(api.predict(weighted, x=NEW), api.predict(repeated, x=NEW), atol=1e-10)


def test_one_feature(api, method):
    x = np.linspace(0, 1, 30)
    model = api.fit(method=method, x=x, y=3 + 2 * x)
    assert api.predict(model, x=[0.25]) == pytest.approx([3.5], abs=2e-3)


@pytest.mark.parametrize("level", [0, 0.1])
def test_a_constant_target(api, method, level):
    model = api.fit(method=method, x=X, y=np.full(len(Y), level))
    assert model["predictions"] == pytest.approx([level] * len(Y))
    assert model["metrics"]["correlation"] is model["metrics"]["r2"] is None
    assert not any(model["coefficients"] or [])


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_very_few_rows(api, method, rows):
    model = api.fit(method=method, x=X[:rows, 0], y=Y[:rows])
    assert np.isfinite(model["predictions"]).all()


@pytest.mark.parametrize("is_tuned", [False, True])
def test_constant_features_give_the_mean(api, method, is_tuned):
    options = {"singular": "drop"} if method == "ols" else {} if is_tuned else FIXED[method]
    model = api.fit(method=method, x=np.ones_like(X), y=Y, **options)
    assert_allclose(model["predictions"], Y.mean(), rtol=1e-6)


def test_a_column_that_is_constant_but_for_rounding_gets_no_coefficient(fit):
    constant = np.where(np.arange(len(Y)) % 3, 0.3, 0.1 + 0.2)
    model = fit(x=np.column_stack([X, constant]))
    assert_allclose(model["predictions"], fit()["predictions"], atol=1e-10)
    assert "constant_column" in codes(model)


@pytest.mark.parametrize("copy", [X[:, 0], 2 * X[:, 0], X[:, 0] + 1000, 0 * Y])
def test_a_dependent_column_is_refused_by_ols_and_harmless_elsewhere(api, method, copy):
    options = {"method": method, "x": np.column_stack([X, copy]), "y": Y}
    if method == "ols":
        assert api.refusal(**options)["columns"] == (["x0", "x4"] if copy.any() else ["x4"])
        options["singular"] = "drop"
    model = api.fit(**options)
    assert model["metrics"]["r2"] > 0.9
    assert np.abs(model["scaled_coefficients"] or 0).max() < 5


@pytest.mark.parametrize("name", LINEAR[1:])
def test_more_terms_than_rows(api, name):
    x = np.random.default_rng(0).normal(size=(30, 80))
    assert api.fit(method=name, x=x, y=5 * x[:, 0] - 3 * x[:, 1])["metrics"]["r2"] >= 0


@pytest.mark.parametrize(("method", "intercept"), INTERCEPTS)
def test_params_sent_back_give_the_same_model(api, method, intercept):
    model = api.fit(method=method, x=X, y=Y, intercept=intercept)
    again = api.fit(method=method, x=X, y=Y, **model["params"])
    assert again["params"] == model["params"]
    assert_allclose(again["predictions"], model["predictions"], atol=1e-10)
    by_query = api.fit(as_csv(X, Y), method=method, **model["params"])
    assert_allclose(by_query["predictions"], model["predictions"], atol=1e-10)


@pytest.mark.parametrize(("method", "intercept"), INTERCEPTS)
def test_the_answer_agrees_with_itself(api, fit, intercept):
    model = fit(intercept=intercept)
    fitted = np.array(model["predictions"])
    rss = ((Y - fitted) ** 2).sum()
    assert model["metrics"] == pytest.approx(
        {
            "rss": rss,
            "correlation": np.corrcoef(fitted, Y)[0, 1],
            "r2": 1 - rss / ((Y - Y.mean() * intercept) ** 2).sum(),
            "rmse": np.sqrt(rss / len(Y)),
            "mae": np.abs(Y - fitted).mean(),
        }
    )
    assert api.use("evaluate", model, x=X, y=Y)["metrics"] == pytest.approx(model["metrics"])
    assert api.read(model) == {key: model[key] for key in model if key != "predictions"}
    assert ("inference" in model) == (model["method"] == "ols")
    if model["coefficients"]:
        assert_allclose(X @ model["coefficients"] + model["intercept"], fitted, atol=1e-12)
        spreads = X.std(axis=0) if intercept else np.sqrt((X**2).mean(axis=0))
        assert_allclose(model["scaled_coefficients"], spreads * model["coefficients"])


def test_categories_and_missing_cells(api, method):
    data = {"size": X[:, 0].tolist(), "city": ["Oslo", "Bergen", " oslo"] * 20}
    data["price"] = (X[:, 0] + np.tile([5, 0, 5], 20) + 0.01 * Y).tolist()
    data["size"][1], data["price"][2] = None, None
    model = api.fit(method=method, data=data, target="price", missing="drop")
    city = "city=Oslo" if method in WITH_TERMS else "city"
    assert (model["terms"], model["n_rows"]) == (["size", city], 58)
    assert [value is None for value in model["predictions"][:3]] == [False, True, False]
    assert api.predict(model, data=[{"city": "OSLO", "size": 3}]) == pytest.approx([8], abs=0.1)
    unseen = {"data": [{"city": "Rome", "size": 3}]}
    assert api.refusal(f"/v1/models/{model['id']}/predict", **unseen)["columns"] == ["city"]
    assert api.predict(model, **unseen, unpredictable="null") == [None]


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.tunable])
def test_the_path_holds_the_chosen_model(api, name):
    model = api.fit(method=name, x=X, y=Y)
    path = api.read(model, "path")
    chosen, errors = path["chosen"], np.array(path["cv_mse"], float)
    assert path["values"][chosen] == model["params"][path["parameter"]]
    assert errors[chosen] == model["cv_mse"] == pytest.approx(np.nanmin(errors))
    assert path["rss"][chosen] == pytest.approx(model["metrics"]["rss"])
    if model["coefficients"]:
        assert path["coefficients"][chosen] == model["coefficients"]


def test_intervals_cover_fresh_rows(api, method):
    x, y = linear_data(4_000, seed=3)
    model = api.fit(method=method, x=x[:1_500], y=y[:1_500], predictions=False)
    found = api.use("predict", model, x=x[1_500:], interval=0.9)
    assert 0.87 < np.mean((found["lower"] < y[1_500:]) & (y[1_500:] < found["upper"])) < 0.93


@pytest.mark.parametrize("method", WITH_TERMS)
def test_an_update_equals_a_refit(api, method):
    x, y = linear_data(25, seed=5)
    x, y = x + 40, y - 7
    first = api.fit(method=method, x=X, y=Y)
    updated = api.use("update", first, x=x, y=y)
    whole = api.fit(method=method, x=np.vstack([X, x]), y=np.append(Y, y), **first["params"])
    assert (updated["parent"], updated["n_rows"]) == (first["id"], 85)
    assert_allclose(api.predict(updated, x=NEW), api.predict(whole, x=NEW), rtol=1e-9)
    assert_allclose(updated["coefficients"] or 0, whole["coefficients"] or 0, rtol=1e-9)
    assert (updated["metrics"].pop("mae") is None) == (method in LINEAR)
    del whole["metrics"]["mae"]
    assert updated["metrics"] == pytest.approx(whole["metrics"], rel=1e-9)
    assert api.predict(first, x=X) == first["predictions"]


def test_export_and_import_keep_every_bit(api, method):
    model = api.fit(method=method, x=X, y=Y, degree=1 + (method in WITH_TERMS))
    exported = api.read(model, "export")
    copy = api.post("/v1/models/import", json=exported).json()
    assert copy["id"] != model["id"]
    again = api.read(copy, "export")
    again["report"]["id"] = model["id"]
    assert again == exported
    asked = {"x": NEW, "interval": 0.8}
    answer = api.use("predict", model, **asked)
    assert api.use("predict", copy, **asked) == answer | {"model": copy["id"]}


def test_a_streamed_file_gives_the_answer_of_one_in_memory(api, make_api, monkeypatch, method):
    file = as_csv(*linear_data(900))
    held = api.fit(file, method=method)
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 8_000)
    streamed = make_api(stream_above_bytes=1_000).fit(file, method=method)
    assert streamed["metrics"] == pytest.approx(held["metrics"], rel=1e-9)
    for key in ("coefficients", "predictions", "cv_mse"):
        assert_allclose(streamed.get(key) or 0, held.get(key) or 0, rtol=1e-9, atol=1e-10)
