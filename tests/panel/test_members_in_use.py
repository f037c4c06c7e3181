"""A model with members: its intervals, explanations, exports, pages and refusals."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise import Regressor
from leastwise.engine.methods import METHODS
from tests.driver import FIXED
from tests.panel.data import csv
from tests.panel.shops import FEATURES, USUAL, shops


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "ridge"},
        {"method": "lasso", "transform": "log"},
        {"method": "ridge", "time": "day"},
    ],
    ids=str,
)
def test_calibrated_intervals_hold_in_quiet_noisy_and_pooled_members(api, options):
    sizes = (20, 40, 40, 60, 3) * 60
    model = api.fit(csv(shops(0, sizes)), by="shop", **USUAL, **options)
    new = shops(1, (40,) * len(sizes))
    found = api.use("evaluate", model, csv(new), interval=0.9, interval_method="calibrated")
    new["covered"] = (found["lower"] <= new["y"]) & (new["y"] <= found["upper"])
    shop = new["shop"].str[1:].astype(int)
    is_noisy = np.random.default_rng(7).normal(size=(len(sizes), 6))[shop, 5] > 0
    kinds = np.where(shop % 5 == 4, "pooled", np.where(is_noisy, "noisy", "quiet"))
    assert found["coverage"] == pytest.approx(0.9, abs=0.03)
    assert_allclose(new.groupby(kinds)["covered"].mean(), 0.9, atol=0.06)


def test_tuning_within_tiny_groups_does_not_narrow_the_intervals(api):
    model = api.fit(csv(shops(0, (12,) * 400)), by="shop", method="lasso", **USUAL)
    found = api.use("evaluate", model, csv(shops(1, (15,) * 400)))
    assert found["coverage"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("name", [*METHODS, "auto"])
def test_every_method_explains_exports_and_repeats(api, make_api, monkeypatch, name):
    file = csv(shops(0, (45, 50, 3), gaps=True))
    new = csv(shops(1, (8, 8, 8, 8), gaps=True))
    options = USUAL | {"by": "shop", "method": name, "weights": "w"} | FIXED.get(name, {})
    model = api.fit(file, **options)
    found = api.use("predict", model, new, explain=True, interval=0.8)
    parts = np.array(list(found["contributions"].values()), float)
    assert_allclose(found["baseline"] + parts.sum(axis=0), np.array(found["predictions"], float))
    assert "shop" in found["contributions"]
    copy = api.post("/v1/models/import", json=api.read(model, "export")).json()
    again = api.use("predict", copy, new, explain=True, interval=0.8)
    for part in ("predictions", "lower", "upper"):
        assert again[part] == pytest.approx(found[part])
    assert api.read(copy, "members") == api.read(model, "members")
    repeated = api.fit(file, method=model["method"], **model["params"])
    assert repeated["predictions"] == model["predictions"]
    assert api.use("evaluate", model, new)["n_rows"] > 15
    assert api.get(f"/v1/models/{model['id']}/plots/fit.svg").status_code == 200
    for part in ("path", "effects"):
        assert api.get(f"/v1/models/{model['id']}/{part}").status_code == 404
    assert "cannot be updated" in api.refusal(f"/v1/models/{copy['id']}/update", file)["detail"]
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 3_000)
    streamed = make_api(stream_above_bytes=1).fit(file, **options)
    assert streamed["predictions"] == pytest.approx(model["predictions"])


def test_auto_takes_curves_where_members_bend_and_the_budget_allows(api, make_api):
    frame = shops(0, (150,) * 4)
    frame["y"] += 12 * np.sin(2 * frame["a"] + frame["shop"].str[1:].astype(int))
    options = USUAL | {"by": "shop", "method": "auto"}
    assert api.fit(csv(frame), **options)["method"] == "additive"
    cheap = make_api(max_compare_operations=3e9).fit(csv(frame), **options)
    additive = next(own for own in cheap["comparison"] if own["method"] == "additive")
    assert additive["error"]["code"] == "limit_exceeded"
    refusal = make_api(max_operations=3e9).refusal(
        "/v1/models", csv(frame), **options | {"method": "additive"}
    )
    assert "4 members" in refusal["detail"]


def test_an_additive_member_shows_its_effects(api):
    frame = shops(0, (60, 60))
    model = api.fit(csv(frame), by="shop", method="additive", **USUAL)
    alone = api.fit(csv(frame[frame["shop"] == "s1"]), method="additive", **USUAL)
    assert api.read(model, "effects?member=s1") == api.read(alone, "effects")
    for query, says in (("", "`member`"), ("?member=s9", "No member")):
        assert says in api.get(f"/v1/models/{model['id']}/effects{query}").json()["detail"]


def test_members_come_in_pages_and_as_csv_whose_text_stays_text(api):
    frame = shops(0, (12,) * 7).rename(columns={"a": "=a", "b": "r2"})
    names = {"s0": "=1+1", "s1": "-5", "s2": 'say "hi",\tall', "s3": "@x", "s4": None}
    frame["shop"] = frame["shop"].replace(names)
    model = api.fit(csv(frame), by="shop", method="ridge", target="y", features=["=a", "r2"])
    url, found, cursor = f"/v1/models/{model['id']}/members", [], {}
    for size in (3, 3, 1):
        page = api.get(url, params={"limit": 3} | cursor).json()
        assert len(page["members"]) == size
        found, cursor = found + page["members"], {"cursor": page["next"]}
    assert cursor == {"cursor": None}
    assert [own["key"] for own in found] == ["-5", "=1+1", "@x", "s5", "s6", 'say "hi", all', None]
    answer = api.get(url, headers={"Accept": "text/csv"})
    table = pd.read_csv(io.StringIO(answer.text))
    assert answer.headers["content-type"].startswith("text/csv")
    assert table["key"].tolist()[:3] == ["-5", "'=1+1", "'@x"]
    assert table[["'=a", "r2_"]].to_numpy().tolist() == [own["coefficients"] for own in found]
    assert table["lambda"].tolist() == [own["params"]["lambda"] for own in found]
    assert api.get(url, params={"cursor": 99}).json()["members"] == []
    assert api.get(url, params={"cursor": 99}, headers={"Accept": "text/csv"}).is_success
    assert api.get(url, params={"limit": 0}).status_code == 422
    assert (
        api.get(f"/v1/models/{api.fit(x=[1, 2, 3], y=[1, 2, 4])['id']}/members").status_code == 404
    )


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"cluster": "till"}, "`cluster`"),
        ({"covariance": "hc3"}, "`covariance`"),
        ({"features": ["a", "shop"]}, "`by` column"),
        ({"formula": "y ~ a:shop"}, "`by` column"),
        ({"by": "y"}, "is the target"),
        ({"by": "shpo"}, "shop"),
        ({"method": "ridge", "diagnostics": True}, "Only ols"),
    ],
)
def test_what_cannot_work_is_refused(api, options, says):
    options = {"by": "shop", "target": "y"} | options
    assert says in api.refusal("/v1/models", csv(shops()), **options)["detail"]


@pytest.mark.parametrize(
    "options", [{"by": "shop"}, {"absorb": ["shop", "till"], "cluster": "day"}]
)
def test_the_estimator_takes_keys(api, options):
    frame = shops()[[*FEATURES, "shop", "till", "day", "y"]]
    rows = frame.drop(columns="y")
    estimator = Regressor(method="ols", **options).fit(rows, frame["y"])
    assert_allclose(estimator.predict(rows), api.fit(csv(frame), **options)["predictions"])


def test_a_matrix_may_hold_the_key(api):
    frame = shops()
    x = frame[["till", "a"]].to_numpy()
    model = api.fit(x=x, y=frame["y"].to_numpy(), by="x0")
    assert (model["terms"], model["members"]) == (["x1"], 7)
    assert_allclose(api.predict(model, x=x), model["predictions"])
