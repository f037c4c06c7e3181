"""Files as people save them, through HTTP, both held in memory and streamed."""

import datetime as dt

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.driver import Api, codes
from tests.tables.helpers import WRITERS, arrow_file, edited, workbook


@pytest.fixture(scope="module", params=["1GiB", 1], ids=["held", "streamed"])
def api(request):
    with Api.embedded(stream_above_bytes=request.param) as client:
        yield client


def table(cells, targets=(1, 2, 4), delimiter=","):
    rows = zip(["a", *cells], ["y", *targets], strict=True)
    return "".join(f'"{cell}"{delimiter}{target}\n' for cell, target in rows).encode()


def line(model):
    return [model["intercept"], *model["coefficients"]]


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["$1,200.50", "-$3", "$0.00"], ","),
        ([" $1,200.50 ", " $(3.00)", " $-   "], ","),
        (["£1200.5", "(£3)", "0"], "\t"),
        (["1.200,50 €", "-3,00\u00a0€", "- €"], ";"),
        (["R$ 1.200,50", "-R$ 3,00", "R$ 0,00"], ";"),
        (["CHF 1'200.50", "CHF -3", "CHF 0"], ";"),
    ],
)
def test_amounts_of_money_are_numbers(api, cells, delimiter):
    model = api.fit(table(cells, (2401, -6, 0), delimiter))
    assert line(model) == pytest.approx([0, 2], abs=1e-9)
    assert "currency" in codes(model)
    assert api.predict(model, data={"a": cells}) == pytest.approx([2401, -6, 0], abs=1e-9)


def test_wide_digits_and_dashes_are_digits_and_minus_signs(api):
    model = api.fit(table(["１．５", "–1", "２"], (3, -2, 4)))
    assert line(model) == pytest.approx([0, 2], abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$1", "€2", "$4"], "'$', '€'. Write them in one currency"),
        (["$1,000", "$2,000", "$4,000"], "Set `decimal`"),
        (["10kg", "20kg", "35kg"], "Take the units out"),
        (["Jan-24", "Feb-24", "Mar-24"], "Set `date_format`"),
    ],
)
def test_values_in_doubt_do_not_become_a_category(api, cells, cause):
    assert cause in api.refusal("/v1/models", table(cells), features="a")["detail"]


def test_codes_that_start_with_digits_are_a_category(api):
    assert api.fit(table(["12A", "12B", "14C"]))["terms"] == ["a=12B", "a=14C"]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["01/1970", "02/1970", "03/1970"], {}),
        (["Jan-70", "Feb-70", "Mar-70"], {"date_format": "%b-%y"}),
        (["Thursday, January 1, 1970", "Sunday, February 1, 1970", "Sun, March 1, 1970"], {}),
        ([f"1970-0{month}-01 00:00:00 UTC" for month in (1, 2, 3)], {}),
    ],
)
def test_dates_count_in_days(api, cells, options):
    model = api.fit(table(cells, (0, 31, 59)), features="a", **options)
    assert line(model) == pytest.approx([0, 1], abs=1e-9)


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_not_na_keeps_a_level_at_the_fit_and_at_prediction(api, kind):
    frame = pl.DataFrame({"region": ["EU", "NA", "None", "EU", None], "y": [1, 5, 7, 1, 9]})
    file = WRITERS[kind](frame)
    assert api.fit(file)["predictions"] == pytest.approx([1, None, 7, 1, None])
    model = api.fit(file, not_na="NA")
    assert model["terms"] == ["region=NA", "region=None"]
    assert api.predict(model, file) == pytest.approx([1, 5, 7, 1, None])
    assert api.predict(model, b"region\nNA\nEU\n") == pytest.approx([5, 1])
    assert api.predict(model, data=[{"region": "NA"}]) == pytest.approx([5])


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        ("Total,12,25\nSource: the office,,\n", "Row 5 holds the totals"),
        (",,\nTotal,12,25\nAverage,3,6.25\n", "Row 6 holds the totals"),
        ("Average,3,6.25\n", "Row 5 holds the averages"),
    ],
)
def test_totals_are_refused_whatever_follows_them(api, end, cause):
    file = f"shop,a,y\nu,1,2\nv,2,4\nu,3,6\nv,6,13\n{end}".encode()
    assert cause in api.refusal("/v1/models", file)["detail"]


