"""A bounded pool and queue for work that must stay off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from prometheus_client import Gauge
from starlette.requests import Request

from leastwise.core.errors import Busy
from leastwise.core.work import Work, checkpoint

R = TypeVar("R")

_UNWATCHED_SECONDS = 0.02  # a shorter job is not worth a task to see whether its client has left


class Pool:
    def __init__(self, threads: int, queue: int, gauge: Gauge) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="leastwise-work")
        self._places, self._taken, self._gauge = threads + queue, 0, gauge

    def require_room(self) -> None:
        if self._taken >= self._places:
            raise Busy("The service has all the work it can queue. Try again shortly.")

    async def run(self, work: Work, request: Request, job: Callable[[], R]) -> R:
        """The job stops at its next checkpoint once the deadline passes or the client leaves."""

        loop = asyncio.get_running_loop()
        ended = asyncio.Event()
        watchers: list[asyncio.Task[None]] = []

        def start() -> R:
            checkpoint()
            return job()

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            work.abandoned = True

        self.require_room()
        self._taken += 1
        self._gauge.inc()
        work.start_clock()
        timer = loop.call_later(
            _UNWATCHED_SECONDS, lambda: watchers.append(loop.create_task(watch()))
        )
        running = self._executor.submit(copy_context().run, start)
        running.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
            return running.result()
        except asyncio.CancelledError:
            work.abandoned = True
            await ended.wait()  # it still holds its memory
            raise
        finally:
            # An error's traceback leads back here, and the cycle would keep the job's arrays.
            del running
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()
            self._taken -= 1
            self._gauge.dec()

    def close(self) -> None:
        self._executor.shutdown()
