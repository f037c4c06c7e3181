"""Parquet files under the data root, read here or on a Dask cluster."""

import os
import signal
from functools import wraps

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from leastwise.core.cluster import Cluster
from leastwise.tables.formats.columnar.parquet import ParquetFile
from tests.driver import linear_data
from tests.servers import free_port


@pytest.fixture(scope="module")
def frame():
    x, y = linear_data(6_000)
    return pd.DataFrame(x, columns=list("abcd")).assign(
        kind=pd.cut(x[:, 0], 3, labels=list("pqr")), y=y
    )


@pytest.fixture(scope="module")
def root(tmp_path_factory, frame):
    folder = tmp_path_factory.mktemp("outside") / "root"
    (folder / "sales").mkdir(parents=True)
    for part in range(6):
        frame[1_000 * part :][:1_000].to_parquet(folder / "sales" / f"{part}.parquet", index=False)
    frame.to_parquet(folder.parent / "private.parquet")
    (folder / "link.parquet").symlink_to(folder.parent / "private.parquet")
    (folder / "door").symlink_to(folder.parent)
    return folder


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


def assert_same_model(found, wanted):
    assert (found["terms"], found["n_rows"]) == (wanted["terms"], wanted["n_rows"])
    assert_allclose(found["coefficients"], wanted["coefficients"], rtol=1e-10)
    assert found["metrics"] == pytest.approx(wanted["metrics"], rel=1e-10)


def test_without_a_root_it_is_off(api):
    assert "LEASTWISE_DATA_ROOT" in api.refusal(source="*.parquet")["detail"]


def test_a_source_equals_an_upload(make_api, root, frame):
    api = make_api(data_root=root)
    found = api.fit(source="sales/*.parquet", method="lasso")
    assert_same_model(found, api.fit(frame.to_parquet(), method="lasso"))
    assert "predictions" not in found


@pytest.mark.parametrize(
    "source",
    ["../private.parquet", "sales/../../*", "link.parquet", "door/*.parquet", "*/private.parquet",
     "{root}/../private.parquet", "{root}/sales/0.parquet", "file://{root}/sales/0.parquet",
     "", "\0"],
)  # fmt: skip
def test_nothing_outside_the_root_is_reached(make_api, root, source):
    problem = make_api(data_root=root).refusal(source=source.format(root=root))
    assert "under the data root" in problem["detail"]


def test_a_cluster_agrees_even_when_a_worker_dies(make_api, root, cluster, monkeypatch):
    here, there = (
        make_api(data_root=root),
        make_api(data_root=root, dask_url=cluster.scheduler_address),
    )
    for options in (
        {"covariance": "hc3"},
        {"method": "lasso"},
        {"method": "pcr", "groups": "kind"},
        {"absorb": "kind"},
    ):
        options["source"] = "sales/*.parquet"
        assert_same_model(there.fit(**options), here.fit(**options))

    for keys, part in (({"cluster": "kind"}, "inference"), ({"by": "kind"}, "metrics")):
        found, wanted = (own.fit(source="sales/*.parquet", **keys) for own in (there, here))
        assert found[part] == wanted[part]

    curves = {"method": "additive", "source": "sales/*.parquet", "predictions": True}
    monkeypatch.setattr("leastwise.engine.data.sample.MOST_ROWS", 5_000)  # so that a pass is sent
    for asked in (curves, curves | {"method": "blend"}):
        assert_allclose(there.fit(**asked)["predictions"], here.fit(**asked)["predictions"])

    with Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]
    run = Cluster.__call__

    def run_and_kill(self, jobs):
        for index, result in enumerate(run(self, jobs)):
            if victims and index == 1:
                os.kill(victims.pop(), signal.SIGKILL)
            yield result

    monkeypatch.setattr(Cluster, "__call__", run_and_kill)
    assert_same_model(there.fit(**options), here.fit(**options))
    assert not victims
    assert there.refusal(source="sales/*.parquet", target="kind")["columns"] == ["kind"]


