"""The service inside the caller's own process, behind an httpx transport."""

import asyncio
import threading
from collections.abc import Iterator

import httpx
from starlette.types import ASGIApp, Message

from leastwise.api.app import create_app
from leastwise.core.settings import Settings


class _Exchange(httpx.SyncByteStream):
    """One request and its answer. httpx's own ASGI transport holds a whole answer in memory."""

    def __init__(
        self, app: ASGIApp, request: httpx.Request, loop: asyncio.AbstractEventLoop
    ) -> None:
        assert isinstance(request.stream, httpx.SyncByteStream)
        self._loop, self._upload, self._uploaded = loop, iter(request.stream), False
        self._answer = asyncio.Queue[Message | Exception](maxsize=2)
        self._running = asyncio.run_coroutine_threadsafe(self._run(app, request), loop)

    async def _run(self, app: ASGIApp, request: httpx.Request) -> None:
        url = request.url
        scope = {
            "type": "http",
            "http_version": "1.1",
            "method": request.method,
            "scheme": url.scheme,
            "server": (url.host, url.port),
            "path": url.path,
            "query_string": url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
        }
        try:
            await app(scope, self._receive, self._answer.put)
            ending: Exception = httpx.RemoteProtocolError("the answer was cut short")
        except Exception as error:
            ending = error
        await self._answer.put(ending)

    async def _receive(self) -> Message:
        if self._uploaded:
            await asyncio.Event().wait()  # a client that leaves cancels the exchange instead
        chunk = next(self._upload, None)
        self._uploaded = chunk is None
        return {"type": "http.request", "body": chunk or b"", "more_body": not self._uploaded}

    def _next(self) -> Message | Exception:
        waiting = asyncio.run_coroutine_threadsafe(self._answer.get(), self._loop)
        try:
            return waiting.result()
        finally:
            waiting.cancel()

    def next_message(self) -> Message:
        if isinstance(message := self._next(), Exception):
            raise message
        return message

    def __iter__(self) -> Iterator[bytes]:
        more = True
        while more:
            message = self.next_message()
            more = message.get("more_body", False)
            yield bytes(message.get("body", b""))
        self._next()  # the request has now given back all that it held

    def close(self) -> None:
        self._running.cancel()  # after Ctrl-C, this stops the work


class EmbeddedTransport(httpx.BaseTransport):
    """A transport to an app of its own, which runs on an event loop in a thread."""

    def __init__(self, settings: Settings) -> None:
        self.app = create_app(settings)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        exchange = _Exchange(self.app, request, self._loop)
        try:
            start = exchange.next_message()
        except BaseException:
            exchange.close()
            raise
        return httpx.Response(start["status"], headers=start["headers"], stream=exchange)

    def close(self) -> None:
        ending = self.app.service.end_jobs(at_once=True)
        asyncio.run_coroutine_threadsafe(ending, self._loop).result()
        self.app.service.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
