"""The SELECT that adds a model's prediction to a table."""

import math

from leastwise.core.errors import InvalidRequest
from leastwise.core.work import checkpoint
from leastwise.engine.predictor.expression import (
    Call,
    Cases,
    Centres,
    Expression,
    Grid,
    Operand,
    OverCentres,
    Refusal,
    Total,
    function_name,
    uses,
)
from leastwise.export.prediction import prediction_of, require_size
from leastwise.export.sql.cells import SourceColumn
from leastwise.export.sql.centres import DISTANCE, over_centres
from leastwise.export.sql.dates import read_date
from leastwise.export.sql.dialects import DIALECTS, NAME_BREAK, bracketed, case, quoted_name
from leastwise.export.sql.grids import GridWriter, Side, total
from leastwise.export.sql.levels import read_level
from leastwise.export.sql.numbers import read_number
from leastwise.export.sql.steps import Steps
from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.base import NumberCell
from leastwise.features.terms.category import LevelCell
from leastwise.models.model import Model

_SHORT = 40  # characters, below which a value is written again rather than named

# Each is by the name of its ufunc.
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_FUNCTIONS = {
    "absolute": "ABS",
    "power": "POWER",
    "sqrt": "SQRT",
    "floor": "FLOOR",
    "log": "LN",
    "exp": "EXP",
}
_CONDITIONS = {
    "equal": "{0} = {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "isnan": "{0} IS NULL",
}
_CONNECTIVES = {
    "bitwise_and": "({0} AND {1})",
    "bitwise_or": "({0} OR {1})",
    "invert": "({0}) IS NOT TRUE",
}


def query(model: Model, dialect: str, table: str) -> bytes:
    return select(prediction_of(model), model.blueprint, dialect, table).encode()


def select(prediction: Expression, blueprint: Blueprint, dialect: str, table: str) -> str:
    steps = Steps(DIALECTS[dialect])
    value = _QueryWriter(blueprint, steps, prediction).value(prediction)
    source = ".".join(map(quoted_name, table.split(".")))
    written = steps.query(source, f"CAST({value} AS {steps.dialect.double})", "prediction")
    return written.replace(NAME_BREAK, "\n") + "\n"


class _QueryWriter:
    """A writer of one expression, with NULL for NaN and a name for each value used again."""

    def __init__(self, blueprint: Blueprint, steps: Steps, root: Expression) -> None:
        self._blueprint, self._steps, self._dialect = blueprint, steps, steps.dialect
        self._grids, self._numbers = GridWriter(steps.dialect, self._number), 0
        self._written: dict[Expression, str] = {}
        self._cells: dict[tuple[object, ...], str] = {}
        self._centres: dict[Centres, dict[str, str]] = {}
        self._uses = uses(root)

    def _number(self, number: float) -> str:
        self._numbers += 1
        require_size(self._numbers)
        return "NULL" if math.isnan(number) else self._dialect.number(number)

    def value(self, node: Operand) -> str:
        """Write a number. Only a sum or an operator's result needs brackets as an operand."""
        if not isinstance(node, Expression):
            return self._number(node)
        if node not in self._written:
            checkpoint()
            sql = self._write(node)
            if self._uses[node] > 1 and len(sql) > _SHORT:
                sql = self._steps.let("sum" if isinstance(node, Total) else "value", sql)
            self._written[node] = sql
        return self._written[node]

    def _operand(self, node: Operand) -> str:
        sql = self.value(node)
        is_loose = isinstance(node, Total) or function_name(node) in _OPERATORS
        return bracketed(sql) if is_loose and " " in sql else sql

    def _named(self, node: Expression) -> str:
        return self._steps.let("position", self.value(node))

    def _condition(self, node: Operand) -> str:
        match node:
            case Call(name, arguments) if name in _CONDITIONS:
                return _CONDITIONS[name].format(*map(self._operand, arguments))
            case Call(name, arguments) if name in _CONNECTIVES:
                return _CONNECTIVES[name].format(*map(self._condition, arguments))
        return f"{self._operand(node)} <> 0"

    def _write(self, node: Expression) -> str:
        match node:
            case Call():
                return self._call(node)
            case Total(addends):
                return total([self._addend(addend) for addend in addends])
            case Grid(scales, values):
                sides = [Side(self._named(own.value), own.knots, own.is_curve) for own in scales]
                return self._grids.grid(sides, values)
            case Cases(code, cases, otherwise):
                entries = {float(key): self.value(own) for key, own in cases.items()}
                return self._grids.choice(self._named(code), entries, self.value(otherwise))
            case OverCentres(centres, summary):
                return self._over_centres(centres)[summary]
            case Refusal(message, value):
                return self._dialect.refusal(message, self.value(value))
        assert isinstance(node, NumberCell | LevelCell)
        return self._cell(node)

    def _addend(self, node: Operand) -> str:
        return self.value(node) if function_name(node) == "multiply" else self._operand(node)

    def _call(self, node: Call) -> str:
        name = node.function
        if name == "where":
            condition, chosen, otherwise = node.operands
            return case([(self._condition(condition), self.value(chosen))], self.value(otherwise))
        if name in _CONDITIONS or name in _CONNECTIVES:
            return case([(self._condition(node), self._number(1))], self._number(0))
        operands = [*map(self._operand, node.operands)]
        if name in _OPERATORS:
            return f" {_OPERATORS[name]} ".join(operands)
        if name not in _FUNCTIONS:
            raise InvalidRequest(f"The model computes {name}, which SQL has no function for.")
        return f"{_FUNCTIONS[name]}({', '.join(operands)})"

    def _over_centres(self, centres: Centres) -> dict[str, str]:
        if centres not in self._centres:
            self._numbers += centres.positions.size
            require_size(self._numbers)
            point = [self._steps.let("coordinate", self.value(own)) for own in centres.point]
            self._written[distance := Expression()] = DISTANCE
            kernel = self.value(centres.kernel(distance))
            self._centres[centres] = over_centres(self._steps, centres, point, kernel)
        return self._centres[centres]

    def _cell(self, node: NumberCell | LevelCell) -> str:
        """Read each column once for each way in which it is used."""
        if isinstance(node, LevelCell):
            name, way = node.term.column, id(node.term)
        else:
            name, way = node.column, node.is_local and bool(self._blueprint.clocks.get(node.column))
        if (name, way) not in self._cells:
            column = SourceColumn(name, self._blueprint, self._steps)
            if isinstance(node, LevelCell):
                sql = read_level(column, node.term)
            elif name in self._blueprint.dates:
                sql = read_date(column, is_local=bool(way))
            else:
                sql = read_number(column)
            self._cells[name, way] = self._steps.let(name, sql)
        return self._cells[name, way]
