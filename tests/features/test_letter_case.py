"""Spellings that differ in letter case, beyond a fit's own categories."""

import numpy as np
import pytest

from tests.driver import codes

X, Y = np.random.default_rng(0).normal(size=(2, 24))


def test_merging_is_named_where_it_leaves_no_feature(api):
    data = {"g": ["AA", "Aa", "aa"] * 8, "y": Y}
    assert "letter_case=keep" in api.refusal(data=data, target="y", method="auto")["detail"]
    assert len(api.fit(data=data, target="y", letter_case="keep")["terms"]) == 2
    assert "levels_merged" in codes(api.fit(data=data | {"x": X}, target="y"))


def test_an_update_says_which_spellings_it_merged(api):
    data = {"g": ["AA", "BB"] * 12, "y": Y}
    model = api.fit(data=data, target="y")
    assert "levels_merged" not in codes(api.use("update", model, data=data))
    assert "levels_merged" in codes(api.use("update", model, data=data | {"g": ["aa", "BB"] * 12}))


@pytest.mark.parametrize(("letter_case", "same_as"), [("keep", "abcdef"), ("ignore", "aabbcc")])
def test_groups_follow_letter_case(api, letter_case, same_as):
    def error(names):
        data = {"g": list(names) * 4, "x": X, "y": Y}
        return api.fit(data=data, target="y", groups="g", letter_case=letter_case)["cv_mse"]

    assert error("aAbBcC") == pytest.approx(error(same_as))
