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


def with_idle_column(before, after):
    """Two tables whose column `k`, among the others, holds `before` and then `after`."""
    frames = [months(1, list("bcd")), months(2, list("bcd"))]
    for frame, cells in zip(frames, (before, after), strict=True):
        frame.insert(1, "k", np.resize(np.array(cells, object), 90))
        frame["y"] += frame["k"].map({"new": 8, 3.0: 5, 7.0: 12}).fillna(0)
        frame["w"] = 1 + frame.index % 3
    return frames


IDLE = [
    (["old"], ["old", "new"]),
    (["old"], ["new"]),
    (["old"], ["old", None]),
    ([None], [1.0, 3.0, 7.0, None]),
    ([None], ["old", "new"]),
    ([None], ["new"]),
    ([1.0], [1.0, 3.0, 7.0, None]),
]


@pytest.mark.parametrize(("before", "after"), IDLE, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"method": "ols", "singular": "drop"},
        {"method": "ridge", "lambda": 2, "interactions": True, "weights": "w"},
        {"method": "ridge", "lambda": 2, "intercept": False},
        {"method": "lwlr", "k": 30},
    ],
    ids=str,
)
def test_an_update_takes_in_a_column_that_was_constant_or_empty(api, options, before, after):
    first, second = with_idle_column(before, after)
    options = options | {"target": "y", "missing": "impute"}
    exported = api.read(api.fit(csv(first), **options), "export")
    model = api.use("update", api.call("/v1/models/import", **exported), csv(first))
    updated = api.use("update", model, csv(second))
    both = csv(pd.concat([first, first, second]))
    whole = api.fit(both, **options)
    assert (updated["terms"], "update_differs" in codes(updated)) == (whole["terms"], False)
    assert_allclose(api.predict(updated, both), whole["predictions"], atol=1e-7)
    stored = api.call("/v1/models/import", **api.read(updated, "export"))
    unseen = csv(second.assign(k=None))
    assert_allclose(api.predict(stored, unseen), api.predict(whole, unseen), atol=1e-7)


@pytest.mark.parametrize(
    ("before", "options", "named"),
    [
        ([None], {"method": "ols"}, "use 'k'"),
        ([3.0, None, None], {"method": "ols"}, "use 'k'"),
        ([None], {"method": "ridge", "degree": 2}, "use 'k'"),
        ([None], {"method": "ridge", "formula": "y ~ ."}, "use 'k'"),
        ([1.0, 3.0], {"method": "ridge", "max_levels": 2}, "pool other levels of 'g'"),
    ],
)
def test_an_update_says_why_it_may_differ_from_a_refit(api, before, options, named):
    first, second = with_idle_column(before, [1.0, 3.0, 7.0])
    model = api.fit(csv(first), target="y", **options)
    for rows in (second, first):
        model = api.use("update", model, csv(rows))
        (note,) = [note for note in model["notes"] if note["code"] == "update_differs"]
        assert named in note["message"]


def test_an_update_says_when_a_refit_would_have_months(api):
    def days(start):
        return csv(months(1, ["b"]).assign(g=pd.date_range(start, periods=90, freq="3D")))

    model = api.fit(days("2023-01-01"), target="y", method="ridge", date_parts=True)
    assert "update_differs" not in codes(api.use("update", model, days("2023-02-01")))
    assert "use 'month(g)'," in str(api.use("update", model, days("2023-10-01"))["notes"])


def test_an_update_keeps_a_declared_order_of_levels(api):
    first, second = months(1, list("bcd")), months(2, list("abe"))
    ordered = first.assign(g=pd.Categorical(first["g"], list("dbc"), ordered=True))
    model = api.fit(ordered.to_parquet(), target="y", features=["g"])
    assert model["terms"] == ["g=b", "g=c"]
    assert api.use("update", model, csv(second))["terms"] == ["g=b", "g=c", "g=a", "g=e"]
