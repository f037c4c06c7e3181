import datetime as dt
import io
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leastwise.core.errors import InvalidData, InvalidRequest, LimitExceeded
from leastwise.core.work import MIB, Budget, Limits, Work
from leastwise.tables.detect import read_file
from leastwise.tables.options import ReadOptions
from tests.tables.helpers import WRITERS, arrow_file, edited, fit, workbook

FRAME = pl.DataFrame(
    {
        "area": [1 / 3, 2.5e-20, None, 4.0],
        "city": ["Oslo", "Rome", "Oslo", "Oslo"],
        "garden": [True, False, True, True],
        "sold": [dt.date(1970, 1, day) for day in (2, 3, 4, 5)],
        "price": [1, 2, 3, 5],
    }
)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_terms(kind):
    data = WRITERS[kind](FRAME)
    result = fit(data, features=FRAME.columns[:-1])
    assert result.terms == ["area", "city=Rome", "garden=true", "sold"]
    assert result.rows == [[1 / 3, 0, 1, 1], [2.5e-20, 1, 0, 2], None, [4, 0, 1, 4]]
    assert "'sold' holds dates" in fit(data).messages


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind not in ("csv", "json lines")])
def test_a_file_that_is_cut_short_or_empty_is_refused(kind):
    data = WRITERS[kind](FRAME)
    for length in (9, len(data) // 2, len(data) - 8):
        with pytest.raises(InvalidData, match="cut short"):
            fit(data[:length])
    with pytest.raises(InvalidData, match="no rows"):
        fit(WRITERS[kind](FRAME.clear()))


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_typed_columns(kind):
    frame = pl.DataFrame(
        {
            "^money.*$": [Decimal("0.1"), Decimal("1234567.891")],
            "text": ["1.234,5", "2.000"],
            "time": [dt.datetime(1970, 1, 2, 12), dt.datetime(1970, 1, 3)],
            "kind": pl.Series(["b", "a"], dtype=pl.Categorical),
            "list": [[1], [2]],
            "y": pl.Series([1, 2], dtype=pl.UInt8),
        }
    )
    data = WRITERS[kind](frame)
    assert fit(data, features=frame.columns[:4]).rows == [
        [0.1, 1234.5, 1.5, 1],
        [1234567.891, 2000, 2, 0],
    ]
    with pytest.raises(InvalidData, match=r"'list' is of type .*list.*`exclude`"):
        fit(data)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_orders_and_durations_are_kept(kind):
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"wait": pd.to_timedelta([6, 12], "h"), "size": sizes})
    table = read_file(arrow_file(pa.table(frame), kind), ReadOptions())
    assert (table.durations, table.level_orders) == ({0}, {1: ["small", "medium", "large"]})


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_columns_can_be_had_as_they_were_written(kind):
    frame = FRAME.with_columns(pl.col("city").cast(pl.Categorical))
    (found,) = read_file(WRITERS[kind](frame), ReadOptions()).originals([1, 3, 0])
    assert found.rows() == frame["city", "sold", "area"].rows()


def test_the_index_that_pandas_stores_is_not_the_target():
    result = fit(pd.DataFrame({"a": [1, 2, 4], "y": [3, 4, 4]}, index=[7, 2, 3]).to_parquet())
    assert (result.terms, result.blueprint.target) == (["a"], "y")


@pytest.mark.parametrize("kind", ["parquet", "arrow zstd"])
def test_a_small_file_that_unpacks_to_a_large_one_is_streamed_or_refused(kind):
    data = WRITERS[kind](
        pl.DataFrame({"a": [1.0], "y": [2.0]}).sample(200_000, with_replacement=True)
    )
    assert len(data) < 50_000
    with Work(Budget(Limits(stream_above_bytes=MIB))):
        assert fit(data).encoded.streamed
    with Work(Budget(Limits(max_unpacked_bytes=MIB))), pytest.raises(LimitExceeded):
        fit(data)


@pytest.mark.parametrize("dictionary", [True, False])
def test_long_texts_count_towards_the_unpacked_size(dictionary):
    file = io.BytesIO()
    table = pa.table({"a": ["x" * 100_000] * 50, "y": range(50)})
    pq.write_table(table, file, compression="zstd", use_dictionary=dictionary)
    with Work(Budget(Limits(max_unpacked_bytes=MIB))), pytest.raises(LimitExceeded):
        fit(file.getvalue())


def test_a_sheet_is_chosen_only_where_it_has_no_rival():
    table, other = [["a", "y"], [1, 2]], [["b", "y"], [3, 4]]
    assert fit(workbook(notes=[["Read me"]], empty=[], data=table)).codes == ["sheet_chosen"]
    both = workbook(first=table, second=other)
    assert fit(both, sheet="Second").terms == fit(both, sheet=2).terms == ["b"]
    with pytest.raises(InvalidData, match=r"'first', 'second'.*`sheet`"):
        fit(both)
    with pytest.raises(InvalidRequest, match="no sheet"):
        fit(both, sheet="third")


def test_a_sheet_with_a_title_and_numbers_as_text():
    rows = [["Report"], [], ["a", 2020, "y"], ["1.234", 1.234, 1], ["2,5", 7, 2]]
    result = fit(workbook(data=rows))
    assert (result.terms, result.rows) == (["a", "2020"], [[1234, 1.234], [2.5, 7]])


FAR_ROW = b'<row r="1048576">' + b"<c><v>1</v></c>" * 999 + b"</row>"


@pytest.mark.parametrize(
    ("member", "old", "new"),
    [
        ("sheet1", b'r="B2"', b'r="XFD1048576"'),
        ("sheet1", b"</sheetData>", FAR_ROW + b"</sheetData>"),
        ("sheet1", b"</sheetData>", b" " * (20 * MIB)),
    ],
    ids=["far cell", "far row", "padding"],
)
def test_a_workbook_that_unpacks_to_something_huge_is_refused(member, old, new):
    book = edited(workbook(data=[["a", "y"], [1, 2]]), member, old, new)
    with Work(Budget(Limits(max_workbook_bytes=8 * MIB))), pytest.raises(LimitExceeded):
        fit(book)


def test_a_workbook_is_not_believed_about_its_count_of_texts():
    claim = b'uniqueCount="2"', b'uniqueCount="99999999999"'
    result = fit(edited(workbook(data=[["a", "y"], [1, 2]]), "sharedStrings", *claim))
    assert (result.terms, result.rows) == (["a"], [[1]])
