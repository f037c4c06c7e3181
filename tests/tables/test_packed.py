"""Compressed files and JSON Lines."""

import bz2
import gzip
import io
import json
import zipfile

import polars as pl
import pyarrow as pa
import pytest

from leastwise.core.errors import InvalidData, LeastwiseError, LimitExceeded
from leastwise.core.work import MIB, Budget, Limits, Work
from tests.tables.helpers import PACKERS, WRITERS, fit, zipped

FRAME = pl.DataFrame({"a": [1.5, 2, 4], "g": ["u", "v", "u"], "y": [1, 2, 4]})
ROWS = [[1.5, 0], [2, 1], [4, 0]]


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx", "json lines"])
@pytest.mark.parametrize("pack", PACKERS)
def test_any_format_in_any_packing(pack, kind):
    packed = PACKERS[pack](WRITERS[kind](FRAME))
    assert fit(packed).rows == fit(gzip.compress(packed)).rows == ROWS
    with pytest.raises(InvalidData, match="cut short"):
        fit(packed[:-5])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, PACKERS["zstd"]])
def test_packed_parts_one_after_another(pack):
    assert fit(pack(b"a,y\n1,2\n") + pack(b"3,5\n")).rows == [[1], [3]]


@pytest.mark.parametrize("pack", PACKERS)
def test_what_unpacks_to_much_is_streamed_or_refused(pack):
    packed = PACKERS[pack](b"a,y\n" + b"1.00000000000000000001,2\n3,5\n" * 100_000)
    with Work(Budget(Limits(stream_above_bytes=MIB))):
        encoded = fit(packed).encoded
        assert (encoded.streamed, sum(encoded.counts)) == (True, 200_000)
    with Work(Budget(Limits(max_unpacked_bytes=2 * MIB))), pytest.raises(LimitExceeded):
        fit(packed)


JUNK = {
    "zeros": (b"", b"\0"),
    "one line": (b"", b"a"),
    "words": (b"", b"some,junk\n"),
    "blank lines": (b"", b"\n"),
    "ragged rows": (b"a,y\n" + b"1,2\n" * 50, b"1,2,3,4\n"),
    "broken records": (b'{"a": 1}\n', b"{{{\n"),
    "zeros after rows": (b"a,y\n" + b"1,2\n" * 99_999, b"\0" * 99 + b"\n"),
    "Parquet": (b"PAR1", b"\x001"),
    "gzip again": (b"\x1f\x8b", b"\0"),
}


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("pack", PACKERS)
def test_junk_is_refused_before_much_of_it_is_on_disk(monkeypatch, pack, junk):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", MIB // 4)
    monkeypatch.setattr("leastwise.tables.formats.packed._UNCHECKED_BYTES", MIB)
    start, filler = JUNK[junk]
    mebibyte = filler * (MIB // len(filler))
    if pack == "zip":
        packed = PACKERS[pack](start + 24 * mebibyte)
    else:
        packed = PACKERS[pack](start) + 24 * PACKERS[pack](mebibyte)
    with Work(Budget(Limits(stream_above_bytes=2 * MIB))) as work:
        with pytest.raises(LeastwiseError):
            fit(packed)
        assert sum(file.stat().st_size for file in work.scratch().iterdir()) < 12 * MIB


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_encoding_of_a_packed_stream_may_show_late(encoding):
    text = "g,y\n" + "Oslo,1.000000000000000000001\n" * 80_000 + "Tromsø,2\n" * 9
    with Work(Budget(Limits(stream_above_bytes=MIB))):
        result = fit(gzip.compress(text.encode(encoding), 1))
        assert (result.terms, len(result.y)) == (["g=Tromsø"], 80_009)
        assert ("not_utf8" in result.codes) == (encoding != "utf-8")


def test_a_zip_archive_must_hold_one_file():
    text = WRITERS["csv"](FRAME)
    assert fit(zipped({"d/": "", "d/t.csv": text, "__MACOSX/d/._t.csv": "x"})).rows == ROWS
    with pytest.raises(InvalidData, match=r"'a.csv', 'b.csv'"):
        fit(zipped({"a.csv": text, "b.csv": text}))
    with pytest.raises(InvalidData, match="unusual compression"):
        fit(zipped({"a.csv": text}, zipfile.ZIP_BZIP2))


def test_one_arrow_batch_that_memory_cannot_hold():
    table = pa.table(dict.fromkeys("abcdefghijky", pa.repeat(1.0, 2_000_000)))
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    with Work(Budget(Limits(work_memory_bytes=8 * MIB))), pytest.raises(LimitExceeded):
        fit(file.getvalue())


def test_records_may_differ_in_their_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 500)
    records = [{"y": 1, "g": 10**25 + n % 2} for n in range(99)]
    records += [{"a": n, "y": float("nan") if n == 5 else 2, "g": "07"} for n in range(99)]
    text = "\ufeff" + "".join(json.dumps(record) + "\r\n\n" for record in records)
    (path := tmp_path / "upload").write_bytes(text.encode())
    with Work(Budget(Limits())):
        for source in (text, path):
            result = fit(source, target="y", categorical=["g"], features=["g"])
            assert result.terms == [f"g={10**25}", f"g={10**25 + 1}"]
            assert result.usable.sum() == 197
            assert fit(source, target="y", features=["a"]).rows[98:101] == [None, [0], [1]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"a": 1, "y": 2}\n{"a": 2, "y": 3}\n{"a": 3, "y', "Line 3 is not a whole"),
        ('{"a": 1, "y": 2}\n[2, 3]\n', "Line 2 is not a whole"),
        ('{"a": {"b": 1}, "y": 2}\n{"a": 2, "y": 3}\n', "Row 1 of 'a' holds a list or an object"),
        ('{"target": "y", "data": [{"a": 1, "y": 2}]}\n', "application/json"),
        ('{\n  "x": [1, 2],\n  "y": [3, 4]\n}', "application/json"),
    ],
)
def test_what_is_not_one_record_a_line(text, says):
    with pytest.raises(InvalidData, match=says):
        fit(text)
