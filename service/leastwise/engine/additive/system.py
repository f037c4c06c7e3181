"""Blocks, their cross-products and their priors' strengths: all that is needed to solve a model.

Strengths are learned by maximising the evidence (MacKay 1992; Wood and Fasiolo 2017). An update
multiplies a strength by the size of its coefficients over the degrees of freedom that they use.
Solving is the costly step, so each solution serves several updates, in which every column is
treated as if the others stood still (Tipping and Faul 2003).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint
from leastwise.engine.additive.blocks import BENDS, Block, Component, Strengths
from leastwise.engine.additive.columns import BlockColumns
from leastwise.engine.additive.posterior import Posterior
from leastwise.engine.additive.products import Products
from leastwise.engine.additive.tables import Lookup, SlotValues, tabulate
from leastwise.engine.arrays import Floats, Indices, spans

_UPDATES_A_SOLUTION = 8
# Degrees of freedom added to both sides of the ratio, so that a component that the data says
# little about stays near where it was, or fades with the others like it.
_INERTIA, _POOLED_INERTIA = 4.0, 0.5
_LONGEST_STEP, _STRONGEST = 30.0, 1e14
# The most prior variance of a bend, over the target's. Related features could otherwise take huge
# curves that cancel on the training rows, and on no others.
_WIDEST_BEND = 10.0
_MOST_SOLUTIONS = 10
# Learning goes on while a solution leaves less than this share of the noise before it.
_SETTLED = 0.95
# Small systems get further solutions, up to this many and this many operations.
_CHEAP_SOLUTIONS, _CHEAP_OPERATIONS = 5, 3e8
# Past this many operations, or where it is this slight, every row is given the average leverage.
_LEVERAGE_OPERATIONS, _SLIGHT_LEVERAGE = 2.5e9, 0.005
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class System:
    columns: BlockColumns
    products: Products
    strengths: Strengths
    target: int = 0  # the one that the strengths are learned for
    smoothing: float = 1.0

    @cached_property
    def posterior(self) -> Posterior:
        def variances(blocks: Sequence[Block]) -> Floats:
            found = [block.variances(self.strengths) for block in blocks]
            return np.concatenate([np.zeros(0), *found]) / self.smoothing

        checkpoint()
        return Posterior(
            self.products, variances(self.columns.shared), variances(self.columns.by_level)
        )

    @property
    def noise(self) -> float:
        """Its variance at a weight of 1. Never 0, so that it can divide."""
        return float(self.posterior.noise[self.target]) or 1e-300

    def learned(self, solutions: int, fixed: Collection[Component] = ()) -> "System":
        """With better strengths, from at least this many solutions."""
        columns = self.columns
        components = list(dict.fromkeys(c for block in columns.blocks for c in block.shapes))
        number = {component: index for index, component in enumerate(components)}
        shapes = np.zeros((len(components), columns.width + columns.level_width))
        for block, span in columns.spans.items():
            for component, shape in block.shapes.items():
                shapes[number[component], columns.width * block.by_level :][span] = shape
        free = np.array([component not in fixed for component in components])
        values = np.array([self.strengths[component] for component in components])
        bends = np.array([kind in BENDS for _, kind in components], bool)
        spread = (
            self.products.shared.diagonal()[columns.width + self.target] / self.posterior.weight
        )
        cost = columns.width**2 * (columns.width + 1.5 * columns.levels * columns.level_width)
        solutions = max(solutions, min(int(_CHEAP_OPERATIONS / cost), _CHEAP_SOLUTIONS))
        system = self
        for done in range(1, _MOST_SOLUTIONS + 1):
            before, values = system.noise, np.where(free, system._updated(values, shapes), values)
            values[bends] = np.minimum(values[bends], _WIDEST_BEND * spread / before)
            changed = dict(zip(components, values.tolist(), strict=True))
            system = replace(system, strengths=self.strengths | changed)
            if done >= solutions and system.noise >= before * _SETTLED:
                break
        return system

    def _alone(self) -> tuple[Indices, Floats, Floats, Floats]:
        """For each coefficient: its column and prior variance; and, without that prior, its
        squared estimate and that estimate's variance. All are in units of the noise."""
        posterior, levels = self.posterior, self.columns.levels
        by_level = posterior.width + np.tile(np.arange(self.columns.level_width), levels)
        column = np.append(posterior.active[1:], by_level)
        variances = np.append(posterior.variances[1:], np.tile(posterior.levels.variances, levels))
        freedom = np.append(posterior.freedom[1:], posterior.level_freedom).clip(1e-9, 1 - 1e-12)
        coefficients = np.append(
            posterior.active_coefficients[1:, self.target],
            posterior.level_coefficients[..., self.target],
        )
        estimates = (coefficients / freedom) ** 2 / self.noise
        return column, variances, estimates, variances * (1 - freedom) / freedom

    def evidence(self) -> Floats:
        """For each shared column, the log of the Bayes factor for having it, given all others."""
        column, variances, estimates, errors = self._alone()
        gains = estimates / errors * variances / (variances + errors) - np.log1p(variances / errors)
        return np.bincount(column, gains / 2, self.columns.width)[: self.columns.width].astype(
            float
        )

    def _updated(self, strengths: Floats, shapes: Floats) -> Floats:
        column, _, estimates, errors = self._alone()
        for _ in range(_UPDATES_A_SOLUTION):
            precision = 1 / ((strengths @ shapes)[column] + errors)
            size = shapes @ np.bincount(column, estimates * precision**2, shapes.shape[1])
            used = shapes @ np.bincount(column, precision, shapes.shape[1])
            size, used = strengths * size, strengths * used
            doubt = 1 / (used + _INERTIA)
            pooled = float((doubt @ size + _POOLED_INERTIA) / (doubt @ used + _POOLED_INERTIA))
            ratio = (size + _INERTIA * min(pooled, 1.0)) * doubt
            strengths = strengths * ratio.clip(1 / _LONGEST_STEP, _LONGEST_STEP)
            strengths = np.minimum(strengths, _STRONGEST)
        return strengths

    def without_blocks(self, dropped: Collection[Block]) -> "System":
        """Dropping shared blocks keeps the order of the others' columns."""
        kept = np.ones(len(self.products.shared), bool)
        for block in dropped:
            kept[self.columns.spans[block]] = False
        products = replace(
            self.products,
            shared=self.products.shared[kept][:, kept],
            across=self.products.across[..., kept],
        )
        columns = BlockColumns([block for block in self.columns.blocks if block not in dropped])
        return replace(self, columns=columns, products=products)

    def freedom(self, block: Block) -> float:
        """The degrees of freedom that the block uses."""
        posterior, span = self.posterior, self.columns.spans[block]
        if block.by_level:
            return max(float(posterior.level_freedom[:, span].sum()), 0.0)
        own = (span.start <= posterior.active) & (posterior.active < span.stop)
        return max(float(posterior.freedom[own].sum()), 0.0)

    def tables(self, target: int) -> tuple[float, list[SlotValues]]:
        """The constant, and a table for each block."""
        shared = self.posterior.coefficients[:, target]
        by_level = self.posterior.level_coefficients[..., target]
        return float(shared[0]), [
            SlotValues(
                tuple(self.columns.bases[basis] for basis in block.bases),
                tabulate(block, by_level[:, span] if block.by_level else shared[span]),
            )
            for block, span in self.columns.spans.items()
        ]

    def fitted(self, x: Floats, targets: Sequence[int]) -> Floats:
        """Targets × rows."""
        models = [(constant, Lookup(tables)) for constant, tables in map(self.tables, targets)]
        fitted = np.empty((len(models), len(x)))
        for rows in spans(len(x), _CELLS_AT_ONCE // 16 // (1 + len(self.columns.blocks))):
            places = self.columns.locate(x[rows])
            fitted[:, rows] = [constant + lookup(places).sum(axis=0) for constant, lookup in models]
        return fitted

    def leverages(self, x: Floats, w: Floats) -> Floats:
        """Of some training rows."""
        columns, posterior = self.columns, self.posterior
        average = (posterior.freedom.sum() + posterior.level_freedom.sum()) / posterior.weight
        is_costly = len(w) * len(posterior.active) ** 2 > _LEVERAGE_OPERATIONS
        if is_costly or average < _SLIGHT_LEVERAGE:
            return np.full(len(w), min(average, 0.9))
        found = []
        for rows in spans(len(w), _CELLS_AT_ONCE // columns.width):
            places = columns.locate(x[rows])
            values = columns.shared_values(places), columns.level_values(places)
            found.append(posterior.leverages(*values, columns.level_of(places)))
        return np.minimum(np.concatenate(found) * w, 1 - 1e-6)
