"""Leastwise: a trustworthy regression model from a table in one call."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leastwise.client import Client, ServiceError

__all__ = ["Client", "ServiceError"]


def __getattr__(name: str) -> object:
    """The client is imported on first use, so that `leastwise --help` need not wait for numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    from leastwise import client

    return getattr(client, name)
