"""An update with new levels and gaps equals a fit on all the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.driver import FIXED, codes


def months(seed, levels, gaps=()):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(seed, 1, 90), "z": rng.normal(size=90)})
    frame = frame.assign(g=rng.choice(levels, 90), h=rng.choice(["u", "v"], 90))
    frame["y"] = frame["x"] * frame["g"].map(ord) / 50 + frame["z"] + rng.normal(size=90)
    for column in gaps:
        frame.loc[rng.random(90) < 0.2, column] = None
    return frame


def csv(frame):
    return frame.to_csv(index=False).encode()


@pytest.mark.parametrize("name", ["ols", "ridge", "lwlr"])
@pytest.mark.parametrize(
    "options",
    [{}, {"interactions": True, "degree": 2}, {"intercept": False}, {"baseline": "g=d"}],
    ids=str,
)
@pytest.mark.parametrize(("early", "late"), [((), ()), (("x", "g"), ("x", "z")), ((), ("g", "x"))])
def test_an_update_equals_a_fit_on_all_the_rows(api, name, options, early, late):
    first, second = months(1, list("bcd"), early), months(2, list("abe"), late)
    options = options | FIXED[name] | {"method": name, "target": "y", "missing": "impute"}
    if name == "lwlr":
        options["k"] = 30
    updated = api.use("update", api.fit(csv(first), **options), csv(second))
    both = csv(pd.concat([first, second]))
    whole = api.fit(both, **options)
    assert (updated["terms"], "new_levels" in codes(updated)) == (whole["terms"], True)
    assert_allclose(updated["coefficients"] or 0, whole["coefficients"] or 0, atol=1e-8)
    assert_allclose(api.predict(updated, both), whole["predictions"], atol=1e-7)


def test_an_additive_model_learns_a_new_level(api):
    first, second = months(1, list("bcd")), months(1, list("abe"), ["g"])
    for frame in (first, second):
        frame["y"] += frame["g"].map({"a": 10, "b": 5, "d": -8}).fillna(0)
    model = api.fit(csv(first), method="additive", target="y", transform="none")
    updated = api.use("update", model, csv(second))
    answer = api.use("predict", updated, data=[{"x": 1, "z": 0, "h": "u", "g": g} for g in "ac"])
    assert "flags" not in answer
    assert answer["predictions"] == pytest.approx([12, 2], abs=1.5)
