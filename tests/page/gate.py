"""A proxy that can hold answers back, so that a test decides when and in which order they come."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

_PATIENCE = 60  # seconds


@dataclass
class Held:
    """The next request that matches `pattern`."""

    pattern: str
    _arrived: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)
    _done: threading.Event = field(default_factory=threading.Event)
    abandoned: bool = False  # did the browser hang up before the answer?

    def arrived(self):
        assert self._arrived.wait(_PATIENCE), f"no request for {self.pattern}"

    def release(self):
        self._released.set()
        assert self._done.wait(_PATIENCE)


class Gate(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Passage)
        self.upstream, self.url = port, f"http://127.0.0.1:{self.server_port}/"
        self.requests, self.holds = [], []
        self.prefers = None  # replaces the Prefer header of the requests that have one
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def hold(self, pattern):
        self.holds.append(held := Held(pattern))
        return held

    def sent(self, path):
        """The options of each request for `path`."""
        parts = [urlsplit(request.partition(" ")[2]) for request in self.requests]
        return [parse_qs(part.query) for part in parts if part.path == path]


class _Passage(BaseHTTPRequestHandler):
    def _pass_on(self):
        request = f"{self.command} {self.path}"
        self.server.requests.append(request)
        held = next((h for h in self.server.holds if re.search(h.pattern, request)), None)
        if held:
            self.server.holds.remove(held)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = HTTPConnection("127.0.0.1", self.server.upstream, timeout=_PATIENCE)
        headers = dict(self.headers)
        if "Prefer" in headers:
            headers["Prefer"] = self.server.prefers or headers["Prefer"]
        upstream.request(self.command, self.path, body, headers)
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        if held:
            held._arrived.set()
            held._released.wait(_PATIENCE)
            held.abandoned = self._has_hung_up()
        with suppress(ConnectionError):
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
        if held:
            held._done.set()

    do_GET = do_POST = do_DELETE = _pass_on

    def _has_hung_up(self):
        self.connection.settimeout(5)
        try:
            return not self.connection.recv(1)
        except OSError as error:
            return not isinstance(error, TimeoutError)
