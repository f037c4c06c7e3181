"""Learning a blueprint from the training table, in one reading that serves both views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Indices, codes_of
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode_training
from leastwise.features.frame.account import Account
from leastwise.features.frame.clocks import merged_clocks
from leastwise.features.frame.frame import Frame
from leastwise.features.frame.reading import read_frames
from leastwise.features.frame.spread import Spread
from leastwise.features.infer import letter_case
from leastwise.features.infer.totals import check_totals
from leastwise.features.options import EXPANDING, Purpose, Roles, TableOptions
from leastwise.features.outline import Outline, outline_of
from leastwise.features.terms.base import Term, inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import PlainNumbers
from leastwise.features.views.recipe import Recipe, affordable_levels, pooled_notes
from leastwise.features.views.view import View
from leastwise.tables.table import Table

# Sequences of terms, and what each term saw in the rows, under the same names.
Groups = Mapping[str, Sequence[Term]]
Observed = dict[str, list[Any]]


def learn(table: Table, options: TableOptions, roles: Roles, purpose: Purpose) -> "Learned":
    """Choose the features, read them, and let each term learn from one pass over the rows."""
    table.require_rows()
    table = table.without_rows(options.skip_rows)
    outline, blocks = outline_of(table, options, roles.named(), purpose)
    plan, groups = outline.plan, outline.learners
    table.require_own_names(plan.used)
    frames = read_frames(table, blocks, plan, roles.given() | {"target": None})
    observed, account = survey(frames, groups | {"arguments": outline.blueprint.arguments})
    merged_clocks({}, account.zones)  # which refuses a mix
    notes = [*table.notes, *outline.notes, *account.notes({}, needs_rows=True)]
    orders = plan.level_orders(table)
    groups = {name: _learned(terms, observed[name], orders) for name, terms in groups.items()}
    if plan.categories:
        pairs = (pair for name in groups for pair in zip(groups[name], observed[name], strict=True))
        categories = [(term, seen) for term, seen in pairs if isinstance(term, Category)]
        notes += letter_case.check(frames, categories, options.letter_case, alone=not plan.numeric)
    if table.form != "matrix":
        notes += check_totals(table, plan.roles["target"], outline.reading, frames)
    recipe = replace(outline.recipe, **groups)  # type: ignore[arg-type]
    ranges = observed["arguments"]
    return Learned(table, options, roles, purpose, outline, frames, account, recipe, ranges, notes)


def survey(frames: Batches[Frame], groups: Groups) -> tuple[Observed, Account]:
    """Pass over the rows once, for what each term observes in all of them, and their account."""
    batches = frames.map(partial(_survey_batch, groups))
    observed, account = next(batches)
    for later, later_account in batches:
        for name, own in observed.items():
            observed[name] = [one.merge(other) for one, other in zip(own, later[name], strict=True)]
        account = account.merge(later_account)
    return observed, account


def _survey_batch(groups: Groups, rows: Frame) -> tuple[Observed, Account]:
    observed = {
        name: rows.spreads[: len(terms)]  # the columns of any offsets follow
        if isinstance(terms, PlainNumbers)
        else [term.observe(rows) for term in terms]
        for name, terms in groups.items()
    }
    return observed, Account.of(rows)


def _learned(
    terms: Sequence[Term], observed: list[Any], orders: Mapping[str, list[str]]
) -> Sequence[Term]:
    if isinstance(terms, PlainNumbers):
        return PlainNumbers(terms.columns, observed)
    learned = (term.learned(seen) for term, seen in zip(terms, observed, strict=True))
    return tuple(
        t.in_order(orders.get(t.column, ())) if isinstance(t, Levels) else t for t in learned
    )


@dataclass
class Learned:
    """A training table's frames, and the terms that have learned from them."""

    table: Table
    options: TableOptions
    roles: Roles
    purpose: Purpose
    outline: Outline
    frames: Batches[Frame]
    account: Account
    recipe: Recipe
    ranges: list[Spread]  # of the blueprint's `arguments`
    notes: list[Note]

    def view(self, *, expanded: bool) -> tuple[Blueprint, Encoded, dict[str, Any]]:
        """Return one view's blueprint and rows, and the options that give it with any method."""
        options, params, account = self.options, dict(self.outline.params), self.account
        if expanded and self.purpose.comparing:
            options = options.model_copy(update=self._options_of_a_comparison())
            params = options.model_dump(exclude_defaults=True)
        if expanded:
            view = self.recipe.expanded(options, account.imputed_columns, self.purpose.intercept)
        else:
            view = self.recipe.unexpanded(options)
            params = {name: value for name, value in params.items() if name not in EXPANDING}
        notes = self.notes + pooled_notes(view)
        encoded = encode_training(self.table, self.frames, view, account, notes, self._instruments)
        blueprint = self.outline.blueprint.learned(view, account, self.ranges)
        return blueprint, encoded, params | self.roles.named()

    def dataset(self, blueprint: Blueprint, encoded: Encoded) -> Dataset:
        """Return the usable rows of a view, as the engine takes them."""
        return encoded.dataset(
            self._design(blueprint),
            grouped=self.roles.groups is not None,
            is_timed=self.roles.time is not None,
            clusters=[self._clusters(name) for name in self.outline.clusters],
        )

    def _options_of_a_comparison(self) -> dict[str, Any]:
        """Give the options that a comparison sets for linear methods, beyond their defaults."""
        options, purpose = self.options, self.purpose
        settled: dict[str, Any] = {"missing": purpose.missing(options)}
        if purpose.uses_dates(options) and self.outline.plan.dates:
            settled["date_parts"] = True
        if purpose.unexpanded and options.max_levels is None:
            settled["max_levels"] = affordable_levels(self.recipe.terms, sum(self.account.counts))
        return settled

    @cached_property
    def _instruments(self) -> View | None:
        if not self.recipe.instruments:
            return None
        recipe = Recipe(self.recipe.instruments, effects=self.recipe.instrument_effects)
        options = self.options.model_copy(update={"baseline": None})
        return recipe.expanded(options, (), self.purpose.intercept)

    def _design(self, blueprint: Blueprint) -> Design:
        """Return the design of the training rows, which alone have instruments."""
        if self._instruments is None:
            return blueprint.design
        inputs = map(inputs_of, blueprint.view.factors)
        endogenous = [at for at, own in enumerate(inputs) if self.recipe.endogenous & {*own}]
        if not endogenous:
            raise InvalidRequest("No endogenous term is left in `formula`. Take out [d ~ z].")
        return replace(blueprint.design, endogenous=endogenous, instruments=self._instruments.names)

    def _clusters(self, name: str) -> Grouping:
        reserve(24 * sum(self.account.counts), "The clusters")
        key = next(key for key in self.recipe.keys if key.column == name)
        codes = self.frames.map(partial(_usable_codes, key))
        return Grouping(name, np.concatenate(list(codes)), len(key.levels))


def _usable_codes(key: Key, rows: Frame) -> Indices:
    return codes_of(key.raw(rows))[rows.used]
