"""Learning a blueprint from the training table, in one reading that serves both views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import InvalidRequest, Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Indices, codes_of
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode_training
from leastwise.features.frame.account import Account
from leastwise.features.frame.clocks import merged_clocks
from leastwise.features.frame.reading import Frame, role_values
from leastwise.features.frame.spread import Spread
from leastwise.features.frame.values import Values
from leastwise.features.infer import letter_case
from leastwise.features.infer.totals import check_totals
from leastwise.features.options import EXPANDING, Purpose, Roles, TableOptions
from leastwise.features.outline import Outline, outline_of
from leastwise.features.terms.base import Term, gapped_columns, inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import Number
from leastwise.features.terms.plain_numbers import PlainNumbers, observe
from leastwise.features.views.recipe import (
    Recipe,
    affordable_levels,
    expanded_view,
    pooled_notes,
    unexpanded_view,
)
from leastwise.features.views.view import View
from leastwise.tables.cells.spelling import PERCENT
from leastwise.tables.table import Table


@dataclass(frozen=True)
class Learned:
    """The training frame, and the terms and keys once they have learned from it."""

    options: TableOptions
    purpose: Purpose
    outline: Outline
    frame: Frame
    account: Account
    recipe: Recipe
    keys: Sequence[Key]
    raw_ranges: dict[str, Spread]
    notes: list[Note]

    def clusters(self) -> list[Grouping]:
        """Return the usable rows' groups, for each column of `cluster`."""
        names, batches = self.outline.clustering, self.frame.batches
        reserve(24 * sum(self.account.counts) * len(names), "The clusters")
        keys = {key.column: key for key in self.keys}
        return [
            Grouping(
                name,
                np.concatenate(list(batches.map(partial(_usable_codes, keys[name])))),
                len(keys[name].levels),
            )
            for name in names
        ]

    @cached_property
    def _instruments(self) -> View | None:
        if self.recipe.instruments is None:
            return None
        options = self.options.model_copy(update={"baseline": None})
        return expanded_view(self.recipe.instruments, options, (), intercept=self.purpose.intercept)

    def design(self, blueprint: Blueprint) -> Design:
        """Return the design of the training rows, which alone have instruments."""
        if self._instruments is None:
            return blueprint.design
        view, columns = blueprint.view, self.recipe.endogenous
        inputs = [inputs_of(view.all_terms[place] for place, _ in own) for own in view.monomials]
        endogenous = [column for column, own in enumerate(inputs) if columns.intersection(own)]
        if not endogenous:
            raise InvalidRequest("No endogenous term is left in `formula`. Take out [d ~ z].")
        return replace(blueprint.design, endogenous=endogenous, instruments=self._instruments.names)

    def view(self, *, expanded: bool) -> tuple[Blueprint, Encoded, dict[str, Any]]:
        """Return one view's blueprint and rows, and the options that give it with any method."""
        blank, imputed = self.outline.blueprint, self.account.imputed.columns
        options = self._settled_options() if expanded else self.options
        if expanded:
            gaps = gapped_columns(self.recipe.terms, imputed) if imputed else []
            view = expanded_view(self.recipe, options, gaps, intercept=self.purpose.intercept)
        else:
            view = unexpanded_view(self.recipe, options)
        if kept := tuple(key for key in self.keys if key.role != "cluster"):
            view = replace(view, keys=kept)
        if self.outline.offsets:
            view = replace(view, offsets=self.outline.offsets)
        notes = self.notes + pooled_notes(view)
        encoded = encode_training(self.frame, view, self.account, notes, self._instruments)
        clocks = merged_clocks({}, self.account.sightings)
        clocks = {name: own for name, own in clocks.items() if name in blank.dates}
        params = options.model_dump(exclude_defaults=True, exclude=None if expanded else EXPANDING)
        cased = options.letter_case == "keep"
        dormant = tuple(
            Category(name, levels=cells, weights=(self.account.weight,) * len(cells), cased=cased)
            for name, cells in self.outline.dormant.items()
            if not self.keys  # a model with keys is never updated
        )
        percents = sorted(name for name, sign in self.account.currencies if sign == PERCENT)
        blueprint = replace(
            blank,
            view=view,
            clocks=clocks,
            dormant=dormant,
            percents=percents,
            raw_ranges=self.raw_ranges,
        )
        return blueprint, encoded, params

    def _settled_options(self) -> TableOptions:
        """A comparison gives linear methods more than their own defaults would."""
        options, purpose = self.options, self.purpose
        if not purpose.comparing:
            return options
        settled: dict[str, Any] = {"missing": purpose.missing(options)}
        if purpose.uses_dates(options) and self.frame.plan.dates:
            settled["date_parts"] = True
        if purpose.unexpanded and options.max_levels is None:
            settled["max_levels"] = affordable_levels(self.recipe.terms, sum(self.account.counts))
        return options.model_copy(update=settled)


