"""What `method=auto` chooses, what it spends, and what it says."""

import numpy as np
import pytest

from tests.driver import LINEAR, as_csv, linear_data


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
    again = api.fit(method=model["method"], x=x, y=y, **model["params"])
    assert again["cv_mse"] == pytest.approx(model["cv_mse"], rel=1e-9)


def test_a_sparse_line_among_many_features_is_found_though_ridge_is_far_behind(api):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 80))
    model = api.fit(method="auto", x=x, y=3 * x[:, 0] - 2 * x[:, 1] + rng.normal(size=200))
    assert scores(model)["ridge"] > 1.5 * model["cv_mse"]
    assert np.flatnonzero(np.abs(model["coefficients"]) > 0.3).tolist() == [0, 1]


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


def test_the_options_of_additive_reach_that_candidate(api):
    x = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    y = x[:, 0] ** 2 + x[:, 0] * x[:, 1]
    for model in (
        api.fit(x=x, y=y, method="auto", pairs=0, smoothing=2),
        api.fit(as_csv(x, y), method="auto", pairs=0, smoothing=2),
    ):
        assert (model["params"]["pairs"], model["params"]["smoothing"]) == (0, 2)
        assert {effect["name"] for effect in model["effects"]} == {"x0", "x1"}
    refused = api.refusal(x=x, y=y, method="auto", pairs=0, candidates=["ridge"])
    assert "not among the `candidates`" in refused["detail"]


def curved_with_a_city():
    rng = np.random.default_rng(0)
    x, city = rng.uniform(-2, 2, (2, 200)), rng.choice(["Oslo", "Rome"], 200)
    return {"a": x[0], "b": x[1], "city": city, "y": x[0] ** 2 + x[1] + rng.normal(size=200) / 9}


@pytest.mark.parametrize(
    "wrong", [{"baseline": "city=Lima"}, {"baseline": "town=Oslo"}, {"pairs": "a:z"}]
)
def test_a_wrong_name_is_refused_whichever_candidate_would_win(api, wrong):
    refused = api.refusal(data=curved_with_a_city(), target="y", method="auto", **wrong)
    assert [error["loc"] for error in refused["errors"]] == [list(wrong)]


def test_a_note_names_the_options_that_the_winner_has_no_use_for(api):
    model = api.fit(data=curved_with_a_city(), target="y", method="auto", baseline="city=Rome")
    said = {note["code"]: note["message"] for note in model["notes"]}
    assert model["method"] == "additive"
    assert "`baseline`" in said["option_unused"]


def test_pairs_name_the_columns_of_a_formulas_curves(api):
    options = {"method": "auto", "formula": "y ~ s(a) + s(b)", "pairs": "a:b"}
    assert "s(a):s(b)" in [
        e["name"] for e in api.fit(data=curved_with_a_city(), **options)["effects"]
    ]


def test_a_line_wins_where_it_is_exact(api):
    data = curved_with_a_city()
    data["y"] = 0.1 * (data["city"] == "Oslo")
    assert api.fit(data=data, target="y", method="auto")["coefficients"] is not None


@pytest.mark.parametrize("role", ["groups", "time"])
def test_lines_are_tuned_in_a_fold_of_one_group_or_one_time(api, role):
    x, y = linear_data(24, width=2, noise=0.1)
    data = {"a": x[:, 0].tolist(), "b": x[:, 1].tolist(), "wave": [1, 2] * 12, "y": y.tolist()}
    model = api.fit(method="auto", data=data, target="y", features=["a", "b"], **{role: "wave"})
    assert all(scores(model)[name] < 0.05 for name in ("ols", "ridge", "lasso", "subset"))
