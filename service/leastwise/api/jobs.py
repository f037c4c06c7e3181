"""Run long work within its request or, with `Prefer: respond-async` (RFC 7240), as a job."""

import re
from collections.abc import Callable
from contextlib import ExitStack

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from leastwise.api.answers import JsonAnswer, json_answer, to_json
from leastwise.api.request.body import Body, read_body
from leastwise.api.request.idempotency import (
    fingerprint_of,
    idempotency_key,
    replayed,
    require_same,
)
from leastwise.api.running_job import Finished, RunningJob, Task, stored_here
from leastwise.api.service import Service, service_of
from leastwise.core.errors import Busy
from leastwise.core.work import Work
from leastwise.registry.jobs import JobReport, Outcome
from leastwise.registry.store import KeyUsed

_QUOTED_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_LONGEST_WAIT = 86_400
_QUEUED_SHARE = 0.25  # of the work memory, that the uploads of queued jobs may take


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
            job = RunningJob(service, task, fingerprint, body.size)
            return await _answer_as_job(request, job, body, work, wait)

        def compute() -> Finished:
            finished = task(body, fingerprint)
            return stored_here(service, finished) if service.has_one_job() else finished

        try:
            outcome, entry = await service.pool.run(work, request, compute)
            if entry:
                await service.commits.add(entry)
        except KeyUsed as used:
            outcome = replayed(used.receipt, fingerprint)
    return _succeeded(request, outcome)


async def _answer_as_job(
    request: Request, job: RunningJob, body: Body, upload: Work, wait: int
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
