"""Files as people saved them, against statsmodels."""

import json

import pytest

from tests.shared import DATA, needs_shared_data

pytestmark = needs_shared_data

WILD = DATA / "wild"
EXPECTED = json.loads((WILD / "expected.json").read_text()) if WILD.is_dir() else {}
LEFT_OUT = {
    "winequality-red-decimal-comma.csv": ["Id"],
    "Auto.csv": ["name"],
    "penguins_raw.csv": ["Region", "Stage", "Individual ID", "Date Egg", "Comments"],
    "Advertising.csv": ["x0"],
    "SeoulBikeData.csv": ["Date"],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_wild_file_gives_its_expected_fits(api, name):
    for wanted in EXPECTED[name]["fits"]:
        model = api.fit((WILD / name).read_bytes(), **wanted["options"])
        found = dict(zip(model["terms"], model["coefficients"], strict=True))
        assert found == pytest.approx(wanted["coefficients"], rel=1e-8)
        assert model["intercept"] == pytest.approx(wanted["intercept"], rel=1e-8)
        assert model["metrics"]["rss"] == pytest.approx(wanted["rss"], rel=1e-8)
        assert model["n_rows"] == wanted["n_rows"]


@pytest.mark.parametrize("name", EXPECTED)
def test_only_a_target_is_needed(api, name):
    file, target = (WILD / name).read_bytes(), EXPECTED[name]["fits"][0]["options"]["target"]
    if name.endswith(".xlsx"):
        problem = api.refusal("/v1/models", file, target=target)
        assert (problem["code"], problem["columns"]) == ("singular_matrix", ["X2", "X3", "X4"])
        assert "singular=drop" in problem["detail"]
        return
    model = api.fit(file, target=target)
    notes = [note["message"] for note in model["notes"] if note["code"] == "column_left_out"]
    assert len(notes) == len(LEFT_OUT.get(name, []))
    assert all(repr(column) in " ".join(notes) for column in LEFT_OUT.get(name, []))
    assert model["metrics"]["r2"] > 0.3
    assert api.predict(model, file) == pytest.approx(model["predictions"])
