"""Symbolic values, one number a row, which are all that an export format has to write.

numpy's functions and operators build an expression when they are given one (NEP 13 and NEP 18). So
the lines that compute a link, a term or a cycle of the calendar also describe it to every format.
NaN stands for no value, as it does in arrays.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leastwise.engine.arrays import Floats, Indices


class Expression(NDArrayOperatorsMixin):
    """A value that is described and not computed. One object in two places is one value."""

    __hash__ = object.__hash__

    @property
    def operands(self) -> Sequence["Operand"]:
        """The values that it is computed from."""
        return ()

    def __array_ufunc__(self, function: np.ufunc, method: str, /, *inputs: Any, **more: Any) -> Any:
        if method != "__call__" or more:
            return NotImplemented
        derived = _DERIVED.get(function.__name__)
        return derived(*inputs) if derived else Call(function.__name__, inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function is np.interp and not options:
            x, knots, values = inputs
            return Grid([Scale(x, knots, is_curve=True)], np.append(values, np.nan))
        return where(*inputs) if function is np.where else NotImplemented

    def __bool__(self) -> NoReturn:
        raise TypeError("An expression has no truth of its own. Choose with np.where.")


Operand = Expression | float


@dataclass(frozen=True, eq=False)
class Call(Expression):
    """A ufunc or `where`, by its name in numpy, applied to its operands."""

    function: str
    operands: Sequence[Operand] = ()


@dataclass(frozen=True, eq=False)
class Total(Expression):
    """A sum of any length."""

    operands: Sequence[Operand] = ()


@dataclass(frozen=True, eq=False)
class Scale:
    """One side of a grid: a value, and the ascending knots or codes that it is found among."""

    value: Expression
    knots: Floats
    is_curve: bool


@dataclass(frozen=True, eq=False)
class Grid(Expression):
    """A table with an entry for each knot of each scale, and a last one for NaN or another code.

    Along a curve, entries are joined by straight lines and stay level past the ends. With one scale
    it is therefore a lookup or a piecewise line.
    """

    scales: Sequence[Scale]
    values: Floats

    @property
    def operands(self) -> Sequence[Operand]:
        return [scale.value for scale in self.scales]


@dataclass(frozen=True, eq=False)
class Cases(Expression):
    """The case that a code picks, or `otherwise`."""

    code: Expression
    cases: Mapping[int, Operand]
    otherwise: Operand

    @property
    def operands(self) -> Sequence[Operand]:
        return [self.code, *self.cases.values(), self.otherwise]


@dataclass(frozen=True, eq=False)
class Centres:
    """A Matérn kernel's centres, each at some Euclidean distance r from a row's point."""

    point: Sequence[Operand]
    positions: Floats  # centres × coordinates
    weights: Floats
    polynomial: Sequence[float]  # from the constant up

    def kernel(self, r: Expression) -> Operand:
        """State polynomial(r) · exp(−r), with no guard against an underflow."""
        *lower, highest = self.polynomial
        factor: Operand = highest
        for coefficient in reversed(lower):
            factor = factor * r + coefficient
        return factor * Call("exp", [-r])


@dataclass(frozen=True, eq=False)
class OverCentres(Expression):
    """The least of the distances to some centres, or the weighted sum of their kernels."""

    centres: Centres
    summary: Literal["nearest", "sum"]

    @property
    def operands(self) -> Sequence[Operand]:
        return self.centres.point


@dataclass(frozen=True, eq=False)
class Refusal(Expression):
    """An error, for the rows that reach it. Its message ends with the value at fault."""

    message: str
    value: Operand

    @property
    def operands(self) -> Sequence[Operand]:
        return [self.value]


class Inputs(Protocol):
    """The columns of a design, as expressions of a table's cells."""

    def column(self, index: int) -> Expression: ...

    def dot(self, columns: Indices, coefficients: Floats, origin: Floats, start: float) -> Operand:
        """Express start + (x[columns] − origin)·coefficients."""


def trace(function: Callable[..., Any], *operands: Operand) -> Expression:
    """Describe what a function of arrays does to these operands."""
    expression: Expression = function(*operands)
    return expression


def function_name(node: Operand) -> str:
    """Give the name of the function that a node calls, if it is a `Call`."""
    return node.function if isinstance(node, Call) else ""


def uses(root: Expression) -> Counter[Expression]:
    """Count how often each node of an expression is an operand. The root counts once."""
    counts, waiting = Counter([root]), [root]
    while waiting:
        for operand in waiting.pop().operands:
            if isinstance(operand, Expression):
                counts[operand] += 1
                waiting += [operand] * (counts[operand] == 1)
    return counts


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Expression:
    return Call("where", (condition, chosen, otherwise))


def lookup(code: Expression, values: Floats) -> Expression:
    """Pick a value by its position. The last one is for any other code."""
    return Grid([Scale(code, np.arange(len(values) - 1.0), is_curve=False)], values)


def _log10(x: Expression) -> Expression:
    """State log10, exactly at the powers of 10 as in numpy, since a formula may compare them."""
    near = trace(np.log, x) / np.log(10)
    whole = np.floor(near + 0.5)
    return where(10.0**whole == x, whole, near)


# Ufuncs that are stated in terms of others, so that formats need few functions of their own.
_DERIVED: dict[str, Callable[..., Any]] = {
    "negative": lambda x: 0 - x,
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "minimum": lambda x, y: where(x < y, x, where(x >= y, y, np.nan)),  # LEAST would skip a NULL
    "maximum": lambda x, y: where(x > y, x, where(x <= y, y, np.nan)),
    "exp": lambda x: where(x < -700, 0.0, Call("exp", [x])),  # PostgreSQL refuses an underflow
    "log10": _log10,
    "log1p": lambda x: np.log(1 + x),
    "expm1": lambda x: np.exp(x) - 1,
    "expit": lambda x: where(x < -700, 0.0, 1 / (1 + np.exp(-x))),
    "not_equal": lambda x, y: ~np.equal(x, y),
    "isfinite": lambda x: abs(x) <= sys.float_info.max,
}
