"""A job in the worker that took its request, from its queueing to its stored outcome.

A job reaches the store only once its id is to be given out, so work that ends within the request's
`wait` costs no write.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from leastwise.api.pool import client_left
from leastwise.api.problems import crash_report, explain
from leastwise.api.request.body import Body
from leastwise.api.request.idempotency import replayed
from leastwise.api.service import Service
from leastwise.core.errors import Busy, RegistryFull, StoreUnavailable
from leastwise.core.progress import Progress
from leastwise.core.work import Work, checkpoint
from leastwise.registry.jobs import INTERRUPTED, JobReport, Outcome, OwnJob
from leastwise.registry.registry import Entry
from leastwise.registry.store import JobEnd, JobEnded, KeyUsed

_FIRST_PAUSE_SECONDS = 0.5


class Finished(NamedTuple):
    """A request's answer, and the model that must be stored before it is given."""

    outcome: Outcome
    entry: Entry | None = None


# A request's work, given its body and, if it has an Idempotency-Key, its fingerprint.
Task = Callable[[Body, str], Finished]


def stored_here(service: Service, finished: Finished) -> Finished:
    """Store the model on this thread. With no write to share, a change of thread would not pay."""
    if finished.entry:
        service.registry.add(finished.entry)
    return Finished(finished.outcome)


class RunningJob:
    """One queued or running job. Its methods are for the event loop."""

    def __init__(self, service: Service, task: Task, fingerprint: str, upload_bytes: int) -> None:
        self._service, self._task = service, task
        stop = partial(asyncio.get_running_loop().call_soon_threadsafe, self._stop)
        self.own = OwnJob(stop, fingerprint, upload_bytes)
        # A job is posted before its outcome is stored, or never. Whichever is first takes this.
        self._undecided, self._posting = threading.Lock(), asyncio.Lock()
        self._is_posted = self._is_ending = self._is_awaited = False
        # For the request to raise. Taken out of its list, an error keeps no arrays in a cycle.
        self._errors: list[Exception] = []

    async def post(self, key: str | None) -> JobReport:
        """Put the job in the store. The report is of an earlier job, if one has the key."""
        self._undecided.acquire(blocking=False)
        job = await run_in_threadpool(self._service.jobs.post, self.own, key)
        self._is_posted = job.id == self.own.id
        return job

    def start(self, body: Body, work: Work, held: ExitStack, *, is_awaited: bool) -> None:
        """Start the job, which gives back `work` and what is `held` however it ends."""
        service, self._is_awaited = self._service, is_awaited
        self._held, self._running = held, asyncio.create_task(self._run(body, work))
        service.running[self._running] = self.own
        held.callback(work.close)
        held.callback(service.running.pop, self._running)
        if self._is_posted:
            held.enter_context(service.jobs.leased(self.own))
        self._running.add_done_callback(lambda _: held.close())

    async def outcome_within(self, seconds: int, request: Request) -> Outcome | None:
        """Return the job's answer or raise its error. With None, the store has the job."""
        watcher = asyncio.create_task(client_left(request))
        try:
            awaited = [self._running, watcher]
            await asyncio.wait(awaited, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if watcher.done():
                raise ClientDisconnect
            async with self._posting:
                if not self._running.done() and self._undecided.acquire(blocking=False):
                    await self.post(None)
                    self._held.enter_context(self._service.jobs.leased(self.own))
            if self._is_posted and not self._running.done():
                return None
            outcome = await asyncio.shield(self._running)
            if self._errors:
                raise self._errors.pop()
            return outcome
        finally:
            watcher.cancel()
            self._is_awaited, self._errors = False, []
            if not self._is_posted:
                self._stop()  # nobody could learn what became of it

    def _stop(self) -> None:
        if not (self._is_ending or self._running.cancelling()):
            self._running.cancel()

    async def _run(self, body: Body, work: Work) -> Outcome | None:
        try:
            try:
                with work:
                    finished = await self._compute(body, work)
                return await self._end(*finished)
            except KeyUsed as used:
                return await self._end(replayed(used.receipt, self.own.fingerprint))
        except (asyncio.CancelledError, JobEnded):
            failure = INTERRUPTED  # a cancelled job has its outcome already
            if not self._is_posted:
                self._errors.append(Busy("The service is stopping."))
        except Exception as error:
            if self._is_awaited:
                self._errors.append(error)
            if (problem := explain("", error)) is None:
                problem = crash_report("", self.own.id)
                if self._is_posted:
                    self._service.telemetry.crashed(self.own.id, error)
            failure = Outcome(problem.status_code, bytes(problem.body))
        with suppress(StoreUnavailable, RegistryFull):  # its lease will run out
            await self._end(failure)
        return None

    async def _compute(self, body: Body, work: Work) -> Finished:
        def compute(body: Body) -> Finished:
            checkpoint()
            if self.own.progress is None:
                work.start_clock()
            self.own.progress = Progress()
            with self.own.progress.tracking():
                finished = self._task(body, self.own.fingerprint)
            if self._service.has_one_job() and self._undecided.acquire(blocking=False):
                return stored_here(self._service, finished)
            return finished

        call, uploaded, pause = self._service.pool.call, work.reserved, _FIRST_PAUSE_SECONDS
        if self._is_awaited:  # it queues, and is refused, as any request is
            return await call(partial(compute, body), work.abandon)
        async with self._service.turn():
            while True:
                try:
                    return await call(partial(compute, replace(body)), work.abandon)
                except Busy:  # other work has the memory, and nobody is there to try again
                    if time.monotonic() + pause > work.deadline:
                        raise
                work.release(work.reserved - uploaded)
                await asyncio.sleep(pause)
                pause *= 1.5

    async def _end(self, outcome: Outcome, entry: Entry | None = None) -> Outcome:
        """Store the outcome, in one commit with its model."""
        async with self._posting:
            self._is_ending = True
            self._undecided.acquire(blocking=False)
        if entry:
            ending = JobEnd(self.own.id, outcome.packed()) if self._is_posted else None
            await self._service.commits.add(replace(entry, job=ending))
        elif self._is_posted:
            await run_in_threadpool(self._service.jobs.end, self.own.id, outcome)
        return outcome
