"""The key that the service makes for itself when it is given none."""

import secrets
from contextlib import closing

from leastwise.core.settings import Settings, default_store
from leastwise.registry.location import open_store


def generated_key(settings: Settings) -> str:
    """Return the key, made on first use. With a store in memory, the default store keeps it."""
    location = default_store() if settings.store == "memory" else settings.store
    with closing(open_store(location, settings.store_bytes)) as store:
        return store.keep("api_key", secrets.token_hex(24))
