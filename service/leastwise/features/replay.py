"""Turning new rows into the columns that a model was fitted on."""

from functools import partial
from typing import Literal

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidRequest, Note
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Batch, Encoded, Scrutiny, encode
from leastwise.features.infer.totals import check_totals
from leastwise.features.matching import as_trained, match_columns
from leastwise.features.options import Roles, RowOptions
from leastwise.features.plan import Plan
from leastwise.features.reading import Source, role_values
from leastwise.tables.block import Reading, settle
from leastwise.tables.table import Table


def replay(
    blueprint: Blueprint,
    table: Table,
    options: RowOptions,
    roles: Roles,
    *,
    target: bool,
    unseen: Literal["error", "null"],
    strict: bool = False,
) -> Encoded:
    """`unseen` says what an unseen level gets where it is not imputed."""
    if (
        table.x is not None
        and table.header in (None, blueprint.features)
        and (table.y is not None or not target)
        and table.sizes[0]
        and not (options.na or roles.given())
        and blueprint.takes_as_is(table.x)
    ):
        held = Batches.held([Batch(table.x, table.y if target else None)])
        return Encoded(held, table.sizes, table.sizes, 0, [], False)
    source, notes = match(blueprint, table, options, roles, target=target)
    scrutiny = Scrutiny(blueprint.bounds, unseen == "error", strict)
    values, sizes = source.read(len(blueprint.terms))
    encoded = encode(source.table, values, sizes, blueprint.view, target=target, scrutiny=scrutiny)
    encoded.notes[:0] = notes
    return encoded


def match(
    blueprint: Blueprint, table: Table, options: RowOptions, roles: Roles, *, target: bool
) -> tuple[Source, list[Note]]:
    """Find the model's columns in the table."""
    missing = options.missing or ("impute" if blueprint.impute else "drop")
    if missing == "impute" and not blueprint.can_impute:
        raise InvalidRequest("This model is from a version that did not impute. Fit it again.")
    if blueprint.not_na:
        not_na = [*blueprint.not_na, *(options.not_na or ())]
        options = options.model_copy(update={"not_na": not_na})
        # Text is read before the model is known, and such cells are then taken for missing.
        table = table.reread(options) if table.reread else table
    table, decimal = as_trained(table, options, blueprint, with_target=target)
    table.require_rows()
    given = roles.given() | ({"target": blueprint.target} if target else {})
    features, role_columns, notes = match_columns(table, blueprint, given)
    places = dict(zip(blueprint.features, features, strict=True))
    plan = Plan(
        table.names,
        {name: places[name] for name in blueprint.view.numeric},
        {name: places[name] for name in blueprint.categories},
        role_columns,
        dates={places[name]: options.date_format or own for name, own in blueprint.dates.items()},
        days=frozenset(places[name] for name in blueprint.dates)
        if table.form == "matrix"
        else table.dates,
        zones=table.zones,
        clocks=blueprint.clocks,
        local_clocks=blueprint.local_clocks,
        flags=frozenset(places[name] for name in blueprint.flag_columns),
        missing=missing,
    )
    table.require_own_names(plan.used)
    table.require_readable(plan.used)
    reading = Reading(decimal, [*blueprint.na, *(options.na or ())], options.not_na or ())
    blocks = table.derive(table.blocks, partial(settle, columns=plan.used, reading=reading))
    source = Source(table, blocks, plan, role_values(table, given))
    if target and table.form != "matrix":
        notes += check_totals(table, plan.roles["target"], reading, lambda: source.read()[0])
    return source, [*table.notes, *notes]
