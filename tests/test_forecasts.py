"""Forecasts, as a user asks for them: from a table with a date, at the service's defaults."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from leastwise.engine.forecast.kalman import filtered
from leastwise.engine.forecast.layout import MONTH
from leastwise.engine.forecast.priors import SEASON, settings_for
from tests.driver import codes
from tests.test_paths_agree import from_sql


def csv(frame):
    return frame.to_csv(index=False).encode()


def series(count, step="MS", period=12, seed=0, noise=1.0):
    """A level that walks and rises, times a season."""
    rng, steps = np.random.default_rng(seed), np.arange(count)
    level = 100 + 30 * steps / count + 0.4 * noise * rng.normal(size=count).cumsum()
    y = level * (1 + 0.15 * np.sin(2 * np.pi * steps / period)) + noise * rng.normal(size=count)
    return pd.DataFrame({"date": pd.date_range("1990-01-01", periods=count, freq=step), "y": y})


def shops(count=48):
    """Six series, marked by two categories, that share a season and differ in size."""
    marks = [(shop, item) for shop in "abc" for item in ("tea", "jam")]
    frames = [
        series(count, seed=at).assign(shop=shop, item=item, y=lambda d, at=at: d.y * (1 + at * at))
        for at, (shop, item) in enumerate(marks)
    ]
    return pd.concat(frames).sort_values("date", kind="stable", ignore_index=True)


def fit(api, frame, **options):
    return api.fit(csv(frame), target="y", **{"method": "auto"} | options)


def forecast(api, model, frame, **options):
    return api.use("predict", model, csv(frame.drop(columns="y")), **options)


def relative_error(api, model, frame):
    return np.abs(forecast(api, model, frame)["predictions"] / frame.y - 1).mean()


def test_the_filter_agrees_with_statsmodels_across_gaps():
    settings, at, rng = settings_for(3 * MONTH, 4, 8), 3, np.random.default_rng(0)
    z, weights = np.append(0, rng.normal(size=29).cumsum()), np.ones(30)
    weights[[2, 11, 12]] = 0
    found = filtered(settings, z[None, None], weights[None], np.array([[30]]), np.array([False]))

    peer, (slope, drift, deviation) = KalmanFilter(1, 8), settings.decay[:, at]
    peer.bind(np.where(weights > 0, z, np.nan))
    design, transition = np.zeros((1, 8, 30)), np.diag([1, slope, drift, deviation, 1, 1, 1, 1])
    design[0, [0, 3]] = design[0, SEASON + np.arange(30) % 4, np.arange(30)] = 1
    transition[0, 1:3] = slope, drift
    peer["design"], peer["transition"], peer["obs_cov"] = design, transition, [[1.0]]
    peer["selection"], peer["state_cov"] = np.eye(8), settings.shocks[..., at]
    peer.initialize_known(np.zeros(8), settings.start[..., at])
    expected = peer.filter().predicted_state[[0, 1, 2, 3, 6, 7, 4, 5], -1]
    np.testing.assert_allclose(found.states[0, 0, 0, :, at], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "period", "count", "ahead"),
    [
        ("h", 24, 240, 24),
        ("D", 7, 100, 14),
        ("W", 52, 160, 26),
        ("MS", 12, 96, 12),
        ("ME", 12, 24, 12),
        ("MS", 12, 18, 6),
        ("QS", 4, 12, 4),
        ("YS", 1, 15, 3),
    ],
)
def test_any_step_and_a_short_history_are_forecast(api, step, period, count, ahead):
    frame = series(count + ahead, step, period)
    model = fit(api, frame[:count], time="date")
    assert model["method"] == "additive"
    assert relative_error(api, model, frame[count:]) < 0.045


@pytest.mark.parametrize("step", ["MS", "D"])
def test_gaps_and_any_order_of_the_rows_do_no_harm(api, step):
    frame = series(132, step, 12 if step == "MS" else 7)
    model = fit(api, frame[:120].sample(frac=0.7, random_state=0))
    assert relative_error(api, model, frame[120:]) < 0.03


def test_irregular_dates_get_the_recent_level(api):
    frame = series(900, "D", 1).sample(90, random_state=0).sort_values("date")
    assert relative_error(api, fit(api, frame[:85]), frame[85:]) < 0.03


def test_other_features_keep_their_effects(api):
    frame = series(108).assign(offer=np.random.default_rng(1).random(108) < 0.3)
    frame["y"] += 25 * frame.offer
    assert relative_error(api, fit(api, frame[:96]), frame[96:]) < 0.035


@pytest.mark.parametrize("options", [{}, {"time": "date"}])
def test_series_that_two_categories_mark_keep_their_own_levels(api, options):
    frame = shops()
    assert relative_error(api, fit(api, frame[:216], **options), frame[216:]) < 0.03


def test_a_young_series_borrows_its_season_unless_it_is_a_member(api):
    frame = shops(60).assign(name=lambda d: d.shop + d.item)[["name", "date", "y"]]
    past = frame[:288][lambda d: (d.name != "bjam") | (d.date >= "1993-07-01")]
    future = frame[288:][lambda d: d.name == "bjam"]
    assert relative_error(api, fit(api, past), future) < 0.04
    assert 0.06 < relative_error(api, fit(api, past, by="name"), future) < 0.25


def test_a_series_that_ends_early_is_forecast_from_its_own_end(api):
    frame = shops(60)
    is_cut = (frame.shop == "c") & (frame.date >= "1993-01-01")
    assert relative_error(api, fit(api, frame[~is_cut]), frame[is_cut][:24]) < 0.03


@pytest.mark.parametrize(("step", "period"), [("MS", 12), ("D", 7)])
def test_an_update_moves_the_level(api, step, period):
    frame = series(96, step, period)
    frame.loc[84:, "y"] *= 1.5
    model = fit(api, frame[:84])
    updated = api.use("update", model, csv(frame[84:90]))
    assert relative_error(api, model, frame[90:]) > 0.25
    assert relative_error(api, updated, frame[90:]) < 0.1


def test_explanations_sql_and_an_import_give_the_same_forecast(api):
    frame = shops(60)
    model, rows = fit(api, frame[:288]), frame[270:].assign(date=lambda d: d.date.astype(str))
    answer = forecast(api, model, rows, explain=True, interval=0.8)
    parts = answer["contributions"]
    assert {"date", "season(date)", "shop:item"} <= parts.keys()
    total = answer["baseline"] + np.sum(list(parts.values()), axis=0)
    np.testing.assert_allclose(total, answer["predictions"])
    path = f"/v1/models/{model['id']}/export"
    query = api.get(path, params={"format": "sql", "dialect": "sqlite", "table": "t"}).text
    database = sqlite3.connect(":memory:")
    rows.to_sql("t", database, index=False)
    np.testing.assert_allclose(pd.read_sql(query, database).prediction, answer["predictions"])
    database.close()
    copy = api.post("/v1/models/import", json=api.get(path).json()).json()
    again = forecast(api, copy, rows, interval=0.8)
    assert [again[key] for key in ("predictions", "upper")] == [
        answer["predictions"],
        answer["upper"],
    ]


def test_intervals_of_forecasts_hold_and_widen(api):
    frames = [series(72, seed=seed, noise=3).assign(name=f"s{seed}") for seed in range(30)]
    past, future = (pd.concat(own[rows] for own in frames) for rows in (slice(60), slice(60, None)))
    for options in ({}, {"by": "name"}):
        answer = forecast(api, fit(api, past, method="additive", **options), future, interval=0.8)
        lower, upper = np.array([answer["lower"], answer["upper"]])
        assert 0.72 < ((lower <= future.y) & (future.y <= upper)).mean() < 0.88
        assert (upper - lower)[11::12].mean() > 1.1 * (upper - lower)[::12].mean()


@pytest.mark.parametrize("method", ["ols", "additive", "blend"])
def test_later_records_get_intervals_that_allow_for_drift(api, method):
    covered = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        day, x = np.sort(rng.integers(0, 240, 600)), rng.normal(size=600)
        y = 2 * x + 0.5 * rng.normal(size=240).cumsum()[day] + 0.5 * rng.normal(size=600)
        frame = pd.DataFrame({"date": np.datetime64("2020-01-01") + day, "x": x, "y": y})
        model = fit(api, frame[:500], method=method, features=["date", "x"], folds=2)
        answer = forecast(api, model, frame[500:], interval=0.8)
        covered += [(answer["lower"] <= y[500:]) & (y[500:] <= answer["upper"])]
    assert 0.65 < np.mean(covered) < 0.95  # the rows of one table miss together


@pytest.mark.parametrize("method", ["auto", "ridge"])
@pytest.mark.parametrize(("options", "split"), [({}, "random"), ({"time": "date"}, "time")])
def test_the_answer_names_its_test_and_the_naive_error(api, method, options, split):
    frame = series(96).assign(y=np.tile(np.arange(12.0) ** 2, 8) + np.arange(96) // 12 * 5)
    model = fit(api, frame, method=method, date_parts=True, **options)
    test = model["forecast"]
    assert (test["date"], test["cv_split"], test["naive"]) == ("date", split, "the last year")
    assert "forecast" in codes(model)
    if method == "auto":
        assert test["rmse"] < test["naive_rmse"] == pytest.approx(5)
    else:  # its folds reach into a second year
        assert 5 <= test["naive_rmse"] < 10


def test_a_month_with_more_working_days_sells_more(api):
    frame = series(108, noise=0.3)
    months = frame.date.to_numpy("M8[M]")
    frame["y"] *= np.busday_count(months.astype("M8[D]"), (months + 1).astype("M8[D]"))
    assert relative_error(api, fit(api, frame[:96]), frame[96:]) < 0.015


def test_without_date_parts_there_is_only_a_trend(api):
    model = fit(api, series(96), method="additive", time="date", date_parts=False)
    assert [effect["name"] for effect in model["effects"]] == ["date"]
    answer = forecast(api, model, series(108)[96:], explain=True)
    assert list(answer["contributions"]) == ["date"]


@pytest.mark.parametrize("step", ["MS", "ME", "QS"])
def test_months_get_no_weekdays(api, step):
    model = fit(api, series(96, step), method="ols", date_parts=True)
    assert {term.partition("(")[0] for term in model["terms"]} == {"date", "month"}


@pytest.mark.parametrize("options", [{}, {"by": "shop"}])
def test_the_plot_shows_the_largest_series(api, options):
    model = fit(api, shops(), method="additive", **options)
    picture = api.get(f"/v1/models/{model['id']}/plots/forecast.svg").text
    assert all(text in picture for text in ("4 largest of 6 series", "c, jam", "80% interval"))


def test_a_straight_series_goes_on_straight(api):
    frame = series(60).assign(y=np.arange(60.0))
    assert relative_error(api, fit(api, frame[:54], method="additive"), frame[54:]) < 1e-5


def test_many_members_keep_their_forecast_under_a_small_budget(make_api):
    model = fit(make_api(max_compare_operations=1e9), shops().query("item == 'tea'"), by="shop")
    assert model["method"] == "additive"


def daily_counts(means):
    dates = pd.date_range("2022-01-03", periods=len(means))  # from a Monday
    return pd.DataFrame({"date": dates, "y": np.random.default_rng(0).poisson(means)})


@pytest.mark.parametrize("transform", ["none", "sqrt"])
def test_a_day_that_was_always_closed_stays_at_zero_as_the_others_grow(api, transform):
    means = (20 + 0.3 * np.arange(428)) * np.resize([1, 0.9, 0.9, 1, 1.2, 1.4, 0], 428)
    frame, is_closed = daily_counts(means), means[400:] == 0
    model = fit(api, frame[:400], method="additive", time="date", transform=transform)
    answer = forecast(api, model, frame[400:], interval=0.8, explain=True)
    predictions = np.array(answer["predictions"])
    assert not np.array([predictions, answer["lower"], answer["upper"]])[:, is_closed].any()
    np.testing.assert_allclose(predictions[~is_closed], means[400:][~is_closed], rtol=0.12)
    explained = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    np.testing.assert_allclose(explained, predictions, atol=1e-6)
    later = frame[400:].assign(date=frame.date.dt.strftime("%F"))
    np.testing.assert_allclose(from_sql(api, model, later), predictions, rtol=1e-9)


def test_zeros_that_chance_or_another_feature_explains_close_no_day(api):
    sparse = daily_counts(np.full(42, 0.3))
    assert (sparse[:35].groupby(sparse.date.dt.day_of_week).y.sum() == 0).any()
    model = fit(api, sparse[:35], method="additive")
    assert min(forecast(api, model, sparse[35:], interval=0.9)["upper"]) > 0

    is_open = (np.arange(207) % 7 < 6) & (np.arange(207) % 11 > 0)
    frame = daily_counts(50.0 * is_open).assign(open=1 * is_open)
    model = fit(api, frame[:200], method="additive")
    assert min(forecast(api, model, frame[200:].assign(open=1))["predictions"]) > 40
