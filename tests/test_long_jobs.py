"""Long jobs in real processes: behind nginx, on replicas, and through a kill."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from leastwise import Client, ServiceError
from tests.api.test_jobs import ROWS, X, Y, ended, once, start
from tests.servers import Nginx, eventually

SLOW = [str(Path(__file__).with_name("slow_service.py"))]


def stored(api):
    return {model["id"] for model in api.get("/v1/models?limit=1000").json()["models"]}


def test_a_fit_outlasts_the_timeout_of_a_proxy_with_a_prefix(serve, tmp_path):
    server, seen = serve(program=SLOW), []
    with Nginx(tmp_path, f"{server.url}/", announce=True, timeout=2) as proxy:
        url, slow = f"{proxy.url}v1/models", ROWS | {"target": "4 seconds"}
        assert httpx.post(url, json=slow, trust_env=False).status_code == 504
        eventually(lambda: '"route":"/v1/models","status":499' in server.log)
        with Client(proxy.url, on_stage=lambda *now: seen.append(now)) as client:
            client.fit(X, Y)
            assert len(stored(server.api)) == 1
            model = client.fit(X, Y, target="4 seconds")
        answer = httpx.post(url, json=ROWS, headers={"Prefer": "respond-async"}, trust_env=False)
        assert answer.headers["location"] == f"/tools/fit/v1/jobs/{answer.json()['id']}"
    assert model.id in stored(server.api)
    shares = [share for _, share in seen]
    assert (shares, shares[-1]) == (sorted(shares), 1)
    assert len({share for stage, share in seen if stage == "Sleeping"}) > 2
    assert '"status":422' not in server.log


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_replicas_share_jobs_and_a_kill_leaves_none_running(serve, request, tmp_path, kind):
    store = request.getfixturevalue("redis_server").url if kind == "redis" else tmp_path / "m.db"
    doomed, other = (serve(program=SLOW, store=store, threads=4) for _ in range(2))
    url = start(doomed.api, target="600 seconds", key="k")
    assert start(other.api, target="600 seconds", key="k") == url
    once(other.api, url, "running")
    assert other.api.delete(url).json()["status"] == "cancelled"
    eventually(lambda: "leastwise_jobs 0.0" in doomed.api.get("/metrics").text)

    long = start(doomed.api, target="600 seconds", key="k")
    urls = [start(doomed.api, target=f"{n % 4 / 10} seconds") for n in range(30)]
    acknowledged = ended(other.api, urls[5])["result"]["id"]
    doomed.kill()
    jobs = [ended(other.api, url) for url in [long, *urls]]
    assert jobs[0]["error"]["code"] == "job_interrupted"
    made = {job["result"]["id"] for job in jobs if job["status"] == "succeeded"}
    assert acknowledged in made == stored(other.api)
    assert start(other.api, target="600 seconds", key="k") != long


def test_a_stop_finishes_the_running_jobs_and_fails_the_queued(serve):
    server = serve(program=SLOW, threads=2)
    urls = [start(server.api, target="3 seconds") for _ in range(2)]
    once(server.api, urls[0], "running")
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(60) == 0
    api = serve().api
    assert [api.get(url).json()["status"] for url in urls] == ["succeeded", "failed"]


def test_the_client_and_the_command_line_cancel_what_they_give_up(serve, tmp_path):
    server = serve(program=SLOW)

    def is_idle():
        return "leastwise_jobs 0.0" in server.api.get("/metrics").text

    with Client(server.url) as client, pytest.raises(ServiceError, match="singular_matrix"):
        client.fit(X[:, [0, 0]], Y, target="1.5 seconds")
    with pytest.raises(httpx.ReadTimeout):  # before it was given the job's id
        server.api.post(
            "/v1/models",
            json=ROWS | {"target": "600 seconds"},
            headers={"Prefer": "respond-async, wait=500"},
            timeout=0.5,
        )
    eventually(is_idle)

    (tmp_path / "a.csv").write_text("x,600 seconds\n1,2\n2,4\n3,7\n")
    line = ["fit", tmp_path / "a.csv", "--target", "600 seconds", "--url", server.url]
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "leastwise", *line], stderr=terminal) as command:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while b"% Sleeping" not in shown:
                shown += os.read(screen, 1024)
        command.send_signal(signal.SIGINT)
    os.close(screen)
    assert b"-----] " in shown
    eventually(is_idle)
    assert stored(server.api) == set()
