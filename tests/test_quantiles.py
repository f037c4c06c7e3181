"""`quantiles` on a prediction."""

import numpy as np
import pytest
from scipy import stats

from tests.driver import FIXED, as_csv, linear_data

X, Y = linear_data(rows=200)


@pytest.mark.parametrize("method", ["ols", "ridge", "lwlr", "additive"])
def test_quantiles_rise_and_end_the_central_interval(api, method):
    model = api.fit(x=X, y=Y, method=method, **FIXED[method])
    shares = [0.1, 0.3, 0.5, 0.7, 0.9]
    answer = api.use("predict", model, x=X[:9], quantiles=shares, interval=0.8)
    assert list(answer["quantiles"]) == list(map(str, shares))
    assert (np.diff(list(answer["quantiles"].values()), axis=0) > 0).all()
    assert answer["quantiles"]["0.1"] == answer["lower"]
    assert answer["quantiles"]["0.9"] == answer["upper"]


def test_least_squares_gives_students_quantile(api):
    design = np.column_stack([np.ones(len(X)), X])
    coefficients, rss = np.linalg.lstsq(design, Y)[:2]
    row, df = design[0], len(X) - design.shape[1]
    spread = np.sqrt(rss[0] / df * (1 + row @ np.linalg.solve(design.T @ design, row)))
    answer = api.use("predict", api.fit(x=X, y=Y, method="ols"), x=X[:1], quantiles=0.97)
    assert "lower" not in answer
    assert answer["quantiles"]["0.97"] == pytest.approx(
        [stats.t.ppf(0.97, df, row @ coefficients, spread)]
    )


def test_a_file_gets_them_as_json_and_as_columns(api):
    file = as_csv(X, Y)
    model = api.fit(file, target="y", method="ridge")
    found = api.use("predict", model, file, quantiles=[0.5, 0.9])["quantiles"]
    assert np.mean(np.less(Y, found["0.9"])) == pytest.approx(0.9, abs=0.04)
    headers = {"Accept": "text/csv", "Content-Type": "text/csv"}
    path = f"/v1/models/{model['id']}/predict?quantiles=0.9"
    header, first, *_ = api.post(path, content=file, headers=headers).text.splitlines()
    assert header == "prediction,q0.9,flags"
    assert float(first.split(",")[1]) == found["0.9"][0]


def test_a_quantile_past_the_held_out_rows_is_refused_by_name(api):
    model = api.fit(x=X, y=Y, method="ridge")
    path = f"/v1/models/{model['id']}/predict"
    assert "quantiles=0.9999 needs" in api.refusal(path, x=X[:1], quantiles=[0.9999])["detail"]
    assert "quantiles" in api.refusal(path, x=X[:1], quantiles=[90])["detail"]
