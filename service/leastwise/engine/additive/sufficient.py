"""The sufficient statistics that a model keeps for an update: cross-products, never the rows."""

from dataclasses import dataclass, replace
from typing import Self, cast, get_args

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.bases import Basis, Kind
from leastwise.engine.additive.blocks import FIXED, TensorBlock
from leastwise.engine.additive.matrix import ModelMatrix
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.model import AdditiveModel, restore_axis_indices
from leastwise.engine.additive.products import CrossProducts
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.record import Record, RecordReader


@dataclass(frozen=True)
class SufficientStatistics:
    """The active columns, their prior variances, and their Gram matrix over the rows so far."""

    bases: list[Basis]  # one for each of the model's axes
    blocks: list[TensorBlock]  # with fixed priors: the shared in the order of `gram`, then by level
    gram: Floats
    within: Floats  # as in `CrossProducts`
    most_information: float

    @classmethod
    def of(cls, mixed: MixedModel, bases: list[Basis]) -> Self:
        posterior, products, blocks = mixed.posterior, mixed.products, []
        variances = np.zeros(mixed.matrix.width)
        variances[posterior.active] = posterior.variances
        for block, span in mixed.matrix.spans.items():
            own = (posterior.levels.variances if block.by_level else variances)[span]
            if own.any():
                blocks.append(replace(block, components=(FIXED,), shapes=own[None]).only(own > 0))
        gram = products.shared.take(posterior.active, 0).take(posterior.active, 1)
        return cls(bases, blocks, gram, products.within, products.most_information)

    def used(self, basis: Basis) -> Indices:
        """Return the functions of a basis that some column has as a factor."""
        return np.array(sorted(self._used.get(basis, ())), np.intp)

    @cached_property
    def _used(self) -> dict[Basis, set[int]]:
        used: dict[Basis, set[int]] = {}
        for block in self.blocks:
            for basis, functions in block.factors:
                used.setdefault(basis, set()).update(functions.tolist())
        return used

    def cross_products(self, matrix: ModelMatrix, residual_squares: float) -> CrossProducts:
        """Return those of the earlier rows in a wider matrix, with their residuals as the target.

        The columns that are new are 0 on those rows.
        """
        shared = [matrix.spans[block] for block in self.blocks if not block.by_level]
        places = np.concatenate([[0], *(np.arange(span.start, span.stop) for span in shared)])
        gram = np.zeros((matrix.width + 1, matrix.width + 1))
        gram[np.ix_(places, places)], gram[-1, -1] = self.gram, residual_squares
        across = np.zeros((matrix.levels, matrix.level_width, len(gram)))
        return CrossProducts(gram, across, self.within, self.most_information)

    def record(self) -> Record:
        index = {basis: position for position, basis in enumerate(self.bases)}
        counts = {basis: max(self._used.get(basis, ()), default=-1) + 1 for basis in self.bases}
        return {
            "bases": [
                {
                    "kind": basis.kind,
                    "table": None if basis.table is None else basis.table[:count],
                    "outer_knots": basis.outer_knots,
                }
                for basis, count in counts.items()
            ],
            "blocks": [
                {
                    "axes": np.array([index[basis] for basis in block.bases]),
                    "functions": block.functions,
                    "variances": block.shapes[0],
                    "by_level": block.by_level,
                }
                for block in self.blocks
            ],
            "gram": self.gram[np.tri(len(self.gram), dtype=bool)],
            "within": self.within.ravel(),
            "most_information": self.most_information,
        }

    @classmethod
    def restore(cls, stored: RecordReader, model: AdditiveModel) -> Self:
        stored.require(len(stored.parts("bases")) == len(model.axes), "bases")
        bases = list(map(_restore_basis, stored.parts("bases"), model.axes))
        blocks = [_restore_block(block, bases) for block in stored.parts("blocks")]
        size = 1 + sum(block.width for block in blocks if not block.by_level)
        lower, gram = stored.floats("gram", size * (size + 1) // 2), np.zeros((size, size))
        gram[np.tri(size, dtype=bool)] = gram.T[np.tri(size, dtype=bool)] = lower
        stored.require(gram[0, 0] > 0, "gram")
        by_level = [block for block in blocks if block.by_level]
        stored.require(len({block.bases[0] for block in by_level}) < 2, "blocks")
        levels = by_level[0].bases[0].axis.slots if by_level else 0
        width = sum(block.width for block in by_level)
        within = stored.floats("within", levels * width**2).reshape(levels, width, width)
        return cls(bases, blocks, gram, within, stored.number("most_information", 1))


def _restore_basis(stored: RecordReader, axis: Axis) -> Basis:
    kind = stored.text("kind")
    stored.require(kind in get_args(Kind) and (kind != "levels") == axis.is_curve, "kind")
    has_table = stored.has("table") or axis.is_curve
    table = stored.floats("table", None, axis.slots) if has_table else None
    outer = stored.count("outer_knots", max(len(axis.knots) // 2, 1))
    return Basis.plain(axis, cast(Kind, kind), table, outer)


def _restore_block(stored: RecordReader, bases: list[Basis]) -> TensorBlock:
    own = tuple(bases[index] for index in restore_axis_indices(stored, len(bases)))
    by_level, variances = stored.flag("by_level"), stored.positive("variances", None)
    factors = own[by_level:]
    functions = stored.indices("functions", len(factors), len(variances), below=2**31)
    counts = np.array([len(basis.frequencies) for basis in factors])
    stored.require(len(variances) and (functions < counts[:, None]).all(), "functions")
    stored.require(len(own) == 1 or all(basis.table is not None for basis in factors), "axes")
    return TensorBlock(own, functions, (FIXED,), variances[None], by_level)
