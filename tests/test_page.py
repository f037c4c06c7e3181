"""The page, in a real browser."""

import shlex
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
HOSTILE = "<img src=x onerror=alert(1)>'$(id)&价"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        faults = []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("dialog", lambda d: d.accept() if d.type == "confirm" else faults.append(d))
        opened.on("request", lambda r: "127.0.0.1" in r.url or faults.append(r.url))
        opened.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield opened
        assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def expect_images(page, count):
    expect(page.locator("#result img[src]")).to_have_count(count)
    page.locator("#result img").evaluate_all("images => Promise.all(images.map(i => i.decode()))")


def test_from_upload_to_prediction_with_a_key_and_a_hostile_name(page, serve, tmp_path):
    rows = [f"{x},{'ab'[x % 2]},{3 * x + 10 * (x % 2) + np.sin(x) / 1e4}" for x in range(40)]
    (file := tmp_path / "it's; mine.csv").write_text("\n".join([f"{HOSTILE},kind,y", *rows]))
    server = serve(api_key="key")
    page.goto(server.url)
    for key in ("wrong", "key"):
        page.get_by_label("API key").fill(key)
        press(page, "Use key")
    page.locator("#file").set_input_files(file)
    expect(page.locator("#columns tbody th")).to_have_text([HOSTILE, "kind", "y"])

    page.get_by_label("Method", exact=True).select_option("ridge")
    page.get_by_text("Options", exact=True).click()
    page.locator("#ridge-lambda").fill("-1")
    press(page, "Fit")
    expect(page.get_by_role("alert")).to_contain_text("greater than or equal to 0")
    page.locator("#ridge-lambda").fill("1e-9, 5")
    press(page, "Fit")
    expect_images(page, 5)
    page.locator("#predict").get_by_label(HOSTILE).fill("100")
    page.locator("#predict").get_by_label("kind").select_option("b")
    press(page, "Predict")
    expect(page.locator("output")).to_contain_text("y: 310, 95% interval")

    curl = page.locator("pre").inner_text().replace("$LEASTWISE_API_KEY", "key")
    assert '"lambda":1e-9' in subprocess.check_output(
        [*shlex.split(curl), "-s"], cwd=tmp_path, text=True
    )
    page.reload()
    expect(page.locator("#models tbody tr")).to_have_count(2)
    press(page, "Delete this model")
    expect(page.locator("#models tbody tr")).to_have_count(1)


def test_the_example_and_the_studies_on_a_narrow_screen(page, serve):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve().url)
    press(page, "Use the example")
    press(page, "Compare methods")
    expect(page.locator("#result tbody th").first).to_have_text("lwlr")
    for name, images in [("Bias and variance", 1), ("Fit", 3), ("Local fit at three widths", 3)]:
        with page.expect_response(lambda response: response.request.method == "POST"):
            press(page, name)
        expect_images(page, images)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("figcaption")).to_have_count(3)
