"""Each feature's contribution to a prediction."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.methods import METHODS
from tests.driver import linear_data


def houses(rows, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(40, 160, rows), rng.uniform(0, 60, rows)
    city = rng.choice(["Oslo", "Bergen", "Tromsø"], rows)
    price = 60 + 3 * area - age + 80 * (city == "Oslo") + 5 * rng.normal(size=rows)
    return {"area": area.tolist(), "age": age.tolist(), "city": city.tolist(), "price": price}


NEW = [
    {"area": 150, "age": 30, "city": "Oslo"},
    {"area": 50, "age": None, "city": "Bergen"},
    {"area": 100, "age": 5, "city": "Rome"},
]


@pytest.mark.parametrize("transform", ["none", "log", "sqrt"])
@pytest.mark.parametrize("method", METHODS)
def test_contributions_add_up_and_point_the_right_way(api, method, transform):
    options = {"method": method, "transform": transform, "missing": "impute"}
    model = api.fit(data=houses(300), target="price", **options)
    found = api.use("predict", model, data=NEW, explain=True, unpredictable="null")
    parts = {name: np.array(own, float) for name, own in found["contributions"].items()}
    assert {name for name in parts if ":" not in name} - {"(together)"} == {"area", "age", "city"}
    total = found["baseline"] + sum(parts.values())
    assert_allclose(total, np.array(found["predictions"], float), rtol=1e-10)
    assert found["baseline"] == pytest.approx(357, rel=0.06)
    assert parts["area"][:2] == pytest.approx([150, -150], rel=0.35)
    assert parts["city"][0] > 30 > abs(parts["age"][0])


def test_a_linear_contribution_is_the_coefficient_times_the_distance_from_the_mean(api):
    x, y = linear_data()
    model = api.fit(x=x, y=y)
    found = api.use("predict", model, x=x, explain=True)
    wanted = (x - x.mean(axis=0)) * model["coefficients"]
    assert_allclose(np.transpose([*found["contributions"].values()]), wanted, atol=1e-12)
    assert found["baseline"] == pytest.approx(y.mean())


def test_powers_belong_to_their_feature_and_products_to_their_pair(api):
    model = api.fit(data=houses(200), target="price", degree=2, interactions=True)
    found = api.use("predict", model, data=NEW[:1], explain=True)["contributions"]
    assert list(found) == ["area", "age", "city", "area:age", "area:city", "age:city"]


def test_a_local_fit_gives_a_bend_to_the_feature_that_bends(api):
    x = np.random.default_rng(0).uniform(-2, 2, (1_500, 2))
    model = api.fit(method="lwlr", k=0.25, x=x, y=x[:, 0] ** 2 + x[:, 1])
    found = api.use("predict", model, x=[[1.5, 1], [-1.5, -1]], explain=True)["contributions"]
    assert found["x1"] == pytest.approx([1, -1], abs=0.15)
    assert found["x0"] == pytest.approx([2.25 - 4 / 3] * 2, abs=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_rows_without_a_prediction_and_an_answer_as_csv(api, method):
    model = api.fit(method=method, data=houses(100), target="price", missing="drop")
    options = {"explain": True, "interval": 0.8, "unpredictable": "null", "missing": "drop"}
    assert api.use("predict", model, data=NEW[1:2], **options)["contributions"]["area"] == [None]
    answer = api.post(
        f"/v1/models/{model['id']}/predict",
        json={"data": NEW[:2]} | options,
        headers={"Accept": "text/csv"},
    )
    table = pd.read_csv(io.BytesIO(answer.content))
    total = table.baseline + table.filter(like="contribution:").sum(axis=1, skipna=False)
    assert_allclose(total, table.prediction)
    assert table.prediction.isna().tolist() == [False, True]
