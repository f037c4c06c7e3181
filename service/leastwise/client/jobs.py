"""Follow a job to its end, so that no request has to outlast a proxy's timeout."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
import orjson

from leastwise.answers import schemas
from leastwise.client.transfer import ServiceError, exchange, failure

# Quicker work is answered at once, and never becomes a job.
PREFER = {"Prefer": "respond-async, wait=1"}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PAUSE_SHARE = 0.05  # of the time so far, which bounds how much longer the call takes
_OUTAGE_SECONDS = 60  # enough for a restart, or for a proxy to find another replica


def result_of(
    http: httpx.Client, job: dict[str, Any], on_stage: Callable[[str, float], None]
) -> bytes:
    """The JSON of a job's result. Ctrl-C, or an error in `on_stage`, cancels the job."""
    url, started = f"/v1/jobs/{job['id']}", time.monotonic()
    while job["status"] in ("queued", "running"):
        try:
            on_stage(job["stage"], job["progress"])
            pause = _SHORTEST_PAUSE + _PAUSE_SHARE * (time.monotonic() - started)
            time.sleep(min(pause, _LONGEST_PAUSE))
            job = _read(http, url)
        except BaseException:
            with suppress(httpx.HTTPError):
                http.delete(url, timeout=5)
            raise
    if job["status"] == "failed":
        raise ServiceError(schemas.ProblemDetails.model_validate(job["error"], extra="ignore"))
    if job["status"] == "cancelled":
        raise failure(409, "job_cancelled", f"The job {job['id']} was cancelled.")
    on_stage(job["stage"], job["progress"])
    return orjson.dumps(job["result"])


def _read(http: httpx.Client, url: str) -> Any:
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            with exchange(http, "GET", url, None, None, {}) as answer:
                return orjson.loads(answer.read())
        except ServiceError as error:
            if 400 <= error.status < 500 or time.monotonic() > deadline:
                raise
        time.sleep(_LONGEST_PAUSE)
