"""New rows that are unlike the training rows: how they are flagged, noted or refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.core.errors import Fix, InvalidData, Note, listed, quoted
from leastwise.engine.arrays import Floats, Mask, codes_of
from leastwise.engine.grouped.absorbed.identification import NULL_TOLERANCE
from leastwise.features.blueprint import Blueprint
from leastwise.features.frame.account import Account
from leastwise.features.frame.frame import Frame, Masks, by_column
from leastwise.features.terms.base import Scalar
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
_RANGES_SHOWN = 4


@dataclass(slots=True)
class Screening:
    """The checks of new rows against what a model learned of its training rows."""

    blueprint: Blueprint
    refuses_unseen: bool  # levels, unless they are imputed
    strict: bool  # refuses every row that would be flagged

    def of(
        self, rows: Frame, codes: Mapping[int, Floats], keys: Sequence[Floats], unseen: Masks
    ) -> tuple[Flags | None, Account]:
        """Flag one batch, given the codes of its categories and keys, and its `unseen` levels."""
        if unseen and self.refuses_unseen and not rows.impute:
            raise self._unseen_level(rows, codes, unseen)
        view = self.blueprint.view
        coded = list(zip(view.keys, keys, strict=True))
        new_keys = by_column((key.column, key.is_unseen(rows, own)) for key, own in coded)
        pooled = by_column((key.column, key.is_unfitted(own)) for key, own in coded if key.unfitted)
        dates = (term for term in view.computed.values() if isinstance(term, Date))
        new_times = by_column((date.column, own) for date in dates for own in date.unseen(rows))
        causes = {
            "missing": rows.gaps,
            "unseen": {**new_times, **unseen, **new_keys},
            "outside": self._outside(rows),
            "pooled": pooled,
            "unlinked": _unlinked(coded),
        }
        fallback = by_column([*new_keys.items(), *pooled.items()])
        account = Account.of(rows, unseen=unseen, outside=causes["outside"], fallback=fallback)
        if not any(causes.values()):
            return None, account
        if self.strict:
            raise _refusal(causes, rows.start)
        flags = np.zeros(len(rows), np.uint8)
        for flag, masks in causes.items():
            for mask in masks.values():
                flags[mask] |= FLAGS[flag]
        return flags, account

    def notes(self, account: Account) -> list[Note]:
        """Word the causes that only new rows have."""
        blueprint, notes = self.blueprint, []
        if (rows := account.affected.get("fallback")) and blueprint.view.keys[0].role == "by":
            what = "the pooled model, for want of a member for the level of"
            notes.append(rows.note("pooled", what))
        elif rows:
            what = "the average effect, as the fit never saw the level of"
            notes.append(rows.note("unseen_category", what))
        if rows := account.affected.get("outside"):
            ranges = "".join(
                f"; {quoted(name)} went from {seen.low:.6g} to {seen.high:.6g}"
                for name in rows.names[:_RANGES_SHOWN]
                if (seen := blueprint.ranges.get(name)) and name not in blueprint.dates
            )
            what = "a value well outside the training rows' range in"
            notes.append(rows.note("outside", what, ranges))
        return notes

    def _outside(self, rows: Frame) -> Masks:
        """Find the numbers that are beyond their bounds.

        A column that enters only through a function is judged by that function's values.
        """
        blueprint, found = self.blueprint, []
        if (beyond := blueprint.beyond(rows.numbers)) is not None:
            names, places = list(rows.places), np.flatnonzero(beyond.any(axis=0)).tolist()
            found = [(names[place], beyond[:, place]) for place in places]
        for term in blueprint.view.computed.values():
            if isinstance(term, Scalar) and term.column not in blueprint.plain_ranges:
                raw, (low, high) = term.raw(rows), term.seen.bounds
                found.append((term.column, (raw < low) | (raw > high)))
        return by_column(found)

    def _unseen_level(self, rows: Frame, codes: Mapping[int, Floats], unseen: Masks) -> InvalidData:
        row, name = min((int(mask.argmax()), name) for name, mask in unseen.items())
        terms = self.blueprint.view.categorical.items()
        term = next(t for place, t in terms if t.column == name and np.isnan(codes[place][row]))
        level = term.text(rows).at(row)
        return InvalidData(
            f"Row {rows.start + row + 1:,} of {quoted(term.name)} is {quoted(level)}, "
            f"a level that the model has not seen; it knows {listed(term.labels)}. Correct the "
            "row, fit again with it, or predict with unpredictable=null.",
            columns=list(unseen)[:20],
            fixes=[] if "target" in rows.roles else [Fix("unpredictable", "null")],
        )


def _unlinked(coded: Sequence[tuple[Key, Floats]]) -> Masks:
    """Find the rows whose sum of absorbed effects is not estimable, under each key's column.

    A sum is estimable if it is orthogonal to the null space of the dummies, for which the keys
    hold one random vector.
    """
    if not (coded and all(key.null_vector for key, _ in coded)):
        return {}
    products = sum(np.append(key.null_vector, np.nan)[codes_of(own)] for key, own in coded)
    return by_column((key.column, np.abs(products) > NULL_TOLERANCE) for key, _ in coded)


def _refusal(causes: Mapping[str, Masks], start: int) -> InvalidData:
    row, name, flag = min(
        (int(mask.argmax()), name, flag)
        for flag, masks in causes.items()
        for name, mask in masks.items()
    )
    return InvalidData(
        f"Row {start + row + 1:,} of {quoted(name)} {_FAULTS[flag]}, so strict=true refuses it "
        f"as {quoted(flag)}. Correct the row, or leave `strict` out.",
        columns=list(dict.fromkeys(name for masks in causes.values() for name in masks))[:20],
        fixes=[Fix("strict")],
    )


def with_limited(flags: Flags | None, held: Mask | None) -> Flags | None:
    """Add the flag of the rows whose predictions stop at a floor or a ceiling."""
    if held is None or not np.count_nonzero(held):
        return flags
    return (held * np.uint8(FLAGS["limited"]) | (0 if flags is None else flags)).astype(np.uint8)


def positions(flags: Flags) -> dict[str, NDArray[np.intp]]:
    """List the rows that have each flag."""
    found = {flag: np.flatnonzero(flags & bit) for flag, bit in FLAGS.items()}
    return {flag: rows for flag, rows in found.items() if flag not in _RARE or len(rows)}
