"""The base of the terms that sort rows into levels."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidRequest, LimitExceeded, listed, quoted
from leastwise.core.work import limits
from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.engine.data.design import PenaltyKind
from leastwise.features.frame.frame import Frame
from leastwise.features.terms.base import Term
from leastwise.tables.block import Text
from leastwise.tables.cells.spelling import fold, parse_number

MISSING_LABEL = "(missing)"
POOLED_LABEL = "(other)"


@dataclass
class Spellings:
    """The weight of the rows that have each text. None stands for a missing cell."""

    column: str
    weights: Counter[str | None]
    makes_terms: bool = True

    def merge(self, other: "Spellings") -> "Spellings":
        self.weights.update(other.weights)
        return self.checked()

    def checked(self) -> "Spellings":
        if self.makes_terms and len(self.weights) > limits().max_terms:
            raise LimitExceeded(
                f"{quoted(self.column)} has more levels than a model may have terms, "
                f"{limits().max_terms:,} (LEASTWISE_MAX_TERMS). Leave it out, or merge levels.",
                columns=[self.column],
            )
        return self


@dataclass(frozen=True, kw_only=True)
class Levels(Term):
    """A term whose raw value is a position in `levels`, where None stands for missing cells."""

    levels: tuple[str | None, ...] = ()
    weights: tuple[float, ...] = ()  # of each level's training rows
    baseline: str | None = None  # if it is not the first level
    pooled: tuple[str, ...] = field(default=(), repr=False)  # rare levels that share one

    makes_terms: ClassVar[bool] = True

    def check(self) -> None:
        if len(self._own_codes) + (None in self.levels) < len(self.levels):
            raise ValueError("the levels of a category must differ")
        if len(self.weights) != len(self.levels) or not all(0 < w < math.inf for w in self.weights):
            raise ValueError("each level must have a positive weight")
        if self.baseline not in (None, *self.levels) or (
            self.pooled and POOLED_LABEL not in self.levels
        ):
            raise ValueError("the baseline and the pool must be among the levels")

    @abstractmethod
    def text(self, rows: Frame) -> Text:
        """Give each row's level, as it is written there."""

    def key(self, text: str) -> str:
        """Give the text that all spellings of one level share."""
        return text

    def code(self, text: str) -> int | None:
        return self.codes.get(self.key(text))

    def spelled(self, text: str) -> str:
        return text

    @cached_property
    def _own_codes(self) -> dict[str, int]:
        return {self.key(text): code for code, text in enumerate(self.levels) if text is not None}

    @cached_property
    def codes(self) -> dict[str, int]:
        own = self._own_codes
        return own | {self.key(text): own[POOLED_LABEL] for text in self.pooled}

    @cached_property
    def missing_code(self) -> int | None:
        return self.levels.index(None) if None in self.levels else None

    @cached_property
    def labels(self) -> list[str]:
        return [MISSING_LABEL if level is None else level for level in self.levels]

    @cached_property
    def shares(self) -> Floats:
        """What each level counts for in the average that stands in for an unknown one."""
        weights = np.array(self.weights)
        if self.missing_code is not None:
            weights[self.missing_code] = 0
        weights /= weights.sum() or 1.0
        return weights

    @property
    def penalty(self) -> PenaltyKind:
        return "levels"

    def observe(self, rows: Frame) -> Spellings:
        text, weights = self.text(rows), rows.roles.get("weights")
        weights = None if weights is None else weights[rows.used]
        totals = np.bincount(text.codes[rows.used] + 1, weights, len(text.values) + 1)
        found: dict[str | None, float] = {}
        for value, total in zip([None, *text.values], totals.astype(float).tolist(), strict=True):
            if total:
                found[value] = found.get(value, 0) + total
        return Spellings(self.column, Counter(found), self.makes_terms).checked()

    def learned(self, observed: Spellings) -> Self:
        """Add the new levels after the known ones, each in its commonest spelling."""
        levels, weights, pooled = list(self.levels), list(self.weights), list(self.pooled)
        new: dict[str | None, int] = {}
        commonest_first = sorted(observed.weights.items(), key=lambda own: (-own[1], own[0] or ""))
        for text, weight in commonest_first:
            code = self.missing_code if text is None else self.code(text) if self.levels else None
            if code is None and text is not None and pooled:
                pooled.append(self.spelled(text))
                code = self.codes[POOLED_LABEL]
            if code is None:
                code = new.setdefault(text and self.key(text), len(levels))
            if code == len(levels):
                levels.append(text and self.spelled(text))
                weights.append(0.0)
            weights[code] += weight
        return replace(self, levels=tuple(levels), weights=tuple(weights), pooled=tuple(pooled))

    def in_order(self, declared: Sequence[str] = ()) -> Self:
        """Sort the `declared` levels first, then numbers by value, then words in any case."""
        ranks = {self.key(level): rank for rank, level in enumerate(declared)}

        def order(code: int) -> tuple[int, float, str, str]:
            level = self.levels[code]
            if level is None or (self.pooled and level == POOLED_LABEL):
                return len(declared) + 1 + (level is None), 0, "", ""
            rank = ranks.get(self.key(level), len(declared)) if ranks else 0
            if level.isdecimal() and level.isascii():  # as keys by the thousand are
                return rank, float(level), level, level
            number = parse_number(folded := fold(level), "point?")
            return rank, math.inf if number is None else number, folded, level

        return self._only(sorted(range(len(self.levels)), key=order))

    def _only(self, codes: Sequence[int]) -> Self:
        return replace(
            self,
            levels=tuple(self.levels[code] for code in codes),
            weights=tuple(self.weights[code] for code in codes),
        )

    def at_most(self, count: int) -> Self:
        """Pool the rarest levels, so that there are `count` besides the missing."""
        named = self.slots(full=True)
        if len(named) <= count:
            return self
        named = sorted(named, key=lambda c: (self.levels[c] != self.baseline, -self.weights[c]))
        rare = {code for code in named if self.key(self.labels[code]) == POOLED_LABEL}
        rare.update(named[count - 1 :])
        kept = self._only([code for code in range(len(self.levels)) if code not in rare])
        return replace(
            kept,
            levels=(*kept.levels, POOLED_LABEL),
            weights=(*kept.weights, sum(self.weights[code] for code in rare)),
            pooled=tuple(self.labels[code] for code in sorted(rare)),
        ).in_order([level for level in kept.levels if level is not None])

    def measured_from(self, level: str) -> Self:
        if (code := self.code(level)) is None:
            raise InvalidRequest(
                f"`baseline` names {quoted(level)}, which is not a level of {quoted(self.name)} "
                f"in the rows that are used. The levels are {listed(self.labels)}.",
                errors=[(["baseline"], "names no level")],
                fixes=[Fix("baseline")],
                columns=[self.column],
            )
        return replace(self, baseline=self.levels[code])

    def raw(self, rows: Frame) -> Floats:
        text = self.text(rows)
        codes = np.array([*map(self.code, text.values), self.missing_code], float)
        return codes.take(text.codes)

    def is_unseen(self, rows: Frame, raw: Floats) -> Mask:
        """Mark the rows that have a level, and one that the term does not know."""
        unknown = np.isnan(raw)
        return unknown & ~rows.gaps[self.column] if self.column in rows.gaps else unknown

    def slots(self, *, full: bool) -> Sequence[int]:
        named = [code for code, level in enumerate(self.levels) if level is not None]
        if named and not full:
            named.remove(named[0] if self.baseline is None else self.levels.index(self.baseline))
        return named

    def label(self, slot: int) -> str:
        return f"{self.name}={self.levels[slot]}"

    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        columns = np.full(len(self.levels) + 1, -1)
        columns[list(slots)] = np.arange(len(slots))
        column = columns.take(codes_of(raw))
        (rows,) = (column >= 0).nonzero()
        out[rows, column[rows]] = 1
        if np.count_nonzero(unknown := np.isnan(raw)):
            out[unknown] = self.shares[list(slots)]
