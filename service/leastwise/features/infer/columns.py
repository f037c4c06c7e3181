"""A table's columns as a fit finds them: the kind of each, and what speaks against its use."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from leastwise.core.batches import Batches
from leastwise.features.infer.date_formats import are_plain_dates
from leastwise.features.infer.kinds import (
    are_codes,
    are_few,
    is_named_like_a_postcode,
    is_named_like_an_id,
    is_suspect,
    notation_for,
    usual_kind,
)
from leastwise.features.infer.profile import (
    MAX_LEVELS,
    MAX_SHRUNK_LEVELS,
    Profile,
    Words,
    profile_block,
)
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import Request
from leastwise.features.terms.base import Reads
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.cells.codes import are_padded
from leastwise.tables.cells.dates import FORMATS
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.notations import are_readable
from leastwise.tables.table import Table

_NO_WORDS = Words()
_ROWS_SCREENED = 3 * MAX_LEVELS
DATES = "holds dates"
FREE_TEXT = "is free text or an identifier"
EMPTY, MOSTLY_EMPTY, ONE_VALUE = "is empty", "is mostly empty", "has only one value"
# Text with fewer rows to a level than this is free text: for dummies, and where levels shrink.
_LEAST_REPEATS = {False: 2.0, True: 1.5}


class ProfiledTable:
    """A table's settled blocks and its profile, and the rules that judge its columns by it."""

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
        self.screened_out = self._screen(request)
        if self.screened_out:
            kept = [column for column in request.candidates if column not in self.screened_out]
            request = replace(request, candidates=kept)
        self.request = request
        needed = [*request.roles.values(), *request.keys]
        table.require_readable(needed, request.candidates)
        used = frozenset([*request.candidates, *needed])
        # A column that is no feature may still put the rows in order.
        every = range(table.width if self.seeks_time else 0)
        self.spare = frozenset(every) - used - table.unreadable.keys()
        step = partial(settle, columns=used | self.spare, reading=self.reading)
        self.blocks = table.derive(table.blocks, step)
        self.unnamed = table.blank if table.header else frozenset()
        suspects = {column for column, name in enumerate(table.header or ()) if is_suspect(name)}
        self.codes = self._code_columns(suspects)
        self.profile = self._profile(suspects, all_dates=self.uses_dates or purpose.in_time)
        self.counts: list[int] = self.profile.numbers.tolist()
        # Any other column is full of numbers under an ordinary name, and needs no judging.
        self.doubtful = {column for column, count in enumerate(self.counts) if count < self.rows}
        self.doubtful.update(self.profile.smallest, request.kinds, table.dates, table.factors)

    @property
    def too_many(self) -> str:
        return f"has more than {self.most_levels:,} different values"

    def _screen(self, request: Request) -> dict[int, str]:
        """Find the text whose first batch already differs too much, as the rest is slow to read."""
        table, optional = self.table, frozenset(request.candidates) - request.asked
        if not optional or table.sizes[0] < 2 * _ROWS_SCREENED:
            return {}
        most = min(self.most_levels, int(self.rows / self.least_repeats))
        first = Batches(table.blocks.loaders[:1], table.blocks.runner)
        profile = next(first.map(partial(_profile_start, optional, most, self.reading)))
        left_out = {}
        for column, words in profile.words.items():
            kind = usual_kind(int(profile.numbers[column]), words)
            if len(words.distinct) <= MAX_LEVELS or kind == "number":
                continue
            if kind == "category":
                left_out[column] = self.too_many if most == self.most_levels else FREE_TEXT
            elif not self.uses_dates:
                left_out[column] = DATES
        return left_out

    def _code_columns(self, suspects: set[int]) -> set[int]:
        """Find the columns whose numbers may be codes, by their names or their leading zeros."""
        table = self.table
        found = {column for column in suspects if is_named_like_a_postcode(self.names[column])}
        if not table.streamed:  # where cells came as text, as in JSON and workbooks
            texts = next(iter(self.blocks)).unsettled
            found |= {c for c, text in texts.items() if are_padded(text.values[:_ROWS_SCREENED])}
        return (found | table.codes) & set(self.request.candidates) - self.request.kinds.keys()

    def _profile(self, suspects: set[int], *, all_dates: bool) -> Profile:
        request, date_format = self.request, self.options.date_format
        optional = set(request.candidates) - request.asked
        suspects = (suspects | self.unnamed) & optional | self.codes
        dated = {c for c in request.asked if request.kinds.get(c, "date") == "date"}
        dated |= {request.roles.get("time", -1), *(optional | self.spare if all_dates else ())}
        look = partial(profile_block, suspects=suspects, dated=dated, date_format=date_format)
        return reduce(Profile.merge, self.blocks.map(look))

    def code_levels(self, column: int) -> int:
        """Count the different codes in a column of whole numbers that are codes; 0 for others."""
        if column not in self.codes or self.words(column).filled:
            return 0
        values = self.profile.smallest[column]
        values = np.unique(values[~np.isnan(values)])
        return len(values) if (values % 1 == 0).all() and (values >= 0).all() else 0

    def words(self, column: int) -> Words:
        return self.profile.words.get(column, _NO_WORDS)

    def usual_kind(self, column: int, *, periods_are_dates: bool = True) -> Reads:
        if column in self.table.dates or self.request.kinds.get(column) == "date":
            return "date"
        if not (words := self.profile.words.get(column)):
            return "number"
        return usual_kind(self.counts[column], words, periods_are_dates=periods_are_dates)

    def feature_kind(self, column: int) -> Reads:
        """Tell a feature's kind. Where dates are left out, quarters that recur are levels."""
        if self.code_levels(column) > 1:
            return "category"
        if not (words := self.words(column)).count and column not in self.table.dates:
            return "category" if column in self.table.factors else "number"
        all_dates = words.dates + words.periods == words.filled and not self.counts[column]
        asked = column in self.request.asked or column == self.request.roles.get("time")
        kind = self.usual_kind(column, periods_are_dates=asked or (self.uses_dates and all_dates))
        if kind != "number" or column in self.table.factors:
            return "category" if kind == "number" else kind
        if self.notation(column) and not are_few(words):
            return "number"
        coded = are_codes(self.blocks, column, words, many=self.many_levels)
        return "category" if coded else "number"

    def notation(self, column: int) -> Notation | None:
        if column in self.table.durations:
            return "days"
        return notation_for(self.names[column], self.counts[column], self.words(column))

    def objection(self, column: int, name: str, kind: Reads) -> str | None:
        """Give any reason to leave out a column that nobody asked for. `name` may be empty."""
        numbers, words = self.counts[column], self.words(column)
        if reason := self._objection_to_cells(name, kind, numbers, words):
            return reason
        if (levels := self.code_levels(column)) > self.most_levels:
            return self.too_many
        if levels > 5 and (
            levels == numbers or (levels > 20 and self.least_repeats * levels > numbers)
        ):
            return "holds codes that seldom repeat"
        if kind == "date":
            return self._objection_to_dates(column)
        if kind == "number" and words.quantities > numbers + words.amounts:
            return self._objection_to_quantities(column)
        return None

    def _objection_to_cells(self, name: str, kind: Reads, numbers: int, words: Words) -> str | None:
        present = numbers + (words.count if kind == "category" else words.filled)
        sparse, levels = 2 * present < self.rows, len(words.distinct)
        # A few cells, or a few remarks that never repeat, can teach nothing.
        if sparse and (
            not self.impute or present < 2 or (kind == "category" and 2 * levels > present)
        ):
            return MOSTLY_EMPTY if present else EMPTY
        if kind == "date":
            return None if self.uses_dates else DATES
        if kind == "number" or not words.count:
            return None
        # Spellings of one value may yet turn out to be levels, and so may its absence.
        may_vary = len(words.spellings) > 1 and self.options.letter_case != "ignore"
        if levels == 1 and not (numbers or may_vary or (self.impute and present < self.rows)):
            return ONE_VALUE
        if levels > self.most_levels:
            return self.too_many
        # In a handful of rows, even the levels of a true category may all differ.
        all_differ = levels == present and (not name or is_named_like_an_id(name) or levels > 5)
        seldom_repeat = levels > 20 and self.least_repeats * levels > present
        return FREE_TEXT if all_differ or seldom_repeat else None

    def _objection_to_dates(self, column: int) -> str | None:
        """Leave out dates that cannot be read, so that the table is not refused for them."""
        words = self.words(column)
        has_numbers = self.counts[column] and column not in self.table.dates
        if has_numbers or words.filled > words.dates + words.periods:
            return "holds dates among other things"
        if self.options.date_format or len(words.date_formats) in (1, len(FORMATS)):
            return None
        plain = are_plain_dates(self.blocks, column)
        return None if plain else "holds dates that need a `date_format`"

    def _objection_to_quantities(self, column: int) -> str | None:
        """Leave out times and amounts that cannot be read, for the same reason."""
        notation, mark = self.notation(column), self.reading.decimal
        words = self.words(column)
        alike = len(words.forms - {"hh:mm:ss"}) == 1 and "a:b" not in words.forms
        plain = alike and words.quantities == words.filled and not self.counts[column]
        if notation and (plain or are_readable(self.blocks, column, notation, mark)):
            return None
        return "holds times or amounts that are not all written in one way"


def _profile_start(columns: frozenset[int], most: int, reading: Reading, block: Block) -> Profile:
    """Profile the first rows, in the columns that hold more than `most` different texts."""
    varied = {c for c, text in block.texts.items() if len(text.values) > most} & columns
    texts = {c: Text.of(map(block.texts[c].at, range(_ROWS_SCREENED))) for c in varied}
    start = settle(Block(block.numbers[:_ROWS_SCREENED], texts), columns, reading)
    return profile_block(start, suspects=(), dated=(), date_format=None)
