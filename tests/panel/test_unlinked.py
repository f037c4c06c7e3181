"""Rows whose absorbed levels no training rows link, against the pseudo-inverse of the dummies."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import csv, panel

USUAL = {"target": "y", "features": ["a"]}
GAP = 100


@pytest.fixture
def two_sets():
    """The firms of one industry have years of their own, and a much larger target."""
    frame = panel(1)
    apart = frame["industry"] == "i0"
    return frame.assign(year=frame["year"] + 50 * apart, y=frame["y"] + GAP * apart)


NEW = pd.DataFrame(
    {"firm": ["f0", "f0", "f9", "f9", "new"], "year": [2051, 2001, 2051, 2001, 2001], "a": 0.0}
)


@pytest.mark.parametrize("interval_method", ["t", "calibrated"])
def test_a_row_that_mixes_sets_is_flagged_and_its_interval_spans_both(
    api, two_sets, interval_method
):
    model = api.fit(csv(two_sets), **USUAL, absorb=["firm", "year"])
    assert "effects_disconnected" in codes(model)
    found = api.use("predict", model, csv(NEW), interval=0.9, interval_method=interval_method)
    assert (found["flags"]["unlinked"], found["flags"]["unseen"]) == ([1, 2], [4])
    lower, upper, ends = np.array(found["lower"]), np.array(found["upper"]), [0, 3]
    assert (upper - lower)[ends].max() < GAP / 4
    assert lower[1:3].max() < lower[ends].min()
    assert upper[1:3].min() > upper[ends].max()


def test_strict_refuses_it_after_an_export_too(api, two_sets):
    model = api.fit(csv(two_sets), **USUAL, absorb=["firm", "year"])
    before = api.use("predict", model, csv(NEW), interval=0.9)
    exported = api.get(f"/v1/models/{model['id']}/export").content
    api.delete(f"/v1/models/{model['id']}")
    model = api.call("/v1/models/import", exported)
    after = api.use("predict", model, csv(NEW), interval=0.9)
    assert [after[key] for key in ("flags", "upper")] == [before[key] for key in ("flags", "upper")]
    path = f"/v1/models/{model['id']}/predict"
    assert "unlinked" in api.refusal(path, csv(NEW[:2]), strict=True)["detail"]
    assert "flags" not in api.call(path, csv(NEW[:1]), strict=True)


def test_the_order_of_rows_and_of_columns_changes_nothing(api, two_sets):
    new, answers = csv(NEW.assign(state=3)), []
    for seed, absorb in enumerate(permutations(["firm", "year", "state"])):
        shuffled = csv(two_sets.sample(frac=1, random_state=seed))
        model = api.fit(shuffled, **USUAL, absorb=list(absorb))
        found = api.use("predict", model, new, interval=0.9, interval_method="t")
        answers.append([found["predictions"], found["upper"]])
    assert_allclose(answers[1:], answers[:-1], rtol=1e-8)


def test_a_cohort_that_is_not_period_less_age_is_flagged(api):
    """Each pair of the three columns is connected, and yet a trend can pass between them."""
    age, period = np.divmod(np.arange(200) % 100, 10)
    rng = np.random.default_rng(0)
    columns = {"age": age, "period": period, "cohort": period - age}
    frame = pd.DataFrame(columns | {"a": rng.normal(size=200), "y": rng.normal(size=200)})
    model = api.fit(csv(frame), **USUAL, absorb=list(columns))
    new = pd.DataFrame({"age": 3, "period": 5, "cohort": [1, 2, 3], "a": 0})
    assert api.use("predict", model, csv(new))["flags"]["unlinked"] == [0, 2]


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(3, 14))
def test_flags_and_predictions_are_those_of_the_pseudo_inverse(api, seed, factors, levels):
    rng, names = np.random.default_rng(seed), list("pqrs"[:factors])
    cells = rng.integers(levels, size=(levels + factors, factors))
    cells = np.vstack([cells, cells[: 2 + seed % len(cells)].repeat(2, axis=0)])
    new = np.column_stack([rng.choice(column, 30) for column in cells.T])
    a, y = rng.normal(size=(2, len(cells)))
    frame = pd.DataFrame(cells, columns=names).assign(a=a, y=y)
    model = api.fit(csv(frame), **USUAL, absorb=names)
    found = api.use("predict", model, csv(pd.DataFrame(new, columns=names).assign(a=0)))

    dummies, asked = (np.hstack(np.eye(levels)[own.T]) for own in (cells, new))
    inverse = np.linalg.pinv(dummies, 1e-10)
    is_unlinked = np.abs(asked @ inverse @ dummies - asked).max(axis=1) > 1e-8
    assert found.get("flags", {}).get("unlinked", []) == np.flatnonzero(is_unlinked).tolist()
    effects = inverse @ (y - model["coefficients"][0] * a - model["intercept"])
    assert_allclose(found["predictions"], model["intercept"] + asked @ effects, atol=1e-7)
