"""A column whose levels pick an absorbed effect, a member or a cluster, and so make no terms."""

import re
from dataclasses import dataclass, field

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.features.options import KeyRole
from leastwise.features.terms.category import Category, spelled_time

_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:")


@dataclass(frozen=True, kw_only=True)
class Key(Category):
    """A column of `absorb`, `by` or `cluster`."""

    role: KeyRole
    # For `by`: the positions of the levels that use the pooled model.
    unfitted: tuple[int, ...] = field(default=(), repr=False)
    # For `absorb`: the part of `Factor.null_vector` for each level, where some are not linked.
    null_vector: tuple[float, ...] = field(default=(), repr=False)

    kind = "key"
    makes_terms = False

    def check(self) -> None:
        super().check()
        if not all(0 <= code < len(self.levels) for code in self.unfitted):
            raise ValueError("each unfitted member must be among the levels")
        if self.null_vector and np.isfinite(self.null_vector).tolist() != [True] * len(self.levels):
            raise ValueError("the null vector must have a finite entry for each level")

    def spelled(self, text: str) -> str:
        """Spell a date in one way, whether it came typed or as ISO text."""
        is_time = ":" in text and _ISO_TIME.match(text)
        return spelled_time(text) if is_time else super().spelled(text)

    @cached_property
    def _unfitted(self) -> Mask:
        return np.isin(np.arange(len(self.levels) + 1), self.unfitted)

    def is_unfitted(self, raw: Floats) -> Mask:
        return self._unfitted[codes_of(raw)]
