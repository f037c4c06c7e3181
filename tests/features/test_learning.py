import subprocess
import sys

import numpy as np
import orjson
import pytest
from pydantic import ValidationError

from leastwise.core.errors import InvalidData, InvalidRequest, LimitExceeded
from leastwise.core.work import MIB
from leastwise.features.blueprint import Feature
from leastwise.features.options import Roles, TableOptions
from leastwise.models.stored.blueprint import BlueprintRecord, blueprint_record
from leastwise.models.stored.records import to_json
from tests.tables.helpers import fit

HOUSES = {
    "area": [2, 3, 5, 7],
    "city": ["Oslo", "Rome", "Bergen", "Oslo"],
    "age": [1, 0, 2, 4],
    "y": [1, 2, 3, 5],
}
NUMBERS = [{"kind": "number", "column": name} for name in ("area", "age")]
CITY = {"kind": "category", "column": "city", "levels": ["a", "b"], "weights": [1.0, 1.0]}


def column(cells, name="a", **options):
    """A fit of one column of interest beside a plain one."""
    rows = list(range(len(cells)))
    return fit({name: cells, "plain": rows, "y": rows}, target="y", **options)


def test_a_matrix_is_not_copied_and_loses_nothing():
    x = np.array([[1.0, 5], [2, 5], [3, 5]])
    result = fit((x, [1, 2, 4], ["id", "y"]))
    assert (result.terms, result.blueprint.target, result.codes) == (["id", "y"], "y_", [])
    assert np.shares_memory(next(iter(result.encoded.batches)).x, x)


def test_a_matrix_does_not_import_polars():
    script = (
        "import sys; from tests.tables.helpers import fit; "
        "fit(([[1], [2]], [1, 2]), degree=2).replay([{'x0': 3}]); sys.exit('polars' in sys.modules)"
    )
    root = __file__.rsplit("tests", 1)[0]
    assert subprocess.run([sys.executable, "-c", script], cwd=root).returncode == 0


def test_terms_come_in_order_with_their_products():
    result = fit(HOUSES, target="y", degree=3, interactions=True)
    assert result.terms == [
        *["area", "city=Oslo", "city=Rome", "age", "area^2", "area^3", "age^2", "age^3"],
        *["area:city=Oslo", "area:city=Rome", "area:age", "city=Oslo:age", "city=Rome:age"],
    ]
    assert result.rows[3] == [7, 1, 0, 4, 49, 343, 16, 64, 7, 0, 28, 4, 0]
    products = result.blueprint.design.products
    assert (list(products), products[5], products[11]) == ([*range(4, 13)], (4, 0), (1, 3))
    assert result.blueprint.columns[1] == Feature("city", "category", ["Bergen", "Oslo", "Rome"])


def test_options_choose_and_order_the_features():
    assert fit(HOUSES, target="Y", features=[" AGE", "area"]).terms == ["age", "area"]
    assert fit(HOUSES, target="y", exclude=["city"]).terms == ["area", "age"]
    matrix = ([[10, 1], [2, 2], [2, 3]], [1, 2, 3])
    assert fit(matrix, categorical=["x0"]).terms == ["x0=10", "x1"]


def test_levels_that_differ_in_form_are_one():
    result = column(["Café", " cafe\u0301 ", "CAFÉ", "Café", "ｂａｒ", "bar", "bar", "None"])
    assert result.blueprint.columns[0].levels == ["bar", "Café", "None"]
    assert column([True, "FALSE", False, "True"]).terms[0] == "a=true"
    assert column(["2 door", "4 door"] * 2).terms[0] == "a=4 door"
    assert column(["Oslo", "Oslo.", "Oslo"]).codes == ["similar_levels"]


def test_levels_come_only_from_rows_that_are_used():
    data = {"g": list("abcdb"), "w": [0, 1, 1, 1, 2], "y": [1, 2, 3, None, 5]}
    result = fit(data, Roles(weights="w"), target="y")
    assert (result.terms, result.rows) == (["g=c"], [None, [0], [1], None, [0]])
    assert (result.encoded.counts, result.encoded.rows_dropped) == ([3], 1)
    assert result.blueprint.weights == "w"


