"""Term tests, hypotheses, robust errors and intervals for a mean, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from leastwise.engine.inference import serial
from leastwise.tables import table
from tests.driver import codes

MACRO = sm.datasets.macrodata.load_pandas().data.assign(t=lambda frame: np.arange(len(frame)))
FIRMS = sm.datasets.grunfeld.load_pandas().data.sample(190, random_state=0)
VOTERS = sm.datasets.anes96.load_pandas().data.assign(
    party=lambda frame: frame.PID.floordiv(3).map({0: "left", 1: "middle", 2: "right"}),
    school=lambda frame: np.where(frame.educ > 4, "long", "short"),
)
COVARIANCES = {
    "classic": ({}, {}),
    "hc1": ({"covariance": "hc1"}, {"cov_type": "HC1"}),
    "hc3": ({"covariance": "hc3"}, {"cov_type": "HC3"}),
    "hac": ({"lags": 4}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": True}}),
    "cluster": (
        {"cluster": "income"},
        {"cov_type": "cluster", "cov_kwds": {"groups": VOTERS.income.astype(int)}},
    ),
}


def csv(frame):
    return frame.to_csv(index=False).encode()


def reimported(api, model):
    return api.call("/v1/models/import", **api.read(model, "export"))


def anova(model):
    return {
        own["term"]: [own["df"], own["f"], own["p_value"]] for own in model["inference"]["anova"]
    }


@pytest.mark.parametrize("kind", ["classic", "hc1", "hc3"])
def test_terms_have_type_two_tests(api, kind):
    formula = "selfLR ~ party * school * age + TVnews"
    found = anova(api.fit(csv(VOTERS), formula=formula, covariance=kind))
    peer = smf.ols(formula, VOTERS).fit(use_t=True, **COVARIANCES[kind][1])
    wanted = sm.stats.anova_lm(peer, typ=2, robust=None if kind == "classic" else kind)
    assert found.keys() == set(wanted.index[:-1])
    for term, own in found.items():
        assert_allclose(own, wanted.loc[term, ["df", "F", "PR(>F)"]], 1e-7, err_msg=term)


@pytest.mark.parametrize("empty", [("left", "long"), ("right", "short")])
def test_with_dependent_columns_a_term_test_compares_two_fits(api, empty):
    frame = VOTERS[(VOTERS.party != empty[0]) | (VOTERS.school != empty[1])]
    frame = frame.assign(months=12 * frame.age)
    terms = ["party", "school", "C(PID)", "age", "months", "party:school"]
    found = anova(api.fit(csv(frame), formula=f"selfLR ~ {' + '.join(terms)}", singular="drop"))

    def fitted(kept):
        x = smf.ols(f"selfLR ~ {' + '.join(kept)}", frame).exog
        residuals = frame.selfLR - x @ np.linalg.lstsq(x, frame.selfLR, rcond=1e-10)[0]
        return np.array([residuals @ residuals, len(x) - np.linalg.matrix_rank(x)])

    rss, df_residual = fitted(terms)
    for term in terms:
        others = [other for other in terms if not {*term.split(":")} <= {*other.split(":")}]
        gain, df = fitted(others) - fitted([*others, term])
        f = pytest.approx(gain / df / (rss / df_residual), 1e-7) if df else None
        assert found[term][:2] == [df, f], term


def test_a_polynomial_and_a_category_are_one_term_each(api):
    found = anova(api.fit(csv(VOTERS), formula="selfLR ~ poly(age, 3) + factor(educ)"))
    peer = smf.ols("selfLR ~ np.vander(age / 50, 4)[:, :3] + C(educ)", VOTERS).fit()
    wanted = sm.stats.anova_lm(peer, typ=2)[["df", "F", "PR(>F)"]].to_numpy()
    assert_allclose([found["C(educ)"], found["poly(age, 3)"]], wanted[:2], 1e-7)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_a_stored_model_tests_and_bounds_with_its_own_covariance(api, kind):
    ours, theirs = COVARIANCES[kind]
    formula, frame = "selfLR ~ party + age + TVnews", VOTERS.assign(w=1 + VOTERS.educ / 3)
    model = reimported(api, api.fit(csv(frame), formula=formula, weights="w", **ours))
    peer = smf.wls(formula, frame, weights=frame.w).fit(use_t=True, **theirs)
    assert_allclose(model["inference"]["std_errors"], peer.bse, 1e-8)

    asked = ["party=right = 2 * party=middle", "(age - TVnews) / 2 + (intercept) = 3"]
    found = api.use("test", model, hypotheses=asked)
    equations = np.array([[0, -2, 1, 0, 0], [1, 0, 0, 0.5, -0.5]]), np.array([0, 3])
    joint, each = peer.f_test(equations), peer.t_test(equations)
    assert_allclose([found["f"], found["p_value"]], [joint.fvalue, joint.pvalue], 1e-7)
    assert (found["df"], found["df_tests"]) == (2, joint.df_denom)
    assert_allclose(found["estimates"], each.effect - equations[1])
    assert_allclose([found["std_errors"], found["p_values"]], [each.sd, each.pvalue], 1e-7)

    means = api.use("predict", model, csv(frame[:9]), interval=0.9, interval_for="mean")
    bounds = peer.t_test(peer.model.exog[:9]).conf_int(0.1)
    assert_allclose(np.transpose([means["lower"], means["upper"]]), bounds, 1e-8)


@pytest.mark.parametrize("kind", ["classic", "hc1", "hc3"])
def test_absorbed_effects_test_as_their_dummies_do(api, kind):
    options = {"formula": "invest ~ value * capital", "covariance": kind}
    model = reimported(api, api.fit(csv(FIRMS), absorb="firm", **options))
    options["formula"] += " + firm"
    dummies = api.fit(csv(FIRMS), **options)
    for term, own in anova(model).items():
        assert_allclose(own, anova(dummies)[term], 1e-7)
    tests = [api.use("test", own, hypotheses=["value = capital"]) for own in (model, dummies)]
    assert_allclose(tests[0]["p_value"], tests[1]["p_value"], 1e-7)
    if kind == "classic":
        asked = {"interval": 0.9, "interval_for": "mean"}
        means = [api.use("predict", own, csv(FIRMS), **asked) for own in (model, dummies)]
        assert_allclose(means[0]["upper"], means[1]["upper"], 1e-8)


@pytest.mark.parametrize("streamed", [False, True])
def test_autocorrelated_residuals_get_newey_west_errors(make_api, monkeypatch, streamed):
    api = make_api(stream_above_bytes=1_000 if streamed else 10**9)
    if streamed:
        monkeypatch.setattr(table, "piece_bytes", lambda: 3_000)
        monkeypatch.setattr(serial, "_WINDOW_CELLS", 100)
    shuffled = csv(MACRO.sample(frac=1, random_state=0))
    model = api.fit(shuffled, formula="unemp ~ tbilrate", time="t")
    assert "autocorrelated" in codes(model)
    settings = {"maxlags": model["params"]["lags"], "use_correction": True}
    peer = smf.ols("unemp ~ tbilrate", MACRO).fit(cov_type="HAC", cov_kwds=settings, use_t=True)
    assert_allclose(model["inference"]["p_values"], peer.pvalues, 1e-7)
    assert_allclose(model["inference"]["durbin_watson"], sm.stats.durbin_watson(peer.resid))
    assert api.fit(shuffled, **model["params"])["inference"] == model["inference"]
    classic = api.fit(shuffled, formula="unemp ~ tbilrate", time="t", covariance="classic")
    assert_allclose(classic["inference"]["std_errors"], peer.model.fit().bse)


def test_independent_residuals_keep_the_classic_errors(api):
    for seed in range(20):
        data = dict(zip("xyt", np.random.default_rng(seed).normal(size=(3, 60)), strict=True))
        assert api.fit(data=data, target="y", time="t")["params"]["covariance"] == "classic"


def test_rows_that_share_a_time_are_summed(api):
    model = api.fit(csv(FIRMS), formula="invest ~ value", time="year", lags=2)
    settings = {"time": (FIRMS.year - 1935).to_numpy(int), "maxlags": 2, "use_correction": "hac"}
    peer = smf.ols("invest ~ value", FIRMS).fit(cov_type="hac-groupsum", cov_kwds=settings)
    assert_allclose(model["inference"]["std_errors"], peer.bse, 1e-8)
    assert model["inference"]["df_tests"] == 19


@pytest.mark.parametrize(
    ("hypotheses", "says"),
    [
        (["age * TVnews = 0"], "linear"),
        (["age / 0"], "linear"),
        (["age = age"], "must have a coefficient"),
        (["1e999 * age"], "finite"),
        (["party = 0"], "'party=middle', 'party=right'"),
        (["TVnewss = 0"], "Did you mean 'TVnews'"),
        (["__import__('os')"], "not a term"),
        (["age = 0", "age = 1"], "contradicts"),
        (["(" * 900 + "age"], "nested"),
        (["age TVnews"], "A sign"),
        (["age ="], "is expected"),
        (["months = 0"], "did not estimate 'months'"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(api, hypotheses, says):
    frame = csv(VOTERS[:200].assign(months=12 * VOTERS.age))
    model = api.fit(frame, formula="selfLR ~ party + age + TVnews + months", singular="drop")
    assert says in api.refusal(f"/v1/models/{model['id']}/test", hypotheses=hypotheses)["detail"]


def test_hypotheses_may_be_chained_and_repeated(api):
    model = api.fit(csv(VOTERS), formula="selfLR ~ party + age")
    asked = ["party=middle = `party=right` == 0", "-party=middle"]
    found = api.use("test", model, hypotheses=asked)
    assert_allclose([found["df"], found["f"], found["p_value"]], anova(model)["party"])


def test_no_test_is_made_with_another_covariance_than_the_report_has(api):
    options = {"formula": "invest ~ value"}
    updated = api.use("update", api.fit(csv(FIRMS), covariance="hc1", **options), csv(FIRMS))
    earlier = api.read(api.fit(csv(FIRMS), cluster="firm", **options), "export")
    del earlier["fit"]["covariance"]
    for model in (updated, api.call("/v1/models/import", **earlier)):
        problem = api.refusal(f"/v1/models/{model['id']}/test", hypotheses=["value"])
        assert "Fit it again" in problem["detail"]


@pytest.mark.parametrize("covariance", ["hc1", "hac"])
def test_a_level_of_one_row_has_no_robust_error_rather_than_one_of_zero(api, covariance):
    data = {"g": [*"a" * 9, "b"], "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]}
    found = api.fit(data=data, formula="y ~ g - 1", covariance=covariance)["inference"]
    assert found["std_errors"][0] > 0.5
    assert found["std_errors"][1] is found["p_values"][1] is None


def test_the_means_of_the_clusters_themselves_have_no_clustered_errors(api):
    data = {"g": [*"abc"] * 4, "y": [0.3, 1, 4, 1, 5.7, 9, 2, 6, 5.1, 3, 5, 8]}
    found = api.fit(data=data, formula="y ~ g", cluster="g")["inference"]
    assert [*found["p_values"], found["f_p_value"], found["anova"][0]["p_value"]] == [None] * 5


def test_limits_cut_the_interval_of_a_mean_and_do_not_move_it(api):
    x, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 4, 3, 7]
    asked = {"x": [[-9], [0], [4]], "interval": 0.9, "interval_for": "mean"}
    free, held = (
        api.use("predict", api.fit(x=x, y=y, limits=limits), **asked)
        for limits in ("none", "natural")
    )
    for end in "lower", "upper":
        assert held[end] == pytest.approx(np.maximum(free[end], 0))


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"limits": "natural"}])
def test_an_effects_band_is_the_interval_of_its_coefficient(api, options):
    data = {"x": list(range(9)), "g": [*"abc"] * 3, "y": [0, 0, 0, 0, 1, 4, 3, 7, 9]}
    model = api.fit(data=data, formula="y ~ x", **options)
    found, inference = api.read(model, "effects"), model["inference"]
    (curve,), floor = found["effects"], -found["baseline"] if "limits" in options else -np.inf
    ends = np.outer(np.array(curve["x"]) - 4, [inference["lower"][1], inference["upper"][1]])
    assert_allclose(curve["lower"], np.maximum(ends.min(axis=1), floor), atol=1e-6)
    assert_allclose(curve["upper"], np.maximum(ends.max(axis=1), floor), atol=1e-6)
