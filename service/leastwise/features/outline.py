"""The outline of a fit: all that follows from the options and the kinds of the columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidRequest, Note
from leastwise.core.work import limits
from leastwise.features.blueprint import Blueprint
from leastwise.features.formula.binding import bind
from leastwise.features.formula.expansion import formula_recipe
from leastwise.features.formula.syntax import parse
from leastwise.features.frame.plan import Plan
from leastwise.features.frame.spread import Spread
from leastwise.features.infer.selection import Selection, select
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import key_notes, resolve
from leastwise.features.terms.base import Term, inputs_of, numeric_inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.number import Exposure
from leastwise.features.views.recipe import Recipe, recipe_of
from leastwise.features.views.view import View, check_count
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.names import Finder
from leastwise.tables.table import Table, from_matrix

# Requests choose what is cached, so its size is bounded.
_CACHED_OUTLINES, _MOST_CACHED_COLUMNS, _MOST_CACHED_TEXT = 16, 10_000, 200_000


@dataclass(frozen=True)
class Outline:
    """Which columns to read, and the terms to make of them. Fits share it, and none changes it."""

    reading: Reading
    plan: Plan
    recipe: Recipe
    blueprint: Blueprint  # which has seen no rows, and has no terms yet
    clusters: Sequence[str]  # the columns of the keys that give clusters
    params: Mapping[str, Any]  # the options that were sent
    notes: Sequence[Note]

    @cached_property
    def learners(self) -> dict[str, Sequence[Term]]:
        """The terms that learn from the rows, under the names of the recipe's fields."""
        names = "terms", "extras", "keys", "instruments"
        return {name: terms for name in names if (terms := getattr(self.recipe, name))}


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
    formula = None if options.formula is None else parse(options.formula)
    request = bind(formula, table, options, roles) if formula else resolve(table, options, roles)
    selection, names = select(table, request, options, purpose), table.names
    kinds = {names[column]: kind for column, kind in selection.kinds.items()}
    if formula:
        recipe = formula_recipe(formula, Finder(names), kinds, options, purpose)
    else:
        recipe = recipe_of(kinds, options, purpose)
    check_count(len(recipe.terms) + len(recipe.extras))
    exposure = [Exposure(names[request.roles["exposure"]])] if "exposure" in request.roles else []
    keys = list(request.keys.values())
    recipe = replace(recipe, offsets=(*exposure, *recipe.offsets), keys=keys)
    plan = _plan(table, options, purpose, selection, recipe, request.clusters)
    notes = [*request.notes, *selection.notes, *key_notes(keys, recipe.terms)]
    blueprint = _blueprint(table, options, request.target, selection, recipe, plan)
    params = options.model_dump(exclude_defaults=True)
    outline = Outline(selection.reading, plan, recipe, blueprint, request.clusters, params, notes)
    return outline, selection.blocks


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
        table.number_formats,
        skipped_rows=table.skipped_rows,
        cased=options.cased,
        missing=purpose.missing(options),
        transform=purpose.transform,
        family=purpose.family,
        exposure=None if exposure is None else table.names[exposure],
        required=frozenset([*clusters, *inputs_of(others), *recipe.endogenous]),
    )


def _blueprint(
    table: Table,
    options: TableOptions,
    target: str,
    selection: Selection,
    recipe: Recipe,
    plan: Plan,
) -> Blueprint:
    features = inputs_of([*recipe.terms, *recipe.kept_keys, *recipe.offsets])
    names, used = table.names, set(features)
    numeric = {name: column for name, column in plan.numeric.items() if name in used}
    plain = {term.column for term in recipe.terms if term.plain}
    last = max([*plan.numeric.values(), *plan.categories.values()])
    layout = names[: max(table.width - table.padding, last + 1)]
    decimal = selection.reading.decimal
    return Blueprint(
        target,
        features,
        View(()),
        impute=plan.missing == "impute",
        dates={name: plan.dates[at] for name, at in numeric.items() if at in plan.dates},
        notations={names[column]: own for column, own in selection.notations.items()},
        raw_ranges={name: Spread() for name in numeric if name not in plain},
        weights=plan.column_of("weights") if "weights" in plan.roles else None,
        layout=None if table.form == "json" or layout == features else layout,
        headers={name: text for name, text in table.written_names.items() if name in used},
        delimiter=table.delimiter,
        decimal=decimal if decimal in (".", ",") else None,
        na=options.na or [],
        not_na=options.not_na or [],
        dormant=tuple(
            Category(name, levels=cells, weights=(0.0,) * len(cells), cased=options.cased)
            for name, cells in selection.dormant.items()
            if not recipe.keys  # a model with keys is never updated
        ),
    )
