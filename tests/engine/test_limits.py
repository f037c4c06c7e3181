"""Natural and learned limits, on every way to a prediction."""

import numpy as np
import pandas as pd
import pytest

from tests.driver import codes
from tests.test_paths_agree import csv, from_sql

FAR = pd.DataFrame({"x": [-30.0, -1, 0.5, 2, 30], "shop": "a"})


def rising(kind, rows=120):
    rng = np.random.default_rng(0)
    x, noise = rng.random(rows), rng.normal(size=rows)
    y = {
        "amount": np.abs(2 + 20 * x + noise),
        "count": rng.poisson(6 * x),
        "share": np.clip(0.1 + 0.8 * x + noise / 20, 0, 1),
        "outcome": 1 * (rng.random(rows) < x),
    }[kind]
    return pd.DataFrame({"x": x, "shop": rng.choice(["a", "b"], rows), "y": y})


@pytest.mark.parametrize("kind", ["amount", "count", "share", "outcome"])
@pytest.mark.parametrize("more", [{}, {"candidates": ["subset"]}, {"by": "shop"}], ids=str)
def test_auto_stays_within_what_the_target_can_be(api, kind, more):
    file, most = csv(rising(kind)), 1 if kind in ("share", "outcome") else np.inf
    model = api.fit(file, target="y", method="auto", **more)
    answer = api.use("predict", model, csv(FAR), interval=0.9, quantiles=[0.05, 0.95], explain=True)
    predictions = answer["predictions"]
    found = np.array([predictions, answer["lower"], answer["upper"], *answer["quantiles"].values()])
    assert 0 <= found.min() <= found.max() <= most
    explained = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    assert explained == pytest.approx(predictions, abs=1e-6)
    assert from_sql(api, model, FAR) == pytest.approx(predictions)
    assert api.predict(model, data=FAR[:1].to_dict("records")) == pytest.approx(predictions[:1])
    again = api.fit(file, method=model["method"], **model["params"])
    imported = api.post("/v1/models/import", json=api.read(model, "export")).json()
    for other in again, imported:
        bounds = api.use("predict", other, csv(FAR), interval=0.9)
        for name in "predictions", "lower", "upper":
            assert bounds[name] == pytest.approx(answer[name])


def test_a_negative_target_lifts_the_natural_floor(api):
    x = np.arange(10.0)[:, None]
    model = api.fit(x=x, y=x[:, 0], method="ols", limits="natural")
    answer = api.use("predict", model, x=[[-5.0], [5.0]])
    assert (answer["predictions"], answer["flags"]["limited"]) == (pytest.approx([0, 5]), [0])
    assert api.predict(api.use("update", model, x=[[11]], y=[11]), x=[[-5]]) == [0]
    later = api.use("update", model, x=[[-1]], y=[-1])
    assert api.predict(later, x=[[-5]]) == pytest.approx([-5])


@pytest.mark.parametrize("by", [{}, {"by": "shop"}], ids=str)
def test_a_learned_ceiling_is_flagged_and_can_be_lifted(api, by):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((1_500, 3)), columns=["a", "b", "c"])
    table["y"] = np.minimum(table.sum(axis=1), 1.8) + rng.normal(0, 0.02, 1_500) - 5
    table["shop"] = rng.choice(["p", "q"], 1_500)
    rows = [{"a": size, "b": size, "c": size, "shop": "p"} for size in (0.3, 0.85, 0.95)]
    options = {"target": "y", "method": "additive", "pairs": 0} | by
    model = api.fit(csv(table), **options)
    answer = api.use("predict", model, data=rows)
    assert answer["predictions"][1] == answer["predictions"][2]
    assert answer["flags"]["limited"] == [1, 2]
    for _ in range(2):  # the second takes the shortcut for a known record
        assert api.use("predict", model, data=rows[2:])["flags"]["limited"] == [0]
    free = api.fit(csv(table), **options, limits="natural")
    assert "limited" not in codes(free)
    answer = api.use("predict", free, data=rows)
    assert "flags" not in answer
    assert answer["predictions"][1] < answer["predictions"][2]
