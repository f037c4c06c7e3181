"""The additive model finds what was put into simulated data, and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.driver import codes

CURVES = {
    "wave": lambda v: np.sin(6 * v),
    "bowl": lambda v: 4 * (v - 0.5) ** 2,
    "line": lambda v: v,
}


def columns(rows, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(size=rows) for name in [*CURVES, "idle"]}, rng


def summed(data):
    return sum(curve(data[name]) for name, curve in CURVES.items())


def effects(api, model):
    return {part["name"]: part for part in api.read(model, "effects")["effects"]}


def rmse(found, wanted):
    return np.sqrt(np.mean((np.array(found) - wanted) ** 2))


def test_curves_are_recovered_within_their_bands(api):
    data, rng = columns(3_000)
    y = summed(data) + 0.3 * rng.normal(size=3_000)
    model = api.fit(method="additive", data=data | {"y": y}, target="y")
    assert [effect["name"] for effect in model["effects"]] == ["wave", "bowl", "line", "idle"]
    assert model["effects"][0]["importance"] == pytest.approx(
        CURVES["wave"](data["wave"]).std(), 0.03
    )
    assert model["effects"][0]["df"] > 5 > 3 > model["effects"][3]["df"]
    inside = []
    for name, curve in CURVES.items():
        part = effects(api, model)[name]
        truth = curve(np.array(part["x"])) - curve(data[name]).mean()
        assert rmse(part["effect"], truth) < 0.025
        assert sum(part["rows"]) == pytest.approx(3_000)
        inside += list((part["lower"] <= truth) & (truth <= part["upper"]))
    assert np.mean(inside) > 0.85
    assert model["cv_mse"] == pytest.approx(0.09, 0.12)


def test_a_pair_is_found_and_can_be_named_or_forbidden(api):
    def truth(data):
        return summed(data) + 4 * (data["idle"] - 0.5) * np.cos(4 * data["line"])

    (data, rng), new = columns(3_000), columns(500, seed=1)[0]
    options = {"method": "additive", "target": "y"}
    options["data"] = data | {"y": truth(data) + 0.3 * rng.normal(size=3_000)}
    for pairs in ("auto", 1, ["idle:line"]):
        model = api.fit(**options, pairs=pairs)
        assert [name for name in effects(api, model) if ":" in name] == ["line:idle"]
        assert rmse(api.predict(model, data=new), truth(new)) < 0.06
    pair = effects(api, model)["line:idle"]
    assert np.shape(pair["grid"]) == (len(pair["x"]), len(pair["y"]))
    assert rmse(api.predict(api.fit(**options, pairs=0), data=new), truth(new)) > 0.4
    assert "Did you mean 'idle'?" in api.refusal(**options, pairs=["line:idel"])["detail"]


@pytest.mark.parametrize("rows", [200, 5_000])
def test_pure_noise_gives_a_nearly_flat_model_and_an_honest_error(api, rows):
    rng = np.random.default_rng(0)

    def table():
        numbers = {f"x{j}": rng.normal(size=rows) for j in range(10)}
        return numbers | {"shop": [f"s{code}" for code in rng.integers(rows // 4, size=rows)]}

    y = rng.normal(size=rows)
    model = api.fit(method="additive", data=table() | {"y": y}, target="y", folds=4)
    assert np.std(api.predict(model, data=table())) < 4 / np.sqrt(rows)
    assert model["cv_mse"] > 0.99 * y.var()


def test_the_held_out_error_is_that_of_fits_to_the_other_rows(api):
    """Knots, levels, pairs, penalties and the transform all come from the training rows."""
    data, rng = columns(400)
    data["y"] = np.exp(summed(data) + data["idle"] * data["line"] + 0.2 * rng.normal(size=400))
    halves = np.arange(400) % 2
    options = {"method": "additive", "target": "y"}
    whole = api.fit(**options, data=data, groups=halves, folds=2)
    errors = []
    for half in (0, 1):
        train, test = ({k: v[halves == side] for k, v in data.items()} for side in (half, 1 - half))
        errors.append(rmse(api.predict(api.fit(**options, data=train), data=test), test["y"]) ** 2)
    assert whole["cv_mse"] == pytest.approx(np.mean(errors), rel=1e-9)


def test_rare_levels_shrink_and_each_of_many_gets_its_own_slope(api):
    rng = np.random.default_rng(0)
    level, x = rng.integers(150, size=3_000), rng.uniform(-1, 1, 3_000)
    heights, slopes = rng.normal(size=(2, 150))
    truth = heights[level] + slopes[level] * x
    data = {"shop": [f"s{code}" for code in level], "x": x}
    model = api.fit(
        method="additive", data=data | {"y": truth + 0.3 * rng.normal(size=3_000)}, target="y"
    )
    assert rmse(model["predictions"], truth) < 0.13
    answer = api.use("predict", model, data={"shop": ["new", "s1"], "x": [0, 0]}, interval=0.9)
    assert answer["predictions"][0] == pytest.approx(heights.mean(), abs=0.1)
    assert answer["flags"]["unseen"] == [0]
    unseen, known = np.subtract(answer["upper"], answer["lower"])
    assert unseen > 2 * known


def test_a_missing_number_has_an_effect_of_its_own(api):
    data, rng = columns(1_000)
    gaps = rng.random(1_000) < 0.3
    y = np.where(gaps, 5, data["line"]) + 0.1 * rng.normal(size=1_000)
    line = [None if gap else value for gap, value in zip(gaps, data["line"].tolist(), strict=True)]
    model = api.fit(method="additive", data={"line": line, "y": y}, target="y")
    assert_allclose(api.predict(model, data={"line": [None, 0.25]}), [5, 0.25], atol=0.03)


def test_a_skewed_target_is_transformed_and_predicted_without_bias(api):
    data, rng = columns(6_000)
    y = np.exp(summed(data) + 0.5 * rng.normal(size=6_000))
    model = api.fit(method="additive", data=data | {"y": y}, target="y")
    assert api.read(model, "effects")["transform"] == "log"
    assert "target_transformed" in codes(model)
    new = columns(2_000, seed=1)[0]
    ratios = api.predict(model, data=new) / np.exp(summed(new) + 0.5**2 / 2)
    assert ratios.mean() == pytest.approx(1, abs=0.025)  # a plain inverse would give 0.88
    answer = api.use("predict", model, data=new, explain=True)
    total = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    assert_allclose(total, answer["predictions"], rtol=1e-9)


@pytest.mark.parametrize("transform", ["none", "sqrt", "log"])
def test_a_curve_continues_past_the_data_and_never_explodes(api, transform):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    model = api.fit(
        method="additive", x=x, y=1 + 3 * x + 0.05 * rng.normal(size=300), transform=transform
    )
    answer = api.use("predict", model, x=[1.1, 8, 1e12, -1e12], interval=0.9)
    near, *far = answer["predictions"]
    assert near == pytest.approx(4.3, abs=0.15)
    assert np.abs(far).max() < 7
    assert answer["lower"][1] < 25 < answer["upper"][1]
    assert answer["flags"]["outside"][-3:] == [1, 2, 3]


def test_a_floor_is_learned_where_the_target_piles_up(api):
    data, rng = columns(1_500)
    y = np.maximum(3 * (data["line"] + data["idle"] - 1) + 0.05 * rng.normal(size=1_500), 0) - 1
    model = api.fit(method="additive", data=data | {"y": y}, target="y", pairs=0)
    assert "limited" in codes(model)
    assert min(model["predictions"]) > -1.1


def test_copies_of_rows_are_not_taken_for_evidence(api):
    data, rng = columns(60)
    data["y"] = data["line"] + rng.normal(size=60)
    once = api.fit(method="additive", data=data, target="y")
    thrice = api.fit(
        method="additive", data={k: np.tile(v, 3) for k, v in data.items()}, target="y"
    )
    assert_allclose(thrice["predictions"][:60], once["predictions"], atol=1e-9)


def test_units_do_not_matter_on_a_large_table_with_pairs(api):
    data, rng = columns(5_000)
    y = summed(data) + 3 * data["idle"] * data["wave"] + 0.3 * rng.normal(size=5_000)
    other = {
        name: 7 + values * 10.0 ** (3 * j - 4) for j, (name, values) in enumerate(data.items())
    }
    plain, scaled = (
        api.fit(method="additive", data=d | {"y": y}, target="y") for d in (data, other)
    )
    assert_allclose(scaled["predictions"], plain["predictions"], atol=1e-6)


def test_smoothing_has_a_path_and_a_bias_variance_curve(api):
    data, rng = columns(300)
    options = {"method": "additive", "target": "y"}
    options["data"] = data | {"y": summed(data) + 0.3 * rng.normal(size=300)}
    model = api.fit(**options, smoothing="auto")
    path = api.read(model, "path")
    assert 0.1 <= model["params"]["smoothing"] <= 10
    assert path["rss"] == sorted(path["rss"], reverse=True)
    assert path["cv_mse"][0] > 3 * model["cv_mse"]
    curve = api.call("/v1/bias-variance", **options, smoothing=[1e3, 1, 1e-3], resamples=20)
    assert curve["variance"][2] > curve["variance"][1]
    assert curve["bias2_plus_noise"][0] > 2 * curve["bias2_plus_noise"][1]


def test_a_pair_that_only_stands_for_another_is_dropped(api):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_500, 5))
    x[:, 2:] += 1.5 * x[:, :1]
    y = x[:, 0] * x[:, 1] + rng.normal(size=1_500) / 2
    pairs = [
        name for name in effects(api, api.fit(method="additive", x=x, y=y, folds=2)) if ":" in name
    ]
    assert "x0:x1" in pairs
    assert len(pairs) < 3


def test_a_curve_is_continued_by_a_steady_slope(api):
    errors = []
    for rng in map(np.random.default_rng, range(10)):
        x = rng.uniform(size=400)
        y = 3 * x + np.sin(9 * x) * (x < 0.35) + 0.3 * rng.normal(size=400)
        errors.append(api.predict(api.fit(method="additive", x=x, y=y, folds=2), x=[1.2])[0])
    assert rmse(errors, 3.6) < 0.3
