"""The `params` of a model, or of a comparison's entry, give the same test again."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.driver import as_csv

SALES = (Path(__file__).parents[3] / "examples" / "sales.csv").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "additive", "time": "sold"},
        {"method": "additive", "seed": 4},
        {"method": "auto"},
        {"method": "auto", "candidates": ["ols", "ridge"], "time": "sold"},
        {"method": "lasso", "transform": "auto", "groups": "district"},
    ],
    ids=str,
)
def test_the_error_and_the_intervals_repeat(api, options):
    first = api.fit(SALES, target="price", **options)
    again = api.fit(SALES, method=first["method"], **first["params"])
    assert again["params"] == first["params"]
    assert again["cv_mse"] == pytest.approx(first["cv_mse"], rel=1e-9)
    bounds = [api.use("predict", model, SALES, interval=0.9)["upper"] for model in (first, again)]
    np.testing.assert_allclose(*bounds, rtol=1e-8)


@pytest.mark.parametrize(
    "other", ["additive", "ols", "stagewise", {"method": "lasso", "lambda": [1, 9]}]
)
def test_a_comparisons_winner_keeps_its_error(api, other):
    options = {"target": "price", "time": "sold", "candidates": [json.dumps(other)], "folds": 3}
    best = api.call("/v1/compare", SALES, **options)["results"][0]
    kept = api.fit(SALES, method=best["method"], **best["params"])
    assert kept["cv_mse"] == pytest.approx(best["cv_mse"], rel=1e-9)


def test_a_comparison_tests_fewer_rows_rather_than_skip_the_curves(make_api):
    random = np.random.default_rng(0)
    x = random.normal(size=(5_000, 5))
    table = as_csv(x, np.sin(2 * x).sum(axis=1) + random.normal(size=len(x)) / 2)
    api = make_api(max_compare_operations=1e10)
    best, *others = api.call("/v1/compare", table)["results"]
    assert best["method"] == "additive"
    assert best["cv_mse"] < others[0]["cv_mse"] / 2
    assert api.fit(table, method="additive", **best["params"])["cv_mse"] == best["cv_mse"]
