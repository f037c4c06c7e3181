"""An additive model and its memory in the stored format."""

from dataclasses import replace
from typing import cast, get_args

import numpy as np

from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.bases import Basis, Kind
from leastwise.engine.additive.blocks import Block
from leastwise.engine.additive.calendar import CYCLES, Cycle
from leastwise.engine.additive.memory import SETTLED, Memory, settled_block
from leastwise.engine.additive.model import SumOfParts
from leastwise.engine.additive.parts import AdditivePart
from leastwise.engine.data.design import Design
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.response import Response

_LEAST = 1e-300
_MOST_CYCLE_LEVELS = 12 * 5 * 7  # weekdays of months


def model_record(model: SumOfParts) -> Record:
    return {
        "constant": model.constant,
        "axes": [
            {"feature": a.feature, "knots": a.knots, "is_curve": a.is_curve, "cycle": a.cycle}
            for a in model.axes
        ],
        "parts": [
            {
                "axes": np.array(part.axes),
                "values": part.values,
                "df": part.df,
                "weights": part.weights,
                "errors": part.errors,
            }
            for part in model.parts
        ],
        "back": model.response.record(),
        "floor": model.response.floor,
        "ceiling": model.response.ceiling,
        "noise": model.noise,
        "weight": model.weight,
        "weight_unit": model.weight_unit,
    }


def restore_model(stored: RecordReader, design: Design) -> SumOfParts:
    axes = [_axis(axis, design) for axis in stored.parts("axes")]
    parts = [_part(part, axes) for part in stored.parts("parts")]
    sizes = [len(part.axes) for part in parts]
    stored.require(sizes == sorted(sizes), "parts")
    response = Response.restore(stored.part("back"))
    return SumOfParts(
        stored.number("constant"),
        axes,
        parts,
        replace(response, floor=stored.number("floor"), ceiling=stored.number("ceiling")),
        *(stored.number(key, _LEAST) for key in ("noise", "weight", "weight_unit")),
    )


def _axis(stored: RecordReader, design: Design) -> Axis:
    feature, knots = stored.count("feature", len(design.names)), stored.floats("knots", None)
    stored.require(len(knots) and (np.diff(knots) > 0).all(), "knots")
    cycle = stored.text("cycle") if stored.has("cycle") else None
    stored.require(cycle is None or cycle in CYCLES, "cycle")
    if not stored.flag("is_curve"):
        count = _MOST_CYCLE_LEVELS if cycle else len(design.levels.get(feature, ()))
        stored.require((knots % 1 == 0).all() and knots[0] >= 0 and knots[-1] < count, "knots")
    return Axis(feature, knots, stored.flag("is_curve"), cast(Cycle | None, cycle))


def _axes_of(stored: RecordReader, count: int) -> tuple[int, ...]:
    axes = stored.indices("axes", None, below=count)
    stored.require(len(axes) in (1, 2), "axes")
    return tuple(axes.tolist())


def _part(stored: RecordReader, axes: list[Axis]) -> AdditivePart:
    own = _axes_of(stored, len(axes))
    shape = [axes[axis].slots for axis in own]
    values, df = stored.floats("values", *shape), stored.number("df", 0)
    if len(own) == 2:
        return AdditivePart(own, values, df)
    weights = stored.floats("weights", *shape)
    stored.require((weights >= 0).all() and weights.any(), "weights")
    return AdditivePart(own, values, df, weights, stored.floats("errors", *shape))


def memory_record(memory: Memory) -> Record:
    index = {basis: position for position, basis in enumerate(memory.bases)}
    used = dict.fromkeys(memory.bases, 0)
    for block in memory.blocks:
        for basis, functions in block.factors:
            used[basis] = max(used[basis], int(functions.max()) + 1)
    return {
        "bases": [
            {
                "kind": basis.kind,
                "table": None if basis.table is None else basis.table[:count],
                "outer_knots": basis.outer_knots,
            }
            for basis, count in used.items()
        ],
        "blocks": [
            {
                "axes": np.array([index[basis] for basis in block.bases]),
                "functions": block.functions,
                "variances": block.shapes[SETTLED],
                "by_level": block.by_level,
            }
            for block in memory.blocks
        ],
        "gram": memory.gram[np.tri(len(memory.gram), dtype=bool)],
        "within": memory.within.ravel(),
        "most_information": memory.most_information,
    }


def restore_memory(stored: RecordReader, model: SumOfParts) -> Memory:
    stored.require(len(stored.parts("bases")) == len(model.axes), "bases")
    bases = [_basis(*each) for each in zip(stored.parts("bases"), model.axes, strict=True)]
    blocks = [_block(block, bases) for block in stored.parts("blocks")]
    size = 1 + sum(block.width for block in blocks if not block.by_level)
    lower, gram = stored.floats("gram", size * (size + 1) // 2), np.zeros((size, size))
    gram[np.tri(size, dtype=bool)] = gram.T[np.tri(size, dtype=bool)] = lower
    stored.require(gram[0, 0] > 0, "gram")
    by_level = [block for block in blocks if block.by_level]
    stored.require(len({block.bases[0] for block in by_level}) < 2, "blocks")
    levels = by_level[0].bases[0].axis.slots if by_level else 0
    width = sum(block.width for block in by_level)
    within = stored.floats("within", levels * width**2).reshape(levels, width, width)
    return Memory(bases, blocks, gram, within, stored.number("most_information", 1))


def _basis(stored: RecordReader, axis: Axis) -> Basis:
    kind = stored.text("kind")
    stored.require(kind in get_args(Kind) and (kind != "levels") == axis.is_curve, "kind")
    has_table = stored.has("table") or axis.is_curve
    table = stored.floats("table", None, axis.slots) if has_table else None
    ones = np.ones(len(axis.knots) if table is None else len(table))
    outer = stored.count("outer_knots", max(len(axis.knots) // 2, 1))
    return Basis(axis, cast(Kind, kind), table, ones, ones, outer)


def _block(stored: RecordReader, bases: list[Basis]) -> Block:
    own, by_level = tuple(bases[i] for i in _axes_of(stored, len(bases))), stored.flag("by_level")
    variances = stored.positive("variances", None)
    factors = own[by_level:]
    functions = stored.indices("functions", len(factors), len(variances), below=2**31)
    counts = np.array([len(basis.frequencies) for basis in factors])
    stored.require(len(variances) and (functions < counts[:, None]).all(), "functions")
    stored.require(len(own) == 1 or all(basis.table is not None for basis in factors), "axes")
    return settled_block(own, functions, variances, by_level=by_level)
