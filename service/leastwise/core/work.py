"""What one request may spend: time, memory, operations, threads and scratch space.

Code anywhere below the API calls `checkpoint`, `reserve` and `afford`; the request that they
charge is found through a context variable. Outside a request, only the default limits apply.
"""

import math
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

import psutil
from pydantic import BaseModel, ByteSize, Field

from leastwise.core.errors import Busy, LimitExceeded
from leastwise.core.progress import nudge, parts

T = TypeVar("T")
R = TypeVar("R")

MIB = 1 << 20
GIB = 1 << 30
# Costs are counted in floating-point operations. Interpreter time is converted at this rate.
MICROSECOND = 3e4
_SCRATCH = "leastwise-upload-"


def _container_limit(name: str) -> list[int]:
    """Read the numbers in a cgroup v2 file. There are none if it is absent or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


@cache
def cores() -> int:
    """Count the cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _container_limit("cpu.max")
    return min(count or 1, math.ceil(quota[0] / quota[1])) if quota else count or 1


def machine_memory() -> int:
    """Return the bytes of memory that the machine has, or its container if that has less."""
    return int(min([psutil.virtual_memory().total, *_container_limit("memory.max")]))


class Limits(BaseModel):
    """The limits on a request. Each is set by LEASTWISE_ and its name in capitals."""

    max_json_bytes: ByteSize = Field(ByteSize(128 * MIB), gt=0)
    max_file_bytes: ByteSize = Field(ByteSize(8 * GIB), gt=0)
    max_unpacked_bytes: ByteSize = Field(ByteSize(32 * GIB), gt=0)
    max_workbook_bytes: ByteSize = Field(ByteSize(256 * MIB), gt=0)
    stream_above_bytes: ByteSize = Field(ByteSize(192 * MIB), gt=0)
    work_memory_bytes: ByteSize = Field(
        default_factory=lambda: ByteSize(machine_memory() // 2), gt=0
    )
    max_terms: int = Field(50_000, gt=0)
    max_candidates: int = Field(1_000, gt=0)
    max_path_cells: int = Field(25_000_000, gt=0)
    max_operations: float = Field(3e12, gt=0)
    max_compare_operations: float = Field(3e11, gt=0)
    max_seconds: float = Field(600, gt=0)

    @property
    def most_held_bytes(self) -> int:
        """The size past which a file is kept on disk. Reading one takes several times its size."""
        return min(self.stream_above_bytes, self.work_memory_bytes // 8)


class Budget:
    """The memory that all running requests share."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.used = 0
        self.lock = threading.Lock()


class Work:
    """One request's share of the budget. Closing it gives everything back."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.deadline = math.inf
        self.abandoned = False
        self.reserved = 0
        self._scratch: Path | None = None

    def start_clock(self) -> None:
        self.deadline = time.monotonic() + self.budget.limits.max_seconds

    def abandon(self) -> None:
        """Have the work stop at its next checkpoint, since nobody waits for it."""
        self.abandoned = True

    def reserve(self, size: int, what: str) -> None:
        total = self.budget.limits.work_memory_bytes
        if self.reserved + size > total:
            raise LimitExceeded(
                f"{what} would need about {(self.reserved + size) / MIB:,.0f} MiB of memory, and "
                f"the limit is {total / MIB:,.0f} MiB (LEASTWISE_WORK_MEMORY_BYTES). "
                "Use fewer rows or terms."
            )
        with self.budget.lock:
            if self.budget.used + size > total:
                raise Busy("Other requests are using the memory that this one needs. Try again.")
            self.budget.used += size
            self.reserved += size

    def release(self, size: int) -> None:
        with self.budget.lock:
            self.budget.used -= size
            self.reserved -= size

    def scratch(self) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix=f"{_SCRATCH}{os.getpid()}-"))
        return self._scratch

    def handed_over(self) -> "Work":
        """Move the memory and the scratch folder to new work, which may outlive the request."""
        heir = Work(self.budget)
        heir.reserved, heir._scratch = self.reserved, self._scratch
        self.reserved, self._scratch = 0, None
        return heir

    def close(self) -> None:
        if self.reserved:
            self.release(self.reserved)
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> "Work":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        self.close()


