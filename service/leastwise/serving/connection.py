"""uvicorn's HTTP/1.1 connection, with limits on the time and memory that a client can take.

One rule sets every deadline: while the connection waits for its client, the client must make
progress within `_allowed_seconds`. Progress is a whole request head, a piece of a body, or reading
some of an answer. The bytes between two pieces of progress are limited too.
"""

import asyncio
import math
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, ClassVar

import httptools
import orjson
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
_HEAD_STEP_BYTES = 4096  # parsed at a time outside a body, which bounds the pipelined requests
_MAX_DISCARDED_BYTES = 4 * 1024 * 1024
_MAX_COPIED_BYTES = 16 * 1024
_CHECK_SECONDS = 1
_STALL_SECONDS_WHEN_STOPPING = 5  # within the 10 s that `docker stop` allows
_INTERIM = b"HTTP/1.1 1"  # such as 100 Continue, which the client is waiting for


class _Awaited(Enum):
    """The part of a request that the client sends next."""

    HEAD = auto()
    BODY = auto()
    REFUSED = auto()


_HEAD, _BODY, _REFUSED = _Awaited


class _Flow(FlowControl):
    """Flow control that reads no further while received bytes wait to be parsed."""

    unparsed: bytes | memoryview = b""

    def resume_reading(self) -> None:
        if not self.unparsed:
            super().resume_reading()


class _OneWrite:
    """The transport of one answer, which sends its headers along with the start of its body.

    Apart they take two system calls and two packets, and wake the client twice.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._is_started = transport, b"", False

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            if len(data) < _MAX_COPIED_BYTES:
                self._transport.write(head + data)
            else:
                self._transport.writelines((head, data))
        elif self._is_started or data.startswith(_INTERIM):
            self._transport.write(data)
        else:
            self._head, self._is_started = data, True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


def _closing_answer(status: HTTPStatus, detail: str) -> bytes:
    """Write an error in the API's form (RFC 9457), for a request that the app cannot answer."""
    problem = {"status": status, "title": status.phrase, "code": status.name.lower()}
    body = orjson.dumps(problem | {"detail": detail})
    headers = b"content-type: application/problem+json\r\nconnection: close\r\n"
    return b"%b%bcontent-length: %d\r\n\r\n%b" % (STATUS_LINE[status], headers, len(body), body)


