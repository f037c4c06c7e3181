"""A real process, with an idle client, a parent that dies and a proxy in front."""

import re
import socket
import threading
from urllib.parse import urljoin

import httpx
import psutil
import pytest
import uvicorn
from starlette.responses import Response

from leastwise.serving.connection import HttpConnection
from tests.servers import Nginx, eventually, free_port

ROWS = {"x": [1, 2, 3], "y": [2, 4, 7]}


def test_an_idle_connection_is_closed_after_the_keep_alive_time():
    port = free_port()
    options = {
        "http": HttpConnection,
        "timeout_keep_alive": 1,
        "lifespan": "off",
        "log_config": None,
    }
    server = uvicorn.Server(uvicorn.Config(Response(b"done"), port=port, **options))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
            connection.sendall(2 * b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.makefile("rb").read().count(b"done") == 2
    finally:
        server.should_exit = True
        thread.join()


def test_workers_end_with_their_parent(serve):
    server = serve("--workers", "2")
    workers = psutil.Process(server.process.pid).children()
    assert len(workers) >= 2
    server.process.kill()
    server.process.wait()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        eventually(lambda: all(map(has_ended, workers)))
    finally:
        for worker in workers:
            if not has_ended(worker):
                worker.kill()


@pytest.mark.parametrize("way", ["header", "setting", "setting, and the prefix is not stripped"])
def test_links_work_behind_a_proxy_with_a_path_prefix(serve, tmp_path, way):
    server = serve(*["--root-path", "/tools/fit"] * (way != "header"))
    upstream = server.url + "/" * ("stripped" not in way)
    with (
        Nginx(tmp_path, upstream, announce=way == "header") as proxy,
        httpx.Client(base_url=proxy.url, trust_env=False) as client,
    ):
        base = proxy.url
        created = client.post("v1/models", json=ROWS)
        location = urljoin(base, created.headers["location"])
        assert client.get(location).json()["id"] == created.json()["id"]
        assert client.post(f"{location}/predict", json={"x": [1]}).is_success
        assert client.get("openapi.json").json()["servers"] == [{"url": "/tools/fit"}]
        assert "error" in client.get("v2/nothing").json()
        for page in (base, f"{base}docs"):
            links = re.findall(r'(?:src|href)="([^"#]+)"', client.get(page).text)
            assert links
            assert all(client.get(urljoin(page, link)).is_success for link in links)
