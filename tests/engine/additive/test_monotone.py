"""`increasing` and `decreasing` hold for the whole prediction, whatever the rows say."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.driver import Api
from tests.test_paths_agree import csv

GRID = np.concatenate([[-1e3], np.linspace(-2, 4, 601), [1e3]])


def table(seed, rows, start=0.0):
    """Make rows whose target rises and falls with `up` and `down`, and differently by level."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 3)) + start, columns=["up", "down", "free"])
    frame["shop"] = rng.choice(["p", "q", "r"], rows)
    up, down, free = frame["up"], frame["down"], frame["free"]
    sums = up + np.sin(rng.uniform(2, 12) * up) / 3 - down**2 + 3 * (up - 0.5) * (down - 0.5)
    sums += 2 * (up - 0.5) * (frame["shop"] == "p") + np.cos(6 * free) * (down - 0.5)
    frame["y"] = np.exp((sums + rng.normal(size=rows) * np.where(sums < 0, 1, 0.1)).clip(-4, 4))
    frame.loc[rng.random(rows) < 0.05, "free"] = None
    return frame


def assert_monotone(api, model, seed):
    others = table(seed, 8).drop(columns="y")
    others.loc[0, ["free", "shop"]], others.loc[1, ["up", "down"]] = (None, "new"), (3, -1)
    for name, sign in ("up", 1), ("down", -1):
        rows = others.loc[others.index.repeat(len(GRID))].assign(**{name: np.tile(GRID, 8)})
        found = np.reshape(api.predict(model, csv(rows)), (8, -1))
        assert (sign * np.diff(found)).min() >= -1e-12 * np.abs(found).max()


@pytest.fixture(scope="module")
def service():
    with Api.embedded(store="memory") as api:
        yield api


@settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    phases=["generate"],
    suppress_health_check=list(HealthCheck),
)
@given(
    seed=st.integers(0, 1_000),
    rows=st.sampled_from([60, 900]),
    pairs=st.sampled_from(["auto", ["up:down", "up:shop", "down:free"]]),
    loss=st.sampled_from([{}, {"transform": "log"}, {"transform": "sqrt"}, {"family": "gamma"}]),
)
def test_the_promise_holds_with_pairs_past_the_data_and_after_an_update(
    service, seed, rows, pairs, loss
):
    signs = {"increasing": "up", "decreasing": "down", "pairs": pairs}
    model = service.fit(csv(table(seed, rows)), target="y", method="additive", **signs, **loss)
    assert_monotone(service, model, seed)
    later = table(seed, 20) if "family" in loss else table(seed + 1, rows, start=0.6)
    assert_monotone(service, service.use("update", model, csv(later)), seed)


@pytest.mark.parametrize("more", [{}, {"degree": 2}, {"by": "shop"}], ids=str)
def test_auto_keeps_the_promise(api, more):
    signs = {"increasing": "up", "decreasing": "down"}
    assert_monotone(api, api.fit(csv(table(0, 300)), target="y", method="auto", **signs, **more), 0)


def test_a_true_promise_keeps_its_pair_and_lowers_the_error(api):
    rng = np.random.default_rng(0)
    x, new = rng.random((2, 1_000, 2))

    def truth(x):
        return np.tanh(30 * (x[:, 0] - 0.5)) + 3 * x[:, 0] * x[:, 1]

    rows = {"x": x, "y": truth(x) + rng.normal(0, 0.3, 1_000), "feature_names": ["a", "b"]}
    free, kept = (api.fit(**rows, method="additive", **own) for own in ({}, {"increasing": "a"}))
    errors = [np.std(api.predict(model, x=new) - truth(new)) for model in (free, kept)]
    assert "a:b" in [effect["name"] for effect in kept["effects"]]
    assert errors[1] < errors[0]


def test_a_related_feature_takes_over_what_the_promise_forbids(api):
    rng = np.random.default_rng(0)
    a = rng.normal(size=500)
    x = np.column_stack([a, a + rng.normal(0, 0.3, 500)])
    y = -a + rng.normal(0, 0.1, 500)
    model = api.fit(x=x, y=y, feature_names=["a", "b"], method="additive", increasing="a")
    assert model["metrics"]["r2"] > 0.88


def test_a_date_loses_its_cycles(api):
    days = pd.date_range("2020-01-01", periods=900)
    frame = pd.DataFrame({"day": days, "y": np.arange(900) / 50 + 5 * (days.day_of_week == 2)})
    model = api.fit(csv(frame[:700]), target="y", method="additive", increasing="day")
    for own in model, api.use("update", model, csv(frame[700:800])):
        assert np.diff(api.predict(own, csv(frame))).min() >= -1e-12
