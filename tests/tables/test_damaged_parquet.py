"""Counts that a reader would allocate for. None may end the process."""

import io
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leastwise.core.errors import InvalidData, LeastwiseError
from tests.tables.helpers import fit

HUGE = [b"\xfe\xff\xff\xff\x07", b"\xfc\xff\xff\xff\xff\x07"]  # as a number, and as a list's length


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), store_schema=False, **options)
    return file.getvalue()


def with_huge_counts(data):
    """The file with a huge count at each place in turn."""
    length = int.from_bytes(data[-8:-4], "little")
    footer = len(data) - 8 - length
    for huge in HUGE:
        for at in range(4, footer):
            yield data[:at] + huge + data[at + len(huge) :]
        end = (length + len(huge) - 1).to_bytes(4, "little") + b"PAR1"
        for at in range(footer, len(data) - 8):
            yield data[:at] + huge + data[at + 1 : -8] + end


def test_a_huge_count_anywhere_is_refused_or_harmless():
    table = pa.table({"a": ["u", "v", None, "u"], "y": [1.0, 2, 3, 5]})
    outcomes = set()
    for data in with_huge_counts(parquet(table, write_statistics=False)):
        try:
            outcomes.add(len(fit(data).y))
        except LeastwiseError as error:
            outcomes.add(error.code)
    assert outcomes == {4, "invalid_data", "limit_exceeded"}


@pytest.mark.parametrize(
    "options",
    [
        {"data_page_version": "2.0", "row_group_size": 700},
        {"data_page_size": 100, "write_page_index": True, "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
        {"dictionary_pagesize_limit": 100, "compression": "none"},
    ],
)
def test_sound_files_pass_however_they_are_paged(options):
    rows = range(3000)
    lists, text = [[1] * (row % 3) for row in rows], ["uv"[row % 2] for row in rows]
    table = pa.table({"lists": lists, "text": text, "a": rows, "y": rows})
    result = fit(parquet(table, **options), features=["a", "text"])
    assert result.rows == [[row, row % 2] for row in rows]


def test_a_page_that_fails_its_checksum():
    data = parquet(
        pa.table({"a": [1.0, 2, 4], "y": [3.0, 5, 7]}),
        compression="none",
        write_page_checksum=True,
        write_statistics=False,
    )
    with pytest.raises(InvalidData, match="damaged"):
        fit(data.replace(struct.pack("<d", 7), bytes(8)))
