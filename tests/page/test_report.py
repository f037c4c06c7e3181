"""What a report says, and what can be done with its model."""

import json
import shlex
import sqlite3
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.page.user import HOUSES, NEW_HOUSES, POWER


def test_one_click_gives_a_report_that_leads_with_plain_sentences(user, server):
    user.start()
    model = server.api.read({"id": user.fit()})
    assert model["comparison"]
    user.sees("120 rows of houses.csv")
    user.sees(f"typically off by about {model['cv_mse'] ** 0.5:.1f}")
    user.sees(f"the average would be off by {pd.read_csv(HOUSES).price.std(ddof=0):.0f}")
    user.sees("area moves the predictions most, then city and age")
    user.unfold("Methods compared")
    user.sees(f"off by {model['cv_mse'] ** 0.5:.2f}", ".ranking li:first-child")
    user.press("Keep Least squares (ols) as a model")
    user.sees("Least squares (ols) on 120 rows of houses.csv")


def test_the_curl_line_of_a_reopened_model_marks_the_file_and_gives_the_model(user, server):
    model = server.api.fit(HOUSES.read_bytes(), method="auto", exclude="rooms", seed=3)
    user.open(model)
    user.unfold("The same fit from a terminal")
    user.sees("For YOUR-FILE, fill in")
    line = user.page.locator("pre").inner_text().replace("YOUR-FILE", HOUSES.name)
    again = subprocess.check_output([*shlex.split(line), "-s"], cwd=HOUSES.parent, text=True)
    assert json.loads(again)["predictions"] == pytest.approx(model["predictions"], rel=1e-9)


def test_names_are_added_moved_only_when_asked_removed_and_deleted(user, server):
    other, model = (server.api.fit(POWER.read_bytes(), alias=name) for name in ("taken", "spare"))
    user.visit("spare")
    user.enter("Name", "two words")
    user.press("Add name")
    user.sees_problem("A name is up to 64 letters")
    user.enter("Name", "taken")
    user.press("Add name")
    user.sees_problem("Another model is called 'taken'", beside="Name")
    assert server.api.get("/v1/aliases/taken").json()["id"] == other["id"]
    user.press("Move the name here")
    user.sees("taken", "#names")
    user.press("Remove the name spare")
    expect(user.page.locator("[data-name]")).to_have_count(1)
    assert server.api.get("/v1/aliases/spare").status_code == 404

    user.page.get_by_role("link", name="Models").press("Enter")
    user.page.locator(".models li", has_text="taken").get_by_role("link").press("Enter")
    user.press("Delete this model")
    user.sees("Stored models")
    (question,) = user.questions
    assert all(word in question for word in ("load", model["id"], "taken"))
    assert server.api.get(f"/v1/models/{model['id']}").status_code == 404
    assert server.api.read(other)


def test_the_sql_and_the_export_predict_as_the_model_does(user, server, houses):
    expected = server.api.predict(houses, NEW_HOUSES.read_bytes())
    user.open(houses)
    user.enter("Database", "SQLite")
    user.enter("Table", "homes")
    database = sqlite3.connect(":memory:")
    pd.read_csv(NEW_HOUSES).to_sql("homes", database, index=False)
    found = pd.read_sql(user.download("Download the SQL").read_text(), database)
    assert found.prediction.tolist() == pytest.approx(expected)

    export = user.download("Download the model")
    user.follow("/models")
    user.choose(HOUSES, "Import a model")
    user.sees_problem("Choose a file that “Download the model” gave")
    user.choose(export, "Import a model")
    assert (imported := user.model_id()) != houses["id"]
    assert server.api.predict({"id": imported}, NEW_HOUSES.read_bytes()) == expected


def test_older_models_are_a_link_away(user, server):
    for index in range(11):
        server.api.fit(x=[1, 2, 3], y=[1, 2, 4], target=f"paged {index}")
    user.visit("/models")
    user.page.get_by_role("link", name="Older models").press("Enter")
    expect(user.page.locator(".models a").first).to_have_text("paged 0")
    user.back()
    expect(user.page.locator(".models a").first).to_have_text("paged 10")


def test_a_model_for_each_city_lists_them_and_predicts_with_the_right_one(user, server):
    user.start()
    user.set_options({"Method": "Ridge", "One model for each": "city"})
    model = {"id": user.fit()}
    user.sees("each of its 3 values has a model of its own")
    members = server.api.read(model, "members")["members"]
    rows = user.page.get_by_role("region", name="The models").locator("tbody th")
    expect(rows).to_have_text([member["key"] for member in members])
    assert len(pd.read_csv(user.download("Download them all"))) == 3
    row = {"area": 90, "rooms": 3, "age": 5, "city": "Tromsø"}
    (expected,) = server.api.predict(model, data=[row])
    assert user.predict({name: str(cell) for name, cell in row.items()}) == round(expected, 1)


def test_fixed_effects_and_clusters(user, server):
    user.start()
    user.set_options({"Method": "Least squares (ols)", "Fixed effects": "city"})
    user.set_options({"Cluster errors by": "rooms", "Cluster errors by (second)": "city"})
    model = {"id": user.fit()}
    user.sees("Each value of city has a constant of its own")
    user.sees("standard errors allow for rows that share rooms or city")
    row = {"area": 90, "age": 5, "city": "Oslo"}
    (expected,) = server.api.predict(model, data=[row])
    assert user.predict({name: str(cell) for name, cell in row.items()}) == round(expected, 1)
