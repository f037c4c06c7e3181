"""Seeded simulations of coverage: on average, where the noise is large, and outside the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.engine.methods import METHODS
from tests.driver import codes, linear_data

LEVEL = 0.9


def interval(api, model, **rows):
    found = api.use("predict", model, interval=LEVEL, **rows)
    return np.array(found["lower"]), np.array(found["upper"])


def coverage(api, model, y, **rows):
    lower, upper = interval(api, model, **rows)
    return np.mean((lower <= y) & (y <= upper))


def fan(rng, x):
    return 3 * x + x * rng.normal(size=len(x))


@pytest.mark.parametrize("method", METHODS)
def test_the_width_follows_the_noise(api, method):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 3_000)
    model = api.fit(method=method, x=x, y=fan(rng, x), predictions=False)
    for place in (1.5, 5, 9.5):
        at = np.full(4_000, place)
        assert 0.85 < coverage(api, model, fan(rng, at), x=at) < 0.95


@pytest.mark.parametrize("method", ["ols", "ridge", "additive"])
def test_the_width_follows_a_feature_that_does_not_move_the_mean(api, method):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(12_000, 6))
    noisy = x[:, 3] > 0.7
    y = x[:, 0] + np.where(noisy, 4, 1) * rng.normal(size=len(x))
    model = api.fit(method=method, x=x[:2_000], y=y[:2_000], predictions=False)
    for rows in (noisy, ~noisy):
        assert 0.84 < coverage(api, model, y[rows], x=x[rows]) < 0.94


@pytest.mark.parametrize("method", ["ridge", "lasso", "lwlr", "additive"])
def test_far_outside_the_rows(api, method):
    rng, covered, errors, widths = np.random.default_rng(2), [], [], []
    for _ in range(40):
        x = rng.uniform(size=60)
        model = api.fit(method=method, x=x, y=1 + 3 * x + 0.5 * rng.normal(size=60))
        covered.append(coverage(api, model, 25 + 0.5 * rng.normal(size=200), x=[8]))
        widths.append(np.ptp(interval(api, model, x=[8])))
        errors.append(api.predict(model, x=[8])[0] - 25)
    assert api.use("predict", model, x=[8])["flags"]["outside"] == [0]
    assert np.mean(covered) > 0.78
    if method != "additive":  # its curves level off, and only its interval follows the line
        assert np.median(widths) < 7  # the exact t interval is 6 wide
        assert np.abs(errors).max() < 8


@pytest.mark.parametrize("method", ["ols", "ridge", "subset", "lwlr", "additive"])
def test_small_weighted_samples(api, method):
    rng, covered = np.random.default_rng(3), []
    for _ in range(30):
        x, weights = rng.normal(size=(330, 2)), rng.choice([0.25, 1, 9], 330)
        y = x @ [2, -1] + rng.normal(size=330) / np.sqrt(weights)
        model = api.fit(method=method, x=x[:30], y=y[:30], weights=weights[:30])
        asked = {"x": x[30:], "weights": weights[30:], "interval_method": "calibrated"}
        covered.append(coverage(api, model, y[30:], **asked))
    assert 0.86 < np.mean(covered) < 0.94


@pytest.mark.parametrize("method", METHODS)
def test_a_row_with_a_gap_gets_a_wider_interval(api, method):
    rng = np.random.default_rng(7)
    a, b, noise = rng.normal(size=(3, 8_000))
    y, gap = 3 * a + b + noise, rng.random(8_000) < 0.2

    def table(rows):
        return {"a": np.where(gap, None, a)[rows], "b": b[rows], "y": y[rows]}

    model = api.fit(method=method, data=table(slice(2_000)), target="y", missing="impute")
    for rows in (gap, ~gap):
        assert 0.85 < coverage(api, model, y[rows], data=table(rows)) < 0.94


def test_skewed_errors_get_an_uneven_interval(api):
    rng = np.random.default_rng(4)
    x = rng.normal(size=12_000)
    y = x + rng.exponential(size=len(x))
    model = api.fit(method="ridge", x=x[:2_000], y=y[:2_000])
    lower, upper = interval(api, model, x=x)
    assert [np.mean(y < lower), np.mean(y > upper)] == pytest.approx([0.05, 0.05], abs=0.02)


def test_ols_keeps_its_t_interval_unless_the_variance_is_clearly_unequal(api):
    for seed in range(20):
        x, y = linear_data(200, seed=seed)
        y += np.random.default_rng(seed).standard_t(3, len(y))
        model = api.fit(x=x, y=y)
        exact = api.use("predict", model, x=x[:2], interval=LEVEL, interval_method="t")
        assert api.use("predict", model, x=x[:2], interval=LEVEL) == exact
    x = np.linspace(1, 10, 500)
    model = api.fit(x=x, y=fan(np.random.default_rng(0), x))
    assert codes(api.use("predict", model, x=[2], interval=LEVEL)) == ["interval_calibrated"]
    assert codes(api.use("predict", model, x=[2], interval=0.9999)) == ["interval_uncalibrated"]
    lower, upper = interval(api, model, x=[1.5, 9.5], interval_method="t")
    assert_allclose(upper[0] - lower[0], upper[1] - lower[1])


def test_an_interval_method_that_cannot_work_is_refused(api):
    x, y = linear_data()
    path = f"/v1/models/{api.fit(method='ridge', x=x, y=y)['id']}/predict"
    assert "Only ols" in api.refusal(path, x=x, interval=LEVEL, interval_method="t")["detail"]
    assert "needs a level" in api.refusal(path, x=x, interval_method="calibrated")["detail"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("first", [40, 1_400])
def test_an_update_keeps_its_intervals(api, method, first):
    rng = np.random.default_rng(5)
    x = rng.uniform(1, 10, 8_000)
    y = fan(rng, x)
    model = api.fit(method=method, x=x[:first], y=y[:first])
    model = api.use("update", model, x=x[first:2_000], y=y[first:2_000])
    assert 0.87 < coverage(api, model, y[2_000:], x=x[2_000:]) < 0.93
    assert coverage(api, model, y[x > 9], x=x[x > 9]) > 0.83


def test_flattering_metrics_come_with_the_held_out_error(api):
    rng = np.random.default_rng(6)
    x, y = rng.normal(size=(30, 25)), rng.normal(size=30)
    model = api.fit(x=x, y=y)
    assert codes(model) == ["metrics_flatter"]
    assert model["cv_mse"] == pytest.approx(api.fit(x=x, y=y, folds="loo")["cv_mse"])
    assert "cv_mse" not in api.fit(x=x[:, :2], y=y + x[:, 0])


@pytest.mark.parametrize("method", ["ols", "ridge", "additive"])
def test_a_bare_matrix_gets_the_interval_of_any_other_request(api, method):
    x = np.linspace(1, 10, 500)
    model = api.fit(method=method, x=x, y=fan(np.random.default_rng(0), x))
    path, rows = f"/v1/models/{model['id']}/predict", {"x": [[2.0], [9.0]]}
    wanted = api.post(path, json=rows | {"interval": LEVEL, "strict": False}).json()
    assert api.post(path, json=rows | {"interval": LEVEL}).json() == wanted
    assert api.post(path, json=rows, params={"interval": LEVEL}).json() == wanted
    for level in (0.0, 1, "0.9", True):
        assert api.post(path, json=rows | {"interval": level}).status_code == 422
    assert api.post(path, json=rows, params={"interval": "0.0"}).status_code == 422


@pytest.mark.parametrize("options", [{}, {"by": "x1"}, {"absorb": "x1"}, {"method": "ridge"}])
def test_rows_that_share_their_features_are_covered(api, options):
    """Their left-out predictions differ only by their own errors, which must teach nothing."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(5):
        x = rng.integers(0, 2, (3_400, 2)).astype(float)
        y = x @ [1, 2] + rng.standard_t(3, len(x))
        model = api.fit(x=x[:400], y=y[:400], **options)
        covered.append(coverage(api, model, y[400:], x=x[400:], interval_method="calibrated"))
        assert "interval_calibrated" not in codes(
            api.use("predict", model, x=x[:1], interval=LEVEL)
        )
    assert 0.87 < np.mean(covered) < 0.93


