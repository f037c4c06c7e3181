"""The reading of a block's columns as numbers, dates, labels and roles."""

import hashlib
from collections.abc import Container, Sequence
from contextlib import suppress

import numpy as np

from leastwise.core.errors import Fix, InvalidData, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.features.frame.frame import DayLabel, NumberLabel
from leastwise.features.frame.plan import Plan
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.codes import LAST_EXACT, are_padded, without_point_zero
from leastwise.tables.cells.dates import readings, rival_formats, split_century, utc_offset, zone_of
from leastwise.tables.cells.iso import iso_times, packed_days
from leastwise.tables.cells.quantities import form_of
from leastwise.tables.cells.spelling import (
    PLACEHOLDERS,
    fold,
    is_amount,
    is_number,
    number_label,
    reads_two_ways,
)
from leastwise.tables.cells.zones import offsets_in

_TRUTHS = {"true": 1.0, "false": 0.0}
_INFINITE = "is infinite. Correct the cell, or list inf in `na` to read it as missing."
_LONGEST_NA, _LONGEST_FOOTER = 40, 30
OTHER_USES = ", or name the column in `categorical` or `exclude`"


class Cells:
    """A reader of one block's columns, which keeps their faults and reports the earliest row's."""

    def __init__(self, block: Block, plan: Plan) -> None:
        self.block, self.plan = block, plan
        self.faults: list[tuple[int, str, str, Sequence[Fix]]] = []
        self.zones: set[tuple[str, float | None]] = set()
        self.utc_offsets: dict[str, Floats] = {}  # in days, or NaN, for dates that name a zone

    def flag(self, rows: Mask, name: str, fault: str, fixes: Sequence[Fix] = ()) -> None:
        if np.count_nonzero(rows):
            self.faults.append((int(rows.argmax()), name, fault, fixes))

    def raise_first(self, start: int) -> None:
        if self.faults:
            row, name, fault, fixes = min(self.faults, key=lambda found: found[0])
            detail = f"Row {start + row + 1:,} of {quoted(name)} {fault}"
            if not start + row and len(self.block) > 2 and "is not a number" in fault:
                detail += " If the row is a second header, remove it."
            if row in (footer := self._footer()):
                rows = sorted({*self.plan.skipped_rows, *(start + at + 1 for at in footer)})
                detail += " If the row is a footer, remove it."
                fixes = [Fix("skip_rows", rows), *(f for f in fixes if f.option == "na")]
            raise InvalidData(detail, columns=[name], fixes=fixes)

    def _footer(self) -> list[int]:
        """List the rows that hold a word, among the last ones that have no number."""
        first = max(0, len(self.block) - _LONGEST_FOOTER)
        last = self.block.cut(first, len(self.block))
        numbered = np.flatnonzero(~np.isnan(last.numbers).all(axis=1))
        rows = range(numbered[-1] + 1, len(last)) if len(numbered) else ()
        return [first + row for row in rows if any(text.at(row) for text in last.texts.values())]

    def _first_word(self, column: int, wrong: Sequence[bool]) -> tuple[Mask, str]:
        text = self.block.texts[column]
        rows = text.spread(wrong, False) > 0
        return rows, text.at(int(rows.argmax())) or ""

    def numbers(self, column: int, way_out: str = "", allowed: Container[str] = ()) -> Floats:
        name, numbers = self.plan.names[column], self.block.numbers[:, column]
        self.flag(np.isinf(numbers), name, _INFINITE, [Fix("na", "inf", adds=True)])
        if text := self.block.texts.get(column):
            rows, word = self._first_word(
                column, [fold(v) not in PLACEHOLDERS and v not in allowed for v in text.values]
            )
            fault, fixes = _why_no_number(word, way_out)
            if way_out == OTHER_USES and not reads_two_ways(word):
                fixes += [Fix("categorical", name, adds=True), Fix("exclude", name, adds=True)]
            self.flag(rows, name, f"is {quoted(word)}, which {fault}.", fixes)
        return numbers

    def truths(self, column: int, way_out: str = OTHER_USES) -> Floats:
        """Read numbers, among which a boolean is 1 or 0."""
        text = self.block.texts[column]
        self.numbers(column, way_out, _TRUTHS)
        truths = text.spread([_TRUTHS.get(value, np.nan) for value in text.values], np.nan)
        return np.fmax(self.block.numbers[:, column], truths)

    def days(self, column: int, feature: str) -> Floats:
        """Read dates as days since 1970, and keep their zones under the feature's name."""
        name, numbers = self.plan.names[column], self.block.numbers[:, column]
        if zone := self.plan.zones.get(column):
            self._keep_offsets(feature, offsets_in(zone, numbers))
        elif column in self.plan.zones:
            self.zones.add((feature, None))
        wrong = np.isinf(numbers)
        if column not in self.plan.days:
            days = packed_days(numbers)
            wrong, numbers = np.isnan(days) & ~np.isnan(numbers), days
        self.flag(wrong, name, "is a number where a date is needed. Write it as 2024-01-31.")
        if not (text := self.block.texts.get(column)):
            return numbers
        known = self.plan.dates[column]
        is_day_first = (known or "").startswith("%Y-%d")
        times = None if is_day_first else iso_times(text.values)
        if times:
            offsets, has_naive = times.offsets, times.has_naive
        else:
            offsets, has_naive = _stated_offsets(text.values, known)
        if has_naive:
            self.zones.add((feature, None))
        if offsets is not None:
            self._keep_offsets(feature, np.append(offsets, np.nan)[text.codes])
        if times:
            return np.where(text.codes < 0, numbers, times.days[text.codes])
        found = [readings(value, known) for value in text.values]
        pairs = zip(found, text.values, strict=True)
        rows, word = self._first_word(
            column, [len(days) != 1 and fold(value) not in PLACEHOLDERS for days, value in pairs]
        )
        codes, _ = split_century(known)
        fault = "is not a date like the others" if codes else "is not a date in a known form"
        fixes = [] if codes else [Fix("date_format", own) for own in rival_formats(word)]
        if fixes:
            fault = "could have its year, its day or its month first"
        advice = "Set `date_format`, as in %d/%m/%Y."
        self.flag(rows, name, f"is {quoted(word)}, which {fault}. {advice}", fixes)
        return np.fmax(numbers, text.spread([min(days, default=np.nan) for days in found], np.nan))

    def _keep_offsets(self, feature: str, offsets: Floats) -> None:
        self.utc_offsets[feature] = offsets
        self.zones |= {(feature, own) for own in np.unique(offsets[~np.isnan(offsets)]).tolist()}

    def labels(self, column: int) -> Text:
        """Read every cell as text, numbers included."""
        labels = self.block.labels(column)
        if labels.rounded:
            self.flag(
                np.isin(labels.codes, list(labels.rounded)),
                self.plan.names[column],
                "has too many digits to be told from other levels. Send the codes as text.",
            )
        if not labels.typed:
            return labels
        label = DayLabel if column in self.plan.days else NumberLabel
        shown = str(self.plan.number_formats.get(column))  # 00000 shows 117 as the postcode 00117
        width = len(shown) if are_padded([shown]) else 0
        values = [
            label(text.zfill(width)) if place in labels.typed else text
            for place, text in enumerate(labels.values)
        ]
        return Text(values, labels.codes)

    def role(self, role: str, column: int) -> Floats:
        if role == "groups":
            text = self.labels(column)
            names = text.values if self.plan.cased else map(fold, text.values)
            return text.spread([*map(_group_key, names)], np.nan)
        if role == "time" and column in self.plan.dates:
            return np.ascontiguousarray(self.days(column, self.plan.names[column]))
        read = self.truths if role == "target" and self._is_outcome(column) else self.numbers
        numbers = np.ascontiguousarray(read(column, f", or choose another `{role}`"))
        if role == "weights":
            self.flag(numbers < 0, self.plan.names[column], "is negative. Weights are 0 or more.")
        return numbers

    def _is_outcome(self, column: int) -> bool:
        """Tell whether a column's words may be booleans. Among amounts, one would be a slip."""
        numbers = self.block.numbers[:, column]
        return column in self.block.texts and bool(np.isin(np.nan_to_num(numbers), (0, 1)).all())


