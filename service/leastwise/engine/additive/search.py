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
from leastwise.engine.additive.axes import AxisName, Locator
from leastwise.engine.additive.bases import Basis, Resolution, feature_bases, resolutions
from leastwise.engine.additive.blocks import (
    FEW_LEVELS,
    Block,
    Strengths,
    feature_block,
    level_block,
    pair_block,
)
from leastwise.engine.additive.columns import BYTES_A_PRODUCT, BlockColumns
from leastwise.engine.additive.pairing import PAIRS_A_ROUND, Pairing
from leastwise.engine.additive.products import MOST_INFORMATION, Precision, Products, cross_products
from leastwise.engine.additive.screening import level_evidence
from leastwise.engine.additive.system import System
from leastwise.engine.additive.targets import Targets
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.resampling.copies import without_copies
from leastwise.engine.response.limits import limited_response
from leastwise.engine.response.links import (
    Link,
)
from leastwise.engine.response.response import Response, choose_response

MOST_COLUMNS = 2_400
_DETAIL = 0.25  # the power of a larger table's size that counts in choosing its columns
_BUDGET_SHARE = 0.4  # of the memory, past which the model is made smaller
# A column joins the cross-products when it could use about this many degrees of freedom.
_WORTH_A_COLUMN = 0.15
# Pairs are given columns while one pass over the rows stays within this many operations.
_PASS_OPERATIONS = 3e10
_LEAST_ROOM, _NAMED_PAIR_COLUMNS = 150, 120
_PAIRED_FEATURES, _IDLE_EVIDENCE = 80, 0.25
# A curve that uses this share of its knots' freedom gets this many times as many.
_USED_SHARE, _REFINEMENT = 0.5, 3
_ROWS_A_KNOT, _MOST_REFINED_COLUMNS = 4, 400
# The largest category is solved by level from this size. Others keep their commonest levels.
_BY_LEVEL_FROM, _MOST_SHARED_LEVELS = 60, 400
_LEVELS_EVIDENCE, _LEVELS_EVIDENCE_A_ROW = 3.0, 5e-4
_SINGLE_PRECISION_FROM = 1e9  # operations in a pass


@dataclass(frozen=True)
class Wishes:
    """What the user has settled."""

    links: list[Link]
    most_pairs: int  # to search for
    named_pairs: Sequence[tuple[AxisName, AxisName]] = ()


