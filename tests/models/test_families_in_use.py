"""A family's model as users meet it: tuning, intervals, updates, members and refusals."""

import numpy as np
import pandas as pd
import pytest
import scipy

from tests.driver import as_csv, codes, linear_data
from tests.engine.test_families import DISTRIBUTIONS, FAMILIES, drawn, glm, line, table


def csv(columns):
    return pd.DataFrame(columns).to_csv(index=False).encode()


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_the_held_out_error_is_the_mean_deviance(api, family):
    x, y = drawn(family, 40, 2)
    model = api.fit(x=x, y=y, family=family, folds="loo", copies="apart")
    others = [np.arange(40) != row for row in range(40)]
    sums = np.array([glm(family, x[at], y[at]).params @ [1, *x[~at][0]] for at in others])
    distribution = DISTRIBUTIONS[family]
    expected = distribution.deviance(y, distribution.link.inverse(sums)) / 40
    assert model["cv_mse"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_a_tuned_penalty_is_about_the_best_of_exact_fits(api, family, method):
    x, y = drawn(family, 120, 12)
    model = api.fit(x=x, y=y, family=family, method=method, folds=4)
    path, chosen = api.read(model, "path"), model["params"]["lambda"]
    assert np.nanmin(np.array(path["cv_mse"], float)) == pytest.approx(model["cv_mse"])
    around = [chosen * factor for factor in (0.03, 0.3, 1, 3, 30)]
    exact = api.fit(x=x, y=y, family=family, method=method, folds=4, **{"lambda": around})
    assert model["cv_mse"] < 1.02 * exact["cv_mse"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_streamed_file_gives_the_same_model(api, make_api, monkeypatch, family):
    x, y = drawn(family, 3_000)
    held = api.fit(x=x, y=y, family=family)
    monkeypatch.setattr("leastwise.tables.table.piece_bytes", lambda: 30_000)
    streamed = make_api(stream_above_bytes=1_000).fit(as_csv(x, y), family=family)
    assert line(streamed) == pytest.approx(line(held), rel=1e-7)
    assert streamed["metrics"] == pytest.approx(held["metrics"], rel=1e-7)


def test_many_rows_start_from_a_sample_that_lacks_a_level(api):
    x, y = drawn("poisson", 70_000, 2)
    x[:, 1] = np.isin(np.arange(len(y)), [5, 30_000])
    y[5] = 4_000
    model = api.fit(x=x, y=y, family="poisson", predictions=False)
    assert line(model) == pytest.approx(glm("poisson", x, y).params, rel=1e-8)


@pytest.mark.parametrize("family", ["poisson", "overdispersed", "gamma", "tweedie", "trials"])
def test_intervals_hold_at_every_exposure_and_stay_in_the_domain(api, family):
    rng = np.random.default_rng(5)
    size = rng.choice([1, 10, 300], 9_000)
    if family == "trials":
        x, _ = drawn("binomial", 9_000)
        y = rng.binomial(size, scipy.special.expit(x[:, 0] - 2)) / size
        options = {"family": "binomial", "weights": "size"}
    else:
        frailty = rng.gamma(3, 1 / 3, 9_000) if family == "overdispersed" else 1
        options = {"family": family.replace("overdispersed", "poisson"), "exposure": "size"}
        x, y = drawn(options["family"], 9_000, exposure=size * frailty / 10)
    rows = pd.DataFrame(table(x, y, size=size))
    model = api.fit(csv(rows[:3_000]), target="y", **options)
    answer = api.use("predict", model, csv(rows[3_000:]), interval=0.9)
    lower, upper, y, size = np.array(answer["lower"]), answer["upper"], y[3_000:], size[3_000:]
    covered = (lower <= y + 1e-12) & (y - 1e-12 <= upper)
    assert lower.min() >= 0
    assert min(covered[size == own].mean() for own in (1, 10, 300)) > 0.87
    assert covered[size == 300].mean() < 0.945
    if options["family"] == "poisson":
        assert (np.rint([lower, upper]) == [lower, upper]).all()


@pytest.mark.parametrize("family", [*DISTRIBUTIONS, "huber"])
def test_an_update_is_close_to_a_refit(api, family):
    x, y = drawn(family, 6_000)
    model = api.use(
        "update", api.fit(x=x[:4_000], y=y[:4_000], family=family), x=x[4_000:], y=y[4_000:]
    )
    refit = api.fit(x=x, y=y, family=family)
    errors = np.array(refit["inference"]["std_errors"])
    assert (np.abs(line(model) - line(refit)) < 0.1 * errors).all()
    assert model["inference"]["std_errors"] == pytest.approx(errors, rel=0.04)
    assert model["metrics"]["deviance"] == pytest.approx(refit["metrics"]["deviance"], rel=0.02)


@pytest.mark.parametrize(
    ("family", "factor", "says"),
    [("poisson", 5, "too far"), ("quantile", 1, "quantile"), ("poisson", -1, "Row 1 ")],
)
def test_an_update_that_cannot_match_a_refit_is_refused(api, family, factor, says):
    x, y = drawn(family)
    path = f"/v1/models/{api.fit(x=x, y=y, family=family)['id']}/update"
    assert says in api.refusal(path, x=x, y=factor * (y + 1))["detail"]


def test_each_member_is_its_own_fit_and_a_separated_one_is_pooled(api):
    years = np.random.default_rng(1).uniform(0.5, 2, 400)
    x, y = drawn("poisson", exposure=years)
    shop = np.array(["a", "b"])[np.arange(400) % 2]
    shop[:20], y[:20] = "c", 0
    rows = csv(table(x, y, years=years, shop=shop))
    model = api.fit(rows, target="y", family="poisson", exposure="years", by="shop")
    first, _, last = api.read(model, "members")["members"]
    at = shop == "a"
    expected = glm("poisson", x[at], y[at], exposure=years[at])
    assert line(first) == pytest.approx(expected.params, rel=1e-7)
    assert first["metrics"]["deviance"] == pytest.approx(expected.deviance)
    assert last["pooled"]


@pytest.mark.parametrize(
    ("change", "options", "says", "fix"),
    [
        ({"y": -1}, {"family": "poisson"}, "Row 3 of 'y'", "family"),
        ({"y": 0}, {"family": "gamma"}, "Row 3 of 'y'", "family"),
        ({"y": 0.5}, {"family": "binomial"}, "Row 1 of 'y'", "family"),
        ({"e": 0}, {"family": "poisson", "exposure": "e"}, "Row 3 of 'e'", None),
        ({"e": -1}, {"family": "poisson", "exposure": "e"}, "Row 3 of 'e'", None),
        ({}, {"exposure": "e"}, "log link", "family"),
        ({}, {"family": "poisson", "method": "lar"}, "ols, ridge, lasso", "method"),
        ({}, {"exposure": "e", "method": "pcr"}, "takes no", None),
        ({}, {"family": "poisson", "transform": "sqrt"}, "transform", "transform"),
        ({}, {"power": 1.2}, "tweedie", "family"),
        ({}, {"increasing": "age"}, "age", "increasing"),
        ({}, {"increasing": "x0", "degree": 2}, "x0^2", "increasing"),
        ({}, {"increasing": "e", "formula": "y ~ log(9 - e)"}, "log(9 - e)", "increasing"),
        ({}, {"family": "huber", "absorb": "e"}, "family", "family"),
    ],
)
def test_refusals_name_the_cause(api, change, options, says, fix):
    x, y = drawn("poisson", 30)
    rows = table(x, y + 2, e=1.0 + np.arange(30) % 3)
    for name, value in change.items():
        rows[name][2] = value
    problem = api.refusal("/v1/models", csv(rows), target="y", **options)
    assert says in problem["detail"]
    assert fix is None or fix in [own["option"] for own in problem["fixes"]]


@pytest.mark.parametrize(
    ("family", "is_complete"),
    [("poisson", False), ("tweedie", False), ("binomial", False), ("binomial", True)],
)
def test_separation_is_refused_and_a_penalty_gets_past_it(api, family, is_complete):
    x, y = drawn(family)
    if is_complete:
        y = 1.0 * (x[:, 2] > 1)
    else:
        x[:, 2], y[:4] = np.arange(400) < 4, 0
    problem = api.refusal(x=x, y=y, family=family)
    assert "separat" in problem["detail"]
    assert "x2" in problem["columns"]
    assert {"option": "method", "value": "ridge"} in problem["fixes"]
    assert np.isfinite(line(api.fit(x=x, y=y, family=family, method="ridge"))).all()


@pytest.mark.parametrize("method", ["ols", "lasso"])
def test_targets_that_are_all_0_are_refused(api, method):
    x, y = drawn("poisson", 30)
    assert (
        "Every target is 0" in api.refusal(x=x, y=0 * y, family="poisson", method=method)["detail"]
    )
    y = 1.0 * (np.arange(30) == np.argsort(x[:, 0])[15])  # which leaves one fold with nothing but 0
    assert api.fit(x=x[:, :1], y=y, family="poisson", method=method, folds=3)["cv_mse"] > 0


def test_a_row_with_no_exposure_and_no_claims_counts_nowhere(api):
    x, y = drawn("poisson", 30)
    y[0] = 0
    rows = table(x, y, years=1.0 * (np.arange(30) > 0))
    model = api.fit(data=rows, target="y", family="poisson", exposure="years")
    assert (model["n_rows"], model["predictions"][0]) == (29, 0)
    assert line(model) == pytest.approx(glm("poisson", x[1:], y[1:]).params)


def test_a_slipped_decimal_does_not_move_huber(api):
    x = np.repeat(np.arange(8.0), 4)
    y = 0.02 + 0.5 * x + np.random.default_rng(0).normal(0, 0.01, 32)
    y[9] *= 10
    assert line(api.fit(x=x, y=y, family="huber")) == pytest.approx([0.02, 0.5], abs=0.01)
    y = np.where(np.arange(32) == 9, 100, 0.02 + 0.5 * x)
    assert line(api.fit(x=x, y=y, family="huber")) == pytest.approx([0.02, 0.5], abs=1e-9)


def test_a_sign_that_binds_is_noted_and_has_no_error(api):
    x, y = drawn("poisson")
    model = api.fit(x=x, y=y, family="poisson", increasing=["x0", "x1"])
    expected = glm("poisson", x[:, [0, 2]], y)
    assert line(model) == pytest.approx(np.insert(expected.params, 2, 0), rel=1e-7)
    assert model["inference"]["std_errors"][2] is None
    assert "sign_held" in codes(model)
    model = api.fit(data=table(x, y), formula="y ~ log1p(x0 + 9)", decreasing="x0")
    assert model["coefficients"] == [0]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "huber"])
