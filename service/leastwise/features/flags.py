"""Rows whose prediction rests on less than the others': what to flag, and what `strict` refuses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.engine.grouped.absorbed.identification import NULL_TOLERANCE
from leastwise.features.frame.values import Values
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.date import Date
from leastwise.features.terms.key import Key

# A row's flags are one byte, with a bit for each of these.
FLAGS = {"missing": 1, "unseen": 2, "outside": 4, "pooled": 8, "unlinked": 16, "limited": 32}
# Few models can give these, so an answer lists them only where a row has one.
_RARE = ("pooled", "unlinked", "limited")
Flags = NDArray[np.uint8]

_FAULTS = {
    "missing": "has no value",
    "unseen": "is a level that the model has not seen",
    "outside": "is well outside the training rows' range",
    "pooled": "is a level that had too few rows, or singular ones, for a member of its own",
    "unlinked": "is a level that no training rows link to the other absorbed levels of this row",
}


@dataclass(frozen=True)
class Bounds:
    """Where each numeric column stops being like the training rows."""

    terms: Sequence[Term]
    places: Mapping[str, int]

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        limits = np.repeat([[-np.inf], [np.inf]], len(self.places), axis=1)
        for term in self.terms:
            if term.plain and isinstance(term, Scalar):
                limits[:, self.places[term.column]] = term.seen.bounds
        return limits[:1], limits[1:]  # as rows, which spares one row any broadcasting

    @cached_property
    def _transformed(self) -> list[Scalar]:
        """A column that enters only through a function is judged by that function's values."""
        scalars = [term for term in self.terms if isinstance(term, Scalar)]
        plain = {term.column for term in scalars if term.plain}
        return [term for term in scalars if term.column not in plain]

    @cached_property
    def _dates(self) -> list[Date]:
        return [term for term in self.terms if isinstance(term, Date)]

    def unseen(self, rows: Values) -> dict[str, Mask]:
        """Find the rows on a weekday or at an hour that no training row had."""
        return {date.column: own for date in self._dates if (own := date.unseen(rows)) is not None}

    def beyond(self, numbers: Floats) -> Mask | None:
        """Mark the cells that are beyond their bounds, or return None if there are none."""
        low, high = self._limits
        beyond = numbers < low
        beyond |= numbers > high
        return beyond if np.count_nonzero(beyond) else None

    def outside(self, rows: Values) -> dict[str, Mask]:
        found = {}
        if (beyond := self.beyond(rows.numbers)) is not None:
            names = list(self.places)
            found = {names[p]: beyond[:, p] for p in np.flatnonzero(beyond.any(axis=0)).tolist()}
        for term in self._transformed:
            raw, (low, high) = term.raw(rows), term.seen.bounds
            if (far := (raw < low) | (raw > high)).any():
                found[term.column] = far | found.get(term.column, False)
        return found


def unlinked(keys: Sequence[Key], codes: Sequence[Floats]) -> dict[str, Mask]:
    """Find the rows whose sum of absorbed effects is not estimable, under each key's column.

    A sum is estimable if it is orthogonal to the null space of the dummies, for which the keys
    hold one random vector.
    """
    if not all(key.null_vector for key in keys):
        return {}
    pairs = zip(keys, codes, strict=True)
    products = sum(np.append(key.null_vector, np.nan)[codes_of(own)] for key, own in pairs)
    mixed = np.abs(products) > NULL_TOLERANCE
    return {key.column: mixed for key in keys} if mixed.any() else {}


def packed(causes: Mapping[str, Mapping[str, Mask]], count: int) -> Flags | None:
    """Pack each flag's masks into one byte a row, or return None if no row has a flag."""
    if not any(causes.values()):
        return None
    flags = np.zeros(count, np.uint8)
    for flag, masks in causes.items():
        for mask in masks.values():
            flags[mask] |= FLAGS[flag]
    return flags


def with_limited(flags: Flags | None, held: Mask | None) -> Flags | None:
    """Add the flag of the rows whose predictions stop at a floor or a ceiling."""
    if held is None or not np.count_nonzero(held):
        return flags
    return (held * np.uint8(FLAGS["limited"]) | (0 if flags is None else flags)).astype(np.uint8)


def positions(flags: Flags) -> dict[str, NDArray[np.intp]]:
    """List the rows that have each flag."""
    found = {flag: np.flatnonzero(flags & bit) for flag, bit in FLAGS.items()}
    return {flag: rows for flag, rows in found.items() if flag not in _RARE or len(rows)}


def refuse_first(causes: Mapping[str, Mapping[str, Mask]], start: int) -> NoReturn:
    row, name, flag = min(
        (int(mask.argmax()), name, flag)
        for flag, masks in causes.items()
        for name, mask in masks.items()
    )
    raise InvalidData(
        f"Row {start + row + 1:,} of {quoted(name)} {_FAULTS[flag]}, so strict=true refuses it "
        f"as {quoted(flag)}. Correct the row, or leave `strict` out.",
        columns=list(dict.fromkeys(name for masks in causes.values() for name in masks))[:20],
        fixes=[Fix("strict")],
    )
