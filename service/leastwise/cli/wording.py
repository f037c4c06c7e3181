"""The service's advice, spelled for the command line."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from leastwise.answers.wording import Mention, reworded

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


def _with_subclasses(model: Any) -> Iterator[Any]:
    yield model
    for child in model.__subclasses__():
        yield from _with_subclasses(child)


@cache
def _option_names() -> frozenset[str]:
    import leastwise.api.request.naming
    import leastwise.api.request.rows
    import leastwise.models.predict  # noqa: F401  (these three load every model of options)
    from leastwise.engine.options import Options
    from leastwise.models.options.sent import fields_of
    from leastwise.tables.options import ReadOptions

    models = [*_with_subclasses(Options), *_with_subclasses(ReadOptions)]
    return frozenset(name for model in models for name in fields_of(model)) - _NOT_FLAGS


def _flag(option: str, value: Any = None) -> str:
    flag = option.replace("_", "-")
    if isinstance(value, list):
        return " ".join(_flag(option, item) for item in value)
    if value is None or value is True:
        return f"--{flag}"
    return f"--no-{flag}" if value is False else f"--{flag} {shlex.quote(str(value))}"


def _as_flag(mention: Mention) -> str:
    verb = {"Send": "Use", "send": "use"}.get(mention.verb or "", mention.verb)
    text = mention.value and mention.value.strip("'\"")
    flag = _flag(mention.option, {"true": True, "false": False}.get(text or "", text))
    return f"{verb} {flag}" if verb else flag


def respelled(message: str) -> str:
    """Write each option as its flag: `header=false` as --no-header, for example."""
    return reworded(message, _PHRASES, _option_names(), _as_flag)


def refusal(detail: str, fixes: Sequence[tuple[str, Any]]) -> str:
    """Write an error's message, and under it each option and value that would get past it."""
    tries = [
        f"  without {_flag(option)}" if value is None else f"  with {_flag(option, value)}"
        for option, value in fixes
    ]
    return "\n".join([respelled(detail), *["Try again:"] * bool(tries), *tries])