def test_an_empty_row_below_a_title_is_not_a_row_of_data(api):
    assert api.fit(b"Report,\n,\n1,2\n2,4\n4,8\n")["predictions"] == pytest.approx([2, 4, 8])


@pytest.mark.parametrize(
    ("training", "rows", "expected"),
    [
        (b"a,y\n1,1\n2,2\n", b"a\n1 000\nNA\n2 500\n", [1000, None, 2500]),
        (b"a,y\n1,1\n2,2\n", "a\n1,50 €\n2,25 €\n".encode(), [1.5, 2.25]),
        (b"a;y\n1,5;1,5\n2;2\n", b"a\n1.000\n25\n", [1000, 25]),
        (b"a,y\n1970-01-01,0\n1970-01-02,1\n", b"a\n1 Feb 1970\n2 Feb 1970\n", [31, 32]),
    ],
)
def test_one_column_to_predict_from(api, training, rows, expected):
    assert api.predict(api.fit(training, features="a"), rows) == pytest.approx(expected)


def test_unnamed_rows_that_may_be_one_number_or_two_are_refused(api):
    model, rows = api.fit(b"a,y\n1,1\n2,2\n"), b"1 000\n2 500\n"
    assert "`delimiter`" in api.refusal(f"/v1/models/{model['id']}/predict", rows)["detail"]
    assert api.predict(model, rows, delimiter=";") == pytest.approx([1000, 2500])
    assert api.predict(model, rows, delimiter="space") == pytest.approx([1, 2])


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_named_pandas_index_is_not_the_target(api, kind):
    index = pd.date_range("2024", periods=3, name="día")
    frame = pd.DataFrame({"a": [1, 2, 4], "y": [2, 4, 8]}, index=index)
    model = api.fit(arrow_file(pa.Table.from_pandas(frame), kind))
    assert (model["target"], model["terms"]) == ("y", ["a"])


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_factor_stays_a_category_though_its_levels_are_digits(api, kind):
    factor = pa.array(["4", "6", "8", "4"]).dictionary_encode()
    model = api.fit(arrow_file(pa.table({"shop_id": factor, "y": [1, 5, 2, 1]}), kind))
    assert model["terms"] == ["shop_id=6", "shop_id=8"]
    assert api.predict(model, data=[{"shop_id": 6}]) == pytest.approx([5])


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_times_in_a_zone_that_is_an_offset(api, kind):
    moments = [dt.datetime(1970, 1, day, tzinfo=dt.UTC) for day in (1, 2, 4)]
    columns = {"a": pa.array(moments, pa.timestamp("ms", "+05:30")), "y": [0, 1, 3]}
    model = api.fit(arrow_file(pa.table(columns), kind), features="a")
    assert line(model) == pytest.approx([0, 1], abs=1e-9)


def test_a_stray_cell_in_the_last_row_of_a_sheet_is_refused_unread(api):
    book = edited(workbook(data=[["a", "y"], [1, 2]]), "sheet1", b'r="B2"', b'r="B1048576"')
    assert "stray cells" in api.refusal("/v1/models", book)["detail"]


@pytest.mark.parametrize(
    ("file", "advice"),
    [(b'[\n  {\n    "a": 1\n  }\n]', "application/json"), (b"\x93NUMPY\1\0", "application/x-npz")],
)
def test_other_forms_sent_as_a_file_are_told_their_content_type(api, file, advice):
    assert advice in api.refusal("/v1/models", file)["detail"]
