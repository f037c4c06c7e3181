"""Follow and cancel the jobs that `Prefer: respond-async` starts."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from leastwise.answers import schemas
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.service import service_of

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_UNCACHED = {"Cache-Control": "no-store"}


@router.get("/{id}", summary="Read a job's progress, and then its result or error")
@described(schemas.Job, errors=[404])
async def read_job(request: Request, id: str) -> Response:
    job = await run_in_threadpool(service_of(request).jobs.read, id)
    return json_answer(job.document(), headers=_UNCACHED)


@router.delete("/{id}", summary="Cancel a job. One that has ended stays as it is")
@described(schemas.Job, errors=[404])
async def cancel_job(request: Request, id: str) -> Response:
    service = service_of(request)
    job = await service.write(request, lambda: service.jobs.cancel(id))
    return json_answer(job.document())
