"""The process that reads. It holds one open file at a time, and runs its parent's calls on it."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple, NoReturn

import psutil

from leastwise.core.errors import LeastwiseError
from leastwise.core.work import MIB, Budget, Limits, Work, cores
from leastwise.tables.isolation.messages import receive, send
from leastwise.tables.source import reading

# What a reader may take beyond any budget, for its libraries and for what the allocator keeps.
OVERHEAD_BYTES = 64 * MIB
_STACK_BYTES = 8 * MIB  # the system counts a thread's whole stack, though little of it is touched
_PR_SET_PDEATHSIG = 1  # see prctl(2)


class ReaderCall(NamedTuple):
    """A function to run on the open file. The first call for a file says how to open it."""

    kind: str
    open: Callable[[], Any] | None
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    limits: Limits
    most_bytes: int
    is_last: bool


class _WithoutPandas:
    """An import hook that hides pandas, which pyarrow would take long to import for nothing."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def serve(parent: int) -> NoReturn:
    """Answer each `ReaderCall` with its result or its error. None closes the file."""
    _die_with(parent)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    sys.meta_path.insert(0, _WithoutPandas())
    import pyarrow.parquet  # noqa: F401  (now, so that no file is charged for it)

    with _memory_cap(0):  # the first use measures the process at rest
        send(replies, os.getpid())
    gc.disable()  # a collection follows each file
    file = _OpenFile()
    with suppress(EOFError):
        while True:
            if call := receive(sys.stdin.buffer):
                reply = file.run(call)
                if call.is_last:
                    del call  # which may hold the file's bytes
                    file.close()
                send(replies, reply)
                del reply
            else:
                file.close()
    os._exit(0)


class _OpenFile:
    """The reader of the one file that is open, if any is."""

    _reader: Any = None

    def run(self, call: ReaderCall) -> Any:
        """Return the call's result, or its error."""
        try:
            with _memory_cap(call.most_bytes), Work(Budget(call.limits)), reading(call.kind):
                self._reader = call.open() if call.open else self._reader
                return call.function(self._reader, *call.arguments)
        except MemoryError:
            return MemoryError()  # a library's own kind may not pickle
        except (LeastwiseError, OSError) as error:
            if error.__cause__:  # a cause does not pickle, and a developer will want it
                error.add_note("".join(traceback.format_exception(error.__cause__)))
            return error

    def close(self) -> None:
        self._reader = None
        gc.collect()  # at once, or a cycle would keep the file's memory from the next
        gc.freeze()  # what is left is modules, which no later collection need walk


def _die_with(parent: int) -> None:
    """Arrange for a busy child to end with its parent. An idle one sees its pipe close."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        return

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _memory_cap(size: int) -> Iterator[None]:
    """On Linux, make an allocation past `size` bytes fail before any of it is touched."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    cap = size + _resting_bytes() + OVERHEAD_BYTES + cores() * _STACK_BYTES
    cap = cap if soft == resource.RLIM_INFINITY else min(cap, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would put users' rows on disk
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@cache
def _resting_bytes() -> int:
    return int(psutil.Process().memory_info().data)
