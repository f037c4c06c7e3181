"""Which columns become features, of which kind, and why the others are left out."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial

from leastwise.batches import Batches
from leastwise.errors import InvalidData, Note, listed, quoted
from leastwise.features.options import TableOptions
from leastwise.features.profile import MAX_LEVELS, Profile, Words, merged, profile_block
from leastwise.features.request import Request
from leastwise.features.rows import Plan
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.cells.dates import FORMATS
from leastwise.tables.table import Table

_ID_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|index|idx|key|#|no\.|nr\.?|obs|unnamed: \d+"
    r"|row[\W_]?(?:id|names?|no|num|number)?|s(?:erial|l|r)?[\W_]*no\.?|__index_level_\d+__)"
    r"|.*[a-z](?:Id|ID)"
)
_NOTES_SHOWN = 20
_NO_WORDS = Words()
_ROWS_SCREENED = 3 * MAX_LEVELS
_DATES = "holds dates"
_TOO_MANY = f"has more than {MAX_LEVELS:,} different values"


def screen(table: Table, request: Request, reading: Reading) -> Request:
    """Leave out text whose first rows already differ too much, as the rest is slow to look at."""
    optional = frozenset(request.candidates) - request.asked
    if not optional or table.sizes[0] < 2 * _ROWS_SCREENED:
        return request
    first = Batches(table.blocks.loaders[:1], table.blocks.runner)
    profile = next(first.map(partial(_profile_start, columns=optional, reading=reading)))
    left_out = {}
    for column, words in profile.words.items():
        kind = _kind(int(profile.numbers[column]), words)
        if len(words.distinct) > MAX_LEVELS and kind != "number":
            left_out[column] = _DATES if kind == "date" else _TOO_MANY
    candidates = [column for column in request.candidates if column not in left_out]
    return replace(request, candidates=candidates, left_out=left_out)


def _profile_start(block: Block, *, columns: frozenset[int], reading: Reading) -> Profile:
    varied = {c for c, text in block.texts.items() if len(text.values) > MAX_LEVELS} & columns
    texts = {c: Text.of(map(block.texts[c].at, range(_ROWS_SCREENED))) for c in varied}
    start = settle(Block(block.numbers[:_ROWS_SCREENED], texts), columns, reading)
    return profile_block(start, suspects=(), asked=(), date_format=None)


def choose(
    table: Table, blocks: Batches[Block], request: Request, options: TableOptions
) -> tuple[Plan, list[Note]]:
    """Look at the settled `blocks`, and decide what each candidate is."""
    names, rows = table.names, sum(table.sizes)
    optional = (column for column in request.candidates if column not in request.asked)
    blank = table.blank if table.header else ()
    suspects = {c for c in optional if c in blank or _ID_LIKE.fullmatch(names[c][:100])}
    profile = merged(
        blocks.map(
            partial(
                profile_block,
                suspects=suspects,
                asked=request.asked - request.categorical,
                date_format=options.date_format,
            )
        )
    )
    features, categories, dates = [], set(), {}
    reasons = dict(request.left_out)
    for column, numbers in zip(
        request.candidates, profile.numbers[request.candidates].tolist(), strict=True
    ):
        words = profile.words.get(column, _NO_WORDS)
        kind = "date" if column in table.dates else _kind(numbers, words)
        if column in request.categorical or (kind == "number" and column in table.factors):
            kind = "category"
        if column not in request.asked:
            if not numbers + words.count and (column in table.blank or not table.header):
                continue  # a stray separator, not a column
            if reason := _objection(profile, column, kind, rows, column in suspects):
                reasons[column] = reason
                continue
        features.append(column)
        if kind == "category":
            categories.add(column)
        elif kind == "date":
            dates[column] = options.date_format or _only_format(words)
    left_out = [(names[column], reasons[column]) for column in sorted(reasons)]
    notes = _notes(left_out)
    if not features:
        why = "".join(f" {note.message}." for note in notes[:3])
        raise InvalidData(
            f"There is no column to predict {quoted(request.target)} from.{why} Name some in "
            "`features`" + (", or set `delimiter`." if table.width == 1 and table.reread else "."),
            columns=[name for name, _ in left_out[:20]],
        )
    refuse = options.missing == "error"
    plan = Plan(names, features, frozenset(categories), dates, table.dates, request.roles, refuse)
    return plan, notes


def _kind(numbers: int, words: Words) -> str:
    """What most cells are. A few bad cells are then errors, and do not make a category."""
    others = words.count - words.placeholders - words.amounts - words.dates
    if words.dates > numbers + words.amounts and words.dates >= others:
        return "date"
    levels = len(words.distinct)
    if not numbers and words.measures == words.amounts and 0 < levels <= min(12, words.count / 2):
        return "category"
    # Many numbers beside a few words, such as "below limit", are still a column of numbers.
    many = numbers > max(20, levels, words.count / 10)
    return "number" if many or numbers + words.amounts >= others else "category"


def _only_format(words: Words) -> str | None:
    """The one format that fits every cell. With none or several, each cell must be plain alone."""
    fitting = [form for form in FORMATS if form in words.date_formats]
    return fitting[0] if len(fitting) == 1 else None


def _objection(profile: Profile, column: int, kind: str, rows: int, id_like: bool) -> str | None:
    words, numbers = profile.words.get(column, _NO_WORDS), int(profile.numbers[column])
    present = numbers + words.count - (0 if kind == "category" else words.placeholders)
    if 2 * present < rows:
        return "is mostly empty" if present else "is empty"
    if kind == "date":
        return _DATES
    if kind == "number" or not words.count:
        unique = id_like and rows > 1 and profile.never_repeats(column)
        return "is an identifier" if unique else None
    levels = len(words.distinct)
    if levels == 1 and not numbers:
        return "has only one value"
    if levels > MAX_LEVELS:
        return _TOO_MANY
    # In a handful of rows, even the levels of a true category may all differ.
    all_differ = levels == words.count and (id_like or levels > 5)
    if all_differ or (levels > 20 and 2 * levels > words.count):
        return "is free text or an identifier"
    return None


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
