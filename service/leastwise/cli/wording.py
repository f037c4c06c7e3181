"""The service's advice, spelled for the command line."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any

_PHRASES = {
    "GET /v1/models lists them": "`leastwise models` lists them",
    "/docs lists the options": "--help lists the options",
    "Move or delete it first": "Move it with `leastwise alias NAME MODEL`, or remove it with "
    "`leastwise alias NAME --delete`",
    "Send the API key as the header `Authorization: Bearer <key>`": "Give the API key with --key",
    "Send it as Content-Type: application/json, the rows as `data`": "Give it a name that ends "
    "in .json",
    "Send it with Content-Type: application/x-npz": "Give it a name that ends in .npz",
    "`data` needs a `target`": "JSON rows need a `target`",
    "by cv_mse": "by the held-out RMSE",
}
_NOT_FLAGS = {"x", "y", "data", "feature_names", "id"}
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""{_QUOTED}|[^\s`]*[^\s`.,;:)]|[.,;]"""
# A user's own text comes in quotes, and is matched first so that it stays as it is.
_MENTION = re.compile(
    rf"""(?P<text>{_QUOTED})
    | `(?P<ticked>[a-z][a-z0-9_]*)(?:=(?P<ticked_value>[^`]+))?`
    | (?<![\w/?&-])(?P<bare>[a-z][a-z0-9_]*)=(?P<bare_value>{_VALUE})""",
    re.VERBOSE,
)


def _family(model: Any) -> Iterator[Any]:
    yield model
    for child in model.__subclasses__():
        yield from _family(child)


@cache
def _option_names() -> frozenset[str]:
    import leastwise.api.request.fitting
    import leastwise.models.predict  # noqa: F401  (with the line above, it loads the options)
    from leastwise.api.request.options import fields_of
    from leastwise.engine.options import Options
    from leastwise.tables.options import ReadOptions

    models = [*_family(Options), *_family(ReadOptions)]
    return frozenset(name for model in models for name in fields_of(model)) - _NOT_FLAGS


def _as_flag(found: re.Match[str]) -> str:
    name, value = found["ticked"] or found["bare"], found["ticked_value"] or found["bare_value"]
    if found["text"] or name not in _option_names():
        return found[0]
    flag = name.replace("_", "-")
    if value in (None, "true"):
        return f"--{flag}"
    if value == "false":
        return f"--no-{flag}"
    return f"--{flag} {value if re.fullmatch(_QUOTED, value) else shlex.quote(value)}"


def respelled(message: str) -> str:
    """`header=false` becomes --no-header, and `date_format` becomes --date-format."""
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _MENTION.sub(_as_flag, message).replace("Send --", "Use --").replace("send --", "use --")
