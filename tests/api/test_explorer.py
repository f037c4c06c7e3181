"""/docs in a real browser: what it shows first, and that what it fills in runs."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_everything_prefilled_runs_after_the_first_example(make_api):
    api, ran = make_api(), set()
    for path, operations in api.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            required = [p for p in operation.get("parameters", []) if p.get("required")]
            if not all("example" in parameter for parameter in required):
                continue
            url, body = path.format(**{p["name"]: p["example"] for p in required}), None
            if content := operation.get("requestBody", {}).get("content"):
                body = next(iter(content["application/json"]["examples"].values()))["value"]
            answer = api.request(method, url, json=body)
            assert answer.is_success, (method, url, answer.text)
            ran.add(operation["operationId"])
    assert {"fit_model", "import_model", "predict", "read_plot", "set_alias", "infer"} < ran


def execute(page, operation):
    with page.expect_response(lambda answer: answer.request.method == "POST") as waiting:
        operation.get_by_role("button", name="Execute").click()
    return waiting.value


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_the_example_comes_first_and_takes_another_method(serve):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.goto(f"{serve().url}/docs")
        for name in ("import_model", "fit_model"):
            operation = page.locator(f'.opblock[id$="-{name}"]')
            operation.locator(".opblock-summary-control").click()
            assert execute(page, operation).status == 201

        expect(operation.locator("tbody h3").first).to_have_text("Common options")
        first = operation.locator("tr[data-param-in=query]").first
        expect(first).to_have_attribute("data-param-name", "target")

        example = operation.locator("textarea")
        method = operation.locator('tr[data-param-name="method"] select')
        assert example.bounding_box()["y"] < method.bounding_box()["y"]
        operation.locator(".examples-select select").first.select_option("local regression")
        expect(example).to_contain_text("lwlr")
        method.select_option("lasso")
        assert execute(page, operation).json()["method"] == "lasso"
