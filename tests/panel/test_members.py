"""A model for each value of a column, against a separate fit to each value's rows."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from leastwise import Regressor
from leastwise.engine.grouped.members.fit import BATCHED
from leastwise.engine.methods import METHODS
from tests.driver import FIXED, LINEAR, codes
from tests.panel.data import csv

FEATURES = ["a", "b", "c", "d"]
USUAL = {"target": "y", "features": FEATURES}


def shops(seed=0, sizes=(40,) * 6, *, gaps=False):
    """Each shop has its own line and its own noise, which depend only on its number."""
    rng, shop = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    own = np.random.default_rng(7).normal(size=(len(sizes), 6))[shop]
    x = rng.normal(size=(len(shop), 4)) + 0.6 * rng.normal(size=(len(shop), 1))
    y = 40 + 3 * own[:, 4] + (x * own[:, :4]) @ [2, 1, 0.3, 0]
    y += np.exp(own[:, 5] / 2) * rng.normal(size=len(shop))
    frame = pd.DataFrame(x * [1, 10, 0.1, 3] + [0, 100, 1, -2], columns=FEATURES)
    frame = frame.assign(shop=[f"s{code}" for code in shop], y=y, w=rng.uniform(0.3, 3, len(y)))
    frame["day"], frame["till"] = rng.integers(0, 25, len(y)), rng.integers(0, 7, len(y))
    for column in "aby" if gaps else ():
        frame.loc[(rng.random(len(y)) < 0.1) & (shop > 0), column] = np.nan
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def members(api, model):
    return {member["key"]: member for member in api.read(model, "members")["members"]}


def batched_share(api, model):
    return (api.service.registry.get(model["id"]).fit.routes[:-1] == BATCHED).mean()


def assert_like_separate_fits(api, frame, options, new, rtol=1e-7):
    model = api.fit(csv(frame), by="shop", **options)
    found, predictions = members(api, model), np.array(api.predict(model, csv(new)), float)
    assert model["members"] == len(found) == frame["shop"].nunique()
    for key, rows in frame.groupby("shop"):
        member, alone = found[key], api.fit(csv(rows), **options)
        assert (member["pooled"], member["n_rows"]) == (False, alone["n_rows"])
        metrics = (np.array([*own["metrics"].values()], float) for own in (member, alone))
        assert_allclose(*metrics, rtol=rtol, atol=1e-9)
        for name, value in member["params"].items():
            assert name == "transform" or value == pytest.approx(alone["params"][name])
        if alone["coefficients"] is not None:
            line = dict(zip(model["terms"], member["coefficients"], strict=True))
            terms = [term for term in alone["terms"] if term in FEATURES]
            wanted = [alone["coefficients"][alone["terms"].index(term)] for term in terms]
            assert_allclose([line[term] for term in terms], wanted, rtol=rtol, atol=1e-9)
            assert member["intercept"] == pytest.approx(alone["intercept"], rel=rtol)
        own = (new["shop"] == key).to_numpy()
        assert_allclose(predictions[own], np.array(api.predict(alone, csv(new[own])), float), rtol)
    return model


UNBALANCED = (30, 31, 33, 38, 75, 14)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("kind", ["balanced", "weighted", "gaps"])
def test_linear_members_are_separate_fits(api, name, tuned, kind):
    sizes = (40,) * 6 if kind == "balanced" else UNBALANCED
    frame, new = (shops(seed, sizes, gaps=kind == "gaps") for seed in (0, 1))
    options = USUAL | {"method": name} | ({} if tuned else FIXED[name])
    options |= {} if kind == "balanced" else {"weights": "w"}
    if tuned and name == "ols":
        options |= {"missing": "impute", "folds": 4}
    model = assert_like_separate_fits(api, frame, options, new)
    if (name, tuned) != ("stagewise", True):
        assert batched_share(api, model) >= (0.5 if kind == "gaps" else 1)


@pytest.mark.parametrize(
    "options",
    [
        {"intercept": False},
        {"degree": 2, "features": ["a", "b"]},
        {"degree": 5, "features": ["b"]},
        {"transform": "log", "weights": "w"},
        {"transform": "auto"},
        {"method": "ridge", "transform": "sqrt"},
        {"method": "lasso", "lambda": 0.002, "transform": "log"},
        {"method": "ridge", "intercept": False, "scale": "none", "lambda": [0.1, 3, 100]},
        {"method": "ridge", "rule": "1se", "folds": 3, "seed": 5, "scale": "variance"},
        {"method": "ridge", "time": "day"},
        {"method": "ridge", "time": "day", "transform": "log"},
        {"folds": 3, "transform": "log"},
        {"method": "pcr", "split": "time"},
        {"method": "lasso", "groups": "till"},
        {"method": "lasso", "l1_ratio": 0.5, "lambda": [0.01, 1]},
        {"method": "lasso", "l1_ratio": 0.9},
        {"method": "lasso", "l1_ratio": 0},
        {"method": "lasso", "bound": 1.5},
        {"method": "lasso", "folds": "loo"},
        {"method": "lar", "variant": "lasso", "interactions": True},
        {"method": "subset", "criterion": "bic"},
        {"method": "subset", "criterion": "aic", "size": [1, 3]},
        {"method": "lwlr", **FIXED["lwlr"]},
        {"method": "lwlr", "features": ["a"]},
        {"method": "additive"},
        {"method": "additive", "time": "day", "features": ["a", "day"]},
    ],
    ids=str,
)
def test_options_hold_within_each_member(api, options):
    frame, new = (shops(seed, (50, 53, 60)) for seed in (2, 3))
    rtol = 1e-4 if options.get("degree") == 5 else 1e-7
    assert_like_separate_fits(api, frame, USUAL | options, new, rtol)


@pytest.mark.parametrize("folds", [10, "loo"])
def test_a_number_that_is_constant_where_present_gets_no_slope(api, folds):
    frame = shops(0, (30, 30, 30), gaps=True)
    frame.loc[(frame["shop"] == "s1") & frame["a"].notna(), "a"] = 0.0
    options = USUAL | {"method": "ridge", "lambda": 1, "folds": folds}
    model = assert_like_separate_fits(api, frame, options, shops(1, (9, 9, 9)))
    assert members(api, model)["s1"]["coefficients"][0] == 0


def test_copies_of_a_row_stay_in_one_fold(api):
    frame = shops(4, (30, 30, 33))
    frame = pd.concat([frame, frame.head(50)])
    assert_like_separate_fits(api, frame, USUAL | {"method": "ridge"}, frame)


@given(st.integers(0, 10**6), st.sampled_from(LINEAR[:-1]), st.floats(0, 8), st.floats(0, 9))
def test_nearly_dependent_or_distant_terms_give_the_separate_fit(api, seed, name, near, far):
    frame = shops(seed, (25, 28))
    frame["b"] = frame["a"] + 10**-near * frame["b"]
    frame["d"] += 10**far
    options = USUAL | {"method": name} | FIXED[name]
    model = api.fit(csv(frame), by="shop", **options)
    for _, rows in frame.groupby("shop"):
        wanted = api.fit(csv(rows), **options)["predictions"]
        assert_allclose(np.array(model["predictions"])[rows.index], wanted, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"transform": "log"}])
def test_small_singular_and_unseen_groups_use_the_pooled_model(api, options):
    frame = shops(0, (40, 40, 40, 5, 1, 40, 6))
    frame.loc[frame["shop"] == "s1", "c"] = 0.7
    frame.loc[frame["shop"] == "s2", "d"] = 3 * frame["a"] - 1
    model = api.fit(csv(frame), by="shop", **USUAL, **options)
    pooled, found = api.fit(csv(frame), **USUAL, **options), members(api, model)
    assert [key for key, own in found.items() if own["pooled"]] == ["s1", "s2", "s3", "s4"]
    assert found["s3"]["coefficients"] == pooled["coefficients"]
    assert found["s3"]["n_rows"] == 5
    assert "members_pooled" in codes(model)
    new = frame.head(4).assign(shop=["s0", "s3", "new", None])
    answer, wanted = (
        api.use("predict", m, csv(new), interval=0.9, interval_method="t") for m in (model, pooled)
    )
    for part in ("predictions", "lower", "upper"):
        assert answer[part][1:] == [*map(pytest.approx, wanted[part][1:3]), None]
    assert answer["flags"] == {"missing": [3], "unseen": [2], "outside": [], "pooled": [1]}
    url = f"/v1/models/{model['id']}/predict"
    scored = api.post(
        url, content=csv(new), headers={"Accept": "text/csv", "Content-Type": "text/csv"}
    )
    assert [line.split(",")[1] for line in scored.text.split()[1:]] == [
        "",
        "pooled",
        "unseen",
        "missing",
    ]
    assert "as 'pooled'" in api.refusal(url, csv(new), strict=True)["detail"]
    assert "(rows 2, 3)" in answer["notes"][codes(answer).index("pooled")]["message"]
    dropping = api.fit(csv(frame), by="shop", singular="drop", **USUAL, **options)
    assert [key for key, own in members(api, dropping).items() if own["pooled"]] == ["s3", "s4"]


@pytest.mark.parametrize("name", METHODS)
def test_groups_that_are_all_too_small_still_give_a_model(api, name):
    frame = shops(0, (2,) * 30)
    model = api.fit(csv(frame), by="shop", method=name, **USUAL, **FIXED[name])
    assert all(own["pooled"] for own in members(api, model).values())
    wanted = api.fit(csv(frame), method=name, **USUAL, **FIXED[name])
    assert_allclose(model["predictions"], wanted["predictions"])


@pytest.mark.parametrize("options", [{}, {"folds": "loo"}])
def test_a_level_that_a_member_lacks_comes_from_the_pooled_model(api, options):
    frame = shops(0, (60,) * 4)
    frame["size"] = np.array(["big", "mid", "small"])[frame["till"] % 3]
    frame["y"] += frame["size"].map({"big": 0, "mid": 50, "small": 200})
    frame["region"] = np.where(frame["shop"] < "s2", "north", "south")
    frame = frame[~(frame["shop"] + frame["size"]).isin(["s0big", "s1small"])]
    options = options | {"target": "y", "features": ["a", "size", "region"]}
    model = api.fit(csv(frame), by="shop", **options)
    assert not any(own["pooled"] for own in members(api, model).values())
    assert "constant_column" in codes(model)
    for key, rows in frame.groupby("shop"):
        alone = api.fit(csv(rows), formula="y ~ a + size")
        assert_allclose(api.predict(model, csv(rows)), alone["predictions"])
        new = rows.head(3).assign(a=0, size=["big", "mid", "small"])
        assert np.diff(api.predict(model, csv(new))) == pytest.approx([50, 150], abs=8), key


def test_t_intervals_and_diagnostics_are_each_members_own(api):
    frame, options = shops(0, UNBALANCED), USUAL | {"weights": "w", "diagnostics": True}
    model, asked = (
        api.fit(csv(frame), by="shop", **options),
        {"interval": 0.8, "interval_method": "t"},
    )
    found = api.use("predict", model, csv(frame), **asked)
    for _, rows in frame.groupby("shop"):
        alone = api.fit(csv(rows), **options)
        wanted = api.use("predict", alone, csv(rows), **asked)
        assert_allclose(np.array(found["upper"])[rows.index], wanted["upper"])
        for name, values in alone["diagnostics"].items():
            assert_allclose(np.array(model["diagnostics"][name])[rows.index], values)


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
