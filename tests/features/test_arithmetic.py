"""Arithmetic in formulas, against patsy, and the messages for what R's and patsy's users type."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from leastwise.features.formula.syntax import parse
from leastwise.features.terms.arithmetic import COLUMN, OPERATIONS, written
from tests import graphs
from tests.test_paths_agree import csv, from_sql


def table(seed, rows=80, gaps=()):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 9, (rows, 4)).round(2), columns=["a", "b", "sq ft", "y"])
    for column in gaps:
        frame.loc[rng.random(rows) < 0.15, column] = None
    return frame.assign(g=rng.choice(["p", "q"], rows))


@pytest.mark.parametrize(
    ("ours", "terms", "theirs"),
    [
        ("np.log(a+1) + I(a/b)", ["log(a + 1)", "I(a / b)"], None),
        ("log1p(a) + np.log10(b)", ["log1p(a)", "log10(b)"], "np.log1p(a) + np.log10(b)"),
        ("np.exp(-a/2) + abs(b - 5)", ["exp(-a / 2)", "abs(b - 5)"], None),
        ("I(-a**2 + 2**-b) + I(a**.5)", ["I(-a^2 + 2^-b)", "I(a^0.5)"], None),
        ("I(a - (b - 1e-1) * 3)", ["I(a - (b - 0.1) * 3)"], None),
        (
            "I(a > 5 & b <= 4 | b > 8)",
            ["I(a > 5 & b <= 4 | b > 8)"],
            "I(1 * ((a > 5) & (b <= 4) | (b > 8)))",
        ),
        ("log(a 1) I(1   b*a)", ["log(a + 1)", "I(1 + b * a)"], "np.log(a + 1) + I(1 + b * a)"),
        ("np.sqrt(Q('sq ft') * a)", ["sqrt(sq ft * a)"], None),
        ("poly(a, degree=2, raw=TRUE)", ["a", "a^2"], "a + I(a**2)"),
        ("poly(log(a), 2)", ["log(a)", "I(log(a)^2)"], "np.log(a) + I(np.log(a)**2)"),
        ("as.factor(g) * I(a / b)", ["C(g)=q", "I(a / b)", "C(g)=q:I(a / b)"], "g * I(a / b)"),
    ],
)
def test_arithmetic_fits_as_patsy_does(api, ours, terms, theirs):
    model, peer = (
        api.fit(csv(table(0)), formula=f"y ~ {ours}"),
        smf.ols(f"y ~ {theirs or ours}", table(0)).fit(),
    )
    assert model["terms"] == terms
    assert_allclose(model["inference"]["t_values"], peer.tvalues, 1e-8)
    assert_allclose(api.predict(model, csv(table(1))), peer.predict(table(1)), 1e-9)


def test_offsets_are_added_as_they_stand(api):
    frame = table(0)
    model = api.fit(csv(frame), formula="y ~ . - g + offset(log(b / a)) + offset(`sq ft`) + a")
    peer = smf.ols("I(y - np.log(b / a) - Q('sq ft')) ~ a", frame).fit()
    assert_allclose(model["inference"]["t_values"], peer.tvalues)
    assert_allclose(api.predict(model, csv(frame)), frame.y - peer.resid)


@pytest.mark.parametrize("method", ["ols", "additive"])
@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_every_path_predicts_arithmetic_alike(api, method, missing):
    formula = "y ~ a + I(a / b) * g + log(b + 1) + I((a > 4) * b^0.5)"
    model = api.fit(csv(table(0, gaps="ab")), formula=formula, method=method, missing=missing)
    rows = table(1, 20, "ab")[model["features"]]
    wanted = np.array(api.predict(model, csv(rows)), float)
    assert np.isnan(wanted).any() == (missing == "drop")
    imported = api.call("/v1/models/import", **api.read(model, "export"))
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    for found in (
        from_sql(api, model, rows),
        graphs.predict(graphs.exported(api, model), rows),
        [api.predict(imported, data=[record])[0] for record in records],
    ):
        assert_allclose(np.array(found, float), wanted, 1e-9)


@pytest.mark.parametrize("earlier_gaps", ["", "a", "ab"])
def test_an_update_equals_a_fit_on_all_the_rows(api, earlier_gaps):
    parts = table(0, gaps=earlier_gaps), table(1, gaps="ab")
    options = {"formula": "y ~ a + I(a / b) * g", "method": "ridge", "lambda": 0.1}
    updated = api.use("update", api.fit(csv(parts[0]), **options), csv(parts[1]))
    whole = api.fit(csv(pd.concat(parts)), **options)
    assert updated["terms"] == whole["terms"]
    assert_allclose(updated["coefficients"], whole["coefficients"], 1e-8)


@pytest.mark.parametrize(
    ("term", "says"),
    [
        ("log(a - 1)", "Row 3 has no value for 'log(a - 1)': 'a' is 1, and log needs"),
        ("I(1 / (1 / b))", "Row 2 has no value for 'I(1 / (1 / b))': 'b' is 0, and a divisor"),
        ("I(b^0.5)", "Row 4 "),
        ("exp(200 * a)", "Row 2 "),
        ("I(a / g)", "'g' holds text"),
        ("I(g == 'p')", "A category enters by its name"),
        ("I(1 < a < 3)", "&"),
        ("I(2 + 3)", "only numbers"),
        ("a / b", "I(a / b)"),
        ("a > 2", "I(x > 10)"),
        ("2 * a", "I(2 * x)"),
        ("a | g", "`absorb`"),
        ("log(a, 2)", "log10(x)"),
        ("C(g, Treatment('q'))", "`baseline`"),
        ("bs(a, 3)", "s(x)"),
        ("poly(a)", "poly(x, 3)"),
        ("a:offset(b)", "term of its own"),
        ("a + sq ft", "`sq ft`"),
        ("log(sq ft)", "`sq ft`"),
        ("I(2 a)", "%2B"),
        ("I(" + "a + " * 60 + "a)", "at most 50"),
        ("I(" + "-" * 900 + "a)", "20 deep"),
    ],
)
def test_a_refusal_names_the_row_or_our_spelling(api, term, says):
    data = {"a": [3, 4, 1, 2], "b": [1, 0, 2, -1], "g": [*"ppqq"], "sq ft": [5, 6, 8, 7]}
    assert says in api.refusal(data=data | {"y": [1, 2, 4, 3]}, formula=f"y ~ {term}")["detail"]


def _applied(operands):
    def with_arity(name):
        count = OPERATIONS[name].arity
        lists = st.lists(operands, min_size=count, max_size=count)
        return lists.map(lambda own: [*(step for steps in own for step in steps), name])

    return st.sampled_from([*OPERATIONS]).flatmap(with_arity)


@given(st.recursive(st.sampled_from([[COLUMN + "a"], [2.5], [1e-9]]), _applied, max_leaves=6))
def test_a_name_reads_back_as_the_same_arithmetic(steps):
    steps = [*steps, COLUMN + "b", "*"]
    (factor,) = parse(f"~ I({written(steps)})").terms.operands
    assert [COLUMN + own.name if hasattr(own, "name") else own for own in factor.steps] == steps