@pytest.mark.parametrize("seed", range(4))
def test_a_dropped_term_stays_at_zero_beside_signs(api, family, seed):
    x, y = drawn(family, 2_000, seed=seed)
    x, options = np.column_stack([x, 2 * x[:, 0]]), {"family": family, "increasing": ["x2"]}
    model = api.fit(x=x[:1_900], y=y[:1_900], singular="drop", **options)
    updated = api.use("update", model, x=x[1_900:], y=y[1_900:])
    assert model["coefficients"][3] == updated["coefficients"][3] == 0
    without = api.fit(x=x[:, :3], y=y, **options)
    assert updated["coefficients"][:3] == pytest.approx(without["coefficients"], abs=0.005)


def test_a_term_that_a_sign_holds_at_zero_leaves_the_others_their_tests(api):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = x @ [1, -1, 0.5] + rng.normal(size=300)
    first, held, last = api.fit(x=x, y=y, increasing="*")["inference"]["anova"]
    without = api.fit(x=x[:, [0, 2]], y=y)["inference"]["anova"]
    assert [first["f"], last["f"]] == pytest.approx([test["f"] for test in without])
    assert (held["df"], held["f"]) == (0, None)


def test_a_signed_lasso_gives_an_effect_to_the_first_of_two_twins(api):
    for seed in range(5):
        x, y = linear_data(seed=seed)
        twins = np.column_stack([x, 3 * x])
        model = api.fit(x=twins, y=y, method="lasso", increasing="x0", **{"lambda": 0.01})
        assert model["coefficients"][5:] == [0, 0, 0]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "huber"])
