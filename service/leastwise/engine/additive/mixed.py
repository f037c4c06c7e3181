"""The additive model as a linear mixed model, and the estimation of its variance components.

The components maximise the marginal likelihood (MacKay 1992; Wood and Fasiolo 2017). An update
multiplies one by its coefficients' squared size over their effective degrees of freedom (edf).
Solving is the costly step, so each solution serves several updates, in which every column is
treated as if the others stood still (Tipping and Faul 2003).
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.work import checkpoint
from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import Locator, Lookup, SlotValues, totals
from leastwise.engine.additive.bases import Basis
from leastwise.engine.additive.blocks import FIXED, TensorBlock, VarianceComponents
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix
from leastwise.engine.additive.model import AdditivePart
from leastwise.engine.additive.monotone import Signs, constrained
from leastwise.engine.additive.posterior import Posterior
from leastwise.engine.additive.products import CrossProducts
from leastwise.engine.arrays import Floats, Indices, spans

Tables = dict[tuple[Basis, ...], Floats]  # each part's value at each slot or cell

_LONGEST_STEP, _LARGEST_COMPONENT = 30.0, 1e14
_CELLS_AT_ONCE = 1 << 20
_TABLES_FROM = 1 << 18  # cells of the model matrix, from which it pays to tabulate the blocks


@dataclass(frozen=True)
class MixedModel:
    """Columns, their cross-products and their priors: all that is needed to solve a model."""

    matrix: ModelMatrix
    products: CrossProducts
    components: VarianceComponents
    target: int = 0  # the one that the components are estimated for
    known_noise: float | None = None  # where the residuals' squares do not measure it
    signs: Signs = field(default_factory=dict)
    smoothing: float = 1.0
    least_noise: float = 1e-300

    @cached_property
    def _component_values(self) -> Floats:
        return np.array([self.components[name] for name in self.matrix.components])

    @cached_property
    def posterior(self) -> Posterior:
        checkpoint()
        variances = self._component_values @ self.matrix.shapes / self.smoothing
        width = self.matrix.width
        return Posterior(self.products, variances[1:width], variances[width:])

    @cached_property
    def solution(self) -> Posterior:
        """The posterior about the coefficients that predict, which keep the signs."""
        return (
            constrained(self.posterior, self.matrix, self.signs) if self.signs else self.posterior
        )

    @property
    def noise(self) -> float:
        """The noise's variance at a weight of 1. It is never 0, so that it can divide."""
        return self.known_noise or max(float(self.solution.noise[self.target]), self.least_noise)

    def smoothed(self, smoothing: float) -> "MixedModel":
        """Return the model with its penalties multiplied by this."""
        return self if smoothing == self.smoothing else replace(self, smoothing=smoothing)

    def estimated(self, solutions: int) -> "MixedModel":
        """Return the model with better variance components, from at least this many solutions."""
        model = self
        for done in range(1, constants.MOST_SOLUTIONS + 1):
            before, values = model.noise, model._updated_components()
            changed = dict(zip(self.matrix.components, values.tolist(), strict=True))
            model = replace(model, components=self.components | changed)
            if done >= solutions and model.noise >= before * constants.CONVERGED:
                break
        return model

    def _unshrunken(self) -> tuple[Indices, Floats, Floats, Floats]:
        """Return four values for each coefficient, in units of the noise.

        They are its column, its prior variance, the square of its estimate without that prior,
        and that estimate's variance.
        """
        posterior, levels = self.solution, self.matrix.levels
        column, variances = posterior.active[1:], posterior.variances[1:]
        edf, coefficients = posterior.edf[1:], posterior.active_coefficients[1:, self.target]
        if levels:
            by_level = posterior.width + np.arange(self.matrix.level_width)
            column = np.append(column, np.tile(by_level, levels))
            variances = np.append(variances, np.tile(posterior.levels.variances, levels))
            edf = np.append(edf, posterior.level_edf)
            coefficients = np.append(coefficients, posterior.level_coefficients[..., self.target])
        edf = np.minimum(np.maximum(edf, 1e-9), 1 - 1e-12)
        estimates = (coefficients / edf) ** 2 / self.noise
        return column, variances, estimates, variances * (1 - edf) / edf

    def _updated_components(self) -> Floats:
        """Take several fixed-point steps from one solution."""
        column, _, estimates, errors = self._unshrunken()
        values, shapes = self._component_values, self.matrix.shapes[:, column]
        transposed, inertia, pooled = shapes.T, constants.INERTIA, constants.POOLED_INERTIA
        is_free = np.array([name != FIXED for name in self.matrix.components], float)
        least_ratio = np.where(is_free, 1 / _LONGEST_STEP, 1.0)
        for _ in range(constants.UPDATES_A_SOLUTION):
            precision = np.reciprocal(transposed.dot(values) + errors)
            size = values * shapes.dot(estimates * precision * precision)
            edf = values * shapes.dot(precision)
            damping = is_free / (edf + inertia)
            usual_ratio = min((damping.dot(size) + pooled) / (damping.dot(edf) + pooled), 1.0)
            ratio = np.maximum((size + inertia * usual_ratio) * damping, least_ratio)
            values = np.minimum(values * np.minimum(ratio, _LONGEST_STEP), _LARGEST_COMPONENT)
        return values

    def log_bayes_factors(self) -> Floats:
        """Return the evidence for having each shared column, given all the others."""
        column, variances, estimates, errors = self._unshrunken()
        gains = estimates / errors * variances / (variances + errors) - np.log1p(variances / errors)
        width = self.matrix.width
        return np.bincount(column, gains / 2, width)[:width].astype(float)

    def without_blocks(self, dropped: Collection[TensorBlock]) -> "MixedModel":
        """Drop shared blocks, which keeps the order of the others' columns."""
        kept = np.ones(len(self.products.shared), bool)
        for block in dropped:
            kept[self.matrix.spans[block]] = False
        products = replace(
            self.products,
            shared=self.products.shared.compress(kept, 0).compress(kept, 1),
            across=self.products.across[..., kept],
        )
        matrix = ModelMatrix([block for block in self.matrix.blocks if block not in dropped])
        return replace(self, matrix=matrix, products=products)

    def _active_in(self, block: TensorBlock) -> slice:
        """Return where a shared block's columns lie among the posterior's active ones."""
        span = self.matrix.spans[block]
        return slice(*self.posterior.active.searchsorted((span.start, span.stop)).tolist())

    def edf(self, block: TensorBlock) -> float:
        """Return the block's effective degrees of freedom."""
        if block.by_level:
            return max(float(self.posterior.level_edf[:, self.matrix.spans[block]].sum()), 0.0)
        return max(float(self.posterior.edf[self._active_in(block)].sum()), 0.0)

    def tables(self, target: int, scale: float = 1.0) -> tuple[float, Tables]:
        """Return the constant and each part's table, in units of `scale` times the target's."""
        shared = scale * self.solution.coefficients[:, target]
        by_level, tables = scale * self.solution.level_coefficients[..., target], Tables()
        for block, span in self.matrix.spans.items():
            values = block.tabulated(by_level[:, span] if block.by_level else shared[span])
            tables[block.bases] = tables.get(block.bases, 0.0) + values
        return float(shared[0]), tables

    def centred_parts(
        self, tables: Tables, scale: float, weights: Mapping[Basis, Floats]
    ) -> tuple[float, list[AdditivePart]]:
        """Return what centring adds to the constant, and the parts: main effects, then pairs.

        `weights` has the rows' weight at each slot of each basis, in the order of the model's axes.
        """
        index = {basis: position for position, basis in enumerate(weights)}
        blocks: dict[tuple[Basis, ...], list[TensorBlock]] = {own: [] for own in tables}
        for block in self.matrix.blocks:
            blocks[block.bases].append(block)
        shift, mains, pairs = 0.0, list[AdditivePart](), list[AdditivePart]()
        for own, values in tables.items():
            axes, edf = tuple(index[basis] for basis in own), sum(map(self.edf, blocks[own]))
            if len(own) == 2:
                pairs.append(AdditivePart(axes, values, edf))
                continue
            shares = weights[own[0]] / weights[own[0]].sum()
            variances = sum((self._variances(block, shares) for block in blocks[own]), 0 * shares)
            mean, errors = float(values.dot(shares)), np.sqrt(variances * self.noise) * scale
            mains.append(AdditivePart(axes, values - mean, edf, weights[own[0]], errors))
            shift += mean
        return shift, mains + pairs

    def _variances(self, block: TensorBlock, shares: Floats) -> Floats:
        """Return the posterior variance of a centred main effect at each slot, over the noise's."""
        posterior, start = self.posterior, self.matrix.spans[block].start
        if block.by_level:
            return (posterior.levels.roots[:, start] ** 2).sum(axis=1)
        own, (basis, functions) = self._active_in(block), block.factors[0]
        if own.start == own.stop:
            return 0 * shares
        functions = functions[posterior.active[own] - start]
        if basis.table is None:
            table = (functions[:, None] == np.arange(len(shares))).astype(float)
        else:
            table = basis.table[functions]
        variances = posterior.variances_of(own, table - table.dot(shares)[:, None])
        if basis.table is None:  # a level without a column is known only as well as its prior says
            variances[~table.any(axis=0)] += posterior.variances[own].mean()
        return variances

    def _function_of(self, targets: Sequence[int]) -> Callable[[Floats], Floats]:
        """Return a function that reads these targets' fitted values from tables."""
        index = {basis: position for position, basis in enumerate(self.matrix.bases)}
        levels, lookups = [], []
        for constant, tables in map(self.tables, targets):
            own = [SlotValues(tuple(index[b] for b in bases), v) for bases, v in tables.items()]
            levels.append([constant])
            lookups.append(Lookup(own))
        return partial(_read, np.array(levels), Locator([basis.axis for basis in index]), lookups)

    def function(self) -> Callable[[Floats], Floats]:
        """Return the fitted function as 1 × rows. It is small enough to send to each batch."""
        return self._function_of([self.target])

    def fitted(self, rows: LocatedRows, targets: Sequence[int]) -> Floats:
        """Return the fitted values as targets × rows."""
        if len(rows) * self.matrix.width > _TABLES_FROM:
            return self._function_of(targets)(rows.x)
        return self.solution.fitted(self.matrix.at(rows))[list(targets)]

    def left_out(self, rows: LocatedRows, z: Floats, w: Floats) -> Floats:
        """Return leave-one-out predictions of training rows, whose targets × rows are `z`."""
        posterior = self.solution
        average = posterior.total_edf / posterior.weight
        is_costly = len(w) * len(posterior.active) ** 2 > constants.LEVERAGE_OPERATIONS
        if is_costly or average < constants.SLIGHT_LEVERAGE:
            return z - (z - self.fitted(rows, range(len(z)))) / (1 - min(average, 0.9))
        fitted, leverages = np.empty(z.shape), np.empty(len(w))
        for some in spans(len(w), _CELLS_AT_ONCE // self.matrix.width):
            columns = self.matrix.at(rows.stretch(some), self.products.precision)
            fitted[:, some], leverages[some] = (
                posterior.fitted(columns),
                posterior.leverages(columns),
            )
        return z - (z - fitted) / np.maximum(1 - leverages * w, 1e-6)


def _read(levels: Floats, locate: Locator, lookups: Sequence[Lookup], x: Floats) -> Floats:
    return levels + totals(locate, lookups, x)
