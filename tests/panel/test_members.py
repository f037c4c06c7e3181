"""A model for each value of a column, against a separate fit to each value's rows."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from leastwise.engine.grouped.members.fit import BATCHED
from leastwise.engine.methods import METHODS
from tests.driver import FIXED, LINEAR, codes
from tests.panel.data import csv
from tests.panel.shops import FEATURES, UNBALANCED, USUAL, members, shops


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


@given(
    st.integers(0, 10**6),
    st.sampled_from([name for name in LINEAR if name != "stagewise"]),
    st.sampled_from([{}, {"weights": "w"}, {"intercept": False}, {"time": "day"}, {"folds": 3}]),
)
def test_stacks_fit_awkward_groups_as_the_methods_own_code_does(api, seed, name, options):
    frame = shops(seed, np.random.default_rng(seed).choice([3, 6, 11, 30], 3), gaps=seed % 2)
    frame["b"] = frame["b"].where(frame["shop"] != "s0", 0.7)
    frame["c"] = (frame["c"] > 1.1).astype(float)
    frame["d"] = frame["d"].where(frame["shop"] != "s1", 3 * frame["a"])
    options = USUAL | {"by": "shop", "method": name} | options
    stacked = api.send_rows("/v1/models", csv(frame), **options).json()
    with patch("leastwise.engine.grouped.members.batch.fitting.solver_for", return_value=None):
        alone = api.send_rows("/v1/models", csv(frame), **options).json()
    assert stacked.get("detail") == alone.get("detail")
    assert stacked.get("predictions") == pytest.approx(alone.get("predictions"))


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
