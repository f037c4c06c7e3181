"""What a store does. Each operation is atomic, also across processes."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from leastwise.errors import (
    ModelInUse,
    ModelNotFound,
    RegistryFull,
    StoreUnavailable,
    listed,
    quoted,
)

_REDIS_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}


class Store(Protocol):
    """Any operation raises StoreUnavailable while the store cannot be reached."""

    description: str  # for people; it holds no password
    durable: bool

    def put(self, model_id: str, document: bytes, listing: bytes) -> None:
        """Return only once the model is stored, or raise RegistryFull."""

    def get(self, model_id: str) -> bytes | None: ...

    def delete(self, model_id: str) -> None:
        """Raise ModelNotFound, or ModelInUse while an alias names the model."""

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        """Serial numbers and listings, newest first."""

    def missing(self, model_ids: Collection[str]) -> set[str]: ...

    def aliases(self) -> dict[str, str]: ...

    def set_alias(self, name: str, model_id: str) -> None:
        """Raise ModelNotFound if the model is not there."""

    def delete_alias(self, name: str) -> bool: ...

    def revision(self) -> int:
        """Changes whenever a model is deleted or an alias changes."""

    def usage(self) -> tuple[int, int]:
        """Models, and their bytes."""

    def keep(self, name: str, value: str) -> str:
        """The value kept under `name`, which is `value` if there was none."""

    def close(self) -> None: ...


def open_store(location: str, max_bytes: int) -> Store:
    """`location` is "memory", a Redis or Valkey URL, or the path of a SQLite file."""
    scheme, is_url, rest = location.partition("://")
    if is_url and scheme in _REDIS_SCHEMES:
        from leastwise.registry.redis import RedisStore

        return RedisStore(f"{_REDIS_SCHEMES[scheme]}://{rest}", max_bytes)
    if is_url:
        raise StoreUnavailable(
            f"LEASTWISE_STORE cannot be a {quoted(scheme)} URL. Give the path of a SQLite file, "
            "a redis:// URL, or `memory`."
        )
    from leastwise.registry.sqlite import SqliteStore

    path = None if location == "memory" else Path(location).expanduser()
    return SqliteStore(path, max_bytes)


def not_found(name: str) -> ModelNotFound:
    return ModelNotFound(f"No model or alias is called {quoted(name)}. GET /v1/models lists them.")


def in_use(aliases: list[str]) -> ModelInUse:
    return ModelInUse(f"The alias {listed(aliases)} names this model. Move or delete it first.")


def over_cap(max_bytes: int) -> RegistryFull:
    return RegistryFull(
        f"The store would pass its {max_bytes:,} bytes, so the model was not kept. "
        "Delete models, or raise LEASTWISE_STORE_BYTES."
    )
