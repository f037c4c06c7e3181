"""Small inputs of kinds that regression tools get wrong, and files as other programs save them."""

import gzip
import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = [
    case
    for name in ("cases.json", "faults.json", "faults-2.json")
    for case in json.loads((HERE / name).read_bytes())
]
WRITTEN = json.loads((HERE / "writers" / "expected.json").read_bytes())


def is_rightly_refused(answer, case):
    may_be = "or_refused" in case and answer.status_code == 422
    return may_be and case["or_refused"] in answer.json()["detail"]


def answer_to(api, case):
    if "fit" in case:
        answer = api.post("/v1/models", json=case["fit"])
    else:
        content = case["file"].encode(case.get("charset", "utf-8"))
        content = {None: bytes, "gzip": gzip.compress}[case.get("pack")](content)
        headers = {"Content-Type": case.get("content_type", "text/csv")}
        answer = api.post("/v1/models", content=content, params=case["options"], headers=headers)
    if "predict" in case and not is_rightly_refused(answer, case):
        assert answer.is_success, answer.text
        answer = api.post(f"/v1/models/{answer.json()['id']}/predict", json=case["predict"])
    return answer


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(api, case):
    answer = answer_to(api, case)
    if is_rightly_refused(answer, case):
        return
    assert answer.is_success or "status" in case["expect"], answer.text
    body = answer.json() | {"status": answer.status_code}
    tolerance = case.get("tolerance", 1e-8)
    for path, wanted in case["expect"].items():
        if path == "says":
            told = [body.get("detail", ""), *(note["message"] for note in body.get("notes", ()))]
            assert wanted in " ".join(told)
            continue
        if path == "note":
            assert wanted in [note["code"] for note in body["notes"]]
            continue
        found = body
        for step in path.split("."):
            found = found[int(step) if step.isdigit() else step]
        if path in ("code", "columns", "features", "notes", "terms") or wanted is None:
            assert found == wanted
        else:
            assert found == pytest.approx(wanted, rel=tolerance, abs=tolerance), path


@pytest.mark.parametrize("name", WRITTEN)
def test_a_file_from_another_program(api, name):
    file, expected = (HERE / "writers" / name).read_bytes(), WRITTEN[name]
    if "refused" in expected:
        assert expected["refused"] in api.refusal("/v1/models", file)["detail"]
    for fit in expected["fits"]:
        model = api.fit(file, **fit["options"])
        assert model["n_rows"] == fit["n_rows"]
        coefficients = dict(zip(model["terms"], model["coefficients"], strict=True))
        assert coefficients == pytest.approx(fit["coefficients"], abs=1e-8)
        assert model["metrics"]["rss"] == pytest.approx(fit["rss"], rel=1e-8)
