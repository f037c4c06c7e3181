"""Options that only the service knows. It validates them, so they are not listed again here."""

import os
import sys
from collections.abc import Callable
from typing import Any

import typer


def split_arguments(arguments: list[str], *names: str) -> tuple[list[str], dict[str, Any]]:
    """The positional arguments called `names`, and each --option's values."""
    positional, options = _split(arguments, lambda _: False)
    if len(positional) < len(names):  # as in `--interactions houses.csv`
        positional, options = _split(arguments, os.path.exists)
    if len(positional) != len(names):
        raise typer.BadParameter(f"Give {' and then '.join(names)}, before the options.")
    return positional, options


def _split(
    arguments: list[str], is_positional: Callable[[str], bool]
) -> tuple[list[str], dict[str, Any]]:
    positional: list[str] = []
    options: dict[str, list[str]] = {}
    waiting = arguments[::-1]
    while waiting:
        word = waiting.pop()
        if not word.startswith("--"):
            positional.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        name = name.replace("-", "_")
        if name.startswith("no_") and not equals:
            name, value = name[3:], "false"
        elif not equals:
            bare = not waiting or waiting[-1].startswith("--") or is_positional(waiting[-1])
            value = "true" if bare else waiting.pop()
        if name in ("data", "model", "x", "y", "self"):
            raise typer.BadParameter(f"--{name} is not an option here.")
        options.setdefault(name, []).append(value)
    return positional, {name: v[0] if len(v) == 1 else v for name, v in options.items()}


def rows_in(file: str) -> Any:
    return sys.stdin.buffer.read() if file == "-" else file
