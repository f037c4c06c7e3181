"""Choose a model's blocks and its response, and estimate its priors, on rows in memory.

Main effects come first; then the large categories for which the residuals hold evidence;
then pairs, in rounds. Each step recomputes the cross-products of the columns that still matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.core.work import borrowed, reserve
from leastwise.engine.additive import constants
from leastwise.engine.additive.axes import AxisName
from leastwise.engine.additive.bases import Basis, Resolution, feature_bases, resolutions
from leastwise.engine.additive.blocks import (
    TensorBlock,
    level_block,
    main_block,
    pair_block,
)
from leastwise.engine.additive.columns import ColumnPool
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.monotone import Signs
from leastwise.engine.additive.pairs import PairSelection, level_evidence
from leastwise.engine.additive.products import (
    CrossProducts,
    cross_products,
)
from leastwise.engine.additive.working import Targets, WorkingModel, pass_over
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.copies import without_copies
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.limits import limited_response
from leastwise.engine.response.links import Link
from leastwise.engine.response.response import NO_LIMIT, choose_response


@dataclass(frozen=True)
class SearchOptions:
    """The choices that the user has made for the search."""

    links: list[Link]
    most_pairs: int  # to search for
    named_pairs: Sequence[tuple[AxisName, AxisName]] = ()
    learns_limits: bool = True
    family: Family = GAUSSIAN
    signs: Signs = field(default_factory=dict)


class Search:
    """A forward selection of blocks, which runs when it is made. `mixed` is its result."""

    family: Family = GAUSSIAN  # with a robust loss's scale
    information = 1.0  # an average row's working weight
    _known_noise: float | None = None
    _least_noise = 1e-300
    _working: WorkingModel

    def __init__(self, data: Dataset, options: SearchOptions) -> None:
        # Copies of a row would pass its noise off as signal.
        self.rows, self.design = without_copies(data), data.design.without_offset
        self._count, self._options, self.offset = data.count, options, data.design.offset
        self._located = LocatedRows(self.rows.x)
        self._set_targets(data)
        self._pool = ColumnPool()
        self._target = min(1, len(options.links) - 1)  # the middle one suits either neighbour
        fine, coarse = resolutions(round(self._w.sum()), len(self.design.names))
        self.bases = self._bases(fine)
        many = list(filter(_needs_evidence, self.bases))
        for basis in self.bases:
            if basis not in many:
                self._add(main_block(basis), 1 / len(self.bases))
        self._fit(solutions=3)
        if self._refine(fine) | (bool(many) and self._admit(many)):
            self._fit(solutions=2)
        main_effects = self.mixed
        if len(options.links) > 1:
            self._choose_response()
        if options.named_pairs:
            self._add_named_pairs(options.named_pairs, self._bases(coarse))
        elif options.most_pairs:
            self._add_pairs(options.most_pairs, self._bases(coarse))
        if len(options.links) == 1 or self.mixed is not main_effects:
            self._choose_response()
        del self._located  # the finished search is kept, and this may be large

    def _set_targets(self, data: Dataset) -> None:
        self.targets = self._working = Targets.learn(self._options.links, self.rows)
        self._z, self._w = self.targets.of(self.rows), self.targets.weights(self.rows)

    def _bases(self, resolution: Resolution) -> list[Basis]:
        """Make each feature's bases. A cycle would break the sign that its date must keep."""
        x, features, signs = self.rows.x, range(len(self.design.names)), self._options.signs
        found = (b for j in features for b in feature_bases(x, j, self.design, resolution))
        return [b for b in found if not (b.axis.cycle and b.axis.feature in signs)]

    def _mixed(self, matrix: ModelMatrix, products: CrossProducts) -> MixedModel:
        given = self._pool.components, self._target, self._known_noise, self._options.signs
        return MixedModel(matrix, products, *given, least_noise=self._least_noise)

    def _add(self, block: TensorBlock, variance: float) -> None:
        self._pool.add(block, variance)
        # A pair is centred, so a cycle that had too little evidence alone must join with it.
        for name in block.name if len(block.bases) == 2 else ():
            others = (other.name for other in self._pool.unique_shares)
            if name[1] in constants.SPECIAL_DAYS and (name,) not in others:
                self._add(main_block(next(b for b in self.bases if b.axis.name == name)), variance)

    def _fit(self, solutions: int) -> None:
        """Form the columns that now matter, and estimate their priors."""
        matrix, self._precision = self._pool.matrix(self._w, len(self.bases))
        with borrowed(matrix.working_bytes, "The additive model"):
            products = cross_products(matrix, self._located, self._z, self._w, self._precision)
            self._adopt(self._mixed(matrix, products).estimated(solutions))
        self._pool.measure(self.mixed)

    def with_rows(self, rows: Rows) -> MixedModel:
        """Return the model after a few more rows have joined those of the search."""
        more = self._working.products(self.mixed.matrix, self._precision, rows)
        return replace(self.mixed, products=self.mixed.products + more).estimated(1)

    def on_all(self, data: Dataset) -> MixedModel:
        """Return the model from one pass over the larger table that these rows sample."""
        share = self._count / data.count
        matrix, self._precision = self._pool.matrix(self._w, len(self.bases), share)
        reserve(matrix.working_bytes, "The additive model")
        return self._on_all(data, matrix)

    def _on_all(self, data: Dataset, matrix: ModelMatrix) -> MixedModel:
        return self._mixed(matrix, pass_over(data, self.targets, matrix, self._precision))

    def without(self, mixed: MixedModel, rows: Rows) -> MixedModel:
        """Return that model as if it had never seen these rows."""
        theirs = self._working.products(mixed.matrix, self._precision, rows)
        return replace(mixed, products=mixed.products - theirs).estimated(1)

    def _adopt(self, mixed: MixedModel) -> None:
        self.mixed, self._pool.components, self._target = (
            mixed,
            dict(mixed.components),
            mixed.target,
        )

    def _residuals(self) -> Floats:
        """Return the weighted, standardised residuals that score tests take."""
        fitted = self.mixed.fitted(self._located, [self._target])[0]
        return self._w * (self._z[self._target] - fitted) / np.sqrt(self.mixed.noise)

    def _refine(self, resolution: Resolution) -> bool:
        """Give more knots to the curves that use most of theirs, as Wood (2017, 5.9) advises."""
        most = round(self._w.sum()) // constants.ROWS_A_REFINED_KNOT
        knots = min(constants.REFINEMENT * resolution.knots, most)
        room, refined = constants.MOST_REFINED_COLUMNS, False
        shares = {
            block: self.mixed.edf(block) / resolution.knots
            for block in self.mixed.matrix.shared
            if block.bases[0].kind == "curve" and not block.bases[0].axis.cycle
        }
        for block in sorted(shares, key=lambda block: -shares[block]):
            if shares[block] < constants.REFINED_FROM or not resolution.knots < knots <= room:
                break
            (old,), finer = block.bases, replace(resolution, knots=knots)
            (new,) = feature_bases(self.rows.x, old.axis.feature, self.design, finer)
            if new.axis.slots > old.axis.slots:
                self._pool.remove(block)
                self.bases[self.bases.index(old)] = new
                self._add(main_block(new), 1 / len(self.bases))
                room, refined = room - new.axis.slots, True
        return refined

    def _admit(self, categories: list[Basis]) -> bool:
        """Add those of the categories for which the residuals hold evidence."""
        residuals, admitted = self._residuals(), 0
        for basis in sorted(categories, key=lambda basis: -basis.axis.slots):
            level = self._located.slots(basis)
            evidence, variance = level_evidence(level, residuals, np.ones((1, len(level))))
            if evidence < constants.LEVELS_EVIDENCE:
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

    def _choose_response(self) -> None:
        """Choose the link and its limits, by the leave-one-out error in the target's own units."""
        sums = self.targets.unscaled(self.mixed.left_out(self._located, self._z, self._w))
        y, trend = self.rows.y, self.mixed.matrix.has_trend
        scaled = zip(self.targets.links, sums, strict=True)
        found = [(limited_response(link, z, y, self._w, trend=trend), z) for link, z in scaled]
        if not self._options.learns_limits:
            found = [(replace(own, floor=-NO_LIMIT, ceiling=NO_LIMIT), z) for own, z in found]
        best = choose_response([response(z) for response, z in found], y, self._w)
        if best != self._target:
            self._adopt(replace(self.mixed, target=best).estimated(1))
        self.response = found[best][0]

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
        """Add up to this many pairs in rounds, with a fit after each."""
        bases = self._most_promising(bases)
        if len(bases) < 2:
            return
        selection = PairSelection(bases, self._located, self._options.signs)
        per_round = constants.PAIRS_A_ROUND
        for _ in range(-(-most // per_round) + (most < per_round)):
            offers = selection.offer(self.mixed.matrix, self._residuals(), min(most, per_round))
            for block, variance in offers:
                self._add(block, variance)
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
        idle = [b for b in pairs if evidence[matrix.spans[b]].sum() < constants.IDLE_EVIDENCE]
        for block in idle:
            self._pool.remove(block)
        if idle:
            self._adopt(self.mixed.without_blocks(idle))
        return len(idle)

    def _most_promising(self, bases: list[Basis]) -> list[Basis]:
        """Keep, of a wide table's features, those that matter most alone."""
        if len(bases) <= constants.PAIRED_FEATURES:
            return bases
        sizes = dict.fromkeys((basis.axis.name for basis in bases), 0.0)
        for (basis,), values in self.mixed.tables(self._target)[1].items():
            sizes[basis.axis.name] = float(values.std())
        return sorted(bases, key=lambda basis: -sizes[basis.axis.name])[: constants.PAIRED_FEATURES]


def _needs_evidence(basis: Basis) -> bool:
    is_large = basis.kind == "levels" and len(basis.frequencies) > constants.FEW_LEVELS
    return is_large or basis.axis.cycle in constants.SPECIAL_DAYS
