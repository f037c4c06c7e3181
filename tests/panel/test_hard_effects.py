"""Effects that absorb a term, dwarf it, or are linked weakly or not at all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import csv, panel
from tests.panel.fixest import REFERENCES, USUAL, slopes


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (lambda f: f["year"] * 0.1, ["c"]),
        (lambda f: f["firm"].str[1:].astype(int) ** 0.5 + 1e6, ["c"]),
        (lambda f: f["firm"].str[1:].astype(int) ** 0.5 - np.log(f["year"]), ["c"]),
        (lambda f: f["a"] / 3 + np.sin(f["year"]), ["a", "c"]),
    ],
)
def test_a_feature_that_the_effects_absorb_is_named(api, column, named):
    file = csv(panel(1).assign(c=column))
    options = {"formula": "y ~ a + b + c", "absorb": ["firm", "year"], "cluster": "firm"}
    refusal = api.refusal("/v1/models", file, **options)
    assert (refusal["code"], refusal["columns"]) == ("singular_matrix", named)
    model = api.fit(file, **options, singular="drop")
    wanted = REFERENCES["unbalanced/firm year/firm/"]["fixest"]
    assert_allclose(
        [*model["coefficients"], *slopes(model, "std_errors")], [*wanted[:2], 0, *wanted[2:4]], 1e-7
    )


def test_small_variation_within_large_effects_is_kept(api):
    frame = panel(1)
    moved = frame.assign(
        a=frame["a"] + 1e8 * frame["firm"].str[1:].astype(int) + 1e7 * frame["year"]
    )
    plain, far = (api.fit(csv(own), **USUAL, absorb=["firm", "year"]) for own in (frame, moved))
    assert_allclose(far["coefficients"], plain["coefficients"], rtol=1e-5)


def chain(links, *, extra=0):
    """Workers who each link one firm to the next, and a target that has no noise."""
    rng = np.random.default_rng(0)
    worker = np.repeat(np.arange(links), 4)
    firm = worker + np.tile([0, 0, 1, 1], links)
    of_worker, of_firm = rng.normal(size=(2, links + 1)).cumsum(axis=1)
    a = rng.normal(size=len(worker)) + of_firm[firm]
    year = rng.integers(0, 5, len(worker))
    y = 2 * a + of_worker[worker] - 3 * of_firm[firm] + extra * year**2
    names = rng.permutation(links + 1)
    return {"worker": worker, "firm": names[firm], "year": year, "a": a, "y": y}


@pytest.mark.parametrize("absorb", [["worker", "firm"], ["worker", "firm", "year"]])
def test_weakly_connected_effects_converge(api, absorb):
    data = chain(5_000, extra=len(absorb) - 2)
    model = api.fit(data=data, formula="y ~ a", absorb=absorb)
    assert model["coefficients"] == [pytest.approx(2, 1e-10)]
    assert_allclose(model["predictions"], data["y"], atol=1e-6)
    refusal = api.refusal(
        data=data | {"c": np.sqrt(data["worker"]) + data["firm"] % 7},
        formula="y ~ a + c",
        absorb=absorb,
    )
    assert refusal["columns"] == ["c"]


def test_effects_that_cannot_converge_within_the_budget_are_refused(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.engine.grouped.absorbed.equations._MOST_BAND_CELLS", 0)
    options = {"data": chain(1_000), "formula": "y ~ a", "absorb": ["worker", "firm"]}
    assert make_api().fit(**options)["coefficients"] == [pytest.approx(2, 1e-10)]
    refusal = make_api(max_operations=3e7).refusal(**options)
    assert "did not converge" in refusal["detail"]


def test_sets_of_levels_that_no_row_links_get_a_note(api):
    frame = panel(1)
    assert "effects_disconnected" not in codes(
        api.fit(csv(frame), **USUAL, absorb=["firm", "year"])
    )
    frame["year"] += 100 * (frame["industry"] < "i5")
    assert "effects_disconnected" in codes(api.fit(csv(frame), **USUAL, absorb=["firm", "year"]))
