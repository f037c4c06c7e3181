"""Dates are used unasked, and a trend is carried into the future only on evidence."""

import numpy as np
import pandas as pd
import pytest

from leastwise.engine.predictor.calendar import CYCLES


def series(count, step="D"):
    times = pd.date_range("2015-01-01", periods=count, freq=step)
    return times, np.random.default_rng(0).normal(size=count)


def forecast(api, times, y, split, **options):
    texts = times.strftime("%Y-%m-%dT%H:%M").tolist()
    data = {"when": texts[:split], "y": np.array(y)[:split]}
    model = api.fit(method="auto", data=data, target="y", **options)
    return model, np.array(api.predict(model, data={"when": texts[split:]}))


def test_cycles_agree_with_pandas():
    seconds = np.random.default_rng(0).integers(-(2**32), 2**32, 2_000)
    times, days = pd.to_datetime(seconds, unit="s"), seconds / 86_400
    skipped = ~times.is_leap_year & (times.month > 2)
    assert np.array_equal(CYCLES["season"](days), times.day_of_year - 1 + skipped)
    assert np.array_equal(CYCLES["weekday"](days), times.day_of_week)
    assert np.array_equal(CYCLES["day of month"](days), times.day - 1)
    assert CYCLES["hour"](days) == pytest.approx(np.array(times.hour + times.minute / 60))


def test_season_weekday_and_holidays_carry_into_the_future(api):
    times, noise = series(2_555)
    thanksgiving = (times.month == 11) & (times.day_of_week == 3) & ((times.day - 1) // 7 == 3)
    truth = np.array(
        3 * np.sin(times.day_of_year / 58.1) - 2 * (times.day_of_week > 4) - 8 * thanksgiving
    )
    model, found = forecast(api, times, truth + 0.3 * noise, 2_190, time="when")
    assert [effect["name"] for effect in model["effects"][:2]] == ["season(when)", "weekday(when)"]
    assert np.sqrt(np.mean((found - truth[2_190:]) ** 2)) < 0.25
    parts = {part["name"]: part for part in api.read(model, "effects")["effects"]}
    odd = parts["weekday_of_month(when)"]
    assert odd["levels"][np.argmin(odd["effect"])] == "4th Thursday of November"
    assert parts["when"]["x"][0] == "2015-01-01"


def test_the_hour_may_act_differently_at_weekends(api):
    times, noise = series(2_000, "h")
    truth = np.array(np.sin(times.hour / 3.8) * np.where(times.day_of_week > 4, -1, 2))
    model, found = forecast(api, times, truth + 0.3 * noise, 1_700)
    assert "weekday(when):hour(when)" in [effect["name"] for effect in model["effects"]]
    assert np.sqrt(np.mean((found - truth[1_700:]) ** 2)) < 0.15


def test_each_level_keeps_its_own_season_from_under_two_years(api):
    times, city = series(730)[0].repeat(3), np.tile([0, 1, 2], 730)
    truth = np.array([10, -4, 1])[city] * np.sin(np.array(times.day_of_year) / 58.1)
    y = truth + np.random.default_rng(0).normal(size=len(truth))
    data = {"when": times.strftime("%F").tolist(), "city": [f"c{code}" for code in city], "y": y}
    past, future = ({k: v[s] for k, v in data.items()} for s in (slice(1_700), slice(1_700, None)))
    model = api.fit(method="auto", data=past, target="y", time="when")
    assert np.sqrt(np.mean((api.predict(model, data=future) - truth[1_700:]) ** 2)) < 0.5


def test_a_steady_trend_is_continued(api):
    times, noise = series(500)
    truth = np.arange(500) / 50 - 5
    options = {"candidates": ["additive"], "time": "when"}
    assert forecast(api, times, truth + 0.3 * noise, 400, **options)[1] == pytest.approx(
        truth[400:], abs=0.3
    )


def test_a_number_that_grows_with_time_does_not_throw_the_forecast(api):
    times, noise = series(400, "30D")
    spending = np.exp(np.arange(400) / 80 + 0.01 * np.cumsum(noise))
    y = np.random.default_rng(1).normal(size=400) / 10 - 30 * np.diff(np.log(spending), prepend=0)
    y = 10 + y.cumsum() + 30 * np.arange(400) / 80  # level, but for the spending's own wander
    data = {"when": times.strftime("%F").tolist(), "spending": spending, "y": y}
    past, future = ({k: v[s] for k, v in data.items()} for s in (slice(300), slice(300, None)))
    found = api.predict(api.fit(method="additive", data=past, target="y"), data=future)
    assert np.abs(found - y[299]).max() < np.ptp(y[:300])


def test_a_wandering_level_is_not_taken_for_a_slope(api):
    times, noise = series(800)
    y = 4 * np.sin(np.arange(800) / 35) + 0.3 * noise
    found = forecast(api, times, y, 440, candidates=["additive"])[1]  # while it rises fastest
    assert np.abs(found).max() < 4


PEAKS = {
    "last day": lambda times: times.is_month_end,
    "last three days": lambda times: times.days_in_month - times.day < 3,
    "last workday": lambda times: times.isin(pd.date_range(times[0], times[-1], freq="BME")),
    "first workday": lambda times: times.isin(pd.date_range(times[0], times[-1], freq="BMS")),
    "last Friday": lambda times: (times.days_in_month - times.day < 7) & (times.day_of_week == 4),
}


def test_the_ends_of_months_agree_with_pandas():
    times = pd.date_range("1896-01-01", "1905-12-31").union(series(4_018)[0])
    days = np.array((times - pd.Timestamp(0)).days) + 0.9
    left = np.minimum(times.days_in_month - times.day, 7)
    assert np.array_equal(CYCLES["days to month end"](days), left)
    workdays = PEAKS["first workday"](times) + 2 * PEAKS["last workday"](times)
    assert np.array_equal(CYCLES["workday of month"](days), workdays)
    assert all(np.isnan(cycle(np.array([np.nan]))) for cycle in CYCLES.values())


@pytest.mark.parametrize("peak", PEAKS)
@pytest.mark.parametrize("days", [300, 730])
def test_a_peak_follows_the_end_of_the_month(api, peak, days):
    times, noise = series(1_096)
    truth = 100 + 60 * np.array(PEAKS[peak](times))
    found = forecast(api, times, truth + noise, days, candidates=["additive"], folds=2)[1]
    assert found == pytest.approx(truth[days:], abs=4)


def test_each_of_many_levels_gets_a_season_rather_than_a_trend(api):
    rng, times = np.random.default_rng(0), series(129, "7D")[0].repeat(70)
    shop = np.arange(len(times)) % 70
    truth = 3 * rng.normal(size=70)[shop] * np.sin(np.array(times.day_of_year) / 58.1)
    data = {"when": times.strftime("%F").tolist(), "shop": [f"s{code}" for code in shop]}
    data["y"] = truth + rng.normal(size=len(times))
    past, future = ({k: v[s] for k, v in data.items()} for s in (slice(5_600), slice(5_600, None)))
    found = api.predict(api.fit(method="additive", data=past, target="y"), data=future)
    assert np.sqrt(np.mean((found - truth[5_600:]) ** 2)) < 0.5
