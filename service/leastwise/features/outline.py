"""The outline of a fit: all that follows from the options and the kinds of the columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidRequest, Note
from leastwise.core.work import limits
from leastwise.features.formula.binding import bind
from leastwise.features.formula.expansion import formula_recipe
from leastwise.features.frame.plan import Plan
from leastwise.features.infer.selection import Selection, select
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import key_notes, resolve, unlearned_keys
from leastwise.features.terms.base import inputs_of, numeric_inputs_of
from leastwise.features.terms.number import Exposure, Number
from leastwise.features.views.recipe import Recipe, recipe_of
from leastwise.features.views.view import check_count
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.table import Table, from_matrix

# Requests choose what is cached, so its size is bounded.
_CACHED_OUTLINES, _MOST_CACHED_COLUMNS, _MOST_CACHED_TEXT = 16, 10_000, 200_000


@dataclass(frozen=True)
class Outline:
    """Which columns to read, and the terms to make of them. Fits share it, and none changes it."""

    reading: Reading
    plan: Plan
    recipe: Recipe
    known: Mapping[str, Any]  # the fields of the blueprint that need no pass over the rows
    clusters: Sequence[str]  # the columns of the keys that give clusters
    dormant: Mapping[str, tuple[str | None, ...]]  # as `Selection` has them
    params: Mapping[str, Any]  # the options that were sent
    notes: Sequence[Note]


_cache: dict[Hashable, Outline] = {}


def outline_of(
    table: Table, options: TableOptions, roles: Mapping[str, str], purpose: Purpose
) -> tuple[Outline, Batches[Block]]:
    """Return the outline, and the table's settled blocks. `roles` names their columns."""
    if table.form != "matrix" or table.namesakes or table.width > _MOST_CACHED_COLUMNS:
        return _outline(table, options, roles, purpose)
    sent = {name: getattr(options, name) for name in options.model_fields_set}
    text = repr((table.width, table.header, table.y is None, sent, roles))
    if (outline := _cache.get(key := (text, purpose, limits().max_terms))) is None:
        # Each column of a matrix is a feature, whatever it holds. Planning on a row of zeros
        # keeps one request's cells out of another's fit.
        y = None if table.y is None else np.zeros(1)
        zeros = from_matrix(np.zeros((1, table.width)), y, table.header)
        outline, _ = _outline(zeros, options, roles, purpose)
        if len(_cache) >= _CACHED_OUTLINES:
            _cache.clear()
        if len(text) <= _MOST_CACHED_TEXT:
            _cache[key] = outline
    settled = partial(settle, columns=outline.plan.used, reading=outline.reading)
    return outline, table.blocks.then(settled) if options.na else table.blocks


def _outline(
    table: Table, options: TableOptions, roles: Mapping[str, str], purpose: Purpose
) -> tuple[Outline, Batches[Block]]:
    for name in () if purpose.expanded else options.expanding:
        raise InvalidRequest(
            f"`{name}` shapes the terms of a linear model, and additive learns its own curves, "
            "pairs and level effects. Leave the option out.",
            errors=[([name], "not an option of additive")],
            fixes=[Fix(name)],
        )
    bound = None if options.formula is None else bind(options.formula, table, options, roles)
    request = bound.request if bound else resolve(table, options, roles)
    selection, names = select(table, request, options, purpose), table.names
    kinds = {names[column]: kind for column, kind in selection.kinds.items()}
    make_recipe = partial(formula_recipe, bound) if bound else recipe_of
    recipe = make_recipe(kinds, options, purpose)
    check_count(len(recipe.terms) + len(recipe.extras))
    exposure = [Exposure(names[request.roles["exposure"]])] if "exposure" in request.roles else []
    keys = unlearned_keys(request.keys, names, options)
    recipe = replace(recipe, offsets=(*exposure, *recipe.offsets), keys=keys)
    if bound or exposure:
        recipe = replace(recipe, arguments=_arguments(recipe))
    clusters = [names[column] for column in request.keys.get("cluster", ())]
    plan = _plan(table, options, purpose, selection, recipe, clusters)
    features = inputs_of(recipe.terms)
    notes = [*request.notes, *selection.notes, *key_notes(keys, features)]
    features = list(dict.fromkeys([*features, *inputs_of([*recipe.kept_keys, *recipe.offsets])]))
    known = {"target": request.target} | _known_fields(table, options, plan, selection, features)
    params = options.model_dump(exclude_defaults=True)
    dormant = {} if keys else selection.dormant  # a model with keys is never updated
    outline = Outline(selection.reading, plan, recipe, known, clusters, dormant, params, notes)
    return outline, selection.blocks


def _arguments(recipe: Recipe) -> list[Number]:
    """Make a plain term for each column of numbers that has none, to learn its range by."""
    plain = {term.column for term in recipe.terms if term.plain}
    names = numeric_inputs_of([*recipe.terms, *recipe.offsets])
    return [Number(name) for name in names if name not in plain]


def _plan(
    table: Table,
    options: TableOptions,
    purpose: Purpose,
    selection: Selection,
    recipe: Recipe,
    clusters: Sequence[str],
) -> Plan:
    columns = {name: column for column, name in enumerate(table.names)}
    roles = dict(selection.roles)
    exposure = roles.pop("exposure", None)  # it is read with the terms
    others = [*recipe.offsets, *recipe.instruments]
    terms = [*recipe.terms, *others, *recipe.keys]
    return Plan(
        table.names,
        {name: columns[name] for name in numeric_inputs_of(terms)},
        {term.column: columns[term.column] for term in terms if term.reads == "category"},
        roles,
        selection.dates,
        table.dates,
        table.zones,
        skipped_rows=table.skipped_rows,
        cased=options.cased,
        missing=purpose.missing(options),
        transform=purpose.transform,
        family=purpose.family,
        exposure=None if exposure is None else table.names[exposure],
        required=frozenset([*clusters, *inputs_of(others), *recipe.endogenous]),
    )


def _known_fields(
    table: Table, options: TableOptions, plan: Plan, selection: Selection, features: list[str]
) -> dict[str, Any]:
    names, used = table.names, set(features)
    last = max([*plan.numeric.values(), *plan.categories.values()])
    layout = names[: max(table.width - table.padding, last + 1)]
    dates = {name: plan.dates[at] for name, at in plan.numeric.items() if at in plan.dates}
    decimal = selection.reading.decimal
    return {
        "features": features,
        "impute": plan.missing == "impute",
        "dates": {name: own for name, own in dates.items() if name in used},
        "notations": {names[column]: own for column, own in selection.notations.items()},
        "weights": plan.column_of("weights") if "weights" in plan.roles else None,
        "layout": None if table.form == "json" or layout == features else layout,
        "headers": {name: text for name, text in table.written_names.items() if name in used},
        "delimiter": table.delimiter,
        "decimal": decimal if decimal in (".", ",") else None,
        "na": options.na or [],
        "not_na": options.not_na or [],
    }
