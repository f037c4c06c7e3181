"""A file that is open in a child process, and the watch that is kept on that process."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import psutil

from leastwise.core.errors import Busy, InvalidData, LeastwiseError, LimitExceeded
from leastwise.core.work import MIB, Limits, checkpoint, limits, release, reserve
from leastwise.tables.isolation.child import OVERHEAD_BYTES, ReaderCall
from leastwise.tables.isolation.messages import receive, send, widen

F = TypeVar("F")
P = ParamSpec("P")
R = TypeVar("R")

# A call may take this much for any file, and this much more for each byte that the file holds.
# Sound files stay far below both, so a damaged one is refused long before the request's limits.
_BASE_BYTES, _BYTES_A_BYTE = 256 * MIB, 100
_BASE_SECONDS, _SECONDS_A_BYTE = 2.0, 5 / MIB  # of the processor's time, which load does not change
_WATCH_SECONDS = 0.02
# A child takes half a second to start, so the one that was used last waits long for more work.
_IDLE_SECONDS, _LAST_IDLE_SECONDS = 10, 600
_START = (
    "import sys; parent, *sys.path[:] = sys.argv[1:]; "
    "from leastwise.tables.isolation.child import serve; serve(int(parent))"
)
_ENVIRONMENT = {
    # Other allocators, and BLAS's threads, map memory that they never use; the cap would count it.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OPENBLAS_NUM_THREADS": "1",
    # A file's pages reuse the memory of those before them, and larger arrays give theirs back.
    "MALLOC_MMAP_THRESHOLD_": str(4 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(16 * MIB),
}
# The exit codes after an abort, which is Rust's and C++'s answer to a failed allocation, and after
# the system's killing a process for its memory.
_OUT_OF_MEMORY = (-6, -9)


class Isolated(Generic[F]):
    """A file that `open` opens in a child process. All that travels must pickle.

    `size` is the number of bytes that the file says it holds, unpacked; None if it does not say.
    """

    def __init__(
        self, kind: str, open: Callable[[], F], size: int | None, advice: str = ""
    ) -> None:
        self.size = size
        self._kind, self._open, self._advice = kind, open, advice
        self._child: _Child | None = None

    def call(
        self, function: Callable[Concatenate[F, P], R], *arguments: P.args, **_: P.kwargs
    ) -> R:
        """Run `function(file, *arguments)` in the child. After an error the file is closed."""
        return self._call(function, arguments, is_last=False)

    def last_call(
        self, function: Callable[Concatenate[F, P], R], *arguments: P.args, **_: P.kwargs
    ) -> R:
        """Make a call, and close the file before the result is sent, which reuses its memory."""
        with self:
            return self._call(function, arguments, is_last=True)

    def _call(self, function: Callable[..., R], arguments: Any, *, is_last: bool) -> R:
        checkpoint()
        opening = None if self._child else self._open
        child = self._child = self._child or _Child.take()
        allowed = limits()
        most_bytes, seconds = int(allowed.work_memory_bytes), allowed.max_seconds
        if self.size is not None:
            most_bytes = min(most_bytes, _BASE_BYTES + _BYTES_A_BYTE * self.size)
            seconds = min(seconds, _BASE_SECONDS + _SECONDS_A_BYTE * self.size)
        # A service's settings hold more than its limits, such as its key.
        plain = Limits.model_construct(**{n: getattr(allowed, n) for n in Limits.model_fields})
        try:
            call = ReaderCall(self._kind, opening, function, arguments, plain, most_bytes, is_last)
            result: R = child.ask(call, seconds)
        except BaseException as error:
            self.close()
            raise self._explained(error, most_bytes, seconds) from None
        return result

    def _explained(self, error: BaseException, most_bytes: int, seconds: float) -> BaseException:
        start = f"The file could not be read as {self._kind}: its reader"
        if isinstance(error, EOFError):
            return InvalidData(f"{start} crashed, so the file is damaged. Save it again.")
        if isinstance(error, TimeoutError):
            return LimitExceeded(
                f"{start} had not finished after {seconds:,.0f} s, far longer than a file of this "
                "size takes. It is likely damaged, so save it again."
            )
        if not isinstance(error, MemoryError):
            return error
        is_budget = most_bytes == limits().work_memory_bytes
        limit = "the limit (LEASTWISE_WORK_MEMORY_BYTES)" if is_budget else "ample for its size"
        return LimitExceeded(
            f"{start} needed more than {most_bytes / MIB:,.0f} MiB of memory, which is {limit}. "
            f"If the file is damaged, save it again. {self._advice}".strip()
        )

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.give_back()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Watch:
    """The limits of one call. The child's memory is claimed for the request as it grows."""

    def __init__(self, most_bytes: int, seconds: float) -> None:
        self._most_bytes, self._seconds = most_bytes, seconds
        self._first_seen: float | None = None
        self.context = copy_context()  # the request's
        self.claimed = 0
        self.breach: Exception | None = None

    def check(self, grown: int, processor_seconds: float) -> None:
        self._first_seen = self._first_seen or processor_seconds
        checkpoint()
        if processor_seconds - self._first_seen > self._seconds:
            raise TimeoutError
        if (size := grown - OVERHEAD_BYTES) > self._most_bytes:
            raise MemoryError
        if size > self.claimed:
            reserve(size - self.claimed, "Reading the file")
            self.claimed = size


