"""Working models, which give rows the targets and weights whose cross-products are solved.

Least squares only standardises them. Any other loss is made a weighted sum of squares about the
latest fit, pass after pass, as in iteratively reweighted least squares.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Protocol

import numpy as np

from leastwise.engine.additive import constants
from leastwise.engine.additive.matrix import LocatedRows, ModelMatrix, Precision
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.products import CrossProducts, cross_products
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import IDENTITY, Link
from leastwise.engine.response.robust import Huber, Quantile

Function = Callable[[Floats], Floats]  # of rows x


class WorkingModel(Protocol):
    """A rule that gives any rows their targets and weights for least squares."""

    def products(self, matrix: ModelMatrix, precision: Precision, rows: Rows) -> CrossProducts: ...


def pass_over(
    data: Dataset, working: WorkingModel, matrix: ModelMatrix, precision: Precision = np.float64
) -> CrossProducts:
    """Add up the cross-products of every batch."""
    return reduce(add, data.map(partial(working.products, matrix, precision)))


@dataclass(frozen=True)
class Targets:
    """The standardisation of the target under each link that may be chosen, and of the weights."""

    links: list[Link]
    centres: Floats
    scales: Floats
    weight_unit: float

    @classmethod
    def learn(cls, links: list[Link], rows: Rows) -> "Targets":
        z = np.array([link.forward(rows.y) for link in links])
        # About the first value, a constant target is centred exactly.
        centres = z[:, 0] + (z - z[:, :1]).dot(w := rows.w) / w.sum()
        scales = np.abs(z - centres[:, None]).max(axis=1)
        return cls(links, centres, np.where(scales > 0, scales, 1.0), float(rows.w.mean()))

    def of(self, rows: Rows) -> Floats:
        """Return targets × rows."""
        z = np.array([link.forward(rows.y) for link in self.links])
        return (z - self.centres[:, None]) / self.scales[:, None]

    def weights(self, rows: Rows) -> Floats:
        return rows.w / self.weight_unit

    def unscaled(self, values: Floats) -> Floats:
        """Turn targets × rows back to the scale of each link."""
        return values * self.scales[:, None] + self.centres[:, None]

    def products(self, matrix: ModelMatrix, precision: Precision, rows: Rows) -> CrossProducts:
        return cross_products(
            matrix, LocatedRows(rows.x), self.of(rows), self.weights(rows), precision
        )


@dataclass(frozen=True)
class Linearisation:
    """A loss as a weighted sum of squares about a sum: `base` plus `scale` times the steps' end."""

    family: Family
    transform: Link
    base: Function  # with the offset
    scale: float
    weight_unit: float  # an average row's weight, times its working weight
    steps: Sequence[Function] = ()  # each goes as far toward its function as is safe

    def moved(self, at: Floats, toward: Floats) -> Floats:
        """Take a step. Under a link, a long one could overshoot by orders of magnitude."""
        longest = np.inf if self.family.link == IDENTITY else constants.LONGEST_STEP / self.scale
        return at + (toward - at).clip(-longest, longest)

    def working(self, rows: Rows, at: Floats) -> tuple[Floats, Floats]:
        """Return the working targets and weights, where the steps end `at` these values."""
        y, sums = self.transform.forward(rows.y), self.base(rows.x) + self.scale * at
        weights, residuals = self.family.working(np.where(np.isfinite(y), y, sums), sums)
        return at + residuals / self.scale, rows.w * weights / self.weight_unit

    def products(self, matrix: ModelMatrix, precision: Precision, rows: Rows) -> CrossProducts:
        ends = [step(rows.x)[0] for step in self.steps] or [np.zeros(len(rows))]
        z, w = self.working(rows, reduce(self.moved, ends))
        return cross_products(matrix, LocatedRows(rows.x), z[None], w, precision)

    def solved(
        self, solve: Callable[["Linearisation"], MixedModel]
    ) -> tuple[MixedModel, "Linearisation"]:
        """Solve and reweight until no part moves. Return that model, and what gave it."""
        point, mixed = self, solve(self)
        for _ in range(constants.MOST_PASSES * (self.family != GAUSSIAN)):
            point = replace(point, steps=[*point.steps, mixed.function()])
            before, mixed = mixed.tables(0)[1], solve(point)
            moves = [np.abs(v - before[own]).max() for own, v in mixed.tables(0)[1].items()]
            if max(moves, default=0) * self.scale < constants.SETTLED_MOVE * self.family.unit:
                break
        return mixed, point


def is_gross(family: Family, residuals: Floats) -> Mask:
    """Mark the rows that a Huber fit takes for errors, so that they count in no mean."""
    scale = family.scale if isinstance(family, Huber) else np.inf
    return ~(np.abs(residuals) <= constants.GROSS_ERROR * scale)


def smoothed(family: Family) -> Family:
    """Round a quantile's corner off further, or a few rows would take all the weight."""
    if isinstance(family, Quantile):
        return replace(family, scale=family.scale * constants.CORNER)
    return family
