"""Open the store that LEASTWISE_STORE names."""

from pathlib import Path

from leastwise.core.errors import StoreUnavailable, quoted
from leastwise.registry.store import Store

_REDIS_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}


def open_store(location: str, max_bytes: int) -> Store:
    """Open "memory", a Redis or Valkey URL, or the path of a SQLite file."""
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
