"""The metrics of batches, against exact arithmetic on all their rows."""

from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.engine.metrics import Residuals


def exact_metrics(predictions, y, weights):
    p, y, w = (np.array([Fraction(value) for value in own]) for own in (predictions, y, weights))
    rss, weight = w @ (y - p) ** 2, w.sum()
    p_centred, y_centred = p - w @ p / weight, y - w @ y / weight
    spreads = (w @ p_centred**2) * (w @ y_centred**2)
    return {
        "rss": float(rss),
        "correlation": float(w @ (p_centred * y_centred)) / float(spreads) ** 0.5,
        "r2": float(1 - rss / (w @ y_centred**2)),
        "rmse": float(rss / weight) ** 0.5,
        "mae": float(w @ abs(y - p) / weight),
    }


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1_000),
    level=st.sampled_from([0, 1e6, -1e12]),
    noise=st.sampled_from([1e-9, 1, 100]),
    weight_decades=st.sampled_from([0, 1, 12]),
    batches=st.integers(1, 5),
)
def test_batches_add_up_to_the_exact_metrics(seed, level, noise, weight_decades, batches):
    rng = np.random.default_rng(seed)
    predictions = level + rng.normal(size=40)
    y = predictions + noise * rng.normal(size=40)
    weights = 10 ** (weight_decades * rng.random(40))
    parts = [
        Residuals.of(predictions[rows], y[rows], weights[rows] if weight_decades else None)
        for rows in np.array_split(np.arange(40), batches)
    ]
    found = reduce(add, parts).metrics(centred=True).model_dump()
    assert found == pytest.approx(exact_metrics(predictions, y, weights), rel=1e-9, abs=0)


def test_taking_a_batch_away_leaves_the_rest():
    predictions, y = 1e9 + np.random.default_rng(0).normal(size=(2, 30))
    whole, last = Residuals.of(predictions, y, None), Residuals.of(predictions[20:], y[20:], None)
    found = (whole - last).metrics(centred=True).model_dump()
    assert found == pytest.approx(exact_metrics(predictions[:20], y[:20], np.ones(20)), rel=1e-9)
