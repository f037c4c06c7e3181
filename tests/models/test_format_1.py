"""Models stored in format 1. Every later version must open them whole; never write them anew."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("format-1")
KNOWN = json.loads((FOLDER / "predictions.json").read_text())


def assert_whole(api, model, method):
    stored = json.loads((FOLDER / f"{method}.json").read_text())["report"]
    assert api.read(model) == stored | {"id": model["id"]}
    answer = api.use("predict", model, data=KNOWN["rows"], interval=0.8)
    for name, values in KNOWN["answers"][method].items():
        assert answer[name] == pytest.approx(values, rel=1e-9)
    assert api.get(f"/v1/models/{model['id']}/plots/fit.svg").is_success
    more = [row | {"price": 300} for row in KNOWN["rows"]]
    assert api.use("update", model, data=more)["n_rows"] == stored["n_rows"] + 2


@pytest.mark.parametrize("method", KNOWN["answers"])
def test_an_export_is_imported(api, method):
    model = api.post("/v1/models/import", content=(FOLDER / f"{method}.json").read_bytes()).json()
    assert_whole(api, model, method)


def test_a_sqlite_store_is_opened(make_api, tmp_path):
    with closing(sqlite3.connect(tmp_path / "models.db")) as connection:
        connection.executescript((FOLDER / "store.sql").read_text())
    api = make_api(store=str(tmp_path / "models.db"))
    (listed,) = api.get("/v1/models").json()["models"]
    assert api.get("/v1/aliases/live").json()["id"] == listed["id"]
    assert_whole(api, listed, "ridge")
