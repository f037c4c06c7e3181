"""A real server's connections, with clients that ask to upgrade, send too much or stall."""

import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import parse_headers
from pathlib import Path

import orjson
import psutil
import pytest

from leastwise.serving.connection import MAX_HEAD_BYTES
from tests.driver import as_csv, linear_data
from tests.servers import Server, eventually

ROWS = b'{"x": [1, 2, 3], "y": [2, 4, 7]}'
PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
KEYLESS = b"POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
KEY = b"Authorization: Bearer key\r\n"
POST = KEYLESS + KEY
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
LENGTH, CHUNKED = b"Content-Length: %d\r\n\r\n" % len(ROWS), b"Transfer-Encoding: chunked\r\n\r\n"
CHUNK = b"%x\r\n%b\r\n" % (len(ROWS), ROWS)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), api_key="key", stall_seconds=2) as running:
        yield running
        assert "Traceback" not in running.log


class Client:
    def __init__(self, server, sent=b""):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.send, self._answers = self.socket.sendall, self.socket.makefile("rb")
        self.send(sent)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._answers.close()
        self.socket.close()

    def status(self):
        """The next answer's status, or None where the server has ended the connection."""
        with suppress(ConnectionResetError):
            if line := self._answers.readline():
                length = int(parse_headers(self._answers).get("content-length", 0))
                self.body = self._answers.read(length)
                return int(line.split()[1])
        return None

    def statuses(self):
        return list(iter(self.status, None))


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_bytes(as_csv(*linear_data(rows=3_000)))
    return path


def test_the_default_client_of_java_can_post(serve, table):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK on the PATH")
    source, url = Path(__file__).with_name("JavaClient.java"), f"{serve().url}/v1/models"
    answers = subprocess.check_output(["java", source, url, table], timeout=120).splitlines()
    assert [orjson.loads(answer)["n_rows"] for answer in answers] == [3_000] * 3


