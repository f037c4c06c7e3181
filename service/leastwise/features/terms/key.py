"""A column whose levels pick an absorbed effect, a member or a cluster, and so make no terms."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.features.options import KeyRole
from leastwise.features.terms.category import Category


@dataclass(frozen=True, kw_only=True)
class Key(Category):
    role: KeyRole
    # For `by`: the positions of the levels that use the pooled model.
    unfitted: tuple[int, ...] = field(default=(), repr=False)

    kind = "key"
    makes_terms = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 <= code < len(self.levels) for code in self.unfitted):
            raise ValueError("each unfitted member must be among the levels")

    @cached_property
    def _lacks_own(self) -> Mask:
        lacks = np.zeros(len(self.levels) + 1, bool)
        lacks[[*self.unfitted, -1]] = True
        return lacks

    def falls_back(self, raw: Floats) -> Mask:
        """The rows whose level has no effect or member of its own."""
        return self._lacks_own[codes_of(raw)]
