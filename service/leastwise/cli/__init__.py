"""The `leastwise` command. Each command imports what it needs when it runs, to start quickly."""

from leastwise.cli import commands, serving  # noqa: F401  (they register their commands)
from leastwise.cli.session import app

__all__ = ["app"]
