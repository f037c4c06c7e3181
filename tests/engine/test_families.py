"""Lines under each family, against statsmodels, glum, a linear programme and scipy's nnls."""

from copy import copy

import numpy as np
import pytest
import scipy
import statsmodels.api as sm

from leastwise.engine.response.robust import weighted_quantile

DISTRIBUTIONS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "binomial": sm.families.Binomial(),
}
FAMILIES = [*DISTRIBUTIONS, "huber", "quantile"]


# The intercept and coefficients that glum 3.4.1 gives with alpha=0.1, by family and l1_ratio.
GLUM = {
    ("poisson", 0): [-0.19735857, 0.54244452, -0.16334262, 0.04730857],
    ("poisson", 0.5): [-0.17392888, 0.52193392, -0.15116574, 0.04408963],
    ("poisson", 1): [-0.14112754, 0.50102861, -0.12197082, 0.02597267],
    ("gamma", 0): [-0.100118, 0.55691451, -0.17091256, 0.05688678],
    ("gamma", 0.5): [-0.0869314, 0.53112933, -0.1546223, 0.0515345],
    ("gamma", 1): [-0.06414288, 0.50771382, -0.1134453, 0.02155083],
    ("tweedie", 0): [-0.2176863, 0.60056784, -0.19338952, 0.0549623],
    ("tweedie", 0.5): [-0.1973462, 0.57902939, -0.18076677, 0.05053062],
    ("tweedie", 1): [-0.16232565, 0.55422964, -0.14916662, 0.02772948],
    ("binomial", 0): [0.00034949, 0.30968829, -0.11077188, 0.06410186],
    ("binomial", 0.5): [0.06390113, 0.17145804, -0.0423715, 0.04260269],
    ("binomial", 1): [0.20564836, 0.00369455, 0.0, 0.0],
}


def drawn(family, rows=400, width=3, seed=0, exposure=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)) * np.geomspace(1, 3, width) + 1
    sums = 0.3 + (x - 1) @ (0.6 * (-0.3) ** np.arange(width))
    mean = np.exp(sums) * exposure
    y = {
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(mean**0.5), mean**0.5),
        "binomial": lambda: rng.random(rows) < scipy.special.expit(sums),
    }.get(family, lambda: sums + rng.standard_t(2, rows))()
    return x, y.astype(float)


def table(x, y, **more):
    return {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y} | more


def line(model):
    return np.array([model["intercept"], *model["coefficients"]])


def glm(family, x, y, fit=None, **options):
    # A binomial keeps the trials of its last fit.
    model = sm.GLM(y, sm.add_constant(x), copy(DISTRIBUTIONS[family]), **options)
    return model.fit(tol=1e-14, **fit or {})


def pinball(residuals, level):
    return residuals * (level - (residuals < 0))


def least_pinball(x, y, level, w=None, l1=0.0, bounds=(None, None)):
    """Solve the linear programme in the intercept, the slopes and the parts of each residual."""
    rows, width = x.shape
    w, eye = np.ones(rows) if w is None else w, scipy.sparse.eye(rows)
    matrix = scipy.sparse.hstack([np.ones((rows, 1)), x, -x, eye, -eye])
    costs = np.concatenate([[0], np.full(2 * width, l1), level * w, (1 - level) * w])
    limits = [(None, None), *[(0, None)] * width, *[(0, 0 if bounds[0] == 0 else None)] * width]
    limits += [(0, None)] * (2 * rows)
    return scipy.optimize.linprog(costs, A_eq=matrix, b_eq=y, bounds=limits).fun


@pytest.mark.parametrize("family", DISTRIBUTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_ols_matches_statsmodels(api, family, weighted):
    x, y = drawn(family)
    w = np.random.default_rng(1).uniform(0.5, 1.5, len(y)) if weighted else None
    model = api.fit(x=x, y=y, family=family, weights=w)
    expected = glm(family, x, y, var_weights=w)
    assert line(model) == pytest.approx(expected.params, rel=1e-8)
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)
    assert model["metrics"]["deviance"] == pytest.approx(expected.deviance, rel=1e-9)
    assert model["predictions"] == pytest.approx(expected.fittedvalues, rel=1e-8)
    if family in ("poisson", "binomial") and not weighted:
        assert model["inference"]["aic"] == pytest.approx(expected.aic)
        assert model["inference"]["p_values"] == pytest.approx(expected.pvalues, rel=1e-4)


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_robust_and_clustered_errors_match_statsmodels(api, family):
    x, y = drawn(family)
    robust = api.fit(x=x, y=y, family=family, covariance="hc1")["inference"]["std_errors"]
    white = glm(family, x, y, {"cov_type": "HC0"}).bse
    assert robust == pytest.approx(white * (400 / 396) ** 0.5, rel=1e-6)
    firms = np.arange(len(y)) % 23
    model = api.fit(data=table(x, y, firm=firms), target="y", family=family, cluster="firm")
    expected = glm(family, x, y, {"cov_type": "cluster", "cov_kwds": {"groups": firms}})
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)