class Search:
    """Making one runs it."""

    def __init__(self, data: Dataset, wishes: Wishes) -> None:
        # Copies of a row would pass its noise off as signal.
        self.rows, self.design = rows, design = without_copies(data), data.design
        self.targets = Targets.learn(wishes.links, rows)
        self._z, self._w = self.targets.of(rows), self.targets.weights(rows)
        self._count = data.count
        self._strengths: Strengths = {}
        # For each block: the share of each column that the other columns do not already hold.
        self._novelty: dict[Block, Floats] = {}
        self._target = min(1, len(wishes.links) - 1)  # the middle one suits either neighbour
        fine, coarse = resolutions(round(self._w.sum()), len(design.names))
        self.bases = self._bases(fine)
        many = [b for b in self.bases if b.kind == "levels" and len(b.frequencies) > FEW_LEVELS]
        for basis in self.bases:
            if basis not in many:
                self._add(feature_block(basis), 1 / len(self.bases))
        self._fit(solutions=3)
        if self._refine(fine) | (bool(many) and self._admit(many)):
            self._fit(solutions=2)
        if len(wishes.links) > 1:
            self._choose_transform()
        if wishes.named_pairs:
            self._add_named_pairs(wishes.named_pairs, self._bases(coarse))
        elif wishes.most_pairs:
            self._add_pairs(wishes.most_pairs, self._bases(coarse))
        self.response = self._choose_transform()

    def _bases(self, resolution: Resolution) -> list[Basis]:
        features = range(len(self.design.names))
        return [b for j in features for b in feature_bases(self.rows.x, j, self.design, resolution)]

    def _add(self, block: Block, strength: float) -> None:
        self._novelty[block] = np.ones(block.width)
        self._strengths = dict.fromkeys(block.shapes, strength) | self._strengths

    def _kept(self, weight: float) -> tuple[dict[Block, Mask], float]:
        """Which columns are worth their cost on rows of this weight, and the most information."""
        information = {
            b: b.variances(self._strengths) * b.squares() * weight for b in self._novelty
        }
        worth = {b: information[b] * novelty for b, novelty in self._novelty.items()}
        ranked = -np.sort(-np.concatenate([np.zeros(1), *worth.values()]))
        affordable = int(np.sqrt(_BUDGET_SHARE * limits().work_memory_bytes / BYTES_A_PRODUCT))
        most = min(MOST_COLUMNS, affordable, max(4 * round(weight), len(self.bases) + 400))
        least = max(_WORTH_A_COLUMN, ranked[min(most, len(ranked) - 1)])
        kept = {block: (own > least) | block.by_level for block, own in worth.items()}
        return kept, max((own.max() for own in information.values()), default=0.0)

    def _columns(self, share: float = 1.0) -> tuple[BlockColumns, Precision]:
        """For a table of which the search's rows are this share."""
        # Detail too fine for the search's rows to show is worth little, however many there are.
        kept, information = self._kept(self._w.sum() / share**_DETAIL)
        information /= share ** (1 - _DETAIL)
        self._origins = {b.only(mask): (b, mask) for b, mask in kept.items() if mask.any()}
        columns = BlockColumns(list(self._origins), many_rows=share < 1)
        is_costly = len(self._w) / share * columns.formed_width**2 > _SINGLE_PRECISION_FROM
        is_safe = information < 3 * MOST_INFORMATION[np.float32]
        return columns, np.float32 if is_costly and is_safe else np.float64

    def _fit(self, solutions: int) -> None:
        columns, self._precision = self._columns()
        with borrowed(columns.working_bytes, "The additive model"):
            products = cross_products(columns, self.rows.x, self._z, self._w, self._precision)
            self._adopt(System(columns, products, self._strengths, self._target).learned(solutions))
        posterior = self.system.posterior
        freedom, novelty = posterior.freedom.clip(0, 1 - 1e-9), np.ones(columns.width)
        size = posterior.active_coefficients[:, self._target] ** 2 / posterior.variances
        shown = np.maximum(freedom / (1 - freedom), size / self.system.noise)
        alone = posterior.variances * products.shared.diagonal()[posterior.active]
        novelty[posterior.active] = np.minimum(shown / alone, 1)
        for block in columns.shared:
            origin, mask = self._origins[block]
            self._novelty[origin][mask] = novelty[columns.spans[block]]

    def with_rows(self, rows: Rows) -> System:
        """The system after a few more rows have joined those of the search."""
        system = self.system
        more = products_of(system.columns, self.targets, self._precision, rows)
        return replace(system, products=system.products + more).learned(1)

    def on_all(self, data: Dataset) -> System:
        """From one pass over a larger table, of which the search's rows are a sample."""
        columns, self._precision = self._columns(self._count / data.count)
        reserve(columns.working_bytes, "The additive model")
        batches = data.map(partial(products_of, columns, self.targets, self._precision))
        return System(columns, reduce(add, batches), self._strengths, self._target)

    def without(self, system: System, rows: Rows) -> System:
        """That system, as if it had never seen these rows."""
        theirs = products_of(system.columns, self.targets, self._precision, rows)
        return replace(system, products=system.products - theirs).learned(1)

    def _adopt(self, system: System) -> None:
        self.system, self._strengths, self._target = system, system.strengths, system.target

    def _pulls(self) -> Floats:
        fitted = self.system.fitted(self.rows.x, [self._target])[0]
        return self._w * (self._z[self._target] - fitted) / np.sqrt(self.system.noise)

    def _refine(self, resolution: Resolution) -> bool:
        """Give more knots to the curves that use most of theirs, as Wood (2017, 5.9) advises."""
        knots = min(_REFINEMENT * resolution.knots, round(self._w.sum()) // _ROWS_A_KNOT)
        room, refined = _MOST_REFINED_COLUMNS, False
        shares = {
            self._origins[block][0]: self.system.freedom(block) / resolution.knots
            for block in self.system.columns.shared
            if block.bases[0].kind == "curve" and not block.bases[0].axis.cycle
        }
        for block in sorted(shares, key=lambda block: -shares[block]):
            if shares[block] < _USED_SHARE or not resolution.knots < knots <= room:
                break
            (old,), finer = block.bases, replace(resolution, knots=knots)
            (new,) = feature_bases(self.rows.x, old.axis.feature, self.design, finer)
            if new.axis.slots > old.axis.slots:
                del self._novelty[block]
                self.bases[self.bases.index(old)] = new
                self._add(feature_block(new), 1 / len(self.bases))
                room, refined = room - new.axis.slots, True
        return refined

    def _admit(self, categories: list[Basis]) -> bool:
        pulls, admitted = self._pulls(), 0
        needed = _LEVELS_EVIDENCE + _LEVELS_EVIDENCE_A_ROW * len(pulls)
        for basis in sorted(categories, key=lambda basis: -basis.axis.slots):
            level = Locator([basis.axis])(self.rows.x).slots[0]
            evidence, strength = level_evidence(level, pulls, [np.ones(len(pulls))], np.ones(1))
            if evidence < needed:
                continue
            if not admitted and basis.axis.slots > _BY_LEVEL_FROM:
                self._add(level_block(basis), strength)
            elif basis.axis.cycle or basis.axis.slots <= _MOST_SHARED_LEVELS:
                self._add(feature_block(basis), strength)
            else:
                few = Resolution(0, 0, _MOST_SHARED_LEVELS)
                (fewer,) = feature_bases(self.rows.x, basis.axis.feature, self.design, few)
                self.bases[self.bases.index(basis)] = fewer
                self._add(feature_block(fewer), strength)
            admitted += 1
        return admitted > 0

    def _choose_transform(self) -> Response:
        """By the error of rows left out one at a time, in the target's own units."""
        fitted = self.system.fitted(self.rows.x, range(len(self._z)))
        left_out = self._z - (self._z - fitted) / (1 - self.system.leverages(self.rows.x, self._w))
        trend = any(basis.kind == "trend" for basis in self.system.columns.bases)
        y, scaled = (
            self.rows.y,
            zip(self.targets.links, self.targets.unscaled(left_out), strict=True),
        )
        found = [(limited_response(link, z, y, self._w, trend=trend), z) for link, z in scaled]
        best = choose_response([response(z) for response, z in found], y, self._w)
        if best != self._target:
            self._adopt(replace(self.system, target=best).learned(1))
        return found[best][0]

    def _add_named_pairs(
        self, pairs: Sequence[tuple[AxisName, AxisName]], bases: list[Basis]
    ) -> None:
        named = {basis.axis.name: basis for basis in bases}
        width = min(_NAMED_PAIR_COLUMNS, MOST_COLUMNS // len(pairs))
        for first, second in pairs:
            if first in named and second in named:  # a feature that never varies has no basis
                self._add(pair_block(named[first], named[second], width), 0.1)
        self._fit(solutions=3)

    def _add_pairs(self, most: int, bases: list[Basis]) -> None:
        bases = self._most_promising(bases)
        if len(bases) < 2:
            return
        pairing = Pairing(bases, self.rows.x)
        widest = np.sqrt(_PASS_OPERATIONS / (len(self._w) + MOST_COLUMNS))
        for _ in range(-(-most // PAIRS_A_ROUND) + (most < PAIRS_A_ROUND)):
            columns = self.system.columns
            room = int(max(0.6 * (widest - columns.formed_width), _LEAST_ROOM))
            offers = pairing.offer(columns, self._pulls(), min(most, PAIRS_A_ROUND), room)
            for offer in offers:
                self._add(offer.block, offer.strength)
            most -= len(offers)
            if not offers:
                break
            self._fit(solutions=1)
            most += self._drop_idle_pairs()
            if not most:
                break

    def _drop_idle_pairs(self) -> int:
        """A pair may have looked good only as the shadow of another that joined with it."""
        evidence, columns = self.system.evidence(), self.system.columns
        pairs = [block for block in columns.shared if len(block.bases) == 2]
        idle = [block for block in pairs if evidence[columns.spans[block]].sum() < _IDLE_EVIDENCE]
        for block in idle:
            del self._novelty[self._origins[block][0]]
        if idle:
            self._adopt(self.system.without_blocks(idle))
        return len(idle)

    def _most_promising(self, bases: list[Basis]) -> list[Basis]:
        """On a wide table, only the features that matter most alone are tried in pairs."""
        if len(bases) <= _PAIRED_FEATURES:
            return bases
        sizes = dict.fromkeys((basis.axis.name for basis in bases), 0.0)
        for block, table in zip(
            self.system.columns.blocks, self.system.tables(self._target)[1], strict=True
        ):
            sizes[block.name[0]] = float(table.values.std())
        return sorted(bases, key=lambda basis: -sizes[basis.axis.name])[:_PAIRED_FEATURES]


def products_of(
    columns: BlockColumns, targets: Targets, precision: Precision, rows: Rows
) -> Products:
    """Those of any batch of rows. It pickles, so that it can run on a cluster."""
    return cross_products(columns, rows.x, targets.of(rows), targets.weights(rows), precision)
