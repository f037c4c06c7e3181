"""With no options, methods do about as well as their best setting, also on awkward data."""

import numpy as np
import pytest

from tests.driver import codes


def table(kind, seed=0):
    """Features, targets with noise of variance 0.01, and the degree that the truth needs."""
    rng = np.random.default_rng(seed)
    u, z, degree = rng.uniform(-1, 1, 1_600), rng.normal(size=(1_600, 4)), 1
    match kind:
        case "parabola far from zero":
            x, y, degree = 15 + 5 * u, (5 * u / 3) ** 2, 2
        case "cubic in years":
            x, y, degree = 2005 + 15 * u, (1.5 * u) ** 2 + (1.5 * u) ** 3, 3
        case "effects that cancel":
            x, y = z[:, :1] + [0, 0.1] * z[:, 1:2], z[:, 1]
        case "one dominant effect":
            x, y = z, z @ [500, 0.2, -0.2, 0]
        case "a curve beside flags":
            x, y = np.column_stack([u, z[:, 1:] > 0]), np.sin(7 * u)
        case "a skewed curve":
            x, y = np.exp(z[:, 0]), z[:, 0]
    return x, y + 0.1 * rng.normal(size=len(y)), degree


def fresh_error(api, kind, seed=0, **options):
    x, y, degree = table(kind, seed)
    model = api.fit(x=x[:600], y=y[:600], degree=degree, **options)
    found = api.use("evaluate", model, x=x[600:], y=y[600:], unpredictable="null")
    return found["metrics"]["rmse"] ** 2, model


@pytest.mark.parametrize(
    "kind", ["parabola far from zero", "effects that cancel", "one dominant effect"]
)
@pytest.mark.parametrize("method", ["ridge", "lasso", "lar", "pcr", "subset", "stagewise"])
def test_linear_methods_reach_the_noise(api, method, kind):
    assert fresh_error(api, kind, method=method)[0] < 0.013


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}])
def test_the_lasso_reaches_the_noise_on_nearly_dependent_powers(api, options):
    assert fresh_error(api, "cubic in years", method="lasso", **options)[0] < 0.013


def test_a_local_fit_follows_a_curve_beside_flags(api):
    assert fresh_error(api, "a curve beside flags", method="lwlr")[0] < 0.025


def test_far_rows_do_not_disqualify_a_local_fit(api):
    for seed in range(4):
        x, y, _ = table("a skewed curve", seed)
        results = api.call("/v1/compare", x=x[:600], y=y[:600], candidates=["lwlr"])["results"]
        assert "error" not in results[0]


def test_a_grid_that_ends_too_early_says_so(api):
    model = fresh_error(api, "effects that cancel", method="stagewise", eps=1e-4)[1]
    assert codes(model) == ["grid_ended"]


def test_a_local_fit_is_not_tuned_where_it_could_predict_nothing(api):
    x = np.random.default_rng(0).normal(size=(20, 30))
    assert "ridge or lasso" in api.refusal(method="lwlr", x=x, y=x[:, 0])["detail"]
    model = api.fit(method="lwlr", k=9, x=[[1, 1], [2, 2], [3, 3]], y=[1, 2, 4])
    assert "'x0', 'x1'" in api.refusal(f"/v1/models/{model['id']}/predict", x=[[1, 2]])["detail"]
