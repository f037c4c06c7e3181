"""Absorbed effects and clustered errors, against fixest, pyfixest and explicit dummies."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import CASES, TABLES, csv, panel

REFERENCES = json.loads(Path(__file__).with_name("references.json").read_text())
USUAL = {"target": "y", "features": ["a", "b"]}


def with_dummies(frame, absorb, *, weighted=False, left="y"):
    formula = f"{left} ~ a + b" + "".join(f" + C({name})" for name in absorb)
    frame = frame.dropna(subset=["y", "a", *absorb])
    return smf.wls(formula, frame, weights=frame["w"] if weighted else 1.0).fit()


def slopes(model, name):
    inference = model["inference"]
    return [inference[name][inference["terms"].index(term)] for term in "ab"]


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
    monkeypatch.setattr("leastwise.engine.grouped.absorbed.fit._MOST_CELLS", 0)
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


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (lambda f: f["year"] * 0.1, ["c"]),
        (lambda f: f["firm"].str[1:].astype(int) ** 0.5 + 1e6, ["c"]),
        (lambda f: f["firm"].str[1:].astype(int) ** 0.5 - np.log(f["year"]), ["c"]),
        (lambda f: f["a"] / 3 + np.sin(f["year"]), ["a", "c"]),
    ],
)
def test_a_feature_that_the_effects_absorb_is_named(api, column, named):
    file = csv(panel(1).assign(c=column))
    options = {"formula": "y ~ a + b + c", "absorb": ["firm", "year"], "cluster": "firm"}
    refusal = api.refusal("/v1/models", file, **options)
    assert (refusal["code"], refusal["columns"]) == ("singular_matrix", named)
    model = api.fit(file, **options, singular="drop")
    wanted = REFERENCES["unbalanced/firm year/firm/"]["fixest"]
    assert_allclose(
        [*model["coefficients"], *slopes(model, "std_errors")], [*wanted[:2], 0, *wanted[2:4]], 1e-7
    )


def test_small_variation_within_large_effects_is_kept(api):
    frame = panel(1)
    moved = frame.assign(
        a=frame["a"] + 1e8 * frame["firm"].str[1:].astype(int) + 1e7 * frame["year"]
    )
    plain, far = (api.fit(csv(own), **USUAL, absorb=["firm", "year"]) for own in (frame, moved))
    assert_allclose(far["coefficients"], plain["coefficients"], rtol=1e-5)


def chain(links, *, extra=0):
    """Workers who each link one firm to the next, and a target that has no noise."""
    rng = np.random.default_rng(0)
    worker = np.repeat(np.arange(links), 4)
    firm = worker + np.tile([0, 0, 1, 1], links)
    of_worker, of_firm = rng.normal(size=(2, links + 1)).cumsum(axis=1)
    a = rng.normal(size=len(worker)) + of_firm[firm]
    year = rng.integers(0, 5, len(worker))
    y = 2 * a + of_worker[worker] - 3 * of_firm[firm] + extra * year**2
    names = rng.permutation(links + 1)
    return {"worker": worker, "firm": names[firm], "year": year, "a": a, "y": y}


@pytest.mark.parametrize("absorb", [["worker", "firm"], ["worker", "firm", "year"]])
def test_weakly_connected_effects_converge(api, absorb):
    data = chain(5_000, extra=len(absorb) - 2)
    model = api.fit(data=data, formula="y ~ a", absorb=absorb)
    assert model["coefficients"] == [pytest.approx(2, 1e-10)]
    assert_allclose(model["predictions"], data["y"], atol=1e-6)
    refusal = api.refusal(
        data=data | {"c": np.sqrt(data["worker"]) + data["firm"] % 7},
        formula="y ~ a + c",
        absorb=absorb,
    )
    assert refusal["columns"] == ["c"]


def test_effects_that_cannot_converge_within_the_budget_are_refused(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.engine.grouped.absorbed.equations._MOST_BAND_CELLS", 0)
    options = {"data": chain(1_000), "formula": "y ~ a", "absorb": ["worker", "firm"]}
    assert make_api().fit(**options)["coefficients"] == [pytest.approx(2, 1e-10)]
    refusal = make_api(max_operations=3e7).refusal(**options)
    assert "did not converge" in refusal["detail"]


def test_sets_of_levels_that_no_row_links_get_a_note(api):
    frame = panel(1)
    assert "effects_disconnected" not in codes(
        api.fit(csv(frame), **USUAL, absorb=["firm", "year"])
    )
    frame["year"] += 100 * (frame["industry"] < "i5")
    assert "effects_disconnected" in codes(api.fit(csv(frame), **USUAL, absorb=["firm", "year"]))


def test_a_formula_with_a_log_target_and_an_absorbed_column_in_a_product(api):
    frame = panel(1).assign(late=lambda f: f["year"] > 2005)
    model = api.fit(csv(frame), formula="log(y) ~ a + b + a:year", absorb=["firm", "year"])
    wanted = smf.ols("np.log(y) ~ a + b + a:year + C(firm) + C(year)", frame).fit()
    assert_allclose(model["coefficients"], wanted.params[["a", "b", "a:year"]], rtol=1e-7)
    assert np.mean(model["predictions"]) == pytest.approx(frame["y"].mean(), 0.005)


@pytest.mark.parametrize("option", ["absorb", "by"])
@pytest.mark.parametrize("kind", ["date", "time", "number"])
def test_a_key_is_the_same_level_in_parquet_and_in_text(api, option, kind):
    frame = panel(1, 2_000, 8)
    days = pd.to_datetime(frame["year"].astype(str))
    frame["key"] = {
        "date": days.dt.date,
        "time": days + pd.to_timedelta(frame["year"] % 2 * 90, "min"),
        "number": frame["year"] - 2_003,
    }[kind]
    files = frame.to_parquet(), csv(frame)
    for old, new in (files, files[::-1]):
        model = api.fit(old, **USUAL, **{option: "key"})
        assert_allclose(api.predict(model, new), model["predictions"])


def test_key_columns_are_not_features_unless_they_are_named(api):
    file = csv(panel(1)[["firm", "year", "a", "y"]])
    model = api.fit(file, absorb="firm", cluster="year")
    assert (model["terms"], model["features"]) == (["a"], ["a", "firm"])
    assert model["inference"]["clusters"] == {"year": 12}
    assert {"column_left_out", "few_clusters"} <= {*codes(model)}
    assert api.fit(file, formula="y ~ a + year", cluster="year")["terms"] == ["a", "year"]
    assert api.fit(file, features=["a", "year"], cluster="year")["terms"] == ["a", "year"]


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": ["firm", "year"]},
        {"absorb": ["firm", "year"], "cluster": "state", "weights": "w"},
        {"absorb": "firm", "transform": "log", "missing": "impute"},
    ],
)
def test_params_export_streaming_and_plots(api, make_api, monkeypatch, options):
    file = csv(panel(**TABLES["gaps"]))
    model = api.fit(file, **USUAL, **options)
    assert api.fit(file, **model["params"])["inference"] == model["inference"]
    copy = api.post("/v1/models/import", json=api.read(model, "export")).json()
    assert copy["inference"] == model["inference"]
    first, second = (api.use("predict", own, file, interval=0.9) for own in (model, copy))
    assert first | {"model": 0} == second | {"model": 0}
    for kind in ("fit", "coefficients"):
        assert api.get(f"/v1/models/{model['id']}/plots/{kind}.svg").status_code == 200
    assert "cannot be updated" in api.refusal(f"/v1/models/{copy['id']}/update", file)["detail"]
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 4_000)
    streamed = make_api(stream_above_bytes=1).fit(file, **USUAL, **options)
    assert_allclose(slopes(streamed, "std_errors"), slopes(model, "std_errors"), rtol=1e-9)
    assert streamed["metrics"] == pytest.approx(model["metrics"], 1e-9)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"absorb": "firm", "method": "ridge"}, "for ols only"),
        ({"cluster": "firm", "method": "auto"}, "for ols only"),
        ({"cluster": "firm", "covariance": "hc3"}, "`covariance`"),
        ({"absorb": "firm", "intercept": False}, "constant"),
        ({"absorb": "firm", "transform": "auto"}, "transform"),
        ({"absorb": "firm", "by": "year"}, "`by`"),
        ({"absorb": "frim"}, "firm"),
        ({"absorb": ["firm", "firm"]}, "more than once"),
        ({"absorb": "y"}, "is the target"),
        ({"absorb": "w"}, "every row exactly"),
        ({"cluster": ["firm", "year", "state"]}, "at most 2"),
        ({"cluster": "one"}, "only one value"),
    ],
)
def test_what_cannot_work_is_refused(api, options, says):
    file = csv(panel(1).assign(one=1))
    assert says in api.refusal("/v1/models", file, **USUAL, **options)["detail"]


@pytest.mark.parametrize("path", ["/v1/compare", "/v1/bias-variance"])
@pytest.mark.parametrize("option", ["absorb", "cluster", "by"])
def test_studies_refuse_keys(api, path, option):
    assert option in api.refusal(path, csv(panel()), **USUAL, **{option: "firm"})["detail"]
