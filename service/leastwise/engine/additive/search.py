"""Choose a model's blocks and the target's transform, and learn its priors, on rows in memory.

Features come first; then those categories with many levels for which the residuals hold evidence;
then pairs, in rounds. Each step recomputes the cross-products of the columns that still matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from leastwise.core.work import borrowed, limits, reserve
from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import AxisName, Locator
from leastwise.engine.additive.bases import Basis, Resolution, feature_bases, resolutions
from leastwise.engine.additive.blocks import (
    Block,
    VarianceComponents,
    level_block,
    main_block,
    pair_block,
)
from leastwise.engine.additive.matrix import BYTES_A_PRODUCT, ModelMatrix
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.pairs import PairSelection
from leastwise.engine.additive.products import (
    MOST_INFORMATION,
    CrossProducts,
    Precision,
    cross_products,
)
from leastwise.engine.additive.screening import level_evidence
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.copies import without_copies
from leastwise.engine.response.limits import limited_response
from leastwise.engine.response.links import Link
from leastwise.engine.response.response import Response, choose_response

_BUDGET_SHARE = 0.4  # of the memory, past which the model is made smaller
_SINGLE_PRECISION_FROM = 1e9  # operations in a pass


@dataclass(frozen=True)
class Targets:
    """The target under each link that may be chosen, standardised; and the unit of the weights."""

    links: list[Link]
    centres: Floats
    scales: Floats
    weight_unit: float

    @classmethod
    def learn(cls, links: list[Link], rows: Rows) -> "Targets":
        z = np.array([link.forward(rows.y) for link in links])
        # About the first value, a constant target is centred exactly.
        centres = z[:, 0] + np.average(z - z[:, :1], axis=1, weights=rows.w)
        scales = np.abs(z - centres[:, None]).max(axis=1)
        return cls(links, centres, np.where(scales > 0, scales, 1.0), float(rows.w.mean()))

    def of(self, rows: Rows) -> Floats:
        """Return targets × rows."""
        z = np.array([link.forward(rows.y) for link in self.links])
        return (z - self.centres[:, None]) / self.scales[:, None]

    def weights(self, rows: Rows) -> Floats:
        return rows.w / self.weight_unit

    def unscaled(self, values: Floats) -> Floats:
        return values * self.scales[:, None] + self.centres[:, None]


@dataclass(frozen=True)
class SearchOptions:
    """What the user has settled about the search."""

    links: list[Link]
    most_pairs: int  # to search for
    named_pairs: Sequence[tuple[AxisName, AxisName]] = ()


class Search:
    """A forward selection of blocks, which runs when it is made. `mixed` is its result."""

    def __init__(self, data: Dataset, options: SearchOptions) -> None:
        # Copies of a row would pass its noise off as signal.
        self.rows, self.design = rows, design = without_copies(data), data.design
        self.targets = Targets.learn(options.links, rows)
        self._z, self._w = self.targets.of(rows), self.targets.weights(rows)
        self._count = data.count
        self._components: VarianceComponents = {}
        # For each block: the share of each column that the other columns do not already hold.
        self._unique_shares: dict[Block, Floats] = {}
        self._target = min(1, len(options.links) - 1)  # the middle one suits either neighbour
        fine, coarse = resolutions(round(self._w.sum()), len(design.names))
        self.bases = self._bases(fine)
        many = list(filter(_needs_evidence, self.bases))
        for basis in self.bases:
            if basis not in many:
                self._add(main_block(basis), 1 / len(self.bases))
        self._fit(solutions=3)
        if self._refine(fine) | (bool(many) and self._admit(many)):
            self._fit(solutions=2)
        if len(options.links) > 1:
            self._choose_transform()
        if options.named_pairs:
            self._add_named_pairs(options.named_pairs, self._bases(coarse))
        elif options.most_pairs:
            self._add_pairs(options.most_pairs, self._bases(coarse))
        self.response = self._choose_transform()

    def _bases(self, resolution: Resolution) -> list[Basis]:
        features = range(len(self.design.names))
        return [b for j in features for b in feature_bases(self.rows.x, j, self.design, resolution)]

    def _add(self, block: Block, variance: float) -> None:
        self._unique_shares[block] = np.ones(block.width)
        self._components = dict.fromkeys(block.shapes, variance) | self._components

    def _kept(self, weight: float) -> tuple[dict[Block, Mask], float]:
        """Mark the columns worth their cost at this weight, and give the most information."""
        information = {
            b: b.prior_variances(self._components) * b.mean_squares() * weight
            for b in self._unique_shares
        }
        worth = {
            b: information[b] * unique_share for b, unique_share in self._unique_shares.items()
        }
        ranked = -np.sort(-np.concatenate([np.zeros(1), *worth.values()]))
        affordable = int(np.sqrt(_BUDGET_SHARE * limits().work_memory_bytes / BYTES_A_PRODUCT))
        most = min(
            constants.MOST_COLUMNS, affordable, max(4 * round(weight), len(self.bases) + 400)
        )
        least = max(constants.INFORMATION_TO_FORM, ranked[min(most, len(ranked) - 1)])
        kept = {block: (own > least) | block.by_level for block, own in worth.items()}
        return kept, max((own.max() for own in information.values()), default=0.0)

    def _matrix(self, share: float = 1.0) -> tuple[ModelMatrix, Precision]:
        """Choose the columns and precision for a table of which these rows are this share."""
        # Detail too fine for the search's rows to show is worth little, however many there are.
        kept, information = self._kept(self._w.sum() / share**constants.DETAIL_POWER)
        information /= share ** (1 - constants.DETAIL_POWER)
        self._origins = {b.only(mask): (b, mask) for b, mask in kept.items() if mask.any()}
        matrix = ModelMatrix(list(self._origins), many_rows=share < 1)
        is_costly = len(self._w) / share * matrix.formed_width**2 > _SINGLE_PRECISION_FROM
        is_safe = information < 3 * MOST_INFORMATION[np.float32]
        return matrix, np.float32 if is_costly and is_safe else np.float64

    def _fit(self, solutions: int) -> None:
        matrix, self._precision = self._matrix()
        with borrowed(matrix.working_bytes, "The additive model"):
            products = cross_products(matrix, self.rows.x, self._z, self._w, self._precision)
            self._adopt(
                MixedModel(matrix, products, self._components, self._target).estimated(solutions)
            )
        posterior = self.mixed.posterior
        edf, unique_share = posterior.edf.clip(0, 1 - 1e-9), np.ones(matrix.width)
        size = posterior.active_coefficients[:, self._target] ** 2 / posterior.variances
        shown = np.maximum(edf / (1 - edf), size / self.mixed.noise)
        alone = posterior.variances * products.shared.diagonal()[posterior.active]
        unique_share[posterior.active] = np.minimum(shown / alone, 1)
        for block in matrix.shared:
            origin, mask = self._origins[block]
            self._unique_shares[origin][mask] = unique_share[matrix.spans[block]]

    def with_rows(self, rows: Rows) -> MixedModel:
        """Return the model after a few more rows have joined those of the search."""
        mixed = self.mixed
        more = products_of(mixed.matrix, self.targets, self._precision, rows)
        return replace(mixed, products=mixed.products + more).estimated(1)

    def on_all(self, data: Dataset) -> MixedModel:
        """Return the model from one pass over the larger table that these rows sample."""
        matrix, self._precision = self._matrix(self._count / data.count)
        reserve(matrix.working_bytes, "The additive model")
        batches = data.map(partial(products_of, matrix, self.targets, self._precision))
        return MixedModel(matrix, reduce(add, batches), self._components, self._target)

    def without(self, mixed: MixedModel, rows: Rows) -> MixedModel:
        """Return that model as if it had never seen these rows."""
        theirs = products_of(mixed.matrix, self.targets, self._precision, rows)
        return replace(mixed, products=mixed.products - theirs).estimated(1)

    def _adopt(self, mixed: MixedModel) -> None:
        self.mixed, self._components, self._target = mixed, mixed.components, mixed.target

    def _residuals(self) -> Floats:
        fitted = self.mixed.fitted(self.rows.x, [self._target])[0]
        return self._w * (self._z[self._target] - fitted) / np.sqrt(self.mixed.noise)

    def _refine(self, resolution: Resolution) -> bool:
        """Give more knots to the curves that use most of theirs, as Wood (2017, 5.9) advises."""
        knots = min(
            constants.REFINEMENT * resolution.knots,
            round(self._w.sum()) // constants.ROWS_A_REFINED_KNOT,
        )
        room, refined = constants.MOST_REFINED_COLUMNS, False
        shares = {
            self._origins[block][0]: self.mixed.edf(block) / resolution.knots
            for block in self.mixed.matrix.shared
            if block.bases[0].kind == "curve" and not block.bases[0].axis.cycle
        }
        for block in sorted(shares, key=lambda block: -shares[block]):
            if shares[block] < constants.REFINED_FROM or not resolution.knots < knots <= room:
                break
            (old,), finer = block.bases, replace(resolution, knots=knots)
            (new,) = feature_bases(self.rows.x, old.axis.feature, self.design, finer)
            if new.axis.slots > old.axis.slots:
                del self._unique_shares[block]
                self.bases[self.bases.index(old)] = new
                self._add(main_block(new), 1 / len(self.bases))
                room, refined = room - new.axis.slots, True
        return refined

    def _admit(self, categories: list[Basis]) -> bool:
        """Add those of the categories for which the residuals hold evidence."""
        residuals, admitted = self._residuals(), 0
        needed = constants.LEVELS_EVIDENCE + constants.LEVELS_EVIDENCE_A_ROW * len(residuals)
        for basis in sorted(categories, key=lambda basis: -basis.axis.slots):
            level = Locator([basis.axis])(self.rows.x).slots[0]
            evidence, variance = level_evidence(
                level, residuals, [np.ones(len(residuals))], np.ones(1)
            )
            if evidence < needed:
                continue
            if not admitted and basis.axis.slots > constants.BY_LEVEL_FROM:
                self._add(level_block(basis), variance)
            elif basis.axis.cycle or basis.axis.slots <= constants.MOST_SHARED_LEVELS:
                self._add(main_block(basis), variance)
            else:
                few = Resolution(0, 0, constants.MOST_SHARED_LEVELS)
                (fewer,) = feature_bases(self.rows.x, basis.axis.feature, self.design, few)
                self.bases[self.bases.index(basis)] = fewer
                self._add(main_block(fewer), variance)
            admitted += 1
        return admitted > 0

    def _choose_transform(self) -> Response:
        """Choose by the leave-one-out error in the target's own units."""
        sums = self.targets.unscaled(self.mixed.left_out(self.rows.x, self._z, self._w))
        y, trend = self.rows.y, self.mixed.matrix.has_trend
        scaled = zip(self.targets.links, sums, strict=True)
        found = [(limited_response(link, z, y, self._w, trend=trend), z) for link, z in scaled]
        best = choose_response([response(z) for response, z in found], y, self._w)
        if best != self._target:
            self._adopt(replace(self.mixed, target=best).estimated(1))
        return found[best][0]

    def _add_named_pairs(
        self, pairs: Sequence[tuple[AxisName, AxisName]], bases: list[Basis]
    ) -> None:
        named = {basis.axis.name: basis for basis in bases}
        width = min(constants.NAMED_PAIR_COLUMNS, constants.MOST_COLUMNS // len(pairs))
        for first, second in pairs:
            if first in named and second in named:  # a feature that never varies has no basis
                self._add(pair_block(named[first], named[second], width), 0.1)
        self._fit(solutions=3)

    def _add_pairs(self, most: int, bases: list[Basis]) -> None:
        bases = self._most_promising(bases)
        if len(bases) < 2:
            return
        selection = PairSelection(bases, self.rows.x)
        widest = np.sqrt(constants.PASS_OPERATIONS / (len(self._w) + constants.MOST_COLUMNS))
        for _ in range(-(-most // constants.PAIRS_A_ROUND) + (most < constants.PAIRS_A_ROUND)):
            matrix = self.mixed.matrix
            room = int(max(0.6 * (widest - matrix.formed_width), constants.LEAST_ROUND_COLUMNS))
            offers = selection.offer(
                matrix, self._residuals(), min(most, constants.PAIRS_A_ROUND), room
            )
            for offer in offers:
                self._add(offer.block, offer.variance)
            most -= len(offers)
            if not offers:
                break
            self._fit(solutions=1)
            most += self._drop_idle_pairs()
            if not most:
                break

    def _drop_idle_pairs(self) -> int:
        """Drop and count the pairs that looked good only as proxies of others that joined."""
        evidence, matrix = self.mixed.log_bayes_factors(), self.mixed.matrix
        pairs = [block for block in matrix.shared if len(block.bases) == 2]
        idle = [
            block
            for block in pairs
            if evidence[matrix.spans[block]].sum() < constants.IDLE_EVIDENCE
        ]
        for block in idle:
            del self._unique_shares[self._origins[block][0]]
        if idle:
            self._adopt(self.mixed.without_blocks(idle))
        return len(idle)

    def _most_promising(self, bases: list[Basis]) -> list[Basis]:
        """Keep, of a wide table's features, those that matter most alone."""
        if len(bases) <= constants.PAIRED_FEATURES:
            return bases
        sizes = dict.fromkeys((basis.axis.name for basis in bases), 0.0)
        for block, values in self.mixed.tables(self._target)[1].items():
            sizes[block.name[0]] = float(values.std())
        return sorted(bases, key=lambda basis: -sizes[basis.axis.name])[: constants.PAIRED_FEATURES]


def _needs_evidence(basis: Basis) -> bool:
    is_large = basis.kind == "levels" and len(basis.frequencies) > constants.FEW_LEVELS
    return is_large or basis.axis.cycle in constants.SPECIAL_DAYS


def products_of(
    matrix: ModelMatrix, targets: Targets, precision: Precision, rows: Rows
) -> CrossProducts:
    """Compute the cross-products of any batch of rows, here or on a cluster's worker."""
    return cross_products(matrix, rows.x, targets.of(rows), targets.weights(rows), precision)
