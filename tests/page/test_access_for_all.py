"""Every view by axe's rules, at phone width, by keyboard, and with HTML in the data."""

import csv

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.page.user import PHONE, POWER

HOSTILE = "<img src=x onerror=alert(1)>'\"$(id)&价"


def check(user):
    user.settle()
    page = user.page
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    violations = Axe().run(page).response["violations"]
    assert not [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] != "minor"]
    assert page.locator("img[src=x]").count() == 0


def unfold_all(user):
    user.page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")


def test_html_in_names_and_cells_stays_text_on_a_phone(user):
    name, level, target = (f"{role} {HOSTILE}" for role in ("name", "level", "target"))
    lines = [[name, "kind", target], *([x, [level, "b"][x % 2], x * x % 17] for x in range(40))]
    file = user.folder / "<img src=x>.csv"
    with file.open("w", encoding="utf-8") as opened:
        csv.writer(opened).writerows(lines)
    user.page.set_viewport_size(PHONE)
    user.start(file)
    user.set_options({"Method": "Curves (additive)", "Row weights": target})
    user.press("Fit a model")
    user.sees_problem("<img src=x")
    unfold_all(user)
    check(user)

    user.enter("Row weights", "None")
    user.fit()
    user.sees(f"Predicting {target}", "h1:visible")
    user.sees(file.name)
    user.predict({name: "3", "kind": level})
    user.choose(file, "Choose new rows")
    user.sees("<img src=x", "#predictions tbody")
    unfold_all(user)
    check(user)
    # A plot that was drawn for a wide screen would shrink until its text was too small to read.
    scales = user.page.locator(".plot").evaluate_all(
        "all => all.map(i => i.width / i.naturalWidth)"
    )
    assert min(scales) > 0.75


def test_the_studies_on_a_phone(user):
    user.page.set_viewport_size(PHONE)
    user.start(POWER)
    for options, button in [
        ({"What to do": "Compare the methods", "Rounds of testing": "2"}, "Compare methods"),
        ({"What to do": "Draw bias and variance", "Method": "Ridge"}, "Draw bias and variance"),
        ({"What to do": "Show local lines at three widths"}, "Show three widths"),
    ]:
        user.set_options(options)
        user.press(button)
        user.sees("Change the set-up")
        check(user)
        user.back()


def test_from_a_file_to_a_prediction_by_keyboard_alone(user):
    page = user.page

    def tab_to(locator):
        for _ in range(25):
            if locator.evaluate("one => one === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError("out of reach")

    user.visit()
    tab_to(page.get_by_label("Choose a file"))
    tab_to(user.button("Use an example"))
    page.keyboard.press("Enter")
    expect(user.field("Column to predict")).to_be_focused()
    tab_to(user.button("Fit a model"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Predicting rentals")).to_be_focused()
    tab_to(user.button("Make predictions"))
    page.keyboard.press("Enter")
    tab_to(user.field("humidity"))
    page.keyboard.type("55\n")
    user.sees("humidity = 55")
    tab_to(user.button("Delete this model"))
    check(user)
