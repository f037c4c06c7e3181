"""Keys beside the options that decide the folds, and beside a method's own options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import csv, panel

USUAL = {"target": "y", "features": ["a", "b"]}


@pytest.mark.parametrize("years", [2, 3, 6])
@pytest.mark.parametrize("absorb", [["firm"], ["firm", "year"]])
@pytest.mark.parametrize("more", [{}, {"transform": "log"}, {"cluster": "firm"}])
def test_folds_too_early_to_fit_do_not_stop_absorbed_effects(api, years, absorb, more):
    frame, options = panel(0, 30, years, balanced=True), USUAL | more | {"absorb": absorb}
    model, plain = api.fit(csv(frame), **options, time="year"), api.fit(csv(frame), **options)
    assert_allclose(model["coefficients"], plain["coefficients"])
    assert ("folds_unfitted" in codes(model)) == (years == 2)
    assert years == 2 or model["cv_mse"] > 0
    found = api.use("predict", model, csv(frame), interval=0.9)
    assert np.mean((found["lower"] < frame["y"]) & (frame["y"] < found["upper"])) > 0.8


@pytest.mark.parametrize("method", ["ols", "ridge", "lwlr"])
@pytest.mark.parametrize("role", ["time", "groups"])
def test_a_member_with_one_time_or_one_group_is_still_fitted(api, method, role):
    frame = panel(0, 40, 3, balanced=True)
    model = api.fit(csv(frame), **USUAL, method=method, by="year", **{role: "year"})
    assert "members_pooled" not in codes(model)
    found = api.use("predict", model, csv(frame), interval=0.9)
    assert np.mean((found["lower"] < frame["y"]) & (frame["y"] < found["upper"])) > 0.8


def test_each_additive_member_gets_a_named_pair(api):
    frame = panel(0, 60, 2, balanced=True).eval("y = y + a * (b - 50)")
    model = api.fit(csv(frame), **USUAL, method="additive", by="year", pairs="a:b")
    assert model["metrics"]["r2"] > 0.8
    assert "a:b" in api.use("predict", model, csv(frame[:2]), explain=True)["contributions"]
