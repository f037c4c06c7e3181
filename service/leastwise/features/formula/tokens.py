"""The tokens of a formula, and the errors that point at one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from leastwise.core.errors import InvalidRequest, quoted

MAX_NESTING = 20
_CONTEXT = 25  # characters shown on each side of a mistake

NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(
    r"\s*(?:(?P<quoted>`(?:[^`]|``)+`|Q\((?:\"[^\"]+\"|'[^']+')\))"
    r"|(?:(?:np|numpy|math)\.)?(?P<call>\w[\w.]*)\("
    r"|(?P<name>[0-9.]{1,30}[eE][-+][0-9]+\b|\.?\w[\w.]*)"
    r"|(?P<sign>\*\*|[<>=!]=|%in%|[-+*/:^~().,<>=&|\[\]])|(?P<other>\S))"
)
_BACKTICKS = "Put a name with spaces or other characters in backticks, as in `sale price`."
# What someone probably meant by a sign that a formula has no use for in that place.
_HABITS = {
    "/": "Write I(a / b) for a ratio, or a + a:b for nesting. " + _BACKTICKS,
    "%in%": "Write a:b for nesting.",
    "|": "Send `absorb` for fixed effects, and write [d ~ z] for instruments.",
    "~": "Write instruments as y ~ x + [d ~ z].",
    "[": "Instruments go in one pair of square brackets, as a term of their own.",
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "&"], "Write a comparison as I(x > 10)."),
    **dict.fromkeys("'\"", "A category enters by its name, with a term a level. " + _BACKTICKS),
}


class Token(NamedTuple):
    """A word or a sign of a formula, and the character at which it starts."""

    kind: str  # a group of the pattern above, or "end"
    text: str
    at: int

    @property
    def name(self) -> str:
        """The column that it names."""
        if self.kind != "quoted":
            return self.text
        return self.text[3:-2] if self.text[0] == "Q" else self.text[1:-1].replace("``", "`")


def mistake(text: str, at: int, message: str, *columns: str) -> InvalidRequest:
    before = "…" * (at > _CONTEXT) + text[max(0, at - _CONTEXT) : at]
    after = text[at : at + _CONTEXT] + "…" * (len(text) > at + _CONTEXT)
    return InvalidRequest(
        f"`formula`, at character {at + 1} ({before + '▸' + after!r}): {message}",
        columns=[name[:200] for name in columns],
        errors=[(["formula", at], message)],
    )


class Tokens:
    """A formula's tokens, taken one at a time."""

    def __init__(self, text: str) -> None:
        self.text, self.depth = text, 0
        found = [(match.lastgroup or "", match) for match in _TOKEN.finditer(text.rstrip())]
        tokens = [Token(kind, m[kind], m.end() - len(m[0].lstrip())) for kind, m in found]
        self._waiting = [Token("end", "", len(text)), *reversed(tokens)]

    @property
    def next(self) -> Token:
        return self._waiting[-1]

    @property
    def after_next(self) -> Token:
        return self._waiting[-min(2, len(self._waiting))]

    @property
    def is_spaced_operand(self) -> bool:
        """Whether an operand follows a space alone, which is what a query string makes of a +."""
        token = self.next
        is_start = token.kind in ("quoted", "call", "name") or token.text in ("(", ".")
        return is_start and self.text[token.at - 1].isspace()

    def take(self) -> Token:
        return self._waiting.pop()

    def accept(self, *signs: str) -> str | None:
        return self.take().text if self.next.kind == "sign" and self.next.text in signs else None

    def mistake(self, at: int, message: str) -> InvalidRequest:
        return mistake(self.text, at, message)

    def expected(self, what: str, advice: str | None = None) -> InvalidRequest:
        token = self.next
        found = "the formula ends" if token.kind == "end" else f"there is {quoted(token.text)}"
        advice = advice or _HABITS.get(token.text, _BACKTICKS * (token.kind in ("other", "name")))
        return self.mistake(token.at, f"{what} is expected, and {found}. {advice}".rstrip())

    @contextmanager
    def nested(self, at: int, closer: str | None = ")") -> Iterator[None]:
        """Read what a bracket at this place holds, and then its `closer`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.mistake(at, f"Brackets may be nested at most {MAX_NESTING} deep.")
        yield
        if closer and not self.accept(closer):
            raise self.expected(f"`{closer}`")
        self.depth -= 1