def test_overdispersed_counts_get_wider_errors(api):
    x, y = drawn("poisson", exposure=np.random.default_rng(1).gamma(1, 3, 400))
    model = api.fit(x=x, y=y, family="poisson")
    expected = glm("poisson", x, y, {"scale": "X2"})
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)
    assert model["inference"]["dispersion"] == pytest.approx(expected.scale)
    assert "overdispersed" in [note["code"] for note in model["notes"]]


def test_shares_with_their_trials_match_statsmodels(api):
    x, _ = drawn("binomial")
    rng = np.random.default_rng(2)
    trials = rng.integers(1, 30, len(x))
    hits = rng.binomial(trials, scipy.special.expit(x[:, 0] - 1))
    model = api.fit(x=x, y=hits / trials, weights=trials, family="binomial")
    expected = glm("binomial", x, np.column_stack([hits, trials - hits]))
    assert line(model) == pytest.approx(expected.params, rel=1e-8)
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)
    assert model["inference"]["aic"] == pytest.approx(expected.aic)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_exposure_multiplies_the_mean_and_is_no_feature(api, family):
    years = np.random.default_rng(1).uniform(0.1, 5, 400)
    x, y = drawn(family, exposure=years)
    model = api.fit(data=table(x, y, years=years), target="y", family=family, exposure="years")
    expected = glm(family, x, y, exposure=years)
    assert model["features"] == model["terms"] == ["x0", "x1", "x2"]
    assert line(model) == pytest.approx(expected.params, rel=1e-8)
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)
    rows = table(x[[0, 0, 0]], y[:3], years=[1, 7, 0])
    answer = api.use("predict", model, data=rows, explain=True, interval=0.9)
    one, seven, nothing = answer["predictions"]
    assert (seven, nothing, answer["upper"][2]) == (pytest.approx(7 * one), 0, 0)
    total = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    assert total == pytest.approx(answer["predictions"], abs=1e-9)
    assert "years" in api.refusal(f"/v1/models/{model['id']}/predict", data=table(x, y))["detail"]


@pytest.mark.parametrize(("family", "l1_ratio"), GLUM)
def test_penalised_fits_match_glum(api, family, l1_ratio):
    (x, y), w = drawn(family), np.linspace(0.5, 2, 400)
    options = {"method": "lasso", "lambda": 0.1, "l1_ratio": l1_ratio}
    options = options if l1_ratio else {"method": "ridge", "lambda": 0.1 * w.sum()}
    scale = "std" if l1_ratio == 1 else "none"  # glum's scale_predictors
    model = api.fit(x=x, y=y, weights=w, family=family, scale=scale, **options)
    assert line(model) == pytest.approx(GLUM[family, l1_ratio], abs=2e-8)