class HttpConnection(HttpToolsProtocol):
    """One client's connection. It declines every `Upgrade`, and serves that request as it is."""

    stall_seconds: ClassVar[float] = 30
    flow: _Flow

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow, self._awaited = _Flow(transport), _HEAD
        self._is_stopping, self._unsent, self._allowed = False, 0, self.stall_seconds
        self._bytes_without_progress = self._seconds_without_progress = 0
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._is_stopping = True
        super().shutdown()

    def data_received(self, data: bytes) -> None:
        if self._awaited is not _REFUSED:
            self._parse(data)
            return
        self._bytes_without_progress += len(data)
        if self._bytes_without_progress > _MAX_DISCARDED_BYTES:
            self.transport.abort()

    def _parse(self, data: bytes | memoryview) -> None:
        """Feed the parser in steps. What follows a whole request waits for that one's answer."""
        while data and self._awaited is not _REFUSED:
            if self._owes_an_earlier_answer():
                self.flow.unparsed = data
                self.flow.pause_reading()
                return
            step = MAX_HEAD_BYTES - self._bytes_without_progress
            if not step:
                self._refuse(
                    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
                    f"A request's line and headers may have at most {MAX_HEAD_BYTES:,} bytes, and "
                    "so may its trailers. Send long options in a JSON body or as fields of a form.",
                )
                return
            if self._awaited is not _BODY and step > _HEAD_STEP_BYTES:
                step = _HEAD_STEP_BYTES
            piece = data if len(data) <= step else (data := memoryview(data))[:step]
            self._bytes_without_progress += len(piece)
            try:
                self.parser.feed_data(piece)
                data = data[step:]
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._refuse(HTTPStatus.BAD_REQUEST, "The request is not valid HTTP/1.1.")

    def _owes_an_earlier_answer(self) -> bool:
        """Tell whether a request before the one being read is still to be answered."""
        if self._awaited is _BODY:
            return bool(self.pipeline)
        return self.cycle is not None and not self.cycle.response_complete

    def _decline_upgrade(self) -> bytes:
        """Start a new parser, and return the last head without `Upgrade` for it to read again.

        httptools skips the body of a request with that header (uvicorn's issue 2722).
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":  # an upgrade with or without the header
            self._refuse(HTTPStatus.BAD_REQUEST, "The service is not a proxy.")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self._bytes_without_progress = 0
        fields = [b"%b:%b\r\n" % field for field in self.headers if field[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(fields))

    def _refuse(self, status: HTTPStatus, detail: str) -> None:
        """End the connection, with this error where it is the request's turn to be answered."""
        cycle, is_in_body = self.cycle, self._awaited is _BODY
        is_behind, self._awaited = self._owes_an_earlier_answer(), _REFUSED
        if is_behind:
            if is_in_body:
                self.pipeline.popleft()
                cycle.response_complete = True
            return
        if not (is_in_body and cycle.response_started):
            self.transport.write(_closing_answer(status, detail))
        if is_in_body:
            cycle.disconnected = cycle.response_complete = True
            cycle.message_event.set()
        self._end_output()

    def _end_output(self) -> None:
        """Stop writing but read on, or a reset could overtake the answer (RFC 9112, 9.6)."""
        self._seconds_without_progress = 0
        self.transport.write_eof()
        self.flow.resume_reading()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        self._awaited, self.headers = _BODY, []  # trailers must not join the request's headers
        self._bytes_without_progress = self._seconds_without_progress = 0
        if self.scope["method"] == "POST":  # its answer always has a body to write, unlike HEAD's
            self.cycle.transport = _OneWrite(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._bytes_without_progress = self._seconds_without_progress = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._awaited is _BODY:
            self._awaited, self._bytes_without_progress = _HEAD, 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """Go on to the next request. `_check_progress` stands in for uvicorn's keep-alive timer."""
        self._seconds_without_progress = 0
        if self.transport.is_closing():
            return
        if self.pipeline:
            super().on_response_complete()
        elif self._awaited is _REFUSED:
            self._end_output()
        if unparsed := self.flow.unparsed:
            self.flow.unparsed = b""
            self._parse(unparsed)
        if self.flow.read_paused:
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._seconds_without_progress = 0
        super().resume_writing()

    def _allowed_seconds(self) -> float:
        """Return how long the client may make no progress, given what it is to do next."""
        stall, cycle = self.stall_seconds, self.cycle
        if self._is_stopping:
            stall = min(stall, _STALL_SECONDS_WHEN_STOPPING)
        if self._unsent:
            return stall
        if self.pipeline or (self._awaited is not _BODY and self._owes_an_earlier_answer()):
            return math.inf
        if self._awaited is _HEAD and cycle and self.scope is cycle.scope:  # no byte of it yet
            return self.timeout_keep_alive
        if self._awaited is not _BODY or cycle.response_complete:
            return stall
        # An upload may pause for longer, since its sender may be making the rows as it goes.
        is_held_up = self.flow.read_paused or cycle.waiting_for_100_continue
        return math.inf if is_held_up else 2 * self.stall_seconds

    def _check_progress(self) -> None:
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_progress)
        unsent, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        allowed, self._allowed = self._allowed, self._allowed_seconds()
        if unsent != self._unsent or allowed != self._allowed:
            self._seconds_without_progress = 0
        elif self._seconds_without_progress < allowed:
            self._seconds_without_progress += _CHECK_SECONDS
        elif self._awaited is _BODY and not (self._unsent or self.cycle.response_started):
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"The upload stalled for {allowed:g} s.")
        else:
            self.transport.abort()
