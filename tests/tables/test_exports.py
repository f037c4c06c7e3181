"""Files as instruments, shells and data frames write them, through the whole service."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leastwise.tables.cells.zones import find_zone, offsets_in
from tests.driver import codes

ROWS = [
    (a, b, 2 * a + 3 * b) for a, b in np.random.default_rng(0).integers(1, 99, (20, 2)).tolist()
]
BODY = "".join(f"{a},{b},{y}\n" for a, b, y in ROWS)


def assert_right(model, terms=("a", "b")):
    assert (model["n_rows"], model["terms"]) == (len(ROWS), list(terms))
    assert model["coefficients"] == pytest.approx([2, 3])


@pytest.mark.parametrize(
    "units", ["hp,cc,mpg", "int,float,float", "1000 t,Mio. EUR,EUR/t", "10^3/uL,IU/L,fL"]
)
def test_units_that_no_list_holds(api, units):
    model = api.fit(f"a,b,y\n{units}\n{BODY}".encode())
    assert_right(model)
    assert "units_row" in codes(model)


@pytest.mark.parametrize("row", ["error,error,error", "low,high,7", "1,2,oops"])
def test_a_first_row_of_failed_readings_is_no_row_of_units(api, row):
    assert "Row 1 of" in api.refusal("/v1/models", f"a,b,y\n{row}\n{BODY}".encode())["detail"]


@pytest.mark.parametrize(
    "comment", ["Données du capteur", "Messung vom Montag", "TODO check units"]
)
def test_a_comment_with_as_many_words_as_columns(api, comment):
    assert_right(api.fit(f"# {comment}\n{BODY.replace(',', ' ')}".encode()), ["x0", "x1"])


def test_a_surveys_questions_and_import_ids(api):
    assert_right(api.fit(f"a,b,y\nYour age?,Children?,Score\nQID1,QID2,QID3\n{BODY}".encode()))


def test_the_mark_that_ends_a_dos_file(api):
    assert_right(api.fit(f"a,b,y\n{BODY}\x1a".replace("\n", "\r\n").encode()))


def test_labview_names_a_column_that_its_rows_lack(api):
    text = f"LabVIEW Measurement,\n***End_of_Header***,\n\na,b,y,Comment\n{BODY}"
    assert_right(api.fit(text.replace(",", "\t").encode()))


@pytest.mark.parametrize("name", ["序号", "№ п/п", "row_index", "OBJECTID", "customerid", "_n_"])
def test_row_counters(api, name):
    rows = "".join(f"{row},{line}\n" for row, line in enumerate(BODY.split(), 1))
    assert_right(api.fit(f"{name},a,b,y\n{rows}".encode()))


def test_a_measurement_whose_name_ends_like_an_id(api):
    assert_right(api.fit(f"acid,paid,y\n{BODY}".encode()), ["acid", "paid"])


@pytest.mark.parametrize(
    ("charset", "codec", "name"),
    [
        ("Windows-31J", "cp932", "面積"),
        ("windows-874", "cp874", "ราคา"),
        ("GB2312", "gbk", "镕"),
        ("ISO-8859-1", "cp1252", "€"),
    ],
)
def test_charsets_as_the_web_names_them(api, charset, codec, name):
    headers = {"Content-Type": f"text/csv; charset={charset}"}
    answer = api.post("/v1/models", content=f"{name},b,y\n{BODY}".encode(codec), headers=headers)
    assert_right(answer.json(), [name, "b"])


def test_json_lines_in_utf_16(api):
    lines = "".join(f'{{"a": {a}, "b": {b}, "y": {y}}}\r\n' for a, b, y in ROWS)
    assert_right(api.fit(lines.encode("utf-16")))


@pytest.mark.parametrize("cells", ["inf,1,1\n-Inf,2,2\n", "1,1,Infinity\n"])
def test_the_advice_for_an_infinity_works(api, cells):
    file = f"a,b,y\n{BODY}{cells}".encode()
    assert "list inf in `na`" in api.refusal("/v1/models", file)["detail"]
    assert_right(api.fit(file, na="inf"))


@pytest.mark.parametrize(("cell", "may_go"), [("B5", True), ("C5", False)])
def test_only_a_feature_of_a_fit_can_be_excluded(api, cell, may_go):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [("a", "b", "y"), *ROWS]:
        book.active.append(row)
    book.active[cell] = "=A5*2"
    book.save(file)
    assert ("`exclude`" in api.refusal("/v1/models", file.getvalue())["detail"]) == may_go
    model = api.fit(f"a,b,y\n{BODY}".encode())
    detail = api.refusal(f"/v1/models/{model['id']}/evaluate", file.getvalue())["detail"]
    assert ("never calculated" in detail, "`exclude`" in detail) == (True, False)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "+05:30", "UTC"])
def test_a_zones_offsets_are_those_of_pandas(zone):
    times = pd.date_range("2024-01-01", "2025-01-01", freq="10min", tz="UTC", unit="s")
    local = times.tz_convert(zone).tz_localize(None)
    days = np.append(times.asi8 / 86_400, np.nan)
    expected = np.append((local.asi8 - times.asi8) / 86_400, np.nan)
    np.testing.assert_array_equal(offsets_in(find_zone(zone), days), expected)


@pytest.mark.parametrize("trained", ["csv", "parquet"])
def test_typed_times_follow_the_clock_of_their_zone(api, trained):
    times = pd.date_range("2024-03-01", periods=24 * 20, freq="h", tz="America/New_York")
    frame = pd.DataFrame({"t": times, "y": 10.0 * (times.hour == 9)})
    files = {"csv": frame.to_csv(index=False).encode(), "parquet": frame.to_parquet()}
    model = api.fit(files[trained], formula="y ~ hour(t)")
    for file in files.values():
        assert api.predict(model, file) == pytest.approx(frame["y"].tolist(), abs=1e-9)


def test_a_zone_that_is_not_known(api):
    times = pa.array([1, 2, 4], pa.timestamp("s", "Mars/Olympus"))
    pq.write_table(pa.table({"t": times, "y": [1, 2, 3]}), file := io.BytesIO())
    assert "Mars/Olympus" in api.refusal("/v1/models", file.getvalue(), features="t")["detail"]


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%d%b%Y", "D"),
        ("%d%b%Y:%H:%M:%S", "7h"),
        ("%Y-%b-%d", "D"),
        ("%Y %b", "MS"),
        ("%Y %B", "MS"),
        ("%Y年%m月", "MS"),
        ("%Y年%m月%d日 %H:%M", "7h"),
        ("%Y년 %m월 %d일", "D"),
    ],
)
def test_dates_as_statistics_programs_and_other_languages_write_them(api, form, step):
    times = pd.date_range("2024-01-01", periods=30, freq=step)
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    file = pd.DataFrame({"t": times.strftime(form), "y": days}).to_csv(index=False).encode()
    model = api.fit(file, features="t")
    assert model["coefficients"] == pytest.approx([1])
    assert api.predict(model, data={"t": ["2024-03-01"]}) == pytest.approx([19783])
