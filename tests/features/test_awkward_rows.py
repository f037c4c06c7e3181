"""Postcodes, packed dates, totals, footers and values beyond the training rows."""

import io

import numpy as np
import openpyxl
import pytest

from tests.driver import codes

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 40).round(1)
ZIPS = np.resize(["10115", "01067", "80331", "04109"], 40)
Y = (2 * X + np.resize([0, 9, 3, -4], 40) + RNG.normal(size=40)).round(1)


def csv(**columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows]).encode()


def workbook(padded):
    book = openpyxl.Workbook()
    book.active.append(["place", "x", "y"])
    for at, row in enumerate(zip(ZIPS.tolist(), X.tolist(), Y.tolist(), strict=True), 2):
        book.active.append([int(row[0]), *row[1:]] if padded else row)
        book.active.cell(at, 1).number_format = "00000"
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "file",
    [
        csv(place=ZIPS, x=X, y=Y),
        csv(zip=ZIPS.astype(int), x=X, y=Y),
        workbook(padded=True),
        workbook(padded=False),
    ],
    ids=["zeros", "name", "format", "text"],
)
def test_postcodes_are_categories(api, file):
    model = api.fit(file)
    asked = api.fit(file, categorical=model["features"][0])
    assert len(model["terms"]) == 4
    assert model["coefficients"] == asked["coefficients"]
    assert "numbers_as_levels" in codes(model)
    assert len(api.fit(file, numeric=model["features"][0])["terms"]) == 2


def test_codes_that_never_repeat_are_left_out_and_padded_hours_stay_numbers(api):
    hours = [f"{hour % 24:02}" for hour in range(40)]
    data = {"account": [f"{7 * i:07}" for i in range(40)], "hour": hours, "y": Y}
    assert api.fit(data=data, target="y")["terms"] == ["hour"]
    assert api.fit(csv(**data))["terms"] == ["hour"]


def test_packed_dates_are_read_as_dates_when_asked(api):
    days = np.datetime64("2023-01-20") + np.arange(40)
    packed = [str(day).replace("-", "") for day in days]
    model, iso = (api.fit(csv(day=cells, y=Y), dates="day") for cells in (packed, days))
    assert model["coefficients"] == iso["coefficients"]
    assert api.predict(model, data=[{"day": 20230301}]) == api.predict(
        iso, data=[{"day": "2023-03-01"}]
    )
    assert (
        "Row 2 of 'day'"
        in api.refusal("/v1/models", csv(day=[20230131, 20230231], y=[1, 2]), dates="day")["detail"]
    )


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        (f"{X.sum():.1f},Total,{Y.sum():.1f}\n", [41]),
        ("Source: a survey\nAll rights reserved\n", [41, 42]),
        ("Source: a survey that took a long time to make and longer to name,,\n", [41]),
        (f"{X.sum():.1f},Total,{Y.sum():.1f}\nSource: a survey\n", [41, 42]),
    ],
)
def test_fixes_lead_past_totals_and_footers_to_the_clean_model(api, ending, rows):
    clean, options = csv(x=X, shop=np.resize(["a", "b"], 40), y=Y), {}
    while (answer := api.send_rows("/v1/models", clean + ending.encode(), **options)).is_error:
        fix = answer.json()["fixes"][0]
        assert options.get(fix["option"]) != fix["value"]
        options[fix["option"]] = fix["value"]
    assert options == {"skip_rows": rows}
    assert answer.json()["coefficients"] == pytest.approx(api.fit(clean)["coefficients"])
    assert answer.json()["params"]["skip_rows"] == rows


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ sqrt(x)"])
def test_a_value_outside_names_its_column_and_the_range_that_updates_extend(api, formula):
    model = api.fit(csv(x=X, y=Y), formula=formula)
    later = api.use("update", model, csv(x=[12, 3], y=[20, 7]))
    later = api.post("/v1/models/import", json=api.read(later, "export")).json()
    (note,) = api.use("predict", later, data=[{"x": 90}])["notes"]
    assert note["message"].endswith(f"'x' went from {X.min():g} to 12")


def test_a_sign_that_training_never_had_is_outside(api):
    model = api.fit(csv(x=X, y=Y))
    assert api.use("predict", model, x=[0, -0.1])["flags"]["outside"] == [1]


@pytest.mark.parametrize(
    ("option", "meant"),
    [("lamda", "lambda"), ("fit_intercept", "intercept"), ("max_iter", None), ("normalize", None)],
)
def test_only_near_misses_are_suggested(api, option, meant):
    detail = api.refusal(x=X, y=Y, method="ridge", **{option: 1})["detail"]
    assert f"Did you mean `{meant}`" in detail if meant else "Did you mean" not in detail