def test_the_java_example_scores_a_file(serve):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK on the PATH")
    server, root = serve(), Path(__file__).parents[1]
    line = ["java", "examples/Predict.java", server.url]
    header, *rows = subprocess.check_output(line, cwd=root, timeout=120).splitlines()
    model = server.api.fit(
        (root / "examples/houses.csv").read_bytes(), target="price", method="ridge"
    )
    expected = server.api.predict(model, (root / "examples/new-houses.csv").read_bytes())
    column = header.split(b",").index(b"prediction")
    assert [float(row.split(b",")[column]) for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize("framing", ["Expect:", "Transfer-Encoding: chunked"])
def test_curl_asking_for_http2_posts_twice_on_one_connection(server, table, framing):
    if not shutil.which("curl"):
        pytest.skip("needs curl on the PATH")
    line = ["curl", "-sS", "--noproxy", "*", "--http2", "--oauth2-bearer", "key", "-H", framing]
    line += ["-F", f"file=@{table}", "-w", "\n%{num_connects}\n", *[f"{server.url}/v1/models"] * 2]
    first, connects, second, reconnects = map(
        orjson.loads, subprocess.check_output(line, timeout=120).splitlines()
    )
    assert (first["n_rows"], second["n_rows"], connects, reconnects) == (3_000, 3_000, 1, 0)


@pytest.mark.parametrize("piece_bytes", [1, 50, 10_000])
def test_an_upgrade_is_declined_however_the_bytes_arrive(server, piece_bytes):
    requests = [
        POST + UPGRADE + LENGTH + ROWS,
        PROBE[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
        POST + UPGRADE + CHUNKED + CHUNK + b"0\r\n\r\n",
        POST + UPGRADE + b"Connection: close\r\n" + LENGTH + ROWS,
    ]
    sent = b"".join(requests)
    with Client(server) as client:
        for start in range(0, len(sent), piece_bytes):
            client.send(sent[start : start + piece_bytes])
        assert client.statuses() == [201, 200, 201, 201]


def test_a_post_gets_its_100_continue_and_then_its_whole_answer(server):
    with Client(server, POST + b"Expect: 100-continue\r\n" + LENGTH) as client:
        assert client.status() == 100
        client.send(ROWS)
        assert (client.status(), orjson.loads(client.body)["n_rows"]) == (201, 3)


@pytest.mark.parametrize(("excess", "status"), [(0, 200), (1, 431)])
def test_the_limit_on_a_head_is_exact(server, excess, status):
    start = PROBE[:-2] + b"Cookie: "
    with Client(server, start.ljust(MAX_HEAD_BYTES + excess - 4, b"a") + b"\r\n\r\n") as client:
        assert client.status() == status


@pytest.mark.parametrize(
    ("start", "filler", "statuses"),
    [
        (b"GET /", b"a", [431]),
        (PROBE[:-2], b"a: b\r\n", [431]),
        (PROBE[:-2] + UPGRADE + b"a: ", b"b", [431]),
        (b"", b"\r\n", [431]),
        (POST + CHUNKED + b"1;", b"a", [431]),
        (POST + CHUNKED + CHUNK + b"0\r\n", b"a: b\r\n", [431]),
        (POST + LENGTH + ROWS + PROBE + b"GET /", b"a", [201, 200, 431]),
    ],
    ids=["line", "headers", "value", "blank lines", "extension", "trailers", "pipelined"],
)
def test_a_head_without_an_end_is_refused(server, start, filler, statuses):
    with Client(server, start + filler * (1_000_000 // len(filler))) as client:
        assert client.statuses() == statuses
        assert "65,536 bytes" in orjson.loads(client.body)["detail"]


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"nonsense\r\n\r\n", [400]),
        (b"CONNECT localhost:80 HTTP/1.1\r\n\r\n", [400]),
        (POST + CHUNKED + b"nonsense\r\n", [400]),
        (POST + LENGTH + ROWS + b"nonsense\r\n\r\n", [201]),
        (POST + LENGTH + ROWS + PROBE + POST + CHUNKED + b"nonsense\r\n", [201, 200]),
    ],
)
def test_a_malformed_request_ends_the_connection_after_the_earlier_answers(server, sent, statuses):
    with Client(server, sent) as client:
        assert client.statuses() == statuses


def test_a_trailer_is_not_a_header(server):
    with Client(server, KEYLESS + CHUNKED + CHUNK + b"0\r\n" + KEY + b"\r\n") as client:
        assert client.status() == 401


def test_pipelined_requests_wait_in_the_socket(server):
    count, before = 20_000, psutil.Process(server.process.pid).memory_info().rss
    with Client(server) as client, ThreadPoolExecutor(1) as sender:
        sender.submit(client.send, b"GET /v1 HTTP/1.1\r\n\r\n" * count)
        assert [client.status() for _ in range(count)] == [401] * count
        assert psutil.Process(server.process.pid).memory_info().rss < before + 15e6


def test_clients_that_stall_are_dropped_and_others_are_kept(server):
    stalled = {
        b"": [],
        PROBE[:20]: [],
        PROBE + PROBE[:20]: [200],
        KEYLESS + LENGTH: [401],
        KEYLESS + UPGRADE + CHUNKED + CHUNK: [401],
        POST + LENGTH + ROWS[:5]: [408],
        PROBE + POST + LENGTH: [200, 408],
    }
    with ExitStack() as stack:
        idle, refused, slow, *others = (
            stack.enter_context(Client(server, sent))
            for sent in (PROBE, KEYLESS + LENGTH, POST + LENGTH, *stalled)
        )
        assert (idle.status(), refused.status()) == (200, 401)
        refused.send(ROWS)
        for byte in ROWS:
            slow.send(bytes([byte]))
            time.sleep(0.2)
        assert [client.statuses() for client in others] == list(stalled.values())
        idle.send(PROBE)
        refused.send(PROBE)
        assert (idle.status(), refused.status(), slow.status()) == (200, 200, 201)


def test_headers_that_trickle_in_are_dropped(server):
    def trickle(client):
        for _ in range(300):
            client.send(b"a")
            time.sleep(0.1)

    with Client(server, PROBE[:-2] + b"a: ") as client, pytest.raises(ConnectionError):
        trickle(client)


def ask_for_a_large_answer(server):
    """Far more than the sockets' buffers hold. Only the answer's first byte is read."""
    model = server.api.post(
        "/v1/models", json=orjson.loads(ROWS), headers={"Authorization": "Bearer key"}
    )
    head = POST.replace(b"/v1/models", f"{model.headers['location']}/predict".encode())
    body = orjson.dumps({"x": [1] * 2_000_000})
    client = Client(server, head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
    assert client.socket.recv(1) == b"H"
    return client


def test_a_client_that_stops_reading_is_dropped(server):
    with ask_for_a_large_answer(server) as deaf:
        port, process = deaf.socket.getsockname()[1], psutil.Process(server.process.pid)
        eventually(lambda: all(port not in found.raddr for found in process.net_connections()))


def test_a_client_that_stops_reading_does_not_hold_up_sigterm(serve):
    server = serve(stall_seconds=600)
    with ask_for_a_large_answer(server):
        server.process.terminate()
        assert server.process.wait(30) == 0
