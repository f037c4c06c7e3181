"""Grids and choices as arithmetic on tensors, so that more levels or members add no nodes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats
from leastwise.engine.predictor.expression import (
    Call,
    Cases,
    Expression,
    Grid,
    Operand,
    Scale,
    Total,
    where,
)
from leastwise.features.terms.base import NumberCell
from leastwise.features.terms.category import LevelCell


@dataclass(frozen=True, eq=False)
class Gather(Expression):
    """The entry of a table at a position that is sure to be in it."""

    table: Floats
    position: Expression


def _entry(table: ArrayLike, position: Operand) -> Any:
    flat = np.ravel(np.asarray(table, float))
    if not isinstance(position, Expression):
        return flat[int(position)]
    return flat[0] if (flat == flat[0]).all() else Gather(flat, position)


def read_grids(grids: Sequence[Grid], points: Sequence[Any], which: Operand = 0) -> Operand:
    """Read, for each row, the grid that `which` numbers. All have the same kinds of scale."""
    values = np.concatenate([grid.values.ravel() for grid in grids])
    sides = [
        (
            *_located([grid.scales[axis] for grid in grids], x, which),
            _entry([np.prod(grid.values.shape[axis + 1 :]) for grid in grids], which),
        )
        for axis, x in enumerate(points)
    ]

    def read(axis: int, at: Any) -> Any:
        if axis == len(sides):
            return Gather(values, at)
        slot, fraction, stride = sides[axis]
        low = read(axis + 1, at + slot * stride)
        if fraction is None:
            return low
        return low + (read(axis + 1, at + (slot + (fraction > 0)) * stride) - low) * fraction

    starts = np.cumsum([0, *(grid.values.size for grid in grids[:-1])])
    found: Operand = read(0, _entry(starts, which))
    return found


def _located(scales: Sequence[Scale], x: Any, which: Any) -> tuple[Expression, Expression | None]:
    """Find x's slot by bisection, and along a curve the fraction of the way to the next knot."""
    counts, is_curve = [len(scale.knots) for scale in scales], scales[0].is_curve
    last = _entry(counts, which)
    if not is_curve and all(np.array_equal(own.knots, range(len(own.knots))) for own in scales):
        return where((x == np.floor(x)) & (x >= 0) & (x < last), x, last), None
    steps = (max(counts) - 1).bit_length()
    knots = np.full((len(scales), 2**steps), np.nan)
    for row, scale in zip(knots, scales, strict=True):
        row[: len(scale.knots)] = scale.knots
    at = first = which * 2**steps
    for step in reversed(range(steps)):
        further = at + 2**step
        at = where(x >= _entry(knots, further), further, at)
    if not is_curve:
        return where(x == _entry(knots, at), at - first, last), None
    gaps, past = _entry(np.diff(knots, append=np.nan), at), x - _entry(knots, at)
    fraction = where((past > 0) & (gaps > 0), past / gaps, 0.0)
    return where(np.isnan(x), last, at - first), fraction


def merged(choice: Cases) -> Operand:
    """State a choice as one formula, whose numbers are looked up for each row's case."""
    codes, count = sorted(choice.cases), len(choice.cases) + 1
    scale = Scale(choice.code, np.array(codes, float), is_curve=False)
    slot = Grid([scale], np.arange(float(count))) if codes else 0.0
    known: dict[Hashable, Operand] = {}

    def by_case(values: Mapping[int, Any]) -> Any:
        table = np.zeros(count)
        table[list(values)] = list(values.values())
        return _entry(table, slot)

    @cache
    def form(node: Operand) -> Hashable:
        """Give what expressions share if they differ only in their numbers."""
        match node:
            case Call(function, arguments):
                return hash((function, *map(form, arguments)))
            case Grid(scales):
                return hash(tuple((own.is_curve, form(own.value)) for own in scales))
            case NumberCell(column, is_local):
                return column, is_local
            case LevelCell(term):
                return id(term)
        return id(node) if isinstance(node, Expression) and not isinstance(node, Total) else None

    def joined(cases: Mapping[int, Operand]) -> Operand:
        """Give a value that is right for the rows of these cases."""
        first, *others = cases.values()
        if all(own is first for own in others):
            return first
        if (key := tuple(cases.items())) not in known:
            checkpoint()
            groups: dict[Hashable, dict[int, Operand]] = defaultdict(dict)
            for at, case in cases.items():
                seen: Counter[Hashable] = Counter()
                for addend in case.operands if isinstance(case, Total) else [case]:
                    seen[kind := (isinstance(addend, Total), form(addend))] += 1
                    groups[kind, seen[kind]][at] = addend
            addends = [
                alike(group)
                if len(group) == len(cases)
                else where(by_case(dict.fromkeys(group, 1)), alike(group), 0.0)
                for group in groups.values()
            ]
            known[key] = addends[0] if len(addends) == 1 else Total(addends)
        return known[key]

    def alike(cases: Mapping[int, Any]) -> Any:
        first = next(iter(cases.values()))
        if not isinstance(first, Expression):
            return by_case(cases)
        if isinstance(first, Total) or all(own is first for own in cases.values()):
            return joined(cases)
        columns = zip(*(own.operands for own in cases.values()), strict=True)
        operands = [joined(dict(zip(cases, column, strict=True))) for column in columns]
        if isinstance(first, Grid):
            which = by_case({at: place for place, at in enumerate(cases)})
            return read_grids(list(cases.values()), operands, which)
        return Call(first.function, operands) if isinstance(first, Call) else first

    return joined(dict(enumerate([*(choice.cases[code] for code in codes), choice.otherwise])))
