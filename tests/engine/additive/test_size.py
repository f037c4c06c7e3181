"""More rows than a search holds, rows that come later, and more features than fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.data.dataset import sample_positions
from tests.driver import as_csv, codes


def waves(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 3))
    truth = np.sin(9 * x[:, 0]) + 2 * x[:, 1] * x[:, 2]
    return x, truth, truth + rng.normal(size=rows)


def error(api, model, truth, **rows):
    return np.sqrt(np.mean((api.predict(model, **rows) - truth) ** 2))


def test_rows_beyond_the_sample_count_whether_streamed_or_held(api, make_api, monkeypatch):
    monkeypatch.setattr("leastwise.engine.data.sample.MOST_ROWS", 5_000)
    (x, exact, y), (new, truth, _) = waves(60_000), waves(1_000, seed=1)
    options = {"method": "additive", "predictions": False}
    held = api.fit(file := as_csv(x, y), **options)
    sampled = api.fit(x=x[:5_000], y=y[:5_000], **options)
    assert error(api, held, truth, x=new) < 0.5 * error(api, sampled, truth, x=new)
    sample = sample_positions(60_000, 5_000)
    fold = np.random.default_rng(0).permutation(5_000) % 6 == 0
    assert held["cv_mse"] == pytest.approx(np.mean((y - exact)[sample[fold]] ** 2), rel=0.005)
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 500_000)
    other = make_api(stream_above_bytes=1_000)
    streamed = other.fit(file, **options)
    # A pass this long runs in float32, far inside the fit's own error of about 0.03.
    assert_allclose(other.predict(streamed, x=new), api.predict(held, x=new), atol=1e-4)


def test_params_give_the_same_model_on_a_large_table(api):
    x, _, y = waves(4_500)
    for options in ({}, {"folds": 2, "seed": 5}):
        model = api.fit(method="auto", x=x, y=y, **options)
        again = api.fit(method="additive", x=x, y=y, **model["params"])
        assert again["predictions"] == model["predictions"]


def test_updates_come_close_to_one_fit_on_all_the_rows(api):
    (x, _, y), (new, truth, _) = waves(9_000), waves(1_000, seed=1)
    model = first = api.fit(method="additive", x=x[:1_500], y=y[:1_500])
    for rows in (slice(1_500, 1_501), slice(1_501, 5_000), slice(5_000, None)):
        model = api.use("update", model, x=x[rows], y=y[rows])
    at_once = api.use("update", first, x=x[1_500:], y=y[1_500:])
    assert_allclose(api.predict(model, x=new), api.predict(at_once, x=new), atol=1e-6)
    whole = error(api, api.fit(method="additive", x=x, y=y), truth, x=new)
    assert error(api, model, truth, x=new) < 1.25 * whole < error(api, first, truth, x=new)
    assert (model["n_rows"], "updated" in codes(model)) == (9_000, True)
    assert model["metrics"]["rmse"] == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("shops", [5, 90])
def test_an_update_learns_new_levels_and_later_dates(api, shops):
    rng = np.random.default_rng(0)
    heights, dates = rng.normal(size=shops + 1), pd.date_range("2024-01-01", periods=400)
    heights[-1] = 2

    def rows(first, last, count):
        day, shop = rng.integers(first, last, 2_000), rng.integers(count, size=2_000)
        truth = heights[shop] + np.sin(day / 40) + 3 * (day > 330)
        data = {"day": dates[day].strftime("%F").tolist(), "shop": [f"s{code}" for code in shop]}
        return data | {"y": truth + 0.2 * rng.normal(size=2_000)}, truth

    model = api.fit(method="additive", data=rows(0, 300, shops)[0], target="y")
    exported = api.post("/v1/models/import", json=api.read(model, "export")).json()
    updated = api.use("update", exported, data=rows(300, 400, shops + 1)[0])
    for first, last, count in ((0, 300, shops), (335, 400, shops + 1)):
        data, truth = rows(first, last, count)
        assert error(api, updated, truth, data=data) < 0.1
    assert api.post("/v1/models/import", json=api.read(updated, "export")).status_code == 201


@pytest.mark.parametrize("shops", [3, 100])
def test_a_new_level_may_stand_far_from_old_ones_that_were_alike(api, shops):
    rng = np.random.default_rng(0)
    old = {"shop": [f"s{code}" for code in rng.integers(shops, size=900)], "x": rng.random(900)}
    model = api.fit(method="additive", data=old | {"y": rng.normal(size=900)}, target="y")
    new = {"shop": ["far"] * 30, "x": rng.random(30), "y": 12 + rng.normal(size=30)}
    found = api.predict(
        api.use("update", model, data=new), data={"shop": ["far", "s1"], "x": [0.5] * 2}
    )
    assert found == pytest.approx([12, 0], abs=0.4)


def test_an_update_takes_a_few_targets_that_its_transform_cannot(api):
    x, _, y = waves(400)
    model = api.fit(method="additive", x=x, y=(y := np.exp(4 * x[:, 0] + 0.3 * y)))
    assert api.read(model, "effects")["transform"] == "log"
    updated = api.use("update", model, x=x, y=np.where(np.arange(400) % 10, y, 0))
    assert np.mean(api.predict(updated, x=x)) / np.mean(model["predictions"]) == pytest.approx(
        0.95, abs=0.02
    )
    assert "log" in api.refusal(f"/v1/models/{model['id']}/update", x=x, y=-y)["detail"]


def test_many_features_give_a_smaller_model_and_too_many_a_refusal(api):
    x = np.random.default_rng(0).normal(size=(150, 2_001))
    model = api.fit(method="additive", x=x[:, :200], y=3 * x[:, 0] + x[:, -1], pairs=0)
    assert model["effects"][0]["name"] == "x0"
    assert "at most 2,000 features" in api.refusal(method="additive", x=x, y=x[:, 0])["detail"]


def test_what_cannot_be_done_is_refused(api):
    x, _, y = waves(50)
    assert "level of its own" in api.refusal(method="additive", x=x, y=y, intercept=False)["detail"]
    assert "log" in api.refusal(method="additive", x=x, y=y, transform="log")["detail"]
    assert api.refusal(method="additive", x=x * 1e200, y=y)["columns"] == ["x0", "x1", "x2"]
    assert (
        api.get(f"/v1/models/{api.fit(x=x, y=y, method='lwlr', k=1)['id']}/effects").status_code
        == 404
    )
