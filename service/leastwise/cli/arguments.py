"""The API's options on the command line: how they are parsed, and their --help from OpenAPI."""

import os
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

Options = dict[str, Any]

_HELP_ALL = "--help-all"
_FEW = 12  # options, which --help can all describe


def with_options_of(operation_id: str) -> dict[str, Any]:
    """Give the settings of a command that takes the options of an API route."""

    class Command(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            ctx.meta[_HELP_ALL] = _HELP_ALL in args
            return super().parse_args(ctx, ["--help"] if _HELP_ALL in args else args)

        def format_options(self, ctx: Any, formatter: Any) -> None:
            groups = _help_groups(operation_id)
            is_brief = not ctx.meta.get(_HELP_ALL) and sum(map(len, groups.values())) > _FEW
            for place, (title, rows) in enumerate(groups.items()):
                with formatter.section(title):
                    if is_brief and place:
                        flags = " ".join(flag.removesuffix(" …") for flag, _ in rows)
                        lines = textwrap.wrap(flags, formatter.width - 2, break_on_hyphens=False)
                        formatter.write("".join(f"  {line}\n" for line in lines))
                    else:
                        formatter.write_dl(rows, col_max=24)
            super().format_options(ctx, formatter)
            formatter.write_paragraph()
            more = f" {_HELP_ALL} describes them all." * is_brief
            formatter.write_text(f"Repeat an option for a list.{more}")

    return {"cls": Command, "context_settings": {"ignore_unknown_options": True}}


def _help_groups(operation_id: str) -> dict[str, list[tuple[str, str]]]:
    """List each group's options as flags with their descriptions, the common ones first."""
    from leastwise.api.app import openapi_document

    operations = (o for path in openapi_document()["paths"].values() for o in path.values())
    operation = next(o for o in operations if o["operationId"] == operation_id)
    groups: dict[str, list[tuple[str, str]]] = {}
    for option in (p for p in operation.get("parameters", []) if p["in"] == "query"):
        flag, schema = option["name"].replace("_", "-"), option["schema"]
        text = option.get("description", "").replace("`", "")
        if choices := schema.get("enum"):
            text = f"{text} One of: {' '.join(map(str, choices))}"
        rows = groups.setdefault(option.get("x-group", "Other options"), [])
        rows.append((f"--[no-]{flag}" if schema.get("type") == "boolean" else f"--{flag} …", text))
    return groups


def split_arguments(
    arguments: list[str], *names: str, optional: str = ""
) -> tuple[list[str], Options]:
    """Find the positional arguments called `names`, and each --option's value or values."""
    positional, options = _split(arguments, lambda _: False)
    if len(positional) < len(names):  # as in `--interactions houses.csv`
        positional, options = _split(arguments, lambda word: word == "-" or os.path.exists(word))
    if not len(names) <= len(positional) <= len(names) + bool(optional):
        wanted = " and then ".join([*names, *[optional] * bool(optional)]) or "no FILE"
        raise typer.BadParameter(f"Give {wanted}, before the options. Repeat an option for a list.")
    return positional, options


def split_with_rows(arguments: list[str], *names: str) -> tuple[list[str], Any, Options]:
    """Split the arguments, and take the rows from a last one, FILE, unless --source has them."""
    if any(word.partition("=")[0] == "--source" for word in arguments):
        positional, options = split_arguments(arguments, *names)
        return positional, b"", options
    (*positional, file), options = split_arguments(arguments, *names, "FILE")
    return positional, rows_in(file), options


def _split(arguments: list[str], is_positional: Callable[[str], bool]) -> tuple[list[str], Options]:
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
        if name in ("data", "model", "x", "y", "self", "path", "as_frame", "on_written"):
            raise typer.BadParameter(f"--{name} is not an option here.")
        options.setdefault(name, []).append(value)
    return positional, {name: v[0] if len(v) == 1 else v for name, v in options.items()}


def rows_in(file: str) -> str | bytes:
    return sys.stdin.buffer.read() if file == "-" else file
