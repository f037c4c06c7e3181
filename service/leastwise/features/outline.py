"""The outline of a fit: all that follows from the options and the kinds of the columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidRequest, Note
from leastwise.core.work import limits
from leastwise.features.blueprint import Blueprint
from leastwise.features.formula.binding import bind
from leastwise.features.formula.expansion import formula_recipe
from leastwise.features.frame.plan import Plan
from leastwise.features.infer.selection import Selection, select
from leastwise.features.offsets import Exposure
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import key_notes, resolve, role_notes, unlearned_keys
from leastwise.features.terms.base import Scalar, inputs_of
from leastwise.features.terms.key import Key
from leastwise.features.terms.plain_numbers import compacted
from leastwise.features.views.recipe import Recipe, recipe
from leastwise.features.views.view import View
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.table import Table, from_matrix

# Requests choose what is cached, so its size is bounded.
_CACHED_OUTLINES, _MOST_CACHED_COLUMNS, _MOST_CACHED_TEXT = 16, 10_000, 200_000


@dataclass(frozen=True)
class Outline:
    """Which columns to read, and the terms to make of them. Fits share it, and none changes it."""

    blueprint: Blueprint  # with no terms yet
    plan: Plan
    reading: Reading
    recipe: Recipe
    keys: Sequence[Key]
    clustering: Sequence[str]  # the columns of the keys that give clusters
    dormant: Mapping[str, tuple[str | None, ...]]  # as `Selection` has them, by name
    notes: Sequence[Note]
    offsets: tuple[Scalar, ...]


_cache: dict[Hashable, Outline] = {}


def outline_of(
    table: Table, options: TableOptions, roles: Mapping[str, str], purpose: Purpose
) -> tuple[Outline, Batches[Block]]:
    """Return the outline, and the table's settled blocks. `roles` names their columns."""
    if table.form != "matrix" or table.namesakes or table.width > _MOST_CACHED_COLUMNS:
        return _outline(table, options, roles, purpose)
    text = repr((table.width, table.header, table.y is None, vars(options), roles))
    if (found := _cache.get(key := (text, purpose, limits().max_terms))) is None:
        # Each column of a matrix is a feature, whatever it holds. Planning on a row of zeros
        # keeps one request's cells out of another's fit.
        y = None if table.y is None else np.zeros(1)
        zeros = from_matrix(np.zeros((1, table.width)), y, table.header)
        found = _outline(zeros, options, roles, purpose)[0]
        if len(_cache) >= _CACHED_OUTLINES:
            _cache.clear()
        if len(text) <= _MOST_CACHED_TEXT:
            _cache[key] = found
    settled = partial(settle, columns=found.plan.used, reading=found.reading)
    return found, table.derive(table.blocks, settled)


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
    columns = dict(zip(kinds, selection.kinds, strict=True))
    exposure, offsets = None, asked.offsets
    if (column := selection.roles.pop("exposure", None)) is not None:  # it rides with the terms
        exposure = names[column]
        columns[exposure], offsets = column, (Exposure(exposure), *offsets)
    view = View((*asked.terms, *asked.extras), expanded=False, offsets=offsets)
    view.check_count()
    features = inputs_of(asked.terms)
    instruments = View(asked.instruments.terms if asked.instruments else ())
    keys = unlearned_keys(request.keys, names, options)
    clustering = [names[column] for column in request.keys.get("cluster", ())]
    read = *asked.terms, *instruments.terms
    labelled = {t.column: columns[t.column] for t in read if t.reads == "category"}
    plan = Plan(
        names,
        {name: columns[name] for name in view.numeric | instruments.numeric},
        labelled | {names[column]: column for column in request.key_columns},
        selection.roles,
        selection.dates,
        table.dates,
        table.zones,
        skipped_rows=table.skipped_rows,
        cased=options.letter_case == "keep",
        missing=purpose.missing(options),
        transform=purpose.transform,
        family=purpose.family,
        exposure=exposure,
        required=frozenset(
            [*clustering, *inputs_of([*offsets, *instruments.terms]), *asked.endogenous]
        ),
    )
    others = [*(key for key in keys if key.role != "cluster"), *offsets]
    needed = list(dict.fromkeys([*features, *inputs_of(others)]))
    blueprint = _blueprint(table, options, plan, selection, request.target, needed)
    notes = [*role_notes(table, request), *selection.notes, *key_notes(keys, features)]
    asked = replace(asked, terms=compacted(asked.terms))
    dormant = {names[column]: cells for column, cells in selection.dormant.items()}
    reading = selection.reading
    outline = Outline(blueprint, plan, reading, asked, keys, clustering, dormant, notes, offsets)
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
    table: Table,
    options: TableOptions,
    plan: Plan,
    selection: Selection,
    target: str,
    features: list[str],
) -> Blueprint:
    used, last = set(features), max([*plan.numeric.values(), *plan.categories.values()])
    layout = list(plan.names[: max(table.width - table.padding, last + 1)])
    decimal = options.decimal or table.decimal
    return Blueprint(
        target=target,
        features=features,
        view=View(()),
        impute=plan.missing == "impute",
        dates={n: plan.dates[c] for n, c in plan.numeric.items() if c in plan.dates and n in used},
        notations={plan.names[column]: own for column, own in selection.notations.items()},
        weights=plan.names[plan.roles["weights"]] if "weights" in plan.roles else None,
        layout=None if table.form == "json" or layout == features else layout,
        headers={name: text for name, text in table.written_names.items() if name in used},
        delimiter=table.delimiter,
        decimal=decimal if decimal in (".", ",") else None,
        na=options.na or [],
        not_na=options.not_na or [],
    )
