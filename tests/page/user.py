"""What a person does on the page, by the words that they see there."""

import itertools
from pathlib import Path

from playwright.sync_api import expect

from tests.servers import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
HOUSES, NEW_HOUSES, POWER = (EXAMPLES / f"{n}.csv" for n in ("houses", "new-houses", "power"))
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 700}
_VISITS = itertools.count()


class User:
    def __init__(self, page, url, folder, downloads):
        self.page, self.url, self.folder, self._downloads = page, url, folder, downloads

    def visit(self, address=""):
        """With a new query, so that the page is loaded afresh."""
        self.page.goto(f"{self.url}?{next(_VISITS)}#{address}".removesuffix("#"))

    def follow(self, address):
        """As by a link or the address bar, which does not load the page again."""
        self.page.evaluate("address => { location.hash = address }", address)

    def back(self):
        self.page.evaluate("history.back()")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).press("Enter")

    def field(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true")

    def unfold(self, words):
        self.page.locator("summary:visible", has_text=words).evaluate(
            "s => s.parentElement.open = true"
        )

    def enter(self, label, text):
        field = self.field(label)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(label=text)
        else:
            field.fill(text)

    def set_options(self, options):
        self.unfold("Expert options")
        for label, text in options.items():
            self.enter(label, text)

    def file(self, name, text):
        (path := self.folder / name).write_text(text, encoding="utf-8")
        return path

    def choose(self, file, label="Choose a file"):
        self.page.get_by_label(label).set_input_files(file)

    def start_reading(self, file):
        self.visit()
        self.choose(file)

    def start(self, file=HOUSES):
        self.start_reading(file)
        expect(self.field("Column to predict")).to_be_visible()

    def fit(self):
        self.press("Fit a model")
        return self.model_id()

    def model_id(self):
        return self.page.locator("#model").get_attribute("data-id")

    def open(self, model):
        self.visit(model["id"])
        assert self.model_id() == model["id"]

    def predict(self, cells):
        for label, text in cells.items():
            self.enter(label, text)
        self.press("Predict")
        return number(self.page.locator("#predicted").inner_text())

    def download(self, button):
        if self.page.context.browser.browser_type.name == "chromium":
            with self.page.expect_download() as download:
                self.press(button)
            download.value.save_as(path := self.folder / download.value.suggested_filename)
            return path
        # Playwright does not hear of Firefox's downloads, but they arrive in the folder.
        self.press(button)
        (path,) = eventually(self._finished_downloads)
        return path.rename(self.folder / path.name)

    def _finished_downloads(self):
        """The file is empty until its .part is renamed over it."""
        files = list(self._downloads.iterdir())
        return all(file.suffix != ".part" and file.stat().st_size for file in files) and files

    def sees(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def sees_problem(self, text, beside=None):
        expect(self.page.get_by_role("alert")).to_contain_text(text)
        if beside:
            field = self.field(beside)
            expect(field).to_have_attribute("aria-invalid", "true")
            expect(field).to_be_focused()
            gap = self.page.get_by_role("alert").bounding_box()["y"] - field.bounding_box()["y"]
            assert 0 < gap < 150

    def settle(self):
        """Until nothing is under way, and each plot that is not folded away is drawn."""
        self.page.wait_for_function(
            """() => !document.querySelector(".working") && [...document.images].every(
                (image) => image.naturalWidth || image.closest("details:not([open])"))"""
        )


def number(text):
    return float(text.replace(",", "").removesuffix("%")) / (100 if "%" in text else 1)
