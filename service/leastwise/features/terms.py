"""The terms that features make: dummies, powers and interactions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.errors import LimitExceeded, quoted
from leastwise.tables.cells.spelling import fold
from leastwise.work import limits


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    kind: Literal["number", "category", "date"]
    levels: Sequence[str] = ()  # the baseline first


@dataclass(frozen=True)
class Terms:
    """Base terms in the order of the features, then each one's powers, then interactions."""

    features: Sequence[str]
    levels: Mapping[str, Sequence[str]]
    degree: int
    interactions: bool

    @cached_property
    def starts(self) -> list[int]:
        """Where each feature's base terms start, and where the last one's end."""
        widths = (len(self.levels[f]) - 1 if f in self.levels else 1 for f in self.features)
        return list(accumulate(widths, initial=0))

    @cached_property
    def numeric(self) -> list[int]:
        """The features that are not categories."""
        return [place for place, name in enumerate(self.features) if name not in self.levels]

    @cached_property
    def codes(self) -> dict[int, dict[str, int]]:
        """For each feature that is a category, the place of each folded level."""
        return {
            place: {fold(level): code for code, level in enumerate(self.levels[name])}
            for place, name in enumerate(self.features)
            if name in self.levels
        }

    @cached_property
    def count(self) -> int:
        """Found without making the terms, which may be far too many."""
        base = self.starts[-1]
        within = len(self.numeric) + sum((len(own) - 1) ** 2 for own in self.levels.values())
        pairs = (base**2 - within) // 2 if self.interactions else 0
        return base + (self.degree - 1) * len(self.numeric) + pairs

    def check_count(self) -> None:
        if self.count > limits().max_terms:
            largest = max(self.levels, key=lambda name: len(self.levels[name]), default=None)
            raise LimitExceeded(
                f"The features make {self.count:,} terms, and the limit is {limits().max_terms:,} "
                "(LEASTWISE_MAX_TERMS). Use fewer features, a lower `degree` or no `interactions`."
                + (f" The category with most levels is {quoted(largest)}." if largest else "")
            )

    @cached_property
    def products(self) -> list[tuple[int, int, int]]:
        """(term, left, right), where left and right come before the term that is their product."""
        base = self.starts[-1]
        pairs: list[tuple[int, int]] = []
        for place in self.numeric:
            left = right = self.starts[place]
            for _ in range(1, self.degree):
                pairs.append((left, right))
                left = base + len(pairs) - 1
        if self.interactions:
            for start, stop in zip(self.starts, self.starts[1:], strict=False):
                pairs += [(i, j) for i in range(start, stop) for j in range(stop, base)]
        return [(term, left, right) for term, (left, right) in enumerate(pairs, base)]

    @cached_property
    def names(self) -> list[str]:
        names = []
        for name in self.features:
            own = self.levels.get(name)
            names += [name] if own is None else [f"{name}={level}" for level in own[1:]]
        powers = range(2, self.degree + 1)
        names += [f"{self.features[place]}^{power}" for place in self.numeric for power in powers]
        pairs = self.products[len(names) - self.starts[-1] :]
        return names + [f"{names[left]}:{names[right]}" for _, left, right in pairs]

    def build(self, values: Floats, codes: Mapping[int, Indices]) -> Floats:
        """All terms from the numeric features' values and the categories' codes (-1 for none)."""
        if not codes:
            return self.expand(values)
        x = np.zeros((len(values), self.count), order="F")
        for source, place in enumerate(self.numeric):
            x[:, self.starts[place]] = values[:, source]
        for place, code in codes.items():
            rows = np.flatnonzero(code > 0)
            x[rows, code[rows] + (self.starts[place] - 1)] = 1
        return self._multiply(x)

    def expand(self, base: Floats) -> Floats:
        if not self.products:
            return base
        x = np.empty((len(base), self.count), order="F")
        x[:, : base.shape[1]] = base
        return self._multiply(x)

    def _multiply(self, x: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            for term, left, right in self.products:
                np.multiply(x[:, left], x[:, right], out=x[:, term])
        return x
