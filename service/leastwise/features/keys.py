"""Finding the columns of `absorb`, `cluster` and `by` in a table."""

from collections.abc import Mapping, Sequence

from leastwise.core.errors import InvalidRequest, Note, listed, quoted
from leastwise.features.options import KeyRole, TableOptions
from leastwise.features.terms.key import Key
from leastwise.tables.names import Finder, repeated

KeyColumns = Mapping[KeyRole, Sequence[int]]


def find_keys(finder: Finder, options: TableOptions, roles: Mapping[str, int]) -> KeyColumns:
    found = {
        role: [finder.require(name, role) for name in names]
        for role, names in options.key_names.items()
    }
    for role, columns in found.items():
        names = [finder.names[column] for column in columns]
        if twice := repeated(names):
            raise InvalidRequest(f"`{role}` names {listed(twice)} more than once.", columns=twice)
        if roles.get("target") in columns:
            name = finder.names[roles["target"]]
            raise InvalidRequest(
                f"{quoted(name)} is the target, so it cannot be in `{role}` too. Name another "
                "column as `target`.",
                columns=[name],
            )
    return found


def unlearned_keys(keys: KeyColumns, names: Sequence[str], options: TableOptions) -> list[Key]:
    """One for each column. Where one is absorbed and gives the clusters too, it is absorbed."""
    roles: dict[int, KeyRole] = {}
    for role in sorted(keys, key=lambda role: role == "cluster"):
        roles |= {column: role for column in keys[role] if column not in roles}
    cased = options.letter_case == "keep"
    return [Key(names[column], role=role, cased=cased) for column, role in roles.items()]


def key_notes(keys: Sequence[Key], features: Sequence[str]) -> list[Note]:
    """A row's member cannot depend on a column that is also among that member's features."""
    shared = [key.column for key in keys if key.role == "by" and key.column in features]
    if shared:
        raise InvalidRequest(
            f"{listed(shared)} is the `by` column, so it never varies within a member. Take it "
            "out of the features.",
            columns=shared,
        )
    idle = [key.column for key in keys if key.role == "cluster" and key.column not in features]
    message = (
        f"The clusters come from {listed(idle)}, left out of the features; `features` or `formula` "
        "can name a column for both"
    )
    return [Note(code="column_left_out", message=message)] if idle else []
