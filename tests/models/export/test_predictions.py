"""Exports give the service's predictions, on real databases and in onnxruntime."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.methods import METHODS
from tests.driver import FIXED

EXPORTED = [name for name, method in METHODS.items() if not method.is_local]


def sales(rows, seed, *, later=False):
    rng = np.random.default_rng(seed)
    cities = ["Oslo", "New York", "Émile", "oslo ", *["Paris", "ÉMILE", "New \n York"] * later]
    start = pd.Timestamp("2023-06-01" if later else "2022-01-01")
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200 + 200 * later, rows),
            "year": rng.integers(2000, 2020, rows),
            "city": rng.choice(cities, rows),
            "doors": rng.choice([2.0, 4.0, 5.5], rows),
            "lift": rng.random(rows) < 0.5,
            "flag": rng.integers(0, 2, rows),
            "sold": start + pd.to_timedelta(rng.integers(0, 10**6, rows), "min"),
        }
    )
    effect = np.sqrt(frame["area"]) * (1 + (frame["city"] == "New York")) + frame["doors"]
    effect += 3 * np.sin(frame["sold"].dt.hour / 4) + frame["sold"].dt.day_of_week
    effect += 4 * np.cos(frame["sold"].dt.day_of_year / 58) + frame["lift"] + frame["flag"]
    frame["price"] = np.exp((effect + rng.normal(size=rows)) / 10)
    for column in ("area", "city", "sold", *["doors"] * later):
        frame.loc[rng.random(rows) < 0.1, column] = None
    return frame


def csv(frame):
    return frame.to_csv(index=False).encode()


OLD, NEW = csv(sales(700, 0)), sales(150, 1, later=True)


@pytest.mark.parametrize("name", EXPORTED)
def test_every_method(api, runtime, name):
    model = api.fit(OLD, method=name, target="price", categorical="doors", **FIXED.get(name, {}))
    runtime.assert_agrees(model, NEW)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 3, "interactions": True, "method": "ridge", "lambda": 1},
        {"degree": 2, "features": ["year", "sold"]},
        {"missing": "impute", "date_parts": True, "max_levels": 2, "categorical": "doors"},
        {"intercept": False, "letter_case": "keep", "transform": "sqrt"},
        {"formula": "log(price) ~ log(area) * city + sqrt(year) + C(doors):lift + I(year^2)"},
        {"formula": "price ~ month(sold) + hour(sold) + weekday(sold):city", "missing": "impute"},
        {
            "method": "additive",
            "transform": "none",
            "pairs": ["area:city", "area:year", "city:lift"],
        },
        {"method": "additive", "transform": "sqrt", "pairs": "sold:area", "missing": "drop"},
        {
            "method": "additive",
            "formula": "log(price) ~ s(area) + log(year) + hour(sold) + area:city",
        },
        {"formula": "price ~ log(area + 1) + I(area / doors) + I((year > 2009) & (doors == 4))"},
        {
            "formula": "price ~ I(-area^0.5) + poly(doors, 2) + offset(area / 9)",
            "missing": "impute",
        },
        {"absorb": ["city", "year"], "cluster": "doors"},
        {"absorb": "city", "formula": "log(price) ~ area + lift", "missing": "impute"},
        {"method": "lasso", "lambda": 100, "missing": "drop"},
        {"method": "auto", "candidates": "ridge", "na": "2005"},
    ],
    ids=str,
)
def test_every_kind_of_term(api, runtime, options):
    model = api.fit(OLD, **{"target": "price"} | options)
    runtime.assert_agrees(model, NEW)
    runtime.assert_agrees(model, NEW.assign(sold=NEW["sold"].astype("str"), flag=NEW["flag"] == 1))


@pytest.mark.parametrize("method", ["ridge", "additive"])
@pytest.mark.parametrize(
    "options",
    [
        *({"family": name, "exposure": "doors"} for name in ("poisson", "gamma", "tweedie")),
        {"family": "binomial", "target": "flag"},
        {"family": "huber"},
        {"quantile": 0.8},
    ],
    ids=str,
)
def test_every_family(api, runtime, method, options):
    usual = {"target": "price", "features": ["area", "city"], "method": method}
    model = api.fit(OLD, **usual | FIXED.get(method, {}) | options)
    runtime.assert_agrees(model, NEW)


@pytest.mark.parametrize("options", [{}, {"by": "shop"}], ids=str)
def test_a_forecast_of_many_series(api, runtime, options):
    rng, months = np.random.default_rng(0), pd.date_range("2018-01-01", periods=72, freq="MS")
    frame = pd.DataFrame(
        [(f"s{n}", day) for n in range(8) for day in months], columns=["shop", "day"]
    )
    walks = rng.normal(rng.normal(size=(8, 1)), 1, (8, 72)).cumsum(axis=1)
    frame["y"] = 200 + walks.ravel() + 5 * np.sin(frame["day"].dt.month)
    model = api.fit(csv(frame[frame["day"] < "2023"]), target="y", method="additive", **options)
    later = frame[frame["day"] > "2022-06"].replace("s7", "new")
    runtime.assert_agrees(model, later)


@pytest.mark.parametrize("zone", ["Z", "+05:30"])
def test_times_with_a_zone(api, runtime, zone):
    def zoned(frame):
        return frame.assign(sold=frame["sold"].dt.strftime(f"%Y-%m-%dT%H:%M:%S{zone}"))

    model = api.fit(csv(zoned(sales(900, 0))), formula="price ~ sold + hour(sold) + weekday(sold)")
    runtime.assert_agrees(model, zoned(NEW))


@pytest.mark.parametrize(
    ("cycle", "frequency"), [("days to month end", "ME"), ("workday of month", "BME")]
)
def test_the_cycles_of_a_month(api, runtime, cycle, frequency):
    days = pd.date_range("2021-01-01", periods=1_200)
    noise = np.random.default_rng(0).normal(size=len(days))
    is_special = days.isin(pd.date_range(days[0], days[-1], freq=frequency))
    frame = pd.DataFrame({"day": days, "y": 9 * is_special + days.day_of_week + noise})
    model = api.fit(csv(frame), target="y", method="additive")
    assert cycle in [axis.cycle for axis in api.service.registry.get(model["id"]).fit.model.axes]
    runtime.assert_agrees(model, pd.DataFrame({"day": [*(days[-500:] + 400 * days.freq), None]}))


def test_names_and_levels_stay_text(api, runtime):
    levels = [
        "O'Hara",
        'a"b',
        "x'); DROP TABLE t; --",
        "=1+1",
        "back\\",
        "*/ /*",
        "two\nlines",
        "%s",
    ]
    frame = pd.DataFrame({'a"; --': levels * 2, "it's": np.arange(16.0) ** 2, "t": range(16)})
    model = api.fit(csv(frame.assign(y=np.sin(range(16)))), target="y", transform="none")
    runtime.assert_agrees(model, frame, table='my "table"; --')


def test_a_large_model_stays_within_the_limits_on_depth(api, runtime):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("x")
    options = {"method": "ridge", "lambda": 1, "interactions": True}
    model = api.fit(csv(frame.assign(y=rng.normal(size=40))), **options)
    assert len(model["terms"]) == 1_830
    runtime.assert_agrees(model, frame[:5])


def test_a_model_of_format_1(api, runtime):
    document = (Path(__file__).parents[1] / "format-1" / "ridge.json").read_bytes()
    model = api.post("/v1/models/import", content=document).json()
    levels = json.loads(document)["encoding"]["levels"]
    frame = pd.DataFrame({name: levels.get(name, [1.5, None])[:2] for name in model["features"]})
    runtime.assert_agrees(model, frame)


def test_text_that_is_no_number_is_never_read_as_one(api, database):
    model = api.fit(data={"x": [1, 2, 4], "y": [2, 4, 8]}, target="y", missing="impute")
    assert_allclose(database.predict(model, pd.DataFrame({"x": ["3", None]})), [6, 14 / 3])
    bad = pd.DataFrame({"x": ["3 kg"]})
    with pytest.raises(Exception, match=r"'x'.*3 kg"):
        database.predict(model, bad)


@pytest.mark.parametrize(
    ("method", "options", "says"),
    [
        ("lwlr", {"format": "sql"}, "no SQL"),
        ("lwlr", {"format": "onnx"}, "no ONNX"),
        ("ols", {"format": "onnx", "table": "sales"}, "format=sql"),
        ("ols", {"format": "sql", "dialect": "excel"}, "'duckdb'"),
        ("ols", {"format": "sql", "table": "a..b"}, "`table`"),
        ("ols", {"dialect": "duckdb"}, "format=sql"),
    ],
)
def test_what_cannot_be_exported_is_refused(api, method, options, says):
    model = api.fit(method=method, x=[1, 2, 3, 4], y=[1, 3, 2, 5], **FIXED[method])
    answer = api.get(f"/v1/models/{model['id']}/export", params=options)
    assert (answer.status_code, says in answer.json()["detail"]) == (422, True)
