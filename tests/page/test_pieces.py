"""The page's answers, without a browser."""

import ast
import html
import io
import re
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise
from leastwise.answers import display
from leastwise.api.page import advice, fields, labels, typed
from leastwise.api.page.advice import FormError, plain
from leastwise.cli import wording
from leastwise.engine.methods import METHODS
from tests.driver import FIXED
from tests.page.user import HOUSES


def text_of(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(html.unescape(re.sub("<[^>]*>", "", answer.text)).split())


def typical_row(api, model):
    """The prediction for the form as it starts."""
    page = api.get(f"/ui/models/{model['id']}").text
    typed_in = re.findall(r'<input [^>]*data-column="([^"]*)" value="([^"]*)"', page)
    chosen = re.findall(r'<select [^>]*data-column="([^"]*)">.*?"([^"]*)" selected', page, re.S)
    cells = {html.unescape(name): html.unescape(cell) for name, cell in typed_in + chosen}
    assert cells.keys() == set(model["features"])
    return cells, text_of(api.send_rows(f"/ui/models/{model['id']}/row", cells=cells))


def test_every_option_and_method_has_plain_words():
    assert fields.by_name().keys() <= labels.LABELS.keys()
    assert labels.CHOICES["method"].keys() == labels.ABOUT_METHODS.keys() >= {"auto", *METHODS}


def test_a_method_without_words_is_still_offered(api, monkeypatch):
    monkeypatch.delitem(labels.ABOUT_METHODS, "ridge")
    monkeypatch.delitem(labels.CHOICES["method"], "ridge")
    assert re.search('<option value="ridge" data-about="[^"]+">ridge<', api.get("/").text)


@pytest.mark.parametrize("by", [{}, {"by": "city"}, {"transform": "log"}], ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_model_has_a_report_and_a_typical_row(api, method, by):
    model = api.fit(HOUSES.read_bytes(), method=method, **FIXED[method], **by)
    assert "is typically off by about" in text_of(api.get(f"/ui/models/{model['id']}"))
    _, prediction = typical_row(api, model)
    assert "Why this number" in prediction
    assert "Take care" not in prediction


@pytest.mark.parametrize("method", ["ridge", "additive"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%d %H:%M", "%FT%H:%M+02:00"])
def test_the_typical_date_is_the_last_and_is_written_as_the_model_needs(api, method, form):
    times = pd.date_range("2024-01-01", periods=60, freq="25h")
    rows = (f"{time.strftime(form)},{i + i % 3}" for i, time in enumerate(times))
    model = api.fit("\n".join(["when,y", *rows]).encode(), method=method, date_parts=True)
    cells, prediction = typical_row(api, model)
    assert cells["when"].startswith("2024-03-02 11:00" if "%H" in form else "2024-03-02")
    assert "Why this number" in prediction
    refusal = api.send_rows(f"/ui/models/{model['id']}/row", cells={"when": "soon"}).json()
    assert (refusal["field"], refusal["message"][:14]) == ("column:when", "Write the date")


def test_importance_is_the_spread_of_a_features_contributions(api):
    model = api.fit(HOUSES.read_bytes(), scale="none")
    parts = api.use("predict", model, HOUSES.read_bytes(), explain=True)["contributions"]
    report = text_of(api.get(f"/ui/models/{model['id']}"))
    assert all(f"{name} ± {np.std(parts[name]):.0f}" in report for name in ("area", "city", "age"))


def test_a_model_of_noise_says_that_it_is_no_better_than_the_average(api):
    noise = np.random.default_rng(0).normal(size=(40, 21))
    report = text_of(api.get(f"/ui/models/{api.fit(x=noise[:, 1:], y=noise[:, 0])['id']}"))
    assert "no better than that guess" in report
    assert "No column clearly helps" in report


def test_a_pair_of_columns_with_many_colons_is_named(api):
    x = np.random.default_rng(0).normal(size=(30, 2))
    names = ["a:" * 40 + "b", "c:d"]
    model = api.fit(x=x, y=x.prod(axis=1), feature_names=names, interactions=True)
    assert " with ".join(names) in text_of(api.get(f"/ui/models/{model['id']}"))


def test_a_constant_target_has_a_report(api):
    model = api.fit(x=[1, 2, 3, 4], y=[2, 2, 2, 2], method="auto")
    assert "off by about 0." in text_of(api.get(f"/ui/models/{model['id']}"))


def test_rows_with_their_targets_are_also_a_test(api):
    model = api.fit(HOUSES.read_bytes())
    shown = text_of(api.send_rows(f"/ui/models/{model['id']}/rows.html", HOUSES.read_bytes()))
    assert f"typically off by {model['metrics']['rmse']:.1f}" in shown
    blank = b"area,rooms,age,city,price\n80,3,5,Oslo,\n"
    assert "actual" not in text_of(api.send_rows(f"/ui/models/{model['id']}/rows.html", blank))


def test_typed_cells_keep_their_types_in_a_workbook(api):
    model = api.fit(x=[1, 2, 3], y=[2, 4, 7], feature_names=["x"])
    cells = {"x": 1.5, "key": 2**60, "day": date(2024, 2, 29), "at": datetime(2024, 1, 1, 9, 30)}
    cells |= {"yes": True, "tags": ["a"], "code": "1.2345678901234567890", "gap": float("nan")}
    pl.DataFrame([cells]).write_parquet(file := io.BytesIO())
    answer = api.send_rows(f"/ui/models/{model['id']}/rows.xlsx", file.getvalue())
    _, row = openpyxl.load_workbook(io.BytesIO(answer.content)).active.values
    assert row[:4] == (1.5, str(2**60), datetime(2024, 2, 29), cells["at"])
    assert row[4:8] == (True, '["a"]', cells["code"], None)


def test_a_model_that_was_named_meanwhile_is_not_deleted(api):
    model = api.fit(x=[1, 2, 3], y=[2, 4, 7], alias="named-meanwhile")
    assert api.delete(f"/ui/models/{model['id']}").status_code == 409
    assert api.get("/v1/aliases/named-meanwhile").json()["id"] == model["id"]


@pytest.mark.parametrize(
    ("text", "number"),
    [("96,5", 96.5), ("1.234", 1.234), ("1,234.5", 1234.5), ("1.234,5", 1234.5), ("0,125", 0.125)],
)
def test_typed_numbers(text, number):
    assert typed.number(text, "x") == number


@pytest.mark.parametrize("text", ["1,234", "1,2,3", "12 kg", "nan", "1e999", "1.234"])
def test_typed_numbers_in_doubt_are_refused(text):
    with pytest.raises(FormError):
        typed.number(text, "x", expects_comma=True)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1 000", [1000]),
        ("1,000,000", [1e6]),
        ("1 000; 2 000", [1e3, 2e3]),
        ("1 10 100", [1, 10, 100]),
        ("0.2,0.5,3", [0.2, 0.5, 3]),
        ("2K, 1e-3", [2e3, 1e-3]),
        ("10 100", None),
        ("1 1 000", None),
        ("1,000", None),
    ],
)
def test_a_typed_list_is_read_as_meant_or_refused(api, text, numbers):
    answer = api.send_rows("/ui/fit", HOUSES.read_bytes(), method="ridge", **{"lambda": text})
    if numbers is None:
        assert "may be one number" in answer.json()["message"]
    else:
        assert sorted(api.read(answer.json(), "path")["values"]) == sorted(numbers)


def test_options_are_reworded_and_users_text_is_not():
    message = "Row 2 of 'a `decimal` missing=drop' has no value. Fill it in, or set missing=drop."
    assert plain(message) == message.replace(
        "set missing=drop", "set “Rows with empty cells” to “Leave them out”"
    )


@pytest.mark.parametrize("phrases", [advice._PHRASES, wording._PHRASES], ids=["page", "terminal"])
def test_each_phrase_that_is_reworded_is_in_some_message(phrases):
    files = Path(leastwise.__file__).parent.rglob("*.py")
    trees = (
        ast.parse(path.read_text()) for path in files if path.stem not in ("advice", "wording")
    )
    nodes = (node for tree in trees for node in ast.walk(tree))
    messages = "".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    own = [phrase for phrase in phrases if "valid" not in phrase]  # and not pydantic's
    assert [phrase for phrase in own if phrase.strip() not in messages] == []


@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_keeps_three_digits_of_the_scale(value, scale):
    shown = float(display.rounded(value, scale).replace(",", ""))
    assert shown == pytest.approx(value, abs=scale / 199, rel=1e-14)
