"""uvicorn's HTTP connection, with two more deadlines and less work for each answer."""

import asyncio
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_CHECK_SECONDS = 1
_STALL_SECONDS_WHEN_STOPPING = 5  # within the 10 s that `docker stop` allows
_INTERIM = b"HTTP/1.1 1"  # such as 100 Continue, which the client is waiting for


class _Idle:
    """Stands in for the keep-alive timer, which uvicorn removes when a byte arrives."""

    def cancel(self) -> None:
        pass


_IDLE = cast("asyncio.TimerHandle", _Idle())


class _OneWrite:
    """The transport of one answer, which sends its headers along with the start of its body.

    Apart they take two system calls and two packets, and wake the client twice.
    """

    __slots__ = ("_head", "_is_started", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._is_started = transport, b"", False

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data) if data else (head,))
        elif self._is_started or data.startswith(_INTERIM):
            self._transport.write(data)
        else:
            self._head, self._is_started = data, True

    def close(self) -> None:
        if self._head:
            self.write(b"")
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """Drops a client that does not finish its request's headers, or stops reading its answer."""

    stall_seconds: ClassVar[float] = 30

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience, self._stalled_seconds = self.stall_seconds, 0
        self._advanced, self._unsent, self._idle_seconds = False, 0, 0
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._patience = min(self._patience, _STALL_SECONDS_WHEN_STOPPING)
        super().shutdown()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] == "POST":  # its answer always has a body to write, unlike HEAD's
            self.cycle.transport = _OneWrite(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._advanced = True  # also the rest of a refused upload, whose sender then reads why
        super().on_body(body)

    def on_response_complete(self) -> None:
        """uvicorn would start a keep-alive timer, at a tenth of a small prediction's cost."""
        self._advanced, self._idle_seconds = True, 0
        if self.pipeline or self.transport.is_closing():
            return super().on_response_complete()
        self.flow.resume_reading()
        self.timeout_keep_alive_task = _IDLE
        return None

    def resume_writing(self) -> None:
        self._advanced = True
        super().resume_writing()

    def _awaits_request(self) -> bool:
        """From its first byte on. Until then, a connection that has had an answer is idle."""
        is_free = self.cycle is None or self.cycle.response_complete
        return is_free and self.timeout_keep_alive_task is None

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        advanced = self._advanced or unsent != self._unsent
        self._advanced, self._unsent = False, unsent
        stalled = not advanced and (unsent > 0 or self._awaits_request())
        self._stalled_seconds = self._stalled_seconds + _CHECK_SECONDS if stalled else 0
        if self._stalled_seconds >= self._patience:
            self.transport.abort()
            return
        self._idle_seconds += _CHECK_SECONDS * (self.timeout_keep_alive_task is _IDLE)
        if self._idle_seconds > self.timeout_keep_alive:
            self.transport.close()  # once the answer is sent, so the checks go on
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check)
