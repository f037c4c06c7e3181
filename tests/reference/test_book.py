"""Chapter 8 of Machine Learning in Action, against values computed to 100 digits."""

import json

import numpy as np
import pytest

from tests.driver import codes
from tests.shared import DATA, needs_shared_data

pytestmark = needs_shared_data


def book(name):
    return (DATA / "book" / f"{name}.txt").read_bytes()


def abalone(start, stop):
    return b"".join(book("abalone").splitlines(keepends=True)[start:stop])


def expected(key):
    value = json.loads((DATA / "book" / "expected.json").read_text())[key]
    return pytest.approx(value, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("name", ["ex0", "ex1"])
def test_least_squares(api, name):
    assert api.fit(book(name), intercept=False)["coefficients"] == expected(f"{name}_ols_ws")


def test_a_form_with_no_options_takes_the_column_of_ones_for_the_intercept(api):
    model = api.post("/v1/models", files={"file": book("ex0")}).json()
    assert [model["intercept"], model["coefficients"][1]] == expected("ex0_ols_ws")
    assert model["metrics"]["correlation"] == expected("ex0_correlation")
    assert codes(model) == ["no_header", "default_target", "constant_column"]


@pytest.mark.parametrize("k", ["1.0", "0.001"])
def test_a_local_fit(api, k):
    model = api.fit(book("ex0"), method="lwlr", k=k, intercept=False)
    assert model["predictions"][0] == expected(f"ex0_lwlr_row0_k{k}")


@pytest.mark.parametrize("k", ["0.1", "1", "10"])
def test_local_fits_of_abalone(api, k):
    model = api.fit(abalone(0, 99), method="lwlr", k=k, intercept=False)
    assert model["metrics"]["rss"] == expected(f"abalone_lwlr_train_rss_k{k}")
    tested = api.use("evaluate", model, abalone(100, 199))
    assert tested["metrics"]["rss"] == expected(f"abalone_lwlr_test_rss_k{k}")
    if k == "0.1":
        assert tested["predictions"] == expected("abalone_lwlr_test_predictions_k0.1")


def test_least_squares_of_abalone(api):
    tested = api.use("evaluate", api.fit(abalone(0, 99), intercept=False), abalone(100, 199))
    assert tested["metrics"]["rss"] == expected("abalone_ols_test_rss")
    scaled = api.fit(book("abalone"), scale="variance")["scaled_coefficients"]
    assert scaled == expected("abalone_ols_on_variance_scaled")


@pytest.mark.parametrize(("eps", "steps"), [(0.01, 200), (0.001, 5000)])
def test_stagewise(api, eps, steps):
    options = {"method": "stagewise", "eps": eps, "iterations": steps, "scale": "variance"}
    model = api.fit(book("abalone"), **options)
    assert model["scaled_coefficients"] == expected(f"abalone_stagewise_{eps}_{steps}")
    assert api.read(model, "path")["values"] == list(range(steps + 1))


def test_the_ridge_path(api):
    lambdas = np.exp(np.arange(30) - 10.0)
    model = api.fit(
        book("abalone"), method="ridge", scale="variance", **{"lambda": lambdas.tolist()}
    )
    table = np.loadtxt(DATA / "book" / "abalone.txt")
    centred = table - table.mean(axis=0)
    x, y = centred[:, :-1] / table[:, :-1].var(axis=0), centred[:, -1]
    wanted = [np.linalg.solve(x.T @ x + penalty * np.eye(8), x.T @ y) for penalty in lambdas]
    np.testing.assert_allclose(api.read(model, "path")["scaled_coefficients"], wanted, rtol=1e-8)
