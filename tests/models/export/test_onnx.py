"""An ONNX graph reads its inputs as the service does, or gives NaN, and it stays small."""

import json
import random
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests import graphs
from tests.panel.data import csv
from tests.panel.shops import shops

STORED = Path(__file__).parents[1]
RNG = np.random.default_rng(0)


def both(api, model, frame):
    """Give the graph's predictions and the service's."""
    expected = np.array(api.predict(model, csv(frame), unpredictable="null"), float)
    return graphs.predict(graphs.exported(api, model), frame), expected


def of_levels(api, levels, **options):
    frame = pd.DataFrame({"kind": levels * 3, "x": RNG.normal(size=3 * len(levels))})
    frame["y"] = RNG.normal(size=len(frame))
    return api.fit(csv(frame), target="y", categorical="kind", missing="impute", **options)


@pytest.mark.parametrize("options", [{}, {"letter_case": "keep"}, {"na": ["-99", "unknown"]}])
def test_a_level_in_any_spelling_is_read_rightly_or_not_at_all(api, options):
    levels = [
        "New York",
        "São Paulo",
        "Straße",
        "Москва",
        "İzmir",
        "ΟΔΟΣ",
        "fine",
        "7",
        "1.5",
        None,
    ]
    model = of_levels(api, levels, **options)
    changes = [
        *(str.upper, str.lower, str.title, str.swapcase, str.casefold),
        *(lambda text, own=own: f"{own}{text.replace(' ', own)} " for own in " \t\n\u00a0\u2003"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("fi", "ﬁ").replace("7", "７") + "\u200b",
        lambda text: text[:-1] + text[-1:].upper(),
        lambda text: text + ".0",
    ]
    usual = [*levels, "  NEW \n york", "SÃO PAULO", "москва", "Казань", "Lyon", "N/A", "7.0", "-99"]
    pick = random.Random(0).choice
    starts = [*filter(None, usual), "Unknown", "-99.00", "-099", "1.50", "07"]
    odd = [pick(changes)(pick(changes)(pick(starts))) for _ in range(600)]
    found, expected = both(api, model, pd.DataFrame({"kind": usual + odd, "x": 1.0}))
    is_read = ~np.isnan(found)
    assert is_read[: len(usual)].all()
    assert_allclose(found[is_read], expected[is_read])


def test_no_rows_and_rows_that_are_all_gaps(api):
    model = of_levels(api, ["a", "b", None])
    gaps = pd.DataFrame({"kind": ["", " "], "x": [np.nan, 1]})
    assert_allclose(*both(api, model, gaps))
    assert not len(graphs.predict(graphs.exported(api, model), gaps[:0]))


@pytest.mark.parametrize("method", ["ols", "additive"])
def test_a_row_that_the_service_would_refuse_is_nan(api, method):
    days = pd.date_range("2024-01-01", periods=60)
    frame = pd.DataFrame({"a": RNG.uniform(1, 9, 60), "b": RNG.normal(size=60), "day": days})
    options = {"formula": "y ~ log(a) + b + day", "missing": "impute", "na": "-99"}
    model = api.fit(csv(frame.assign(y=RNG.normal(size=60))), method=method, **options)
    fine = pd.DataFrame({"a": [2, -99, np.nan], "b": [-99, 1, 2], "day": [days[3], None, days[9]]})
    assert_allclose(*both(api, model, fine))
    seconds = days[3].timestamp()
    bad = {"a": [0, -1, 2, 2, 2], "b": [1, 1, -np.inf, 1, 1], "day": [2e4, 2e4, 2e4, seconds, 2e4]}
    found = graphs.predict(graphs.exported(api, model), pd.DataFrame(bad))
    assert np.isnan(found).tolist() == [True, True, True, True, False]


def test_clocks_of_several_offsets_take_the_offset_as_an_input(api):
    times = pd.date_range("2024-03-20", periods=600, freq="h", tz="Europe/Oslo")
    frame = pd.DataFrame({"at": times, "y": np.sin(times.hour) + RNG.normal(size=600)})
    model = api.fit(csv(frame), formula="y ~ at + hour(at)")
    frame["at_utc_offset"] = [time.utcoffset().seconds / 3_600 for time in times]
    assert_allclose(*both(api, model, frame))
    unplaced = frame[:2].assign(at_utc_offset=[np.nan, 3_600])
    assert np.isnan(graphs.predict(graphs.exported(api, model), unplaced)).all()


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ x:n + C(n)"}, {"formula": "y ~ x:day", "absorb": "day"}], ids=str
)
def test_a_column_that_is_also_a_category_has_one_input(api, options):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 5, 80), "D")
    frame = pd.DataFrame({"x": RNG.normal(size=80), "n": RNG.choice([1, 2.5, 4], 80), "day": days})
    model = api.fit(csv(frame.assign(y=RNG.normal(size=80))), missing="impute", **options)
    frame.loc[0], frame.loc[1] = (1, 3, pd.Timestamp("2024-02-01")), (1, np.nan, pd.NaT)
    assert_allclose(*both(api, model, frame))


def test_any_name_is_an_input(api):
    names = ["prediction", "_0", "__1", "größe (m²)", "a/b:0", '"; --', "rows"]
    frame = pd.DataFrame(RNG.normal(size=(30, len(names))), columns=names)
    model = api.fit(csv(frame.assign(y=RNG.normal(size=30))), target="y")
    session = onnxruntime.InferenceSession(graphs.exported(api, model))
    assert [own.name for own in session.get_inputs()] == names
    assert [own.name for own in session.get_outputs()] == ["prediction_"]
    assert_allclose(*both(api, model, frame))


@pytest.mark.parametrize("options", [{"transform": "log"}, {"method": "lasso", "lambda": 0.1}])
def test_more_members_add_no_nodes(api, options):
    def nodes(count):
        file = csv(shops(0, (12,) * count))
        model = api.fit(file, by="shop", target="y", features=["a", "b"], **options)
        return len(onnx.load_from_string(graphs.exported(api, model)).graph.node)

    assert nodes(400) < 1.2 * nodes(20)


def test_a_wide_model_has_fewer_nodes_than_columns(api):
    model = api.fit(x=RNG.normal(size=(20, 600)).tolist(), y=[*range(20)], method="ridge")
    assert len(onnx.load_from_string(graphs.exported(api, model)).graph.node) < 150


def test_the_models_of_earlier_releases(api):
    for folder in (STORED / "release-0.1.0", STORED / "format-2"):
        exports, rows = (
            json.loads((folder / f"{n}.json").read_text()) for n in ("exports", "rows")
        )
        for name, document in exports.items():
            model = api.post("/v1/models/import", json=document).json()
            if model["method"] != "lwlr":
                found, expected = both(api, model, pd.DataFrame(rows["new"]))
                assert np.isfinite(found).any()
                assert_allclose(found, expected, rtol=1e-9, err_msg=name)
