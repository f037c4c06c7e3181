"""Small inputs of kinds that other regression tools get wrong."""

import json
from pathlib import Path

import pytest

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(api, case):
    answer = api.post("/v1/models", json=case["fit"])
    if "predict" in case:
        answer = api.post(f"/v1/models/{answer.json()['id']}/predict", json=case["predict"])
    assert answer.is_success or "status" in case["expect"], answer.text
    tolerance = case.get("tolerance", 1e-8)
    for path, wanted in case["expect"].items():
        found = answer.json() | {"status": answer.status_code}
        for step in path.split("."):
            found = found[int(step) if step.isdigit() else step]
        if path in ("code", "columns") or wanted is None:
            assert found == wanted
        else:
            assert found == pytest.approx(wanted, rel=tolerance, abs=tolerance), path
