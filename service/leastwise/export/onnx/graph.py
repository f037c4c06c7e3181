"""The nodes and constants of an ONNX graph, each of which is added only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from leastwise.core.work import checkpoint, reserve
from leastwise.engine.predictor.expression import Expression

DOUBLE, INTEGER = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64
BOOLEAN, STRING = onnx.TensorProto.BOOL, onnx.TensorProto.STRING
# The first with regular expressions, and the first whose LabelEncoder gives doubles.
OPERATOR_SETS = {"": 20, "ai.onnx.ml": 4}
_COPIES = 3  # of a constant, until the file is written


@dataclass(frozen=True, eq=False)
class Tensor(Expression):
    """A value that the graph already has."""

    name: str


class Graph:
    """A graph under construction, whose own names all start with `prefix`."""

    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self._prefix, self._numbers = prefix, numbers or count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[object, str] = {}

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def body(self) -> "Graph":
        """Start the graph of a loop."""
        return Graph(self._prefix, self._numbers)

    def constant(self, values: ArrayLike, dtype: DTypeLike = float) -> str:
        array = np.asarray(values, dtype)
        key = array.dtype, array.shape, (*array.flat,) if dtype is object else array.tobytes()
        if key not in self._known:
            reserve(_COPIES * array.nbytes, "The export")
            self._known[key] = self.new_name()
            self._constants.append(onnx.numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def apply(self, operator: str, *inputs: str, **attributes: int | str) -> str:
        """Give the name of an operator's one output."""
        if (key := (operator, inputs, *attributes.items())) not in self._known:
            self._known[key] = self.add(operator, inputs, 1, **attributes)
        return self._known[key]

    def add(self, operator: str, inputs: Sequence[str], outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and give the name of its first output."""
        checkpoint()
        names = [self.new_name() for _ in range(outputs)]
        self._nodes.append(onnx.helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def rename(self, tensor: str, name: str) -> None:
        self._nodes.append(onnx.helper.make_node("Identity", [tensor], [name]))

    def finished(
        self, inputs: Sequence[onnx.ValueInfoProto], *outputs: onnx.ValueInfoProto
    ) -> onnx.GraphProto:
        return onnx.helper.make_graph(self._nodes, "leastwise", inputs, outputs, self._constants)


def declared(
    name: str, kind: int = DOUBLE, meaning: str = "", shape: Sequence[int | str] = ("rows", 1)
) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, kind, shape, meaning)
