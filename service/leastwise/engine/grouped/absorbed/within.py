"""What is left of each column once the effects are taken out of it.

By the theorem of Frisch, Waugh and Lovell, least squares on those remainders has the slopes and
residuals of the fit with dummies. Convergence is judged on the rows themselves, afresh each round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.core.errors import SingularMatrix, listed
from leastwise.core.work import parallel, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, column_norms, spans
from leastwise.engine.data.grouping import Grouping, level_sums
from leastwise.engine.data.rows import Rows
from leastwise.engine.grouped.absorbed.equations import Equations
from leastwise.engine.linalg.problem import INPUT_ROUNDING

# A column is done when its levels' means are this share of what is left of it.
_CONVERGED, _CONVERGED_IF_WEAK = 1e-10, 1e-12
_MOST_ROUNDS = 6
# Rows are cut into spans by their size alone, so that results do not depend on the cores.
_MOST_SPANS, _LEAST_SPAN = 8, 50_000
_LINKS_A_LEVEL = 8  # of the rows that are tried first for showing that the levels are connected


@dataclass(frozen=True)
class Within:
    """Columns are the terms, and last the target."""

    remainders: Floats  # rows × columns
    mean: Floats
    effects: list[Floats]  # for each factor, levels × columns, with a weighted mean of 0
    raw_norms: Floats  # of the columns as they came
    centred_norms: Floats

    @classmethod
    def of(cls, rows: Rows, factors: Sequence[Grouping]) -> Self:
        """Every level of the `factors` has rows."""
        count, width = len(rows), rows.x.shape[1] + 1
        levels = sum(factor.size for factor in factors)
        links = count * len(factors) ** 2
        reserve(8.0 * width * (count + 3 * _MOST_SPANS * levels) + 16 * links, "Absorbing effects")
        order = np.argsort([-factor.size for factor in factors], kind="stable").tolist()
        sweep = _Sweep(rows, [factors[place] for place in order])
        equations = Equations(sweep.factors, rows.weights)
        totals, weight = equations.totals, float(equations.totals[0].sum())

        sums, norms = sweep.start()
        offset = sums[0].sum(axis=0) / weight
        centred_norms = np.sqrt(np.maximum(norms**2 - weight * offset**2, 0))
        mean = sweep.origin + offset
        raw_norms = np.hypot(centred_norms, mean * np.sqrt(weight))
        effects = [np.zeros_like(own) for own in sums]
        for _ in range(_MOST_ROUNDS):
            steps = equations.solve(sums, norms)
            effects = [effect + step for effect, step in zip(effects, steps, strict=True)]
            sums, norms = sweep.subtract(steps)
            means = np.concatenate(sums) / np.sqrt(np.concatenate(totals))
            tolerance = _CONVERGED_IF_WEAK if equations.is_weak else _CONVERGED
            is_rounding = norms <= INPUT_ROUNDING / 2 * raw_norms
            if (is_rounding | ~(column_norms(means) > tolerance * norms)).all():
                break
        else:
            raise _not_converged(factors)
        centred = [e - total.T @ e / weight for e, total in zip(effects, totals, strict=True)]
        in_order = [centred[order.index(place)] for place in range(len(factors))]
        return cls(sweep.values, mean, in_order, raw_norms, centred_norms)


class _Sweep:
    """Passes over the rows. Each gives every level's sums of the columns, and their norms."""

    def __init__(self, rows: Rows, factors: Sequence[Grouping]) -> None:
        self.factors, self._rows, self._weights = factors, rows, rows.w
        self.values = np.empty((len(rows), rows.x.shape[1] + 1))
        some = rows.take(slice(0, None, 1 + len(rows) // 9))
        # Medians that occur in the data, so that columns far from zero keep their digits.
        self.origin = np.sort(np.column_stack([some.x, some.y]), axis=0)[len(some) // 2]
        self._spans = spans(len(rows), max(_LEAST_SPAN, -(-len(rows) // _MOST_SPANS)))

    def _blocks(self, span: slice) -> list[slice]:
        blocks = spans(span.stop - span.start, BLOCK_CELLS // 2 // self.values.shape[1])
        return [slice(span.start + block.start, span.start + block.stop) for block in blocks]

    def start(self) -> tuple[list[Floats], Floats]:
        def load(span: slice) -> list[Floats]:
            for block in self._blocks(span):
                own = self.values[block]
                own[:, :-1], own[:, -1] = self._rows.x[block], self._rows.y[block]
                own -= self.origin
            return self._sums(span)

        return _added(parallel(load, self._spans))

    def subtract(self, effects: Sequence[Floats]) -> tuple[list[Floats], Floats]:
        tables = [np.ascontiguousarray(effect) for effect in effects]

        def lessen(span: slice) -> list[Floats]:
            for block in self._blocks(span):
                for factor, table in zip(self.factors, tables, strict=True):
                    self.values[block] -= table.take(factor.codes[block], axis=0)
            return self._sums(span)

        return _added(parallel(lessen, self._spans))

    def _sums(self, span: slice) -> list[Floats]:
        values, weights = self.values[span], self._weights[span]
        sums = [level_sums(f.codes[span], f.size, weights, values) for f in self.factors]
        if self._rows.weights is None:
            return [*sums, np.einsum("ij,ij->j", values, values)]
        return [*sums, np.einsum("i,ij,ij->j", weights, values, values)]


def _added(pieces: list[list[Floats]]) -> tuple[list[Floats], Floats]:
    *sums, squares = (sum(own[1:], own[0]) for own in zip(*pieces, strict=True))
    return sums, np.sqrt(squares)


def _not_converged(factors: Sequence[Grouping]) -> SingularMatrix:
    names = [factor.name for factor in factors]
    return SingularMatrix(
        f"The effects of {listed(names)} are so weakly connected that they did not converge "
        "within LEASTWISE_MAX_OPERATIONS. Take one of them out of `absorb`, or leave out the "
        "levels that few rows link to the rest.",
        columns=names,
    )


def connected_sets(first: Grouping, second: Grouping) -> int:
    """How many sets their levels fall into, with no row linking one set to another."""
    size, count = first.size + second.size, len(first.codes)
    some = np.random.default_rng(0).integers(count, size=min(_LINKS_A_LEVEL * size, count // 2))
    for rows in (some, slice(None)):
        ends = first.codes[rows], second.codes[rows] + first.size
        graph = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
        labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        # Each level of one factor has a row, which links it to some level of the other.
        sets = min(len(np.unique(own)) for own in np.split(labels, [first.size]))
        if sets == 1:
            break
    return sets
