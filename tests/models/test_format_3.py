"""Models stored in format 3. Every later version must open them whole; never write them anew."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("format-3")
ANSWERS, EXPORTS, ROWS = (
    json.loads((FOLDER / f"{name}.json").read_text()) for name in ("answers", "exports", "rows")
)


def assert_whole(api, model, name):
    known = ANSWERS[name]
    # A kernel is solved in float32, whose rounding depends on the processor.
    rel, of_update = (1e-5, 1e-3) if name in ("kernel", "blend") else (1e-9, 1e-6)
    assert api.read(model) == EXPORTS[name]["report"] | {"id": model["id"]}
    found = api.use("predict", model, data=ROWS["new"], interval=0.8, explain=True)
    for key, values in known["prediction"].items():
        assert found[key] == pytest.approx(values, rel=rel)
    for feature, values in known["contributions"].items():
        assert found["contributions"][feature] == pytest.approx(values, rel=rel, abs=rel)
    if known["updated"]:
        updated = api.predict(api.use("update", model, data=ROWS["more"]), data=ROWS["new"])
        assert updated == pytest.approx(known["updated"], rel=of_update)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_imported(api, name):
    assert_whole(api, api.post("/v1/models/import", json=EXPORTS[name]).json(), name)


@pytest.mark.parametrize("name", ["ridge", "additive"])
def test_the_store_opens_with_its_aliases_and_their_history(stored, name):
    alias = stored.get(f"/v1/aliases/{name}").json()
    assert [move["id"] for move in alias["history"]] == [alias["id"]]
    assert_whole(stored, alias, name)
