"""A real service whose SQLite file is taken away, locked or out of room."""

import resource
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.driver import linear_data
from tests.servers import eventually

X, Y = linear_data()
LARGE = dict(zip("xy", linear_data(rows=2_000, width=8), strict=True), method="lwlr", k=5.0)


def listed(server):
    return [model["id"] for model in server.api.get("/v1/models").json()["models"]]


def back_up(store, copy):
    with closing(sqlite3.connect(store)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


@pytest.mark.parametrize(
    "mishap", ["removed", "folder removed", "renamed over", "copied over", "restored over"]
)
def test_nothing_is_acknowledged_into_a_file_that_is_gone(serve, tmp_path, mishap):
    store, backup = tmp_path / "data" / "models.db", tmp_path / "backup.db"
    server = serve(store=store)
    backed_up = server.api.fit(x=X, y=Y)
    back_up(store, backup)
    deleted, later = server.api.fit(x=X, y=-Y), server.api.fit(x=X, y=2 * Y)
    server.api.delete(f"/v1/models/{deleted['id']}")  # which empties the log into the file
    server.api.fit(x=X, y=3 * Y)
    {
        "removed": store.unlink,
        "folder removed": lambda: shutil.rmtree(store.parent),
        "renamed over": lambda: backup.replace(store),
        "copied over": lambda: shutil.copyfile(backup, store),
        "restored over": lambda: back_up(backup, store),
    }[mishap]()

    assert "removed or replaced" in server.api.refusal(x=X, y=Y, status=503)["detail"]
    assert server.api.get("/readyz").status_code == 503
    assert server.api.predict(later, x=X) == later["predictions"]
    server.kill()
    again = serve(store=store)
    assert listed(again) == ([backed_up["id"]] if "over" in mishap else [])
    again.api.fit(x=X, y=Y)


def test_a_file_that_is_moved_away_takes_all_its_models_along(serve, tmp_path):
    server = serve()
    model = server.api.fit(x=X, y=Y)
    (tmp_path / "models.db").rename(tmp_path / "moved.db")
    server.api.refusal(x=X, y=Y, status=503)
    server.kill()
    assert listed(serve(store=tmp_path / "moved.db")) == [model["id"]]


def test_reads_do_not_wait_for_another_process_to_finish_writing(serve, tmp_path):
    server, fits = serve(threads=2), 4
    model = server.api.fit(x=X, y=Y, method="ridge", alias="live")
    with ThreadPoolExecutor(fits) as threads:
        with closing(sqlite3.connect(tmp_path / "models.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            waiting = [threads.submit(server.api.fit, x=X, y=Y) for _ in range(fits)]
            eventually(lambda: f"leastwise_jobs {fits}.0" in server.api.get("/metrics").text)
            for path in ("/v1/models", "/v1/aliases", "/readyz", "/v1/models/live/path"):
                assert server.api.get(path, timeout=10).is_success
            assert model["id"] in server.command("models").stdout
            assert not any(fit.done() for fit in waiting)
        assert len({fit.result()["id"] for fit in waiting}) == fits


def fill(server):
    """Large models first, and then small ones into what is left."""
    kept = []
    for request in (LARGE, {"x": X, "y": Y}):
        while (answer := server.api.send_rows("/v1/models", **request)).is_success:
            kept.append(answer.json()["id"])
        assert answer.status_code == 507
    return kept


def assert_deletes_make_room(server, kept):
    for model_id in kept[:3]:
        assert server.api.delete(f"/v1/models/{model_id}").status_code == 204
    new = server.api.fit(x=X, y=Y)
    assert set(listed(server)) == {*kept[3:], new["id"]}


def test_deletes_make_room_under_a_limit_on_file_size(serve):
    server = serve()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    assert_deletes_make_room(server, fill(server))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_deletes_make_room_on_a_full_disk(serve, small_disk):
    server = serve(store=small_disk / "models.db")
    kept = fill(server)
    with (small_disk / "other").open("wb", buffering=0) as other:
        other.write(bytes(shutil.disk_usage(small_disk).free))
    assert_deletes_make_room(server, kept)
