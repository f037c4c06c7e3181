"""Results that could mislead: each says what was fitted, in the units that the user has."""

import re
from datetime import date, datetime, time
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.page.user import EXAMPLES, HOUSES, PHONE, POWER, number

RNG = np.random.default_rng(0)
ROWS = pd.read_csv(HOUSES)


def labels_in(server, model, path):
    """The texts of a plot, as the page fetches it."""
    root = ElementTree.fromstring(server.api.get(f"/ui/models/{model['id']}/{path}").content)
    return [element.text for element in root.findall(".//{*}text")]


def test_a_line_has_effects_in_the_targets_units_and_says_what_0_is(user, houses):
    user.open(houses)
    user.sees("0 is the prediction for an average row")
    baseline = number(user.page.locator("#baseline").inner_text())
    assert baseline == pytest.approx(ROWS.price.mean(), abs=0.06)
    expect(user.page.locator("#effects figcaption").nth(1)).to_have_text("city")
    expect(user.page.locator("[data-plot$=coefficients]")).to_have_count(0)


def test_a_value_out_of_range_is_named_and_an_absurd_one_has_no_number(user, server):
    user.open(server.api.fit(HOUSES.read_bytes(), formula="log(price) ~ area + age + log(rooms)"))
    user.sees("Formula: log(price) ~ area + age + log(rooms)")
    assert float(user.field("rooms").input_value()) == pytest.approx(ROWS.rooms.mean(), abs=0.01)
    user.predict({"age": "-15"})
    user.sees("If the pattern goes on this far, in about 95 of 100")
    user.sees(f"age is outside what the model learned from, which was {ROWS.age.min()} to")
    user.enter("area", "100K")
    user.press("Predict")
    user.sees("no sensible prediction", "#prediction")
    user.sees("area is outside", "#prediction")
    assert "e+" not in user.page.locator("#prediction").inner_text()


def test_a_file_is_checked_on_its_readable_rows(user, houses):
    rows = ROWS.rename(columns={"price": "Price"}).astype({"Price": object})
    rows.loc[3, "Price"] = "Oslo"  # which stays a level of the other column
    user.open(houses)
    user.choose(user.file("same.csv", rows.to_csv(index=False)), "Choose new rows")
    user.sees("does about as well on these rows", "#checked")
    user.sees("119 rows (1 more could not be checked)", "#checked")
    dearer = ROWS.assign(price=2 * ROWS.price).to_csv(index=False)
    user.choose(user.file("dearer.csv", dearer), "Choose new rows")
    user.sees("does clearly worse", "#checked")


def test_downloads_keep_the_files_own_cells_and_mark(user, houses):
    cells = [117, "117", datetime(2024, 1, 31), "1850-03-01", time(4, 30), 0.15, True]
    book = openpyxl.Workbook()
    book.active.append([*"abcdefg", "area", "rooms", "age", "city"])
    book.active.append([*cells, 80, 3, 5, "Oslo"])
    formats = {"A2": "0000000", "C2": "dd.mm.yyyy", "F2": "0%"}
    for place, code in formats.items():
        book.active[place].number_format = code
    book.save(path := user.folder / "book.xlsx")
    user.open(houses)
    user.choose(path, "Choose new rows")
    sheet = openpyxl.load_workbook(user.download("Download for a spreadsheet")).active
    assert [cell.value for cell in sheet[2][:7]] == cells
    assert {place: sheet[place].number_format for place in formats} == formats
    assert "\n0000117,117,2024-01-31,1850-03-01," in user.download("Download as CSV").read_text()

    whole = f"built;area;rooms;age;city\n{date(1850, 3, 1)};80;3;5;Oslo\n2001-02-03;90;3;5;Oslo\n"
    user.choose(user.file("whole.csv", whole), "Choose new rows")
    user.sees("2 rows predicted")
    assert "." not in user.download("Download as CSV").read_text()
    sheet = openpyxl.load_workbook(user.download("Download for a spreadsheet")).active
    assert [sheet["A2"].value, sheet["A3"].value] == ["1850-03-01", datetime(2001, 2, 3)]


def test_a_width_that_is_kept_or_typed_in_is_the_fit_that_was_shown(user, server):
    user.start(POWER)
    user.set_options({"What to do": "Show local lines at three widths"})
    user.press("Show three widths")
    caption = user.page.locator("figcaption").nth(1)
    width, error = (caption.locator(tag).inner_text().split() for tag in ("strong", "small"))
    user.press(f"Keep width {width[1]} as a model")
    kept = server.api.read({"id": user.model_id()})
    user.follow("")
    user.set_options({"What to do": "Fit a model", "Method": "Local lines (lwlr)"})
    user.enter("Width (k)", width[1])
    assert server.api.read({"id": user.fit()})["metrics"] == kept["metrics"]
    user.sees(error[2], "#error")
    expect(user.page.locator("img[data-plot]").first).to_have_attribute("data-plot", "plots/fit")


def test_pooled_members_are_counted_and_each_member_has_its_effects(user, server):
    rows = ROWS.assign(city=["Narvik", *ROWS.city[1:]]).to_csv(index=False).encode()
    user.open(server.api.fit(rows, method="additive", by="city", exclude="rooms", pairs=0))
    user.sees("of its 4 values, 3 have a model of their own. The other 1 has too little data")
    user.sees("One model of all the rows serves 1 of 4", ".notes")
    user.sees("an average row if its city is Bergen")
    first = user.page.locator("#baseline").inner_text()
    user.enter("Effects for which city", "Oslo")
    expect(user.page.locator("#baseline")).not_to_have_text(first)
    user.settle()
    expect(user.page.locator("#effects img").first).to_have_attribute(
        "data-plot", "effects/0?member=Oslo"
    )


