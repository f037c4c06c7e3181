"""A scored file comes back with its keys, in its order, in the format that was asked for."""

import csv
import datetime as dt
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.tables.helpers import WRITERS

CSV, PARQUET, JSON = "text/csv", "application/vnd.apache.parquet", "application/json"
ROWS = 900
TRAINING = {"a": [1, 2, 3, 4, 5, 6], "g": list("uvuvuv"), "y": [3, 8, 7, 12, 11, 16.5]}
NEW = pl.DataFrame(
    {
        "key": [f"{row:07}" for row in range(ROWS)],
        "a": [None if row == 500 else 99.0 if row == 700 else row % 5 + 1.5 for row in range(ROWS)],
        "g": ["w" if row in (500, 600) else "uv"[row % 2] for row in range(ROWS)],
    }
)


def fitted(api):
    return api.fit(data=TRAINING, target="y", method="ridge", **{"lambda": 0.01})


def scored(api, model, accept, file, action="predict", **options):
    kind = JSON if isinstance(file, dict) else "application/octet-stream"
    answer = api.post(
        f"/v1/models/{model['id']}/{action}",
        content=json.dumps(file) if kind == JSON else file,
        params=options,
        headers={"Accept": accept, "Content-Type": kind},
    )
    assert answer.status_code == 200, answer.text
    assert int(answer.headers["Content-Length"]) == len(answer.content)
    assert answer.headers["Leastwise-Model"] == model["id"]
    return answer


def rows_of(answer):
    return list(csv.reader(io.StringIO(answer.text, newline="")))


@pytest.fixture(params=["held", "streamed"])
def service(request, api, make_api, monkeypatch):
    if request.param == "held":
        return api
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 2000)
    monkeypatch.setattr("leastwise.api.scored.writer._HELD_BYTES", 1000)
    monkeypatch.setattr("leastwise.api.scored.writer._CELLS_AT_ONCE", 500)
    return make_api(stream_above_bytes=1000)


@pytest.mark.parametrize("kind", ["csv", "parquet", "arrow by pyarrow", "xlsx", "json lines"])
def test_every_format_in_and_out(service, kind):
    model, file = fitted(service), WRITERS[kind](NEW)
    options = {"interval": 0.5, "explain": True}
    expected = service.use("predict", model, data=NEW.to_dict(as_series=False), **options)
    assert expected["flags"] == {"missing": [500], "unseen": [500, 600], "outside": [700]}

    answer = scored(service, model, JSON, file, keep="key", **options).json()
    assert answer.pop("kept") == {"key": NEW["key"].to_list()}
    assert answer.keys() == expected.keys()
    assert (answer["flags"], answer["baseline"]) == (expected["flags"], expected["baseline"])
    assert answer["contributions"]["g"] == pytest.approx(expected["contributions"]["g"])

    as_csv = scored(service, model, CSV, file, keep=["g", "key"], **options)
    as_parquet = scored(service, model, PARQUET, file, keep=["g", "key"], **options)
    about = pq.read_metadata(io.BytesIO(as_parquet.content)).metadata
    assert about[b"leastwise.model"].decode() == model["id"]
    for frame in (
        pd.read_csv(io.BytesIO(as_csv.content), dtype={"key": str}),
        pd.read_parquet(io.BytesIO(as_parquet.content)),
    ):
        assert [
            *frame.columns[:5],
            frame.columns[-1],
        ] == ["g", "key", "prediction", "lower", "upper", "flags"]
        assert frame["key"].tolist() == NEW["key"].to_list()
        np.testing.assert_allclose(frame["prediction"], expected["predictions"], rtol=1e-12)
        np.testing.assert_allclose(frame["upper"], expected["upper"], rtol=1e-12)
        flagged = frame["flags"].dropna().to_dict()
        assert flagged == {500: "missing unseen", 600: "unseen", 700: "outside"}


@pytest.mark.parametrize("accept", [JSON, CSV, PARQUET])
def test_an_error_in_the_last_row_is_an_error_answer(service, accept):
    answer = service.post(
        f"/v1/models/{fitted(service)['id']}/predict?keep=key",
        content=WRITERS["csv"](NEW) + b"last,oops,u\n",
        headers={"Accept": accept, "Content-Type": CSV},
    )
    assert (answer.status_code, "Row 901" in answer.json()["detail"]) == (422, True)


