"""Jobs as the store holds them, so that any worker or replica can report or cancel one.

A job's rows stay with the worker that took them. That worker renews the job's lease, and with it
its progress. A job ends when its outcome is written, which happens once: by the worker, by a
cancellation, or by whoever finds the lease run out.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any, NamedTuple

import orjson

from leastwise.core.errors import JobNotFound, RegistryFull, StoreUnavailable, quoted
from leastwise.core.progress import Progress
from leastwise.models.model import new_id
from leastwise.registry.store import Store

LEASE_SECONDS = 15.0
_RENEWAL_SECONDS = 0.5
_MOST_SHOWN = 0.999  # past it, work has either failed or is about to be stored
_MOST_KEPT = 1_000
_SHARE_OF_STORE = 0.1  # that the outcomes of jobs may take, beside the models


class Outcome(NamedTuple):
    """The answer that a job's request would have had."""

    status: int
    content: bytes = b""
    model_id: str = ""

    def packed(self) -> bytes:
        return b"%d %b %b" % (self.status, self.model_id.encode(), self.content)

    @classmethod
    def unpacked(cls, packed: bytes) -> "Outcome":
        status, model_id, content = packed.split(b" ", 2)
        return cls(int(status), content, model_id.decode())


CANCELLED = Outcome(499)  # nginx's status for a request that its client gave up
INTERRUPTED = Outcome(
    503,
    b'{"status":503,"title":"Service Unavailable","code":"job_interrupted","detail":"The worker '
    b'that had this job stopped, and nothing was kept. Send the request again."}',
)


@dataclass
class OwnJob:
    """A job of this process. `stop` may be called from any thread, and more than once."""

    stop: Callable[[], object]
    fingerprint: str = ""  # of the request, if it has an Idempotency-Key
    upload_bytes: int = 0
    id: str = field(default_factory=new_id)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    progress: Progress | None = None  # None while it is queued
    _most_done: float = 0.0  # since work that lacked memory starts again

    def state(self) -> bytes:
        state = {"created_at": self.created_at, "fingerprint": self.fingerprint}
        progress = self.progress or Progress(stage="Waiting for its turn")
        if progress.done < _MOST_SHOWN:
            self._most_done = max(self._most_done, round(progress.done, 3))
        shown = {"progress": self._most_done, "stage": progress.stage}
        status = "running" if self.progress else "queued"
        return orjson.dumps(state | shown | {"status": status}, option=orjson.OPT_UTC_Z)


class JobReport(NamedTuple):
    """What the store knows of a job."""

    id: str
    state: dict[str, Any]
    outcome: Outcome | None

    def document(self) -> dict[str, Any]:
        """Describe the job in the shape of `schemas.Job`."""
        shown = {"id": self.id} | self.state
        del shown["fingerprint"]
        if self.outcome is None:
            return shown
        if self.outcome == CANCELLED:
            return shown | {"status": "cancelled", "stage": "Cancelled"}
        content = orjson.Fragment(self.outcome.content)
        if self.outcome.status >= 400:
            return shown | {"status": "failed", "stage": "Failed", "error": content}
        return shown | {"status": "succeeded", "progress": 1.0, "stage": "Done", "result": content}


class JobBoard:
    """The jobs in a store, for any thread. One thread renews this process's, and drops old ones."""

    def __init__(self, store: Store, kept_seconds: float, store_bytes: int) -> None:
        self._store, self._kept_seconds = store, kept_seconds
        self._kept_bytes = _SHARE_OF_STORE * store_bytes
        self._own: dict[str, OwnJob] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._keep, name="leastwise-jobs", daemon=True).start()

    def post(self, job: OwnJob, key: str | None) -> JobReport:
        """Store a job and report it, or report the earlier job that has the key."""
        state, former = job.state(), ""
        while (holder := self._store.jobs.add(job.id, state, key, former)) != job.id:
            with suppress(JobNotFound):
                if self._holds_its_key(earlier := self.read(holder)):
                    return earlier
            former = holder
        return JobReport(job.id, orjson.loads(state), None)

    def _holds_its_key(self, job: JobReport) -> bool:
        """Tell whether a job holds its key, which a failure or deleting its model frees."""
        if (outcome := job.outcome) is None:
            return True
        is_deleted = outcome.model_id and self._store.missing([outcome.model_id])
        return outcome.status < 400 and not is_deleted

    @contextmanager
    def leased(self, job: OwnJob) -> Iterator[None]:
        """Renew a job's lease for the length of a block, and stop it if another ends it."""
        self._own[job.id] = job
        try:
            yield
        finally:
            del self._own[job.id]

    def end(self, job_id: str, outcome: Outcome) -> None:
        self._store.jobs.end(job_id, outcome.packed())

    def read(self, job_id: str) -> JobReport:
        found = self._store.jobs.get(job_id)
        if found and found.outcome is None and found.age > LEASE_SECONDS:
            if own := self._own.get(job_id):  # only the store was away
                self._store.jobs.renew({job_id: own.state()})
            else:
                self.end(job_id, INTERRUPTED)
            found = self._store.jobs.get(job_id)
        if found is None or (found.outcome and found.age > self._kept_seconds):
            raise JobNotFound(
                f"No job is called {quoted(job_id)}. One that has ended is kept for at most "
                f"{self._kept_seconds:g} s (LEASTWISE_JOB_SECONDS), and its model until deleted."
            )
        outcome = Outcome.unpacked(found.outcome) if found.outcome else None
        return JobReport(job_id, orjson.loads(found.state), outcome)

    def cancel(self, job_id: str) -> JobReport:
        """End a job that has not yet ended. Its worker stops by its next renewal."""
        self.end(job_id, CANCELLED)
        if own := self._own.get(job_id):
            own.stop()
        return self.read(job_id)

    def sweep(self) -> None:
        """Drop the oldest jobs past the limits, but none that is running or has only just ended."""
        jobs = self._store.jobs.newest_first()
        totals = accumulate(size for _, _, size in jobs)
        for place, ((job_id, age, _), total) in enumerate(zip(jobs, totals, strict=True)):
            is_past = place >= _MOST_KEPT or total > self._kept_bytes or age > self._kept_seconds
            if is_past and age > LEASE_SECONDS:
                self._store.jobs.remove([job_id for job_id, _, _ in jobs[place:]])
                return

    def _keep(self) -> None:
        next_sweep = time.monotonic() + LEASE_SECONDS
        while not self._closed.wait(_RENEWAL_SECONDS):
            with suppress(StoreUnavailable, RegistryFull):
                if own := self._own.copy():
                    states = {job_id: job.state() for job_id, job in own.items()}
                    for job_id in self._store.jobs.renew(states):
                        own[job_id].stop()
                if time.monotonic() > next_sweep:
                    next_sweep = time.monotonic() + LEASE_SECONDS
                    self.sweep()

    def close(self) -> None:
        self._closed.set()
