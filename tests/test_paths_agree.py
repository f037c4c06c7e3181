"""Every way to get a prediction from one model gives the same one, whatever the model."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from leastwise.engine.methods import METHODS
from leastwise.engine.response.options import FamilyOptions
from tests import graphs
from tests.driver import Api, codes

FEATURES = ["area", "age", "city", "sold"]
FORMULAS = {
    True: [
        "y ~ log(area) * city + age + weekday(sold)",
        "y ~ area * age + I(area^2) + sold",
        "y ~ I(area / (age + 1)) * city + log1p(age) + I(area > 90) + sold",
    ],
    False: ["y ~ s(area) + sqrt(age) + city + area:city + sold"],
}
FAMILIES = [
    {"family": "poisson", "exposure": "w"},
    {"family": "tweedie", "power": 1.3, "exposure": "w"},
    {"family": "gamma"},
    {"family": "huber"},
    {"quantile": 0.8},
]
LEVEL = 0.8


def table(seed, rows, gaps):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, rows).round(2),
            "age": rng.integers(0, 60, rows).astype(float),
            "city": rng.choice(["Oslo", "São Paulo", "Tromsø"], rows),
            "sold": np.datetime64("2022-01-01") + rng.integers(0, 900, rows),
            "shop": rng.choice(["north", "south", "east"], rows, p=[0.55, 0.4, 0.05]),
            "w": rng.uniform(0.5, 2, rows).round(2),
        }
    )
    effect = np.sqrt(frame["area"]) * (1 + (frame["city"] == "Oslo")) - frame["age"] / 20
    effect += 3 * (frame["shop"] == "south") + frame["sold"].dt.day_of_week
    frame["y"] = np.exp((effect + rng.normal(size=rows)) / 15)
    frame["sold"] = frame["sold"].dt.strftime("%Y-%m-%d")
    for column in gaps:
        frame.loc[rng.random(rows) < 0.1, column] = None
    return frame


def csv(frame):
    return frame.to_csv(index=False).encode()


@st.composite
def options(draw, name):
    method, chosen = METHODS[name], {"method": name, "target": "y"}
    chosen["transform"] = draw(st.sampled_from(["none", "log", "sqrt", "auto"]))
    chosen["missing"] = draw(st.sampled_from(["impute", "drop"]))
    terms = [{"features": FEATURES}, *({"formula": own} for own in FORMULAS[method.expands_terms])]
    keys = [{}, {"by": "shop"}, *[{"absorb": "shop"}] * method.takes("absorb")]
    for choices in (terms, keys, [{}, {"weights": "w"}], [{}, {"time": "sold"}]):
        chosen |= draw(st.sampled_from(choices))
    chosen["limits"] = draw(st.sampled_from(["learned", "natural", "none"]))
    if method.takes("absorb") and not chosen.keys() & {
        "by",
        "quantile",
        "increasing",
        "decreasing",
    }:
        chosen |= draw(st.sampled_from([{}, {"covariance": "hc1"}, {"covariance": "hac"}]))
    return chosen | ({"scale": "std"} if method.is_local else {})


@pytest.fixture(scope="module")
def service():
    with Api.embedded(store="memory") as api:
        yield api


def assert_same(found, expected, path):
    found, expected = np.array(found, float), np.array(expected, float)
    assert_allclose(found, expected, rtol=1e-8, atol=1e-10, err_msg=path)


def from_sql(service, model, rows):
    query = service.get(f"/v1/models/{model['id']}/export?format=sql")
    assert query.status_code == 200, query.text
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("data", database, index=False)
        return [row[-1] for row in database.execute(query.text)]


@st.composite
def with_a_family(draw, name):
    chosen = draw(options(name)) | draw(st.sampled_from(FAMILIES)) | {"transform": "none"}
    if "formula" not in chosen:
        chosen |= draw(st.sampled_from([{}, {"increasing": "area", "decreasing": "age"}]))
    if "exposure" in chosen:
        chosen.pop("weights", None)
    return {option: value for option, value in chosen.items() if option != "absorb"}


@pytest.mark.parametrize(
    ("name", "strategy"),
    [(name, options) for name in METHODS]
    + [(name, with_a_family) for name, kind in METHODS.items() if issubclass(kind, FamilyOptions)],
)
@settings(
    max_examples=6,
    deadline=None,
    derandomize=True,
    phases=["generate"],
    suppress_health_check=list(HealthCheck),
)
@given(
    data=st.data(),
    seed=st.integers(0, 1_000),
    gaps=st.sets(st.sampled_from(FEATURES), max_size=2).map(sorted),
)
def test_all_paths_agree(service, name, strategy, data, seed, gaps):
    chosen, training = data.draw(strategy(name)), csv(table(seed, 160, gaps))
    model = service.fit(training, **chosen)
    rows = table(seed + 1, 12, ["age", "city", "sold"])
    rows = rows[model["features"] + ["w"] * ("exposure" in chosen)]
    rows.loc[[0], rows.columns.intersection(["city", "shop"])] = "Elsewhere"
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    asked = {"data": records, "unpredictable": "null", "interval": LEVEL}
    batch = service.use("predict", model, **asked, explain=True)
    predictions = np.array(batch["predictions"], float)
    assert np.isfinite(predictions).any()

    for at in np.flatnonzero(np.isfinite(predictions))[:4].tolist() * 2:  # new, then remembered
        assert_same(service.predict(model, data=[records[at]]), predictions[[at]], "one record")

    path = f"/v1/models/{model['id']}/predict?unpredictable=null"
    scored = service.post(
        path, content=csv(rows), headers={"Accept": "text/csv", "Content-Type": "text/csv"}
    )
    assert_same(pd.read_csv(io.BytesIO(scored.content))["prediction"], predictions, "CSV")

    parts = np.array([*batch["contributions"].values(), 0 * predictions], float)
    assert_same(batch["baseline"] + parts.sum(axis=0), predictions, "explanation")

    if not METHODS[name].is_local:
        assert_same(from_sql(service, model, rows), predictions, "SQL")
        assert_same(graphs.predict(graphs.exported(service, model), rows), predictions, "ONNX")

    imported = service.post("/v1/models/import", json=service.read(model, "export")).json()
    named = {
        key: chosen[key] for key in ("method", "target", "features", "weights") if key in chosen
    }
    params = {key: value for key, value in model["params"].items() if value is not None}
    refitted = service.fit(training, **named | params)
    for path, other in (("import", imported), ("params", refitted)):
        answer = service.use("predict", other, **asked)
        for key in ("predictions", "lower", "upper"):
            assert_same(answer[key], batch[key], f"{key} by {path}")
        assert_same(other.get("cv_mse"), model.get("cv_mse"), f"held-out error by {path}")


@pytest.mark.parametrize("order", [["area", "age", "w"], ["w", "area", "age"]])
def test_unnamed_rows_never_have_their_exposure_taken_for_a_feature(service, order):
    rows = table(0, 60, [])[[*order, "y"]]
    model = service.fit(csv(rows), family="poisson", exposure="w")
    assert_same(service.predict(model, x=rows.to_numpy()), model["predictions"], "whole rows")
    x = rows[order].to_numpy()
    if order[-1] == "w":
        assert_same(service.predict(model, x=x), model["predictions"], "unnamed")
    else:
        assert "Name them" in service.refusal(f"/v1/models/{model['id']}/predict", x=x)["detail"]
    path = f"/v2/models/{model['id']}"
    inputs = [
        own | {"shape": [len(rows)], "data": rows[own["name"]].tolist()}
        for own in service.get(path).json()["inputs"]
    ]
    (found,) = service.call(f"{path}/infer", inputs=inputs)["outputs"]
    assert_same(found["data"], model["predictions"], "tensors")


@pytest.mark.parametrize("options", [{}, {"categorical": "offer"}])
def test_a_currency_in_a_level_is_part_of_its_text(service, options):
    offers = ["$5", "10%", "free delivery", "gift", "coupon"]
    data = {"offer": offers * 4, "y": [1, 2, 3, 4, 5] * 4}
    model = service.fit(data=data, target="y", missing="impute", **options)
    assert codes(model) == ["exact_fit"]
    rows = pd.DataFrame({"offer": ["10%", "$5", "€5"]})
    assert_same(service.predict(model, csv(rows)), [2, 1, 3], "CSV")
    assert_same(from_sql(service, model, rows), [2, 1, 3], "SQL")


@pytest.mark.parametrize("trained", range(3))
def test_a_date_is_one_level_in_every_kind_of_file(service, trained):
    days = pd.to_datetime(["2021-01-03", "1969-12-31", "2021-02-14"] * 3)
    rows = pd.DataFrame({"day": days, "y": [1.0, 5, 2] * 3})
    rows.to_excel(book := io.BytesIO(), index=False)
    files = [csv(rows), rows.to_parquet(), book.getvalue()]
    model = service.fit(files[trained], categorical="day")
    assert [term[:14] for term in model["terms"]] == ["day=2021-01-03", "day=2021-02-14"]
    for file in files:
        assert_same(service.predict(model, file), rows["y"], "a file")
        assert service.use("update", model, file)["terms"] == model["terms"]
    for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S"):
        texts = pd.DataFrame({"day": days.strftime(form)})
        assert_same(from_sql(service, model, texts), rows["y"], "SQL")
        assert_same(graphs.predict(graphs.exported(service, model), texts), rows["y"], "ONNX")


def test_a_typed_date_finds_a_level_that_is_its_count_of_days(service):
    """That is how 0.2.0 named the levels of typed dates."""
    model = service.fit(b"day,y\n18630,1\n18631,5\n", categorical="day")
    rows = pd.DataFrame({"day": pd.to_datetime([18631, 18630], unit="D")})
    assert_same(service.predict(model, rows.to_parquet()), [5, 1], "Parquet")


def test_a_workbooks_postcodes_are_the_levels_that_it_shows(service):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["area", "y"])
        sheet.write_column(1, 0, [117, 2139] * 6, book.add_format({"num_format": "00000"}))
        sheet.write_column(1, 1, [1, 5] * 6)
    model = service.fit(file.getvalue())
    assert model["terms"] == ["area=02139"]
    assert_same(service.predict(model, b"area\n00117\n02139\n"), [1, 5], "CSV")
    assert_same(service.predict(model, data={"area": [117, 2139]}), [1, 5], "typed")
    unpadded = service.fit(b"area,y\n117,1\n2139,5\n", categorical="area")
    assert_same(service.predict(unpadded, file.getvalue()), [1, 5] * 6, "levels without zeros")
