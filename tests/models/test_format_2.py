"""Models stored in format 2. Every later version must open them whole; never write them anew."""

import json
from pathlib import Path

import pytest

from tests.driver import codes

FOLDER = Path(__file__).with_name("format-2")
ANSWERS, EXPORTS, ROWS = (
    json.loads((FOLDER / f"{name}.json").read_text()) for name in ("answers", "exports", "rows")
)


def assert_whole(api, model, name):
    known = ANSWERS[name]
    assert api.read(model) == EXPORTS[name]["report"] | {"id": model["id"]}
    found = api.use("predict", model, data=ROWS["new"], interval=0.8, explain=True)
    for key, values in known["prediction"].items():
        assert found[key] == pytest.approx(values, rel=1e-11)
    for feature, values in known["contributions"].items():
        assert found["contributions"][feature] == pytest.approx(values, rel=1e-9, abs=1e-9)
    if known["updated"]:
        updated = api.use("update", model, data=ROWS["more"])
        # The release only approximated how an update moves the correction under a transform.
        is_corrected = any("transformed" in code for code in codes(EXPORTS[name]["report"]))
        rel = 3e-4 if is_corrected else 1e-7
        # It also went on from its forecast of a trend, and kept its pairs to the earlier dates.
        rel = 1e-2 if name == "additive-dates" else rel
        assert api.predict(updated, data=ROWS["new"]) == pytest.approx(known["updated"], rel=rel)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_imported(api, name):
    assert_whole(api, api.post("/v1/models/import", json=EXPORTS[name]).json(), name)


@pytest.mark.parametrize("name", ["ridge", "additive"])
def test_the_store_opens_with_its_aliases(stored, name):
    assert_whole(stored, stored.get(f"/v1/aliases/{name}").json(), name)
    assert stored.get(f"/v1/models/{name}/plots/fit.svg").is_success
