"""Each fault is a short 4xx that says where, and stores nothing."""

import io
import json

import numpy as np
import pytest

JSON = {"Content-Type": "application/json"}
ROWS = '"x": [[1, 2], [3, 5], [4, 4], [0, 7]], "y": [1, 2, 3, 5]'
MANY = ",".join(["[1.5, 2.5]"] * 50_000)

FAULTS = {
    '{"x": [[1, 2], [3]], "y": [1, 2]}': "row 2 has 1 value",
    '{"x": [[1, 2], [3, 4, 5], [6]], "y": [1, 2, 3]}': "row 2 has 3 values",
    '{"x": [[1, 2], [[3], 4]], "y": [1, 2]}': "x[1][0]",
    '{"x": [[[1], [2]], [[3], [4]]], "y": [1, 2]}': "x[0][0]",
    '{"x": [[1, 2], [[3, 4], []]], "y": [1, 2]}': "x[1][0]",
    '{"x": [1, [2], 3], "y": [1, 2, 3]}': "x[1]",
    '{"x": [[1], 2, [3]], "y": [1, 2, 3]}': "x[1]",
    '{"x": [1, 2], "y": [[1], [2]]}': "`y`",
    '{"x": [1, NaN], "y": [1, 2]}': "x[1]",
    '{"x": [1, 2], "y": [1, 1e999]}': "y[1]",
    '{"x": [1, 2], "y": [-Infinity, 1]}': "y[0]",
    '{"x": [[1, null], [2, 3]], "y": [1, 2]}': "x[0][1]",
    '{"x": [[1, 2], [true, 3]], "y": [1, 2]}': "x[1][0]",
    '{"x": [true, false], "y": [1, 2]}': "x[0]",
    '{"x": [1, "2"], "y": [1, 2]}': "x[1]",
    '{"x": [1, 2, 3], "y": [1, 2]}': "3 rows",
    '{"x": [], "y": []}': "`x`",
    '{"x": [[], []], "y": [1, 2]}': "x[0]",
    '{"x": [1, 2]}': "`y` is missing",
    '{"x": [1e300, 2e300, 0], "y": [1, 2, 4]}': "too large",
    '{"x": [1, 2, 3], "y": [1e-200, 0, 3e-200]}': "too small",
    '{"data": [{"a": 1, "b": 2}]}': "needs a `target`",
    '{"data": [[1, 2], [3, 4]], "target": "y"}': "go in `x`",
    "{}": "Send the rows",
    "[1, 2]": "JSON object",
    '{"x": [1, 2': "not valid JSON",
    '{"x": ' + "[" * 100_000: "nested too deeply",
    '{"x": [' + MANY + ', [1, "a"]], "y": [1]}': "x[50000][1]",
    "{" + ROWS + ', "y": [1, 2, 3, 4]}': "twice",
    "{" + ROWS + ', "method": "rigde"}': "`method`",
    "{" + ROWS + ', "method": "ridge", "lamda": 1}': "Did you mean `lambda`",
    "{" + ROWS + ', "lambda": 1}': "option of ridge, lasso",
    "{" + ROWS + ', "method": "ridge", "lambda": -1}': "`lambda`",
    "{" + ROWS + ', "method": "ridge", "lambda": true}': "`lambda`",
    "{" + ROWS + ', "method": "ridge", "lambda": "1"}': "`lambda`",
    "{" + ROWS + ', "method": "ridge", "lambda": []}': "`lambda`",
    "{" + ROWS + ', "method": "lwlr", "k": 0}': "`k`",
    "{" + ROWS + ', "method": "lasso", "lambda": 1, "bound": 1}': "bound takes the place",
    "{" + ROWS + ', "method": "stagewise", "iterations": 1e12}': "`iterations`",
    "{" + ROWS + ', "method": "stagewise", "iterations": 2.5}': "`iterations`",
    "{" + ROWS + ', "method": "pcr", "components": 3}': "at most the number of terms",
    "{" + ROWS + ', "method": "ridge", "diagnostics": true}': "Only ols",
    "{" + ROWS + ', "intercept": 1}': "`intercept`",
    "{" + ROWS + ', "weights": [1, 1, -1, 1]}': "negative",
    "{" + ROWS + ', "weights": [0, 0, 0, 0]}': "weight 0",
    "{" + ROWS + ', "weights": [1, 1]}': "2 values for 4 rows",
    "{" + ROWS + ', "feature_names": ["a"]}': "1 name",
    "{" + ROWS + ', "folds": 1}': "`folds`",
    "{" + ROWS + ', "source": "*.parquet"}': "in one form",
    "{" + ROWS + ', "' + "k" * 10_000 + '": 1}': "not an option",
}


