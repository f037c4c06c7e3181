import io
import pickle
import tracemalloc
from dataclasses import fields, replace
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.core.errors import InvalidData
from leastwise.core.work import Budget, Limits, Work
from leastwise.features.learning import learn
from leastwise.features.options import Purpose, Roles, TableOptions
from leastwise.tables.detect import read_file, read_parquet_files
from leastwise.tables.formats.columnar.parquet import ParquetFile
from tests.tables.helpers import WRITERS, Result, fit

ROWS = 1500
PIECE_BYTES = 16_000
OPTIONS = {"target": "y", "degree": 2, "interactions": True}
ROLES = Roles(weights=np.arange(ROWS) % 4.0, groups="shop")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", PIECE_BYTES)
    with Work(Budget(Limits())):
        yield


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "a": [None if row % 97 == 50 else rng.normal() for row in range(ROWS)],
            "city": [*rng.choice(["Oslo", "two\nlines", "a, b"], ROWS - 3), "Tromsø", "OSLO", "7"],
            "shop": rng.choice(["u", "v", "w"], ROWS),
            "y": rng.normal(size=ROWS),
        }
    )


SUMS = ("seen", "weights")


def saved(tmp_path, data):
    (path := tmp_path / "upload").write_bytes(data)
    return path


def assert_same(result, expected):
    assert len(result.encoded.batches) > 3
    # Means are summed in another order.
    assert replace(result.blueprint, view=expected.blueprint.view) == expected.blueprint
    for term, same in zip(result.blueprint.view.terms, expected.blueprint.view.terms, strict=True):
        for name, value in ((f.name, getattr(term, f.name)) for f in fields(term)):
            assert value == (pytest.approx(vars(same)[name]) if name in SUMS else vars(same)[name])
    assert result.encoded.notes == expected.encoded.notes
    assert result.rows == expected.rows
    assert sum(result.encoded.counts) == expected.encoded.counts[0]
    assert result.encoded.sizes == [len(batch.x) for batch in result.encoded.batches]
    for name in ("y", "weights", "groups", "usable"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "xlsx"])
def test_a_streamed_file_gives_the_result_of_a_held_one(frame, tmp_path, kind):
    data = WRITERS[kind](frame)
    result = fit(saved(tmp_path, data), ROLES, **OPTIONS)
    assert_same(result, fit(data, ROLES, **OPTIONS))
    assert max(batch.x.nbytes for batch in result.encoded.batches) <= 2 * PIECE_BYTES
    assert result.replay(saved(tmp_path, data), unseen="null").rows == result.rows


@pytest.mark.parametrize(
    ("encoding", "ending"), [("cp1252", "\r\n"), ("utf-16", "\n"), ("utf-8-sig", "\r")]
)
def test_so_does_text_in_any_dialect(frame, tmp_path, encoding, ending):
    text = "Title\n" + frame.write_csv(separator=";", decimal_comma=True) + ";;;;\n\n"
    data = text.replace("\n", ending).encode(encoding)
    assert_same(fit(saved(tmp_path, data), ROLES, **OPTIONS), fit(data, ROLES, **OPTIONS))


@given(st.lists(st.integers(0, 2500), min_size=1, max_size=5), st.randoms())
@settings(max_examples=20)
def test_slices_of_any_row_groups_can_be_read_in_any_order(groups, random):
    rows = pa.table({"a": np.arange(1 + sum(groups)), "g": ["u"] * (1 + sum(groups))})
    with pq.ParquetWriter(file := io.BytesIO(), rows.schema) as writer:
        for start, stop in pairwise([0, *accumulate(groups, initial=1)]):
            writer.write_table(rows[start:stop])
    parquet = ParquetFile(file.getvalue())
    cuts = parquet.footer.cuts()
    assert sum(count for _, count in cuts) == len(rows)
    for start, count in [*cuts, *random.sample(cuts, len(cuts))]:
        block = parquet.block(rows.schema.names, start, count)
        assert block.numbers[:, 0].tolist() == list(range(start, start + count))


def test_empty_rows_across_pieces_keep_their_place(tmp_path):
    data = b"a,y\n" + b"1,2\n" * 100 + b",\n" * 20_000 + b"3,4\n" + b",\n" * 20_000
    options = {"features": ["a"]}
    assert_same(fit(saved(tmp_path, data), **options), fit(data, **options))


@pytest.mark.parametrize(
    ("row", "message"), [(b"1o,2", "Row 9,001 of 'a'"), (b"1", "Row 9,001 has 1 field")]
)
def test_errors_count_rows_from_the_start_of_the_file(tmp_path, row, message):
    data = b"a,y\n\n" + b"1,2\n" * 9000 + row + b"\n3,4\n"
    for source in (data, saved(tmp_path, data)):
        with pytest.raises(InvalidData, match=message):
            fit(source)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def read(pairs):
        path = saved(tmp_path, b"a,b,y\n" + b"1.2345678,north,2\n2.3456789,south,3\n" * pairs)
        tracemalloc.start()
        try:
            learned = learn(read_file(path, TableOptions()), TableOptions(), Roles(), Purpose())
            _, encoded, _ = learned.view(expanded=True)
            assert sum(encoded.counts) == 2 * pairs
            return tracemalloc.get_traced_memory()[1], path.stat().st_size
        finally:
            tracemalloc.stop()

    read(1_500)  # the modules that a streamed file imports on first use are not the file's memory
    peak, file_bytes = read(30_000)
    assert peak < file_bytes


def test_partitions_are_read_where_the_runner_works(frame, tmp_path):
    travelled = []

    def far_away(jobs):
        for job in jobs:
            travelled.append(pickle.dumps(pickle.loads(pickle.dumps(job))()))
            yield pickle.loads(travelled[-1])

    paths = [tmp_path / f"part=[{number}]*.parquet" for number in range(3)]
    frame[:700].write_parquet(paths[0])
    frame[:0].write_parquet(paths[1])
    frame[700:, ::-1].write_parquet(paths[2])
    options = TableOptions(exclude=["id"], **OPTIONS)
    learned = learn(read_parquet_files(paths, options, far_away), options, ROLES, Purpose())
    blueprint, encoded, _ = learned.view(expanded=True)
    assert max(map(len, travelled)) < 2000
    assert_same(
        Result(blueprint, encoded), fit(WRITERS["parquet"](frame), ROLES, exclude=["id"], **OPTIONS)
    )

    frame.drop("a").write_parquet(paths[1])
    with pytest.raises(InvalidData, match="differ in 'a'"):
        read_parquet_files(paths, options, far_away)
