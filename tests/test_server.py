"""A real process, with clients that stall, a parent that dies and a proxy in front."""

import re
import socket
import threading
from urllib.parse import urljoin

import httpx
import orjson
import psutil
import pytest
import uvicorn
from starlette.responses import Response

from leastwise.serving.connection import Connection
from tests.servers import Nginx, eventually, free_port

ROWS = {"x": [1, 2, 3], "y": [2, 4, 7]}


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def is_dropped(connection):
    try:
        while connection.recv(1 << 20):
            pass
    except ConnectionResetError:
        pass
    return True


def ask_for_a_large_answer(server):
    """Far more than the sockets' buffers hold. Only the answer's first byte is read."""
    model = server.api.fit(**ROWS)
    body, connection = orjson.dumps({"x": [1] * 2_000_000}), connect(server)
    connection.sendall(
        f"POST /v1/models/{model['id']}/predict HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )
    assert connection.recv(1) == b"H"
    return connection


def test_clients_that_stall_are_dropped_and_idle_ones_are_kept(serve):
    server = serve(stall_seconds=1)
    request = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with connect(server) as idle, connect(server) as silent, connect(server) as halfway:
        idle.sendall(request)
        halfway.sendall(request + request[:20])
        with ask_for_a_large_answer(server) as deaf:
            port, process = deaf.getsockname()[1], psutil.Process(server.process.pid)
            eventually(lambda: all(port not in c.raddr for c in process.net_connections()))
        halfway.sendall(b"a")
        assert is_dropped(silent)
        assert is_dropped(halfway)
        idle.recv(1 << 20)
        idle.sendall(request)
        assert idle.recv(15) == b"HTTP/1.1 200 OK"


def test_a_post_gets_its_100_continue_and_then_its_whole_answer(serve):
    body = orjson.dumps(ROWS)
    head = b"POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += b"Content-Length: %d\r\n" % len(body)
    with connect(serve()) as connection:
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body + head + b"Connection: close\r\n\r\n" + body)
        _, *answers = connection.makefile("rb").read().split(b"HTTP/1.1 201 Created")
    assert [orjson.loads(answer.partition(b"\r\n\r\n")[2])["n_rows"] for answer in answers] == [
        3,
        3,
    ]


def test_an_idle_connection_is_closed_after_the_keep_alive_time():
    port = free_port()
    options = {"http": Connection, "timeout_keep_alive": 1, "lifespan": "off", "log_config": None}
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


def test_a_client_that_stops_reading_does_not_hold_up_sigterm(serve):
    server = serve(stall_seconds=600)
    with ask_for_a_large_answer(server):
        server.process.terminate()
        assert server.process.wait(30) == 0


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