@pytest.mark.parametrize("method", ["ridge", "lasso"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_point_of_a_path_is_the_fit_at_that_value(api, family, method):
    x, y = drawn(family, 60)
    options = {"x": x, "y": y, "family": family, "method": method}
    path = api.read(api.fit(**options, folds=2), "path")
    for index in 1, len(path["values"]) // 2, -1:
        alone = api.fit(**options, **{"lambda": path["values"][index]})
        assert path["coefficients"][index] == pytest.approx(alone["coefficients"], abs=1e-6)


@pytest.mark.parametrize("rows", [1, 2, 7, 100])
def test_a_quantile_of_equal_weights_is_hazens(rows):
    values = np.random.default_rng(rows).normal(size=rows)
    for level in 0, 0.01, 0.3, 0.5, 0.999, 1:
        wanted = np.quantile(values, level, method="hazen")
        assert weighted_quantile(values, np.full(rows, 3.0), level) == pytest.approx(wanted)


def test_huber_matches_statsmodels(api):
    x, y = drawn("huber")
    y[7] = 1e9
    model = api.fit(x=x, y=y, family="huber")
    expected = sm.RLM(y, sm.add_constant(x)).fit(conv="coefs", tol=1e-13, maxiter=500)
    assert line(model) == pytest.approx(expected.params, rel=1e-6)
    assert model["inference"]["std_errors"] == pytest.approx(expected.bse, rel=1e-6)
    loss = expected.model.M.rho(expected.sresid).sum() * expected.scale**2
    assert model["metrics"]["deviance"] == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_penalised_huber_fit_is_optimal_at_the_unpenalised_threshold(api, l1_ratio):
    x, y = drawn("huber", 200, 6)
    options = {"method": "lasso", "lambda": 0.2, "l1_ratio": l1_ratio, "scale": "none"}
    b = line(api.fit(x=x, y=y, family="huber", **options))
    threshold = 1.345 * sm.RLM(y, sm.add_constant(x)).fit(conv="coefs", tol=1e-10).scale
    slopes = (y - b[0] - x @ b[1:]).clip(-threshold, threshold)
    gradient, is_used = slopes @ x / 200 - 0.2 * (1 - l1_ratio) * b[1:], b[1:] != 0
    assert slopes.mean() == pytest.approx(0, abs=1e-6)
    assert gradient[is_used] == pytest.approx(0.2 * l1_ratio * np.sign(b[1:][is_used]), abs=1e-6)
    assert (np.abs(gradient[~is_used]) < 0.2 * l1_ratio).all()


@pytest.mark.parametrize("level", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("rows", [12, 400, 2500])
def test_a_quantile_has_the_least_loss(api, level, rows):
    x, y = drawn("quantile", rows, seed=rows)
    x[:, 2], w = np.arange(rows) < 3, np.random.default_rng(0).uniform(0.2, 3, rows)
    y = np.rint(y) if level == 0.5 else y  # ties leave many rows on the line
    model = api.fit(x=x, y=y, weights=w, quantile=level)
    assert model["params"]["family"] == "quantile"
    assert model["metrics"]["deviance"] == pytest.approx(least_pinball(x, y, level, w), rel=1e-8)


def test_a_quantile_takes_a_penalty_and_signs(api):
    x, y = drawn("quantile", 200, 6)
    model = api.fit(x=x, y=y, quantile=0.7, method="lasso", scale="none", **{"lambda": 0.05})
    objective = model["metrics"]["deviance"] + 10 * np.abs(model["coefficients"]).sum()
    assert objective == pytest.approx(least_pinball(x, y, 0.7, l1=10), rel=1e-7)
    assert 0 in model["coefficients"]
    model = api.fit(x=x, y=y, quantile=0.7, increasing="*")
    assert min(model["coefficients"]) == 0
    least = least_pinball(x, y, 0.7, bounds=(0, None))
    assert model["metrics"]["deviance"] == pytest.approx(least, rel=1e-7)

    def objective(b):
        return 2 * pinball(y - b[0] - x @ b[1:], 0.7).sum() + 30 * b[1:] @ b[1:]

    best = line(api.fit(x=x, y=y, quantile=0.7, method="ridge", scale="none", **{"lambda": 30}))
    moves = 1e-4 * np.random.default_rng(0).normal(size=(200, 7))
    assert all(objective(best + move) > objective(best) for move in moves)


@pytest.mark.parametrize("seed", range(5))
def test_signs_match_nnls(api, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 8)) + rng.normal(size=(40, 1))
    y = x @ rng.normal(size=8) + rng.normal(size=40)
    model = api.fit(x=x, y=y, increasing="*", intercept=False)
    assert model["coefficients"] == pytest.approx(scipy.optimize.nnls(x, y)[0], abs=1e-10)
    first = api.fit(x=x[:20], y=-y[:20], decreasing="*", increasing="x0", intercept=False)
    updated = api.use("update", first, x=x[20:], y=-y[20:])
    signs = np.array([1] + [-1] * 7)
    expected = signs * scipy.optimize.nnls(x * signs, -y)[0]
    assert updated["coefficients"] == pytest.approx(expected, abs=1e-10)


def assert_huber_is_rlm(api, x, y):
    expected = sm.RLM(y, sm.add_constant(x)).fit(conv="coefs", tol=1e-10, maxiter=1_000)
    assert line(api.fit(x=x, y=y, family="huber")) == pytest.approx(expected.params, abs=1e-4)


def test_huber_goes_on_when_no_row_is_far_from_the_constant(api):
    x = np.cbrt(np.linspace(-1, 1, 160))[:, None]
    assert_huber_is_rlm(api, x, 500 * x[:, 0] + np.random.default_rng(0).standard_t(2, 160))


@pytest.mark.parametrize("seed", [0, 9])
def test_huber_finds_its_scale_when_most_targets_are_tied(api, seed):
    x = np.random.default_rng(seed).normal(size=(160, 9))
    assert_huber_is_rlm(api, x[:, 1:], 1.0 * (x[:, 0] + x[:, 1:].sum(axis=1) / 6 > 0.55))


def test_huber_is_not_refused_for_converging_slowly(api):
    rng = np.random.default_rng(340)
    x = rng.normal(size=(rng.integers(8, 40), rng.integers(1, 5)))
    assert_huber_is_rlm(api, x, x.sum(axis=1) * rng.choice([1, 30]) + rng.standard_t(3, len(x)))


@pytest.mark.parametrize("seed", range(12))
def test_hubers_whole_weights_are_repeated_rows(api, seed):
    x, y = drawn("huber", 30, seed=seed)
    w = np.random.default_rng(seed).integers(1, 6, 30)
    repeated = api.fit(x=x.repeat(w, axis=0), y=y.repeat(w), family="huber")
    assert line(api.fit(x=x, y=y, weights=w, family="huber")) == pytest.approx(line(repeated))