def test_a_dropped_twin_does_not_stand_in_for_a_term_that_a_sign_holds(api, family):
    x, y = drawn(family)
    twins = np.column_stack([x, 2 * x[:, 1]])
    model = api.fit(x=twins, y=y, family=family, singular="drop", increasing="x1")
    *errors, last = api.fit(x=x[:, [0, 2]], y=y, family=family)["inference"]["std_errors"]
    assert model["inference"]["std_errors"] == pytest.approx([*errors, None, last, None])


def test_a_dropped_or_constant_term_is_not_blamed_on_its_sign(api):
    x, y = drawn("poisson")
    x = np.column_stack([x[:, 0], 2 * x[:, 0], np.zeros(len(x))])
    model = api.fit(x=x, y=y, family="poisson", singular="drop", increasing="*")
    assert model["coefficients"][0] > 0
    assert "sign_held" not in codes(model)


def test_a_saturated_table_of_counts_has_woolfs_error(api):
    counts = np.array([10, 20, 30, 25])
    model = api.fit(
        csv({"a": [*"ppqq"], "b": [*"uvuv"], "n": counts}), formula="n ~ a * b", family="poisson"
    )
    woolf = np.sqrt((1 / counts).sum())  # of the log odds ratio
    assert model["inference"]["std_errors"][-1] == pytest.approx(woolf)
    assert api.use("test", model, hypotheses=["a=q:b=v"])["std_errors"] == pytest.approx([woolf])
    assert codes(model) == ["link"]


