"""What a store does. Each operation is atomic, also across processes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from leastwise.core.errors import (
    AliasMoved,
    ModelInUse,
    ModelNotFound,
    RegistryFull,
    listed,
    quoted,
)

MOST_MOVES = 100  # that an alias's history keeps


@dataclass(frozen=True)
class AliasMove:
    """An alias to point at a new model."""

    name: str
    only_from: str | None = None  # the id that it must still name; "" if it must not exist yet
    back: bool = False  # it returns to an earlier model


class Move(NamedTuple):
    """One entry of an alias's history."""

    id: str
    time: float | None = None  # in seconds since 1970; None before histories were kept
    back: bool = False


class JobEnd(NamedTuple):
    """The outcome of the job that made a model, which is stored with the model or not at all."""

    job_id: str
    outcome: bytes


class JobRecord(NamedTuple):
    """A stored job."""

    state: bytes
    outcome: bytes | None  # None until it ends
    age: float  # the seconds since it was renewed or ended, by the store's clock


@dataclass(frozen=True)
class Receipt:
    """What is kept with a model under its request's Idempotency-Key."""

    key: str
    content: bytes


@dataclass(frozen=True)
class Item:
    """A new model as a store takes it."""

    model_id: str
    document: bytes
    listing: bytes
    alias: AliasMove | None = None
    receipt: Receipt | None = None
    job: JobEnd | None = None


class KeyUsed(Exception):
    """There is a receipt under this key already."""

    def __init__(self, receipt: bytes) -> None:
        self.receipt = receipt


class JobEnded(Exception):
    """The job that made a model was cancelled or given up, so the model is not wanted."""


class JobStore(Protocol):
    """The jobs in a store."""

    def add(self, job_id: str, state: bytes, key: str | None, former: str) -> str:
        """Store a job, unless one other than `former` has its key. Return the id that has it."""

    def get(self, job_id: str) -> JobRecord | None: ...

    def renew(self, states: Mapping[str, bytes]) -> list[str]:
        """Write the states of jobs by id, but return the ids of those that have ended."""

    def end(self, job_id: str, outcome: bytes) -> None:
        """Write a job's outcome, unless it has one."""

    def newest_first(self) -> list[tuple[str, float, int]]:
        """List each job's id and age, and the size of its outcome."""

    def remove(self, job_ids: Sequence[str]) -> None: ...


class Store(Protocol):
    """Where models last. Any operation raises StoreUnavailable while it cannot be reached."""

    description: str  # for people; it holds no password
    durable: bool
    jobs: JobStore

    def put_all(self, items: Sequence[Item]) -> list[Exception | None]:
        """Store the items in order, each whole or not at all, and wait for the disk once.

        Return for each None, or why it was refused: JobEnded, KeyUsed, AliasMoved or RegistryFull.
        """

    def receipt(self, key: str) -> bytes | None: ...

    def get(self, model_id: str) -> bytes | None: ...

    def delete(self, model_id: str) -> None:
        """Raise ModelNotFound, or ModelInUse while an alias names the model."""

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        """List serial numbers and listings, newest first."""

    def missing(self, model_ids: Collection[str]) -> set[str]: ...

    def alias(self, name: str) -> str | None: ...

    def aliases(self) -> dict[str, str]: ...

    def history(self, name: str) -> list[Move]:
        """List what an alias has named, newest first and the present model included."""

    def set_alias(self, move: AliasMove, model_id: str) -> None:
        """Raise ModelNotFound if the model is not there, or AliasMoved."""

    def delete_alias(self, name: str) -> bool: ...

    def revision(self) -> int:
        """Count the times that a model was deleted or an alias changed."""

    def usage(self) -> tuple[int, int]:
        """Count the models, and their bytes."""

    def keep(self, name: str, value: str) -> str:
        """Return the value kept under `name`, after keeping `value` there if there was none."""

    def close(self) -> None: ...


def history_of(named: str | None, moves: list[Move]) -> list[Move]:
    """Complete an alias's recorded moves with its present model, if 0.2.0 pointed it there."""
    if named is None:
        return []
    return moves if moves and moves[0].id == named else [Move(named), *moves]


def not_found(name: str) -> ModelNotFound:
    return ModelNotFound(f"No model or alias is called {quoted(name)}. GET /v1/models lists them.")


def in_use(aliases: list[str]) -> ModelInUse:
    return ModelInUse(f"The alias {listed(aliases)} names this model. Move or delete it first.")


def alias_moved(name: str) -> AliasMoved:
    return AliasMoved(
        f"Another request moved the alias {quoted(name)}, and this update would lose its rows, so "
        f"nothing was kept. Send the update again, to the model {quoted(name)}."
    )


def over_cap(max_bytes: int) -> RegistryFull:
    return RegistryFull(
        f"The store would pass its {max_bytes:,} bytes, so the model was not kept. "
        "Delete models, or raise LEASTWISE_STORE_BYTES."
    )
