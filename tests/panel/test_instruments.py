"""Two-stage least squares, against pyfixest and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.sandbox.regression.gmm import IV2SLS

from leastwise.tables import table
from tests.driver import codes
from tests.panel.data import csv
from tests.panel.instrument_references import CASES, REFERENCES, instrumented

FORMULA, FRAME = "y ~ a + b + [d ~ z + other]", instrumented()


@pytest.mark.parametrize(("absorb", "kind", "weights"), CASES)
def test_a_fit_is_as_pyfixest_has_it(api, absorb, kind, weights):
    options = {"absorb": absorb.split(), "weights": weights}
    options["cluster" if kind == "firm" else "covariance"] = kind
    options = {name: value for name, value in options.items() if value}
    found = api.fit(csv(instrumented(singletons=True)), formula=FORMULA, **options)["inference"]
    columns = [found[name][-3:] for name in ("estimates", "std_errors", "t_values", "p_values")]
    wanted = json.loads(REFERENCES.read_text())[f"{absorb}/{kind}/{weights}"]
    assert_allclose([*np.ravel(columns), found["first_stage"][0]["f"]], wanted, 1e-6, 1e-14)


@pytest.mark.parametrize("intercept", [True, False])
def test_several_endogenous_terms_and_a_category_of_instruments(api, intercept):
    formula = "y ~ a + [d + d:a ~ z + z:a + industry]"
    model = api.fit(csv(FRAME), formula=formula, intercept=intercept)
    ones, (a, d, z) = [np.ones(len(FRAME))] * intercept, FRAME[["a", "d", "z"]].to_numpy().T
    dummies = pd.get_dummies(FRAME["industry"], dtype=float)
    x, instruments = np.column_stack([*ones, a, d, d * a]), np.column_stack([dummies, a, z, z * a])
    peer = IV2SLS(FRAME["y"].to_numpy(), x, instruments).fit()
    found = model["inference"]
    assert_allclose([found["estimates"], found["std_errors"]], [peer.params, peer.bse], 1e-8)
    assert_allclose([model["metrics"]["rss"], found["adjusted_r2"]], [peer.ssr, peer.rsquared_adj])
    assert [test["term"] for test in found["first_stage"]] == ["d", "d:a"]


@pytest.mark.parametrize("options", [{}, {"absorb": "firm"}, {"folds": 3}, {"time": "year"}])
def test_a_stored_model_predicts_and_tests_without_the_instruments(api, options):
    model = api.fit(csv(FRAME), formula=FORMULA, **options)
    imported = api.call("/v1/models/import", **api.read(model, "export"))
    answer = api.use("predict", imported, csv(FRAME[["d", "b", "a", "firm"]]), interval=0.8)
    assert_allclose(answer["predictions"], model["predictions"])
    assert 0.7 < np.mean((answer["lower"] < FRAME["y"]) & (FRAME["y"] < answer["upper"])) < 0.95
    test = api.use("test", imported, hypotheses=["d = 0"])
    assert_allclose(test["p_value"], model["inference"]["p_values"][-1])
    again = api.fit(csv(FRAME), **model["params"])
    assert (again["inference"], again.get("cv_mse")) == (model["inference"], model.get("cv_mse"))
    problem = api.refusal(f"/v1/models/{model['id']}/update", csv(FRAME))
    assert "cannot be updated" in problem["detail"]


def test_streamed_rows_give_the_same_fit_and_none_lacks_an_instrument(api, make_api, monkeypatch):
    frame = FRAME.assign(z=FRAME["z"].where(FRAME.index % 9 > 0))
    whole = api.fit(csv(frame.dropna()), formula=FORMULA, cluster="firm")["inference"]
    monkeypatch.setattr(table, "piece_bytes", lambda: 5_000)
    streaming = make_api(stream_above_bytes=1_000)
    found = streaming.fit(csv(frame), formula=FORMULA, cluster="firm", missing="impute")[
        "inference"
    ]
    assert_allclose(found["t_values"], whole["t_values"], 1e-9)
    assert_allclose(found["first_stage"][0]["f"], whole["first_stage"][0]["f"], 1e-9)


def test_a_column_that_both_kinds_of_term_share_leaves_the_others_exogenous(api):
    model = api.fit(csv(FRAME), formula="y ~ I(a / b) + [I(d / b) ~ z + other]")
    assert [test["term"] for test in model["inference"]["first_stage"]] == ["I(d / b)"]


def test_weak_instruments_get_a_note(api):
    twin = FRAME.assign(e=FRAME["d"] + FRAME["w"])
    for formula, is_weak in [
        (FORMULA, False),
        ("y ~ [d ~ w]", True),
        ("y ~ [d + e ~ z + other]", True),
    ]:
        assert ("weak_instruments" in codes(api.fit(csv(twin), formula=formula))) == is_weak


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"formula": "y ~ [d + a ~ z]"}, "1 usable instrument"),
        ({"formula": "y ~ a + [d ~ z] + d:a"}, "('d', 'd:a')"),
        ({"formula": "y ~ z + [d ~ z]"}, "repeat other terms"),
        ({"formula": "y ~ [d ~ industry]", "absorb": "firm"}, "absorbed effects"),
        ({"formula": "y ~ d + [d ~ z]"}, "outside the brackets"),
        ({"formula": "y ~ [d ~ z] + [a ~ other]"}, "one pair"),
        ({"formula": "y ~ a | d ~ z"}, "[d ~ z]"),
        ({"formula": "y ~ [d ~ y]"}, "`target`"),
        ({"method": "auto"}, "by ols"),
        ({"by": "firm"}, "`by`"),
        ({"family": "huber"}, "`family`"),
    ],
)
def test_what_instruments_cannot_do_is_refused(api, options, says):
    assert says in api.refusal("/v1/models", csv(FRAME), **{"formula": FORMULA} | options)["detail"]
