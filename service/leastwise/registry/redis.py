"""A store on Redis or Valkey, which any number of replicas may share."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import orjson

from leastwise.core.errors import RegistryFull, StoreUnavailable
from leastwise.registry import redis_scripts as scripts
from leastwise.registry.redis_scripts import KEYS
from leastwise.registry.store import (
    AliasMove,
    Item,
    JobEnd,
    JobEnded,
    JobRecord,
    JobStore,
    KeyUsed,
    Move,
    Receipt,
    alias_moved,
    history_of,
    in_use,
    not_found,
    over_cap,
)

_LARGEST_VALUE = 512 << 20
_REST_SECONDS = 1


def _unavailable(cause: str) -> StoreUnavailable:
    return StoreUnavailable(
        f"The store cannot be used ({cause}). Models that are in memory still predict; "
        "try again shortly."
    )


def _translated(error: Exception) -> RegistryFull | StoreUnavailable:
    if any(sign in str(error) for sign in ("maxmemory", "No space left")):
        return RegistryFull("The store has no room. Delete models, or give it more.")
    return _unavailable(type(error).__name__)


def _evaluation(script: str, *values: object) -> tuple[object, ...]:
    """Build the command that runs a script."""
    return "EVAL", scripts.PRELUDE + script, len(KEYS), *KEYS.values(), *values


def _only_from(move: AliasMove) -> str:
    return scripts.ANY_MODEL if move.only_from is None else move.only_from


def _too_large(what: str) -> RegistryFull:
    return RegistryFull(f"{what} is past Redis's limit of 512 MiB. Use fewer rows.")


class _RedisJobs:
    """A `JobStore` in Redis."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self._run = run

    def add(self, job_id: str, state: bytes, key: str | None, former: str) -> str:
        return str(self._run(scripts.ADD_JOB, job_id, state, key or "", former).decode())

    def get(self, job_id: str) -> JobRecord | None:
        found = self._run(scripts.GET_JOB, job_id)
        return JobRecord(found[0], found[1], float(found[2])) if found else None

    def renew(self, states: Mapping[str, bytes]) -> list[str]:
        ended = self._run(scripts.RENEW_JOBS, *chain.from_iterable(states.items()))
        return [job_id.decode() for job_id in ended]

    def end(self, job_id: str, outcome: bytes) -> None:
        if len(outcome) >= _LARGEST_VALUE:
            raise _too_large("The answer")
        self._run(scripts.END_JOB, job_id, outcome)

    def newest_first(self) -> list[tuple[str, float, int]]:
        return list(map(tuple, orjson.loads(self._run(scripts.NEWEST_JOBS))))

    def remove(self, job_ids: Sequence[str]) -> None:
        self._run(scripts.REMOVE_JOBS, *job_ids)


