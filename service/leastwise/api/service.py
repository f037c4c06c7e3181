"""What the routes share, and how a request's work is run."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from leastwise.api.pool import Pool
from leastwise.api.request.body import Body, read_body
from leastwise.api.telemetry import Telemetry
from leastwise.core.cluster import Cluster
from leastwise.core.errors import Busy
from leastwise.core.settings import Settings
from leastwise.core.work import Budget, Work
from leastwise.models.model import Model
from leastwise.registry.jobs import JobBoard, OwnJob
from leastwise.registry.location import open_store
from leastwise.registry.registry import Entry, Registry

R = TypeVar("R")


class GroupCommit:
    """Stores new models: those that finish during one write share the next. For the event loop."""

    def __init__(self, registry: Registry, pool: Pool) -> None:
        self._registry, self._pool = registry, pool
        self._waiting: list[tuple[Entry, asyncio.Future[Exception | None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def add(self, entry: Entry) -> None:
        """Return once the entry is stored, or raise as `Registry.add` does."""
        with self._pool:
            outcome = asyncio.get_running_loop().create_future()
            self._waiting.append((entry, outcome))
            if self._writer is None or self._writer.done():
                self._writer = asyncio.create_task(self._write_waiting())
            if refusal := await outcome:
                raise refusal

    async def _write_waiting(self) -> None:
        while self._waiting:
            (entries, outcomes), self._waiting = zip(*self._waiting, strict=True), []
            try:
                refusals = await self._pool.call(partial(self._registry.add_all, entries))
            except Exception as error:
                refusals = [error] * len(entries)
            for outcome, refusal in zip(outcomes, refusals, strict=True):
                if not outcome.cancelled():
                    outcome.set_result(refusal)


class Service:
    """The registry, the budget and the threads of one worker process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        store = open_store(settings.store, settings.store_bytes)
        self.registry = Registry(store, settings.registry_bytes)
        self.budget = Budget(settings)
        self.telemetry = Telemetry(access_log=settings.access_log)
        self.pool = Pool(settings.threads, settings.queue, self.telemetry.jobs)
        # Writes wait for the store in threads of their own, so that they hold up no other work.
        self._writes = Pool(settings.threads, settings.queue, self.telemetry.jobs)
        self.commits = GroupCommit(self.registry, self._writes)
        self.jobs = JobBoard(store, settings.job_seconds, settings.store_bytes)
        self.running: dict[asyncio.Task[Any], OwnJob] = {}  # this worker's jobs, also the queued
        self._turns = asyncio.Semaphore(max(1, settings.threads - 1))
        self.cluster = Cluster(settings.dask_url) if settings.dask_url else None

    async def model(self, name: str) -> Model:
        """Return the model with this id or alias."""
        return self.registry.cache.get(name) or await run_in_threadpool(self.registry.get, name)

    async def process(
        self,
        request: Request,
        job: Callable[[Body], R],
        *,
        is_quick: Callable[[Body], bool] | None = None,
        kind: str | None = None,
    ) -> R:
        """Read the body, then do the job: on the event loop if it is quick, else in the pool."""
        with Work(self.budget) as work:
            if is_quick is None:
                self.pool.require_room()  # before taking in a body that could not be served
            body = await read_body(request, kind)
            if is_quick and is_quick(body):
                return job(body)
            return await self.pool.run(work, request, lambda: job(body))

    async def compute(self, request: Request, job: Callable[[], R]) -> R:
        """Do heavy work for a request without a body."""
        with Work(self.budget) as work:
            return await self.pool.run(work, request, job)

    def has_one_job(self) -> bool:
        """Tell whether the calling job is alone, and so delays none by waiting for the store."""
        return self.pool.taken + self._writes.taken == 1 and self.settings.threads > 1

    async def write(self, request: Request, change: Callable[[], R]) -> R:
        """Make a change to the store."""
        with Work(self.budget) as work:
            return await self._writes.run(work, request, change)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Take a turn for a job that nobody waits for. Those leave a thread to other requests."""
        try:
            await asyncio.wait_for(self._turns.acquire(), self.settings.job_seconds)
        except TimeoutError:
            raise Busy(
                f"The job did not get its turn in {self.settings.job_seconds:g} s "
                "(LEASTWISE_JOB_SECONDS). Send the request again."
            ) from None
        try:
            yield
        finally:
            self._turns.release()

    async def end_jobs(self, *, at_once: bool) -> None:
        """Fail the queued jobs and wait for the running ones, or fail those too."""
        for job in self.running.values():
            if at_once or job.progress is None:
                job.stop()
        if self.running:
            await asyncio.wait(self.running)

    def close(self) -> None:
        self.pool.close()
        self._writes.close()
        self.jobs.close()
        self.registry.close()
        self.telemetry.close()
        if self.cluster:
            self.cluster.close()


def service_of(request: Request) -> Service:
    service: Service = request.scope["service"]
    return service
