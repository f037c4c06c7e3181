"""Absorbed effects and clustered errors, against fixest, pyfixest and explicit dummies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import CASES, TABLES, csv, panel
from tests.panel.fixest import REFERENCES, USUAL, slopes


def with_dummies(frame, absorb, *, weighted=False, left="y"):
    formula = f"{left} ~ a + b" + "".join(f" + C({name})" for name in absorb)
    frame = frame.dropna(subset=["y", "a", *absorb])
    return smf.wls(formula, frame, weights=frame["w"] if weighted else 1.0).fit()


@pytest.mark.parametrize("case", CASES, ids="/".join)
def test_fixest_and_pyfixest_agree(api, case):
    table, absorb, cluster, weights = case
    options = {"absorb": absorb.split(), "cluster": cluster.split()}
    options |= {"weights": weights} if weights else {}
    model = api.fit(csv(panel(**TABLES[table])), **USUAL, **options)
    inference, wanted = model["inference"], REFERENCES["/".join(case)]
    found = [*inference["estimates"], *inference["std_errors"], *inference["p_values"]]
    assert_allclose(found, wanted["fixest"], rtol=1e-7)
    if "covariance_repaired" not in codes(model):  # which pyfixest does not do
        assert_allclose(found, wanted["pyfixest"], rtol=1e-7, atol=1e-14)
    assert model["terms"] == ["a", "b"]
    assert model["n_rows"] == wanted["n_rows"]
    assert model["n_rows"] + model["rows_dropped"] == len(model["predictions"])
    assert model["metrics"]["r2"] == pytest.approx(wanted["r2"], 1e-9)
    assert inference.get("within_r2") == pytest.approx(wanted["within_r2"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("absorb", [["firm"], ["firm", "year"], ["state", "year", "firm"]])
@pytest.mark.parametrize("table", TABLES)
def test_dummies_give_the_same_fit(api, table, absorb, weighted):
    frame = panel(**TABLES[table])
    model = api.fit(csv(frame), **USUAL, absorb=absorb, **({"weights": "w"} if weighted else {}))
    wanted = with_dummies(frame, absorb, weighted=weighted)
    assert_allclose(model["coefficients"], wanted.params[["a", "b"]], rtol=1e-10)
    assert_allclose(slopes(model, "std_errors"), wanted.bse[["a", "b"]], rtol=1e-10)
    assert model["inference"]["df_residual"] == wanted.df_resid
    assert ("singletons" in codes(model)) == (table == "gaps")
    for found in (model["predictions"], api.predict(model, csv(frame))):
        fitted = np.array(found, float)[wanted.fittedvalues.index]
        assert_allclose(fitted, wanted.fittedvalues, rtol=1e-10)
    if table != "gaps":
        for name, own in (("aic", "aic"), ("bic", "bic"), ("adjusted_r2", "rsquared_adj")):
            assert model["inference"][name] == pytest.approx(getattr(wanted, own), 1e-10)


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(8, 60))
def test_any_small_design_has_the_fitted_values_of_dummies(api, seed, factors, rows):
    rng = np.random.default_rng(seed)
    levels = {f"k{j}": rng.integers(0, rng.integers(1, rows), rows) for j in range(factors)}
    a, y, w = rng.normal(size=rows), rng.normal(size=rows), rng.uniform(0.1, 5, rows)
    options = {"absorb": list(levels), "weights": w, "singular": "drop", "target": "y"}
    answer = api.send_rows("/v1/models", data=levels | {"a": a, "y": y}, **options)
    x = np.column_stack([a, *(own[:, None] == np.unique(own) for own in levels.values())])
    root = np.sqrt(w)
    wanted = x @ np.linalg.lstsq(x * root[:, None], y * root, rcond=1e-10)[0]
    if answer.is_success:
        assert_allclose(answer.json()["predictions"], wanted, atol=1e-7)
    else:
        assert "fit every row exactly" in answer.json()["detail"]
        assert_allclose(y, wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("table", "absorb", "weighted"),
    [
        ("unbalanced", ["firm"], True),
        ("unbalanced", ["year", "firm", "state"], True),
        ("gaps", ["firm", "year"], False),
    ],
)
def test_t_intervals_are_those_of_dummies(api, table, absorb, weighted):
    frame = panel(**TABLES[table])
    model = api.fit(csv(frame), **USUAL, absorb=absorb, **({"weights": "w"} if weighted else {}))
    new = frame.dropna().tail(60).assign(a=np.linspace(-9, 9, 60))
    found = api.use("predict", model, csv(new), interval=0.9, interval_method="t")
    wanted = with_dummies(frame, absorb, weighted=weighted)
    bounds = wanted.get_prediction(new, weights=new["w"] if weighted else 1).conf_int(True, 0.1)
    assert_allclose(np.transpose([found["lower"], found["upper"]]), bounds, rtol=1e-9)


def test_with_many_levels_a_balanced_panel_still_has_exact_intervals(api, monkeypatch):
    file, options = csv(panel(balanced=True)), USUAL | {"absorb": ["firm", "year"]}
    exact = api.fit(file, **options)
    monkeypatch.setattr("leastwise.engine.grouped.absorbed.effects._MOST_CELLS", 0)
    found, wanted = (
        api.use("predict", model, file, interval=0.9, interval_method="t")["upper"]
        for model in (api.fit(file, **options), exact)
    )
    assert_allclose(found, wanted, rtol=1e-10)
    for option in ({"covariance": "hc3"}, {"diagnostics": True}):
        assert "too many levels" in api.refusal("/v1/models", file, **options, **option)["detail"]


@pytest.mark.parametrize("absorb", [["firm"], ["firm", "year"]])
def test_hc3_errors_and_diagnostics_are_those_of_dummies(api, absorb):
    frame = panel(1)
    model = api.fit(csv(frame), **USUAL, absorb=absorb, covariance="hc3", diagnostics=True)
    wanted = smf.ols(with_dummies(frame, absorb).model.formula, frame).fit()
    assert_allclose(slopes(model, "std_errors"), wanted.HC3_se[["a", "b"]], rtol=1e-9)
    influence = wanted.get_influence()
    assert_allclose(model["diagnostics"]["leverage"], influence.hat_matrix_diag, rtol=1e-9)
    assert_allclose(model["diagnostics"]["cooks_distance"], influence.cooks_distance[0], rtol=1e-7)


@pytest.mark.parametrize("options", [{"folds": 4}, {"folds": 4, "transform": "log"}])
def test_folds_give_the_error_of_dummies(api, options):
    file = csv(panel(1))
    model = api.fit(file, **USUAL, absorb=["firm", "year"], **options)
    wanted = api.fit(file, formula="y ~ a + b + firm + C(year)", **options)
    # Under a transform, the two estimate the correction of the mean in slightly different ways.
    assert model["cv_mse"] == pytest.approx(wanted["cv_mse"], 1e-2 if len(options) > 1 else 1e-9)
    assert api.fit(file, **model["params"])["cv_mse"] == model["cv_mse"]
    later = api.fit(file, **USUAL, absorb=["firm", "year"], time="year", **options)
    assert later["cv_mse"] > model["cv_mse"]  # as no later year has an effect


@pytest.mark.parametrize("interval_method", ["t", "calibrated"])
def test_intervals_hold_for_known_and_unseen_levels(api, interval_method):
    rng = np.random.default_rng(0)
    effects = 3 * rng.normal(size=(2, 2_000))

    def rows(count, first):
        frame = pd.DataFrame(rng.integers(0, [1_000, 300], (count, 2)), columns=["worker", "firm"])
        frame["worker"] += first
        frame["a"] = rng.normal(size=count)
        noise = effects[0, frame["worker"]] + effects[1, frame["firm"]] + rng.normal(size=count)
        return csv(frame.assign(y=frame["a"] + noise))

    model = api.fit(rows(8_000, 0), absorb=["worker", "firm"])
    for first in (0, 1_000):
        options = {"interval": 0.9, "interval_method": interval_method}
        found = api.use("evaluate", model, rows(4_000, first), **options)
        assert found["coverage"] == pytest.approx(0.9, abs=0.025)


def test_an_unseen_level_gets_the_average_effect_and_a_flag(api):
    frame = panel(1)
    model = api.fit(csv(frame), **USUAL, absorb="firm")
    new = {"a": [1, 1, 1], "b": [2, 2, 2], "firm": ["f3", "new", None]}
    found = api.use("predict", model, data=new | {"b": [50] * 3}, explain=True)
    assert found["flags"] == {"missing": [2], "unseen": [1], "outside": []}
    assert "unseen_category" in codes(found)
    a, b = model["coefficients"]
    average = (frame["y"] - a * frame["a"] - b * frame["b"]).mean()
    assert model["intercept"] == pytest.approx(average)
    assert found["predictions"][1:] == [pytest.approx(average + a + 50 * b), None]
    parts = {name: own[0] for name, own in found["contributions"].items()}
    assert list(parts) == ["a", "b", "firm"]
    assert found["baseline"] + sum(parts.values()) == pytest.approx(found["predictions"][0])
    refusal = api.refusal(
        f"/v1/models/{model['id']}/predict", csv(frame.assign(firm="x")), strict=1
    )
    assert refusal["columns"] == ["firm"]


def test_a_formula_with_a_log_target_and_an_absorbed_column_in_a_product(api):
    frame = panel(1).assign(late=lambda f: f["year"] > 2005)
    model = api.fit(csv(frame), formula="log(y) ~ a + b + a:year", absorb=["firm", "year"])
    wanted = smf.ols("np.log(y) ~ a + b + a:year + C(firm) + C(year)", frame).fit()
    assert_allclose(model["coefficients"], wanted.params[["a", "b", "a:year"]], rtol=1e-7)
    assert np.mean(model["predictions"]) == pytest.approx(frame["y"].mean(), 0.005)
