"""Predictions for a typed row and for a file."""

import codecs

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.page.user import number

ROW = {"area": 96.5, "rooms": 3, "age": 10, "city": "Oslo"}
NEW_ROWS = """code;area;rooms;age;city;remark
007;96,5;3;10;Oslo;=1+1
008;80,50;3;;Tromsø;
009;900;3;10;Paris;-2
"""


def test_a_typed_row_is_read_as_meant_and_explained(user, server, houses):
    expected = server.api.use("predict", houses, data=[ROW], interval=0.95, explain=True)
    user.open(houses)
    typed = {"area": "96,5", "rooms": "3", "age": "10", "city": "Oslo"}
    assert user.predict(typed) == round(expected["predictions"][0], 1)
    user.sees(f"between {expected['lower'][0]:.1f} and {expected['upper'][0]:.1f}")
    user.sees("area = 96.5")
    baseline, *parts, total = map(number, user.page.locator(".reasons .number").all_inner_texts())
    assert baseline + sum(parts) == pytest.approx(total, abs=0.3)
    widths = [bar.bounding_box()["width"] for bar in user.page.locator(".reasons rect").all()]
    assert widths[1] / widths[0] == pytest.approx(abs(parts[1] / parts[0]), abs=0.02)

    user.enter("area", "1,234")
    user.press("Predict")
    user.sees_problem("Write 1234 or 1.2340", beside="area")
    user.predict({"area": "5000"})
    user.sees("area is outside what the model learned from")


def test_a_file_is_shown_with_flags_and_downloaded_for_a_spreadsheet(user, server, houses):
    expected = server.api.predict(houses, NEW_ROWS.encode())
    user.open(houses)
    user.choose(user.file("short.csv", "area,rooms\n1,2\n"), "Choose new rows")
    user.sees_problem("'age', 'city'")
    user.choose(user.file("new.csv", NEW_ROWS), "Choose new rows")
    table = user.page.locator("#predictions tbody")
    expect(table.locator("th")).to_have_text([f"{value:,.1f}" for value in expected])
    expect(table.locator("td:nth-of-type(2)")).to_have_text(["", "missing", "unseen outside"])

    book = user.download("Download for a spreadsheet")
    assert book.name == "new-predictions.xlsx"
    sheet = openpyxl.load_workbook(book).active
    header, *rows = sheet.values
    assert header[5:] == ("remark", "prediction", "lower", "upper", "flags")
    assert rows[0][:6] == ("007", 96.5, 3, 10, "Oslo", "=1+1")
    assert (sheet["F2"].data_type, sheet["B3"].number_format, sheet["F4"].value) == (
        "s",
        "0.00",
        -2,
    )
    assert [row[6] for row in rows] == pytest.approx(expected, rel=1e-14)

    text = user.download("Download as CSV").read_bytes()
    assert text.startswith(codecs.BOM_UTF8 + b"code;area")
    first = text.decode().splitlines()[1].split(";")
    assert first[:7] == [
        "007",
        "96,5",
        "3",
        "10",
        "Oslo",
        "'=1+1",
        str(expected[0]).replace(".", ","),
    ]
