"""`auto` picks the family: counts, amounts and shares, gross errors and long tails."""

import numpy as np
import pandas as pd
import pytest

from tests.driver import codes
from tests.test_paths_agree import csv


def table(kind, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.uniform(0, 2, rows), rng.uniform(0.1, 3, rows)
    mean = np.exp(1.5 * x - 1)
    claims = rng.gamma(rng.poisson(mean**0.5 / 2), 200 * mean**0.5)
    y = {
        "level": x + rng.normal(size=rows),
        "steady": 20 + 3 * x + rng.normal(size=rows),
        "count": rng.poisson(mean),
        "claims": claims,
        "outcome": 1 * (rng.random(rows) < mean / (1 + mean)),
        "exposed count": rng.poisson(mean * years),
        "exposed claims": claims * years,
        "exposed amount": rng.gamma(2, mean * years),
    }[kind]
    return pd.DataFrame({"x": x, "y": y} | ({"years": years} if "exposed" in kind else {}))


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        ("level", "gaussian"),
        ("steady", "gaussian"),
        ("count", "poisson"),
        ("claims", "tweedie"),
        ("outcome", "binomial"),
        ("exposed count", "poisson"),
        ("exposed claims", "tweedie"),
        ("exposed amount", "gamma"),
    ],
)
def test_it_says_which_family_and_its_params_give_the_same_model(api, kind, family):
    file, exposure = csv(table(kind)), {"exposure": "years"} if "exposed" in kind else {}
    model = api.fit(file, target="y", method="auto", **exposure)
    assert model["params"]["family"] == family
    assert ("family_chosen" in codes(model)) == (family != "gaussian")
    again = api.fit(file, method=model["method"], **model["params"])
    assert again["cv_mse"] == pytest.approx(model["cv_mse"])
    first, second = (api.use("predict", own, file, interval=0.9) for own in (model, again))
    for name in "predictions", "lower", "upper":
        assert first[name] == pytest.approx(second[name])


@pytest.mark.parametrize("more", [{"method": "ols"}, {"method": "additive", "by": "shop"}], ids=str)
def test_a_named_method_may_leave_its_family_open(api, more):
    file = csv(table("count").assign(shop=["a", "b"] * 200))
    model = api.fit(file, target="y", family="auto", **more)
    assert (model["method"], model["params"]["family"]) == (more["method"], "poisson")


def test_a_transform_that_was_asked_for_is_kept(api):
    model = api.fit(csv(table("count")), target="y", method="auto", transform="sqrt")
    assert "target_transformed" in codes(model)


@pytest.mark.parametrize(
    "slips", [{10: 100}, {20: 10}, {31: 10}, {30: 0.1}, {2: 100, 27: 0.1}, {17: -1e4}], ids=str
)
def test_slips_do_not_move_a_calibration_line(api, slips):
    x = np.repeat([0, 1, 2, 5, 10, 20, 50, 100.0], 4)
    y = 0.02 + x / 100 + np.random.default_rng(0).normal(0, 0.002, 32)
    y[list(slips)] *= list(slips.values())
    model = api.fit(x=x[:, None], y=y, method="auto")
    assert model["params"]["family"] == "huber"
    assert api.predict(model, x=[[0], [70]]) == pytest.approx([0.02, 0.72], abs=0.004)


@pytest.mark.parametrize(("rows", "errors"), [(300, 6), (6_000, 1), (40_000, 1)])
def test_gross_errors_do_not_move_the_curves_of_a_price(api, rows, errors):
    rng = np.random.default_rng(1)
    x = rng.random((rows, 3))
    mean = np.exp(2 * x[:, 0] + np.sin(4 * x[:, 1]))
    y = mean * rng.lognormal(-0.02, 0.2, rows)
    y[1 : 1 + errors] *= 100 if errors > 1 else 1e5
    model = api.fit(x=x, y=y, method="auto", predictions=False)
    assert np.mean(np.abs(api.predict(model, x=x[:300]) / mean[:300] - 1)) < 0.05


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_a_long_tail_counts_in_the_mean(api, tail, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((500, 1))
    noise = rng.lognormal(0, 1.5, 500) if tail == "lognormal" else 1 + rng.pareto(1.7, 500)
    y = np.exp(x[:, 0]) * noise
    model = api.fit(x=x, y=y, method="auto")
    assert model["params"].get("family") != "huber"
    assert np.mean(model["predictions"]) == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("rows", [400, 5_000])
@pytest.mark.parametrize("kind", ["exposed count", "exposed claims", "exposed amount"])
def test_a_gross_error_beside_an_exposure_is_named(api, kind, rows):
    sound, options = table(kind, rows), {"target": "y", "method": "auto", "exposure": "years"}
    assert "outliers" not in codes(api.fit(csv(sound), **options))
    sound.loc[6, "y"] = slip = round(300 * sound["y"].max(), -3)
    notes = api.fit(csv(sound), **options)["notes"]
    (message,) = (note["message"] for note in notes if note["code"] == "outliers")
    assert f"{slip:.0f}" in message


def test_a_negative_count_with_an_exposure_is_refused_by_row(api):
    rows = table("exposed count")
    rows.loc[6, "y"] = -1
    refusal = api.refusal("/v1/models", csv(rows), target="y", method="auto", exposure="years")
    assert "Row 7" in refusal["detail"]


@pytest.mark.parametrize("price", [1, 3.37])
def test_days_that_never_sold_are_forecast_to_sell_nothing(api, price):
    days = pd.date_range("2021-01-01", periods=500)
    sold = np.random.default_rng(0).poisson(50 + np.arange(500) / 8) * (days.day_of_week < 5)
    model = api.fit(csv(pd.DataFrame({"day": days, "y": price * sold})), method="auto")
    saturday, monday = api.predict(model, data={"day": ["2022-10-15", "2022-10-17"]})
    assert 0 <= saturday < 0.25
    assert monday == pytest.approx(132 * price, rel=0.15)


def test_a_score_with_a_top_is_no_count(api):
    rng = np.random.default_rng(0)
    x = rng.random((600, 1))
    y = 10 - rng.poisson(7 * x[:, 0] ** 2).clip(max=10)
    assert api.fit(x=x, y=y, method="auto")["params"].get("family", "gaussian") == "gaussian"


def test_booleans_are_outcomes_of_1_and_0(api):
    ones = pd.DataFrame(
        {"x": np.arange(60) % 17, "y": 1 * (np.arange(60) % 17 > np.arange(60) % 13)}
    )
    truths = csv(ones.astype({"y": bool}))
    model, same = (api.fit(file, target="y", method="auto") for file in (truths, csv(ones)))
    assert model["params"] == same["params"]
    assert api.use("evaluate", model, truths)["metrics"] == same["metrics"]
    assert "'true'" in api.refusal(data={"x": [1, 2, 3], "y": [5, True, 7]}, target="y")["detail"]


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.parametrize("events", [1, 10])
def test_curves_do_not_pass_through_rare_events(api, family, events):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).assign(years=2, y=0.0)
    rows.loc[: events - 1, "y"] = 1 if family == "poisson" else rng.gamma(2, 500, events)
    model = api.fit(csv(rows), target="y", method="additive", family=family, exposure="years")
    ratios = np.array(api.predict(model, csv(rows))) / rows.y.mean()
    assert 1 / 4 < np.median(ratios) <= ratios.max() < 10


def test_no_event_at_all_is_refused_by_its_cause(api):
    rows = csv(pd.DataFrame({"x": range(40), "years": 2, "y": 0}))
    problem = api.refusal("/v1/models", rows, target="y", method="auto", exposure="years")
    assert "Every target is 0" in problem["detail"]