@pytest.mark.parametrize(("body", "cause"), FAULTS.items(), ids=[b[-50:] for b in FAULTS])
def test_a_faulty_body(api, body, cause):
    before = api.service.registry.store.usage()
    answer = api.post("/v1/models", content=body, headers=JSON)
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    assert cause in answer.json()["detail"]
    assert len(answer.content) < 900
    assert api.service.registry.store.usage() == before
    assert api.service.budget.used == 0


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("method=ridge&method=lasso", "twice"),
        ("degree=2", "twice"),
        ("method=ridge&lambda=nan", "`lambda`"),
        ("method=ridge&lambda=1&lambda=x", "lambda[1]"),
        ("intercept=maybe", "`intercept`"),
        ("colour=red", "not an option"),
    ],
)
def test_a_faulty_query(api, query, cause):
    answer = api.post(f"/v1/models?{query}", content="{" + ROWS + ', "degree": 1}', headers=JSON)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_an_unknown_type_says_which_header_to_send(api):
    for headers in ({}, {"Content-Type": "application/x-www-form-urlencoded"}):
        answer = api.post("/v1/models", content="a,b\n1,2\n", headers=headers)
        assert answer.status_code == 415
        assert "Content-Type: text/csv" in answer.json()["detail"]


def test_a_form_needs_its_file_in_the_right_field(api):
    assert "`file`" in api.post("/v1/models", files={"upload": b"1,2\n"}).json()["detail"]


def test_rows_of_the_wrong_width_are_not_predicted(api):
    url = f"/v1/models/{api.fit(**json.loads('{' + ROWS + '}'))['id']}/predict"
    for x in ([[1]], [[1, 2, 3, 4]], [1, 2]):
        assert api.refusal(url, x=x)["code"] == "invalid_data"


def test_a_prediction_past_float64_is_refused(api):
    url = f"/v1/models/{api.fit(x=[1, 2], y=[10, 20])['id']}/predict"
    assert "float64" in api.refusal(url, x=[1e308])["detail"]


def test_unknown_things_are_problems_too(api):
    assert api.get("/v1/models/nothing").json()["code"] == "model_not_found"
    assert api.get("/nowhere").json()["code"] == "not_found"
    assert api.patch("/v1/models").json()["status"] == 405
    assert api.get("/v1/models?limit=0").json()["errors"][0]["loc"] == ["limit"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": [1, np.nan], "y": [1, 2]}, "x[1]"),
        ({"x": [True, False], "y": [1, 2]}, "numbers"),
        ({"x": np.array([1, None]), "y": [1, 2]}, "numbers"),
        ({"x": np.ones((2, 2, 2)), "y": [1, 2]}, "axes"),
        ({"x": ["a", "b"], "y": [1, 2]}, "x[0]"),
        ({"rows": [1, 2]}, "not one of"),
    ],
)
def test_faulty_arrays(api, arrays, cause):
    np.savez(archive := io.BytesIO(), **arrays)
    headers = {"Content-Type": "application/x-npz"}
    assert cause in api.post("/v1/models", content=archive.getvalue(), headers=headers).text
    assert (
        api.post("/v1/models", content=archive.getvalue()[:-9], headers=headers).status_code == 422
    )


def test_an_empty_file_is_called_empty(api):
    assert "is empty" in api.refusal("/v1/models", b"")["detail"]
    assert "is empty" in api.post("/v1/models", files={"file": b""}).json()["detail"]