def test_tiny_rates_are_not_taken_for_counts_of_zero(api):
    x, y = drawn("gamma")
    usual, tiny = (api.fit(x=x, y=y * unit, family="poisson")["inference"] for unit in (1, 1e-9))
    assert tiny["t_values"][1:] == pytest.approx(usual["t_values"][1:])


def test_an_update_finds_overdispersion_and_says_which_rows_its_metrics_have(api):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4_000, 1)), rng.poisson(20, 4_000)
    y[2_000:] = rng.poisson(rng.gamma(10, 2, 2_000))
    first = api.fit(x=x[:2_000], y=y[:2_000], family="poisson")
    model = api.use("update", first, x=x[2_000:], y=y[2_000:])
    refit = api.fit(x=x, y=y, family="poisson")["inference"]
    assert first["inference"]["dispersion"] == 1
    for field in "dispersion", "std_errors":
        assert model["inference"][field] == pytest.approx(refit[field], rel=0.01)
    assert "of the new rows" in model["notes"][codes(model).index("sampled")]["message"]


def test_tied_targets_do_not_make_a_quantiles_rounding_significant(api):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, 2)), rng.gamma(9, size=120) * (rng.random(120) < 0.3)
    assert min(api.fit(x=x, y=y, family="quantile")["inference"]["p_values"]) > 0.99


@pytest.mark.parametrize("family", ["gamma", "huber", "quantile"])
def test_an_exact_fit_is_noted_in_any_family(api, family):
    x, y = drawn(family)
    exact = np.exp(x[:, 0] / 2) if family == "gamma" else 1 + 2 * x[:, 0]
    assert "exact_fit" in codes(api.fit(x=x, y=exact, family=family))
    assert "exact_fit" not in codes(api.fit(x=x, y=y, family=family))
