"""Held-out errors that hold: for the future, and for tables with copies of a row."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise.core.batches import Batches
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.copies import originals
from tests.driver import as_csv, codes, linear_data


def drifting(rows, seed):
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=rows), 0.15 * rng.normal(size=rows).cumsum()
    days = pd.date_range("2020-01-01", periods=rows).strftime("%Y-%m-%d")
    return pd.DataFrame({"day": days, "x": x, "y": x + level + 0.5 * rng.normal(size=rows)})


def csv(frame):
    return frame.to_csv(index=False).encode()


@pytest.mark.parametrize("method", ["ols", "ridge", "lwlr", "auto"])
@pytest.mark.parametrize("order", [{"time": "day"}, {"split": "time"}])
def test_folds_follow_the_time_whatever_the_order_of_the_file(api, method, order):
    frame = drifting(150, 0)
    options = {"method": method, "target": "y"} | order
    if method == "auto":
        options["candidates"] = ["ols", "ridge"]
    forward, backward = (api.fit(csv(rows), **options) for rows in (frame, frame[::-1]))
    assert backward["params"]["split"] == "time"
    errors = [(model.get("comparison") or [model])[0]["cv_mse"] for model in (forward, backward)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


def test_a_date_orders_the_folds_without_being_a_feature(api):
    frame = drifting(150, 1)
    by_date = api.fit(csv(frame.sample(frac=1, random_state=0)), target="y", split="time")
    by_order = api.fit(csv(frame.drop(columns="day")), target="y", split="time")
    assert by_date["features"] == ["x"]
    assert by_date["cv_mse"] == pytest.approx(by_order["cv_mse"])


def test_rows_of_one_time_stay_together(api):
    data = {"t": [1] * 8 + [2] * 4, "x": list(range(12)), "y": [*range(8), 9, 10, 11, 12]}
    model = api.fit(data=data, target="y", features=["x"], time="t", folds=5)
    assert model["cv_mse"] == pytest.approx(1)  # the line through the first time, on the second


def test_times_that_cannot_order_are_refused(api):
    frame = drifting(40, 0)
    two = csv(frame.assign(paid=frame.day[::-1].to_numpy()))
    assert "`time`" in api.refusal("/v1/models", two, target="y", split="time")["detail"]
    refusal = api.refusal("/v1/models", csv(frame), target="y", time="day", split="random")
    assert "implies" in refusal["detail"]
    same = csv(frame.assign(day="2020-01-01"))
    assert "same time" in api.refusal("/v1/models", same, target="y", time="day")["detail"]


def test_times_with_a_zone_widen_the_interval_too(api):
    frame = drifting(400, 0)
    frame["day"] += "T12:00:00+02:00"
    model = api.fit(csv(frame[:300]), method="additive", target="y", time="day")
    found = api.use("predict", model, csv(frame[300:].assign(x=0.0)), interval=0.9)
    widths = np.subtract(found["upper"], found["lower"])
    assert widths[-1] > 1.15 * widths[0]


@pytest.mark.parametrize("method", ["ols", "ridge", "additive"])
def test_intervals_look_forward_and_widen(api, method):
    covered = []
    for seed in range(20):
        frame = drifting(600, seed)
        model = api.fit(csv(frame[:450]), method=method, target="y", time="day")
        found = api.use("predict", model, csv(frame[450:].assign(x=0.0)), interval=0.9)
        widths = np.subtract(found["upper"], found["lower"])
        assert widths[-1] > 1.05 * widths[0]
        y = (frame.y - frame.x)[450:]
        covered.append(np.mean((found["lower"] <= y) & (y <= found["upper"])))
    assert 0.82 < np.mean(covered) < 0.99


def test_copies_do_not_reward_a_model_that_memorises(api):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(60, 3)), rng.normal(size=(500, 3))
    y = x @ [1, 2, 3] + rng.normal(size=60)
    order = rng.permutation(180) % 60
    for method in ("auto", "lwlr"):
        model = api.fit(method=method, x=x[order], y=y[order])
        assert np.mean((api.predict(model, x=new) - new @ [1, 2, 3]) ** 2) < 0.5
    apart = api.fit(method="lwlr", x=x[order], y=y[order], copies="apart")
    assert apart["params"]["copies"] == "apart"
    assert apart["cv_mse"] < 0.5 * model["cv_mse"]


@pytest.mark.parametrize("folds", [5, "loo"])
def test_copies_score_as_their_originals_do(api, make_api, monkeypatch, folds):
    x, y = linear_data(100)
    file = as_csv(np.tile(x, (3, 1)), np.tile(y, 3))
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 4_000)
    found = [app.fit(file, folds=folds) for app in (api, make_api(stream_above_bytes=1_000))]
    assert_allclose([m["cv_mse"] for m in found], api.fit(x=x, y=y, folds=folds)["cv_mse"])
    assert "metrics_flatter" not in codes(found[0])


def find(x, y):
    rows = Rows(np.asarray(x, float), np.asarray(y, float))
    return originals(Dataset(Batches.held([rows]), [len(y)], Design(["a", "b"])))


def test_trials_that_agree_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    settings = rng.integers(4, size=(400, 2))
    response = settings @ [30, 7] + rng.normal(size=400)
    assert find(settings, response) is None
    assert find(settings, response.round()) is None
    assert find(settings, response > 50) is None
    assert find(np.tile(settings, (2, 1)), np.tile(response, 2)).tolist() == [*range(400)] * 2
    measured = np.tile(rng.normal(size=(50, 2)), (2, 1))
    assert find(measured, measured[:, 0] > 0).tolist() == [*range(50)] * 2
    few = np.tile(measured[:12], (3, 1))
    assert find(few, few[:, 0] ** 3).tolist() == [*range(12)] * 3
    assert find(few, few[:, 0] > 0) is None


@pytest.mark.parametrize("method", ["ols", "lwlr"])
def test_nearly_singular_resamples_do_not_make_the_curve(api, method):
    file = (Path(__file__).parents[3] / "examples" / "sensors.csv").read_bytes()
    found = api.call("/v1/bias-variance", file, method=method, resamples=30)
    held_out = api.fit(file, method=method, folds=10)["cv_mse"]
    assert found["test_mse"][0] == pytest.approx(held_out, rel=0.4)


def test_one_far_row_does_not_make_the_curve(api):
    rng = np.random.default_rng(0)
    x, y = np.append(rng.uniform(size=59), 30), rng.normal(size=60)
    found = api.call("/v1/bias-variance", x=x, y=y, degree=3)
    assert found["test_mse"][0] < 2
    assert codes(found) == ["predictions_bounded"]
