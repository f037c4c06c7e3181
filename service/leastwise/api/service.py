"""What the routes share, and how a request's work is run."""

import threading
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from leastwise.api.pool import Pool
from leastwise.api.request.body import Body, read_body
from leastwise.api.telemetry import Telemetry
from leastwise.core.cluster import Cluster
from leastwise.core.settings import Settings
from leastwise.core.work import Budget, Work
from leastwise.models.model import Model
from leastwise.registry.location import open_store
from leastwise.registry.registry import Registry

R = TypeVar("R")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        store = open_store(settings.store, settings.store_bytes)
        self.registry = Registry(store, settings.registry_bytes)
        self.budget = Budget(settings)
        self.telemetry = Telemetry(access_log=settings.access_log)
        self.pool = Pool(settings.threads, settings.queue, self.telemetry.jobs)
        # Writes wait for the store in threads of their own, so that they hold up no other work.
        self._writes = Pool(settings.threads, settings.queue, self.telemetry.jobs)
        self._one_write_in_pool = threading.Lock()
        self.cluster = Cluster(settings.dask_url) if settings.dask_url else None

    async def model(self, name: str) -> Model:
        return self.registry.cached(name) or await run_in_threadpool(self.registry.get, name)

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

    def write_now(self, change: Callable[[], R]) -> R | None:
        """From a job, to save a change of thread. None if the write must be left to `write`.

        Only one of the pool's threads may do so at a time, so a locked store stalls just that one.
        """
        if self.settings.threads == 1 or not self._one_write_in_pool.acquire(blocking=False):
            return None
        try:
            return change()
        finally:
            self._one_write_in_pool.release()

    async def write(self, request: Request, change: Callable[[], R]) -> R:
        with Work(self.budget) as work:
            return await self._writes.run(work, request, change)

    def close(self) -> None:
        self.pool.close()
        self._writes.close()
        self.registry.close()
        self.telemetry.close()
        if self.cluster:
            self.cluster.close()


def service_of(request: Request) -> Service:
    service: Service = request.scope["service"]
    return service
