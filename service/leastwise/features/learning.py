"""Learning from the training table once, for either view of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidRequest, Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Indices, codes_of
from leastwise.engine.data.grouping import Grouping
from leastwise.features import arranging
from leastwise.features.account import Account
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode
from leastwise.features.formula.binding import bind
from leastwise.features.formula.expansion import formula_recipe
from leastwise.features.infer import letter_case
from leastwise.features.infer.selection import Selection, select
from leastwise.features.infer.totals import check_totals
from leastwise.features.keys import key_notes, unlearned_keys
from leastwise.features.options import Purpose, Roles, TableOptions
from leastwise.features.plan import Plan
from leastwise.features.reading import Source, role_values
from leastwise.features.recipe import Recipe, recipe
from leastwise.features.request import resolve, role_notes
from leastwise.features.survey import survey
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.values import Values
from leastwise.features.view import View
from leastwise.tables.table import Table

# The options that shape the expanded view alone.
_EXPANDING = ("degree", "interactions", "baseline")


@dataclass(frozen=True)
class Learned:
    """The rows as they were read, and what the terms learned of them. Both views use the same."""

    target: str
    features: list[str]
    options: TableOptions
    purpose: Purpose
    recipe: Recipe
    source: Source
    values: Batches[Values]
    account: Account
    notes: list[Note]
    keys: Sequence[Key] = ()
    clustering: Sequence[str] = ()  # the columns of the keys that give clusters

    def clusters(self) -> list[Grouping]:
        """Of the usable rows."""
        reserve(24 * sum(self.account.counts) * len(self.clustering), "The clusters")
        keys = {key.column: key for key in self.keys}
        return [
            Grouping(
                name,
                np.concatenate(list(self.values.map(partial(_usable_codes, keys[name])))),
                len(keys[name].levels),
            )
            for name in self.clustering
        ]

    def view(self, *, expanded: bool) -> tuple[Blueprint, Encoded, dict[str, Any]]:
        """With the options that give this view again, whichever method they are sent with."""
        options = self._settled_options() if expanded else self.options
        if expanded:
            gaps = [name for name in self.features if name in self.account.imputed.columns]
            intercept = self.purpose.intercept
            view = arranging.expanded_view(self.recipe, options, gaps, intercept=intercept)
        else:
            view = arranging.unexpanded_view(self.recipe, options)
        if kept := tuple(key for key in self.keys if key.role != "cluster"):
            view = replace(view, keys=kept)
        source, values, account = self.source, self.values, self.account
        sizes = source.table.sizes
        if source.must_cut(len(view.names)):
            values, sizes = source.read(len(view.names))
        known = account if values is self.values else None
        encoded = encode(source.table, values, sizes, view, target=True, account=known)
        encoded.notes = [*self.notes, *arranging.pooled_notes(view)]
        params = options.model_dump(
            exclude_defaults=True, exclude=None if expanded else {*_EXPANDING}
        )
        return self._blueprint(view), encoded, params

    @property
    def expanding_options(self) -> list[str]:
        """Those that were sent and shape the expanded view alone."""
        return list(self.options.model_dump(exclude_defaults=True, include={*_EXPANDING}))

    def _settled_options(self) -> TableOptions:
        """A comparison gives linear methods more than their own defaults would."""
        options, purpose = self.options, self.purpose
        if not purpose.comparing:
            return options
        settled: dict[str, Any] = {"missing": purpose.missing(options)}
        if purpose.uses_dates(options) and self.source.plan.dates:
            settled["date_parts"] = True
        if purpose.unexpanded and options.max_levels is None:
            rows = sum(self.account.counts)
            settled["max_levels"] = arranging.affordable_levels(self.recipe.terms, rows)
        return options.model_copy(update=settled)

    def _blueprint(self, view: View) -> Blueprint:
        table, plan, options = self.source.table, self.source.plan, self.options
        last = max([*plan.numeric.values(), *plan.categories.values()])
        layout = list(plan.names[: max(table.width - table.padding, last + 1)])
        decimal = options.decimal or table.decimal
        dates = {name: plan.dates[c] for name, c in plan.numeric.items() if c in plan.dates}
        features = list(dict.fromkeys([*self.features, *(key.column for key in view.keys)]))
        return Blueprint(
            target=self.target,
            features=features,
            view=view,
            impute=plan.missing == "impute",
            dates=dates,
            clocks={name: own for name, own in self.account.clocks({}).items() if name in dates},
            weights=plan.names[plan.roles["weights"]] if "weights" in plan.roles else None,
            layout=None if table.form == "json" or layout == features else layout,
            delimiter=table.delimiter,
            decimal=decimal if decimal in (".", ",") else None,
            na=options.na or [],
            not_na=options.not_na or [],
        )


def _usable_codes(key: Key, rows: Values) -> Indices:
    codes = codes_of(key.raw(rows))
    return codes if rows.skipped is None else codes[~rows.skipped]


def learn(table: Table, options: TableOptions, roles: Roles, purpose: Purpose) -> Learned:
    table.require_rows()
    _require_use(options, purpose)
    given = roles.given()
    bound = None if options.formula is None else bind(options.formula, table, options, given)
    request = bound.request if bound else resolve(table, options, given)
    arrays = role_values(table, given | {"target": None})
    selection = select(table, request, options, purpose)
    names = table.names
    kinds = {names[column]: kind for column, kind in selection.kinds.items()}
    asked = (
        formula_recipe(bound, kinds, options, purpose) if bound else recipe(kinds, options, purpose)
    )
    columns = dict(zip(kinds, selection.kinds, strict=True))
    plan = _plan(table, selection, asked, columns, options, purpose)
    features = list(dict.fromkeys(term.column for term in asked.terms))
    if keys := unlearned_keys(request.keys, names, options):
        selection.notes += key_notes(keys, features)
    clustering = [names[column] for column in request.keys.get("cluster", ())]
    if keys:
        labelled = {**plan.categories, **{names[c]: c for c in request.key_columns}}
        plan = replace(plan, categories=labelled, required=frozenset(clustering))
    table.require_own_names(plan.used)
    source = Source(table, selection.blocks, plan, arrays)
    values, _ = source.read()

    unlearned = [*asked.terms, *asked.extras]
    View(tuple(unlearned), expanded=False).check_count()
    unlearned += keys
    observed, account = survey(values, unlearned)
    notes = [*table.notes, *role_notes(table, request), *selection.notes]
    notes += account.notes(needs_rows=True)
    terms = [term.learned(found) for term, found in zip(unlearned, observed, strict=True)]
    if plan.categories or plan.dates:
        terms = [term.in_order() if isinstance(term, Levels) else term for term in terms]
        categories = [
            (t, o) for t, o in zip(terms, observed, strict=True) if isinstance(t, Category)
        ]
        notes += letter_case.check(values, categories, options.letter_case)
        if not plan.numeric:
            letter_case.require_two_levels(categories, options.letter_case)
    if table.form != "matrix":
        notes += check_totals(table, plan.roles["target"], selection.reading, lambda: values)
    count, end = len(asked.terms), len(terms) - len(keys)
    asked = replace(asked, terms=terms[:count], extras=terms[count:end])
    learned = Learned(
        request.target, features, options, purpose, asked, source, values, account, notes
    )
    keys = [term for term in terms[end:] if isinstance(term, Key)]
    return replace(learned, keys=keys, clustering=clustering) if keys else learned


def _require_use(options: TableOptions, purpose: Purpose) -> None:
    if purpose.expanded:
        return
    for name in options.model_dump(include={*_EXPANDING}, exclude_defaults=True):
        raise InvalidRequest(
            f"`{name}` shapes the terms of a linear model, and additive learns its own curves, "
            "pairs and level effects. Leave the option out.",
            errors=[([name], "not an option of additive")],
        )


def _plan(
    table: Table,
    selection: Selection,
    asked: Recipe,
    columns: dict[str, int],
    options: TableOptions,
    purpose: Purpose,
) -> Plan:
    return Plan(
        table.names,
        {term.column: columns[term.column] for term in asked.terms if term.reads != "category"},
        {term.column: columns[term.column] for term in asked.terms if term.reads == "category"},
        selection.roles,
        selection.dates,
        table.dates,
        table.zones,
        cased=options.letter_case == "keep",
        missing=purpose.missing(options),
        transform=purpose.transform,
    )
