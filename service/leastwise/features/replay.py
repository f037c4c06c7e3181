"""Turning new rows into the columns that a model was fitted on."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, InvalidRequest, Note, counted, listed, quoted
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Batch, Encoded, encode_new
from leastwise.features.flags import Screening
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.plan import Plan
from leastwise.features.frame.reading import read_frames
from leastwise.features.infer.totals import check_totals
from leastwise.features.options import Roles, RowOptions
from leastwise.features.terms.base import inputs_of
from leastwise.tables.block import Reading, settle
from leastwise.tables.cells.dates import replayed_format
from leastwise.tables.cells.spelling import MISSING, Mark, fold, is_number, tidy
from leastwise.tables.names import Finder
from leastwise.tables.notations import with_quantities
from leastwise.tables.options import ReadOptions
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
    """Encode new rows. `unseen` says what an unseen level gets where it is not imputed."""
    if (
        table.x is not None
        and table.header in (None, blueprint.features)
        and (table.y is not None or not target)
        and table.sizes[0]
        and not (options.na or roles.given())
        and blueprint.takes_as_is(table.x)
    ):
        targets = {"target": table.y} if target and table.y is not None else {}
        held = Batches.held([Batch(table.x, targets)])
        return Encoded(held, table.sizes, table.sizes, 0, [], table)
    table, _, frames, notes = match(blueprint, table, options, roles, target=target)
    screening = Screening(blueprint, unseen == "error", strict)
    return encode_new(table, frames, screening, notes, target=target)


def match(
    blueprint: Blueprint,
    table: Table,
    options: RowOptions,
    roles: Roles,
    *,
    target: bool,
    family: Family = GAUSSIAN,
) -> tuple[Table, Plan, Batches[Frame], list[Note]]:
    """Find the model's columns in the table, by name or by position, and read them.

    The table comes back as it was read in the end, which may be a second reading.
    """
    missing = options.missing or ("impute" if blueprint.impute else "drop")
    if missing == "impute" and not blueprint.can_impute:
        raise InvalidRequest("This model is from a version that did not impute. Fit it again.")
    if blueprint.not_na:
        not_na = [*blueprint.not_na, *(options.not_na or ())]
        options = options.model_copy(update={"not_na": not_na})
        # Text is read before the model is known, and such cells are then taken for missing.
        table = table.reread(options) if table.reread else table
    table, decimal = _as_trained(table, options, blueprint, with_target=target)
    table.require_rows()
    table = table.without_rows(options.skip_rows)
    given = roles.given() | ({"target": blueprint.target} if target else {})
    features, role_columns, notes = _match_columns(table, blueprint, given)
    places = dict(zip(blueprint.features, features, strict=True))
    formats = blueprint.dates.items()
    dates = {places[name]: replayed_format(options.date_format, own) for name, own in formats}
    plan = Plan(
        table.names,
        {name: places[name] for name in blueprint.view.numeric},
        {name: places[name] for name in blueprint.categories},
        role_columns,
        dates,
        days=frozenset(dates) if table.form == "matrix" else table.dates,
        zones=table.zones,
        number_formats=table.number_formats,
        local_clocks=blueprint.local_clocks,
        flags=frozenset(places[name] for name in blueprint.flag_columns),
        missing=missing,
        skipped_rows=table.skipped_rows,
        family=family,
        exposure=blueprint.exposure,
        required=frozenset(inputs_of(blueprint.view.offsets)),
    )
    table.require_own_names(plan.used)
    table.require_readable(plan.used)
    reading = Reading(decimal, [*blueprint.na, *(options.na or ())], options.not_na or ())
    blocks = table.blocks.then(partial(settle, columns=plan.used, reading=reading))
    if blueprint.notations:
        named = {given[r]: column for r, column in role_columns.items()} | dict(plan.numeric)
        notations = {named[n]: own for n, own in blueprint.notations.items() if n in named}
        blocks = with_quantities(table, blocks, notations, decimal)
    frames = read_frames(table, blocks, plan, given)
    if target and table.form != "matrix":
        notes += check_totals(table, plan.roles["target"], reading, frames)
    return table, plan, frames, [*table.notes, *notes]


def _as_trained(
    table: Table, options: ReadOptions, blueprint: Blueprint, *, with_target: bool
) -> tuple[Table, Mark]:
    """Read a file that can be read in two ways as the training file was, and give its mark."""
    features = blueprint.features
    same_dialect = table.delimiter == blueprint.delimiter or (table.first_row and table.width == 1)
    unsettled = table.decimal not in (".", ",")
    mark = blueprint.decimal if blueprint.decimal and same_dialect and unsettled else table.decimal
    if table.reread:
        changes: dict[str, Any] = {}
        may_be_one = options.delimiter is None and len(features) == 1 and not with_target
        if may_be_one and _is_one_column(table, blueprint):
            changes["delimiter"] = ";"
        elif (table.decimal, mark) == ("point?", ","):  # the reader took 1.000 for 1
            changes["decimal"] = mark
        elif options.header is None:
            finder = Finder(table.first_row)
            names = all(finder.find(name) is not None for name in features)
            if table.header is None and names:
                changes["header"] = True
            elif table.header and not names and _starts_with_data(table, blueprint):
                changes["header"] = False
        if changes:
            options = options.model_copy(update=changes)
            return _as_trained(table.reread(options), options, blueprint, with_target=with_target)
    return table, mark


def _is_one_column(table: Table, blueprint: Blueprint) -> bool:
    """Tell whether the delimiter that was found is part of a value, as in 1,5 or New York."""
    if table.delimiter not in (",", " "):
        return False
    cell = fold(table.delimiter.join(table.first_row))
    if table.delimiter == "," and blueprint.decimal == "," and blueprint.delimiter != ",":
        return is_number(cell)
    if table.delimiter != blueprint.delimiter and not table.header and is_number(cell):
        raise InvalidData(
            f"The first row, {quoted(cell)}, can be one number or {table.width} columns. Put the "
            "column names above it, or set `delimiter` (to ; for one number)."
        )
    return cell == fold(blueprint.features[0]) or _is_level(blueprint, blueprint.features[0], cell)


def _starts_with_data(table: Table, blueprint: Blueprint) -> bool:
    """Tell whether what was taken for a header has a known level for each category."""
    names = _positional_names(table, blueprint, with_target=False)
    if names is None or not blueprint.categories:
        return False
    cells = dict(zip(names, map(fold, map(tidy, table.first_row)), strict=False))
    return all(
        _is_level(blueprint, name, cell) or cell in MISSING or is_number(cell)
        for name, cell in ((name, cells.get(name, "")) for name in blueprint.features)
    )


def _is_level(blueprint: Blueprint, feature: str, folded: str) -> bool:
    category = blueprint.categories.get(feature)
    return category is not None and folded in map(fold, category.codes)


def _positional_names(
    table: Table, blueprint: Blueprint, with_target: bool
) -> Sequence[str] | None:
    features = blueprint.features
    layouts = [blueprint.layout or (), [*features, blueprint.target] if with_target else features]
    for width in (table.width, table.width - table.padding):
        for names in (*layouts, features):
            if len(names) == width:
                return names
    return None


def _match_columns(
    table: Table, blueprint: Blueprint, given: Mapping[str, Any]
) -> tuple[list[int], dict[str, int], list[Note]]:
    """Find the columns of the features, and of the roles in `given` that are names."""
    features, notes = blueprint.features, []
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    if table.y is not None:
        named.pop("target", None)
    names = table.header or _positional_names(table, blueprint, "target" in named)
    if names is None:
        raise _wrong_width(table, blueprint)
    if not table.header and names is not blueprint.layout:
        _require_one_order(blueprint)
    if not table.header and len(names) == len(features) and names != features:
        message = f"The columns were read in the order of the training rows: {listed(names)}"
        notes.append(Note(code="column_order", message=message))
    finder = Finder(names)
    wanted = [*features, *([named["target"]] if "target" in named else [])]
    # A column with exactly one feature's name does not also stand in for a feature like it.
    taken = {finder.exact[name] for name in wanted if name in finder.exact}
    columns, lacking = [], []
    for name in wanted:
        column = finder.find(name)
        if column is None or (name not in finder.exact and column in taken):
            lacking.append(name)
        else:
            columns.append(column)
            taken.add(column)
    if lacking == [blueprint.target]:
        where = "as `y`" if table.form == "matrix" else f"in a column {quoted(blueprint.target)}"
        raise InvalidData(f"The rows have no targets. Send them {where}.", columns=lacking)
    if lacking:
        raise InvalidData(
            f"The model needs {listed(lacking)}, which the rows do not have. "
            + finder.hint(lacking[0]),
            columns=lacking[:100],
        )
    roles = {role: finder.require(name, role) for role, name in named.items()}
    return columns[: len(features)], roles, notes


def _require_one_order(blueprint: Blueprint) -> None:
    """Refuse to guess the place of an exposure or offset, which a fit's `features` do not list."""
    features = blueprint.features
    trained = [name for name in blueprint.layout or features if name in features]
    if blueprint.reported_features != features and trained != features:
        raise InvalidData(
            f"The columns have no names, and may be {listed(features)} or, as in the training "
            f"rows, {listed(trained)}. Name them, with a header or `feature_names`."
        )


def _wrong_width(table: Table, blueprint: Blueprint) -> InvalidData:
    features = blueprint.features
    message = (
        f"The rows have {counted(table.width, 'column')} without names, and the model takes "
        f"{len(features):,} ({listed(features)})"
    )
    if blueprint.layout and len(blueprint.layout) != len(features):
        message += f", or the {len(blueprint.layout):,} that it was fitted on"
    if table.form == "matrix" and table.width == 1:
        return InvalidData(message + ". A flat list is one feature; send one row as [[...]].")
    return InvalidData(message + ". Send that many, or name the columns.")
