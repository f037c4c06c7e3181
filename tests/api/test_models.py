"""The life of a model, and the forms that its rows and answers take."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.driver import as_csv, codes, linear_data

X, Y = linear_data()
FRAME = pd.DataFrame(X, columns=["x0", "x1", "x2", "x3"]).assign(y=Y)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def test_every_form_of_the_same_rows_gives_the_same_model(api):
    def post(kind, content):
        return api.post("/v1/models", content=content, headers={"Content-Type": kind}).json()

    models = [
        api.fit(data=FRAME.to_dict("records"), target="y"),
        api.fit(data=FRAME.to_dict("list"), target="y"),
        api.post("/v1/models", files={"file": as_csv(X, Y)}, data={"target": "y"}).json(),
        post("text/tab-separated-values", FRAME.to_csv(sep="\t", header=False, index=False)),
        post("application/vnd.apache.parquet", FRAME.to_parquet()),
        post("application/vnd.apache.arrow.file", saved(FRAME.to_feather)),
        post("application/x-npz", saved(lambda file: np.savez_compressed(file, x=X, y=Y))),
        api.fit(saved(lambda file: FRAME.to_excel(file, index=False, engine="xlsxwriter"))),
    ]
    for model in models:
        assert_allclose(model["coefficients"], api.fit(x=X, y=Y)["coefficients"], rtol=1e-13)


def test_fit_list_read_and_delete(make_api):
    api = make_api()
    answers = [api.send_rows("/v1/models", x=X, y=Y + shift) for shift in range(5)]
    ids = [answer.json()["id"] for answer in answers]
    assert api.get(answers[0].headers["location"]).json()["id"] == ids[0]
    first = api.get("/v1/models?limit=3").json()
    assert api.delete(f"/v1/models/{ids[2]}").status_code == 204
    second = api.get("/v1/models", params={"limit": 3, "cursor": first["next"]}).json()
    assert [model["id"] for model in first["models"] + second["models"]] == ids[::-1]
    assert second["next"] is None
    assert api.delete(f"/v1/models/{ids[2]}").status_code == 404
    assert api.refusal(f"/v1/models/{ids[2]}/predict", x=X, status=404)["code"] == "model_not_found"


def test_an_alias_hands_a_url_to_a_new_model(make_api):
    api = make_api()
    old, new = api.fit(x=X, y=Y), api.fit(x=X, y=-Y)
    for model in (old, new):
        assert api.put("/v1/aliases/live", json={"id": model["id"]}).status_code == 200
        assert api.predict({"id": "live"}, x=X) == model["predictions"]
    assert api.get("/v1/aliases").json() == {"aliases": [{"name": "live", "id": new["id"]}]}
    assert api.delete(f"/v1/models/{new['id']}").status_code == 409
    assert api.put("/v1/aliases/live", json={"id": "0" * 24}).status_code == 404
    assert api.put(f"/v1/aliases/{old['id']}", json={"id": new["id"]}).status_code == 422
    assert api.delete("/v1/aliases/live").status_code == 204
    assert api.get("/v1/aliases/live").status_code == 404
    assert api.delete(f"/v1/models/{new['id']}").status_code == 204


def test_concurrent_requests_get_their_own_answers(api):
    def cycle(slope):
        model = api.fit(x=np.arange(3_000), y=slope * np.arange(3_000))
        return api.predict(model, x=[2])[0]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(cycle, range(40))) == pytest.approx(2 * np.arange(40))


def test_a_csv_answer_keeps_rows_aligned_and_names_as_text(api):
    model = api.fit(method="lwlr", data={"=1+1": X[:, 0], "y": Y}, target="y", missing="drop")
    url, headers = f"/v1/models/{model['id']}/predict", {"Accept": "text/csv"}
    body = {"data": {"=1+1": [3, None, 2]}}
    plain = pd.read_csv(io.StringIO(api.post(url, json=body, headers=headers).text))
    assert plain["prediction"].isna().tolist() == [False, True, False]
    answer = api.post(url, json=body | {"local_coefficients": True}, headers=headers)
    header, first, *_ = csv.reader(io.StringIO(answer.text))
    assert header == ["prediction", "(intercept)", "'=1+1", "flags"]
    assert float(first[0]) == pytest.approx(float(first[1]) + 3 * float(first[2]))


def test_a_local_fit_that_is_not_determined_names_its_rows(api):
    model = api.fit(method="lwlr", k=0.001, x=[0, 1, 2, 3], y=[0, 1, 4, 9])
    problem = api.refusal(f"/v1/models/{model['id']}/predict", x=[1, 1.2])
    assert problem["code"] == "singular_matrix"
    assert "row 2" in problem["detail"]
    answer = api.use("predict", model, x=[1, 1.2], unpredictable="null")
    assert (answer["predictions"], codes(answer)) == ([1, None], ["unpredictable"])


def test_what_an_update_cannot_know_is_null(api):
    data = {"a": X[:, 0], "kind": ["p", "q"] * 30, "y": Y}
    updated = api.use("update", api.fit(data=data, target="y", covariance="hc3"), data=data)
    assert updated["inference"]["std_errors"] == [None] * 3


def test_an_update_keeps_the_weights_column_and_the_inference(api):
    frame = FRAME.assign(w=np.linspace(1, 3, 60))
    first, second, whole = (f.to_csv(index=False).encode() for f in (frame[:40], frame[40:], frame))
    updated = api.use("update", api.fit(first, target="y", weights="w"), second)
    wanted = api.fit(whole, target="y", weights="w")["inference"]
    for key in ("estimates", "std_errors", "aic", "f_statistic"):
        assert_allclose(updated["inference"][key], wanted[key], rtol=1e-10)
