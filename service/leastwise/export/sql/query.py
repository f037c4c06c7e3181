"""The SELECT that adds a model's prediction to a table."""

import math

from leastwise.core.errors import InvalidRequest
from leastwise.core.work import checkpoint
from leastwise.engine.predictor.expression import (
    Call,
    Cases,
    Distances,
    Expression,
    Grid,
    Operand,
    RadialSum,
    Refusal,
    Total,
    function_name,
    trace,
    uses,
)
from leastwise.export.prediction import prediction_of, require_size
from leastwise.export.sql.cells import SourceColumn
from leastwise.export.sql.centres import DISTANCE, CentreLists, CentreTable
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
    "absolute": "ABS({0})",
    "power": "POWER({0}, {1})",
    "sqrt": "SQRT({0})",
    "floor": "FLOOR({0})",
    "log": "LN({0})",
    "exp": "EXP({greatest}({0}, -700))",  # PostgreSQL raises an error for an underflow
    "minimum": "{least}({0}, {1})",
    "maximum": "{greatest}({0}, {1})",
}
# Those that pass over a NULL in some databases, where numpy gives NaN.
_SKIPPING_NULL = {"minimum", "maximum", "exp"}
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
        self._centres: dict[int, CentreTable | CentreLists] = {}
        self._uses = uses(root)
        tested = [node for node in self._uses if function_name(node) in _SKIPPING_NULL]
        self._uses.update(o for node in tested for o in node.operands if isinstance(o, Expression))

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
            case Distances():
                return self._distances(node)
            case Refusal(message, value):
                return self._dialect.refusal(message, self.value(value))
        assert isinstance(node, NumberCell | LevelCell)
        return self._cell(node)

    def _addend(self, node: Operand) -> str:
        return self.value(node) if function_name(node) == "multiply" else self._operand(node)

    def _call(self, node: Call) -> str:
        name, dialect = node.function, self._dialect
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
        call = _FUNCTIONS[name].format(*operands, least=dialect.least, greatest=dialect.greatest)
        if name not in _SKIPPING_NULL:
            return call
        pairs = zip(operands, node.operands, strict=True)
        tests = [f"{sql} IS NOT NULL" for sql, own in pairs if isinstance(own, Expression)]
        return case([(" AND ".join(tests), call)])

    def _distances(self, node: Distances) -> str:
        """The sums over one set of centres share its table, which has a column for each."""
        sums = [own for own in self._uses if isinstance(own, RadialSum)]
        weights = {own: own.weights for own in sums if own.centres is node.centres}
        if (key := id(node.centres)) not in self._centres:
            self._numbers += node.centres.size
            require_size(self._numbers)
            kind = CentreTable if self._dialect.has_row_subqueries else CentreLists
            self._centres[key] = kind(self._steps, node.centres, [*weights.values()])
        point = [self._steps.let("coordinate", self.value(own)) for own in node.point]
        if not isinstance(node, RadialSum):
            return self._centres[key].nearest(point)
        self._written[distance := Expression()] = DISTANCE
        profile = self._operand(trace(node.profile, distance))
        column = next(at for at, own in enumerate(weights) if own is node)
        return self._centres[key].total(point, column, profile)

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
