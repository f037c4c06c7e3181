"""The `leastwise` command. Each command imports what it needs when it runs, to start quickly."""

from leastwise.cli.commands import app

__all__ = ["app"]