_current: ContextVar[Work | None] = ContextVar("work", default=None)
_in_parallel: ContextVar[bool] = ContextVar("in_parallel", default=False)
_default_limits = cache(Limits)


class Stopped(LimitExceeded):
    """The request ran out of time or lost its client. Nothing should catch this and carry on."""


def limits() -> Limits:
    """Return the limits of the running request, or the default ones."""
    work = _current.get()
    return work.budget.limits if work else _default_limits()


def checkpoint() -> None:
    """Stop here if the deadline has passed or the client has left. Cheap enough for loops.

    In a job it also counts as progress, so that work which reports none is still seen to move.
    """
    nudge()
    work = _current.get()
    if work and (work.abandoned or time.monotonic() > work.deadline):
        raise Stopped(
            f"The work was stopped: it may take at most {limits().max_seconds:g} s "
            "(LEASTWISE_MAX_SECONDS). Use fewer rows, terms, folds or candidates."
        )


def reserve(size: float, what: str) -> None:
    """Claim `size` bytes until the request ends, before allocating them."""
    if work := _current.get():
        work.reserve(int(size), what)


def room() -> int:
    """Return the bytes of memory that no running request has claimed."""
    work = _current.get()
    return limits().work_memory_bytes - (work.budget.used if work else 0)


def release(size: float) -> None:
    """Give back `size` of the bytes that were reserved."""
    if work := _current.get():
        work.release(int(size))


@contextmanager
def borrowed(size: float, what: str) -> Iterator[None]:
    """Claim `size` bytes for the length of a block."""
    reserve(size, what)
    try:
        yield
    finally:
        release(size)


@contextmanager
def passing_memory() -> Iterator[None]:
    """Give back what a block claims when it ends, for one of many like pieces of work."""
    work = _current.get()
    before = work.reserved if work else 0
    try:
        yield
    finally:
        release(work.reserved - before if work else 0)


def afford(operations: float, what: str, remedy: str) -> None:
    """Refuse work of about this many floating-point operations if it is past the limit."""
    if operations > limits().max_operations:
        raise LimitExceeded(
            f"{what} would take about {operations:.1e} operations, and the limit is "
            f"{limits().max_operations:.1e} (LEASTWISE_MAX_OPERATIONS). {remedy}"
        )


def remove_stale_scratch() -> None:
    """Remove the scratch folders of processes that were killed. Call it at start-up."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*"):
        owner = folder.name.removeprefix(_SCRATCH).partition("-")[0]
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(folder, ignore_errors=True)


def scratch() -> Path:
    """Return a private folder that is removed when the request ends, however it ends."""
    if (work := _current.get()) is None:
        raise RuntimeError("This needs a `with Work(...)` around it.")
    return work.scratch()


def scratch_file() -> Path:
    """Return a new path in the scratch folder."""
    return scratch() / secrets.token_hex(8)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, cores() - 1), thread_name_prefix="leastwise-helper")


def parallel(function: Callable[[T], R], items: Iterable[T], share: float = 0.0) -> list[R]:
    """Map over the cores, in order. It pays where `function` spends its time outside the GIL.

    BLAS runs on one thread, so this is the only source of parallelism. The caller works too, and
    so never waits behind another request's items. In a job, the items count as `share` of what is
    left of the work around them.
    """
    jobs = list(items)
    if share:
        function = parts(function, len(jobs), share)
    if len(jobs) == 1:
        checkpoint()
        return [function(jobs[0])]
    results: dict[int, R] = {}
    pending = iter(range(len(jobs)))

    def drain() -> None:
        _in_parallel.set(True)
        try:
            for index in pending:
                checkpoint()
                results[index] = function(jobs[index])
        finally:
            list(pending)  # after a failure, leave the other threads nothing to start

    extra = 0 if _in_parallel.get() else min(cores(), len(jobs)) - 1
    futures = [_helpers().submit(copy_context().run, drain) for _ in range(extra)]
    try:
        copy_context().run(drain)
    finally:
        started = [future for future in futures if not future.cancel()]
        if started:
            wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(jobs))]
