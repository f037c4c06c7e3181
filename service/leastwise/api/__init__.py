"""HTTP: thin routes, the wire formats, and the one mapping of errors."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leastwise.api.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> object:
    """Import `create_app` on first use, so that `leastwise fit` need not load FastAPI."""
    if name != "create_app":
        raise AttributeError(f"module 'leastwise.api' has no attribute {name!r}")
    from leastwise.api.app import create_app

    return create_app
