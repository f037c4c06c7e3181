"""The outline of a fit: all that follows from the options and the kinds of the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidRequest, Note
from leastwise.core.work import limits
from leastwise.features.blueprint import Blueprint
from leastwise.features.formula.binding import bind
from leastwise.features.formula.expansion import formula_recipe
from leastwise.features.infer.selection import select
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.plan import Plan
from leastwise.features.recipe import Recipe, recipe
from leastwise.features.request import key_notes, resolve, role_notes, unlearned_keys
from leastwise.features.terms.key import Key
from leastwise.features.terms.plain_numbers import compacted
from leastwise.features.view import View
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.table import Table, from_matrix

# Requests choose what is cached, so it is bounded: in outlines, and in the columns and the text
# of each.
_CACHED_OUTLINES, _MOST_CACHED_COLUMNS, _MOST_CACHED_TEXT = 16, 10_000, 200_000


@dataclass(frozen=True)
class Outline:
    """Which columns to read, and the terms to make of them. Fits share it, and none changes it."""

    blueprint: Blueprint  # with no terms yet
    features: list[str]  # without the keys
    plan: Plan
    reading: Reading
    recipe: Recipe
    keys: Sequence[Key]
    clustering: Sequence[str]  # the columns of the keys that give clusters
    dormant: Mapping[str, tuple[str | None, ...]]  # as `Selection` has them, by name
    notes: Sequence[Note]


@dataclass(frozen=True)
class _MatrixRequest:
    """All that a matrix's outline depends on, since each of its columns is a feature."""

    width: int
    header: tuple[str, ...]
    has_y: bool
    roles: tuple[tuple[str, str], ...]
    purpose: Purpose
    max_terms: int
    spelled_options: str  # which stands for `options`, whose lists cannot be hashed
    options: TableOptions = field(compare=False)


def outline_of(
    table: Table, options: TableOptions, roles: Mapping[str, str], purpose: Purpose
) -> tuple[Outline, Batches[Block]]:
    """Return the outline, and the table's settled blocks. `roles` names their columns."""
    if table.form != "matrix" or table.namesakes or table.width > _MOST_CACHED_COLUMNS:
        return _outline(table, options, roles, purpose)
    header, spelled = tuple(table.header or ()), repr(vars(options))
    if len(spelled) + sum(map(len, header)) > _MOST_CACHED_TEXT:
        return _outline(table, options, roles, purpose)
    has_y, named, most = table.y is not None, tuple(roles.items()), limits().max_terms
    found = _matrix_outline(
        _MatrixRequest(table.width, header, has_y, named, purpose, most, spelled, options)
    )
    settled = partial(settle, columns=found.plan.used, reading=found.reading)
    return found, table.derive(table.blocks, settled)


@lru_cache(_CACHED_OUTLINES)
def _matrix_outline(asked: _MatrixRequest) -> Outline:
    """It is made from a row of zeros, so that no request's cells can reach another's fit."""
    y = np.zeros(1) if asked.has_y else None
    table = from_matrix(np.zeros((1, asked.width)), y, list(asked.header) or None)
    return _outline(table, asked.options, dict(asked.roles), asked.purpose)[0]


def _outline(
    table: Table, options: TableOptions, roles: Mapping[str, str], purpose: Purpose
) -> tuple[Outline, Batches[Block]]:
    _require_use(options, purpose)
    bound = None if options.formula is None else bind(options.formula, table, options, roles)
    request = bound.request if bound else resolve(table, options, roles)
    selection, names = select(table, request, options, purpose), table.names
    kinds = {names[column]: kind for column, kind in selection.kinds.items()}
    asked = (
        formula_recipe(bound, kinds, options, purpose) if bound else recipe(kinds, options, purpose)
    )
    view = View((*asked.terms, *asked.extras), expanded=False)
    view.check_count()
    features = list(dict.fromkeys(term.column for term in asked.terms))
    keys = unlearned_keys(request.keys, names, options)
    clustering = [names[column] for column in request.keys.get("cluster", ())]
    columns = dict(zip(kinds, selection.kinds, strict=True))
    labelled = {t.column: columns[t.column] for t in asked.terms if t.reads == "category"}
    plan = Plan(
        names,
        {name: columns[name] for name in view.numeric},
        labelled | {names[column]: column for column in request.key_columns},
        selection.roles,
        selection.dates,
        table.dates,
        table.zones,
        cased=options.letter_case == "keep",
        missing=purpose.missing(options),
        transform=purpose.transform,
        required=frozenset(clustering),
    )
    needed = list(dict.fromkeys([*features, *(k.column for k in keys if k.role != "cluster")]))
    blueprint = _blueprint(table, options, plan, request.target, needed)
    if notations := {names[column]: own for column, own in selection.notations.items()}:
        blueprint = replace(blueprint, notations=notations)
    notes = [*role_notes(table, request), *selection.notes, *key_notes(keys, features)]
    asked = replace(asked, terms=compacted(asked.terms))
    dormant = {names[column]: cells for column, cells in selection.dormant.items()}
    outline = Outline(
        blueprint, features, plan, selection.reading, asked, keys, clustering, dormant, notes
    )
    return outline, selection.blocks


def _require_use(options: TableOptions, purpose: Purpose) -> None:
    for name in () if purpose.expanded else options.expanding:
        raise InvalidRequest(
            f"`{name}` shapes the terms of a linear model, and additive learns its own curves, "
            "pairs and level effects. Leave the option out.",
            errors=[([name], "not an option of additive")],
            fixes=[Fix(name)],
        )


def _blueprint(
    table: Table, options: TableOptions, plan: Plan, target: str, features: list[str]
) -> Blueprint:
    used, last = set(features), max([*plan.numeric.values(), *plan.categories.values()])
    layout = list(plan.names[: max(table.width - table.padding, last + 1)])
    decimal = options.decimal or table.decimal
    return Blueprint(
        target=target,
        features=features,
        view=View(()),
        impute=plan.missing == "impute",
        dates={name: plan.dates[c] for name, c in plan.numeric.items() if c in plan.dates},
        weights=plan.names[plan.roles["weights"]] if "weights" in plan.roles else None,
        layout=None if table.form == "json" or layout == features else layout,
        headers={name: text for name, text in table.written_names.items() if name in used},
        delimiter=table.delimiter,
        decimal=decimal if decimal in (".", ",") else None,
        na=options.na or [],
        not_na=options.not_na or [],
    )