def test_all_that_was_left_out_is_named_and_a_grouped_number_is_one(user, server):
    rows = (f"{i},{i % 2},{i % 3},{i % 7},{i * i % 11}" for i in range(20))
    user.start(user.file("twice.csv", "\n".join(["q,q,z,x,y", *rows])))
    user.set_options({"Method": "Ridge", "Penalty (λ)": "1 000", "z": "Left out"})
    assert server.api.read({"id": user.fit()})["params"]["lambda"] == 1000
    user.sees("q, q (2), z", "#left-out")
    expect(user.page.locator(".summary")).not_to_contain_text("nothing had to be changed")


def test_a_map_is_called_a_correction_and_long_labels_differ(user, server):
    names = [
        f"Department of {word} studies, northern campus" for word in ("Asian", "Baltic", "Celtic")
    ]
    level, x = RNG.integers(3, size=90), RNG.normal(size=90)
    data = {
        "unit": np.take(names, level),
        "x": x,
        "y": 9 * level + x * level + RNG.normal(size=90) / 9,
    }
    user.open(model := server.api.fit(data=data, formula="y ~ x * unit"))
    user.sees("A correction, on top of the two columns' own effects")
    for rank in (0, 2):
        texts = labels_in(server, model, f"effects/{rank}")
        assert len({text for text in texts if text.startswith("Dep")}) == 3


def test_a_forecast_has_its_band_and_no_season_once_dates_are_off(user, server):
    days = pd.date_range("2018-01-01", periods=60, freq="MS")
    sales = 50 + np.arange(60) / 3 + 9 * np.sin(np.arange(60) * np.pi / 6) + RNG.normal(size=60)
    user.start(
        user.file("sales.csv", pd.DataFrame({"month": days, "sales": sales}).to_csv(index=False))
    )
    user.set_options(
        {"Method": "Curves (additive)", "Forecast along": "month", "Use dates and seasons": "No"}
    )
    model = server.api.read({"id": user.fit()})
    user.sees("A forecast along month")
    user.sees("Forecasting later dates, it was off by", "#ahead")
    user.sees("The forecast", "#forecast-title")
    assert {"forecast", "80% interval"} <= set(labels_in(server, model, "plots/forecast"))
    assert [effect["name"] for effect in model["effects"]] == ["month"]


def test_a_blend_names_what_its_columns_do_together(user, server):
    x = RNG.normal(size=(150, 3))
    user.open(server.api.fit(x=x, y=np.sin(1.5 * x.sum(axis=1)), method="blend", pairs=0, folds=2))
    user.sees("What the columns do only in combination", "#effects")
    expect(user.page.locator(".notes")).not_to_contain_text("centres")
    user.predict({})
    user.sees("all columns together", ".reasons")


def test_a_rare_level_is_drawn_in_the_order_of_its_effect(user, server):
    rows = ROWS.assign(city=["Narvik"] * 3 + [*ROWS.city[3:]])
    rows.loc[:2, "price"] += 250
    user.open(model := server.api.fit(rows.to_csv(index=False).encode()))
    expect(user.page.locator("#effects figcaption").nth(1)).to_have_text("city")
    drawn = [text for text in labels_in(server, model, "effects/1") if text.isalpha()]
    assert drawn == ["Narvik", "Oslo", "Bergen", "Tromsø"]


def test_percentages_are_shown_and_drawn_as_percentages(user, server):
    rows = "".join(f"{cut}%,{40 - cut + cut % 3}%\n" for cut in range(31))
    user.open(model := server.api.fit(f"discount,margin\n{rows}".encode()))
    expect(user.page.locator("#error")).to_have_text(re.compile(r"^0\.8\d+%$"))
    assert user.predict({"discount": "10"}) == pytest.approx(0.31, abs=0.002)
    for plot in ("plots/fit", "effects/0"):
        ticks = [text for text in labels_in(server, model, plot) if re.fullmatch("[−.0-9%]+", text)]
        assert {"10%", "20%"} <= set(ticks)
        assert all(text.endswith("%") for text in ticks)


def test_parts_of_dates_are_named_in_words(user, server):
    demand = (EXAMPLES / "demand.csv").read_bytes()
    user.open(server.api.fit(demand, method="additive", pairs="season(month):product"))
    user.predict({"month": "2025-06-01"})
    user.sees("product with month (season)", ".reasons")
    user.sees("month (season)", "#effects")
    assert "Take care" not in user.page.locator("#prediction").inner_text()


def test_counts_on_a_phone_have_whole_bounds_and_whole_p_values(user, server):
    policies = (EXAMPLES / "policies.csv").read_bytes()
    counts = {"formula": "claims ~ age + region", "family": "poisson", "exposure": "years"}
    user.page.set_viewport_size(PHONE)
    user.open(server.api.fit(policies, **counts))
    user.predict({})
    user.sees("between 0 and 3.", "#prediction")
    user.unfold("Tests of whole terms")
    table = user.page.get_by_role("region", name="Tests of whole terms")
    assert table.evaluate("region => region.scrollWidth <= region.clientWidth")

    user.open(server.api.fit(policies, method="additive", **counts))
    user.sees("an average row, with years at 1, which is")


def test_a_quantile_is_not_judged_against_the_average(user, server):
    x = RNG.uniform(0, 10, 300)
    user.open(server.api.fit(x=x, y=x / 2 + 2 * RNG.normal(size=300), quantile=0.9))
    user.sees("about 90% stay at or below its prediction")
    user.sees("x0 moves the predictions most")
    expect(user.page.locator(".summary")).not_to_contain_text("no better")
