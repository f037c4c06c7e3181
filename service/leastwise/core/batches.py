"""Data in pieces that may sit in memory, on disk or on a cluster, behind one `map`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from leastwise.core.progress import ticks
from leastwise.core.work import checkpoint

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
R = TypeVar("R")

_PASS_SHARE = 0.3  # of what is left of a stage, since it is not known how many passes follow
# Runs jobs and yields their results in order.
Runner = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]


def run_here(jobs: Sequence[Callable[[], R]]) -> Iterator[R]:
    """Run each job in the calling thread when its result is due. This is the default `Runner`."""
    for job in ticks(jobs, _PASS_SHARE) if len(jobs) > 1 else jobs:
        checkpoint()
        yield job()


def _apply(function: Callable[..., R], load: Callable[[], Any], *extras: Any) -> R:
    return function(load(), *extras)


def unchained(job: Callable[[], Any]) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """Split a job into its first loader, and the rest as a function of what that loads."""
    steps = []
    while isinstance(job, partial) and job.func is _apply:
        function, job, *extras = job.args
        steps.append((function, extras))
    return job, partial(_through, steps[::-1])


def _through(steps: Sequence[tuple[Callable[..., Any], Sequence[Any]]], value: Any) -> Any:
    for function, extras in steps:
        value = function(value, *extras)
    return value


@runtime_checkable
class Keeper(Protocol):
    """A runner that can hold batches where it works."""

    def kept(self, loaders: Sequence[Callable[[], T]], size: int) -> Sequence[Callable[[], T]]:
        """Return loaders of the same batches, `size` bytes in all, that load each only once."""


def _itself(value: T) -> T:
    return value


@dataclass(frozen=True)
class Batches(Generic[T_co]):
    """Lazy batches, each made by a loader. For a cluster, loaders and functions must pickle."""

    loaders: Sequence[Callable[[], T_co]]
    runner: Runner = run_here

    @staticmethod
    def held(values: Iterable[T]) -> "Batches[T]":
        """Wrap batches that are in memory already."""
        return Batches([partial(_itself, value) for value in values])

    def then(self, function: Callable[..., R], *extras: Iterable[Any]) -> "Batches[R]":
        """Lazily apply `function(batch, *extra)`; each of `extras` has one item for each batch."""
        jobs = zip(self.loaders, *extras, strict=True)
        return Batches([partial(_apply, function, *job) for job in jobs], self.runner)

    def map(self, function: Callable[..., R], *extras: Iterable[Any]) -> Iterator[R]:
        """Make one pass: `function` runs where each batch is, and only its result travels."""
        return iter(self.then(function, *extras))

    def __iter__(self) -> Iterator[T_co]:
        return self.runner(self.loaders)

    def __len__(self) -> int:
        return len(self.loaders)
