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
        return _inside(_Piece(self, 1.0))


@dataclass
class _Piece:
    """A piece of a job. `left` is how much of the job it has not yet handed to smaller pieces."""

    progress: Progress
    left: float
    nudges: int = 0

    def take(self, share: float) -> "_Piece":
        with self.progress.lock:
            taken = self.left * min(share, 1.0)
            self.left -= taken
        return _Piece(self.progress, taken)

    def finish(self) -> None:
        with self.progress.lock:
            self.progress.done = min(self.progress.done + self.left, 1.0)
            self.left = 0.0


_piece: ContextVar[_Piece | None] = ContextVar("piece", default=None)
_UNTRACKED = nullcontext()


@contextmanager
def _inside(piece: _Piece, name: str | None = None) -> Iterator[None]:
    progress, outer, before = piece.progress, _piece.get(), piece.progress.stage
    _piece.set(piece)
    if name:
        progress.stage = name
    try:
        yield
    finally:
        _piece.set(outer)
        if name and progress.stage == name:
            progress.stage = before
        piece.finish()


def nudge() -> None:
    """Count a step of work whose number of steps is not known.

    Each counts for less than the last, so that a hundred take about a fifth of what was left, and
    a million about half.
    """
    if piece := _piece.get():
        piece.nudges += 1
        place = piece.nudges + 20
        piece.take(0.5 / (place * math.log(place))).finish()


def stage(name: str | None, share: float = 1.0) -> AbstractContextManager[None]:
    """Count a block as `share` of what is left of the work around it. Users see the name."""
    piece = _piece.get()
    return _UNTRACKED if piece is None else _inside(piece.take(share), name)


def steps(items: Collection[T], share: float = 1.0) -> Iterable[T]:
    """Count a loop as `share` of what is left of the work around it, in equal parts."""
    piece = _piece.get()
    return items if piece is None else _stepped(items, piece.take(share))


def _stepped(items: Collection[T], piece: _Piece) -> Iterator[T]:
    count = len(items)
    try:
        for index, item in enumerate(items):
            with _inside(piece.take(1 / max(count - index, 1))):
                yield item
    finally:
        piece.finish()  # a loop that is left early is done


def ticks(items: Collection[T], share: float) -> Iterator[T]:
    """Count as `steps` does, in a generator, whose consumer's stages are no part of its items."""
    whole = piece.take(share) if (piece := _piece.get()) else None
    for index, item in enumerate(items):
        yield item
        if whole:
            whole.take(1 / (len(items) - index)).finish()


def parts(function: Callable[[T], R], count: int, share: float = 1.0) -> Callable[[T], R]:
    """Count `count` calls of a function, on any threads, as `share` of what is left."""
    if (piece := _piece.get()) is None or not count:
        return function
    each = piece.take(share).left / count

    def counted(item: T) -> R:
        with _inside(_Piece(piece.progress, each)):
            return function(item)

    return counted
