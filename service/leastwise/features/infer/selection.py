"""Which columns become features, of which kind, and why the others are left out."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.features.infer.date_formats import are_plain_dates, find_format
from leastwise.features.infer.identifiers import is_named_like_an_id, is_suspect, what_is_named
from leastwise.features.infer.kinds import are_codes, are_few, notation_for, usual_kind
from leastwise.features.infer.profile import (
    MAX_LEVELS,
    MAX_SHRUNK_LEVELS,
    Profile,
    Words,
    merged,
    profile_block,
)
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import Request
from leastwise.features.terms.base import Reads
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.cells.dates import FORMATS
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.cells.units import notation_notes
from leastwise.tables.notations import are_readable, with_quantities
from leastwise.tables.table import Table

_NOTES_SHOWN = 20
_NUMBERS_TO_A_RARE_WORD = 12
_NO_WORDS = Words()
_ROWS_SCREENED = 3 * MAX_LEVELS
_DATES = "holds dates"
_FREE_TEXT = "is free text or an identifier"
_EMPTY, _MOSTLY_EMPTY, _ONE_VALUE = "is empty", "is mostly empty", "has only one value"
# Text with fewer rows to a level than this is free text: for dummies, and where levels shrink.
_LEAST_REPEATS = {False: 2.0, True: 1.5}


@dataclass
class Selection:
    """The columns that a fit uses, and how each is read."""

    blocks: Batches[Block]  # settled, and with their quantities read
    reading: Reading
    kinds: dict[int, Reads] = field(default_factory=dict)  # the features, in order
    dates: dict[int, str | None] = field(default_factory=dict)  # formats, of a `time` role too
    notations: dict[int, Notation] = field(default_factory=dict)  # of features and roles
    roles: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # column: why
    # The columns that later rows may make useful, each with the one cell that all its rows hold
    # (None for a missing one), or with none if they differ.
    dormant: dict[int, tuple[str | None, ...]] = field(default_factory=dict)


def select(table: Table, request: Request, options: TableOptions, purpose: Purpose) -> Selection:
    return _Selector(table, request, options, purpose).select()


class _Selector:
    """A table's profile, and the rules that judge its columns by it."""

    def __init__(
        self, table: Table, request: Request, options: TableOptions, purpose: Purpose
    ) -> None:
        self.table, self.names, self.options = table, table.names, options
        self.rows = sum(table.sizes)
        self.impute = purpose.missing(options) == "impute"
        self.uses_dates = purpose.uses_dates(options)
        self.seeks_time = purpose.in_time and "time" not in request.roles
        self.many_levels = purpose.takes_many_levels(options)
        self.most_levels = MAX_SHRUNK_LEVELS if self.many_levels else MAX_LEVELS
        self.least_repeats = _LEAST_REPEATS[self.many_levels]
        self.reading = Reading(
            options.decimal or table.decimal, options.na or (), options.not_na or ()
        )
        self.request = request = self._screened(request)
        needed = [*request.roles.values(), *request.key_columns]
        table.require_readable(needed, request.candidates)
        used = frozenset([*request.candidates, *needed])
        # A column that is no feature may still put the rows in order.
        every = range(table.width if self.seeks_time else 0)
        self.spare = frozenset(every) - used - table.unreadable.keys()
        step = partial(settle, columns=used | self.spare, reading=self.reading)
        self.blocks = table.derive(table.blocks, step)
        self.unnamed = table.blank if table.header else frozenset()
        self.profile = self._profile(all_dates=self.uses_dates or purpose.in_time)
        self.counts: list[int] = self.profile.numbers.tolist()

    @property
    def _too_many(self) -> str:
        return f"has more than {self.most_levels:,} different values"

    def _screened(self, request: Request) -> Request:
        """Leave out text whose first batch already differs too much, as the rest is slow."""
        table, optional = self.table, frozenset(request.candidates) - request.asked
        if not optional or table.sizes[0] < 2 * _ROWS_SCREENED:
            return request
        most = min(self.most_levels, int(self.rows / self.least_repeats))
        first = Batches(table.blocks.loaders[:1], table.blocks.runner)
        profile = next(first.map(partial(_profile_start, optional, most, self.reading)))
        left_out = {}
        for column, words in profile.words.items():
            kind = usual_kind(int(profile.numbers[column]), words)
            if len(words.distinct) <= MAX_LEVELS or kind == "number":
                continue
            if kind == "category":
                left_out[column] = self._too_many if most == self.most_levels else _FREE_TEXT
            elif not self.uses_dates:
                left_out[column] = _DATES
        candidates = [column for column in request.candidates if column not in left_out]
        return replace(request, candidates=candidates, left_out=left_out)

    def _profile(self, *, all_dates: bool) -> Profile:
        request, date_format = self.request, self.options.date_format
        optional = [column for column in request.candidates if column not in request.asked]
        suspects = {c for c in optional if c in self.unnamed or is_suspect(self.names[c])}
        dated = {c for c in request.asked if request.kinds.get(c, "date") == "date"}
        dated |= {request.roles.get("time", -1), *([*optional, *self.spare] if all_dates else ())}
        look = partial(profile_block, suspects=suspects, dated=dated, date_format=date_format)
        return merged(self.blocks.map(look))

    def _words(self, column: int) -> Words:
        return self.profile.words.get(column, _NO_WORDS)

    def select(self) -> Selection:
        request, names = self.request, self.names
        selection = Selection(
            self.blocks, self.reading, roles=dict(request.roles), left_out=dict(request.left_out)
        )
        for column in request.candidates:
            kind = request.kinds.get(column) or self._feature_kind(column)
            if column in request.asked:
                selection.kinds[column] = kind
            else:
                self._consider(column, kind, selection)
        selection.notes += self._code_notes(selection.kinds)
        if self.seeks_time:
            self._choose_time(selection)
        if self.profile.words or self.table.dates or self.table.durations or request.kinds:
            self._choose_readings(selection)
        left_out = [(names[column], why) for column, why in sorted(selection.left_out.items())]
        selection.notes[:0] = _left_out_notes(left_out)
        if not selection.kinds and request.target:  # a preview has none
            why = "".join(f" {note.message}." for note in selection.notes[:3])
            alone = self.table.width == 1 and self.table.reread
            raise InvalidData(
                f"There is no column to predict {quoted(request.target)} from.{why} Name some in "
                "`features`" + (", or set `delimiter`." if alone else "."),
                columns=[name for name, _ in left_out[:20]],
            )
        return selection

    def _usual_kind(self, column: int, *, periods_are_dates: bool = True) -> Reads:
        if column in self.table.dates or self.request.kinds.get(column) == "date":
            return "date"
        if not (words := self.profile.words.get(column)):
            return "number"
        return usual_kind(self.counts[column], words, periods_are_dates=periods_are_dates)

    def _feature_kind(self, column: int) -> Reads:
        """Where dates are left out, quarters that recur still serve as levels."""
        if not (words := self._words(column)).count and column not in self.table.dates:
            return "category" if column in self.table.factors else "number"
        all_dates = words.dates + words.periods == words.filled and not self.counts[column]
        asked = column in self.request.asked or column == self.request.roles.get("time")
        kind = self._usual_kind(column, periods_are_dates=asked or (self.uses_dates and all_dates))
        if kind != "number" or column in self.table.factors:
            return "category" if kind == "number" else kind
        if self._notation(column) and not are_few(words):
            return "number"
        coded = are_codes(self.blocks, column, words, many=self.many_levels)
        return "category" if coded else "number"

    def _code_notes(self, kinds: dict[int, Reads]) -> list[Note]:
        """On the columns of numbers that a rare word has made categories."""
        coded = [
            self.names[column]
            for column, words in sorted(self.profile.words.items())
            if kinds.get(column) == "category"
            and column not in {*self.request.kinds, *self.table.factors}
            and self.counts[column] > _NUMBERS_TO_A_RARE_WORD * words.count
        ]
        message = (
            f"The numbers in {listed(coded)} were read as levels, as a few cells hold words; "
            "list those in `na` if they are missing numbers"
        )
        return [Note(code="numbers_as_levels", message=message)] if coded else []

    def _notation(self, column: int) -> Notation | None:
        if column in self.table.durations:
            return "days"
        return notation_for(self.names[column], self.counts[column], self._words(column))

    def _consider(self, column: int, kind: Reads, selection: Selection) -> None:
        """Take or leave a column that nobody asked for."""
        table, numbers, words = self.table, self.counts[column], self._words(column)
        if not numbers + words.count and (column in table.blank or not table.header):
            return  # a stray separator, not a column
        name, named = "" if column in self.unnamed else self.names[column], None
        if column in self.profile.smallest and (kind == "number" or not words.count):
            named = what_is_named(name, self.profile.smallest[column], self.most_levels)
        if named == "groups" and self.many_levels:
            kind = "category"
        reason = self._objection(name, kind, numbers, words)
        if not reason and kind == "date":
            reason = self._objection_to_dates(column)
        elif not reason and kind == "number" and words.quantities > numbers + words.amounts:
            reason = self._objection_to_quantities(column)
        if not (reason := reason or ("is an identifier" if named == "rows" else None)):
            selection.kinds[column] = kind
            return
        selection.left_out[column] = reason
        if reason in (_EMPTY, _MOSTLY_EMPTY, _ONE_VALUE):
            constant = reason == _ONE_VALUE and words.count == self.rows
            cells = (min(words.spellings),) if constant else ()
            selection.dormant[column] = (None,) if reason == _EMPTY else cells

    def _objection(self, name: str, kind: Reads, numbers: int, words: Words) -> str | None:
        present = numbers + (words.count if kind == "category" else words.filled)
        sparse, levels = 2 * present < self.rows, len(words.distinct)
        # A few cells, or a few remarks that never repeat, can teach nothing.
        if sparse and (
            not self.impute or present < 2 or (kind == "category" and 2 * levels > present)
        ):
            return _MOSTLY_EMPTY if present else _EMPTY
        if kind == "date":
            return None if self.uses_dates else _DATES
        if kind == "number" or not words.count:
            return None
        # Spellings of one value may yet turn out to be levels, and so may its absence.
        may_vary = len(words.spellings) > 1 and self.options.letter_case != "ignore"
        if levels == 1 and not (numbers or may_vary or (self.impute and present < self.rows)):
            return _ONE_VALUE
        if levels > self.most_levels:
            return self._too_many
        # In a handful of rows, even the levels of a true category may all differ.
        all_differ = levels == present and (not name or is_named_like_an_id(name) or levels > 5)
        seldom_repeat = levels > 20 and self.least_repeats * levels > present
        return _FREE_TEXT if all_differ or seldom_repeat else None

    def _objection_to_dates(self, column: int) -> str | None:
        """Dates that nobody asked for must not be why a table is refused."""
        words = self._words(column)
        has_numbers = self.counts[column] and column not in self.table.dates
        if has_numbers or words.filled > words.dates + words.periods:
            return "holds dates among other things"
        if self.options.date_format or len(words.date_formats) in (1, len(FORMATS)):
            return None
        plain = are_plain_dates(self.blocks, column)
        return None if plain else "holds dates that need a `date_format`"

    def _objection_to_quantities(self, column: int) -> str | None:
        """Nor must times and the like, unless they look so much like numbers as to be missed."""
        notation, mark = self._notation(column), self.reading.decimal
        if notation and are_readable(self.blocks, column, notation, mark):
            return None
        return "holds times or amounts that are not all written in one way"

    def _choose_time(self, selection: Selection) -> None:
        columns = sorted({*self.request.candidates, *self.spare})
        dates = [column for column in columns if self._usual_kind(column) == "date"]
        # Beside a column of days, one of their quarters is no rival.
        dates = [column for column in dates if not self._words(column).periods] or dates
        names = [self.names[column] for column in dates]
        if len(dates) > 1:
            raise InvalidRequest(
                f"split=time could follow any of {listed(names)}. Name one of them as `time`.",
                columns=names[:20],
                fixes=[Fix("time", name) for name in names[:3]],
            )
        if dates:
            selection.roles["time"] = dates[0]
            message = f"The folds follow {quoted(names[0])}, the table's one date column"
            selection.notes.append(Note(code="time_order", message=message))

    def _choose_readings(self, selection: Selection) -> None:
        """Find the formats of the dates and the notations of the quantities."""
        kinds: dict[int, Reads] = {
            column: "date" if role == "time" and self._usual_kind(column) == "date" else "number"
            for role, column in selection.roles.items()
            if role != "groups"
        }
        kinds |= {column: kind for column, kind in selection.kinds.items() if kind != "category"}
        for column, kind in kinds.items():
            if kind == "date":
                name, words = self.names[column], self._words(column)
                found, notes = find_format(
                    self.blocks, column, name, words, self.options.date_format
                )
                selection.dates[column] = found
                selection.notes += notes
            elif notation := self._notation(column):
                selection.notations[column] = notation
        notations = selection.notations
        selection.notes += notation_notes({self.names[c]: own for c, own in notations.items()})
        selection.blocks = with_quantities(self.table, self.blocks, notations, self.reading.decimal)


def _profile_start(columns: frozenset[int], most: int, reading: Reading, block: Block) -> Profile:
    """The profile of the first rows, in the columns that hold more than `most` different texts."""
    varied = {c for c, text in block.texts.items() if len(text.values) > most} & columns
    texts = {c: Text.of(map(block.texts[c].at, range(_ROWS_SCREENED))) for c in varied}
    start = settle(Block(block.numbers[:_ROWS_SCREENED], texts), columns, reading)
    return profile_block(start, suspects=(), dated=(), date_format=None)


def _left_out_notes(left_out: list[tuple[str, str]]) -> list[Note]:
    """A note for each column, or for each reason where there are many."""
    groups = defaultdict(list)
    for place, (name, reason) in enumerate(left_out):
        groups[reason, min(place, _NOTES_SHOWN)].append(name)
    return [
        Note(
            code="column_left_out",
            message=f"{listed(names)} {reason}, and was left out; name it in `features` to use it"
            if len(names) == 1
            else f"{listed(names)} were left out, as each {reason}",
        )
        for (reason, _), names in groups.items()
    ]