@pytest.mark.parametrize("method", ["ols", "ridge", "additive"])
@pytest.mark.parametrize("transform", ["none", "log"])
def test_cells_that_the_training_rows_never_lacked(api, method, transform):
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=2_600), rng.integers(30, size=2_600)
    y = x + rng.normal(size=30)[shop] + 0.3 * rng.normal(size=len(x))
    y = np.exp(y / 3) if transform == "log" else y
    columns = {"x": x, "shop": [f"s{code}" for code in shop], "y": y}
    old, new = ({k: v[at] for k, v in columns.items()} for at in np.s_[:600, 600:])
    model = api.fit(data=old, target="y", method=method, missing="impute", transform=transform)
    for change in ({"x": [None] * 2_000}, {"shop": ["new"] * 2_000}, {"shop": [None] * 2_000}):
        covered = coverage(api, model, new["y"], data=new | change)
        assert 0.84 < covered < 0.96
        assert api.use("evaluate", model, data=new | change)["coverage"] == pytest.approx(covered)


@pytest.mark.parametrize("gaps", [0, 1, 8])
@pytest.mark.parametrize(
    "options",
    [{"method": name} for name in ("ridge", "lwlr", "additive")] + [{"by": "k"}, {"absorb": "k"}],
)
def test_a_number_that_the_training_rows_seldom_lacked(api, options, gaps):
    rng, covered = np.random.default_rng(0), []
    for _ in range(4):
        x, other = rng.normal(size=(2, 500))
        y = 2 * x + other + 0.3 * rng.normal(size=500)
        cells = [None] * gaps + [*x[gaps:300]] + [None] * 200
        columns = {"x": cells, "other": other, "k": np.arange(500) % 2, "y": y}
        old, new = ({k: v[at] for k, v in columns.items()} for at in np.s_[:300, 300:])
        model = api.fit(data=old, target="y", missing="impute", **options)
        covered.append(coverage(api, model, new["y"], data=new))
    assert 0.82 < np.mean(covered) < 0.99


@pytest.mark.parametrize("option", ["by", "absorb"])
def test_an_unseen_key_does_not_get_the_noise_of_the_last_one(api, option):
    rng, size = np.random.default_rng(0), 3 if option == "absorb" else 2
    key, x = np.arange(1_200) // size, rng.normal(size=1_200)
    y = x + np.linspace(3, 0.1, 1_200) * rng.normal(size=1_200)
    model = api.fit(data={"x": x, "key": key, "y": y}, target="y", **{option: "key"})
    new = {"x": x, "key": key + 5_000}
    assert coverage(api, model, y, data=new, interval_method="calibrated") > 0.85
