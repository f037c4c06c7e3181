"""An account of the rows that were left out, filled in or otherwise worth a note."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.core.errors import Fix, InvalidData, Note, counted, listed
from leastwise.engine.arrays import Mask
from leastwise.features.frame.clocks import Sighting
from leastwise.features.frame.values import Values, any_of
from leastwise.tables.cells.units import check_units

_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Affected:
    """The rows that one cause touches."""

    count: int = 0
    rows: list[int] = field(default_factory=list)
    columns: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(masks: Mapping[str, Mask], start: int, but: Mask | None = None) -> "Affected":
        if not masks:
            return _NONE
        if but is not None:
            masks = {name: mask & ~but for name, mask in masks.items()}
        if (union := any_of(masks.values())) is None:
            return _NONE
        rows = np.flatnonzero(union) + start + 1
        columns = Counter({name: int(np.count_nonzero(mask)) for name, mask in masks.items()})
        return Affected(len(rows), rows[:_ROWS_SHOWN].tolist(), +columns)

    def merge(self, other: "Affected") -> "Affected":
        rows = (self.rows + other.rows)[:_ROWS_SHOWN]
        return Affected(self.count + other.count, rows, self.columns + other.columns)

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=lambda name: (-self.columns[name], name))

    def describe(self, what: str) -> str:
        verb, noun = ("has", "row") if self.count == 1 else ("have", "rows")
        rows = listed(self.rows) + (", …" if self.count > len(self.rows) else "")
        return f"{counted(self.count, 'row')} {verb} {what} {listed(self.names)} ({noun} {rows})"


_NONE = Affected()


@dataclass(frozen=True)
class Account:
    """What happened to the rows of some batches. Accounts merge in the batches' order."""

    counts: list[int]  # usable rows, in each batch
    weight: float  # of the usable rows
    dropped: Affected
    imputed: Affected
    unseen: Affected
    currencies: set[tuple[str, str]]
    sightings: set[Sighting]
    impute: bool
    imputable: bool  # in a batch with no usable row, imputing would keep some
    fallen_back: Affected = _NONE  # the rows whose key has no effect or member of its own
    outside: Affected = _NONE  # the rows that are well beyond the training rows

    @staticmethod
    def of(rows: Values, unseen: Mapping[str, Mask]) -> "Account":
        unusable = rows.skipped if rows.impute else any_of([rows.skipped, *unseen.values()])
        count = len(rows) - (0 if unusable is None else int(np.count_nonzero(unusable)))
        weights, usable = rows.roles.get("weights"), True if unusable is None else ~unusable
        return Account(
            [count],
            float(count if weights is None else weights.sum(where=usable)),
            Affected.of(rows.lacking, rows.start),
            Affected.of(rows.gaps if rows.impute else {}, rows.start, rows.skipped),
            Affected.of(unseen, rows.start, None if rows.impute else any_of(rows.gaps.values())),
            rows.currencies,
            rows.sightings,
            rows.impute,
            count == 0 and _is_imputable(rows),
        )

    def merge(self, other: "Account") -> "Account":
        return Account(
            self.counts + other.counts,
            self.weight + other.weight,
            self.dropped.merge(other.dropped),
            self.imputed.merge(other.imputed),
            self.unseen.merge(other.unseen),
            self.currencies | other.currencies,
            self.sightings | other.sightings,
            self.impute,
            self.imputable or other.imputable,
            self.fallen_back.merge(other.fallen_back),
            self.outside.merge(other.outside),
        )

    def notes(self, *, needs_rows: bool) -> list[Note]:
        """Word the account. With `needs_rows`, refuse a table in which no row can be used."""
        notes = check_units(self.currencies) if self.currencies else []
        if self.dropped.count:
            notes.append(Note(code="rows_dropped", message=self.dropped.describe("no value for")))
        if needs_rows and not any(self.counts):
            raise self._no_usable_rows()
        if self.imputed.count:
            notes.append(Note(code="imputed", message=self.imputed.describe("imputed values for")))
        if self.unseen.count:
            outcome = "the average level's effect" if self.impute else "no prediction"
            message = self.unseen.describe(f"{outcome}, as the fit never saw the level of")
            notes.append(Note(code="unseen_category", message=message))
        return notes

    def _no_usable_rows(self) -> InvalidData:
        if not self.dropped.count:
            # scikit-learn's checks of an estimator look for the word "zero".
            return InvalidData("Every row has weight 0 or an unseen level, which leaves zero rows.")
        return InvalidData(
            f"No row can be used: {self.dropped.describe('no value for')}. Fill in the values or "
            "leave out the columns.",
            columns=self.dropped.names[:20],
            fixes=[Fix("missing", "impute")] if self.imputable else [],
        )


def _is_imputable(rows: Values) -> bool:
    others = any_of(mask for name, mask in rows.lacking.items() if name not in rows.gaps)
    return not rows.impute and (others is None or not others.all())