@pytest.mark.parametrize("content", [b"", b"some text that is not Parquet"])
def test_markers_are_skipped_and_other_files_are_named(make_api, tmp_path, frame, content):
    frame.to_parquet(tmp_path / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    api = make_api(data_root=tmp_path)
    assert api.fit(source="*")["n_rows"] == len(frame)
    (tmp_path / "bad.parquet").write_bytes(content)
    assert "'bad.parquet'" in api.refusal(source="*")["detail"]


@pytest.mark.parametrize("settings", [{}, {"stream_above_bytes": 1000}], ids=["held", "spooled"])
def test_each_file_is_read_once(make_api, root, monkeypatch, settings):
    reads, read = [], ParquetFile.block
    monkeypatch.setattr(ParquetFile, "block", lambda *a: reads.append(a[0].source) or read(*a))
    assert make_api(data_root=root, **settings).fit(source="sales")["n_rows"] == 6_000
    assert sorted(reads) == sorted((root / "sales").iterdir())


def test_workers_read_each_file_once(make_api, root, cluster):
    with Client(cluster) as client:
        client.run(count_reads)
        make_api(data_root=root, dask_url=cluster.scheduler_address).fit(source="sales")
        assert sum(client.run(lambda: len(ParquetFile.reads)).values()) == 6


def count_reads():
    ParquetFile.reads, read = [], ParquetFile.block
    ParquetFile.block = wraps(read)(lambda *args: ParquetFile.reads.append(1) or read(*args))


@pytest.fixture
def hive(tmp_path, frame):
    rows = frame.assign(
        year=2020 + frame.index % 3, shop=np.array(["007", "7", "a/b c", None])[frame.index % 4]
    )
    pq.write_to_dataset(pa.table(rows), tmp_path / "t", ["year", "shop"])
    for litter in ("_temporary/0/year=2020/shop=7", "year=2020/.staging"):
        (tmp_path / "t" / litter).mkdir(parents=True)
        frame.to_parquet(tmp_path / "t" / litter / "0.parquet")
    return rows


@pytest.mark.parametrize("source", ["t", "t/", "t/*", "t/**", "t/**/*.parquet", "t/*/*/*.parquet"])
def test_the_folders_of_a_hive_table_are_columns(make_api, tmp_path, hive, source):
    api = make_api(data_root=tmp_path)
    found = api.fit(source=source, categorical=["shop"])
    assert found["terms"][-3:] == ["year", "shop=7", "shop=a/b c"]
    assert_same_model(found, api.fit(hive.to_parquet(), target="y", categorical=["shop"]))
    kept = api.use("evaluate", found, source=source, keep=["shop", "a"])["kept"]
    assert dict(zip(kept["a"], kept["shop"], strict=True))[hive.a[4]] == "007"


def test_the_one_partition_that_is_asked_for_is_no_feature(make_api, tmp_path, hive):
    model = make_api(data_root=tmp_path).fit(source="t/year=2021/shop=7/*")
    assert (model["n_rows"], model["features"]) == (500, [*"abcd", "kind"])


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("marker", ["year=2020_$folder$", "year=2020/shop=7_$folder$", "year=2099"])
def test_markers_of_folders_are_skipped(make_api, tmp_path, hive, marker):
    write(tmp_path / "t" / marker)
    assert make_api(data_root=tmp_path).fit(source="t", features=["a"])["n_rows"] == len(hive)


@pytest.mark.parametrize(
    ("kind", "marks"),
    [
        ("Delta", [f"_delta_log/{version:020}.json" for version in (0, 1)]),
        ("Delta", [f"_delta_log/{9:020}.json", f"_delta_log/{9:020}.checkpoint.parquet"]),
        ("Delta", [f"_delta_log/{9:020}.checkpoint.parquet", "_delta_log/_last_checkpoint"]),
        ("Iceberg", ["metadata/00001-7f.metadata.json"]),
        ("Iceberg", ["metadata/v2.gz.metadata.json"]),
        ("Hudi", [".hoodie/hoodie.properties"]),
        ("Paimon", ["snapshot/snapshot-1"]),
    ],
)
def test_a_table_with_versions_is_refused_from_any_side(make_api, tmp_path, hive, kind, marks):
    for mark in marks:
        write(tmp_path / "t" / mark, "{}")
    (tmp_path / "link").symlink_to(tmp_path / "t" / "year=2020")
    api, inside = make_api(data_root=tmp_path), make_api(data_root=tmp_path / "t" / "year=2021")
    for source in ("t", "t/year=2020/*/*.parquet", "**/*.parquet", "link"):
        assert kind in api.refusal(source=source)["detail"]
    assert kind in inside.refusal(source="shop=7")["detail"]


@pytest.mark.parametrize("place", ["t/delta_0000002_0000002_0000/0", "t/ducklake-01.parquet"])
def test_tables_that_are_known_by_their_names(make_api, tmp_path, place):
    write(tmp_path / place, "PAR1")
    assert "deleted rows" in make_api(data_root=tmp_path).refusal(source="t")["detail"]


def test_a_delta_table_that_was_written_once_is_read(make_api, tmp_path, frame):
    api, log = make_api(data_root=tmp_path), tmp_path / "t" / "_delta_log" / f"{0:020}.json"
    write(log, '{"commitInfo": {}}\n{"add": {"path": "a%20b.parquet", "deletionVector": null}}\n')
    frame.to_parquet(tmp_path / "t" / "a b.parquet")
    assert api.fit(source="t")["n_rows"] == len(frame)
    frame.to_parquet(tmp_path / "t" / "never committed.parquet")
    assert "Delta" in api.refusal(source="t")["detail"]
    write(log, log.read_text().replace("null", '{"cardinality": 1}'))
    assert "Delta" in api.refusal(source="t/a*")["detail"]


def test_a_scheduler_that_is_down_is_503(make_api, root):
    api = make_api(data_root=root, dask_url=f"tcp://127.0.0.1:{free_port()}")
    for _ in range(2):
        assert "does not answer" in api.refusal(source="sales/*", status=503)["detail"]