def test_formulas_stay_text_and_numbers_stay_numbers(api):
    formulas = ["=1+1", " =A1", "@SUM(A1)", "+cmd|x", "-2+3", "\tx", '=";\n"']
    harmless = ["-5", "-1.5e-3", "+4", "-1,5", "-12%", "-", "a=b", 'say "x";\ny', "'q"]
    cells = formulas + harmless
    data = {"=name": cells, "a": [-90] * len(cells), "g": ["u"] * len(cells)}
    model = fitted(api)
    header, *rows = rows_of(scored(api, model, CSV, {"data": data}, keep="*"))
    assert header == ["'=name", "a", "g", "prediction", "flags"]
    assert [row[0] for row in rows] == ["'" + cell for cell in formulas] + harmless
    assert (rows[0][1], float(rows[0][3]) < 0) == ("-90", True)
    assert scored(api, model, JSON, {"data": data}, keep="*").json()["kept"] == data
    answer = scored(api, model, PARQUET, {"data": data}, keep="=name")
    assert pl.read_parquet(answer.content)["=name"].to_list() == cells


def test_typed_columns_keep_their_types(api):
    frame = NEW[:2].with_columns(
        big=pl.Series([2**63 - 1, None]),
        money=pl.Series([Decimal("-1.10"), Decimal("2.00")]),
        day=pl.Series([dt.date(2024, 1, 31)] * 2),
        tags=pl.Series([["x"], []]),
        wait=pl.Series([dt.timedelta(hours=1)] * 2),
    )
    model, file = fitted(api), WRITERS["parquet"](frame)
    back = pl.read_parquet(scored(api, model, PARQUET, file, keep="*").content)
    assert (back[frame.columns].equals(frame), back[frame.columns].schema) == (True, frame.schema)
    first = rows_of(scored(api, model, CSV, file, keep="*"))[1]
    assert first[3:8] == [str(2**63 - 1), "-1.10", "2024-01-31", '["x"]', "1:00:00"]
    assert scored(api, model, JSON, file, keep="big").json()["kept"] == {"big": [2**63 - 1, None]}


def test_a_date_that_text_cannot_hold(api):
    file = WRITERS["parquet"](NEW[:1].with_columns(until=pl.Series([2**31 - 1]).cast(pl.Date)))
    path = f"/v1/models/{fitted(api)['id']}/predict"
    assert "ask for Parquet" in api.refusal(path, file, keep="until")["detail"]


def test_json_cells_of_mixed_types(service):
    keys = [7] * 300 + [None] * 300 + ["07", 10**30, 1.5, {"n": 1}, True]
    records = [{"key": key, "a": 2, "g": "u"} for key in keys]
    model = fitted(service)
    for file in ({"data": records}, "\n".join(map(json.dumps, records)).encode()):
        assert scored(service, model, JSON, file, keep="key").json()["kept"] == {"key": keys}
        back = pl.read_parquet(scored(service, model, PARQUET, file, keep="key").content)["key"]
        assert back[[0, 300, -5, -4, -2]].to_list() == ["7", None, "07", str(10**30), '{"n":1}']


def test_keys_stay_with_their_rows_in_an_untidy_file(service):
    lines = "".join(f"{row:04};{row % 5},5;u;\n\n" + ";;;\n" * (row == 7) for row in range(400))
    file = f"Report\n\nkey;a;g;\n{lines}".encode("utf-16")
    header, *rows = rows_of(scored(service, fitted(service), CSV, file, keep="*"))
    assert header == ["key", "a", "g", "prediction", "flags"]
    assert [row[0] for row in rows] == [
        *map("{:04}".format, range(8)),
        "",
        *map("{:04}".format, range(8, 400)),
    ]
    assert (rows[8][-1], rows[-1][1]) == ("missing", "4,5")


def test_a_scored_file_can_be_scored_again(api):
    model = fitted(api)
    first = scored(api, model, CSV, WRITERS["csv"](NEW[:3]), keep="*")
    again = scored(api, model, CSV, first.content, keep="*")
    assert rows_of(again)[0][3:] == ["prediction (input)", "flags (input)", "prediction", "flags"]
    assert "column_renamed" in again.headers["Leastwise-Notes"]


def test_keep_names_a_column(api):
    model = api.fit(x=[1, 2, 4], y=[1, 2, 4])
    assert api.use("predict", model, x=[3, 5], keep=["x0"])["kept"] == {"x0": [3, 5]}
    assert (
        "`keep` names 'id'"
        in api.refusal(f"/v1/models/{model['id']}/predict", x=[3], keep=["id"])["detail"]
    )


def test_evaluate_keeps_its_metrics(api):
    file = WRITERS["csv"](pl.DataFrame(TRAINING, strict=False))
    answer = scored(api, fitted(api), JSON, file, "evaluate", keep="y").json()
    assert (answer["n_rows"], answer["kept"]["y"][-1]) == (6, "16.5")


def test_the_type_with_the_highest_quality_is_chosen(api):
    answer = scored(api, fitted(api), f"{JSON};q=0.5, {CSV}, */*", b"a,g\n1,u\n")
    assert answer.headers["Content-Type"].startswith(CSV)
