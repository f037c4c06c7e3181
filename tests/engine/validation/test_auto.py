"""What `method=auto` chooses, what it spends, and what it says."""

import numpy as np
import pytest

from tests.driver import LINEAR, linear_data


def scores(model):
    return {result["method"]: result["cv_mse"] for result in model["comparison"]}


def sentence(model):
    return next(note["message"] for note in model["notes"] if note["code"] == "method_chosen")


def test_curves_win_on_a_curve_and_the_lines_are_not_all_tried(api):
    x, y = linear_data(600)
    model = api.fit(method="auto", x=x, y=(curve := np.sin(3 * x[:, 0]) + 0.1 * y))
    assert model["method"] == model["comparison"][0]["method"] == "additive"
    assert [name for name, score in scores(model).items() if score] == ["additive", "ridge"]
    assert model["comparison"][-1]["error"]["code"] == "skipped"
    assert model["cv_mse"] == scores(model)["additive"]
    assert f"RMSE is {model['cv_mse'] ** 0.5:.3g}, against {curve.std():.2f}" in sentence(model)


def test_a_line_mostly_wins_on_a_line(api):
    tables = (linear_data(300, seed=seed) for seed in range(6))
    assert sum(api.fit(method="auto", x=x, y=y)["method"] in LINEAR for x, y in tables) >= 5


@pytest.mark.parametrize(("rows", "width"), [(12, 1), (60, 200), (120, 80)])
def test_tiny_and_wide_tables_get_a_line(api, rows, width):
    x, y = linear_data(rows, width)
    model = api.fit(method="auto", x=x, y=y)
    assert model["method"] in LINEAR
    assert scores(model)["additive"] is None
    assert model["cv_mse"] == scores(model)[model["method"]]


def test_noise_is_called_noise(api):
    x, y = linear_data(200)[0], np.random.default_rng(1).normal(size=200)
    assert "learned nothing" in sentence(api.fit(method="auto", x=x, y=y))


def test_without_an_intercept_a_line_is_chosen(api):
    x, y = linear_data(200)
    assert api.fit(method="auto", x=x, y=np.sin(y), intercept=False)["method"] in LINEAR


def test_with_folds_auto_scores_as_compare_does(api):
    x, y = linear_data(200)
    options = {"x": x, "y": y, "folds": 3, "candidates": ["ridge", "additive", "ols"]}
    ranking = {r["method"]: r["cv_mse"] for r in api.call("/v1/compare", **options)["results"]}
    assert scores(api.fit(method="auto", **options)) == pytest.approx(ranking)