def test_rows_with_missing_values_keep_their_place():
    result = fit({"u": [0, "n/a", 2, 3, "-"], "y": [1, 3, None, 7, 9]}, target="y")
    assert result.rows == [[0], None, [2], [3], None]
    assert result.usable.tolist() == [True, False, False, True, False]
    assert result.messages == "3 rows have no value for 'u', 'y' (rows 2, 3, 5)"


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("CustomerId", [5, 3, 9], "is an identifier"),
        ("", [1, 2, 3], "is an identifier"),
        ("name", list("abcdefgh"), "is free text or an identifier"),
        ("name", [f"n{i % 1500}" for i in range(4500)], "more than 1,000 different"),
        ("name", [f"n{i}" for i in range(7000)], "more than 1,000 different"),
        ("when", ["01/02/2024", "02/02/2024"], "holds dates"),
        ("a", [None, "", "NA"], "is empty"),
        ("a", [1, None, None], "is mostly empty"),
        ("a", ["same", "same "], "has only one value"),
    ],
)
def test_columns_that_cannot_be_features_are_left_out(name, cells, reason):
    result = column(cells, name)
    assert (result.terms, result.codes) == (["plain"], ["column_left_out"])
    assert reason in result.messages


@pytest.mark.parametrize(
    ("name", "cells"), [("id", [1, 1, 2]), ("humid", [1, 2, 3]), ("city", ["a", "b", "c"])]
)
def test_what_only_resembles_an_identifier_stays(name, cells):
    assert column(cells, name).blueprint.features == [name, "plain"]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1970-02-01", "1970-02-13T12:00:00Z"], {}),
        (["01/02/1970", "13/02/1970 12:00"], {}),
        (["2/1/1970", "2/13/1970 12:00 PM"], {}),
        (["1 Feb 1970", "February 13, 1970 12:00"], {}),
        (["01.02.70", "13.02.70 12:00"], {"date_format": "%d.%m.%y"}),
    ],
)
def test_a_date_that_is_asked_for_counts_in_days(cells, options):
    result = column(cells, features=["a"], **options)
    assert (result.rows, result.blueprint.columns[0].kind) == ([[31], [43.5]], "date")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["0", "1", "2", "1o"], {}, "Row 4 of 'a' is '1o', which is not a number"),
        ([*range(30), *["low"] * 40], {}, "Row 31 of 'a' is 'low'"),
        ([1, 2, True], {}, "Row 3 of 'a' is 'true'"),
        ([1, [2]], {}, "Row 2 of 'a' holds a list"),
        ([1, 10**400], {}, "Row 2 of 'a' holds a number too large"),
        ([1, 1e200], {"degree": 2}, "row 2, the term 'a\\^2' is too large"),
        ([1, None, 2], {"missing": "error"}, "Row 2 of 'a' has no value"),
        ([2.0**60, 2.0**61], {"categorical": ["a"]}, "too many digits"),
        (["01/02/2024", "03/02/2024"], {"features": ["a"]}, "Row 1.*month first.*`date_format`"),
        (["2024-01-02", "2024-13-45"], {"features": ["a"]}, "Row 2.*not a date"),
        ([None, None], {"features": ["a"]}, "No row can be used"),
        (["u", "u"], {"features": ["a"]}, "never varies"),
    ],
)
def test_a_bad_column_is_named(cells, options, message):
    with pytest.raises(InvalidData, match=message) as caught:
        column(cells, **options)
    assert caught.value.columns == ["a"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no columns"),
        ([{"a": 1, "y": 1}, [2, 3]], "Row 2 of `data` is not an object"),
        ({"a": 1, "y": 2}, "not a list of values"),
        ({"a": [1, 2], "y": [1]}, "'y' has 1 value and 'a' has 2"),
        ({"a": [], "y": []}, "no rows"),
        ([{f"k{i}": 1} for i in range(2000)], "different keys"),
        ({"a": [1, 2], "a^2": [1, 4], "y": [1, 2]}, "Two terms"),
        (([[1], [2]], [1]), "`x` has 2 rows and `y` has 1"),
        (([[1, 2]], [1], ["a"]), "`feature_names` has 1"),
        (([[1, 2]], [1], ["a", "a"]), "More than one column"),
    ],
)
def test_a_malformed_table_is_refused(data, message):
    with pytest.raises(InvalidData, match=message):
        fit(data, target="y", degree=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a `target`"),
        ({"target": "aera"}, "Did you mean 'area'"),
        ({"target": "y", "exclude": ["age,city"]}, "Repeat the option"),
        ({"target": "y", "features": ["area", "y"]}, "is the `target` column"),
        ({"target": "y", "features": ["area", "Area"]}, "more than once"),
        ({"target": "y", "categorical": ["y"]}, "must be a number"),
    ],
)
def test_options_that_do_not_fit_the_table_are_refused(options, message):
    with pytest.raises(InvalidRequest, match=message):
        fit(HOUSES, **options)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"encoding": "rot13"}, {"date_format": "%Q"}, {"date_format": "%d%d"}],
)
def test_options_that_fit_no_table_are_refused(options):
    with pytest.raises(ValidationError):
        TableOptions(**options)


