"""Which columns become features, of which kind, and why the others are left out."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from leastwise.batches import Batches
from leastwise.errors import InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.tables.block import Block
from leastwise.tables.dates import FORMATS
from leastwise.tables.names import Finder, repeated, unused
from leastwise.tables.options import TableOptions
from leastwise.tables.profile import MAX_LEVELS, Profile, Words, merged, profile_block
from leastwise.tables.rows import Plan
from leastwise.tables.table import Table

_ID_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|index|idx|key|#|no\.|nr\.?|obs|unnamed: \d+"
    r"|row[\W_]?(?:id|names?|no|num|number)?|s(?:erial|l|r)?[\W_]*no\.?|__index_level_\d+__)"
    r"|.*[a-z](?:Id|ID)"
)
_NOTES_SHOWN = 20
_NO_WORDS = Words()


@dataclass(frozen=True)
class Request:
    """The options, with names turned into columns."""

    target: str
    roles: dict[str, int]
    candidates: list[int]
    categorical: frozenset[int]
    asked: frozenset[int]  # never left out


def resolve(table: Table, options: TableOptions, given: Mapping[str, Any]) -> Request:
    names = table.names
    finder = Finder(names)

    def columns(option: str) -> list[int]:
        return [finder.require(name, option) for name in getattr(options, option) or ()]

    roles = {r: finder.require(name, r) for r, name in given.items() if isinstance(name, str)}
    if table.y is not None:
        if options.target in finder.exact:
            raise InvalidRequest("`target` names a column of `x`, and `y` is given too. Drop one.")
        target = options.target or unused("y", set(names))
    else:
        column = _target_column(table, options, finder)
        if column in (roles.get("weights"), roles.get("groups")):
            raise InvalidRequest(
                f"{quoted(names[column])} is the target, so it cannot give the weights or groups "
                "too. Name another column as `target`."
            )
        roles["target"], target = column, names[column]
    barred = {*columns("exclude"), *roles.values()}
    categorical = frozenset(columns("categorical"))
    if roles.get("target") in categorical:
        raise InvalidRequest(f"The target {quoted(target)} must be a number, not `categorical`.")
    if options.features is None:
        candidates = [column for column in range(table.width) if column not in barred]
        asked = frozenset(candidates) if table.form == "matrix" else categorical
        return Request(target, roles, candidates, categorical, asked)
    features = columns("features")
    if twice := repeated([names[column] for column in features]):
        raise InvalidRequest(f"`features` names {listed(twice)} more than once.", columns=twice)
    for role, column in roles.items():
        if column in features:
            raise InvalidRequest(
                f"{quoted(names[column])} is the `{role}` column, so it cannot be a feature too. "
                "Take it out of `features`.",
                columns=[names[column]],
            )
    candidates = [column for column in features if column not in barred]
    return Request(target, roles, candidates, categorical, frozenset(candidates))


def _target_column(table: Table, options: TableOptions, finder: Finder) -> int:
    if options.target is not None:
        return finder.require(options.target, "target")
    if table.form == "matrix":
        raise InvalidRequest("A fit needs targets. Send `y` with one number for each row of `x`.")
    if table.form == "json":
        raise InvalidRequest(
            f"`data` needs a `target`: name the column to predict, one of {listed(table.names)}."
        )
    return table.width - table.padding - 1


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
    left_out: list[tuple[str, str]] = []
    for column, numbers in zip(
        request.candidates, profile.numbers[request.candidates].tolist(), strict=True
    ):
        words = profile.words.get(column, _NO_WORDS)
        kind = "date" if column in table.dates else _kind(numbers, words)
        kind = "category" if column in request.categorical else kind
        if column not in request.asked:
            if not numbers + words.count and (column in table.blank or not table.header):
                continue  # a stray separator, not a column
            if reason := _objection(profile, column, kind, rows, column in suspects):
                left_out.append((names[column], reason))
                continue
        features.append(column)
        if kind == "category":
            categories.add(column)
        elif kind == "date":
            dates[column] = options.date_format or _only_format(words)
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
    return "number" if numbers + words.amounts >= others else "category"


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
        return "holds dates"
    if kind == "number":
        unique = id_like and rows > 1 and profile.never_repeats(column)
        return "is an identifier" if unique else None
    levels = len(words.distinct)
    if levels == 1 and not numbers:
        return "has only one value"
    if levels > MAX_LEVELS:
        return f"has more than {MAX_LEVELS:,} different values"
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
