"""Notes that warn of outliers, collinear features and leaks, and their silence on sound tables."""

import numpy as np
import pytest

from tests.driver import as_csv, codes, linear_data

CAUTIONS = {"outliers", "collinear", "target_leak"}


def message(model, code):
    return next(note["message"] for note in model["notes"] if note["code"] == code)


@pytest.mark.parametrize(
    "options", [{}, {"method": "lasso"}, {"method": "additive"}, {"degree": 4}]
)
@pytest.mark.parametrize("rows", [30, 400])
def test_a_sound_table_gets_none(api, options, rows):
    for seed in range(3):
        x, y = linear_data(rows, 2, seed)
        assert not CAUTIONS & set(codes(api.fit(x=x, y=y, **options)))


def test_outliers_are_named_by_the_rows_as_sent_in_any_batch(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 20_000)
    x, y = linear_data(3_000)
    y[[16, 2_499]] += [40, -300]
    x[3, 0] = np.nan
    model = make_api(stream_above_bytes=1_000).fit(as_csv(x, y), predictions=False)
    assert "row 17, 2500," in message(model, "outliers")


def test_a_long_tail_is_no_outlier_on_the_scale_that_was_fitted(api):
    x, y = linear_data(500, noise=1.5)
    assert "outliers" not in codes(api.fit(x=x, y=np.exp(y), transform="log"))


def test_only_the_collinear_features_are_named(api):
    x, y = linear_data(200)
    x[:, 3] = x[:, 0] - x[:, 1] + np.random.default_rng(1).normal(size=200) / 1_000
    said = message(api.fit(as_csv(x, y), degree=2), "collinear")
    assert [name in said for name in ("x0", "x1", "x2", "x3")] == [True, True, False, True]


@pytest.mark.parametrize("method", ["ols", "auto"])
def test_a_falling_function_of_the_target_is_a_leak(api, method):
    x, y = linear_data(300)
    x[:, 2] = -np.round(np.cbrt(y + 20), 4)
    assert "x2" in message(api.fit(as_csv(x, y), method=method), "target_leak")
