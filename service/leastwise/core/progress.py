"""How far a job's work has come, as the work itself reports it. Outside a job it costs nothing.

A piece of work takes a share of what is left of the piece around it. So code needs to know only
its own proportions, and the total neither passes 1 nor goes back, in whatever order threads end.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Progress:
    """The share of a job that is done, and the name of the stage that it is in."""

    done: float = 0.0
    stage: str = "Starting"
    lock: threading.Lock = field(default_factory=threading.Lock)

    def tracking(self) -> AbstractContextManager[None]:
        """Count the stages and steps within a block as the whole of this job."""
        return _inside(_Span(self, 1.0))


@dataclass
class _Span:
    """A piece of a job. `left` is how much of the job it has not yet handed to smaller pieces."""

    progress: Progress
    left: float
    nudges: int = 0

    def take(self, share: float) -> "_Span":
        with self.progress.lock:
            taken = self.left * min(share, 1.0)
            self.left -= taken
        return _Span(self.progress, taken)

    def finish(self) -> None:
        with self.progress.lock:
            self.progress.done = min(self.progress.done + self.left, 1.0)
            self.left = 0.0


_span: ContextVar[_Span | None] = ContextVar("span", default=None)
_UNTRACKED = nullcontext()


@contextmanager
def _inside(span: _Span, name: str | None = None) -> Iterator[None]:
    progress, outer, before = span.progress, _span.get(), span.progress.stage
    _span.set(span)
    if name:
        progress.stage = name
    try:
        yield
    finally:
        _span.set(outer)
        if name and progress.stage == name:
            progress.stage = before
        span.finish()


def nudge() -> None:
    """Count a step of work whose number of steps is not known.

    Each counts for less than the last, so that a hundred take about a fifth of what was left, and
    a million about half.
    """
    if span := _span.get():
        span.nudges += 1
        place = span.nudges + 20
        span.take(0.5 / (place * math.log(place))).finish()


def stage(name: str | None, share: float = 1.0) -> AbstractContextManager[None]:
    """Count a block as `share` of what is left of the work around it. Users see the name."""
    span = _span.get()
    return _UNTRACKED if span is None else _inside(span.take(share), name)


def steps(items: Collection[T], share: float = 1.0) -> Iterable[T]:
    """Count a loop as `share` of what is left of the work around it, in equal parts."""
    span = _span.get()
    return items if span is None else _stepped(items, span.take(share))


def _stepped(items: Collection[T], span: _Span) -> Iterator[T]:
    count = len(items)
    try:
        for index, item in enumerate(items):
            with _inside(span.take(1 / max(count - index, 1))):
                yield item
    finally:
        span.finish()  # a loop that is left early is done


def ticks(items: Collection[T], share: float) -> Iterator[T]:
    """As `steps`, for a loop in a generator, whose consumer's stages are no part of its items."""
    whole = span.take(share) if (span := _span.get()) else None
    for index, item in enumerate(items):
        yield item
        if whole:
            whole.take(1 / (len(items) - index)).finish()


def parts(function: Callable[[T], R], count: int, share: float = 1.0) -> Callable[[T], R]:
    """Count `count` calls of a function, on any threads, as `share` of what is left."""
    if (span := _span.get()) is None or not count:
        return function
    each = span.take(share).left / count

    def counted(item: T) -> R:
        with _inside(_Span(span.progress, each)):
            return function(item)

    return counted
