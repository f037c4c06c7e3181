"""What every member is fitted with, and what fitting some of them gives."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.design import Design
from leastwise.engine.facets import Coefficients
from leastwise.engine.grouped.members.groups import MemberRows
from leastwise.engine.method import Fit, Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.links import IDENTITY, LINKS, Link
from leastwise.engine.results import HeldOut

# A direction whose variance is under this share of the largest is one that no row varies along.
_NO_VARIATION = 1e-11


@dataclass(frozen=True)
class Task:
    """The method, the plan of folds, the rows and the pooled fit that all members share."""

    method: Method
    plan: FoldPlan | None
    groups: MemberRows
    pooled: Fit
    constant: Mask  # the terms that vary within no member

    @property
    def design(self) -> Design:
        return self.groups.pooled.design

    @property
    def holds_out(self) -> bool:
        return not self.groups.pooled.is_fold

    @cached_property
    def link(self) -> Link:
        """The scale that all the members share."""
        return LINKS.get(self.method.params.get("transform", "none"), IDENTITY)

    @cached_property
    def pooled_slopes(self) -> Floats | None:
        found = self.pooled.facet(Coefficients)
        return None if found is None else found.line.dense(len(self.design.names))[0]

    @cached_property
    def dispensable(self) -> Mask:
        """The terms that least squares may drop from a member without its being singular.

        They are the levels that it may lack, and the terms that tell nothing within any member.
        """
        dispensable = self.constant.copy()
        dispensable[list(self.design.indicators)] = True
        return (
            dispensable if self.pooled_slopes is None else dispensable | (self.pooled_slopes == 0)
        )

    @cached_property
    def level_terms(self) -> Indices:
        """The dummies of levels. Marks of gaps are left out, as a member imputes its own mean."""
        filled = [fill.indicator for fill in self.design.fills]
        filled += [shift.source for shift in self.design.shifts]
        return np.setdiff1d(np.array(self.design.indicators, np.intp), filled)

    def borrowed(self, products: Floats, coefficients: Floats) -> Floats:
        """Members' coefficients, with the pooled model's for the levels that their rows lack.

        `products` holds each one's cross-products of the terms. Only directions along which its
        rows never vary are moved, so none of its fitted values changes.
        """
        terms, pooled = self.level_terms, self.pooled_slopes
        if pooled is None or not len(terms):
            return coefficients
        block = products[:, terms[:, None], terms]
        norms = np.sqrt(np.einsum("gii->gi", block))
        norms = np.where(norms > 0, norms, 1.0)
        values, vectors = np.linalg.eigh(block / norms[:, :, None] / norms[:, None])
        free = vectors * (values < _NO_VARIATION)[:, None]
        gaps = (pooled[terms] - coefficients[:, terms]) * norms
        moved = coefficients.copy()
        moved[:, terms] += np.matvec(free, np.vecmat(gaps, free)) / norms
        return moved


@dataclass(frozen=True)
class MemberErrors:
    """How some members did on rows that were held out from them."""

    levels: Indices
    squares: Floats  # each one's sum of squared errors, as they would be at weight 1 and exact fit
    df: Floats  # how many independent errors that sum holds
    mse: Floats  # in the target's own units
    sample: HeldOut  # whose rows have their key
