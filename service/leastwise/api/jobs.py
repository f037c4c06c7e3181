"""Run long work within its request or, with `Prefer: respond-async` (RFC 7240), as a job.

A job reaches the store only once its id is to be given out, so work that ends within the request's
`wait` costs no write.
"""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from leastwise.api.answers import JsonAnswer, json_answer, to_json
from leastwise.api.pool import client_left
from leastwise.api.problems import crash_report, explain
from leastwise.api.request.body import Body, read_body
from leastwise.api.request.idempotency import (
    fingerprint_of,
    idempotency_key,
    replayed,
    require_same,
)
from leastwise.api.service import Service, service_of
from leastwise.core.errors import Busy, RegistryFull, StoreUnavailable
from leastwise.core.progress import Progress
from leastwise.core.work import Work, checkpoint
from leastwise.registry.jobs import INTERRUPTED, JobReport, Outcome, OwnJob
from leastwise.registry.registry import Entry
from leastwise.registry.store import JobEnd, JobEnded, KeyUsed

_QUOTED_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_LONGEST_WAIT = 86_400
_FIRST_PAUSE_SECONDS = 0.5
_QUEUED_SHARE = 0.25  # of the work memory, that the uploads of queued jobs may take


class Finished(NamedTuple):
    """A request's answer, and the model that must be stored before it is given."""

    outcome: Outcome
    entry: Entry | None = None


# A request's work, given its body and, if it has an Idempotency-Key, its fingerprint.
Task = Callable[[Body, str], Finished]


def _preferred_wait(request: Request) -> int | None:
    """Return the seconds that a request waits before it takes a 202, or None if it takes none."""
    if b"prefer" not in request.scope["header_values"]:
        return None
    sent = b",".join(value for name, value in request.scope["headers"] if name == b"prefer")
    sent = _QUOTED_STRING.sub(lambda found: re.sub(rb'[",;]', b"", found[0]), sent)
    preferences: dict[bytes, bytes] = {}
    for preference in sent.split(b","):
        name, _, value = preference.partition(b";")[0].partition(b"=")
        preferences.setdefault(name.strip().lower(), value.strip())  # the first one counts
    if b"respond-async" not in preferences:
        return None
    wait = preferences.get(b"wait", b"")
    return int(min(float(wait), _LONGEST_WAIT)) if wait.isdigit() else 0


async def study(request: Request, work: Callable[[Body], object]) -> Response:
    """Answer with the JSON of what `work` makes of the body, or with a job that will."""
    return await answer(request, lambda body, _: Finished(Outcome(200, to_json(work(body)))))


async def answer(
    request: Request, task: Task, *, kind: str | None = None, parent: str | None = None
) -> Response:
    """Answer with a task's outcome, once its model is stored, or with a job that will have it."""
    service, key = service_of(request), idempotency_key(request)
    service.pool.require_room()  # before taking in a body that could not be served
    with Work(service.budget) as work:
        body = await read_body(request, kind)
        fingerprint = await run_in_threadpool(fingerprint_of, request, body, parent) if key else ""
        if (wait := _preferred_wait(request)) is not None:
            _require_room_to_queue(service, body.size)
            job = _RunningJob(service, task, fingerprint, body.size)
            return await _answer_as_job(request, job, body, work, wait)

        def compute() -> Finished:
            finished = task(body, fingerprint)
            if not (finished.entry and service.has_one_job()):
                return finished
            service.registry.add(finished.entry)  # with no write to share, no change of thread pays
            return Finished(finished.outcome)

        try:
            outcome, entry = await service.pool.run(work, request, compute)
            if entry:
                await service.commits.add(entry)
        except KeyUsed as used:
            outcome = replayed(used.receipt, fingerprint)
    return _succeeded(request, outcome)


async def _answer_as_job(
    request: Request, job: "_RunningJob", body: Body, upload: Work, wait: int
) -> Response:
    """Give the job's own answer if it ends within `wait` seconds, and otherwise a 202."""
    service, key = service_of(request), idempotency_key(request)
    with ExitStack() as held:
        held.enter_context(service.pool)
        posted = await job.post(key) if key or not wait else None
        if posted and posted.id != job.own.id:
            require_same(posted.state["fingerprint"], job.own.fingerprint)
            if wait and posted.outcome:
                return _succeeded(request, posted.outcome)
            return _accepted(request, posted)
        job.start(body, upload.handed_over(), held.pop_all(), is_awaited=wait > 0)
    if posted and not wait:
        return _accepted(request, posted)
    if outcome := await job.outcome_within(wait, request):
        return _succeeded(request, outcome, {"Preference-Applied": f"wait={wait}"})
    return _accepted(request, await run_in_threadpool(service.jobs.read, job.own.id))


def _succeeded(request: Request, outcome: Outcome, more: dict[str, str] | None = None) -> Response:
    location = f"{request.scope['root_path']}/v1/models/{outcome.model_id}"
    headers = {"Location": location} if outcome.model_id else {}
    return JsonAnswer(outcome.content, outcome.status, headers | (more or {}))


def _accepted(request: Request, job: JobReport) -> Response:
    headers = {"Location": f"{request.scope['root_path']}/v1/jobs/{job.id}"}
    return json_answer(job.document(), 202, headers | {"Preference-Applied": "respond-async"})


def _require_room_to_queue(service: Service, size: int) -> None:
    queued = sum(job.upload_bytes for job in service.running.values() if job.progress is None)
    if queued and queued + size > _QUEUED_SHARE * service.settings.work_memory_bytes:
        raise Busy("The queued jobs hold all the rows that the service can. Try again shortly.")


class _RunningJob:
    """One queued or running job. Its methods are for the event loop."""

    def __init__(self, service: Service, task: Task, fingerprint: str, upload_bytes: int) -> None:
        self._service, self._task = service, task
        stop = partial(asyncio.get_running_loop().call_soon_threadsafe, self._stop)
        self.own = OwnJob(stop, fingerprint, upload_bytes)
        self._posting = asyncio.Lock()  # a job is posted before its outcome is stored, or never
        self._is_posted = self._is_ending = self._is_awaited = False
        # For the request to raise. Taken out of its list, an error keeps no arrays in a cycle.
        self._errors: list[Exception] = []

    async def post(self, key: str | None) -> JobReport:
        """Put the job in the store. The report is of an earlier job, if one has the key."""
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
                if not (self._is_posted or self._is_ending or self._running.done()):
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
                return self._task(body, self.own.fingerprint)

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
        if entry:
            ending = JobEnd(self.own.id, outcome.packed()) if self._is_posted else None
            await self._service.commits.add(replace(entry, job=ending))
        elif self._is_posted:
            await run_in_threadpool(self._service.jobs.end, self.own.id, outcome)
        return outcome
