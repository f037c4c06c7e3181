import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from leastwise import Client, ServiceError
from leastwise.client.payload import payload
from leastwise.engine.methods import METHODS
from tests.driver import as_csv, linear_data
from tests.servers import Server, free_port

X, Y = linear_data(900)
FRAME = pd.DataFrame(X, columns=["x0", "x1", "x2", "x3"]).assign(y=Y)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("client"), store="memory", api_key="key") as server,
        Client(server.url, api_key="key") as connected,
    ):
        yield connected


def test_every_kind_of_data_gives_the_same_model(client, tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(as_csv(X, Y))
    wanted = client.fit(X.tolist(), Y.tolist())
    tables = [
        FRAME,
        pl.from_pandas(FRAME),
        pa.table(FRAME),
        FRAME.to_dict("records"),
        path,
        str(path),
    ]
    models = [client.fit(table, target="y") for table in [*tables, dict(FRAME.items())]]
    models += [
        client.fit(X, Y),
        client.fit(np.asfortranarray(X), FRAME.y),
        client.fit(FRAME.iloc[:, :4], Y),
    ]
    for model in models:
        assert_allclose(model.coefficients, wanted.coefficients, rtol=1e-13)
    for rows in [*tables, X, X.tolist()]:
        assert_allclose(client.predict(wanted, rows).predictions, wanted.predictions, rtol=1e-13)


def test_large_arrays_go_in_binary_with_all_that_goes_with_them(client):
    options = {"weights": Y**2, "groups": list("abc" * 300), "feature_names": list("pqrs")}
    options |= {"method": "ridge", "lambda_": np.array([1.0, 10.0])}
    assert payload(X, options).media_type == "application/x-npz"
    binary, text = client.fit(X, Y, **options), client.fit(X.tolist(), Y, **options)
    assert (binary.terms, binary.params, binary.cv_mse) == (text.terms, text.params, text.cv_mse)


def test_pandas_columns_keep_their_meaning(client):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, *range(28)], "Int64"),
            "city": pd.Categorical(["Oslo", "Rome", None] * 10),
            "new": Y[:30] > 1,
            "day": pd.date_range("2024-01-01", periods=30, tz="UTC")[np.argsort(Y[:30])],
        }
    )
    model = client.fit(frame, pd.Series(X[:30, 0], name="price"), features=list(frame))
    assert (model.terms, model.rows_dropped) == (["count", "city=Rome", "new=true", "day"], 11)
    assert client.evaluate(model.id, frame, X[:30, 0]).metrics.rss == pytest.approx(
        model.metrics.rss
    )


def test_nothing_that_python_data_says_is_lost(client):
    coded = pd.DataFrame({"k": pd.Categorical([1, 2, 3] * 10), "y": [1, 9, 2] * 10})
    assert client.fit(coded, target="y").terms == ["k=2", "k=3"]
    assert client.fit(coded[["k"]], [None, *range(29)]).rows_dropped == 1
    days = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", None, "2024-01-03"]), "y": [1, 2, 5]})
    for table in (days.to_dict("records"), dict(days.items())):
        assert client.fit(table, target="y", features="day").coefficients == [2]
    for rows in (5, 900):
        with pytest.raises(ServiceError, match=r"x\[0\]"):
            client.fit(np.ma.masked_equal(X[:rows], X[0, 0]), Y[:rows])
    with pytest.raises(ValueError, match="another index"):
        client.fit(FRAME[["x0"]], FRAME.y[::-1])
    with pytest.raises(ValueError, match="empty"):
        client.fit(FRAME, target="y", features=[])


def test_a_very_long_list_of_options_goes_in_a_form(client):
    wide = pd.DataFrame(X.reshape(3, -1)).add_prefix("a long name " * 5)
    names = list(wide)[:1_100]
    assert client.fit(wide, Y[:3], method="ridge", lambda_=1, features=names).features == names


