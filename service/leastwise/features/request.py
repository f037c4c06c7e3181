"""The table options, with the names in them turned into columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from leastwise.core.errors import InvalidRequest, Note, listed, quoted
from leastwise.features.keys import KeyColumns, find_keys
from leastwise.features.options import TableOptions
from leastwise.features.terms.base import Reads
from leastwise.tables.names import Finder, repeated, unused
from leastwise.tables.table import Table

_KIND_OPTIONS: dict[str, Reads] = {"numeric": "number", "categorical": "category", "dates": "date"}


@dataclass(frozen=True)
class Request:
    target: str
    roles: dict[str, int]
    candidates: list[int]
    kinds: dict[int, Reads]  # where the caller said how a column is read
    asked: frozenset[int]  # never left out
    left_out: dict[int, str] = field(default_factory=dict)  # column: why
    default_target: bool = False
    keys: KeyColumns = field(default_factory=dict)

    @property
    def key_columns(self) -> set[int]:
        return {column for columns in self.keys.values() for column in columns}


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
    by_default = options.target is None and table.y is None
    serving = {role: column for role, column in roles.items() if role != "time"}
    barred = {*table.with_namesakes(columns("exclude")), *serving.values()}
    kinds: dict[int, Reads] = {}
    for option, kind in _KIND_OPTIONS.items():
        for column in columns(option):
            if column == roles.get("target") and kind != "number":
                raise InvalidRequest(
                    f"The target {quoted(target)} must be a number, not `{option}`."
                )
            if kinds.setdefault(column, kind) != kind:
                raise InvalidRequest(
                    f"{quoted(names[column])} cannot be both a {kinds[column]} and a {kind}. "
                    f"Take it out of `{option}`.",
                    columns=[names[column]],
                )
    keys = find_keys(finder, options, roles)
    if options.features is None:
        barred |= {*table.constant, *(column for own in keys.values() for column in own)}
        candidates = [column for column in range(table.width) if column not in barred]
        asked = frozenset(candidates if table.form == "matrix" else kinds)
        asked |= {roles["time"]} if "time" in roles else set()
        return Request(target, roles, candidates, kinds, asked, {}, by_default, keys)
    features = columns("features")
    if twice := repeated([names[column] for column in features]):
        raise InvalidRequest(f"`features` names {listed(twice)} more than once.", columns=twice)
    for role, column in serving.items():
        if column in features:
            raise InvalidRequest(
                f"{quoted(names[column])} is the `{role}` column, so it cannot be a feature too. "
                "Take it out of `features`.",
                columns=[names[column]],
            )
    candidates = [column for column in features if column not in barred]
    asked = frozenset(candidates)
    return Request(target, roles, candidates, kinds, asked, {}, by_default, keys)


def role_notes(table: Table, request: Request) -> list[Note]:
    """Of columns that were given a part which the caller may not expect."""
    notes = []
    if request.default_target:
        message = f"The target is {quoted(request.target)}, the last column; `target` names another"
        notes.append(Note(code="default_target", message=message))
    if "groups" in request.roles:
        name = quoted(table.names[request.roles["groups"]])
        message = f"{name} gives the groups, and was left out of the features"
        notes.append(Note(code="column_left_out", message=message))
    return notes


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
