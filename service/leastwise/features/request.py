"""The table options, with the names in them turned into columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from leastwise.core.errors import Fix, InvalidRequest, Note, listed, quoted
from leastwise.features.options import TableOptions
from leastwise.features.terms.base import Reads, Term, inputs_of
from leastwise.features.terms.key import Key
from leastwise.tables.names import Finder, repeated, unused
from leastwise.tables.table import Table

_KIND_OPTIONS: dict[str, Reads] = {"numeric": "number", "categorical": "category", "dates": "date"}


@dataclass(frozen=True)
class Request:
    """What the caller asked of each column, by its position in the table."""

    candidates: list[int]  # the columns that may become features
    target: str = ""
    roles: dict[str, int] = field(default_factory=dict)
    kinds: dict[int, Reads] = field(default_factory=dict)  # where the caller said how one is read
    asked: frozenset[int] = frozenset()  # never left out
    keys: Mapping[int, Key] = field(default_factory=dict)  # which have yet to learn their levels
    clusters: Sequence[str] = ()  # the names of the keys that give clusters
    notes: Sequence[Note] = ()


def resolve(table: Table, options: TableOptions, given: Mapping[str, Any]) -> Request:
    """Find the columns that the options and the `given` roles name, and refuse contradictions."""
    finder = Finder(table.names)
    named = {**given, "exposure": options.exposure}
    roles = {r: finder.require(name, r) for r, name in named.items() if isinstance(name, str)}
    if table.y is None:
        roles["target"] = _target_column(table, options, finder, roles)
        target = finder.names[roles["target"]]
    elif options.target in finder.exact:
        raise InvalidRequest(
            "`target` names a column of `x`, and `y` is given too. Drop one.",
            fixes=[Fix("target")],
        )
    else:
        target = options.target or unused("y", set(finder.names))
    serving = {role: column for role, column in roles.items() if role != "time"}
    barred = {*table.with_namesakes(_columns(finder, options, "exclude")), *serving.values()}
    kinds = _stated_kinds(finder, options, roles.get("target"))
    keys = _find_keys(finder, options, roles.get("target"))
    if options.features is None:
        barred |= {*table.constant, *keys}
        candidates = [column for column in range(table.width) if column not in barred]
        asked = frozenset(candidates if table.form == "matrix" else kinds)
        asked |= {roles["time"]} if "time" in roles else set()
    else:
        candidates = [c for c in _features(finder, options, serving) if c not in barred]
        asked = frozenset(candidates)
    notes = _role_notes(table, options, roles)
    clusters = [finder.names[column] for column in _columns(finder, options, "cluster")]
    return Request(candidates, target, roles, kinds, asked, keys, clusters, notes)


def _columns(finder: Finder, options: TableOptions, option: str) -> list[int]:
    return [finder.require(name, option) for name in getattr(options, option, None) or ()]


def _without(finder: Finder, options: TableOptions, option: str, column: int) -> Fix:
    """Make the fix that takes one column out of an option's list."""
    others = [finder.names[at] for at in _columns(finder, options, option) if at != column]
    return Fix(option, others or None)


def _require_once(finder: Finder, option: str, columns: list[int]) -> None:
    names = [finder.names[column] for column in columns]
    if twice := repeated(names):
        raise InvalidRequest(
            f"`{option}` names {listed(twice)} more than once.",
            columns=twice,
            fixes=[Fix(option, list(dict.fromkeys(names)))],
        )


def _features(finder: Finder, options: TableOptions, roles: Mapping[str, int]) -> list[int]:
    _require_once(finder, "features", features := _columns(finder, options, "features"))
    for role, column in roles.items():
        if column in features:
            raise InvalidRequest(
                f"{quoted(name := finder.names[column])} is the `{role}` column, so it cannot be "
                "a feature too. Take it out of `features`.",
                columns=[name],
                fixes=[_without(finder, options, "features", column)],
            )
    return features


def _stated_kinds(finder: Finder, options: TableOptions, target: int | None) -> dict[int, Reads]:
    kinds: dict[int, Reads] = {}
    for option, kind in _KIND_OPTIONS.items():
        for column in _columns(finder, options, option):
            name = finder.names[column]
            if column == target and kind != "number":
                raise InvalidRequest(
                    f"The target {quoted(name)} must be a number, not `{option}`.",
                    fixes=[_without(finder, options, option, column)],
                )
            if kinds.setdefault(column, kind) != kind:
                raise InvalidRequest(
                    f"{quoted(name)} cannot be both a {kinds[column]} and a {kind}. "
                    f"Take it out of `{option}`.",
                    columns=[name],
                    fixes=[_without(finder, options, option, column)],
                )
    return kinds


def _role_notes(table: Table, options: TableOptions, roles: Mapping[str, int]) -> list[Note]:
    """Note the columns that were given a role which the caller may not expect."""
    notes = []
    if options.target is None and table.y is None:
        name = quoted(table.names[roles["target"]])
        message = f"The target is {name}, the last column; `target` names another"
        notes.append(Note(code="default_target", message=message))
    if "groups" in roles:
        name = quoted(table.names[roles["groups"]])
        message = f"{name} gives the groups, and was left out of the features"
        notes.append(Note(code="column_left_out", message=message))
    return notes


def _target_column(
    table: Table, options: TableOptions, finder: Finder, roles: Mapping[str, int]
) -> int:
    name = options.target
    column = _last_column(table) if name is None else finder.require(name, "target")
    if column in (roles.get("weights"), roles.get("groups"), roles.get("exposure")):
        raise InvalidRequest(
            f"{quoted(table.names[column])} is the target, so it cannot give the weights, groups "
            "or exposure too. Name another column as `target`."
        )
    return column


def _last_column(table: Table) -> int:
    if table.form == "matrix":
        raise InvalidRequest("A fit needs targets. Send `y` with one number for each row of `x`.")
    if table.form == "json":
        raise InvalidRequest(
            f"`data` needs a `target`: name the column to predict, one of {listed(table.names)}."
        )
    return table.width - table.padding - 1


def _find_keys(finder: Finder, options: TableOptions, target: int | None) -> dict[int, Key]:
    """Make one key for each column. One that is absorbed and gives the clusters too is absorbed."""
    keys: dict[int, Key] = {}
    for role, names in options.key_names.items():
        columns = [finder.require(name, role) for name in names]
        _require_once(finder, role, columns)
        if target is not None and target in columns:
            name = finder.names[target]
            raise InvalidRequest(
                f"{quoted(name)} is the target, so it cannot be in `{role}` too. Name another "
                "column as `target`.",
                columns=[name],
            )
        for column in columns:
            keys.setdefault(column, Key(finder.names[column], role=role, cased=options.cased))
    return keys


def key_notes(keys: Sequence[Key], terms: Sequence[Term]) -> list[Note]:
    """Note the cluster columns that are not features, and refuse a `by` column that is one."""
    features = set(inputs_of(terms) if keys else ())
    shared = [key.column for key in keys if key.role == "by" and key.column in features]
    if shared:
        raise InvalidRequest(
            f"{listed(shared)} is the `by` column, so it never varies within a member. Take it "
            "out of the features.",
            columns=shared,
        )
    idle = [key.column for key in keys if key.role == "cluster" and key.column not in features]
    if not idle:
        return []
    message = (
        f"The clusters come from {listed(idle)}, left out of the features; `features` or `formula` "
        "can name a column for both"
    )
    return [Note(code="column_left_out", message=message)]
