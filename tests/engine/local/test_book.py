"""Chapter 8 of Harrington's Machine Learning in Action, recomputed in 100 digits."""

import json
from functools import partial

import numpy as np
import pytest

from tests.engine.local.exact import plain_model
from tests.shared import DATA, needs_shared_data

pytestmark = needs_shared_data


def load(name, rows=slice(None)):
    table = np.loadtxt(DATA / "book" / name)[rows]
    return table[:, :-1], table[:, -1]


model = partial(plain_model, intercept=False)


def expected(key):
    return pytest.approx(json.loads((DATA / "book" / "expected.json").read_text())[key], rel=1e-10)


@pytest.mark.parametrize("k", [1.0, 0.001])
def test_ex0(k):
    x, y = load("ex0.txt")
    assert model(x, y).fit(x, k).values[0] == expected(f"ex0_lwlr_row0_k{k}")


@pytest.mark.parametrize("k", [0.1, 1, 10])
@pytest.mark.parametrize(("part", "rows"), [("train", slice(99)), ("test", slice(100, 199))])
def test_abalone_rss(k, part, rows):
    x, y = load("abalone.txt", rows)
    values = model(*load("abalone.txt", slice(99))).fit(x, k).values
    assert ((values - y) ** 2).sum() == expected(f"abalone_lwlr_{part}_rss_k{k}")


def test_abalone_predictions_where_the_books_formula_gives_noise():
    x, _ = load("abalone.txt", slice(100, 199))
    values = model(*load("abalone.txt", slice(99))).fit(x, 0.1).values
    assert values.tolist() == expected("abalone_lwlr_test_predictions_k0.1")
