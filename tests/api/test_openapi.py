"""The OpenAPI document. `make openapi` runs this file to write it anew."""

import json
import re
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from leastwise.api import examples
from tests.driver import Api
from tests.servers import Server

COMMITTED = Path(__file__).parents[2] / "openapi" / "openapi.json"
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_committed_document_is_current(api):
    assert api.get("/openapi.json").json() == json.loads(COMMITTED.read_text()), "run make openapi"


def test_the_explorer_needs_no_other_host(api):
    links = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(links) >= 2
    assert all("//" not in link and api.get(f"/{link}").is_success for link in links)


def test_no_option_has_a_default_that_generators_would_take_for_required(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    options = [option for s in schemas.values() for option in s.get("properties", {}).values()]
    assert not [option for option in options if "default" in option]
    assert "required" not in schemas["OlsFitModelRequest"]
    assert "Default: `1`" in schemas["OlsFitModelRequest"]["properties"]["degree"]["description"]


def test_every_example_runs_and_its_answer_fits_the_schema(api):
    document = api.get("/openapi.json").json()
    schema, ran = schemathesis.openapi.from_dict(document), 0
    for fit in examples.FITS.values():
        model = api.fit(**fit)
        name = model["id"]
        for path, operations in document["paths"].items():
            content = operations.get("post", {}).get("requestBody", {}).get("content", {})
            url = path.format(id=name, name=name, kind="fit", format="svg")
            answers = [
                api.post(url, json=example["value"])
                for example in content.get("application/json", {}).get("examples", {}).values()
            ]
            if "text/csv" in content:
                file = content["text/csv"]["example"]
                answers.append(api.post(url, content=file, headers={"Content-Type": "text/csv"}))
            for answer in answers:
                lacks_errors = path.endswith("/test") and "inference" not in model
                assert answer.status_code == 422 if lacks_errors else answer.is_success, answer.text
                schema[path]["POST"].validate_response(answer)
                ran += 1
            if "get" in operations:
                schema[path]["GET"].validate_response(api.get(url))
    assert ran > 50


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("live"), store="memory", max_seconds=5) as server:
        yield server, server.api.fit(**next(iter(examples.FITS.values())))["id"]


def operations():
    return [found.ok() for found in schemathesis.openapi.from_path(COMMITTED).get_all_operations()]


@pytest.mark.parametrize("operation", operations(), ids=lambda operation: operation.label)
def test_schemathesis_finds_nothing(live, operation):
    server, model_id = live

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy())
    def check(case):
        if "/models/{" in operation.path and case.method != "DELETE":
            case.path_parameters["id" if "id" in case.path_parameters else "name"] = model_id
        case.call_and_validate(base_url=server.url, checks=CHECKS)

    check()


if __name__ == "__main__":
    with Api.embedded(store="memory") as embedded:
        COMMITTED.write_text(json.dumps(embedded.get("/openapi.json").json(), indent=1) + "\n")
