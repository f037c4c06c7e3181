"""The `leastwise` command."""

from leastwise.cli.commands import app

__all__ = ["app"]
