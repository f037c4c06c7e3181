"""The ONNX model that predicts from one input for each feature."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx

from leastwise.core.errors import InvalidRequest
from leastwise.engine.predictor.expression import (
    Call,
    Cases,
    Expression,
    Grid,
    Operand,
    OverCentres,
    Refusal,
    Total,
    trace,
    uses,
    where,
)
from leastwise.export.onnx.cells import CellReader, unused
from leastwise.export.onnx.graph import DOUBLE, INTEGER, OPERATOR_SETS, Graph, Tensor, declared
from leastwise.export.onnx.tables import Gather, merged, read_grids
from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.base import NumberCell
from leastwise.features.terms.category import LevelCell

_WIDEST = 128  # addends or centres at a time, which bounds the memory for each row
# A squared distance below this share of the squared lengths is rounding, which a root magnifies.
_ROUNDING = 1e-14

# Each is by the name of its ufunc.
_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "absolute": "Abs",
    "where": "Where",
} | {name: name.title() for name in ("sqrt", "floor", "log", "exp")}
_CONDITIONS = {
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
}
_CONNECTIVES = {"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not"}
_OPERATORS = _ARITHMETIC | _CONDITIONS | _CONNECTIVES


def serialised(prediction: Expression, blueprint: Blueprint) -> bytes:
    """Write the model. It gives NaN for a row that the service would not predict."""
    read = (node.column for node in uses(prediction) if isinstance(node, NumberCell))
    names = {*blueprint.features, *read}
    if not names:
        raise InvalidRequest("The model has no features, so an ONNX graph would have no input.")
    graph = Graph("_" * (1 + max(len(name) - len(name.lstrip("_")) for name in names)))
    cells = CellReader(blueprint, graph)
    writer = _GraphWriter(graph, cells)
    value = Tensor(writer.number(prediction))
    faults = Total([*cells.faults, *_refusals(prediction)])
    output = unused("prediction", cells.inputs)
    graph.rename(writer.number(where(faults > 0, np.nan, value)), output)
    versions = [onnx.helper.make_opsetid(*own) for own in OPERATOR_SETS.items()]
    model = onnx.helper.make_model(
        graph.finished([*cells.inputs.values()], declared(output, DOUBLE, blueprint.target)),
        opset_imports=versions,
        ir_version=onnx.helper.find_min_ir_version_for(versions),
        producer_name="leastwise",
    )
    content: bytes = model.SerializeToString()
    return content


def _refusals(root: Expression) -> list[Any]:
    """List the conditions under which a row reaches a `Refusal`, since a graph cannot raise one."""

    @cache
    def within(node: Operand) -> list[Any]:
        if isinstance(node, Refusal):
            return [1.0]
        found = [within(own) for own in node.operands] if isinstance(node, Expression) else []
        if isinstance(node, Call) and node.function == "where" and (found[1] or found[2]):
            branches = [Total(own) if len(own) > 1 else (own or [0.0])[0] for own in found[1:]]
            found[1:] = [[where(node.operands[0], *branches)]]
        return list(dict.fromkeys(condition for own in found for condition in own))

    return within(root)


class _GraphWriter:
    """A writer of expressions. Addends of the same form are computed side by side, as a matrix."""

    def __init__(self, graph: Graph, cells: CellReader) -> None:
        self._graph, self._cells = graph, cells
        self._truths: set[str] = set()  # the tensors that hold booleans
        self._plain, self._form = cache(self._rewritten), cache(self._form_of)
        self._tensor = cache(self._written)

    def number(self, *nodes: Operand) -> str:
        """Give a tensor of doubles with a column for each node."""
        name = self._tensor(*map(self._plain, nodes))
        return self._graph.apply("Cast", name, to=DOUBLE) if name in self._truths else name

    def _truth(self, *nodes: Operand) -> str:
        graph, name = self._graph, self._tensor(*map(self._plain, nodes))
        if name in self._truths:
            return name
        return graph.apply("Not", graph.apply("Equal", name, graph.constant([[0]])))

    def _rewritten(self, node: Operand) -> Operand:
        """State a node in those that have operators of their own."""
        match node:
            case NumberCell():
                return self._plain(self._cells.number(node))
            case LevelCell(term):
                return self._plain(self._cells.level(term))
            case Grid():
                return self._plain(read_grids([node], node.operands))
            case Cases():
                return self._plain(self._for_each_row(merged(node)))
            case Refusal():
                return math.nan
        return node

    def _form_of(self, node: Operand) -> int:
        if isinstance(node := self._plain(node), Call):
            return hash((node.function, *map(self._form, node.operands)))
        return isinstance(node, Expression)

    def _for_each_row(self, node: Operand) -> Expression:
        """Give a value a row for each row of the inputs, even if it depends on none of them."""
        graph = self._graph
        shape = graph.apply("Shape", next(iter(self._cells.inputs)))
        return Tensor(graph.apply("Expand", self.number(node), shape))

    def _written(self, *nodes: Any) -> str:
        graph, first = self._graph, nodes[0]
        if not any(isinstance(node, Expression) for node in nodes):
            return graph.constant([nodes])
        if isinstance(first, Call) and len(set(map(self._form, nodes))) == 1:
            return self._call(nodes)
        if len(nodes) > 1:
            return graph.apply("Concat", *map(self.number, nodes), axis=1)
        match first:
            case Total(addends):
                return self._total(addends)
            case Gather(table, position):
                places = graph.apply("Cast", self.number(position), to=INTEGER)
                return graph.apply("Gather", graph.constant(table), places)
            case OverCentres():
                return self._over_centres(first)
        assert isinstance(first, Tensor)
        return first.name

    def _call(self, calls: Sequence[Call]) -> str:
        if (name := calls[0].function) not in _OPERATORS:
            raise InvalidRequest(f"The model computes {name}, which ONNX has no operator for.")
        inputs = []
        for at, column in enumerate(zip(*(call.operands for call in calls), strict=True)):
            takes_truths = name in _CONNECTIVES or (name, at) == ("where", 0)
            inputs.append(self._truth(*column) if takes_truths else self.number(*column))
        output = self._graph.apply(_OPERATORS[name], *inputs)
        if name not in _ARITHMETIC:
            self._truths.add(output)
        return output

    def _total(self, addends: Sequence[Operand]) -> str:
        graph, groups = self._graph, defaultdict(list)
        for addend in addends:
            groups[self._form(addend)].append(addend)
        total = self.number(self._for_each_row(0.0))
        for group in groups.values():
            for start in range(0, len(group), _WIDEST):
                part = self.number(*group[start : start + _WIDEST])
                total = graph.apply("Add", total, graph.apply("ReduceSum", part, graph.integers(1)))
        return total

    def _over_centres(self, node: OverCentres) -> str:
        """Scan the centres in blocks, with ‖a − b‖² as ‖a‖² + ‖b‖² − 2a·b."""
        graph, body, centres = self._graph, self._graph.body(), node.centres
        point = self.number(*(Total([own]) for own in centres.point))  # a sum fills every row
        count, width = centres.positions.shape
        blocks = np.resize(centres.positions, (-(-count // _WIDEST), _WIDEST, width)).mT
        weights = np.zeros((len(blocks), _WIDEST, 1))  # the centres that fill a block have none
        so_far, block, own_weights = (graph.new_name() for _ in range(3))
        own_length = Tensor(graph.apply("ReduceSumSquare", point, graph.integers(1)))
        lengths = own_length + Tensor(body.apply("ReduceSumSquare", block, body.integers(0)))
        squares = lengths - 2 * Tensor(body.apply("MatMul", point, block))
        r = trace(np.sqrt, where(squares < _ROUNDING * lengths, 0.0, squares))
        inner = _GraphWriter(body, self._cells)
        if node.summary == "sum":
            weights.flat[:count], start = centres.weights, 0.0
            step = body.apply("MatMul", inner.number(centres.kernel(r)), own_weights)
            step = body.apply("Add", so_far, step)
        else:
            start, step = math.inf, body.apply("ReduceMin", inner.number(r), body.integers(1))
            step = body.apply("Min", so_far, step)
        scanned = [(block, blocks), (own_weights, weights)]
        shapes = [declared(name, shape=own.shape[1:]) for name, own in scanned]
        return graph.add(
            "Scan",
            [self.number(self._for_each_row(start)), *(graph.constant(own) for _, own in scanned)],
            body=body.finished([declared(so_far), *shapes], declared(step)),
            num_scan_inputs=len(scanned),
        )
