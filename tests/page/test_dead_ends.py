"""Each refusal has a way on, and each thing that the service does can be reached."""

from uuid import uuid4

import numpy as np
import onnx
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.page.user import HOUSES, PHONE, POWER

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 40).round(1)
Y = (2 * X + RNG.normal(size=40)).round(1)
OLS = {"Method": "Least squares (ols)"}


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def test_a_footer_and_a_total_row_have_buttons(user, server):
    rows = csv(shop=np.resize(["a", "b"], 40), x=X, y=Y)
    user.start_reading(
        user.file("report.csv", f"{rows}Total,{X.sum():.1f},{Y.sum():.1f}\nSource: us\n")
    )
    user.press("Leave out row 42")
    user.set_options(OLS)
    user.press("Fit a model")
    user.press("Leave out rows 41, 42")
    assert server.api.read({"id": user.model_id()})["n_rows"] == 40


def test_sheets_and_dates_have_buttons_and_a_postcode_is_a_category(user):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Sales")):
        sheet.append(["packed", "either", "place", "y"])
        for i in range(24):
            sheet.append(
                [20230101 + i, f"{1 + i % 12:02}/0{1 + i % 5}/2024", ["01067", "80331"][i % 2], i]
            )
    book.save(path := user.folder / "two.xlsx")
    user.start_reading(path)
    user.press("Read the sheet “Sales”")
    expect(user.field("place")).to_have_value("categorical")
    user.press("Day first")
    expect(user.field("either")).to_have_value("dates")
    user.press("Read as dates")
    expect(user.field("packed")).to_have_value("dates")
    user.set_options({"Method": "Ridge"})
    user.fit()
    expect(user.field("packed")).to_have_value("2023-01-24")


def test_fields_take_cells_as_the_file_had_them(user, server):
    columns = {"share": [f"{n}%" for n in range(10, 50)], "pay": [f"{n}K" for n in 10 * X]}
    columns |= {"lap": [f"{3 + n % 3}:{n * 7 % 60:02}" for n in range(40)]}
    model = server.api.fit(csv(**columns, y=Y + 20).encode())
    user.open(model)
    expect(user.field("share")).to_have_value("29%")
    user.sees("10% to 49%")
    (expected,) = server.api.predict(model, data=[{"share": 0.15, "pay": 52_000, "lap": "4:30"}])
    assert user.predict({"share": "15", "pay": "52K", "lap": "4:30"}) == pytest.approx(
        expected, abs=0.01
    )
    user.sees("lap = 4:30")


def test_a_typed_row_is_offered_no_fix_that_is_meant_for_a_file(user, server):
    user.open(server.api.fit(csv(x=X, y=Y).encode(), formula="y ~ log(x)"))
    user.enter("x", "-1")
    user.press("Predict")
    user.sees_problem("log needs a value above 0", beside="x")
    expect(user.page.get_by_role("alert").get_by_role("button")).to_have_count(0)


def test_leaving_a_column_out_ends_its_error_which_is_in_sight(user, server):
    user.page.set_viewport_size(PHONE)
    others = {f"x{place}": RNG.normal(size=40) for place in range(15)}
    user.start(user.file("slip.csv", csv(**others, depth=[*X[:7], "unknown", *X[8:]], y=Y)))
    user.set_options(OLS)
    user.press("Fit a model")
    expect(user.page.get_by_role("alert")).to_be_in_viewport()
    user.press("Leave out depth")
    assert server.api.read({"id": user.model_id()})["features"] == [*others]


def test_the_button_stays_put_and_progress_is_in_sight(user, gate):
    user.page.set_viewport_size(PHONE)
    user.start(POWER)
    user.set_options({"What to do": "Draw bias and variance"})
    expect(user.field("Method")).to_have_value("lwlr")
    user.set_options({"What to do": "Fit a model", "Method": "Ridge"})
    user.settle()
    top = "document.querySelector('#run').getBoundingClientRect().top + scrollY"
    before, reading = user.page.evaluate(top), gate.hold("/ui/columns")
    user.enter("Most values in a category", "9")
    user.field("Random seed").press("Enter")
    reading.arrived()
    expect(user.button("Cancel")).to_be_in_viewport()
    assert user.page.evaluate(top) == pytest.approx(before, abs=0.001)  # Firefox's float32
    reading.release()
    user.model_id()


def test_a_long_fit_shows_its_stage_and_a_late_error_its_fixes(user, server, gate):
    gate.prefers = "respond-async"  # so that even a quick fit is a job
    user.start(user.file("slip.csv", csv(x=[*X[:7], "unknown", *X[8:]], y=Y)))
    user.set_options(OLS)
    user.press("Fit a model")
    user.press("Treat “unknown” as empty")
    assert server.api.read({"id": user.model_id()})["rows_dropped"] == 1

    user.start(HOUSES)
    user.press("Fit a model")
    expect(user.page.locator("#run-feedback progress[value]")).to_be_visible()
    expect(user.page.locator("#run-feedback span")).not_to_have_text("Fitting…")
    user.model_id()


def test_counts_signs_tests_downloads_and_the_search(user):
    years = RNG.uniform(0.5, 2, 40).round(2)
    user.start(user.file("claims.csv", csv(age=X, years=years, claims=RNG.poisson(years * X))))
    user.set_options(OLS | {"Kind of target": "Counts (Poisson)", "Counted per": "years"})
    word = uuid4().hex  # the server is shared with the other browser
    user.enter("Description", f"<b>For the board {word}</b>")
    user.fit()
    user.sees("in proportion to years")
    user.unfold("Tests of whole terms")
    expect(user.page.get_by_role("region", name="Tests of whole terms")).to_contain_text("age")
    assert user.download("Download the SQL").name == "claims-model-postgres.sql"
    inputs = onnx.load(user.download("Download as ONNX")).graph.input
    assert {own.name for own in inputs} == {"age", "years"}

    user.follow("")
    user.set_options({"Only rises with": "age", "Description": "Signed"})
    user.fit()
    user.sees("The prediction only rises with age")
    user.visit("/models")
    user.enter("Search the models", f"the BOARD {word}")
    user.press("Search")
    expect(user.page.locator(".models li")).to_have_count(1)
    user.sees(f"of claims.csv\n<b>For the board {word}</b>")
