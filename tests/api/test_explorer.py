"""/docs in a real browser: what it shows first, and that what it fills in runs."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


def execute(page, operation):
    with page.expect_response(lambda answer: answer.request.resource_type == "fetch") as waiting:
        operation.get_by_role("button", name="Execute").click()
    return waiting.value


def test_the_example_comes_first_and_everything_prefilled_runs(serve):
    server = serve()
    paths = server.api.get("/openapi.json").json()["paths"].values()
    prefilled = [
        operation["operationId"]
        for path in paths
        for operation in path.values()
        if all("example" in p for p in operation.get("parameters", []) if p.get("required"))
    ]
    assert {"import_model", "predict", "update_model", "set_alias", "infer"} < set(prefilled)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        page.goto(f"{server.url}/docs")
        for name in sorted(prefilled, key=lambda name: name != "fit_model"):
            operation = page.locator(f'.opblock[id$="-{name}"]').first
            operation.locator(".opblock-summary-control").click()
            expect(operation.get_by_role("button", name="Execute")).to_be_visible(timeout=30_000)
            answer = execute(page, operation)
            assert answer.ok, (name, answer.text())
            if name != "fit_model":
                operation.locator(".opblock-summary-control").click()

        fit = page.locator('.opblock[id$="-fit_model"]')
        method = fit.locator('tr[data-param-name="method"] select')
        assert fit.locator("textarea").bounding_box()["y"] < method.bounding_box()["y"]
        fit.locator(".examples-select select").first.select_option("local regression")
        expect(fit.locator("textarea")).to_contain_text("lwlr")
        method.select_option("lasso")
        assert execute(page, fit).json()["method"] == "lasso"
