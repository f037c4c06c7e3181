"""The grammar of a formula, from the loosest binding to the tightest.

formula  = [factor] "~" sum
sum      = ["-"] crossing {["+" | "-"] crossing}      a space alone is a "+"
crossing = product {"*" product}
product  = power {":" power}
power    = atom ["^" count]
atom     = "(" sum ")" | "." | "0" | "1" | factor
factor   = name | function "(" name ")" | "I(" name "^" count ")"
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from leastwise.core.errors import InvalidRequest, listed, quoted
from leastwise.features.options import MAX_DEGREE
from leastwise.features.terms import TERMS

MAX_NESTING = 20
SMOOTH, AS_IS = "s", "I"
TRANSFORMS = ("log", "sqrt")
_CONTEXT = 25  # characters shown on each side of a mistake

_TOKEN = re.compile(
    r"\s*(?:(?P<quoted>`(?:[^`]|``)+`)|(?P<call>\w[\w.]*)\(|(?P<name>\.?\w[\w.]*)"
    r"|(?P<sign>\*\*|[-+*:^~().])|(?P<other>\S))"
)


class Token(NamedTuple):
    kind: str  # a group of the pattern above, or "end"
    text: str
    at: int


@dataclass(frozen=True)
class Factor:
    """A column, or a function of one."""

    name: str
    at: int  # where the name starts
    function: str | None = None
    exponent: int = 1


@dataclass(frozen=True)
class Symbol:
    text: Literal[".", "0", "1"]
    at: int


@dataclass(frozen=True)
class Operation:
    """`signs` has one for each operand. In a sum each is + or -; otherwise all are the same."""

    signs: tuple[str, ...]
    operands: tuple["Node", ...]
    at: int


Node = Factor | Symbol | Operation


@dataclass(frozen=True)
class Formula:
    text: str
    target: Factor | None
    terms: Node
    intercept: bool | None  # None unless it has a 0 or a 1

    def mistake(self, at: int, message: str, *columns: str) -> InvalidRequest:
        return _mistake(self.text, at, message, *columns)


def leaves(node: Node, *, kept: bool = True) -> Iterator[tuple[Factor | Symbol, bool]]:
    """Each with whether it is added rather than taken away."""
    if not isinstance(node, Operation):
        yield node, kept
        return
    for sign, operand in zip(node.signs, node.operands, strict=True):
        yield from leaves(operand, kept=kept and sign != "-")


def _mistake(text: str, at: int, message: str, *columns: str) -> InvalidRequest:
    before = "…" * (at > _CONTEXT) + text[max(0, at - _CONTEXT) : at]
    after = text[at : at + _CONTEXT] + "…" * (len(text) > at + _CONTEXT)
    return InvalidRequest(
        f"`formula`, at character {at + 1} ({before + '▸' + after!r}): {message}",
        columns=[name[:200] for name in columns],
        errors=[(["formula", at], message)],
    )


@lru_cache(maxsize=32)
def parse(text: str) -> Formula:
    return _Parser(text).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        found = [(match.lastgroup or "", match) for match in _TOKEN.finditer(text.rstrip())]
        tokens = [Token(kind, match[kind], match.start(kind)) for kind, match in found]
        self.waiting = [Token("end", "", len(text)), *reversed(tokens)]
        self.depth = 0
        self.intercept: bool | None = None

    @property
    def next(self) -> Token:
        return self.waiting[-1]

    def accept(self, *signs: str) -> str | None:
        return (
            self.waiting.pop().text
            if self.next.kind == "sign" and self.next.text in signs
            else None
        )

    def expected(self, what: str) -> InvalidRequest:
        token = self.next
        found = "the formula ends" if token.kind == "end" else f"there is {quoted(token.text)}"
        hint = " Put a name with other characters in backticks." * (token.kind == "other")
        return _mistake(self.text, token.at, f"{what} is expected, and {found}.{hint}")

    def formula(self) -> Formula:
        target = None
        if not self.accept("~"):
            start, target = self.next.at, self.factor()
            if target.function not in (None, *TRANSFORMS):
                message = "The target may be a column, or its log or sqrt."
                raise _mistake(self.text, start, message)
            if not self.accept("~"):
                raise self.expected("`~`, as in y ~ a + b,")
        terms = self.sum()
        if self.next.kind != "end":
            raise self.expected("`+`, `-`, `*` or `:`")
        return Formula(self.text, target, terms, self.intercept)

    def sum(self) -> Node:
        at, signs, operands = self.next.at, [], []
        sign: str | None = self.accept("+", "-") or "+"
        while sign:
            sign = self.accept("-") or sign if sign == "+" else sign
            operand = self.crossing()
            if isinstance(operand, Symbol) and operand.text != "." and not self.depth:
                self.intercept = (operand.text == "1") == (sign == "+")
            else:
                signs.append(sign)
                operands.append(operand)
            sign = self.accept("+", "-") or ("+" if self.starts_a_term() else None)
        return Operation(tuple(signs), tuple(operands), at)

    def starts_a_term(self) -> bool:
        token = self.next
        is_start = token.kind in ("quoted", "call", "name") or token.text in ("(", ".")
        return is_start and self.text[token.at - 1].isspace()

    def crossing(self) -> Node:
        at, operands = self.next.at, [self.product()]
        while self.accept("*"):
            operands.append(self.product())
        return _joined("*", operands, at)

    def product(self) -> Node:
        at, operands = self.next.at, [self.power()]
        while self.accept(":"):
            operands.append(self.power())
        return _joined(":", operands, at)

    def power(self) -> Node:
        """Of a column, its power. Of several terms, their products up to that order, as in R."""
        at, base = self.next.at, self.atom()
        if not self.accept("^", "**"):
            return base
        exponent = self.exponent()
        if not isinstance(base, Factor):
            return Operation((f"^{exponent}",), (base,), at)
        if base.function:
            raise _mistake(self.text, at, "Only a column can be raised to a power, as in x^2.")
        return replace(base, exponent=exponent)

    def exponent(self) -> int:
        if self.next.kind != "name" or self.next.text not in map(str, range(1, MAX_DEGREE + 1)):
            raise self.expected(f"A whole power from 1 to {MAX_DEGREE}")
        return int(self.waiting.pop().text)

    def atom(self) -> Node:
        token = self.next
        if self.accept("("):
            self.depth += 1
            if self.depth > MAX_NESTING:
                message = f"Brackets may be nested at most {MAX_NESTING} deep."
                raise _mistake(self.text, token.at, message)
            inner = self.sum()
            self.close()
            self.depth -= 1
            return inner
        if token.kind != "call" and token.text in (".", "0", "1"):
            self.waiting.pop()
            return Symbol(token.text, token.at)  # type: ignore[arg-type]
        return self.factor()

    def factor(self) -> Factor:
        if self.next.kind != "call":
            return self.column("A column or a function of one")
        call = self.waiting.pop()
        known = [*(term.function for term in TERMS.values() if term.function), SMOOTH, AS_IS]
        if call.text not in known:
            message = f"{quoted(call.text)} is not a function. They are {listed(known, 20)}."
            raise _mistake(self.text, call.at, message)
        factor = replace(self.column(f"A column, alone inside {call.text}(),"), function=call.text)
        if call.text == AS_IS and self.accept("^", "**"):
            factor = replace(factor, exponent=self.exponent())
        self.close()
        return factor

    def column(self, what: str) -> Factor:
        if self.next.kind not in ("name", "quoted"):
            raise self.expected(what)
        kind, text, at = self.waiting.pop()
        return Factor(text[1:-1].replace("``", "`") if kind == "quoted" else text, at)

    def close(self) -> None:
        if not self.accept(")"):
            raise self.expected("`)`")


def _joined(sign: str, operands: list[Node], at: int) -> Node:
    if len(operands) == 1:
        return operands[0]
    return Operation((sign,) * len(operands), tuple(operands), at)
