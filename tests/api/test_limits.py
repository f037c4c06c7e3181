"""Past a limit comes a quick refusal, and the service carries on."""

import io
import socket
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pandas as pd
import polars as pl
import psutil
import pytest

from leastwise.core.work import checkpoint, remove_stale_scratch
from tests.driver import as_csv, linear_data
from tests.servers import eventually
from tests.tables.helpers import WRITERS

X, Y = linear_data()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_its_limit_is_413(make_api, chunked):
    api = make_api(max_json_bytes=1_000, max_file_bytes=2_000)
    for kind, advice in (("application/json", "CSV or Parquet"), ("text/csv", "MAX_FILE_BYTES")):
        content = iter([b" " * 900] * 3) if chunked else b" " * 2_700
        answer = api.post("/v1/models", content=content, headers={"Content-Type": kind})
        assert answer.status_code == 413
        assert advice in answer.json()["detail"]


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ({"max_terms": 10}, {"degree": 3}),
        ({"max_candidates": 3}, {"method": "ridge", "lambda": [1, 2, 3, 4]}),
        ({"max_path_cells": 100}, {"method": "stagewise", "iterations": 100}),
        ({"max_operations": 1e5}, {"method": "lasso"}),
        ({"work_memory_bytes": 20_000}, {}),
        ({"max_seconds": 1e-9}, {}),
    ],
)
def test_each_limit_names_its_setting(make_api, limit, options):
    api = make_api(**limit)
    problem = api.refusal(x=X, y=Y, **options)
    assert problem["code"] == "limit_exceeded"
    assert f"LEASTWISE_{next(iter(limit)).upper()}" in problem["detail"]
    assert api.get("/v1/models").json()["models"] == []


def test_a_full_registry_is_507_and_drops_nothing(make_api):
    api = make_api(registry_bytes=100_000)
    answers = [api.send_rows("/v1/models", x=X, y=Y) for _ in range(8)]
    kept = [answer.json() for answer in answers if answer.status_code == 201]
    assert answers[-1].status_code == 507
    assert all(api.predict(model, x=X) == model["predictions"] for model in kept)
    api.delete(f"/v1/models/{kept[0]['id']}")
    assert api.fit(x=X, y=Y)["n_rows"] == 60


def test_past_the_queue_it_is_503_while_small_predictions_go_on(make_api, monkeypatch):
    api = make_api(threads=1, queue=1)
    model, release = api.fit(x=X, y=Y), threading.Event()
    monkeypatch.setattr("leastwise.api.pool.checkpoint", lambda: (release.wait(30), checkpoint()))
    with ThreadPoolExecutor(2) as threads:
        waiting = [threads.submit(api.fit, x=X, y=Y) for _ in range(2)]
        eventually(lambda: "leastwise_jobs 2.0" in api.get("/metrics").text)
        refused = api.send_rows("/v1/models", x=X, y=Y)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert api.predict(model, x=X) == model["predictions"]
        release.set()
    assert all(future.result()["n_rows"] == 60 for future in waiting)


def oversized():
    rng = np.random.default_rng(0)
    levels = pd.DataFrame({"shop": rng.integers(20_000, size=600_000), "y": rng.random(600_000)})
    yield levels.to_csv(index=False).encode(), {"categorical": "shop"}
    wide = as_csv(*linear_data(20, 2_000))
    yield wide, {"interactions": True}
    yield wide, {"method": "stagewise", "iterations": 1_000_000}
    yield wide, {"method": "subset", "search": "best"}
    yield as_csv(*linear_data(300_000, 12)), {"method": "lwlr", "k": 50}
    yield b"," * 20_000_000 + b"\n1\n", {}
    with zipfile.ZipFile(workbook := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z:
        z.writestr("xl/workbook.xml", "<workbook/>")
        with z.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.writelines([b" " * 2**20] * 400)
    yield workbook.getvalue(), {}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_oversized_inputs_are_refused_under_a_cap_on_memory_and_time(serve):
    server = serve()
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_CPU, (60, 60))
    for file, options in oversized():
        assert server.api.send_rows("/v1/models", file, **options).status_code in (413, 422)
    assert server.peak_bytes() < 700e6
    assert server.api.fit(x=X, y=Y)["n_rows"] == 60


