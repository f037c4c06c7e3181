"""An update learns what the earlier rows lacked, nearly as well as a fit on all the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

ROWS = 600


def with_gaps(values, gaps):
    return [None if gap else value for value, gap in zip(values.tolist(), gaps, strict=True)]


def dates(days, unit="D"):
    return (np.datetime64("2024-01-01", unit) + days).astype(str)


# Each takes a generator, the other feature and whether the rows are the later ones, and returns
# a column and its effect.
def constant_flag(rng, x, later):
    flag = rng.integers(1 + later, size=ROWS)
    return flag, 30 * flag


def constant_that_jumps(rng, x, later):
    return np.full(ROWS, 5 + 2 * later), 30.0 * later


def constant_number(rng, x, later):
    values = rng.uniform(0, 6, ROWS) if later else np.full(ROWS, 2.5)
    return values, 4 * np.sin(values)


def constant_with_gaps(rng, x, later):
    values, gaps = 1 + later * rng.normal(size=ROWS), rng.random(ROWS) < 0.3
    return with_gaps(values, gaps), np.where(gaps, 5, 3 * values)


def one_level(rng, x, later):
    codes = rng.integers(1 + 3 * later, size=ROWS)
    return np.array(list("mabz"))[codes], np.array([0, 9, -4, 2])[codes]


def empty(rng, x, later):
    values, gaps = rng.normal(size=ROWS), rng.random(ROWS) < (0.2 if later else 1)
    return with_gaps(values, gaps), np.where(gaps, 5, 3 * values)


def no_gaps(rng, x, later):
    values, gaps = rng.normal(size=ROWS), rng.random(ROWS) < 0.3 * later
    return with_gaps(values, gaps), np.where(gaps, 30, 3 * values)


def two_values(rng, x, later):
    values = rng.uniform(size=ROWS) if later else rng.integers(2, size=ROWS)
    return values, 5 * np.sin(4 * values)


def range_above(rng, x, later):
    values = rng.uniform(0, 10 if later else 1, ROWS)
    return values, 3 * values


def range_both_ways(rng, x, later):
    values = rng.uniform(-1, 1, ROWS) * (5 if later else 1)
    return values, 3 * np.sin(values) + values**2 / 4


def range_in_a_pair(rng, x, later):
    values = rng.uniform(0, 3 if later else 1, ROWS)
    return values, 5 * values * x


def level_in_a_pair(rng, x, later):
    codes = rng.integers(3 + later, size=ROWS)
    return np.array(list("bcda"))[codes], np.array([-2, 0, 2, 6])[codes] * x


def weekends(rng, x, later):
    days = 7 * rng.integers(12, size=ROWS) + rng.integers(1 - later, 5 + 2 * later, ROWS)
    return dates(days), np.array([3, 1, 0, 1, 2, 9, -5])[days % 7]


def nights(rng, x, later):
    hours = rng.integers(0, 24, ROWS) if later else rng.integers(9, 17, ROWS)
    return dates(60 * (24 * rng.integers(9, size=ROWS) + hours), "m"), 4 * np.cos(hours / 3.8)


def seasons(rng, x, later):
    days = rng.integers(200, 1_000, ROWS) if later else rng.integers(200, size=ROWS)
    return dates(days), 4 * np.sin(days / 58.1)


def one_day(rng, x, later):
    days = rng.integers(1, 60, ROWS) * later
    return dates(days), days / 10 + 3 * (days % 7 == 5)


CHANGES = [
    *(constant_flag, constant_that_jumps, constant_number, constant_with_gaps, one_level),
    *(empty, no_gaps, two_values, range_above, range_both_ways, range_in_a_pair, level_in_a_pair),
    *(weekends, nights, seasons, one_day),
]


def table(change, seed, *, later):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, ROWS)
    column, effect = change(rng, x, later)
    truth = 20 + 2 * x + effect
    data = {"x": x, "c": column, "y": truth + rng.normal(size=ROWS) / 2}
    return {name: np.array(values, object).tolist() for name, values in data.items()}, truth


def joined(first, second):
    return {name: [*first[name], *second[name]] for name in first}


def reimported(api, model):
    answer = api.post("/v1/models/import", json=api.read(model, "export"))
    assert answer.status_code == 201, answer.text
    return answer.json()


@pytest.mark.parametrize("change", CHANGES)
def test_an_update_learns_what_is_new(api, change):
    options = {"method": "additive", "target": "y", "transform": "none", "folds": 2}
    (old, _), (new, _) = table(change, 0, later=False), table(change, 1, later=True)
    updated = api.use("update", reimported(api, api.fit(data=old, **options)), data=new)
    updated, refitted = reimported(api, updated), api.fit(data=joined(old, new), **options)
    for later in (False, True):
        data, truth = table(change, 2, later=later)
        own, best = (np.mean((api.predict(m, data=data) - truth) ** 2) for m in (updated, refitted))
        # The noise's variance is 0.25, so a test RMSE is within 4% of a refit's.
        assert own + 0.25 < 1.08 * (best + 0.25)


def test_an_exact_fit_takes_rows_that_differ(api):
    model = api.fit(method="additive", x=[[0, 1], [0, 2]] * 20, y=[20] * 40)
    model = api.use("update", model, x=[[1, 1], [1, 2]] * 15, y=[50] * 30)
    assert_allclose(api.predict(model, x=[[0, 1], [1, 1]]), [20, 50], rtol=1e-3)


@pytest.mark.parametrize("transform", ["log", "sqrt"])
@pytest.mark.parametrize(("noise", "shift", "reach"), [(0.9, 0, 1), (0.3, 1, 1), (0.3, 0, 2)])
def test_under_a_transform_an_update_is_close_to_a_refit(api, transform, noise, shift, reach):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(2_000, 2)) * np.repeat([1, reach], 1_000)[:, None]
    errors = np.append(rng.normal(0, 0.3, 1_000), rng.normal(shift, noise, 1_000))
    z = 3 + 2 * x[:, 0] + x[:, 1] + errors
    y, options = np.exp(z) if transform == "log" else z**2, {"transform": transform, "pairs": 0}
    first = api.fit(method="additive", x=x[:1_000], y=y[:1_000], folds=2, **options)
    updated = api.use("update", first, x=x[1_000:], y=y[1_000:])
    refitted = api.fit(method="additive", x=x, y=y, folds=2, **options)
    ratios = np.divide(api.predict(updated, x=x), refitted["predictions"])
    assert ratios.mean() == pytest.approx(1, abs=0.01)
    assert ratios.std() < 0.03


def test_a_row_a_day_keeps_the_trend_on_the_rows(api):
    days = np.arange(324)
    truth = 30 + days / 40 + 3 * np.sin(days / 23)
    y = truth + np.random.default_rng(0).normal(size=324) / 2
    model = api.fit(method="additive", data={"day": dates(days[:300]), "y": y[:300]}, target="y")
    for day in days[300:, None]:
        model = api.use("update", model, data={"day": dates(day), "y": y[day]})
    assert_allclose(
        api.predict(model, data={"day": dates(days[280:320])}), truth[280:320], atol=0.7
    )
