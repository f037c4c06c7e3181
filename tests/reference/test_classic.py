"""Diabetes against R's lars, and prostate against The Elements of Statistical Learning."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.shared import DATA, needs_shared_data

pytestmark = needs_shared_data

CLASSIC = DATA / "classic"


def expected(key):
    return json.loads((CLASSIC / "expected.json").read_text())[key]


@pytest.mark.parametrize("variant", ["lar", "lasso"])
def test_the_diabetes_path(api, variant):
    model = api.fit((CLASSIC / "diabetes.csv").read_bytes(), method="lar", variant=variant)
    path, wanted = api.read(model, "path"), expected(f"diabetes_{variant}")
    for key in ("coefficients", "intercepts", "rss"):
        np.testing.assert_allclose(path[key], wanted[key], rtol=1e-7)


def test_a_bound_reaches_each_knot_of_the_diabetes_lasso(api):
    file, wanted = (CLASSIC / "diabetes.csv").read_bytes(), expected("diabetes_lasso")
    for norm, row in zip(
        wanted["l1_norm_unit_length_columns"], wanted["coefficients"], strict=True
    ):
        model = api.fit(file, method="lasso", bound=norm / np.sqrt(442))
        np.testing.assert_allclose(model["coefficients"], row, rtol=1e-7, atol=1e-7)


def prostate():
    table = pd.read_csv(CLASSIC / "prostate.csv")
    x = table.iloc[:, :8]
    x, train = ((x - x.mean()) / x.std()).to_numpy(), (table["train"] == "T").to_numpy()
    return [{"x": x[rows], "y": table["lpsa"].to_numpy()[rows]} for rows in (train, ~train)]


def test_prostate_table_3_2(api):
    inference, wanted = api.fit(**prostate()[0])["inference"], expected("prostate_table_3_2")
    for ours, theirs in [
        ("estimates", "coefficient"),
        ("std_errors", "std_error"),
        ("t_values", "z"),
    ]:
        assert inference[ours] == pytest.approx(wanted[theirs], abs=0.005)


@pytest.mark.parametrize(
    ("column", "options"), [("LS", {}), ("BestSubset", {"method": "subset", "size": 2})]
)
def test_prostate_table_3_3(api, column, options):
    training, test = prostate()
    model, wanted = api.fit(**training, **options), expected(f"prostate_table_3_3_{column}")
    assert [model["intercept"], *model["coefficients"]] == pytest.approx(
        [value or 0 for value in wanted["coefficients"]], abs=0.0005
    )
    error = api.use("evaluate", model, **test)["metrics"]["rmse"] ** 2
    assert error == pytest.approx(wanted["test_error"], abs=0.0005)
