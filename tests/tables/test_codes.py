"""Codes keep their text, whatever they are read from."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastwise.core.work import Budget, Limits, Work
from leastwise.tables.block import Reading, settle
from leastwise.tables.cells.codes import NumberCodes
from leastwise.tables.cells.dates import looks_like_date, utc_offset, zone_of
from leastwise.tables.formats.json.body import parse_object
from leastwise.tables.options import ReadOptions
from tests.tables.helpers import WRITERS, table_of

CODES = ["0117", "117", "3.1", "3.10", "1e3", "1000", "+5", "5", "1234567890123456789", "5%"]
LONG = [1234567890123456789, 1234567890123456790, 7]


def labels(data, column=0, **reading):
    found = []
    for block in table_of(data, ReadOptions()).blocks:
        text = settle(block, frozenset([column]), Reading(**reading)).labels(column)
        found += map(text.at, range(len(block)))
    return found


@pytest.mark.parametrize("kind", WRITERS)
def test_text_stays_as_written(kind):
    assert labels(WRITERS[kind](pl.DataFrame({"g": CODES, "y": range(10)}))) == CODES


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "xlsx"])
def test_long_whole_numbers_keep_their_digits(kind):
    assert labels(WRITERS[kind](pl.DataFrame({"g": LONG, "y": range(3)}))) == list(map(str, LONG))


@given(
    st.lists(st.from_regex(r"[-+]?[0-9]{1,22}(\.[0-9]{1,3})?", fullmatch=True), min_size=1),
    st.sampled_from([kind for kind in WRITERS if kind != "xlsx"]),
)
def test_any_code_comes_back_as_it_was_written(codes, kind):
    assert labels(WRITERS[kind](pl.DataFrame({"g": codes, "y": 1}))) == codes


def test_a_narrow_float_is_spelled_as_it_was_typed():
    frame = pl.DataFrame({"g": pl.Series([3.1, 2], dtype=pl.Float32), "y": [1, 2]})
    assert labels(WRITERS["parquet"](frame)) == ["3.1", "2"]


@pytest.mark.parametrize("line", ["{},1\n", " {} ,1\n\n", '"{}", "1"\r\n', "{}   1\n"])
def test_a_streamed_file_that_needs_repair(tmp_path, monkeypatch, line):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 2000)
    cells = ["01", "1", "NA", "-999"] * 200 + ["A1", "001"]
    (path := tmp_path / "upload").write_text("".join(map(line.format, ["g", *cells])))
    with Work(Budget(Limits())):
        assert labels(path, na=["-999"]) == ["01", "1", None, None] * 200 + ["A1", "001"]


def test_json_numbers_name_the_level_of_their_text():
    assert labels({"g": [1, 1.0, "1", "01", None, 10**30]}) == [*"111", "01", None, str(10**30)]


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize("codes", [LONG, [10**24, 10**24 + 1, 7]])
def test_long_whole_numbers_in_a_json_body(codes, repeats):
    codes = codes * repeats
    for data in ({"g": codes, "y": [1] * len(codes)}, [{"g": code, "y": 1} for code in codes]):
        body = parse_object(json.dumps({"data": data, "groups": codes}).encode())
        assert labels(body["data"]) == list(map(str, codes))
        assert body["groups"] == codes


def test_a_label_without_its_own_level():
    levels = NumberCodes(["1", "2.0", "0117", "3.1", "3.10"])
    by_text = [levels.find(label, by_value=False) for label in ("1.0", "2", "117", "01")]
    assert by_text == [0, 1, None, None]
    assert [levels.find(label, by_value=True) for label in ("117", "3.1", "a")] == [2, None, None]


def test_percentages_are_fractions():
    cells = ["0.7%", "12 %", "-3%", "(5%)", "%25", "0", "1e-3%"]
    block = next(iter(table_of({"p": cells}, ReadOptions()).blocks))
    numbers = settle(block, frozenset([0]), Reading()).numbers
    np.testing.assert_array_equal(numbers[:, 0], [0.007, 0.12, -0.03, -0.05, 0.25, 0, 1e-5])


@pytest.mark.parametrize(
    ("text", "zone", "hours"),
    [
        ("20240101T000000", "naive", 0),
        ("20240101T0930Z", "zoned", 0),
        ("20240101T093000.5+0900", "zoned", 9),
        ("20240101 093000", "naive", 0),
        ("2024-01-01T09", "naive", 0),
        ("2024-W05-3", None, 0),
        ("2024-01-01", None, 0),
        ("2024-01-01 09:30 UTC", "zoned", 0),
        ("2024-01-01 09:30:00-05:00", "zoned", -5),
        ("31/01/2024 9:30 pm", "naive", 0),
    ],
)
def test_zones(text, zone, hours):
    assert looks_like_date(text)
    assert (zone_of(text), 24 * utc_offset(text)) == (zone, hours)
