"""Parquet files under the data root, read here or on a Dask cluster."""

import os
import signal

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from leastwise.cluster import Cluster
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
    ):
        options["source"] = "sales/*.parquet"
        assert_same_model(there.fit(**options), here.fit(**options))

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


def test_a_scheduler_that_is_down_is_503(make_api, root):
    api = make_api(data_root=root, dask_url=f"tcp://127.0.0.1:{free_port()}")
    for _ in range(2):
        assert "does not answer" in api.refusal(source="sales/*", status=503)["detail"]
