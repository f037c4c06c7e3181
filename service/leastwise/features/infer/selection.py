"""Which columns become features, of which kind, and why the others are left out."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.features.infer.identifiers import is_named_like_an_id, is_suspect, what_is_named
from leastwise.features.infer.kinds import are_codes, are_plain_dates, only_format, usual_kind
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
from leastwise.tables.table import Table

_NOTES_SHOWN = 20
_NO_WORDS = Words()
_ROWS_SCREENED = 3 * MAX_LEVELS
_DATES = "holds dates"
_FREE_TEXT = "is free text or an identifier"
# Text with fewer rows to a level than this is free text: for dummies, and where levels shrink.
_LEAST_REPEATS = {False: 2.0, True: 1.5}


@dataclass
class Selection:
    blocks: Batches[Block]  # settled
    reading: Reading
    kinds: dict[int, Reads] = field(default_factory=dict)  # the features, in order
    dates: dict[int, str | None] = field(default_factory=dict)  # formats, of a `time` role too
    roles: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # column: why


def select(table: Table, request: Request, options: TableOptions, purpose: Purpose) -> Selection:
    reading = Reading(options.decimal or table.decimal, options.na or (), options.not_na or ())
    rules = _Rules(table, options, purpose)
    request = rules.screen(request, reading)
    used = frozenset([*request.candidates, *request.roles.values(), *request.key_columns])
    table.require_readable([*request.roles.values(), *request.key_columns], request.candidates)
    others = frozenset[int]()
    if purpose.in_time and "time" not in request.roles:
        others = frozenset(range(table.width)) - used - table.unreadable.keys()
    blocks = table.derive(table.blocks, partial(settle, columns=used | others, reading=reading))
    return rules.choose(blocks, reading, request, others)


class _Rules:
    def __init__(self, table: Table, options: TableOptions, purpose: Purpose) -> None:
        self.table, self.options, self.purpose = table, options, purpose
        self.rows = sum(table.sizes)
        self.impute = purpose.missing(options) == "impute"
        self.uses_dates = purpose.uses_dates(options)
        self.many_levels = purpose.takes_many_levels(options)
        self.most_levels = MAX_SHRUNK_LEVELS if self.many_levels else MAX_LEVELS
        self.least_repeats = _LEAST_REPEATS[self.many_levels]
        self.too_many = f"has more than {self.most_levels:,} different values"

    def screen(self, request: Request, reading: Reading) -> Request:
        """Leave out text whose first batch already differs too much, as the rest is slow."""
        table, optional = self.table, frozenset(request.candidates) - request.asked
        if not optional or table.sizes[0] < 2 * _ROWS_SCREENED:
            return request
        most = min(self.most_levels, int(self.rows / self.least_repeats))
        first = Batches(table.blocks.loaders[:1], table.blocks.runner)
        profile = next(first.map(partial(_profile_start, optional, most, reading)))
        left_out = {}
        for column, words in profile.words.items():
            kind = usual_kind(int(profile.numbers[column]), words)
            if len(words.distinct) <= MAX_LEVELS or kind == "number":
                continue
            if kind == "category":
                left_out[column] = self.too_many if most == self.most_levels else _FREE_TEXT
            elif not self.uses_dates:
                left_out[column] = _DATES
        candidates = [column for column in request.candidates if column not in left_out]
        return replace(request, candidates=candidates, left_out=left_out)

    def choose(
        self, blocks: Batches[Block], reading: Reading, request: Request, others: frozenset[int]
    ) -> Selection:
        """Decide what each candidate is. One of the `others` may order the rows."""
        table, names, date_format = self.table, self.table.names, self.options.date_format
        optional = [column for column in request.candidates if column not in request.asked]
        blank = table.blank if table.header else ()
        suspects = {c for c in optional if c in blank or is_suspect(names[c])}
        dated = {c for c in request.asked if request.kinds.get(c, "date") == "date"}
        dated.add(request.roles.get("time", -1))
        if self.uses_dates or self.purpose.in_time:
            dated |= {*optional, *others}
        look = partial(profile_block, suspects=suspects, dated=dated, date_format=date_format)
        profile = merged(blocks.map(look))
        counts = profile.numbers.tolist()

        def kind_of(column: int) -> Reads:
            words = profile.words.get(column)
            if request.kinds.get(column) == "date":
                return "date"
            return (
                "date" if column in table.dates else usual_kind(counts[column], words or _NO_WORDS)
            )

        selection, reasons = (
            Selection(blocks, reading, roles=dict(request.roles)),
            dict(request.left_out),
        )
        for column in request.candidates:
            words, kind = profile.words.get(column, _NO_WORDS), kind_of(column)
            coded = column in table.factors or (
                kind == "number"
                and words.count
                and are_codes(blocks, column, words, many=self.many_levels)
            )
            kind = request.kinds.get(column, "category" if kind == "number" and coded else kind)
            if column not in request.asked:
                if not counts[column] + words.count and (column in table.blank or not table.header):
                    continue  # a stray separator, not a column
                name, named = "" if column in blank else names[column], None
                if column in suspects and (kind == "number" or not words.count):
                    named = what_is_named(name, profile.smallest[column], self.most_levels)
                if named == "groups" and self.many_levels:
                    kind = "category"
                reason = self._objection(name, kind, counts[column], words)
                if not reason and kind == "date":
                    reason = self._unclear_dates(blocks, column, counts[column], words)
                if reason := reason or ("is an identifier" if named == "rows" else None):
                    reasons[column] = reason
                    continue
            selection.kinds[column] = kind
        if self.purpose.in_time and "time" not in request.roles:
            found = [c for c in sorted({*request.candidates, *others}) if kind_of(c) == "date"]
            self._order_by(found, selection)
        dates = [column for column, kind in selection.kinds.items() if kind == "date"]
        if (time := selection.roles.get("time")) is not None and kind_of(time) == "date":
            dates.append(time)
        for column in dates:
            words = profile.words.get(column, _NO_WORDS)
            selection.dates[column] = date_format or only_format(words)
        left_out = [(names[column], reasons[column]) for column in sorted(reasons)]
        selection.left_out = reasons
        selection.notes[:0] = _notes(left_out)
        if not selection.kinds and request.target:  # a preview has none
            why = "".join(f" {note.message}." for note in selection.notes[:3])
            alone = table.width == 1 and table.reread
            raise InvalidData(
                f"There is no column to predict {quoted(request.target)} from.{why} Name some in "
                "`features`" + (", or set `delimiter`." if alone else "."),
                columns=[name for name, _ in left_out[:20]],
            )
        return selection

    def _order_by(self, dates: list[int], selection: Selection) -> None:
        names = [self.table.names[column] for column in dates]
        if len(dates) > 1:
            raise InvalidRequest(
                f"split=time could follow any of {listed(names)}. Name one of them as `time`.",
                columns=names[:20],
            )
        if dates:
            selection.roles["time"] = dates[0]
            message = f"The folds follow {quoted(names[0])}, the table's one date column"
            selection.notes.append(Note(code="time_order", message=message))

    def _objection(self, name: str, kind: Reads, numbers: int, words: Words) -> str | None:
        present = numbers + words.count - (0 if kind == "category" else words.placeholders)
        sparse, levels = 2 * present < self.rows, len(words.distinct)
        # A few cells, or a few remarks that never repeat, can teach nothing.
        if sparse and (
            not self.impute or present < 2 or (kind == "category" and 2 * levels > present)
        ):
            return "is mostly empty" if present else "is empty"
        if kind == "date":
            return None if self.uses_dates else _DATES
        if kind == "number" or not words.count:
            return None
        # Spellings of one value may yet turn out to be levels, and so may its absence.
        may_vary = len(words.spellings) > 1 and self.options.letter_case != "ignore"
        if levels == 1 and not (numbers or may_vary or (self.impute and present < self.rows)):
            return "has only one value"
        if levels > self.most_levels:
            return self.too_many
        # In a handful of rows, even the levels of a true category may all differ.
        all_differ = levels == present and (not name or is_named_like_an_id(name) or levels > 5)
        return (
            _FREE_TEXT
            if all_differ or (levels > 20 and self.least_repeats * levels > present)
            else None
        )

    def _unclear_dates(
        self, blocks: Batches[Block], column: int, numbers: int, words: Words
    ) -> str | None:
        """Dates that nobody asked for must not be why a table is refused."""
        if words.count > words.dates + words.placeholders or (
            numbers and column not in self.table.dates
        ):
            return "holds dates among other things"
        if self.options.date_format or len(words.date_formats) in (1, len(FORMATS)):
            return None
        plain = all(blocks.map(partial(are_plain_dates, column=column)))
        return None if plain else "holds dates that need a `date_format`"


def _profile_start(columns: frozenset[int], most: int, reading: Reading, block: Block) -> Profile:
    """Of the first rows of the columns that hold more than `most` different texts."""
    varied = {c for c, text in block.texts.items() if len(text.values) > most} & columns
    texts = {c: Text.of(map(block.texts[c].at, range(_ROWS_SCREENED))) for c in varied}
    start = settle(Block(block.numbers[:_ROWS_SCREENED], texts), columns, reading)
    return profile_block(start, suspects=(), dated=(), date_format=None)


def _notes(left_out: list[tuple[str, str]]) -> list[Note]:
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
