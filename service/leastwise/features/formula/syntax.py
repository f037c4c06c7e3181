"""The grammar of a formula, from the loosest binding to the tightest.

formula  = [factor] "~" sum
sum      = ["-"] term {["+" | "-"] term}              a space alone is a "+"
term     = crossing | "[" sum "~" sum "]"
crossing = product {"*" product}
product  = power {":" power}
power    = atom ["^" count]
atom     = "(" sum ")" | "." | "0" | "1" | factor
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from leastwise.core.errors import InvalidRequest
from leastwise.features.formula.factors import OFFSET, Factor, exponent, factor
from leastwise.features.formula.tokens import Tokens, mistake

TRANSFORMS = ("log", "sqrt")


@dataclass(frozen=True)
class Symbol:
    """The dot for all other columns, or the 0 or 1 that sets the intercept."""

    text: Literal[".", "0", "1"]
    at: int


@dataclass(frozen=True)
class Combination:
    """Operands with a sign each. In a sum each is + or -; otherwise all are the same."""

    signs: tuple[str, ...]
    operands: tuple["Node", ...]
    at: int


Node = Factor | Symbol | Combination


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose names are not yet known to be columns."""

    text: str
    target: Factor | None
    terms: Node
    intercept: bool | None = None  # None unless it has a 0 or a 1
    offsets: tuple[Factor, ...] = ()
    # The two sides of [d ~ z]. The left is among the `terms` too.
    endogenous: Node | None = None
    instruments: Node | None = None

    def mistake(self, at: int, message: str, *columns: str) -> InvalidRequest:
        return mistake(self.text, at, message, *columns)


def leaves(node: Node | None, *, kept: bool = True) -> Iterator[tuple[Factor | Symbol, bool]]:
    """Yield each factor and symbol, with whether it is added rather than taken away."""
    if isinstance(node, Combination):
        for sign, operand in zip(node.signs, node.operands, strict=True):
            yield from leaves(operand, kept=kept and sign != "-")
    elif node is not None:
        yield node, kept


@lru_cache(maxsize=32)
def parse(text: str) -> Formula:
    return _Parser(text).formula()


class _Parser(Tokens):
    """A recursive descent parser, with a method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.intercept: bool | None = None
        self.offsets: list[Factor] = []
        self.bracket: tuple[Node, Node] | None = None

    def formula(self) -> Formula:
        target = None
        if not self.accept("~"):
            start, target = self.next.at, factor(self)
            if target.steps or target.function not in (None, *TRANSFORMS):
                message = (
                    "The target may be a column, or its log or sqrt. For counts with zeros, send "
                    "family=poisson; for anything else, add it to the table as a column."
                )
                raise self.mistake(start, message)
            if not self.accept("~"):
                raise self.expected("`~`, as in y ~ a + b,")
        terms = self.sum()
        if self.next.kind != "end":
            raise self.expected("`+`, `-`, `*` or `:`")
        sides = self.bracket or (None, None)
        return Formula(self.text, target, terms, self.intercept, tuple(self.offsets), *sides)

    def sum(self) -> Node:
        at, signs, operands = self.next.at, [], []
        sign: str | None = self.accept("+", "-") or "+"
        while sign:
            sign = self.accept("-") or sign if sign == "+" else sign
            is_added = sign == "+" and not self.depth
            is_first_bracket = is_added and not self.bracket and self.next.text == "["
            operand = self.instrumented() if is_first_bracket else self.crossing()
            if isinstance(operand, Symbol) and operand.text != "." and not self.depth:
                self.intercept = (operand.text == "1") == (sign == "+")
            elif isinstance(operand, Factor) and operand.function == OFFSET and is_added:
                self.offsets.append(operand)
            else:
                signs.append(sign)
                operands.append(operand)
            sign = self.accept("+", "-") or ("+" if self.is_spaced_operand else None)
        return Combination(tuple(signs), tuple(operands), at)

    def instrumented(self) -> Node:
        with self.nested(self.take().at, "]"):
            endogenous = self.sum()
            if not self.accept("~"):
                raise self.expected("`~`, as in [d ~ z],")
            self.bracket = endogenous, self.sum()
        for leaf, _ in (*leaves(endogenous), *leaves(self.bracket[1])):
            if isinstance(leaf, Symbol):
                message = f"[d ~ z] takes columns by name, not {leaf.text}."
                raise self.mistake(leaf.at, message)
        return endogenous

    def crossing(self) -> Node:
        return self.joined("*", self.product)

    def product(self) -> Node:
        return self.joined(":", self.power)

    def joined(self, sign: str, operand: Callable[[], Node]) -> Node:
        at, operands = self.next.at, [operand()]
        while self.accept(sign):
            operands.append(operand())
        signs = (sign,) * len(operands)
        return Combination(signs, tuple(operands), at) if len(operands) > 1 else operands[0]

    def power(self) -> Node:
        """Read a column's power, or the products of several terms up to that order, as in R."""
        at, base = self.next.at, self.atom()
        if not self.accept("^", "**"):
            return base
        order = exponent(self)
        if not isinstance(base, Factor):
            return Combination((f"^{order}",), (base,), at)
        if base.function:
            raise self.mistake(at, "Write the power of a function as I(log(x)^2).")
        return replace(base, exponent=order)

    def atom(self) -> Node:
        token = self.next
        if self.accept("("):
            with self.nested(token.at):
                return self.sum()
        if token.kind != "call" and token.text in (".", "0", "1"):
            self.take()
            return Symbol(token.text, token.at)  # type: ignore[arg-type]
        return factor(self)
