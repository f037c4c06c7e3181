"""A store and exports written by version 0.1.0, with its own answers. Never write them anew."""

import json
from pathlib import Path

import pytest

from leastwise.engine.linear.ridge import Ridge
from leastwise.engine.methods import METHODS
from tests.driver import linear_data

FOLDER = Path(__file__).with_name("release-0.1.0")
ANSWERS, EXPORTS, ROWS = (
    json.loads((FOLDER / f"{name}.json").read_text()) for name in ("answers", "exports", "rows")
)


def assert_same_answers(api, model, name):
    report, known = EXPORTS[name]["report"], ANSWERS[name]
    if name == "ridge-gaps":  # the default that it was fitted under has changed
        report = report | {"params": report["params"] | {"missing": "drop"}}
    assert api.read(model) == report | {"id": model["id"]}
    level = {"interval": 0.8} if "lower" in known["prediction"] else {}
    found = api.use("predict", model, data=ROWS["new"], **level)
    for key in known["prediction"].keys() - {"notes"}:
        assert found[key] == pytest.approx(known["prediction"][key], rel=1e-12)
    assert known["path"] is None or api.read(model, "path") == known["path"]
    updated = api.use("update", model, data=ROWS["more"])
    assert api.predict(updated, data=ROWS["new"]) == pytest.approx(known["updated"], rel=1e-11)


@pytest.mark.parametrize("name", ANSWERS)
def test_the_store_opens_whole(stored, name):
    model = stored.get(f"/v1/aliases/{name}").json()
    assert_same_answers(stored, model, name)
    for plot in ANSWERS[name]["plots"] if name in ("ols", "lar", "lwlr-curve") else ():
        assert stored.get(f"/v1/models/{name}/plots/{plot}.svg").is_success


@pytest.mark.parametrize("name", ANSWERS)
def test_an_export_is_imported_and_survives_todays_format(api, name):
    first = api.post("/v1/models/import", json=EXPORTS[name]).json()
    exported = api.read(first, "export")
    assert exported["format"] == 3
    assert_same_answers(api, api.post("/v1/models/import", json=exported).json(), name)


@pytest.mark.parametrize("name", [name for name in ANSWERS if "updated" not in name])
def test_params_sent_back_give_the_same_model(stored, name):
    old = stored.read({"id": name})
    rows = ROWS["gappy" if "gaps" in name else "train"]
    again = stored.fit(method=old["method"], data=rows, **old["params"])
    wanted = ANSWERS[name]["prediction"]["predictions"]
    assert stored.predict(again, data=ROWS["new"]) == pytest.approx(wanted, rel=1e-10)


def test_a_new_option_leaves_old_models_alone(api, monkeypatch):
    class Later(Ridge):
        damping: float = 0.0

    x, y = linear_data()
    model = api.fit(method="ridge", x=x, y=y)
    exported = api.read(model, "export")
    monkeypatch.setitem(METHODS, "ridge", Later)
    copy = api.post("/v1/models/import", json=exported).json()
    assert api.read(copy, "export")["method"]["damping"] == 0
    assert api.read(copy) == api.read(model) | {"id": copy["id"]}
    assert api.predict(copy, x=x) == model["predictions"]
    assert_same_answers(api, api.post("/v1/models/import", json=EXPORTS["ridge"]).json(), "ridge")
