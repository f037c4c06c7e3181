"""Formulas against statsmodels, their mistakes, and their algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from patsy import ModelDesc

from leastwise.core.errors import LeastwiseError
from tests.tables.helpers import fit

rng = np.random.default_rng(0)
ROWS = 400
FRAME = pd.DataFrame(
    {
        "a": rng.lognormal(size=ROWS),
        "b": rng.normal(size=ROWS),
        "k": rng.choice([4, 6, 8], ROWS),
        "g": rng.choice(list("pqr"), ROWS, p=[0.6, 0.25, 0.15]),
        "h": rng.choice(["u", "v"], ROWS),
        "t": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 17_000, ROWS), "h"),
        "w": rng.uniform(0.5, 2, ROWS),
    }
)
FRAME["y"] = np.exp(1 + 0.5 * np.log(FRAME["a"]) + 0.2 * FRAME["b"] + rng.normal(0, 0.3, ROWS))
FRAME.loc[::17, "b"] = np.nan
PARTS = FRAME.assign(m=FRAME["t"].dt.month, d=FRAME["t"].dt.day_of_week, o=FRAME["t"].dt.hour)


def csv(frame):
    return frame.to_csv(index=False).encode()


FILE = csv(FRAME)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log(a) + sqrt(w) + g", "np.log(a) + np.sqrt(w) + g"),
        ("a + a^2 + I(b^3)", "a + I(a**2) + I(b**3)"),
        ("a * g", None),
        ("a:g", None),
        ("b + a:g + a:h", None),
        ("g:h", None),
        ("g + g:h", None),
        ("a + a:g:h", None),
        ("g * h * b", None),
        ("(a + b + g)^2 - a:b", "(a + b + g)**2 - a:b"),
        ("C(k) * b", None),
        ("C(k) + k:b", None),
        ("0 + g + h + a", None),
        ("a + g:h - 1", None),
        (". - w - k", "a + b + g + h"),
        ("C(k) + . + I(a^2)", "C(k) + a + b + g + h + w + I(a**2)"),
        ("month(t) + weekday(t) + hour(t) + b", "C(m) + C(d) + C(o) + b"),
    ],
)
def test_a_formula_gives_the_model_of_statsmodels(api, ours, theirs):
    model = api.fit(FILE, formula=f"y ~ {ours}")
    peer = smf.ols(f"y ~ {theirs or ours}", PARTS).fit()
    assert (model["n_rows"], len(model["inference"]["std_errors"])) == (peer.nobs, len(peer.params))
    assert model["metrics"]["rss"] == pytest.approx(peer.ssr, rel=1e-10)
    found = np.array(api.predict(model, csv(FRAME[model["features"][::-1]].assign(z=1))), float)
    assert_allclose(found, peer.predict(PARTS), rtol=1e-8)
    again = api.fit(FILE, **model["params"])
    assert again["coefficients"] == model["coefficients"]


def test_terms_are_spelled_as_written_with_the_errors_of_statsmodels(api):
    formula = "y ~ log(a) + C(k) + I(b^2) + b:g + g"
    model = api.fit(FILE, formula=formula, weights="w", baseline=["g=q", "k=8"])
    theirs = "y ~ np.log(a) + C(k, Treatment(8)) + I(b**2) + b:g + C(g, Treatment('q'))"
    peer = smf.wls(theirs.replace("b:g", "b:C(g, Treatment('q'))"), FRAME, weights=FRAME["w"]).fit()
    assert model["terms"] == [
        *["log(a)", "C(k)=4", "C(k)=6", "I(b^2)", "g=p", "g=r", "b:g=p", "b:g=q", "b:g=r"]
    ]
    order = [0, 5, 1, 2, 6, 3, 4, 7, 8, 9]
    assert_allclose([model["intercept"], *model["coefficients"]], peer.params.iloc[order])
    assert_allclose(model["inference"]["std_errors"], peer.bse.iloc[order])


def test_a_plus_that_a_query_string_lost_is_still_a_plus(api):
    url = "/v1/models?formula=y~a+log(w)+`b`:g+(h+k)"
    answer = api.post(url, content=FILE, headers={"Content-Type": "text/csv"})
    assert answer.json()["terms"] == ["a", "log(w)", "h=v", "k", "b:g=p", "b:g=q", "b:g=r"]


def test_names_of_any_kind_go_in_backticks(api):
    data = {"sq ft": [1, 2, 4, 3, 9], "a`b+1": [1, 0, 0, 2, 7], "1st": [2, 2, 1, 5, 0]}
    data["y ~"] = [1, 2, 3, 5, 4]
    model = api.fit(data=data, formula="`y ~` ~ log(`sq ft`) + `a``b+1` + 1st")
    assert (model["target"], model["terms"]) == ("y ~", ["log(sq ft)", "a`b+1", "1st"])


def test_a_baseline_needs_no_formula(api):
    data = {"g=h": ["a", "a", "b=c", "b=c", "d"], "y": [1, 1, 4, 4, 9]}
    model = api.fit(data=data, target="y", baseline="g=h=B=c")
    assert (model["terms"], model["coefficients"]) == (["g=h=a", "g=h=d"], pytest.approx([-3, 5]))
    assert "'a', 'b=c', 'd'" in api.refusal(data=data, target="y", baseline="g=h=z")["detail"]
    assert "category" in api.refusal(data=data, target="y", baseline="y=1")["detail"]


@pytest.mark.parametrize(
    ("formula", "place", "says"),
    [
        ("y ~ a + bb", 9, "Did you mean 'b'"),
        ("yy ~ a", 1, "Did you mean 'y'"),
        ("y ~ a +", 8, "the formula ends"),
        ("y = a", 3, "`~`"),
        ("y ~ (a + b", 11, "`)`"),
        ("y ~ sin(a)", 5, "not a function"),
        ("y ~ __import__('os')", 5, "not a function"),
        ("y ~ log(a + 1", 14, "`)`"),
        ("y ~ a^0.5", 7, "whole power"),
        ("y ~ log(g)", 9, "holds text"),
        ("y ~ month(a)", 11, "takes dates"),
        ("y ~ a / b", 7, "backticks"),
        ("y ~ a + y", 9, "`target`"),
        ("y ~ a:1", 7, "intercept"),
        ("y ~ a - a", 10, "No term"),
        ("month(t) ~ a", 1, "log or sqrt"),
        ("y ~ " + "(" * 500 + "a", 25, "20 deep"),
    ],
)
def test_a_mistake_is_pointed_at(api, formula, place, says):
    detail = api.refusal("/v1/models", FILE, formula=formula)["detail"]
    assert f"at character {place} " in detail
    assert says in detail


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"formula": "y ~ log(b)"}, "Row 3 of 'b' is -1"),
        ({"formula": "y ~ sqrt(b)"}, "Row 3 of 'b' is -1"),
        ({"formula": "y ~ s(b)"}, "method=additive"),
        ({"formula": "y ~ b", "degree": 2}, "`degree`"),
        ({"formula": "y ~ b", "target": "b"}, "`target`"),
        ({"formula": "y ~ b - 1", "intercept": True}, "intercept=false"),
        ({"formula": "y ~ b" + " + b" * 10_000}, "20000"),
    ],
)
def test_what_cannot_work_is_refused(api, options, says):
    assert says in api.refusal(data={"b": [1, 2, -1], "y": [1, 2, 4]}, **options)["detail"]


def test_a_formula_that_multiplies_out_too_far_is_refused(api):
    wide = np.random.default_rng(0).normal(size=(5, 300))
    problem = api.refusal(x=wide, y=[1, 2, 3, 4, 5], formula="y ~ .^8")
    assert problem["code"] == "limit_exceeded"


SMALL = {name: rng.uniform(1, 2, 6).tolist() for name in "abcdy"}
SUMS = st.recursive(
    st.sampled_from("abcd"),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*:"), inner).map(" ".join),
        st.tuples(inner, st.sampled_from("+-*:"), inner).map(lambda p: f"({' '.join(p)})"),
        st.tuples(inner, inner).map(lambda pair: "({} + {})**2".format(*pair)),
    ),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SUMS)
def test_the_algebra_is_that_of_patsy(right):
    terms = ModelDesc.from_formula(f"y ~ d:c:b:a + ({right})").rhs_termlist
    expected = {frozenset(factor.code for factor in term.factors) for term in terms if term.factors}
    found = fit(SMALL, formula=f"y ~ d:c:b:a + ({right})").terms
    assert sorted(map(sorted, expected)) == sorted(sorted(name.split(":")) for name in found)


PIECES = [*"agty~+-*:^().012`, \n\0é$", "log(", "C(", "I(", "s(", "month(", "**", "``", "y ~ "]
MIXED = SMALL | {"g": list("ppqqrr"), "t": [f"2024-0{month}-01" for month in range(1, 7)]}


@settings(max_examples=1_000, derandomize=True, deadline=None)
@given(st.sampled_from(["", "y ~ a"]), st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_terms_or_a_clear_error(start, pieces):
    try:
        outcome = np.isfinite(fit(MIXED, formula=start + "".join(pieces)).x).all()
    except LeastwiseError as error:
        outcome = error.detail.endswith((".", "?"))
    assert outcome


def test_a_log_on_the_left_fits_that_scale_and_predicts_in_the_target_s_units(api):
    model = api.fit(FILE, formula="log(y) ~ log(a) + w")
    peer = smf.ols("np.log(y) ~ np.log(a) + w", FRAME).fit()
    assert_allclose([model["intercept"], *model["coefficients"]], peer.params)
    assert_allclose(model["inference"]["std_errors"], peer.bse)
    assert np.mean(model["predictions"]) == pytest.approx(FRAME["y"].mean(), rel=0.02)
    assert api.fit(FILE, **model["params"])["predictions"] == model["predictions"]
    problem = api.refusal(data={"a": [1, 2, 3], "y": [1, 0, 2]}, formula="log(y) ~ a")
    assert "Row 2 of 'y'" in problem["detail"]


@pytest.mark.parametrize("method", ["additive", "auto"])
def test_a_curve_bends_and_a_plain_term_stays_straight(api, method):
    frame = FRAME.assign(y=np.sin(4 * FRAME["w"]) + FRAME["k"] ** 2 / 50)
    model = api.fit(csv(frame), method=method, formula="y ~ s(w) + k", transform="none")
    assert model["method"] == "additive"
    grid = np.linspace(0.6, 1.9, 9)
    along_w = np.array(api.predict(model, data={"w": grid, "k": [6] * 9}))
    assert np.ptp(along_w - np.sin(4 * grid)) < 0.1
    along_k = api.predict(model, data={"w": [1] * 3, "k": [4, 6, 8]})
    assert np.diff(along_k, 2) == pytest.approx(0, abs=1e-9)