def test_roles_are_columns_or_arrays():
    named = fit(HOUSES, Roles(weights="age", groups="city", truth="y"), target="y")
    roles = Roles(np.array(HOUSES["age"], float), HOUSES["city"], np.array(HOUSES["y"], float))
    arrays = fit(([[2], [3], [5], [7]], HOUSES["y"], ["area"]), roles)
    for result in (named, arrays):
        assert result.terms == ["area"]
        assert (result.weights.tolist(), result.truth.tolist()) == (HOUSES["age"], HOUSES["y"])
        assert result.usable.tolist() == [True, False, True, True]
        assert result.groups[0] == result.groups[3]
        assert len(set(result.groups)) == 3


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "2 values for 4 rows"), ([1, -1, 1, 1], "Row 2.*negative"), ([0] * 4, "weight 0")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(InvalidData, match=message):
        fit(HOUSES, Roles(weights=np.array(weights, float)), target="y")


def test_too_many_terms_are_refused_before_they_are_made(make_api):
    with pytest.raises(LimitExceeded, match="12,502,500 terms"):
        fit((np.ones((2, 5000)), [1, 2]), interactions=True)
    cells = [f"n{i}" for i in range(20_000)]
    api = make_api(work_memory_bytes=100 * MIB)
    problem = api.refusal(data={"a": cells, "y": list(range(20_000))}, target="y", categorical="a")
    assert problem["code"] == "limit_exceeded"


def test_a_blueprint_survives_json():
    blueprint = fit(HOUSES, target="y", degree=2).blueprint
    copy = BlueprintRecord.model_validate_json(to_json(blueprint_record(blueprint))).blueprint
    assert (copy, copy.terms) == (blueprint, blueprint.terms)


@pytest.mark.parametrize(
    "change",
    [
        {"features": ["area", "area", "city"]},
        {"target": "area"},
        {"terms": [{"kind": "number", "column": "other"}]},
        {"terms": [{"kind": "spline", "column": "area"}]},
        {"terms": [*NUMBERS, CITY | {"levels": ["a", "A"]}]},
        {"terms": [*NUMBERS, CITY | {"weights": [1.0]}]},
        {"terms": [*NUMBERS, CITY | {"baseline": "c"}]},
        {"terms": [*NUMBERS, CITY, NUMBERS[0]]},
        {"effects": [[0, 3]]},
        {"crossed": 4},
        {"gaps": ["other"]},
        {"dates": {"city": None}},
        {"dates": {"age": "%d%d"}},
        {"layout": ["area"]},
        {"features": ["city", "city=Oslo"]},
    ],
)
def test_an_inconsistent_blueprint_is_refused(change):
    record = orjson.loads(to_json(blueprint_record(fit(HOUSES, target="y").blueprint)))
    BlueprintRecord.model_validate(record | {"terms": [*NUMBERS, CITY]})
    with pytest.raises(ValidationError):
        BlueprintRecord.model_validate(record | change)


def test_matrices_of_one_shape_share_nothing_but_their_outline():
    rng = np.random.default_rng(0)
    for options, terms in [({}, ["x0", "x1"]), ({"exclude": ["x0"]}, ["x1"]), ({}, ["x0", "x1"])]:
        x = rng.normal(size=(9, 2))
        result = fit((x, x[:, 0]), **options)
        last = result.blueprint.view.terms[-1]
        assert result.terms == terms
        assert last.seen == pytest.approx((9, x[:, 1].mean(), x[:, 1].min(), x[:, 1].max()))
