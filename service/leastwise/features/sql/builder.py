"""Arithmetic and lookups as sqlglot trees, which stay within the databases' limits on depth."""

import re
from collections.abc import Sequence
from functools import reduce

from sqlglot import Dialect, exp

from leastwise.core.errors import LimitExceeded
from leastwise.core.work import checkpoint

Expression = exp.Expr
Operand = Expression | float | str | None  # a str is a text value, never a piece of SQL

# A sum is bracketed, and a search is split, in groups of this many. SQLite and DuckDB refuse a
# tree that is 1,000 deep.
_GROUP = 24
_LINE_WIDTH = 100
_LONGEST_POSTGRES_CASE = 12
_MOST_NUMBERS = 500_000
# PostgreSQL takes 1,664 columns in a query, and names of 63 bytes.
_MOST_INPUTS, _LONGEST_DESCRIPTION = 1_000, 40


class Builder:
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self._generator = Dialect.get_or_raise(dialect).generator()
        self._double = exp.Var(this=self.render(exp.DataType.build("DOUBLE")))
        self._numbers = 0
        # Values that the query works out once for each row, before the sum.
        self.inputs: dict[str, Expression] = {}

    def render(self, expression: Expression) -> str:
        checkpoint()
        return self._generator.generate(expression, copy=False)

    def frozen(self, expression: Expression) -> Expression:
        """Written out once, for an expression that many others will hold."""
        return exp.Var(this=self.render(self._bracketed(expression)))

    def named(self, description: str, expression: Expression) -> Expression:
        """A name for a costly value, among `inputs` while there is room."""
        if len(self.inputs) >= _MOST_INPUTS:
            return self.frozen(expression)
        words = re.sub("[^a-z0-9]+", "_", description.lower())[:_LONGEST_DESCRIPTION].strip("_")
        name = f"lw{len(self.inputs) + 1}_{words}"
        self.inputs[name] = expression
        return exp.Var(this=name)

    def value(self, operand: Operand) -> Expression:
        if isinstance(operand, Expression):
            return operand
        if operand is None or isinstance(operand, str):
            return exp.Null() if operand is None else exp.Literal.string(operand)
        self._numbers += 1
        if self._numbers > _MOST_NUMBERS:
            raise LimitExceeded(
                f"As SQL the model would hold more than {_MOST_NUMBERS:,} numbers. Fit one with "
                "fewer terms, pairs or members."
            )
        digits = str(operand) if isinstance(operand, int) else repr(float(operand) + 0.0)
        # Without an exponent DuckDB reads a DECIMAL, and rounds it to fit those around it.
        as_double = self.dialect == "duckdb" and "." in digits and "e" not in digits
        return exp.Literal(this=digits + "e0" * as_double, is_string=False)

    def _bracketed(self, operand: Operand) -> Expression:
        value = self.value(operand)
        loose = isinstance(value, exp.Binary | exp.AtTimeZone) or value.args.get("is_sum")
        return exp.Paren(this=value) if loose else value

    def _binary(self, kind: type[exp.Binary], left: Operand, right: Operand) -> Expression:
        same = isinstance(left, kind) and kind in (exp.Add, exp.Mul)
        return kind(
            this=self.value(left) if same else self._bracketed(left),
            expression=self._bracketed(right),
        )

    def call(self, function: str, *arguments: Operand) -> Expression:
        return exp.Anonymous(this=function, expressions=[*map(self.value, arguments)])

    def cast(self, operand: Operand, kind: str) -> Expression:
        return exp.Cast(this=self.value(operand), to=exp.Var(this=kind))

    def double(self, operand: Operand) -> Expression:
        return exp.Cast(this=self.value(operand), to=self._double)

    def plus(self, left: Operand, right: Operand) -> Expression:
        if isinstance(right, exp.Mul):
            return exp.Add(this=self.value(left), expression=right)
        return self._binary(exp.Add, left, right)

    def minus(self, left: Operand, amount: float) -> Expression:
        if not amount:
            return self.value(left)
        return self._binary(exp.Sub if amount > 0 else exp.Add, left, abs(amount))

    def times(self, *factors: Operand) -> Expression:
        return self.value(reduce(lambda a, b: self._binary(exp.Mul, a, b), factors))

    def over(self, left: Operand, divisor: float) -> Expression:
        return exp.Div(
            this=self._bracketed(left), expression=self.value(float(divisor)), typed=True
        )

    def remainder(self, whole: Operand, divisor: int) -> Expression:
        return self._binary(exp.Mod, whole, divisor)

    def least(self, *operands: Operand) -> Expression:
        return self.call("MIN" if self.dialect == "sqlite" else "LEAST", *operands)

    def greatest(self, *operands: Operand) -> Expression:
        return self.call("MAX" if self.dialect == "sqlite" else "GREATEST", *operands)

    def among(self, operand: Operand, values: Sequence[Operand]) -> Expression:
        if len(values) == 1:
            return exp.EQ(this=self.value(operand), expression=self.value(values[0]))
        listed = ", ".join(self.render(self.value(value)) for value in values)
        return exp.In(this=self.value(operand), expressions=[exp.Var(this=listed)])

    def is_null(self, operand: Expression) -> Expression:
        return exp.Is(this=operand, expression=exp.Null())

    def not_among(self, operand: Operand, values: Sequence[Operand]) -> Expression:
        return exp.Not(this=self.among(operand, values))

    def total(self, addends: Sequence[Operand]) -> Expression:
        """One to a line."""
        parts = [self.value(addend) for addend in addends]
        while len(parts) > _GROUP:
            groups = (parts[at : at + _GROUP] for at in range(0, len(parts), _GROUP))
            parts = [self.block(self.total(group)) for group in groups]
        if len(parts) == 1:
            return parts[0]
        return exp.Var(this="\n+ ".join(map(self.render, parts)), is_sum=True)

    def block(self, expression: Expression) -> Expression:
        """In brackets, on lines of its own."""
        return exp.Var(this="(\n  " + self.render(expression).replace("\n", "\n  ") + "\n)")

    def first(
        self, branches: Sequence[tuple[Operand, Operand]], otherwise: Operand, of: Operand = None
    ) -> Expression:
        """The first branch whose condition holds, or which equals `of`."""
        if not branches:
            return self.value(otherwise)
        lines = [f"WHEN {self._line(when)} THEN {self._line(then)}" for when, then in branches]
        lines += [] if otherwise is None else [f"ELSE {self._line(otherwise)}"]
        start = "CASE" if of is None else f"CASE {self._line(of)}"
        if sum(map(len, lines)) + len(start) < _LINE_WIDTH and "\n" not in "".join(lines):
            return exp.Var(this=" ".join([start, *lines, "END"]))
        return exp.Var(this="\n".join([start, *lines]).replace("\n", "\n  ") + "\nEND")

    def _line(self, operand: Operand) -> str:
        return self.render(self.value(operand))

    def lookup(
        self,
        key: Expression,
        entries: Sequence[tuple[Sequence[Operand], Operand]],
        otherwise: Operand,
    ) -> Expression:
        """Each entry has the keys that lead to its value."""
        if self._takes_arrays([value for _, value in entries]):
            keys, values = zip(*((k, value) for own, value in entries for k in own), strict=True)
            found = self._item(values, self.call("ARRAY_POSITION", self._array(keys), key))
            return found if otherwise is None else self.call("COALESCE", found, otherwise)
        several = [(self.among(key, keys), value) for keys, value in entries if len(keys) > 2]
        single = [(k, value) for keys, value in entries if len(keys) <= 2 for k in keys]
        return self.first(single, self.first(several, otherwise), key)

    def _takes_arrays(self, values: Sequence[Operand]) -> bool:
        """PostgreSQL compiles a query for a large table, which takes minutes for long CASEs."""
        is_long = self.dialect == "postgres" and len(values) > _LONGEST_POSTGRES_CASE
        return is_long and all(isinstance(value, float | int) for value in values)

    def _array(self, items: Sequence[Operand]) -> Expression:
        return exp.Var(this=f"ARRAY[{', '.join(map(self._line, items))}]")

    def _doubles(self, numbers: Sequence[Operand]) -> Expression:
        return self.cast(self._array(numbers), "DOUBLE PRECISION[]")

    def _item(self, numbers: Sequence[Operand], position: Expression) -> Expression:
        """Counted from 1."""
        return exp.Var(this=f"({self._line(self._doubles(numbers))})[{self._line(position)}]")

    def curve(
        self,
        x: Expression,
        knots: Sequence[float],
        values: Sequence[Operand],
        slopes: Sequence[Operand],
    ) -> Expression:
        """Straight lines between the knots, and level beyond them. A slope follows its knot."""
        starts, values, slopes = [knots[0], *knots], [values[0], *values], [0, *slopes, 0]
        if self._takes_arrays([*values, *slopes]):
            piece = self.plus(self.call("WIDTH_BUCKET", self.double(x), self._doubles(knots)), 1)
            distance = self._binary(exp.Sub, x, self._item(starts, piece))
            return self.plus(
                self._item(values, piece), self.times(self._item(slopes, piece), distance)
            )
        pieces = [
            value
            if isinstance(slope, float | int) and not slope
            else self.plus(value, self.times(slope, self.minus(x, start)))
            for start, value, slope in zip(starts, values, slopes, strict=True)
        ]
        return self._search(x, knots, pieces)

    def _search(
        self, x: Expression, ends: Sequence[float], pieces: Sequence[Operand]
    ) -> Expression:
        """Piece i holds below ends[i], and the last one from there on."""
        if len(pieces) > 2 * _GROUP:
            starts = range(0, len(pieces), _GROUP)
            pieces = [self._search(x, ends[at:], pieces[at : at + _GROUP]) for at in starts]
            return self._search(x, ends[_GROUP - 1 :: _GROUP], pieces)
        below = [exp.LT(this=x, expression=self.value(end)) for end in ends[: len(pieces) - 1]]
        return self.first(list(zip(below, pieces, strict=False)), pieces[-1])
