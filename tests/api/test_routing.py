"""Which route a request reaches, and what it is told where there is none."""

import re

import pytest


@pytest.mark.parametrize("path", ["/v1/models", "/v1/models/a/predict", "/v2/models/a/infer"])
def test_fits_and_predictions_skip_the_framework(api, monkeypatch, path):
    monkeypatch.delattr("fastapi.FastAPI.__call__")
    monkeypatch.delattr("starlette.applications.Starlette.__call__")
    assert api.post(path, json={}).status_code in (404, 422)


def test_a_405_names_every_method_of_its_path(api):
    for template, operations in api.get("/openapi.json").json()["paths"].items():
        answer = api.patch(re.sub(r"{\w+}", "a", template))
        allowed = set(answer.headers["allow"].lower().split(", "))
        assert (answer.status_code, allowed) == (405, set(operations)), template
    assert api.get("/v1/models/import").status_code == 405
    assert api.post("/docs/static/explorer.js").headers["allow"] == "GET, HEAD"