class RedisStore:
    """A `Store` in Redis."""

    durable = True

    def __init__(self, url: str, max_bytes: int) -> None:
        try:
            import redis.backoff
            import redis.retry
        except ImportError as error:
            message = 'A Redis store needs its extra: pip install ".[redis]" in the checkout.'
            raise StoreUnavailable(message) from error
        self._max_bytes, self._errors, self._resting_until = max_bytes, redis.exceptions, 0.0
        try:
            parts = urlsplit(url)
            self._client: Any = redis.Redis.from_url(
                url,
                protocol=2,
                socket_connect_timeout=1,
                socket_timeout=5,
                retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            )
        except ValueError:
            raise StoreUnavailable(
                "LEASTWISE_STORE is not a URL like redis://host:6379/0."
            ) from None
        self.description = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.jobs: JobStore = _RedisJobs(self._run)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        if time.monotonic() < self._resting_until:
            raise _unavailable("TimeoutError")
        try:
            yield
        except self._errors.RedisError as error:
            if isinstance(error, self._errors.TimeoutError):  # or each caller would wait its turn
                self._resting_until = time.monotonic() + _REST_SECONDS
            raise _translated(error) from error

    def _send(self, *command: object) -> Any:
        with self._translating_errors():
            return self._client.execute_command(*command)

    def _run(self, script: str, *values: object) -> Any:
        return self._send(*_evaluation(script, *values))

    def put_all(self, items: Sequence[Item]) -> list[Exception | None]:
        pipeline = self._client.pipeline(transaction=False)
        for item in items:
            pipeline.execute_command(*self._put_command(item))
        with self._translating_errors():
            replies = pipeline.execute(raise_on_error=False)
        return [self._refusal(item, reply) for item, reply in zip(items, replies, strict=True)]

    def _put_command(self, item: Item) -> tuple[object, ...]:
        alias, receipt = item.alias or AliasMove(""), item.receipt or Receipt("", b"")
        job = item.job or JobEnd("", b"")
        if max(len(item.document), len(receipt.content), len(job.outcome)) >= _LARGEST_VALUE:
            return "ECHO", "too large"  # Redis would drop the connection, and the other items
        extras = self._max_bytes, alias.name, _only_from(alias), receipt.key, receipt.content, *job
        return _evaluation(scripts.PUT, item.model_id, item.document, item.listing, *extras)

    def _refusal(self, item: Item, reply: object) -> Exception | None:
        match reply:
            case [bytes() as receipt]:
                return KeyUsed(receipt)
            case b"alias moved" if item.alias:
                return alias_moved(item.alias.name)
            case b"job ended":
                return JobEnded()
            case b"full":
                return over_cap(self._max_bytes)
            case b"too large":
                return _too_large("The model")
            case Exception():
                return _translated(reply)
        return None

    def receipt(self, key: str) -> bytes | None:
        content: bytes | None = self._send("HGET", KEYS["receipts"], key)
        return content

    def get(self, model_id: str) -> bytes | None:
        document: bytes | None = self._send("HGET", KEYS["documents"], model_id)
        return document

    def delete(self, model_id: str) -> None:
        outcome = self._run(scripts.DELETE, model_id)
        if isinstance(outcome, list):
            raise in_use([name.decode() for name in outcome])
        if not outcome:
            raise not_found(model_id)

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        found = self._run(scripts.PAGE, "+inf" if before is None else f"({before}", limit)
        return list(zip(map(int, found[1::2]), found[::2], strict=True))

    def missing(self, model_ids: Collection[str]) -> set[str]:
        serials = self._send("ZMSCORE", KEYS["order"], *model_ids) if model_ids else []
        return {key for key, serial in zip(model_ids, serials, strict=True) if serial is None}

    def alias(self, name: str) -> str | None:
        model_id: bytes | None = self._send("HGET", KEYS["aliases"], name)
        return model_id.decode() if model_id else None

    def aliases(self) -> dict[str, str]:
        names_and_ids = list(orjson.loads(self._run(scripts.ALL_ALIASES)))
        return dict(zip(names_and_ids[::2], names_and_ids[1::2], strict=True))

    def history(self, name: str) -> list[Move]:
        named, moves = self._run(scripts.HISTORY, name)
        return history_of(named and named.decode(), [Move(*m) for m in orjson.loads(moves or "[]")])

    def set_alias(self, move: AliasMove, model_id: str) -> None:
        values = move.name, model_id, _only_from(move), int(move.back)
        if refusal := self._run(scripts.SET_ALIAS, *values):
            raise not_found(model_id) if refusal == b"no model" else alias_moved(move.name)

    def delete_alias(self, name: str) -> bool:
        return bool(self._run(scripts.DELETE_ALIAS, name))

    def revision(self) -> int:
        return int(self._send("HGET", KEYS["facts"], "revision") or 0)

    def usage(self) -> tuple[int, int]:
        size = int(self._send("HGET", KEYS["facts"], "bytes") or 0)
        return self._send("ZCARD", KEYS["order"]), size

    def keep(self, name: str, value: str) -> str:
        self._send("HSETNX", KEYS["facts"], name, value)
        return str(self._send("HGET", KEYS["facts"], name).decode())

    def close(self) -> None:
        self._client.close()
