"""How the columns of `absorb`, `cluster` and `by` are read, stored and refused."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.driver import codes
from tests.panel.data import TABLES, csv, panel
from tests.panel.fixest import USUAL, slopes


@pytest.mark.parametrize("option", ["absorb", "by"])
@pytest.mark.parametrize("kind", ["date", "time", "number"])
def test_a_key_is_the_same_level_in_parquet_and_in_text(api, option, kind):
    frame = panel(1, 2_000, 8)
    days = pd.to_datetime(frame["year"].astype(str))
    frame["key"] = {
        "date": days.dt.date,
        "time": days + pd.to_timedelta(frame["year"] % 2 * 90, "min"),
        "number": frame["year"] - 2_003,
    }[kind]
    files = frame.to_parquet(), csv(frame)
    for old, new in (files, files[::-1]):
        model = api.fit(old, **USUAL, **{option: "key"})
        assert_allclose(api.predict(model, new), model["predictions"])


def test_key_columns_are_not_features_unless_they_are_named(api):
    file = csv(panel(1)[["firm", "year", "a", "y"]])
    model = api.fit(file, absorb="firm", cluster="year")
    assert (model["terms"], model["features"]) == (["a"], ["a", "firm"])
    assert model["inference"]["clusters"] == {"year": 12}
    assert {"column_left_out", "few_clusters"} <= {*codes(model)}
    assert api.fit(file, formula="y ~ a + year", cluster="year")["terms"] == ["a", "year"]
    assert api.fit(file, features=["a", "year"], cluster="year")["terms"] == ["a", "year"]


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": ["firm", "year"]},
        {"absorb": ["firm", "year"], "cluster": "state", "weights": "w"},
        {"absorb": "firm", "transform": "log", "missing": "impute"},
    ],
)
def test_params_export_streaming_and_plots(api, make_api, monkeypatch, options):
    file = csv(panel(**TABLES["gaps"]))
    model = api.fit(file, **USUAL, **options)
    assert api.fit(file, **model["params"])["inference"] == model["inference"]
    copy = api.post("/v1/models/import", json=api.read(model, "export")).json()
    assert copy["inference"] == model["inference"]
    first, second = (api.use("predict", own, file, interval=0.9) for own in (model, copy))
    assert first | {"model": 0} == second | {"model": 0}
    for kind in ("fit", "coefficients"):
        assert api.get(f"/v1/models/{model['id']}/plots/{kind}.svg").status_code == 200
    assert "cannot be updated" in api.refusal(f"/v1/models/{copy['id']}/update", file)["detail"]
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 4_000)
    streamed = make_api(stream_above_bytes=1).fit(file, **USUAL, **options)
    assert_allclose(slopes(streamed, "std_errors"), slopes(model, "std_errors"), rtol=1e-9)
    assert streamed["metrics"] == pytest.approx(model["metrics"], 1e-9)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"absorb": "firm", "method": "ridge"}, "for ols only"),
        ({"cluster": "firm", "method": "auto"}, "for ols only"),
        ({"cluster": "firm", "covariance": "hc3"}, "`covariance`"),
        ({"absorb": "firm", "intercept": False}, "constant"),
        ({"absorb": "firm", "transform": "auto"}, "transform"),
        ({"absorb": "firm", "by": "year"}, "`by`"),
        ({"absorb": "frim"}, "firm"),
        ({"absorb": ["firm", "firm"]}, "more than once"),
        ({"absorb": "y"}, "is the target"),
        ({"absorb": "w"}, "every row exactly"),
        ({"cluster": ["firm", "year", "state"]}, "at most 2"),
        ({"cluster": "one"}, "only one value"),
    ],
)
def test_what_cannot_work_is_refused(api, options, says):
    file = csv(panel(1).assign(one=1))
    assert says in api.refusal("/v1/models", file, **USUAL, **options)["detail"]


@pytest.mark.parametrize("path", ["/v1/compare", "/v1/bias-variance"])
@pytest.mark.parametrize("option", ["absorb", "cluster", "by"])
def test_studies_refuse_keys(api, path, option):
    assert option in api.refusal(path, csv(panel()), **USUAL, **{option: "firm"})["detail"]
