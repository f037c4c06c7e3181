"""Imputation against scikit-learn's pipelines, which learn it afresh in each fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from leastwise.engine.methods import METHODS
from tests.driver import FIXED, codes


def gappy(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.normal(size=(rows, 3)))
    y = x @ [1, -2, 0.5] + x[:, 0] * x[:, 1] + rng.normal(size=rows)
    x[rng.random(rows) < 0.3, 0] = np.nan
    x[rng.random(rows) < 0.2, 1] = np.nan
    return pd.DataFrame(x, columns=list("abc")).assign(y=y)


def csv(frame):
    return frame.to_csv(index=False).encode()


def with_products(x):
    """From a, b, c and the marks of a and b: the products of the columns of different features."""
    owners = [0, 1, 2, 0, 1]
    pairs = [(i, j) for i in range(5) for j in range(i) if owners[i] != owners[j]]
    return np.column_stack([x, *(x[:, i] * x[:, j] for i, j in pairs)])


def pipeline(interactions):
    expand = FunctionTransformer(with_products if interactions else None)
    return make_pipeline(SimpleImputer(add_indicator=True), expand, StandardScaler(), Ridge(3.0))


@pytest.mark.parametrize("interactions", [False, True])
def test_each_fold_imputes_from_its_own_training_rows(api, interactions):
    frame = gappy()
    x, y = frame[list("abc")].to_numpy(), frame["y"].to_numpy()
    options = {"target": "y", "folds": "loo", "interactions": interactions}
    model = api.fit(csv(frame), method="ridge", **{"lambda": 3.0}, **options)
    held_out = cross_val_predict(pipeline(interactions), x, y, cv=LeaveOneOut())
    assert model["cv_mse"] == pytest.approx(np.mean((y - held_out) ** 2), rel=1e-9)
    assert_allclose(model["predictions"], pipeline(interactions).fit(x, y).predict(x), atol=1e-9)
    candidates = '[{"method": "ridge", "lambda": 3.0}]'
    compared = api.call("/v1/compare", csv(frame), candidates=candidates, **options)
    assert compared["results"][0]["cv_mse"] == pytest.approx(model["cv_mse"], rel=1e-9)


def test_a_column_that_is_constant_within_a_fold_does_not_explode(api):
    frame = gappy(30).assign(d=[None] * 10 + [0.0] * 19 + [7.3])
    x, y = frame[list("abcd")].to_numpy(float), frame["y"].to_numpy()
    model = api.fit(csv(frame), method="ridge", target="y", folds="loo", **{"lambda": 3.0})
    held_out = cross_val_predict(pipeline(False), x, y, cv=LeaveOneOut())
    assert model["cv_mse"] == pytest.approx(np.mean((y - held_out) ** 2), rel=1e-9)


def test_ols_drops_unless_asked_and_survives_columns_that_are_missing_together(api):
    frame = gappy()
    frame["d"] = frame["a"] ** 2
    assert api.fit(csv(frame), target="y")["n_rows"] == len(frame.dropna())
    model = api.fit(csv(frame), target="y", missing="impute")
    x = frame[list("abcd")]
    peer = make_pipeline(SimpleImputer(add_indicator=True), LinearRegression()).fit(x, frame["y"])
    assert_allclose(model["predictions"], peer.predict(x), atol=1e-9)
    assert model["terms"][4:] == ["a=(missing)", "b=(missing)", "d=(missing)"]


@pytest.mark.parametrize("name", METHODS)
def test_every_row_gets_a_prediction_and_its_flags(api, name):
    frame = gappy(80).assign(g=["p", "q", "r", None] * 20)
    frame.loc[3, "y"] = None
    missing = {"missing": "impute"} if name == "ols" else {}
    model = api.fit(csv(frame), method=name, target="y", **missing, **FIXED.get(name, {}))
    assert (model["n_rows"], model["rows_dropped"], "imputed" in codes(model)) == (79, 1, True)
    usual = {"a": 1, "b": 1, "c": 1, "g": "p"}
    far = {"c": 1.5 * frame["c"].max()}
    rows = [usual | change for change in ({}, {"c": None}, {"g": "new"}, far, {"g": None})]
    answer = api.use("predict", model, data=rows)
    assert np.isfinite(np.array(answer["predictions"], float)).all()
    assert answer["flags"] == {"missing": [1, 4], "unseen": [2], "outside": [3]}
    assert answer["model"] == model["id"]
    assert "flags" not in api.use("predict", model, data=[usual], strict=True)
    for row, column in zip(rows[1:], "cgcg", strict=True):
        problem = api.refusal(f"/v1/models/{model['id']}/predict", data=[usual, row], strict=True)
        assert (problem["columns"], "Row 2" in problem["detail"]) == ([column], True)


def test_an_unseen_level_gets_the_average_effect_and_a_missing_one_its_own(api):
    data = {"g": ["a", "a", "a", "b", "c", "c", None, None], "y": [1, 1, 1, 5, 8, 8, 20, 20]}
    model = api.fit(data=data, target="y", missing="impute")
    assert api.predict(model, data={"g": ["z", None]}) == pytest.approx([24 / 6, 20])
    assert api.predict(model, data={"g": [None, "b"]}, missing="drop") == [None, pytest.approx(5)]


def test_a_model_that_dropped_rows_imputes_on_request(api):
    model = api.fit(data={"x": [1, 2, 6, None], "y": [2, 4, 12, 0]}, target="y")
    assert api.predict(model, data={"x": [None, 1]}) == [None, pytest.approx(2)]
    assert api.predict(model, data={"x": [None]}, missing="impute") == pytest.approx([6])


def test_a_matrix_far_from_the_training_rows_is_flagged(api):
    model = api.fit(x=[0, 0.5, 1], y=[1, 2, 4])
    assert api.use("predict", model, x=[[1.1], [8], [-3]])["flags"]["outside"] == [1, 2]


def test_mostly_empty_columns_are_used(api):
    data = {"x": range(12), "pool": ["yes"] * 3 + [None] * 9, "deck": [None] * 9 + [1, 2, 4]}
    data |= {"x": list(range(12)), "remark": ["call back"] + [None] * 11, "y": list(range(12))}
    model = api.fit(method="ridge", data=data, target="y")
    assert model["terms"] == ["x", "deck", "pool=(missing)", "deck=(missing)"]


def test_a_streamed_file_is_imputed_as_one_in_memory(api, make_api, monkeypatch):
    file = csv(gappy(900).assign(g=["p", "q", None] * 300))
    held = api.fit(file, method="lasso", target="y")
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 8_000)
    streamed = make_api(stream_above_bytes=1_000).fit(file, method="lasso", target="y")
    for key in ("coefficients", "predictions", "cv_mse"):
        assert_allclose(streamed[key], held[key], rtol=1e-8, atol=1e-10)


def test_the_params_of_a_linear_winner_give_its_imputation_dates_and_pools_again(api):
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(120) * 5, "D")
    file = csv(gappy(120).assign(day=days, g=["p", "q", None] * 40))
    model = api.fit(file, method="auto", candidates="ols", target="y")
    assert {"a=(missing)", "day", "month(day)=2"} < set(model["terms"])
    assert api.fit(file, method="ols", **model["params"])["predictions"] == model["predictions"]