def test_the_other_calls(client):
    model = client.fit(X, Y, method="lasso")
    client.set_alias("live", model)
    assert client.path("live").values[client.path(model).chosen] == model.params["lambda"]
    assert client.plot(model, "cv", "png").startswith(b"\x89PNG")
    assert client.update(model, X, Y).n_rows == 1_800
    assert client.import_model(client.export_model(model)).coefficients == model.coefficients
    ranking = client.compare(X, Y, candidates=[{"method": "ridge", "lambda": 1e6}, "ols"])
    assert [result.method for result in ranking.results] == ["ols", "ridge"]
    assert client.bias_variance(X, Y, resamples=5).variance[0] > 0
    client.delete_alias("live")
    client.delete(model)
    assert model.id not in {listing.id for listing in client.models()}


def test_answers_as_data_frames(client):
    rows = FRAME.head(5).set_axis(list("abcde"))
    model = client.fit(FRAME, target="y")
    found = client.predict(model, rows, interval=0.9, explain=True, as_frame=True)
    assert list(found.index) == list("abcde")
    assert_allclose(found.prediction, model.predictions[:5])
    assert_allclose(
        found.filter(like="contribution:").sum(axis=1) + found.baseline, found.prediction
    )
    same = client.predict(model, pl.from_pandas(rows), as_frame=True)
    assert same["prediction"].to_list() == list(found.prediction)
    terms = client.coefficients(model.id).set_index("term")
    assert list(terms.coefficient) == [model.intercept, *model.coefficients]
    assert client.coefficients(client.fit(X, Y, method="ridge"), "polars").shape == (5, 3)


def test_long_ids_in_a_frame_stay_apart(client):
    frame = pd.DataFrame({"shop": [2**62, 2**62 + 1] * 5, "y": [1.0, 3.0] * 5})
    assert client.fit(frame, target="y", categorical="shop").terms == [f"shop={2**62 + 1}"]


def test_a_json_file_of_records_columns_lines_or_a_request(client, tmp_path):
    rows, path = FRAME.head(20), tmp_path / "rows.json"
    wanted = client.fit(rows, target="y").coefficients
    for content in (
        json.dumps(rows.to_dict("records"), indent=1),
        json.dumps(rows.to_dict("list")),
        "\n".join(map(json.dumps, rows.to_dict("records"))),
        json.dumps({"x": X[:20].tolist(), "y": Y[:20].tolist()}),
    ):
        path.write_text(content)
        assert_allclose(client.fit(path, target="y").coefficients, wanted)


def test_racing_updates_of_an_alias_all_count_and_a_repeated_fit_does_not(client):
    first, again = (client.fit(X, Y, alias="busy", idempotency_key="once") for _ in range(2))
    assert first == again
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: client.update("busy", X, Y, alias="busy"), range(4)))
    assert client.get("busy").n_rows == 5 * len(Y)


@pytest.mark.parametrize("method", [*METHODS, "auto"])
def test_params_sent_back_with_a_file_give_the_same_model(client, method):
    file = as_csv(X[:80], Y[:80])
    model = client.fit(file, method=method)
    again = client.fit(file, method=model.method, **model.params)
    assert_allclose(again.predictions, model.predictions, rtol=1e-8)


def test_errors_carry_the_code_and_the_detail(client):
    with pytest.raises(ServiceError, match="linearly dependent") as caught:
        client.fit(X[:, [0, 0, 1]], Y)
    assert (caught.value.status, caught.value.code) == (422, "singular_matrix")
    assert caught.value.columns == ["x0", "x1"]
    for rows in (3, 900):
        with pytest.raises(ServiceError, match=r"y\[0\]"):
            client.fit(X[:rows], Y[:rows] * np.nan)
    with pytest.raises(ValueError, match="target="):
        client.fit(FRAME)
    with pytest.raises(ServiceError, match="unreachable"):
        Client(f"127.0.0.1:{free_port()}").get("a")
