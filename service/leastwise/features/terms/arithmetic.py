"""Arithmetic on columns of numbers, such as log(x + 1) or I(a / b)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.predictor.expression import Expression, Refusal, trace, where
from leastwise.features.frame.frame import Frame
from leastwise.features.terms.base import NumberCell, Scalar

MAX_STEPS = 100
# Starts a step that reads a column, whose name is the rest.
COLUMN = "`"
NEGATIVE = "negative"
# How tightly each kind of operation binds, as in R.
OR, AND, COMPARISON, SUM, PRODUCT, SIGN, POWER, CALL = range(8)

# In postfix order, a step is a constant, a column or the name of an operation.
Step = float | str


class Operation(NamedTuple):
    """A function of arrays, written in numpy so that an export can trace it."""

    apply: Callable[..., Any]
    binding: int = CALL
    is_outside: Callable[..., Any] | None = None
    rule: str = ""

    @property
    def arity(self) -> int:
        return 1 if self.binding in (SIGN, CALL) else 2


def _test(holds: Callable[..., Any], binding: int = COMPARISON) -> Operation:
    return Operation(lambda a, b: np.where(holds(a, b), 1.0, 0.0), binding)


OPERATIONS = {
    "|": _test(lambda a, b: np.abs(a) + np.abs(b) > 0, OR),
    "&": _test(lambda a, b: np.minimum(np.abs(a), np.abs(b)) > 0, AND),
    "<": _test(np.less),
    "<=": _test(np.less_equal),
    ">": _test(np.greater),
    ">=": _test(np.greater_equal),
    "==": _test(np.equal),
    "!=": _test(np.not_equal),
    "+": Operation(np.add, SUM),
    "-": Operation(np.subtract, SUM),
    "*": Operation(np.multiply, PRODUCT),
    "/": Operation(np.divide, PRODUCT, lambda _, b: b == 0, "a divisor cannot be 0"),
    NEGATIVE: Operation(np.negative, SIGN),
    "^": Operation(
        np.power, POWER, lambda a, b: a * (b - np.floor(b)) < 0, "a root needs a value of 0 or more"
    ),
    "log": Operation(np.log, CALL, lambda x: x <= 0, "log needs a value above 0"),
    "log10": Operation(np.log10, CALL, lambda x: x <= 0, "log10 needs a value above 0"),
    "log1p": Operation(np.log1p, CALL, lambda x: x <= -1, "log1p needs a value above -1"),
    "sqrt": Operation(np.sqrt, CALL, lambda x: x < 0, "sqrt needs a value of 0 or more"),
    "exp": Operation(np.exp),
    "abs": Operation(np.abs),
}


@dataclass(frozen=True)
class Arithmetic(Scalar):
    """A function of one or more columns. With several, its `column` is its own name.

    It has no value where any of them has none, and is then imputed as a whole.
    """

    steps: Annotated[tuple[Step, ...], Field(max_length=MAX_STEPS)]

    kind = "arithmetic"

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        return cls(_owner(steps), tuple(steps))

    def check(self) -> None:
        super().check()
        try:
            is_sound = self.column == _owner(self.steps)
        except (KeyError, ValueError):
            is_sound = False
        if not is_sound:
            raise ValueError("the steps must be one expression of its columns")

    @property
    def name(self) -> str:
        return self.spelling or _name(self.steps)

    @property
    def inputs(self) -> Sequence[str]:
        return _columns(self.steps)

    def _computed(self, cells: Mapping[str, Any], checked: Callable[..., Any]) -> Any:
        """Compute on arrays or in symbols. `checked` sees each operation's operands and result."""

        def apply(name: str, *operands: Any) -> Any:
            return checked(OPERATIONS[name], operands, OPERATIONS[name].apply(*operands))

        return _folded(self.steps, float, cells.__getitem__, apply)

    @np.errstate(all="ignore")
    def raw(self, rows: Frame) -> Floats:
        cells = {name: rows.number(name) for name in self.inputs}
        missing = reduce(or_, map(np.isnan, cells.values()))

        def refuse(wrong: Mask, rule: str) -> None:
            if (wrong := wrong & ~missing).any():
                row = int(wrong.argmax())
                held = ", ".join(f"{quoted(name)} is {own[row]:g}" for name, own in cells.items())
                raise InvalidData(
                    f"Row {rows.start + row + 1:,} has no value for {quoted(self.name)}: {held}, "
                    f"and {rule}. Correct the row or the formula.",
                    columns=list(cells),
                )

        def checked(operation: Operation, operands: Sequence[Floats], value: Floats) -> Floats:
            if operation.is_outside:
                refuse(operation.is_outside(*operands), operation.rule)
            refuse(np.isinf(value), "the result is too large for float64")
            return value

        return np.where(missing, np.nan, self._computed(cells, checked))

    def expression(self) -> Expression:
        def checked(operation: Operation, operands: Sequence[Any], value: Any) -> Any:
            wrong = operation.is_outside and operation.is_outside(*operands)
            if not isinstance(wrong, Expression):
                return value
            fault = f"In {quoted(self.name)}, {operation.rule}, and it is"
            return where(wrong, Refusal(fault, operands[-(operation.binding == PRODUCT)]), value)

        cells = {name: NumberCell(name) for name in self.inputs}
        return where(self.is_missing(), np.nan, self._computed(cells, checked))

    def is_missing(self) -> Expression:
        return reduce(or_, (trace(np.isnan, NumberCell(name)) for name in self.inputs))


def _folded(
    steps: Sequence[Step],
    constant: Callable[[float], Any],
    column: Callable[[str], Any],
    apply: Callable[..., Any],
) -> Any:
    """Run the steps on a stack, with these meanings for the three kinds."""
    stack = []
    for step in steps:
        if not isinstance(step, str):
            stack.append(constant(step))
        elif step.startswith(COLUMN):
            stack.append(column(step[1:]))
        elif len(stack) < (arity := OPERATIONS[step].arity):
            raise ValueError("an operation lacks an operand")
        else:
            stack[-arity:] = [apply(step, *stack[-arity:])]
    (result,) = stack
    return result


def _columns(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(s[1:] for s in steps if isinstance(s, str) and s.startswith(COLUMN)))


def _owner(steps: Sequence[Step]) -> str:
    name, (first, *others) = _name(steps), _columns(steps)
    return name if others else first


def written(steps: Sequence[Step]) -> str:
    """Spell the steps in one way, with only the brackets that they need."""

    def within(operand: tuple[str, int], least: int) -> str:
        return operand[0] if operand[1] >= least else f"({operand[0]})"

    def apply(name: str, *operands: tuple[str, int]) -> tuple[str, int]:
        binding, first, last = OPERATIONS[name].binding, operands[0], operands[-1]
        if binding == CALL:
            return f"{name}({first[0]})", CALL
        if binding == SIGN:
            return f"-{within(first, POWER)}", SIGN
        if binding == POWER:
            return f"{within(first, CALL)}^{within(last, SIGN)}", POWER
        left = within(first, binding + (binding == COMPARISON))
        return f"{left} {name} {within(last, binding + 1)}", binding

    def constant(value: float) -> tuple[str, int]:
        return repr(value).removesuffix(".0"), CALL

    return str(_folded(steps, constant, lambda name: (name, CALL), apply)[0])


def _name(steps: Sequence[Step]) -> str:
    text, last = written(steps), OPERATIONS.get(str(steps[-1]))
    return text if last and last.binding == CALL else f"I({text})"