def _usable_codes(key: Key, rows: Values) -> Indices:
    codes = codes_of(key.raw(rows))
    return codes if rows.skipped is None else codes[~rows.skipped]


def learn(table: Table, options: TableOptions, roles: Roles, purpose: Purpose) -> Learned:
    """Choose the features, read them, and let each term learn from one pass over the rows."""
    table.require_rows()
    table = table.without_rows(options.skip_rows)
    outline, blocks = outline_of(table, options, roles.named(), purpose)
    plan, asked = outline.plan, outline.recipe
    table.require_own_names(plan.used)
    frame = Frame.read(table, blocks, plan, role_values(table, roles.given() | {"target": None}))
    instruments = asked.instruments
    groups = asked.terms, asked.extras, outline.keys, instruments.terms if instruments else ()
    wrapped = _wrapped_columns(asked.terms, outline)
    (*observed, spreads), account = frame.survey(
        *[partial(observe, terms) for terms in (*groups, wrapped)]
    )
    raw_ranges = {term.column: seen for term, seen in zip(wrapped, spreads, strict=True)}
    notes = [*table.notes, *outline.notes, *account.notes(needs_rows=True)]
    terms, extras, keys, others = learned = list(map(partial(_learned, frame), groups, observed))
    if plan.categories:
        categories = [
            (term, found)
            for group, own in zip(learned, observed, strict=True)
            for term, found in zip(group, own, strict=True)
            if isinstance(term, Category)
        ]
        notes += letter_case.check(frame.batches, categories, options.letter_case)
        if not plan.numeric:
            letter_case.require_two_levels(categories, options.letter_case)
    if table.form != "matrix":
        notes += check_totals(table, plan.roles["target"], outline.reading, lambda: frame.batches)
    instruments = instruments and replace(instruments, terms=others)
    recipe = replace(asked, terms=terms, extras=extras, instruments=instruments)
    return Learned(options, purpose, outline, frame, account, recipe, keys, raw_ranges, notes)


def _wrapped_columns(terms: Sequence[Term], outline: Outline) -> list[Number]:
    """Make a plain term for each column of numbers that has none, to learn its range by."""
    if isinstance(terms, PlainNumbers) and not outline.offsets:
        return []
    plain = {term.column for term in terms if term.plain}
    numbers = (term for term in (*terms, *outline.offsets) if term.reads != "category")
    return [Number(name) for name in inputs_of(numbers) if name not in plain]


def _learned(frame: Frame, terms: Sequence[Term], observed: list[Any]) -> Sequence[Any]:
    if isinstance(terms, PlainNumbers):
        return terms.learned(observed)
    learned = (term.learned(found) for term, found in zip(terms, observed, strict=True))
    orders = frame.level_orders
    return tuple(
        t.in_order(orders.get(t.column, ())) if isinstance(t, Levels) else t for t in learned
    )
