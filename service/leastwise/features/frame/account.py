"""An account of the rows that were left out, filled in or otherwise worth a note."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import Fix, InvalidData, Note, counted, listed
from leastwise.engine.arrays import Mask
from leastwise.features.frame.frame import Frame, Masks, any_of, by_column
from leastwise.tables.cells.units import check_units

_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Affected:
    """The rows that one cause touches: their count, the first few, and a count for each column."""

    count: int
    rows: list[int]
    columns: Counter[str]

    @staticmethod
    def of(masks: Masks, start: int) -> "Affected":
        rows = np.flatnonzero(np.logical_or.reduce(list(masks.values()))) + start + 1
        columns = Counter({name: int(np.count_nonzero(mask)) for name, mask in masks.items()})
        return Affected(len(rows), rows[:_ROWS_SHOWN].tolist(), columns)

    def merge(self, other: "Affected") -> "Affected":
        rows = (self.rows + other.rows)[:_ROWS_SHOWN]
        return Affected(self.count + other.count, rows, self.columns + other.columns)

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=lambda name: (-self.columns[name], name))

    def note(self, code: str, what: str, more: str = "") -> Note:
        return Note(code=code, message=self.describe(what) + more)

    def describe(self, what: str) -> str:
        verb, noun = ("has", "row") if self.count == 1 else ("have", "rows")
        rows = listed(self.rows) + (", …" if self.count > len(self.rows) else "")
        return f"{counted(self.count, 'row')} {verb} {what} {listed(self.names)} ({noun} {rows})"


@dataclass(slots=True)
class Account:
    """What happened to the rows of some batches. Accounts merge in the batches' order."""

    counts: list[int]  # usable rows, in each batch
    weight: float  # of the usable rows
    # By cause: dropped or imputed, and for new rows also unseen, outside or fallback.
    affected: dict[str, Affected]
    currencies: set[tuple[str, str]]
    zones: set[tuple[str, float | None]]
    impute: bool
    imputable: bool  # in a batch with no usable row, imputing would keep some

    @staticmethod
    def of(rows: Frame, **causes: Masks) -> "Account":
        """Account for the frame's missing cells, and for the rows of these other causes."""
        unusable, causes["dropped"] = rows.skipped, rows.lacking
        if rows.impute:
            causes["imputed"] = _without(rows.gaps, unusable)
        elif unseen := causes.get("unseen"):
            unusable = any_of([unusable, *unseen.values()])
            causes["unseen"] = _without(unseen, any_of(rows.gaps.values()))
        count = len(rows) - (0 if unusable is None else int(np.count_nonzero(unusable)))
        weights, usable = rows.roles.get("weights"), True if unusable is None else ~unusable
        return Account(
            [count],
            float(count if weights is None else weights.sum(where=usable)),
            {cause: Affected.of(masks, rows.start) for cause, masks in causes.items() if masks},
            set(rows.currencies),
            set(rows.zones),
            rows.impute,
            count == 0 and _is_imputable(rows),
        )

    def merge(self, other: "Account") -> "Account":
        both = self.affected.keys() & other.affected.keys()
        merged = {cause: self.affected[cause].merge(other.affected[cause]) for cause in both}
        return Account(
            self.counts + other.counts,
            self.weight + other.weight,
            self.affected | other.affected | merged,
            self.currencies | other.currencies,
            self.zones | other.zones,
            self.impute,
            self.imputable or other.imputable,
        )

    @property
    def rows_dropped(self) -> int:
        return self.affected["dropped"].count if "dropped" in self.affected else 0

    @property
    def imputed_columns(self) -> set[str]:
        return set(self.affected["imputed"].columns if "imputed" in self.affected else ())

    def notes(self, signs: Mapping[str, str], *, needs_rows: bool) -> list[Note]:
        """Word the account, given the `signs` that the columns had in an earlier fit.

        With `needs_rows`, refuse a table in which no row can be used.
        """
        notes = check_units(self.currencies, signs) if self.currencies else []
        if needs_rows and not any(self.counts):
            raise self._no_usable_rows()
        if rows := self.affected.get("dropped"):
            notes.append(rows.note("rows_dropped", "no value for"))
        if rows := self.affected.get("imputed"):
            notes.append(rows.note("imputed", "imputed values for"))
        if rows := self.affected.get("unseen"):
            outcome = "the average level's effect" if self.impute else "no prediction"
            what = f"{outcome}, as the fit never saw the level of"
            notes.append(rows.note("unseen_category", what))
        return notes

    def _no_usable_rows(self) -> InvalidData:
        if not (dropped := self.affected.get("dropped")):
            # scikit-learn's checks of an estimator look for the word "zero".
            return InvalidData("Every row has weight 0 or an unseen level, which leaves zero rows.")
        return InvalidData(
            f"No row can be used: {dropped.describe('no value for')}. Fill in the values or "
            "leave out the columns.",
            columns=dropped.names[:20],
            fixes=[Fix("missing", "impute")] if self.imputable else [],
        )


def _without(masks: Masks, rows: Mask | None) -> Masks:
    return masks if rows is None else by_column((name, own & ~rows) for name, own in masks.items())


def _is_imputable(rows: Frame) -> bool:
    others = any_of(mask for name, mask in rows.lacking.items() if name not in rows.gaps)
    return not rows.impute and (others is None or not others.all())
