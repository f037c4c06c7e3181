"""A bounded pool and queue for work that must stay off the event loop."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from queue import SimpleQueue
from typing import TypeVar

from prometheus_client import Gauge
from starlette.requests import ClientDisconnect, Request

from leastwise.core.errors import Busy
from leastwise.core.work import Stopped, Work, checkpoint

R = TypeVar("R")
_Queue = SimpleQueue[Callable[[], None] | None]

_SHORT_SECONDS = 0.01
_LONGEST_RUN_SECONDS = 0.05  # for which the end of a job is kept from its caller while others wait
_UNWATCHED_SECONDS = 0.1  # a shorter job is not worth a task to see whether its client has left


async def client_left(request: Request) -> None:
    """Return when the client has gone. Call it once the body is read."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


class _Worker(threading.Thread):
    """A thread that takes jobs from a queue until it is relieved, or takes None."""

    def __init__(self, queue: _Queue) -> None:
        super().__init__(name="leastwise-work", daemon=True)
        self._queue, self.busy_since, self.is_relieved = queue, math.inf, False
        self.start()

    def run(self) -> None:
        while not self.is_relieved and (job := self._queue.get()):
            self.busy_since = time.monotonic()
            job()
            self.busy_since = math.inf
            del job  # it holds its request's body


class Pool:
    """Runs short jobs in turn on one thread, and long ones side by side.

    A short job is mostly Python, so threads would only fight for the GIL. When a job proves long,
    it keeps its thread and a new thread takes over the queue. For the same reason, the event loop
    is woken once for a run of short jobs, whose models then share one commit. Only the event loop
    calls a pool.
    """

    def __init__(self, threads: int, queue: int, gauge: Gauge) -> None:
        self.taken = 0
        self._max_threads, self._places, self._gauge = threads, threads + queue, gauge
        self._queue = _Queue()
        self._workers: list[_Worker] = []  # the last one serves the queue
        self._ended = deque[tuple[float, asyncio.Event]]()  # jobs whose callers are yet to be told
        self._timer: asyncio.TimerHandle | None = None

    def require_room(self) -> None:
        if self.taken >= self._places:
            raise Busy("The service has all the work it can queue. Try again shortly.")

    def __enter__(self) -> None:
        """Take one of the places, for a job that waits or runs."""
        self.require_room()
        self.taken += 1
        self._gauge.inc()

    def __exit__(self, *_: object) -> None:
        self.taken -= 1
        self._gauge.dec()

    async def call(self, job: Callable[[], R], on_cancel: Callable[[], None] = lambda: None) -> R:
        """Run a job that has its place. Even a cancelled call waits for the job to end."""
        loop, ended, context = asyncio.get_running_loop(), asyncio.Event(), copy_context()
        # Taken out of its list, an error forms no cycle that would keep the job's arrays.
        results: list[R] = []
        errors: list[BaseException] = []

        def attempt() -> None:
            try:
                results.append(context.run(job))
            except BaseException as error:
                errors.append(error)
            self._ended.append((time.monotonic(), ended))
            if self._queue.empty():  # otherwise `_keep_moving` is due
                loop.call_soon_threadsafe(self._wake_callers)

        self._queue.put(attempt)
        if self.taken > 1 or not self._workers:
            self._keep_moving()
        try:
            await ended.wait()
        except asyncio.CancelledError:
            on_cancel()
            await ended.wait()  # it still holds its memory
            raise
        if errors:
            raise errors.pop()
        return results.pop()

    async def run(self, work: Work, request: Request, job: Callable[[], R]) -> R:
        """Run a request's job, which stops at a checkpoint once its time is up or nobody waits."""
        loop = asyncio.get_running_loop()
        watchers: list[asyncio.Task[None]] = []

        def start() -> R:
            checkpoint()
            return job()

        async def watch() -> None:
            await client_left(request)
            work.abandon()

        with self:
            work.start_clock()
            timer = loop.call_later(
                _UNWATCHED_SECONDS, lambda: watchers.append(loop.create_task(watch()))
            )
            try:
                return await self.call(start, work.abandon)
            except Stopped:
                if work.abandoned:
                    raise ClientDisconnect from None
                raise
            finally:
                timer.cancel()
                for watcher in watchers:
                    watcher.cancel()

    def _wake_callers(self) -> None:
        while self._ended:
            self._ended.popleft()[1].set()

    def _keep_moving(self) -> None:
        """Wake the callers of ended jobs, and relieve a busy thread, for as long as jobs wait."""
        if self._timer:
            self._timer.cancel()
        if self._queue.empty():  # so any job that ends from now on wakes its caller itself
            self._wake_callers()
            return
        now = time.monotonic()
        if self._ended and now - self._ended[0][0] > _LONGEST_RUN_SECONDS:
            self._wake_callers()
        if not self._workers or now - self._workers[-1].busy_since > _SHORT_SECONDS:
            self._workers = [worker for worker in self._workers if worker.is_alive()]
            if len(self._workers) < self._max_threads:
                self._workers.append(_Worker(self._queue))
                for worker in self._workers[:-1]:
                    worker.is_relieved = True
        self._timer = asyncio.get_running_loop().call_later(_SHORT_SECONDS, self._keep_moving)

    def close(self) -> None:
        """Wait for the jobs under way."""
        for _ in self._workers:
            self._queue.put(None)
        for worker in self._workers:
            worker.join()
