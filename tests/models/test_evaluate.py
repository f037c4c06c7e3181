"""Evaluating on new rows says whether the model is still good."""

import numpy as np
import pandas as pd
import pytest

from leastwise.engine.methods import METHODS
from tests.driver import as_csv, codes, linear_data
from tests.models.test_explain import houses


@pytest.mark.parametrize("method", METHODS)
def test_rows_like_the_training_rows_raise_no_alarm(api, method):
    model = api.fit(method=method, data=houses(600), target="price")
    for rows, seed in [(10, 1), (60, 2), (1_000, 3)]:
        found = api.use("evaluate", model, data=houses(rows, seed))
        assert (found["drift"], found["interval"], codes(found)) == ([], 0.9, [])
    assert found["rmse_ratio"] == pytest.approx(1, abs=0.15)
    assert found["rmse_ratio"] == found["metrics"]["rmse"] / found["held_out_rmse"]
    assert found["coverage"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_features_that_moved_are_named(api, method):
    model = api.fit(method=method, data=houses(600), target="price")
    new = houses(200, 1)
    changes = {"age": np.divide(new["age"], 2), "city": ["Oslo"] * 170 + new["city"][170:]}
    for name, values in [*changes.items(), ("area", [None, 90, 130, 60] * 50)]:
        found = api.use("evaluate", model, data=new | {name: values}, missing="impute")
        assert [drift["feature"] for drift in found["drift"]] == [name]
        assert "drift" in codes(found)


def test_a_target_that_moved_shows_in_the_error_and_the_coverage(api):
    model, new = api.fit(data=houses(600), target="price"), houses(200, 1)
    found = api.use("evaluate", model, data=new | {"price": new["price"] + 10}, interval=0.8)
    assert codes(found) == ["error_grew", "coverage_low"]
    assert found["rmse_ratio"] == pytest.approx(5**0.5, rel=0.1)
    inside = (found["lower"] <= new["price"] + 10) & (new["price"] + 10 <= found["upper"])
    assert (found["interval"], found["coverage"]) == (0.8, inside.mean())


def test_an_update_moves_what_is_usual(api):
    model = api.fit(method="ridge", data=houses(100), target="price")
    moved = [houses(rows, rows) | {"city": ["Rome"] * rows} for rows in (3_000, 200)]
    assert api.use("evaluate", model, data=moved[1])["drift"][0]["feature"] == "city"
    assert (
        api.use("evaluate", api.use("update", model, data=moved[0]), data=moved[1])["drift"] == []
    )


def test_a_streamed_file_gets_the_same_verdict(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 8_000)
    x, y = linear_data(900)
    found = []
    for api in (make_api(), make_api(stream_above_bytes=1_000)):
        model = api.fit(as_csv(x, y), method="ridge")
        found.append(api.use("evaluate", model, as_csv(x * [1, 2, 1, 1], y), predictions=False))
    assert found[0]["drift"][0]["feature"] == "x1"
    assert (found[0]["drift"], found[0]["coverage"]) == (found[1]["drift"], found[1]["coverage"])


def shop(start, end, rows, seed):
    """Sales with the many ways in which a table tells the time, and two features that do not."""
    rng = np.random.default_rng(seed)
    days = pd.date_range(start, end).to_series().sample(rows, replace=True, random_state=seed)
    days = pd.DatetimeIndex(days)
    frame = pd.DataFrame(
        {
            "sold": days,
            "due": days + pd.to_timedelta(rng.integers(1, 20, rows), "D"),
            "year": days.year,
            "order_month": days.month,
            "season": np.array(["winter", "spring", "summer", "autumn"])[days.month % 12 // 3],
            "weeks_open": (days - pd.Timestamp("2020-01-01")).days // 7,
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 18e3, rows), "D"),
            "visits_per_week": rng.integers(0, 8, rows),
            "price": rng.uniform(size=rows),
        }
    )
    return frame.assign(y=frame["price"] + days.month / 9 + rng.normal(size=rows))


def drifted(api, model, frame):
    found = api.use("evaluate", model, frame.to_csv(index=False).encode(), missing="impute")
    return [drift["feature"] for drift in found["drift"]]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "additive", "pairs": 0},
        {"method": "ridge", "date_parts": True, "time": "sold"},
        {"method": "ridge", "formula": "y ~ . + month(sold):price", "date_parts": True},
    ],
    ids=str,
)
def test_time_passing_is_not_drift_and_hides_none(api, options):
    training = shop("2022-01-01", "2024-06-30", 900, 0)
    model = api.fit(training.to_csv(index=False).encode(), target="y", **options)
    for start, end in [("2024-07-01", "2024-07-31"), ("2025-01-01", "2025-01-31")]:
        later = shop(start, end, 300, 1)
        assert drifted(api, model, later) == []
    changes = {
        "price": later["price"] + 0.7,
        "visits_per_week": 7,
        "born": later["born"] + pd.Timedelta(days=5_000),
        "due": later["due"].where(later.index % 2 == 0),
        "weeks_open": 3,
    }
    for name, values in changes.items():
        assert drifted(api, model, later.assign(**{name: values})) == [name]


@pytest.mark.parametrize("options", [{"time": "step"}, {"absorb": ["when"], "exclude": ["step"]}])
def test_a_numbered_time_or_an_absorbed_period_is_not_drift(api, options):
    def rows(steps):
        x = np.random.default_rng(len(steps)).normal(size=(2, len(steps)))
        when = [f"{2000 + step // 4} Q{step % 4 + 1}" for step in steps]
        frame = pd.DataFrame({"step": steps, "when": when, "x": x[0], "y": x.sum(axis=0)})
        return frame if "absorb" in options else frame.drop(columns="when")

    model = api.fit(data=rows(np.arange(400) // 20).to_dict("list"), target="y", **options)
    assert drifted(api, model, rows(np.full(100, 21))) == []
