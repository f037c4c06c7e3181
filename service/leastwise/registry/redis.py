"""A store on Redis or Valkey, which any number of replicas may share."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import orjson

from leastwise.core.errors import RegistryFull, StoreUnavailable
from leastwise.registry.store import (
    AliasMove,
    Item,
    KeyUsed,
    Receipt,
    alias_moved,
    in_use,
    not_found,
    over_cap,
)

_LARGEST_VALUE = 512 << 20
_REST_SECONDS = 1
_NAMES = ("documents", "listings", "order", "aliases", "facts", "receipts", "receipt_keys")
_KEYS = [f"leastwise:{name}" for name in _NAMES]
_DOCUMENTS, _LISTINGS, _ORDER, _ALIASES, _FACTS, _RECEIPTS, _RECEIPT_KEYS = _KEYS
# Scripts run whole, so a crash or a rival replica never sees half a change.
_PRELUDE = f"local {', '.join(_NAMES)} = unpack(KEYS)\n"
_ANY_MODEL = "*"
_PUT = f"""
local id, document, listing, most_bytes, alias, only_from, key, receipt = unpack(ARGV)
if redis.call('HEXISTS', listings, id) == 1 then return 'stored' end
local earlier = key ~= '' and redis.call('HGET', receipts, key)
if earlier then return {{earlier}} end
if only_from ~= '{_ANY_MODEL}' and (redis.call('HGET', aliases, alias) or '') ~= only_from then
    return 'alias moved'
end
local size = #document + #receipt
if (redis.call('HGET', facts, 'bytes') or 0) + size > tonumber(most_bytes) then return 'full' end
redis.call('HSET', documents, id, document)
redis.call('HSET', listings, id, listing)
redis.call('ZADD', order, redis.call('HINCRBY', facts, 'serial', 1), id)
redis.call('HINCRBY', facts, 'bytes', size)
if key ~= '' then
    redis.call('HSET', receipts, key, receipt)
    redis.call('HSET', receipt_keys, id, key)
end
if alias ~= '' then
    redis.call('HSET', aliases, alias, id)
    redis.call('HINCRBY', facts, 'revision', 1)
end
return 'stored'
"""
_DELETE = """
local all, names = redis.call('HGETALL', aliases), {}
for i = 1, #all, 2 do if all[i + 1] == ARGV[1] then table.insert(names, all[i]) end end
if #names > 0 then return names end
local size = redis.call('HSTRLEN', documents, ARGV[1])
if redis.call('HDEL', documents, ARGV[1]) == 0 then return 0 end
redis.call('HDEL', listings, ARGV[1])
redis.call('ZREM', order, ARGV[1])
local key = redis.call('HGET', receipt_keys, ARGV[1])
if key then
    size = size + redis.call('HSTRLEN', receipts, key)
    redis.call('HDEL', receipts, key)
    redis.call('HDEL', receipt_keys, ARGV[1])
end
redis.call('HINCRBY', facts, 'bytes', -size)
return redis.call('HINCRBY', facts, 'revision', 1)
"""
_PAGE = """
local found = redis.call('ZREVRANGEBYSCORE', order, ARGV[1], 0, 'WITHSCORES', 'LIMIT', 0, ARGV[2])
for i = 1, #found, 2 do found[i] = redis.call('HGET', listings, found[i]) end
return found
"""
# As JSON, since the client would parse each name and id in Python.
_ALL_ALIASES = "return cjson.encode(redis.call('HGETALL', aliases))"
_SET_ALIAS = """
if redis.call('HEXISTS', listings, ARGV[2]) == 0 then return 0 end
redis.call('HSET', aliases, ARGV[1], ARGV[2])
return redis.call('HINCRBY', facts, 'revision', 1)
"""
_DELETE_ALIAS = """
if redis.call('HDEL', aliases, ARGV[1]) == 0 then return 0 end
return redis.call('HINCRBY', facts, 'revision', 1)
"""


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
    """The command that runs a script."""
    return "EVAL", _PRELUDE + script, len(_KEYS), *_KEYS, *values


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
        if max(len(item.document), len(receipt.content)) >= _LARGEST_VALUE:
            return "ECHO", "too large"  # Redis would drop the connection, and the other items
        only_from = _ANY_MODEL if alias.only_from is None else alias.only_from
        extras = self._max_bytes, alias.name, only_from, receipt.key, receipt.content
        return _evaluation(_PUT, item.model_id, item.document, item.listing, *extras)

    def _refusal(self, item: Item, reply: object) -> Exception | None:
        match reply:
            case [bytes() as receipt]:
                return KeyUsed(receipt)
            case b"alias moved" if item.alias:
                return alias_moved(item.alias.name)
            case b"full":
                return over_cap(self._max_bytes)
            case b"too large":
                return RegistryFull("The model is past Redis's limit of 512 MiB. Use fewer rows.")
            case Exception():
                return _translated(reply)
        return None

    def receipt(self, key: str) -> bytes | None:
        content: bytes | None = self._send("HGET", _RECEIPTS, key)
        return content

    def get(self, model_id: str) -> bytes | None:
        document: bytes | None = self._send("HGET", _DOCUMENTS, model_id)
        return document

    def delete(self, model_id: str) -> None:
        outcome = self._run(_DELETE, model_id)
        if isinstance(outcome, list):
            raise in_use([name.decode() for name in outcome])
        if not outcome:
            raise not_found(model_id)

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        found = self._run(_PAGE, "+inf" if before is None else f"({before}", limit)
        return list(zip(map(int, found[1::2]), found[::2], strict=True))

    def missing(self, model_ids: Collection[str]) -> set[str]:
        serials = self._send("ZMSCORE", _ORDER, *model_ids) if model_ids else []
        return {key for key, serial in zip(model_ids, serials, strict=True) if serial is None}

    def alias(self, name: str) -> str | None:
        model_id: bytes | None = self._send("HGET", _ALIASES, name)
        return model_id.decode() if model_id else None

    def aliases(self) -> dict[str, str]:
        names_and_ids = list(orjson.loads(self._run(_ALL_ALIASES)))
        return dict(zip(names_and_ids[::2], names_and_ids[1::2], strict=True))

    def set_alias(self, name: str, model_id: str) -> None:
        if not self._run(_SET_ALIAS, name, model_id):
            raise not_found(model_id)

    def delete_alias(self, name: str) -> bool:
        return bool(self._run(_DELETE_ALIAS, name))

    def revision(self) -> int:
        return int(self._send("HGET", _FACTS, "revision") or 0)

    def usage(self) -> tuple[int, int]:
        return self._send("ZCARD", _ORDER), int(self._send("HGET", _FACTS, "bytes") or 0)

    def keep(self, name: str, value: str) -> str:
        self._send("HSETNX", _FACTS, name, value)
        return str(self._send("HGET", _FACTS, name).decode())

    def close(self) -> None:
        self._client.close()
