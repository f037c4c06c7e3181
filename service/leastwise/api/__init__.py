"""HTTP: thin routes, the wire formats, and the one mapping of errors."""

from leastwise.api.app import create_app

__all__ = ["create_app"]
