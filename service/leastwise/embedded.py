"""The service inside the caller's own process, behind an httpx transport."""

import asyncio
import threading
from collections.abc import AsyncIterator

import httpx

from leastwise.api import create_app
from leastwise.settings import Settings


class EmbeddedTransport(httpx.BaseTransport):
    """httpx's own ASGI transport is asynchronous, so it runs on a loop in a thread."""

    def __init__(self, settings: Settings) -> None:
        self.app = create_app(settings)
        self._asgi = httpx.ASGITransport(self.app)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        running = asyncio.run_coroutine_threadsafe(self._send(request), self._loop)
        try:
            return running.result()
        finally:
            running.cancel()  # after Ctrl-C, this stops the work

    async def _send(self, request: httpx.Request) -> httpx.Response:
        async def chunks() -> AsyncIterator[bytes]:
            assert isinstance(request.stream, httpx.SyncByteStream)
            for chunk in request.stream:
                yield chunk

        sent = httpx.Request(request.method, request.url, content=chunks())
        sent.headers = request.headers
        answer = await self._asgi.handle_async_request(sent)
        content = httpx.ByteStream(await answer.aread())
        return httpx.Response(answer.status_code, headers=answer.headers, stream=content)

    def close(self) -> None:
        self.app.service.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
