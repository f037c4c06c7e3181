"""A blend as users meet it, on a table where three features act together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.driver import codes

NOISE = 0.3


def table(rows, seed, *, together=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (rows, 5)), columns=[*"abcd", "idle"])
    frame["shop"] = rng.choice(list("pqrst"), rows)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, rows), "D")
    frame["y"] = 2 * frame.d + (frame.shop == "p") + together * frame.a * frame.b * frame.c
    frame["y"] += NOISE * rng.normal(size=rows)
    frame.loc[::50, "idle"] = np.nan
    return frame


def csv(frame):
    return frame.to_csv(index=False).encode()


def rmse(api, model, frame):
    return np.sqrt(np.mean((api.predict(model, csv(frame)) - frame.y) ** 2))


OLD, NEW = table(900, 0), table(1_500, 1)


@pytest.fixture(scope="module")
def blend(api):
    return api.fit(csv(OLD), method="auto", target="y")


@pytest.fixture(scope="module")
def additive(api):
    return api.fit(csv(OLD), method="additive", target="y")


def test_auto_chooses_it_and_says_that_it_keeps_rows(api, blend, additive):
    assert blend["method"] == "blend"
    assert "rows_kept" in codes(blend)
    assert rmse(api, blend, NEW) < 1.5 * NOISE < 0.4 * rmse(api, additive, NEW)


def test_its_error_and_intervals_hold_on_new_rows(api, blend):
    assert 0.95 < np.sqrt(blend["cv_mse"]) / rmse(api, blend, NEW) < 1.25
    found = api.use("predict", blend, csv(NEW), interval=0.9)
    assert 0.88 < NEW.y.between(found["lower"], found["upper"]).mean() < 0.95


def test_params_give_the_same_model_error_and_intervals(api, blend):
    again = api.fit(csv(OLD), method="blend", **{"target": "y"} | blend["params"])
    assert again["cv_mse"] == blend["cv_mse"]
    first, second = (api.use("predict", own, csv(NEW[:9]), interval=0.9) for own in (blend, again))
    assert (first["predictions"], first["upper"]) == (second["predictions"], second["upper"])


def test_a_table_that_curves_explain_keeps_its_curves(api):
    frame = table(600, 2, together=0)
    model = api.fit(csv(frame.assign(y=frame.y + frame.a**2)), method="auto", target="y")
    assert model["method"] == "additive"


@pytest.mark.parametrize("method", ["kernel", "blend"])
def test_noise_is_not_learned_through_the_distance_or_the_levels(api, method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 21)), columns=[*map("x{}".format, range(20)), "y"])
    frame["level"] = rng.integers(0, 60, 200).astype(str) + np.str_("x")
    assert api.fit(csv(frame), method=method, target="y")["cv_mse"] > 0.97 * frame.y.var()


def test_it_has_the_additive_effects_and_one_more(api, blend, additive):
    effects = {own["name"]: own for own in api.read(blend, "effects")["effects"]}
    together = effects.pop("(together)")
    assert effects == {own["name"]: own for own in api.read(additive, "effects")["effects"]}
    assert set(together["features"][:3]) == set("abc")
    # The product's variance is (4/3)³, beside 16/3 for d.
    assert together["share"] == pytest.approx(0.3, abs=0.06)
    own, curves = (api.use("predict", m, csv(NEW[:50]), explain=True) for m in (blend, additive))
    parts = own["contributions"]
    assert_allclose(parts.pop("(together)"), np.subtract(own["predictions"], curves["predictions"]))
    assert parts == curves["contributions"]


def test_far_from_the_rows_it_is_the_additive_model_with_its_intervals(api, blend, additive):
    far = csv(NEW[:40].assign(a=40.0))
    own, curves = (api.use("predict", m, far, interval=0.9) for m in (blend, additive))
    assert own["predictions"] == curves["predictions"]
    assert own["flags"] == curves["flags"] != {}
    widths = [np.mean(np.subtract(one["upper"], one["lower"])) for one in (own, curves)]
    assert widths[0] > 0.6 * widths[1]


def test_an_update_of_an_import_is_about_as_good_as_a_refit(api, blend):
    copy = api.post("/v1/models/import", json=api.read(blend, "export")).json()
    assert api.predict(copy, csv(NEW[:20])) == api.predict(blend, csv(NEW[:20]))
    more = table(900, 3)
    updated = api.use("update", copy, csv(more))
    refit = api.fit(csv(pd.concat([OLD, more])), method="blend", target="y")
    assert rmse(api, updated, NEW) < min(rmse(api, blend, NEW), 1.07 * rmse(api, refit, NEW))


def test_an_update_learns_a_new_level(api, blend):
    def opened(frame):
        return frame.assign(y=frame.y + 8 - (frame.shop == "p"), shop="a new one")

    updated = api.use("update", blend, csv(opened(table(100, 4))))
    assert rmse(api, updated, opened(NEW)) < 2
    assert rmse(api, updated, NEW) < 1.2 * rmse(api, blend, NEW)


def test_the_centres_are_bounded_whatever_the_rows(api, monkeypatch):
    monkeypatch.setattr("leastwise.engine.kernel.trial._SIZES", (100, 200, 350))
    for module in ("trial", "regression"):
        monkeypatch.setattr(f"leastwise.engine.kernel.{module}.MOST_CENTRES", 400)
    model = api.fit(csv(table(5_000, 5)), method="blend", target="y", pairs=0, predictions=False)
    for own in (model, api.use("update", model, csv(OLD))):
        (note,) = (note for note in own["notes"] if note["code"] == "rows_kept")
        assert "keeps 400 centres" in note["message"]
        assert rmse(api, own, NEW) < 2 * NOISE


def test_a_forecast_keeps_its_trend(api):
    frame = pd.concat([OLD, NEW]).sort_values("day")
    frame["y"] += (frame.day - frame.day.min()).dt.days / 20
    past, future = frame[:2_000], frame[2_000:]
    own, curves = (
        api.fit(csv(past), method=name, target="y", time="day") for name in ("blend", "additive")
    )
    assert rmse(api, own, future) < 0.6 * rmse(api, curves, future)


def test_auto_gives_a_line_the_targets_transform(api):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 2))
    model = api.fit(method="auto", x=x, y=np.exp(x @ [1, -0.5] + 0.01 * rng.normal(size=25)))
    assert model["params"]["transform"] == "log"
    assert model["coefficients"] == pytest.approx([1, -0.5], abs=0.01)
