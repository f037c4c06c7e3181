"""The grammar of a formula's factors, which are columns and functions of them.

factor     = name | function "(" arithmetic ")" | "poly(" arithmetic "," count ")"
arithmetic = operand {operator operand}                bound as in R
operand    = number | name | "-" operand | "(" arithmetic ")" | function "(" arithmetic ")"
"""

import math
from dataclasses import dataclass, replace

from leastwise.core.errors import InvalidRequest, listed, quoted
from leastwise.features.formula.tokens import NUMBER, Token, Tokens
from leastwise.features.options import MAX_DEGREE
from leastwise.features.terms import TERMS
from leastwise.features.terms.arithmetic import (
    CALL,
    COMPARISON,
    MAX_STEPS,
    NEGATIVE,
    OPERATIONS,
    POWER,
    SIGN,
)
from leastwise.features.terms.category import Category

SMOOTH, AS_IS, POLYNOMIAL, OFFSET = "s", "I", "poly", "offset"
_SYNONYMS = dict.fromkeys(["factor", "as.factor"], Category.function) | {"absolute": "abs"}
_ARITHMETIC = [name for name, own in OPERATIONS.items() if own.binding == CALL]
_BINARY = [name for name, own in OPERATIONS.items() if own.arity == 2]

_BASELINE = "Write C(g), and name its first level in the option `baseline`, as g=a."
_OTHER_BASE = "For another base, write log10(x) or I(log(x) / log(2))."
# Our spelling of the functions that R and patsy have, and of their further arguments.
_INSTEAD = {
    name: advice
    for names, advice in {
        "ln": "Write log(x).",
        "log log2": _OTHER_BASE,
        "C relevel Treatment": _BASELINE,
        "bs ns cr te": "For a curve, write s(x) with method=additive, or poly(x, 3).",
        "s": "A curve takes one column, and chooses its own smoothness.",
        "scale standardize center": "Write the numbers out, as in I((x - 5) / 2); the report has "
        "`scaled_coefficients` too.",
        "power pow square": "Write I(x^2).",
        "ifelse where cut pmax pmin maximum minimum": "Use comparisons, as in I((x > 5) * x).",
        "interaction": "Write a:b.",
        "as.numeric": "Name the column in the option `numeric`.",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Factor:
    """A column, or a function of one, or a function of the arithmetic in `steps`."""

    name: str  # of its first column
    at: int  # where that name starts
    function: str | None = None
    exponent: int = 1
    steps: tuple["Factor | float | str", ...] = ()  # in postfix order

    @property
    def columns(self) -> list["Factor"]:
        return [step for step in self.steps if isinstance(step, Factor)] or [self]


Steps = list[Factor | float | str]


def factor(tokens: Tokens) -> Factor:
    if tokens.next.kind != "call":
        return _column(tokens, "A column or a function of one")
    call = tokens.take()
    function = _SYNONYMS.get(call.text) or call.text
    of_column = [term.function for term in TERMS.values() if term.function]
    known = [*dict.fromkeys([*of_column, *_ARITHMETIC, SMOOTH, AS_IS, POLYNOMIAL, OFFSET])]
    if function not in known:
        raise _unknown(tokens, call, known)
    with tokens.nested(call.at):
        # Alone in its brackets, even 2020 is the name of a column.
        is_alone = tokens.after_next.text in (")", ",") and tokens.next.kind != "call"
        inside = f"A column inside {call.text}()"
        steps: Steps = [_column(tokens, inside)] if is_alone else _arithmetic(tokens)
        degree = _degree(tokens) if function == POLYNOMIAL else 1
        _require_last(tokens, function)
    if not (columns := [step for step in steps if isinstance(step, Factor)]):
        raise tokens.mistake(call.at, f"{inside} is expected, and there are only numbers.")
    found = replace(columns[0], function=function, exponent=degree)
    if len(steps) == 1 and (function in of_column or function not in _ARITHMETIC):
        return found
    if function == AS_IS and steps[2:] == ["^"] and steps[1] in range(1, MAX_DEGREE + 1):
        return replace(found, exponent=range(MAX_DEGREE + 1).index(steps[1]))  # type: ignore[arg-type]
    if function in _ARITHMETIC:
        return replace(found, function=AS_IS, steps=(*steps, function))
    if function in of_column:
        message = f"{call.text}() takes a column alone. A comparison is a term as I(x > 10)."
        raise tokens.mistake(call.at, message)
    return replace(found, steps=tuple(steps))


def exponent(tokens: Tokens) -> int:
    if tokens.next.kind != "name" or tokens.next.text not in map(str, range(1, MAX_DEGREE + 1)):
        what = f"A whole power from 1 to {MAX_DEGREE}"
        raise tokens.expected(what, "Write any other as I(x^0.5).")
    return int(tokens.take().text)


def _column(tokens: Tokens, what: str) -> Factor:
    if tokens.next.kind not in ("name", "quoted"):
        raise tokens.expected(what)
    token = tokens.take()
    return Factor(token.name, token.at)


def _degree(tokens: Tokens) -> int:
    """Read the rest of poly(x, 3), which R's users may write as poly(x, degree=3, raw=TRUE)."""
    if not tokens.accept(","):
        raise tokens.expected("A degree, as in poly(x, 3),")
    _accept_keyword(tokens, "degree")
    degree = exponent(tokens)
    if tokens.accept(",") and not (
        _accept_keyword(tokens, "raw")
        and tokens.next.text in ("TRUE", "True", "T")
        and tokens.take()
    ):
        raise tokens.expected("raw=TRUE", "poly() gives plain powers only.")
    return degree


def _accept_keyword(tokens: Tokens, word: str) -> bool:
    is_there = (tokens.next.text, tokens.after_next.text) == (word, "=")
    return bool(is_there and tokens.take() and tokens.take())


def _require_last(tokens: Tokens, function: str) -> None:
    if tokens.next.text == ",":
        raise tokens.expected("`)`", _INSTEAD.get(function))


def _unknown(tokens: Tokens, call: Token, known: list[str]) -> InvalidRequest:
    advice = _INSTEAD.get(call.text, f"They are {listed(known, 20)}.")
    return tokens.mistake(call.at, f"{quoted(call.text)} is not a function here. {advice}")


def _arithmetic(tokens: Tokens, least: int = 0) -> Steps:
    """Read operands for as long as their operators bind at least this tightly."""
    at, steps, previous = tokens.next.at, _operand(tokens), None
    while (sign := _operator(tokens, steps[-1])) in _BINARY:
        if (binding := OPERATIONS[sign].binding) < least:
            break
        if binding == previous == COMPARISON:
            raise tokens.mistake(tokens.next.at, "Join comparisons with &, as in x > 1 & x < 5.")
        operator = tokens.next if tokens.is_spaced_operand else tokens.take()
        with tokens.nested(operator.at, None):
            steps += [*_arithmetic(tokens, binding + (binding != POWER)), sign]
        previous = binding
        # Room is left for a function around them, and for a power of that.
        if len(steps) > MAX_STEPS // 2:
            message = f"One term may have at most {MAX_STEPS // 2} operands and operations."
            raise tokens.mistake(at, message)
    return steps


def _operator(tokens: Tokens, last: Factor | float | str) -> str:
    """Look at the next operator. A space alone is a +, unless it may be meant as in 2 x."""
    if not tokens.is_spaced_operand:
        return "^" if tokens.next.text == "**" else tokens.next.text
    if isinstance(last, float) and not tokens.text[tokens.next.at - 2].isspace():
        raise tokens.expected("`*` or `+`", "In a query string, write + as %2B.")
    return "+"


def _operand(tokens: Tokens) -> Steps:
    token = tokens.next
    if sign := tokens.accept("-", "+"):
        with tokens.nested(token.at, None):
            return _arithmetic(tokens, SIGN) + [NEGATIVE] * (sign == "-")
    if tokens.accept("("):
        with tokens.nested(token.at):
            return _arithmetic(tokens)
    if token.kind == "call":
        function = _SYNONYMS.get(tokens.take().text) or token.text
        if function not in (*_ARITHMETIC, AS_IS):
            raise _unknown(tokens, token, _ARITHMETIC)
        with tokens.nested(token.at):
            steps = _arithmetic(tokens)
            _require_last(tokens, function)
        return steps if function == AS_IS else [*steps, function]
    if token.kind == "name" and NUMBER.fullmatch(token.text) and math.isfinite(float(token.text)):
        return [float(tokens.take().text)]
    return [_column(tokens, "A column or a number")]