class _Child:
    """A process that reads, and a thread that starts it, watches it and ends it."""

    _popen: Any

    def __init__(self) -> None:
        self._lock, self._called = threading.Lock(), threading.Event()
        self._watch: _Watch | None = None
        started: Future[None] = Future()
        name = "leastwise-reader"
        threading.Thread(target=self._supervise, args=[started], name=name, daemon=True).start()
        started.result()

    @staticmethod
    def take() -> "_Child":
        with suppress(IndexError):
            while (child := _idle.pop())._popen.poll() is not None:
                pass
            return child
        return _Child()

    def give_back(self) -> None:
        with suppress(OSError, ValueError):  # it has been killed
            send(self._popen.stdin, None)
            _idle.append(self)

    def ask(self, call: ReaderCall, seconds: float) -> Any:
        """Make a call. An overrun raises MemoryError or TimeoutError, and a crash EOFError."""
        with self._lock:
            self._watch = watch = _Watch(call.most_bytes, seconds)
            self._called.set()
        try:
            send(self._popen.stdin, call)
            reply = receive(self._popen.stdout)
        except (EOFError, OSError, ValueError):
            self._kill()
            reply = MemoryError() if self._popen.returncode in _OUT_OF_MEMORY else EOFError()
        except BaseException:  # an interrupt has left half a message in the pipe
            self._kill()
            raise
        finally:
            with self._lock:
                self._watch = None
            release(watch.claimed)
        if isinstance(reply, MemoryError):
            self._kill()  # a library that ran out of memory may be in any state
        if watch.breach or isinstance(reply, BaseException):
            raise watch.breach or reply
        return reply

    def _supervise(self, started: Future[None]) -> None:
        """Run as long as the child, since Linux ends it with the thread that started it."""
        try:
            self._start()
        except (OSError, EOFError, psutil.Error) as error:
            cause = getattr(error, "strerror", None) or "it ended at once"
            started.set_exception(Busy(f"No process could be started to read the file: {cause}."))
            return
        started.set_result(None)
        with suppress(OSError, psutil.Error), self._popen:
            try:
                idle_seconds = 0
                while self._popen.poll() is None:
                    if self._called.wait(_IDLE_SECONDS):
                        idle_seconds = 0
                        time.sleep(_WATCH_SECONDS)
                        self._check()
                    elif self._retires(idle_seconds := idle_seconds + _IDLE_SECONDS):
                        break
            finally:
                self._kill()

    def _start(self) -> None:
        paths = [os.path.abspath(path) for path in sys.path]
        self._popen = subprocess.Popen(
            [sys.executable, "-c", _START, str(os.getpid()), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # a signal to stop the service lets its requests finish
        )
        widen(self._popen.stdin, self._popen.stdout)
        # The child names itself, since on Windows what was started may only be its launcher.
        self._process = psutil.Process(receive(self._popen.stdout))
        self._resting_bytes = self._process.memory_info().rss

    def _grown(self) -> int:
        return int(self._process.memory_info().rss - self._resting_bytes)

    def _check(self) -> None:
        with self._lock:
            if not self._watch:
                self._called.clear()
                return
            try:
                seconds = sum(self._process.cpu_times()[:2])
                self._watch.context.run(self._watch.check, self._grown(), seconds)
            except (LeastwiseError, MemoryError, TimeoutError) as breach:
                self._watch.breach = breach
                self._kill()

    def _retires(self, idle_seconds: float) -> bool:
        is_last = _idle[-1:] == [self]
        if is_last and idle_seconds < _LAST_IDLE_SECONDS and self._grown() < OVERHEAD_BYTES:
            return False
        with suppress(ValueError):  # a request has it
            _idle.remove(self)
            return True
        return False

    def _kill(self) -> None:
        with suppress(psutil.Error):
            self._process.kill()
        self._popen.wait()
        self._called.set()  # so that the thread ends too


# Each use of this list is one atomic operation, since the garbage collector may close a file.
_idle: list[_Child] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