def long_request():
    x, y = linear_data(3_000, 30)
    body = orjson.dumps({"x": x.tolist(), "y": y.tolist(), "method": "lwlr", "resamples": 150})
    head = (
        "POST /v1/bias-variance HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    )
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def jobs(server):
    return float(server.api.get("/metrics").text.partition("\nleastwise_jobs ")[2].split()[0])


def test_work_stops_when_its_client_leaves(serve):
    server = serve(max_operations=1e15)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(long_request())
        eventually(lambda: jobs(server) == 1)
    eventually(lambda: jobs(server) == 0)
    assert 'route="/v1/bias-variance",status="499"' in server.api.get("/metrics").text


def test_sigterm_lets_a_request_finish(serve):
    server = serve()
    x, y = linear_data(6_000, 12)
    with ThreadPoolExecutor(1) as thread:
        fitting = thread.submit(server.api.fit, method="lwlr", x=x, y=y)
        eventually(lambda: jobs(server) == 1)
        server.process.terminate()
        model = fitting.result()
    assert server.process.wait(30) == 0
    assert serve().api.read(model)["metrics"] == model["metrics"]


def test_spool_files_go_away_on_success_failure_and_disconnect(serve):
    server = serve(stream_above_bytes=10_000)
    file = as_csv(*linear_data(40_000))
    assert server.api.fit(file, predictions=False)["n_rows"] == 40_000
    server.api.refusal("/v1/models", file + b"1,2,oops,4,5\n")
    assert not any(server.scratch.iterdir())
    head = "POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: {2 * len(file)}\r\n\r\n".encode() + file * 2)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: {9 * len(file)}\r\n\r\n".encode() + file * 8)
        eventually(lambda: any(server.scratch.iterdir()))
    eventually(lambda: not any(server.scratch.iterdir()))


def test_a_large_upload_arrives_whole_in_a_form_too(api):
    file = b"a,y\n" + b"1.000000000000000,2.000000000000000\n3,5\n" * 900_000
    for model in (
        api.fit(file, predictions=False),
        api.post("/v1/models?predictions=false", files={"file": file}).json(),
    ):
        assert (model["n_rows"], model["coefficients"]) == (1_800_000, pytest.approx([1.5]))


@pytest.mark.parametrize("kind", ["csv", "parquet", "arrow zstd", "json lines"])
def test_a_file_is_streamed_whenever_the_budget_calls_for_it(make_api, monkeypatch, kind):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 50_000)
    api = make_api(work_memory_bytes=4_000_000)
    for rows in (3_000, 20_000, 100_000):
        frame = pl.DataFrame(
            {"a": np.arange(rows) % 7, "b": np.arange(rows) % 5, "c": np.arange(rows) % 2}
        )
        file = WRITERS[kind](frame.with_columns(y=2 * pl.col("a")))
        assert api.fit(file, predictions=False)["coefficients"] == pytest.approx(
            [2, 0, 0], abs=1e-9
        )


def test_terms_that_memory_cannot_hold_are_streamed(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 200_000)
    levels = np.arange(30_000) % 60
    data = {"g": [f"g{level:02}" for level in levels], "y": levels}
    model = make_api(work_memory_bytes=12_000_000).fit(data=data, target="y")
    assert model["coefficients"] == pytest.approx(range(1, 60))


def test_a_local_fit_says_when_its_rows_do_not_fit(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 50_000)
    api = make_api(stream_above_bytes=10_000, work_memory_bytes=4_000_000)
    file = as_csv(*linear_data(50_000))
    assert api.fit(file, method="ridge", predictions=False)["n_rows"] == 50_000
    assert "local regression" in api.refusal("/v1/models", file, method="lwlr")["detail"]


def test_an_upload_left_by_a_crash_is_removed_at_the_next_start(serve, monkeypatch):
    server = serve(stream_above_bytes=10_000)
    head = "POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: 9000000\r\n\r\n".encode() + b"1,2\n" * 50_000)
        eventually(lambda: any(server.scratch.iterdir()))
        monkeypatch.setattr("tempfile.tempdir", str(server.scratch))
        remove_stale_scratch()
        assert any(server.scratch.iterdir())
        server.kill()
    remove_stale_scratch()
    assert not any(server.scratch.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of another process's files")
def test_no_room_to_spool_is_507(serve):
    server = serve(store="memory", stream_above_bytes=10_000)
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (400_000, 400_000))
    for rows in (40_000, 200_000):  # the first fits as text, but not as numbers
        server.api.refusal("/v1/models", b"1,2\n3,5\n" * rows, status=507)
    assert not any(server.scratch.iterdir())
