"""The nodes of a model that has a function for each level of a key, which is the last column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint, parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, codes_of, spans
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.predictor.explanation import Explanation, by_name
from leastwise.engine.predictor.expression import Cases, Expression, Inputs, Operand, trace
from leastwise.engine.predictor.nodes import Dot, Linked, Predictor
from leastwise.engine.response.links import IDENTITY, Link

Positions = slice | Indices


def routed(routes: Indices, x: Floats) -> Iterator[tuple[int, Positions]]:
    """List each route that the rows' levels take, with the positions of those rows."""
    taken = routes[codes_of(x[:, -1])]
    present = np.flatnonzero(counts := np.bincount(taken)).tolist() or [0]
    shares: Sequence[Positions] = [slice(None)]
    if len(present) > 1:
        order = np.argsort(taken.astype(np.min_scalar_type(present[-1])), kind="stable")
        shares = np.split(order, counts[present].cumsum()[:-1])
    for route, rows in zip(present, shares, strict=True):
        checkpoint()
        yield route, rows


@dataclass(frozen=True)
class DotByLevel(Predictor):
    """A line and a link's correction for each level, held as arrays so that all run at once."""

    slots: Indices  # for each level, its row in the arrays
    origins: Floats  # a point on each line: the terms, and last the target
    coefficients: Floats
    centres: Floats
    names: Sequence[str]
    link: Link
    corrections: Floats

    def in_blocks(
        self, function: Callable[[Floats, Indices], Floats], x: Floats, cells: int
    ) -> Floats:
        """Apply a function to the rows' distances from their lines' origins, and to their slots."""

        def of_block(span: slice) -> Floats:
            slots = self.slots_of(x[span])
            return function(x[span, :-1] - self.origins.take(slots, axis=0)[:, :-1], slots)

        if len(x) * cells <= BLOCK_CELLS:
            return of_block(slice(None))
        return np.concatenate(parallel(of_block, spans(len(x), BLOCK_CELLS // cells)))

    def slots_of(self, x: Floats) -> Indices:
        return self.slots[codes_of(x[:, -1])]

    def sums(self, x: Floats) -> Floats:
        """Compute each row's value on the scale of the link."""

        def of_block(moves: Floats, slots: Indices) -> Floats:
            slopes = self.coefficients.take(slots, axis=0)
            return self.origins[slots, -1] + np.einsum("ij,ij->i", moves, slopes)

        return self.in_blocks(of_block, x, x.shape[1])

    def predict(self, x: Floats) -> Floats:
        if self.link == IDENTITY:
            return self.sums(x)
        return self.link.mean(self.sums(x), self.corrections[self.slots_of(x)])

    def explain(self, x: Floats) -> Explanation:
        """Measure each row's parts from its own level's centre. The baseline says nothing."""
        slots = self.slots_of(x)
        by_term = (x[:, :-1] - self.centres[slots]) * self.coefficients[slots]
        found = Explanation(0.0, by_name(by_term, self.names))
        if self.link == IDENTITY or not len(x):
            return found
        starts, corrections = self.sums(x) - by_term.sum(axis=1), self.corrections[slots]
        return found.through(lambda move: self.link.mean(starts + move, corrections))

    def line(self, slot: int) -> LinearFits:
        origin, own = self.origins[slot], self.coefficients[[slot]]
        terms = np.arange(own.shape[1])
        at_zero = origin[-1] - own @ origin[:-1]
        return LinearFits(terms, np.ones(len(terms)), origin[:-1], own, origin[-1:], at_zero)

    def at_level(self, level: int) -> Predictor:
        slot = self.slots[level]
        dot = Dot(self.line(slot), self.centres[slot], self.names)
        mean = partial(self.link.mean, correction=self.corrections[slot])
        return dot if self.link == IDENTITY else Linked(dot, mean)

    def expression(self, inputs: Inputs) -> Operand:
        cases = {level: self.at_level(level) for level in range(len(self.slots))}
        return _choice(inputs, inputs.column(len(self.names)), cases, cases[0])


@dataclass(frozen=True)
class Switch(Predictor):
    """A choice among predictors by the key. The first serves every level that has no other."""

    column: int  # the key's
    name: str
    routes: Indices  # each level's branch, and last that of a level that was never seen
    branches: Sequence[Predictor]

    def _shares(self, x: Floats) -> Iterator[tuple[Predictor, Floats, Positions]]:
        for route, rows in routed(self.routes, x):
            yield self.branches[route], _columns_for(self.branches[route], x[rows]), rows

    def predict(self, x: Floats) -> Floats:
        values = np.empty(len(x))
        for branch, own, rows in self._shares(x):
            values[rows] = branch.predict(own)
        return values

    @cached_property
    def _baseline(self) -> float:
        return self.branches[0].explain(np.zeros((1, self.column))).baseline

    @cached_property
    def _part_names(self) -> list[str]:
        none = np.zeros((0, self.column + 1))
        parts = (own.explain(_columns_for(own, none)).contributions for own in self.branches)
        return list(dict.fromkeys(chain([self.name], *parts)))

    def explain(self, x: Floats) -> Explanation:
        """Let the key's contribution lead from the first branch's baseline to the row's own."""
        parts = {name: np.zeros(len(x)) for name in self._part_names}
        for branch, own, rows in self._shares(x):
            found = branch.explain(own).contributions
            if branch is not self.branches[0]:
                parts[self.name][rows] = branch.predict(own) - self._baseline - sum(found.values())
            for name, values in found.items():
                parts[name][rows] = values
        return Explanation(self._baseline, parts)

    def expression(self, inputs: Inputs) -> Operand:
        routes = enumerate(self.routes[:-1].tolist())
        cases = {level: self.branches[route].at_level(level) for level, route in routes if route}
        return _choice(inputs, inputs.column(self.column), cases, self.branches[0])

    @cached_property
    def is_quick(self) -> bool:
        """Whether its branches are quick, and at most two, since each is another call."""
        return len(self.branches) <= 2 and all(branch.is_quick for branch in self.branches)


def _columns_for(branch: Predictor, x: Floats) -> Floats:
    """Drop the key, unless the branch serves several levels."""
    return x if isinstance(branch, DotByLevel) else x[:, :-1]


def _choice(
    inputs: Inputs, code: Expression, cases: dict[int, Predictor], otherwise: Predictor
) -> Operand:
    """Choose the sum first and then the link, which reads its sum several times."""
    branches = [otherwise, *cases.values()]

    def chosen(values: Sequence[Operand]) -> Expression:
        return Cases(code, dict(zip(cases, values[1:], strict=True)), values[0])

    inner = (own.inner if isinstance(own, Linked) else own for own in branches)
    total = chosen([own.expression(inputs) for own in inner])
    means = [trace(own.function, total) if isinstance(own, Linked) else total for own in branches]
    return total if all(mean is total for mean in means) else chosen(means)