def _why_no_number(word: str, way_out: str) -> tuple[str, list[Fix]]:
    if reads_two_ways(word):
        fault = "can be read in two ways. Set `decimal` to '.' or ','"
        return fault, [Fix("decimal", "."), Fix("decimal", ",")]
    if is_number(word):
        return f"has another decimal mark than the rest. Set `decimal`{way_out}", []
    if (form := form_of(word)) in ("a:b", "hh:mm:ss", "seconds", "workbook"):
        return f"is a time whose unit is in doubt. Write all alike, as in the fit{way_out}", []
    if form or is_amount(word):
        return f"is more than a number. Take the units out of the cells{way_out}", []
    fixes = [Fix("na", word, adds=True)] if len(word) <= _LONGEST_NA else []
    return f"is not a number. Correct the cell, list it in `na`{way_out}", fixes


def _stated_offsets(texts: Sequence[str], date_format: str | None) -> tuple[Floats | None, bool]:
    """Give each text's offset, or None if none has one, and whether some time has no zone."""
    zones = [zone_of(text, date_format) for text in texts]
    if "zoned" not in zones:
        return None, "naive" in zones
    pairs = zip(texts, zones, strict=True)
    offsets = [utc_offset(text, date_format) if zone == "zoned" else np.nan for text, zone in pairs]
    return np.array(offsets), "naive" in zones


def _group_key(label: str) -> float:
    """Give a label a number that every batch and process agrees on: its own, if it spells one."""
    label = without_point_zero(label)
    with suppress(ValueError):
        if abs(number := float(label)) < LAST_EXACT and number_label(number) == label:
            return number
    digest = hashlib.blake2b(label.encode(errors="replace"), digest_size=8).digest()
    return float(int.from_bytes(digest))
