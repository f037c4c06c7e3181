"""A column whose levels pick an absorbed effect, a member or a cluster, and so make no terms."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.features.frame.frame import DayLabel
from leastwise.features.options import KeyRole
from leastwise.features.terms.category import Category
from leastwise.tables.cells.dates import SECONDS_A_DAY

_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:")


def _spelled_time(text: str) -> str:
    """Spell a time in UTC if it has a zone, and midnight as a bare date."""
    if isinstance(text, DayLabel):  # which is exact to about a microsecond
        seconds = round(float(text) * SECONDS_A_DAY, 5)
        time = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    elif (time := datetime.fromisoformat(text)).tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return time.isoformat(" ").removesuffix(" 00:00:00")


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
        if isinstance(text, DayLabel) or (":" in text and _ISO_TIME.match(text)):
            with suppress(ValueError, OverflowError):
                return _spelled_time(text)
        return super().spelled(text)

    @cached_property
    def _unfitted(self) -> Mask:
        return np.isin(np.arange(len(self.levels) + 1), self.unfitted)

    def is_unfitted(self, raw: Floats) -> Mask:
        return self._unfitted[codes_of(raw)]
