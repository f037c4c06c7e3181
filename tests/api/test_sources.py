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
from leastwise.tables.formats.columnar.parquet import Slices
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
    monkeypatch.setattr(
        "leastwise.engine.resampling.splits.MOST_ROWS", 5_000
    )  # so that a pass is sent
    assert_allclose(there.fit(**curves)["predictions"], here.fit(**curves)["predictions"])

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
    reads, read = [], Slices.read
    monkeypatch.setattr(Slices, "read", lambda *args: reads.append(args[1].source) or read(*args))
    assert make_api(data_root=root, **settings).fit(source="sales")["n_rows"] == 6_000
    assert sorted(reads) == sorted((root / "sales").iterdir())


def test_workers_read_each_file_once(make_api, root, cluster):
    with Client(cluster) as client:
        client.run(count_reads)
        make_api(data_root=root, dask_url=cluster.scheduler_address).fit(source="sales")
        assert sum(client.run(lambda: len(Slices.reads)).values()) == 6


def count_reads():
    Slices.reads, read = [], Slices.read
    Slices.read = wraps(read)(lambda *args: Slices.reads.append(1) or read(*args))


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


def test_a_delta_table_with_a_history_is_refused(make_api, tmp_path, hive):
    (tmp_path / "t" / "_delta_log").mkdir()
    for version in range(2):
        (tmp_path / "t" / "_delta_log" / f"{version:020}.json").touch()
    assert "Delta" in make_api(data_root=tmp_path).refusal(source="t")["detail"]


def test_a_scheduler_that_is_down_is_503(make_api, root):
    api = make_api(data_root=root, dask_url=f"tcp://127.0.0.1:{free_port()}")
    for _ in range(2):
        assert "does not answer" in api.refusal(source="sales/*", status=503)["detail"]
